use std::sync::Arc;

use super::*;

/// What keeps `n0` once it or its one pod is changed. Unchanged, it goes.
#[track_caller]
fn blockers_after(change: impl FnOnce(&mut Input)) -> Vec<Blocker> {
    let mut input = beside_a_pinned_node(1, vec![pod("web-0", 500, 1).owned().on("n0")]);
    change(&mut input);
    let plan = plan(&input);
    if removed(&plan).is_empty() { blockers(&plan, 0).to_vec() } else { Vec::new() }
}

#[track_caller]
fn with_pod(change: impl FnOnce(&mut Pod)) -> Vec<Blocker> {
    blockers_after(|input| change(&mut input.cluster.pods[0]))
}

#[track_caller]
fn with_node(change: impl FnOnce(&mut Node)) -> Vec<Blocker> {
    blockers_after(|input| change(&mut input.cluster.nodes[0]))
}

fn protection(until: Option<Timestamp>) -> Option<Arc<Protection>> {
    Some(Arc::new(Protection { annotation: "keep=true".into(), until }))
}

#[test]
fn a_node_can_be_kept_for_its_own_sake() {
    assert_eq!(with_node(|_| {}), []);
    assert_eq!(with_node(|node| node.pool = None), [Blocker::NoPool]);
    assert_eq!(with_node(|node| node.protection = Some("keep=true".into())), [Blocker::Protected]);
    assert_eq!(with_node(|node| node.capacity_type = CapacityType::Reserved), [Blocker::Prepaid]);
    assert_eq!(with_node(|node| node.deleting = true), [Blocker::Leaving]);
    assert_eq!(with_node(|node| node.taints.push(taint("node-role.kubernetes.io/master"))), [Blocker::ControlPlane]);
    assert_eq!(with_node(|node| node.created = Some(NOW)), [Blocker::Young { until: Timestamp(NOW.0 + 600) }]);
    assert_eq!(with_node(|node| node.created = Some(Timestamp(NOW.0 - 600))), []);
    assert_eq!(blockers_after(|input| input.feedback.undeletable.push("n0".into())), [Blocker::Undeletable]);
    assert_eq!(blockers_after(|input| input.cluster.partial = true), [Blocker::PartialInput]);
    assert_eq!(blockers_after(|input| policy(input).mode = ScaleInMode::Never), [Blocker::Disabled]);
}

#[test]
fn minimums_and_headroom_keep_nodes() {
    assert_eq!(blockers_after(|input| input.constraint.pools[0].min_nodes = 2), [Blocker::PoolMinimum { pool: 0 }]);
    let minimum = Blocker::ClusterMinimum { resource: CPU.into() };
    assert_eq!(blockers_after(|input| input.constraint.limits.min = resources(&[(CPU, 5000)])), [minimum]);
    assert_eq!(blockers_after(|input| policy(input).headroom = 0.9), [Blocker::Headroom { pool: 0 }]);
    assert_eq!(blockers_after(|input| policy(input).headroom = 0.8), []);
}

#[test]
fn a_node_can_be_kept_by_a_pod() {
    let scratch = || Some(Arc::new(LocalData::EmptyDir("tmp".into())));
    assert_eq!(with_pod(|pod| pod.controller = None), [Blocker::NoController { pod: PodId::new(0) }]);
    assert_eq!(with_pod(|pod| pod.eviction.local_data = scratch()), [Blocker::LocalData { pod: PodId::new(0) }]);
    assert_eq!(
        with_pod(|pod| pod.eviction.protection = protection(None)),
        [Blocker::PodProtected { pod: PodId::new(0) }]
    );
    assert_eq!(with_pod(|pod| pod.eviction.protection = protection(Some(NOW))), []);
    assert_eq!(
        with_pod(|pod| Arc::make_mut(&mut pod.rules).unmodelled.push("x".into())),
        [Blocker::Unmodelled { pod: PodId::new(0) }]
    );
    assert_eq!(with_pod(|pod| (pod.controller, pod.terminating) = (None, true)), []);
    assert_eq!(with_pod(|pod| (pod.role, pod.eviction.local_data) = (Role::Daemon, scratch())), []);
    let protected_daemon = with_pod(|pod| (pod.role, pod.eviction.protection) = (Role::Daemon, protection(None)));
    assert_eq!(protected_daemon, [Blocker::PodProtected { pod: PodId::new(0) }]);
}

#[test]
fn safe_to_evict_waives_neither_a_budget_nor_a_local_volume() {
    let consenting = |data: LocalData, budgets: Vec<Budget>| {
        blockers_after(|input| {
            let pod = &mut input.cluster.pods[0];
            (pod.controller, pod.eviction.safe_to_evict, pod.eviction.local_data) = (None, true, Some(Arc::new(data)));
            input.cluster.budgets = budgets;
        })
    };
    assert_eq!(consenting(LocalData::HostPath("logs".into()), Vec::new()), []);
    assert_eq!(consenting(LocalData::Volume("data".into()), Vec::new()), [Blocker::LocalData { pod: PodId::new(0) }]);
    assert!(matches!(
        consenting(LocalData::HostPath("logs".into()), vec![budget("web", 0)])[..],
        [Blocker::Budget { .. }]
    ));
}

#[test]
fn a_node_is_given_all_its_blockers() {
    let found = blockers_after(|input| {
        input.cluster.nodes[0].protection = Some("keep=true".into());
        input.cluster.pods[0].controller = None;
        input.cluster.budgets = vec![budget("web", 1), budget("web", 1)];
        input.constraint.pools[0].min_nodes = 2;
    });
    let several = Blocker::SeveralBudgets { pod: PodId::new(0), budgets: vec![0, 1] };
    assert_eq!(
        found,
        [Blocker::Protected, Blocker::NoController { pod: PodId::new(0) }, several, Blocker::PoolMinimum { pool: 0 }]
    );
}

#[test]
fn an_unready_pod_goes_as_the_eviction_api_lets_it() {
    let goes = |unready: bool, always_evicts_unready: bool, (healthy, desired_healthy): (u32, u32)| {
        let status = Some(BudgetStatus { allowed: 0, healthy, desired_healthy });
        let found = blockers_after(|input| {
            input.cluster.pods[0].eviction.unready = unready;
            input.cluster.budgets.push(Budget { always_evicts_unready, status, ..budget("web", 1) });
        });
        found.is_empty()
    };
    assert!(goes(true, false, (2, 2)) && goes(true, true, (1, 2)));
    assert!(!goes(true, false, (1, 2)) && !goes(true, false, (0, 0)) && !goes(false, true, (2, 2)));
}

#[test]
fn a_budget_without_a_status_is_worked_out_from_the_pods() {
    let goes = |rule: BudgetRule| {
        let found = blockers_after(|input| {
            let sibling = |name: &str| pod(name, 100, 1).owned().on("n1");
            let unready = Pod { eviction: Eviction { unready: true, ..Eviction::default() }, ..sibling("web-2") };
            input.cluster.pods.extend([sibling("web-1"), unready]);
            input.cluster.budgets.push(Budget { rule: Some(rule), ..budget("web", 0) });
        });
        found.is_empty()
    };
    use BudgetRule::*;
    assert!(goes(MinAvailable(Portion::Count(1))) && !goes(MinAvailable(Portion::Count(2))));
    assert!(goes(MinAvailable(Portion::Percent(33))) && !goes(MinAvailable(Portion::Percent(34))));
    assert!(goes(MaxUnavailable(Portion::Percent(34))) && !goes(MaxUnavailable(Portion::Count(1))));
}
