//! Each example would save money by harming a service: it does so with the safeguard off, and not with it on.

use std::sync::Arc;

use super::*;
use crate::check::{Hazard, scale_in};

fn replica(number: usize, millicores: i64) -> Pod {
    pod(&format!("web-{number}"), millicores, 1).serving().on(&format!("n{number}"))
}

/// The plan with the safeguard, once the checker is seen to refuse the plan that is made without it.
#[track_caller]
fn guarded(input: &Input, safeguard: Safeguard) -> Plan {
    let mut waived = input.clone();
    waived
        .constraint
        .pools
        .iter_mut()
        .for_each(|pool| pool.scale_in.safeguards = pool.scale_in.safeguards.without(safeguard));
    let harmful = checked(&waived, &options(Placement::Exact), "waived");
    let hazard = scale_in(input, &harmful).expect_err("the plan breaks the safeguard");
    assert!(
        matches!(hazard, Hazard::Forbidden { .. })
            || matches!(hazard, Hazard::Unsafe { safeguard: it, .. } if it == safeguard),
        "{hazard}"
    );
    plan(input)
}

/// The safeguards that are named for the nodes that stay.
fn named(plan: &Plan) -> Vec<Safeguard> {
    let blockers = plan.scale_in.kept.iter().flat_map(|kept| &kept.blockers);
    blockers
        .filter_map(|it| if let Blocker::Safeguarded { safeguard, .. } = *it { Some(safeguard) } else { None })
        .collect()
}

/// A medium node in each of these zones, of `a`, `b` and `c`.
fn zoned(zones: &[usize], pods: Vec<Pod>) -> Input {
    let mut input = input(vec![pool("general", &["a", "b", "c"], vec![medium()])], Vec::new(), pods);
    zones.iter().for_each(|&zone| add_node(&mut input, OfferingRef { pool: 0, template: 0, zone }));
    input
}

#[test]
fn a_service_stays_on_several_nodes() {
    let plan = guarded(&fleet(vec![medium()], &[0, 0], vec![replica(0, 500), replica(1, 500)]), Safeguard::Redundancy);
    assert_eq!(named(&plan), [Safeguard::Redundancy; 2]);
}

#[test]
fn a_service_stays_in_several_zones() {
    let mut input = zoned(&[0, 0, 1], (0..3).map(|number| replica(number, 500)).collect());
    input.cluster.nodes[..2].iter_mut().for_each(|node| node.protection = Some("keep=true".into()));
    assert_eq!(named(&guarded(&input, Safeguard::Redundancy)), [Safeguard::Redundancy]);
}

#[test]
fn no_step_evicts_every_replica() {
    let mut input =
        fleet(vec![medium(), template("large", 16_000, 64, 0.8)], &[1, 1], vec![replica(0, 3000), replica(1, 3000)]);
    policy(&mut input).node_budget = Portion::Count(2);
    assert_eq!(removed(&guarded(&input, Safeguard::Presence)).len(), 2);
}

#[test]
fn a_replacement_that_needs_every_replica_at_once_is_not_made() {
    let lone = |name: &str, node: &str| pod(name, 2500, 1).owned().on(node);
    let pods = vec![lone("a-0", "n0"), lone("b-0", "n1"), replica(0, 500), replica(1, 500)];
    // The two large pods share a new node that neither old one pays for, and one replica gets a small one.
    let templates = vec![medium(), template("six", 6000, 16, 0.25), template("small", 1000, 4, 0.05)];
    let plan = guarded(&fleet(templates, &[0, 0], pods), Safeguard::Presence);
    assert_eq!(named(&plan), [Safeguard::Presence; 2]);
}

#[test]
fn a_pod_that_runs_to_completion_keeps_its_node_unless_it_is_safe_to_evict() {
    let mut input = beside_a_pinned_node(1, vec![pod("job-0", 500, 1).owned().on("n0")]);
    input.cluster.pods[0].eviction.runs_to_completion = true;
    assert_eq!(
        blockers(&guarded(&input, Safeguard::WorkInProgress), 0),
        [Blocker::WorkInProgress { pod: PodId::new(0) }]
    );
    input.cluster.pods[0].eviction.safe_to_evict = true;
    assert_eq!(removed(&plan(&input)), [[0]]);
}

#[test]
fn memory_is_the_larger_of_request_and_use_on_both_sides() {
    let mut input =
        beside_a_pinned_node(1, vec![pod("a-0", 500, 1).owned().on("n0"), pod("b-0", 500, 1).owned().on("n1")]);
    input.cluster.pods.iter_mut().for_each(|pod| pod.eviction.memory_in_use = Some(9 * GIB));
    assert_eq!(named(&guarded(&input, Safeguard::MeasuredMemory)), [Safeguard::MeasuredMemory]);
    input.cluster.pods[1].eviction.memory_in_use = Some(7 * GIB);
    assert_eq!(removed(&plan(&input)), [[0]]);
}

#[test]
fn a_pod_of_unknown_memory_keeps_its_node() {
    let mut input = beside_a_pinned_node(1, vec![pod("web-0", 0, 0).owned().on("n0")]);
    assert_eq!(
        blockers(&guarded(&input, Safeguard::MeasuredMemory), 0),
        [Blocker::UnknownMemory { pod: PodId::new(0) }]
    );
    input.cluster.pods[0].eviction.memory_in_use = Some(GIB);
    assert_eq!(removed(&plan(&input)), [[0]]);
    input.cluster.pods.push(pod("web-1", 500, 0).owned().on("n0"));
    assert_eq!(blockers(&plan(&input), 0), [Blocker::UnknownMemory { pod: PodId::new(1) }]);
    input.cluster.pods.remove(0);
    assert_eq!(removed(&plan(&input)), [[0]], "with no metrics at all, its request is all that can be known");
}

#[test]
fn a_preferred_anti_affinity_stays_met_whichever_pod_moves() {
    let shy =
        |it: &mut PodRules| it.preferences.pods.push(Weighted { weight: -1, term: term("noisy", HOSTNAME_LABEL) });
    let pods = vec![pod("noisy-0", 500, 1).owned().on("n0"), pod("shy-0", 500, 1).owned().on("n1").with(shy)];
    assert_eq!(
        named(&guarded(&fleet(vec![medium()], &[0, 0], pods), Safeguard::Preferences)),
        [Safeguard::Preferences; 2]
    );
}

#[test]
fn a_soft_spread_stays_met_and_one_that_is_not_met_keeps_nothing() {
    let spreading = |number| replica(number, 500).with(|it| it.preferences.spread.push(spread("web", ZONE_LABEL, 1)));
    let mut input = zoned(&[0, 1, 2], (0..3).map(spreading).collect());
    assert_eq!(named(&guarded(&input, Safeguard::Preferences)), [Safeguard::Preferences; 3]);
    input.cluster.pods.extend([spreading(3).on("n0"), spreading(4).on("n0")]);
    assert_eq!(removed(&checked(&input, &options(Placement::Exact), "skewed")).len(), 1);
}

#[test]
fn a_hard_spread_keeps_a_domain_that_the_scheduler_would_forget() {
    let rule = Spread { honours_taints: true, ..spread("web", ZONE_LABEL, 1) };
    let spreading = |number| Pod { service: None, ..replica(number, 500).with(|it| it.spread.push(rule.clone())) };
    let plan = guarded(&zoned(&[0, 1], (0..2).map(spreading).collect()), Safeguard::Preferences);
    assert_eq!(named(&plan), [Safeguard::Preferences; 2]);
}

#[test]
fn a_replacement_is_bought_in_the_zone_that_its_node_leaves() {
    let templates = vec![medium(), template("large", 16_000, 64, 0.8)];
    let mut input =
        input(vec![pool("general", &["a", "b"], templates)], Vec::new(), vec![pod("web-0", 500, 1).owned().on("n0")]);
    add_node(&mut input, OfferingRef { pool: 0, template: 1, zone: 1 });
    assert_eq!(guarded(&input, Safeguard::Zones).new_nodes[0].offering.zone, 1);
    input.constraint.pools[0].templates[0].prices[0] = template("medium", 4000, 16, 0.1).prices[0];
    assert_eq!(plan(&input).new_nodes[0].offering.zone, 0);
}

#[test]
fn replacements_do_not_take_a_zone_from_a_service() {
    let templates = vec![medium(), template("large", 16_000, 64, 0.8)];
    let mut input = input(
        vec![pool("general", &["a", "b", "c"], templates)],
        Vec::new(),
        (0..3).map(|it| replica(it, 500)).collect(),
    );
    (0..3).for_each(|zone| add_node(&mut input, OfferingRef { pool: 0, template: 1, zone }));
    let zones: std::collections::BTreeSet<_> =
        guarded(&input, Safeguard::Zones).new_nodes.iter().map(|it| it.offering.zone).collect();
    assert_eq!(zones.len(), 3);
}

/// `n1` is spot, of another pool, and has room for the pod on `n0`.
fn beside_spot() -> Input {
    let mut input = fleet(vec![medium()], &[0], vec![pod("db-0", 500, 1).owned().on("n0")]);
    input.constraint.pools.push(pool("spot", &["a"], vec![Template { capacity_type: CapacityType::Spot, ..medium() }]));
    add_node(&mut input, OfferingRef { pool: 1, template: 0, zone: 0 });
    input.cluster.nodes[1].protection = Some("keep=true".into());
    input
}

#[test]
fn a_pod_moves_to_spot_only_if_it_or_its_pool_has_chosen_that() {
    let mut input = beside_spot();
    assert_eq!(named(&guarded(&input, Safeguard::CapacityType)), [Safeguard::CapacityType]);
    input.cluster.pods[0].eviction.accepts_spot = true;
    assert_eq!(removed(&plan(&input)), [[0]]);
    input.cluster.pods[0].eviction.accepts_spot = false;
    input.constraint.pools[0]
        .templates
        .push(Template { capacity_type: CapacityType::Spot, ..template("dear", 4000, 16, 1.0) });
    assert_eq!(removed(&plan(&input)), [[0]]);
}

#[test]
fn a_move_that_is_safe_only_if_it_is_steered_is_not_left_to_the_scheduler() {
    let mut input = beside_spot();
    add_node(&mut input, OfferingRef { pool: 0, template: 0, zone: 0 });
    input.cluster.nodes[2].protection = Some("keep=true".into());
    input.cluster.pods.push(pod("other-0", 2000, 8).owned().on("n2"));
    assert_eq!(removed(&checked(&input, &options(Placement::Exact), "steered")), [[0]]);
    assert_eq!(named(&checked(&input, &options(Placement::Scheduler), "unsteered")), [Safeguard::CapacityType]);
}

#[test]
fn an_evicted_pod_comes_back_at_its_full_size() {
    let mut input =
        beside_a_pinned_node(1, vec![pod("a-0", 400, 1).owned().on("n0"), pod("b-0", 3000, 1).owned().on("n1")]);
    input.cluster.pods[0].eviction.successor_requests = Some(pod("", 3000, 1).requests);
    assert_eq!(named(&guarded(&input, Safeguard::TemplateSize)), [Safeguard::TemplateSize]);
    input.cluster.pods.push(pod("pending-0", 3500, 1));
    assert_eq!(plan(&input).new_nodes, [], "until then it holds only what it has");
}

#[test]
fn a_protected_pod_keeps_its_node_through_its_grace_period() {
    let mut input = beside_a_pinned_node(1, vec![Pod { terminating: true, ..replica(0, 500) }]);
    let facts = &mut input.cluster.pods[0].eviction;
    facts.protection = Some(Arc::new(Protection { annotation: "keep=true".into(), until: None }));
    facts.ends = Some(Timestamp(NOW.0 + 1));
    assert_eq!(blockers(&plan(&input), 0), [Blocker::PodProtected { pod: PodId::new(0) }]);
    input.now.0 += 1;
    assert_eq!(removed(&plan(&input)), [[0]]);
}
