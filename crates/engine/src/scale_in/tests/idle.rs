use super::*;
use crate::removal::Reason;

fn when_idle(nodes: usize, pods: Vec<Pod>) -> Input {
    let mut input = fleet(vec![medium()], &vec![0; nodes], pods);
    policy(&mut input).mode = ScaleInMode::WhenIdle;
    input
}

fn add_on(name: &str, node: &str) -> Pod {
    Pod { eviction: Eviction { baseline: true, ..Eviction::default() }, ..pod(name, 100, 1).owned().on(node) }
}

#[test]
fn real_work_is_never_evicted() {
    let plan = plan(&when_idle(2, vec![add_on("dns-0", "n1"), pod("job-0", 100, 1).owned().on("n0")]));
    assert_eq!(blockers(&plan, 0), [Blocker::Busy { pods: vec![PodId::new(1)] }, Blocker::Receives { pods: 1 }]);
    assert_eq!(plan.scale_in.steps[0].removals[0].reason, Reason::Idle { since: None });
}

#[test]
fn the_fewest_baseline_pods_go_first_then_the_newest_then_by_name() {
    let mut input = when_idle(4, vec![add_on("dns-0", "n0")]);
    assert_eq!(removed(&plan(&input)), [[1]]);
    input.cluster.nodes[0].created = Some(Timestamp(NOW.0 - 1000));
    input.cluster.nodes[3].created = Some(Timestamp(NOW.0 - 2000));
    assert_eq!(removed(&plan(&input)), [[3]]);
    assert_eq!(blockers(&plan(&input), 2), [Blocker::NextInLine]);
}

#[test]
fn the_last_node_stays_for_its_baseline_pods() {
    let alone = plan(&when_idle(1, vec![add_on("dns-0", "n0")]));
    assert!(matches!(blockers(&alone, 0), [Blocker::NoRoom { pod, .. }] if *pod == 0));
}

#[test]
fn a_node_that_a_pending_pod_is_bound_for_is_not_idle() {
    let gated = || Pod { gated: true, created: Some(NOW), ..pod("job-0", 100, 1) };
    let by_hostname = NodeTerm { labels: selector(HOSTNAME_LABEL, "n0"), ..NodeTerm::default() };
    for pod in [
        Pod { nominated_node: Some("n0".into()), ..gated() },
        gated().with(|rules| rules.node_selector = selector(HOSTNAME_LABEL, "n0")),
        gated().with(|rules| rules.node_affinity = Some(NodeSelector(vec![by_hostname]))),
        gated().with(|rules| rules.node_affinity = Some(pinned_to("n0"))),
    ] {
        let plan = plan(&when_idle(2, vec![pod]));
        assert_eq!(
            (removed(&plan), blockers(&plan, 0)),
            (vec![vec![1]], &[Blocker::Awaited { pods: vec![PodId::new(0)] }][..])
        );
        assert!(!plan.scale_in.clocks.0.contains_key("n0"));
    }
}

#[test]
fn nothing_is_released_while_young_work_has_no_node_in_view() {
    let plan_with = |created| plan(&when_idle(1, vec![Pod { created, ..pod("job-0", 99_000, 0) }]));
    assert_eq!(blockers(&plan_with(None), 0), [Blocker::WorkIsWaiting { pod: PodId::new(0) }]);
    assert_eq!(blockers(&plan_with(Some(Timestamp(NOW.0 - 599))), 0), [Blocker::WorkIsWaiting { pod: PodId::new(0) }]);
    assert_eq!(removed(&plan_with(Some(Timestamp(NOW.0 - 600)))), [[0]]);
}

#[test]
fn one_node_is_released_for_each_hold() {
    let mut input = when_idle(3, Vec::new());
    input.clocks = Some(Clocks::default());
    let mut releases = Vec::new();
    for minute in 0..=45 {
        input.now = Timestamp(NOW.0 + 60 * minute);
        // Work that comes and goes sets the last node's clock back.
        input.cluster.pods = if minute == 25 { vec![pod("job-0", 100, 1).owned().on("n2")] } else { Vec::new() };
        let plan = plan(&input);
        releases
            .extend(removed(&plan).concat().into_iter().map(|node| (minute, input.cluster.nodes.remove(node).name)));
        input.clocks = Some(plan.scale_in.clocks);
    }
    assert_eq!(releases, [(10, "n0".into()), (20, "n1".into()), (36, "n2".into())]);
}
