//! Small clusters with one right answer.

use super::*;
use crate::model::*;
use crate::plan::Target;
use crate::refusal::{Maximum, Obstacle, Refusal};
use crate::testing::*;

fn sizes() -> Vec<Template> {
    vec![template("small", 2000, 8, 0.1), template("medium", 4000, 16, 0.19), template("large", 16_000, 64, 0.7)]
}

fn zonal() -> Vec<Pool> {
    vec![pool("general", &["a", "b", "c"], sizes())]
}

fn optimal(input: &Input) -> Plan {
    checked(input, &exact(Strategy::Optimal), "example")
}

/// `template/zone` of each new node, sorted.
fn bought(input: &Input, plan: &Plan) -> Vec<String> {
    let describe = |OfferingRef { pool, template, zone }| {
        let pool: &Pool = &input.constraint.pools[pool];
        format!("{}/{}", pool.templates[template].name, pool.zones[zone])
    };
    let mut nodes: Vec<String> = plan.new_nodes.iter().map(|node| describe(node.offering)).collect();
    nodes.sort();
    nodes
}

#[test]
fn mixes_types_and_balances_zones() {
    let input = input(zonal(), vec![], replicas(&pod("web", 2000, 4), 11));
    let plan = optimal(&input);
    assert_eq!(bought(&input, &plan), ["large/a", "medium/b", "small/c"]);
}

#[test]
fn existing_room_goes_to_the_pods_that_fill_it_best() {
    let pods = [replicas(&pod("big", 3000, 1), 1), replicas(&pod("half", 2000, 1), 2)].concat();
    let dear = vec![pool("general", &["a"], vec![template("three", 3000, 8, 0.3)])];
    let input = input(dear, vec![node("old", "a", 4000, 16)], pods);
    let plan = optimal(&input);
    assert_eq!((bought(&input, &plan), plan.lower_bound), (vec!["three/a".to_string()], Money::from_units(0.3)));
}

#[test]
fn a_zone_spread_buys_in_every_zone_that_the_pools_offer() {
    let web = pod("web", 100, 1).with(|rules| rules.spread.push(spread("web", ZONE_LABEL, 1)));
    let input = input(zonal(), vec![], replicas(&web, 4));
    let plan = optimal(&input);
    assert_eq!(bought(&input, &plan), ["small/a", "small/b", "small/c"]);
    assert_eq!(plan.lower_bound, cost(&plan));
}

#[test]
fn a_zone_spread_that_fits_the_cluster_buys_nothing_even_beside_pods_that_do() {
    let web = pod("web", 100, 1).with(|rules| rules.spread.push(spread("web", ZONE_LABEL, 1)));
    let pinned = pod("db", 3500, 1).with(|rules| rules.node_selector = selector(ZONE_LABEL, "a"));
    let input = input(zonal(), vec![node("old", "a", 2000, 8)], [vec![pinned], replicas(&web, 4)].concat());
    assert_eq!(bought(&input, &optimal(&input)), ["medium/a"]);
}

#[test]
fn a_host_spread_shares_few_nodes_when_no_empty_host_holds_it_down() {
    let web = pod("web", 1000, 1).with(|rules| rules.spread.push(spread("web", HOSTNAME_LABEL, 1)));
    let alone = input(vec![pool("general", &["a"], sizes())], vec![], replicas(&web, 32));
    assert_eq!(bought(&alone, &optimal(&alone)), ["large/a", "large/a"]);

    let beside_a_full_node =
        input(vec![pool("general", &["a"], sizes())], vec![node("full", "a", 500, 8)], replicas(&web, 5));
    let plan = optimal(&beside_a_full_node);
    assert_eq!((plan.new_nodes.len(), plan.lower_bound), (5, Money::from_units(0.5)));
}

#[test]
fn pods_that_must_share_a_host_get_one_that_holds_them_all() {
    let cache = pod("cache", 1900, 1).with(|rules| rules.anti_affinity.push(term("cache", HOSTNAME_LABEL)));
    let web = pod("web", 1500, 1).with(|rules| {
        rules.affinity.push(term("cache", HOSTNAME_LABEL));
        rules.anti_affinity.push(term("web", HOSTNAME_LABEL));
    });
    let input =
        input(vec![pool("general", &["a"], sizes())], vec![], [replicas(&cache, 3), replicas(&web, 3)].concat());
    let plan = optimal(&input);
    assert_eq!((bought(&input, &plan), plan.unsatisfied), (vec!["medium/a".to_string(); 3], vec![]));
}

#[test]
fn under_a_maximum_the_higher_priority_wins_and_the_rest_are_told_why() {
    let pods = [replicas(&pod("batch", 1000, 1), 4), vec![Pod { priority: 10, ..pod("urgent", 4000, 1) }]].concat();
    let mut input = input(vec![pool("general", &["a"], vec![template("medium", 4000, 16, 0.2)])], vec![], pods);
    input.constraint.limits.max_nodes = Some(1);
    for strategy in [Strategy::Optimal, Strategy::LeastCost, Strategy::LeastWaste] {
        let plan = checked(&input, &exact(strategy), "example");
        assert_eq!(placed(&plan), [4]);
        let limit = Obstacle::Limit { maximum: Maximum::ClusterNodes, limit: 1, used: 1, needed: 1 };
        assert_eq!(plan.unsatisfied[0].pools[0].obstacle, limit);
    }
}

#[test]
fn a_node_limit_is_spent_on_larger_nodes() {
    let cheap_when_small = vec![template("small", 2000, 8, 0.05), template("large", 16_000, 64, 0.7)];
    let mut input = input(vec![pool("general", &["a"], cheap_when_small)], vec![], replicas(&pod("web", 2000, 1), 10));
    input.constraint.pools[0].max_nodes = Some(3);
    assert_eq!(bought(&input, &optimal(&input)), ["large/a", "small/a", "small/a"]);
}

#[test]
fn an_oversized_pod_is_told_the_nearest_miss() {
    let input = input(zonal(), vec![node("old", "a", 4000, 16)], vec![pod("huge", 20_000, 1)]);
    let [unsatisfied] = &optimal(&input).unsatisfied[..] else { panic!("one group") };
    let short = |free| Refusal::Insufficient { resource: CPU.into(), requested: 20_000, free };
    assert_eq!(
        (&unsatisfied.nodes, &unsatisfied.pools[0].obstacle),
        (&vec![(short(4000), 1)], &Obstacle::Rule(short(16_000)))
    );
}

#[test]
fn a_type_with_a_guessed_price_is_the_last_resort() {
    let mut guessed = template("guessed", 8000, 32, 0.01);
    guessed.prices[0] = Some(Price { hourly: Money::from_units(0.01), estimated: true });
    let pools = || vec![pool("general", &["a"], vec![guessed.clone(), template("known", 4000, 16, 0.2)])];
    for (millicores, expected) in [(1000, "known/a"), (6000, "guessed/a")] {
        let input = input(pools(), vec![], vec![pod("web", millicores, 1)]);
        assert_eq!(bought(&input, &optimal(&input)), [expected]);
    }
}

#[test]
fn a_nominated_pod_waits_for_its_victims_instead_of_a_new_node() {
    let victim = Pod { terminating: true, ..pod("victim", 3000, 1).on("old") };
    let nominee = Pod { priority: 5, nominated_node: Some("old".into()), ..pod("web", 3000, 1) };
    let plan = optimal(&input(zonal(), vec![node("old", "a", 4000, 16)], vec![victim, nominee]));
    assert_eq!(
        (plan.new_nodes.len(), plan.assignments[0].node, plan.preempted),
        (0, Target::Existing(NodeId::new(0)), vec![PodId::new(0)])
    );
}

#[test]
fn an_expendable_pod_yields_only_to_a_pod_that_may_preempt() {
    let filler = Pod { priority: -100, ..pod("filler", 3000, 1).on("old") };
    let non_preempting = |millicores| Pod { never_preempts: true, ..pod("patient", millicores, 1) };
    let plan_for =
        |pods| optimal(&input(zonal(), vec![node("old", "a", 4000, 16)], [vec![filler.clone()], pods].concat()));
    assert_eq!(plan_for(vec![pod("web", 2000, 1)]).preempted, [0]);
    assert_eq!(plan_for(vec![non_preempting(2000), pod("web", 100, 1)]).new_nodes.len(), 1);
    let both = plan_for(vec![non_preempting(1000), pod("web", 3000, 1)]);
    assert_eq!((both.new_nodes.len(), both.preempted), (0, vec![PodId::new(0)]));
}

#[test]
fn a_preference_decides_between_equal_prices_and_when_required_between_unequal_ones() {
    let prefers = |key: &str, value: &str| {
        let term = NodeTerm { labels: selector(key, value), ..NodeTerm::default() };
        pod("web", 1000, 1).with(|rules| rules.preferences.nodes.push(Weighted { weight: 1, term }))
    };
    let required = Options { require_preferences: true, ..exact(Strategy::Optimal) };
    for (pod, plain, strict) in [
        (prefers(ZONE_LABEL, "c"), "small/c", "small/c"),
        (prefers(INSTANCE_TYPE_LABEL, "large"), "small/a", "large/a"),
        (prefers(INSTANCE_TYPE_LABEL, "none"), "small/a", "small/a"),
    ] {
        let input = input(zonal(), vec![], vec![pod]);
        assert_eq!(bought(&input, &optimal(&input)), [plain]);
        assert_eq!(bought(&input, &checked(&input, &required, "example")), [strict]);
    }
}

#[test]
fn least_waste_and_least_cost_record_every_simulation() {
    let input = input(vec![pool("general", &["a", "b"], sizes())], vec![], replicas(&pod("web", 1000, 4), 4));
    for (strategy, scores, expected) in [
        (Strategy::LeastCost, [200.0, 210.5, 57.1], vec!["medium/a"]),
        (Strategy::LeastWaste, [0.0, 0.0, 120.0], vec!["small/a", "small/b"]),
    ] {
        let plan = checked(&input, &Options { diagnostics: true, ..exact(strategy) }, "example");
        let simulations = &plan.passes[0].simulations;
        let seen: Vec<f64> =
            simulations.iter().step_by(2).map(|simulation| (simulation.score * 10.0).round() / 10.0).collect();
        assert_eq!(
            (simulations.len(), seen, bought(&input, &plan)),
            (6, scores.to_vec(), expected.into_iter().map(String::from).collect())
        );
        assert_eq!(plan.passes.len(), plan.new_nodes.len());
    }
}

#[test]
fn each_pod_that_another_must_join_is_left_room_for_it() {
    let pair = |number: usize| {
        let follower = pod(&format!("follower{number}"), 1000, 1)
            .with(|rules| rules.affinity.push(term(&format!("anchor{number}"), HOSTNAME_LABEL)));
        [pod(&format!("anchor{number}"), 2000, 1), follower]
    };
    let templates =
        vec![template("small", 2000, 8, 0.1), template("medium", 4000, 16, 0.19), template("eight", 8000, 32, 0.39)];
    let input = input(vec![pool("general", &["a"], templates)], vec![], (0..12).flat_map(pair).collect());
    let plan = optimal(&input);
    assert_eq!((bought(&input, &plan), plan.unsatisfied), (vec!["medium/a".to_string(); 12], vec![]));
}

#[test]
fn a_capped_pool_goes_to_the_pods_that_have_no_other() {
    let capped =
        Pool { priority: 9, max_nodes: Some(1), ..pool("capped", &["a"], vec![template("own", 4000, 16, 0.2)]) };
    let db = pod("db", 3000, 1).with(|rules| rules.node_selector = selector(POOL_LABEL, "capped"));
    let input = input(
        vec![capped, pool("general", &["a"], sizes())],
        vec![],
        [replicas(&pod("batch", 2000, 1), 2), vec![db]].concat(),
    );
    assert_eq!(bought(&input, &optimal(&input)), ["medium/a", "own/a"]);
}

#[test]
fn nodes_for_a_minimum_are_sized_for_the_pods_and_spread_over_zones() {
    let mut sized = input(
        vec![pool("general", &["a"], sizes())],
        vec![],
        [replicas(&pod("big", 3000, 1), 20), replicas(&pod("small", 1000, 1), 20)].concat(),
    );
    sized.constraint.pools[0].min_nodes = 20;
    assert_eq!(bought(&sized, &optimal(&sized)), vec!["medium/a"; 20]);

    let web = pod("web", 100, 1).with(|rules| rules.spread.push(spread("web", ZONE_LABEL, 1)));
    let mut fixed = input(zonal(), vec![], replicas(&web, 6));
    (fixed.constraint.pools[0].min_nodes, fixed.constraint.pools[0].max_nodes) = (3, Some(3));
    assert_eq!(bought(&fixed, &optimal(&fixed)), ["small/a", "small/b", "small/c"]);
}

#[test]
fn a_minimum_is_met_with_larger_nodes_where_a_maximum_rules_out_the_cheapest() {
    let cheap_when_small = vec![template("small", 2000, 8, 0.05), template("large", 16_000, 64, 0.7)];
    let mut input = input(vec![pool("general", &["a"], cheap_when_small)], vec![], vec![]);
    input.constraint.limits = Limits { max_nodes: Some(2), min: resources(&[(CPU, 32_000)]), ..Limits::default() };
    let plan = optimal(&input);
    assert_eq!((bought(&input, &plan), plan.warnings), (vec!["large/a".to_string(); 2], vec![]));
}

#[test]
fn an_expendable_pod_neither_closes_a_roomy_node_nor_holds_up_a_spread_by_host() {
    let expendable = |name| Pod { priority: -100, ..pod(name, 1000, 1).on("old") };
    let by_host = |pod: Pod| pod.with(|rules| rules.spread.push(spread("web", HOSTNAME_LABEL, 1)));
    let non_preempting = by_host(Pod { never_preempts: true, ..pod("web", 1000, 1) });
    for pods in [
        vec![expendable("filler"), non_preempting, pod("other", 1000, 1)],
        vec![expendable("web-old"), by_host(pod("web", 4000, 1))],
    ] {
        let plan = optimal(&input(zonal(), vec![node("old", "a", 4000, 16)], pods));
        assert_eq!((plan.new_nodes, plan.unsatisfied), (vec![], vec![]));
    }
}

/// A web server beside its cache, three replicas of each, one to a host.
fn pairs(count: usize) -> Vec<Pod> {
    let pair = |number: usize| {
        let (cache, web) = (format!("cache{number}"), format!("web{number}"));
        let apart = |name: &str, millicores| {
            pod(name, millicores, 0).with(|it| it.anti_affinity.push(term(name, HOSTNAME_LABEL)))
        };
        let beside = apart(&web, 300).with(|rules| rules.affinity.push(term(&cache, HOSTNAME_LABEL)));
        [replicas(&apart(&cache, 100), 3), replicas(&beside, 3)].concat()
    };
    (0..count).flat_map(pair).collect()
}

#[test]
fn pairs_that_outgrow_a_node_are_all_placed_by_every_strategy() {
    let input = input(vec![pool("general", &["a", "b"], vec![template("four", 4000, 16, 0.2)])], vec![], pairs(13));
    assert_eq!(optimal(&input).new_nodes.len(), 4);
    for strategy in [Strategy::Optimal, Strategy::LeastCost, Strategy::LeastWaste] {
        for placement in [Placement::Exact, Placement::Scheduler] {
            let plan = checked(&input, &Options { placement, ..exact(strategy) }, "pairs");
            assert!(plan.unsatisfied.is_empty() && plan.new_nodes.len() <= 6, "{strategy:?}, {placement:?}");
            assert!(strategy != Strategy::Optimal || plan.expected_leftover == 0);
        }
    }
}

#[test]
fn pairs_use_the_empty_nodes_even_where_they_only_just_fit() {
    for (nodes, count) in [(6, 15), (4, 13)] {
        let nodes = (0..nodes).map(|number| node(&format!("n{number}"), "a", 4000, 16)).collect();
        let plan = optimal(&input(zonal(), nodes, pairs(count)));
        assert_eq!((plan.new_nodes, plan.unsatisfied), (vec![], vec![]), "{count} pairs");
    }
}

#[test]
fn a_chain_of_affinities_gets_one_host_and_a_spread_of_them_several() {
    let beside = |name, other| pod(name, 1200, 1).with(|rules| rules.affinity.push(term(other, HOSTNAME_LABEL)));
    let db = pod("db", 1200, 1).with(|rules| rules.spread.push(spread("db", ZONE_LABEL, 1)));
    let pods = [replicas(&beside("web", "cache"), 3), replicas(&beside("cache", "db"), 3), replicas(&db, 3)].concat();
    let input = input(zonal(), vec![], pods);
    assert_eq!(bought(&input, &optimal(&input)), ["medium/a", "medium/b", "medium/c"]);
}

#[test]
fn one_more_type_does_not_raise_the_cost_of_a_spread_by_host() {
    let web = pod("web", 250, 3).with(|rules| rules.spread.push(spread("web", HOSTNAME_LABEL, 1)));
    let pods = [replicas(&web, 10), replicas(&pod("job", 100, 1), 12), replicas(&pod("api", 500, 0), 4)].concat();
    let mut templates = vec![template("memory", 2000, 16, 0.14), template("compute", 8000, 16, 0.33)];
    for extra in [template("even", 4000, 16, 0.21), template("huge", 16_000, 64, 0.86)] {
        templates.push(extra);
        let plan = optimal(&input(vec![pool("general", &["a", "b"], templates.clone())], vec![], pods.clone()));
        assert_eq!((cost(&plan), plan.unsatisfied), (Money::from_units(0.42), vec![]));
    }
}

#[test]
fn a_higher_priority_group_leaves_enough_of_a_shared_maximum_for_all_pods() {
    let first = Pool { priority: 9, ..pool("first", &["a"], vec![template("small", 2000, 8, 0.1)]) };
    let second = pool("second", &["a"], vec![template("large", 16_000, 64, 0.7)]);
    let mut input = input(vec![first, second], vec![], replicas(&pod("web", 2000, 1), 18));
    input.constraint.limits.max_nodes = Some(4);
    assert_eq!(bought(&input, &optimal(&input)), ["large/a", "large/a", "small/a", "small/a"]);
    input.constraint.limits.max_nodes = Some(18);
    assert_eq!(bought(&input, &optimal(&input)), vec!["small/a"; 18]);
}
