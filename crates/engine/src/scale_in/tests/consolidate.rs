use super::*;
use crate::options::Direction;
use crate::refusal::Maximum;

fn web(number: usize, millicores: i64) -> Pod {
    pod(&format!("web-{number}"), millicores, 1).owned().on(&format!("n{number}"))
}

/// One half-empty node of 0.8 an hour, whose two pods each fit a medium node.
fn oversized() -> Input {
    let pods = vec![web(0, 3000), web(1, 3000).on("n0")];
    fleet(vec![medium(), template("large", 16_000, 64, 0.8)], &[1], pods)
}

#[test]
fn one_node_is_replaced_by_two() {
    let input = oversized();
    assert_eq!((removed(&plan(&input)), bought(&input, &plan(&input))), (vec![vec![0]], vec!["medium"; 2]));
}

#[test]
fn three_nodes_are_replaced_by_two_in_a_step_that_cannot_be_split() {
    let pods = (0..6).map(|number| web(number, 2000).on(&format!("n{}", number / 2))).collect();
    let input = fleet(vec![medium(), template("six", 6000, 16, 0.25)], &[0; 3], pods);
    let plan = plan(&input);
    assert_eq!(bought(&input, &plan), ["six"; 2]);
    assert!(matches!(&plan.scale_in.steps[..], [step] if step.indivisible && step.removals.len() == 3));

    let mut capped = input.clone();
    let reasons = vec![Disruption::Underutilized];
    policy(&mut capped).budgets.push(NodeBudget { nodes: Portion::Count(2), reasons, schedule: None });
    assert_eq!(removed(&super::plan(&capped)).len(), 0, "a budget that was stated for this reason holds");
    policy(&mut capped).budgets[0].nodes = Portion::Count(0);
    assert_eq!(blockers(&super::plan(&capped), 0), [Blocker::Frozen]);

    let mut guarded = input.clone();
    guarded.cluster.budgets.push(budget("web", 5));
    assert_eq!(removed(&super::plan(&guarded)).len(), 0, "not even such a step exceeds a disruption budget");
}

#[test]
fn a_replacement_must_save_the_minimum() {
    let with_rival = |hourly: f64| {
        // The empty node must not help to justify the replacement.
        let templates = vec![medium(), template("rival", 4000, 16, hourly), template("tiny", 500, 1, 1.0)];
        plan(&fleet(templates, &[0, 2], vec![web(0, 3000)]))
    };
    assert_eq!(removed(&with_rival(0.19)), [[1], [0]]);
    assert_eq!(blockers(&with_rival(0.191), 0), [Blocker::SmallSaving { cost: Money::from_units(0.191) }]);
}

#[test]
fn spot_is_replaced_only_where_the_policy_allows() {
    let mut input = oversized();
    input.cluster.nodes[0].capacity_type = CapacityType::Spot;
    assert!(matches!(blockers(&plan(&input), 0), [Blocker::NoRoom { .. }]));
    policy(&mut input).replace = Replace::OnDemandAndSpot;
    assert_eq!(removed(&plan(&input)), [[0]]);
}

#[test]
fn replacements_come_first_and_so_must_fit_the_maximums() {
    let mut input = oversized();
    input.constraint.pools[0].max_nodes = Some(1);
    assert_eq!(blockers(&plan(&input), 0), [Blocker::Maximum(Maximum::PoolNodes { pool: 0 })]);
    input.constraint.pools[0].max_nodes = Some(3);
    assert_eq!(removed(&plan(&input)), [[0]]);
}

#[test]
fn a_minimum_is_kept_by_a_cheaper_node() {
    let mut input = fleet(vec![medium(), template("large", 16_000, 64, 0.8)], &[1], Vec::new());
    input.constraint.pools[0].min_nodes = 1;
    assert_eq!(bought(&input, &plan(&input)), ["medium"]);
}

#[test]
fn an_empty_node_is_used_and_not_bought_again() {
    let input = fleet(vec![medium(), template("large", 16_000, 64, 0.8)], &[0, 1], vec![web(1, 3000)]);
    let plan = plan(&input);
    assert_eq!((removed(&plan), plan.new_nodes.len()), (vec![vec![1]], 0));
    assert_eq!(blockers(&plan, 0), [Blocker::Receives { pods: 1 }]);
}

#[test]
fn steps_keep_to_the_node_budget_and_come_best_first() {
    let mut pods: Vec<Pod> = (0..4).map(|number| web(number, 100)).collect();
    pods.extend([web(4, 100).on("n0"), web(5, 100).on("n0"), web(6, 100).on("n2")]);
    let mut input = beside_a_pinned_node(6, pods);
    policy(&mut input).node_budget = Portion::Count(2);
    assert_eq!(removed(&plan(&input)), [[4, 5], [1, 3], [0, 2]]);
}

#[test]
fn only_a_node_alone_may_exceed_a_disruption_budget() {
    let mut input = beside_a_pinned_node(3, vec![web(0, 100), web(1, 100), web(2, 100), web(3, 100).on("n2")]);
    policy(&mut input).node_budget = Portion::Percent(100);
    assert_eq!(removed(&plan(&input)), [[0, 1, 2]]);
    input.cluster.budgets.push(budget("web", 1));
    assert_eq!(removed(&plan(&input)), [[0], [1], [2]]);
}

#[test]
fn a_cordoned_node_is_still_a_spread_domain() {
    let spreading = |number: usize, honours_taints: bool| {
        web(number, 100).with(|rules| rules.spread.push(Spread { honours_taints, ..spread("web", HOSTNAME_LABEL, 1) }))
    };
    let plan_with = |honours: bool| plan(&beside_a_pinned_node(1, vec![spreading(0, honours), spreading(1, honours)]));
    assert_eq!(removed(&plan_with(true)), [[0]]);
    assert!(matches!(blockers(&plan_with(false), 0), [Blocker::NoRoom { pod, refusal: Some(_) }] if *pod == 0));
}

#[test]
fn pods_that_must_share_a_host_cannot_leave_it_one_by_one() {
    let clingy = |number: usize| web(number, 100).on("n0").with(|it| it.affinity.push(term("web", HOSTNAME_LABEL)));
    let plan = plan(&beside_a_pinned_node(1, vec![clingy(0), clingy(1)]));
    assert!(matches!(blockers(&plan, 0), [Blocker::NoRoom { refusal: Some(_), .. }]));
}

#[test]
fn room_is_kept_for_pending_pods_in_either_direction() {
    let input = beside_a_pinned_node(1, vec![pod("job-0", 3000, 1).owned(), web(0, 2000)]);
    for only in [None, Some(Direction::ScaleIn)] {
        assert_eq!(removed(&checked(&input, &Options { only, ..Options::default() }, "example")).len(), 0);
    }
}

#[test]
fn room_is_kept_for_the_pods_of_a_node_that_another_is_draining() {
    let mut input = fleet(vec![medium()], &[0, 0], vec![web(0, 2000)]);
    input.cluster.nodes[0].taints.push(taint("ToBeDeletedByClusterAutoscaler"));
    assert_eq!(blockers(&plan(&input), 1), [Blocker::Awaited { pods: vec![PodId::new(0)] }]);
}

#[test]
fn evicted_pods_do_not_count_on_nodes_that_have_yet_to_come() {
    let mut input = fleet(vec![medium()], &[0, 0], vec![web(0, 2000)]);
    (input.cluster.nodes[1].created, input.cluster.nodes[1].ready) = (Some(NOW), false);
    input.feedback.ordered.push((OfferingRef { pool: 0, template: 0, zone: 0 }, 1));
    assert_eq!(removed(&plan(&input)).len(), 0);
}

#[test]
fn an_expendable_pod_needs_no_room() {
    let plan = plan(&fleet(vec![medium()], &[0], vec![Pod { priority: -20, ..web(0, 2000) }]));
    assert_eq!(plan.scale_in.steps[0].dropped, [0]);
}

#[test]
fn a_packing_that_the_scheduler_could_miss_needs_steering() {
    // The pods fit the two other nodes only as 3 + 1 and 2 + 2.
    let pods = (0..).zip([3000, 2000, 2000, 1000]).map(|(number, size)| web(number, size).on("n0")).collect();
    let mut input = fleet(vec![medium(), template("large", 16_000, 64, 0.3)], &[1, 0, 0], pods);
    input.cluster.nodes[1..].iter_mut().for_each(|node| node.protection = Some("keep=true".into()));
    policy(&mut input).replace = Replace::Never;
    assert_eq!(removed(&checked(&input, &options(Placement::Exact), "example")), [[0]]);
    assert_eq!(blockers(&checked(&input, &options(Placement::Scheduler), "example"), 0), [Blocker::NeedsSteering]);
}

#[test]
fn with_clocks_a_node_goes_once_it_has_been_unneeded_for_the_hold() {
    let mut input = beside_a_pinned_node(1, vec![web(0, 2000)]);
    input.clocks = Some(Clocks::default());
    let first = plan(&input);
    assert_eq!(blockers(&first, 0), [Blocker::Holding { until: Timestamp(NOW.0 + 600) }]);

    (input.clocks, input.now) = (Some(first.scale_in.clocks), Timestamp(NOW.0 + 600));
    assert_eq!(removed(&plan(&input)), [[0]]);
    input.cluster.pods.push(web(1, 3000));
    assert_eq!(plan(&input).scale_in.clocks, Clocks::default(), "a node that is needed again loses its clock");
}

#[test]
fn a_burst_of_pending_pods_does_not_keep_a_whole_large_cluster() {
    let mut pods: Vec<Pod> = (0..30).map(|number| web(number, 2000)).collect();
    pods.extend(replicas(&pod("job", 1500, 1).owned(), 30));
    let input = fleet(vec![medium(), template("bargain", 32_000, 128, 0.8)], &[0; 30], pods);
    assert!(removed(&checked(&input, &options(Placement::Scheduler), "example")).concat().len() > 20);
    assert_eq!(removed(&checked(&input, &options(Placement::Exact), "example")).len(), 0);
}
