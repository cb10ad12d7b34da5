//! Each test takes a sound plan, spoils it or its input in one way, and expects the checker to notice.

use std::sync::Arc;

use super::*;
use crate::model::*;
use crate::monitor::Monitor;
use crate::options::{Options, Placement};
use crate::testing::*;

/// Step 1 drains `n0` onto `n2`, which must stay, and step 2 replaces `n1` by a medium node.
fn sound() -> (Input, Plan) {
    let pods = vec![pod("db-0", 3000, 1).owned().on("n1"), pod("web-0", 500, 1).owned().on("n0")];
    let templates =
        vec![template("medium", 4000, 16, 0.2), template("large", 16_000, 64, 0.8), template("odd", 1000, 4, 0.9)];
    let mut input = fleet(templates, &[2, 1, 2], pods);
    input.cluster.nodes[2].protection = Some("keep=true".into());
    let plan =
        crate::advise(&input, &Options { placement: Placement::Exact, ..Options::default() }, &Monitor::default());
    let nodes: Vec<NodeId> = plan.scale_in.steps.iter().map(|step| step.removals[0].node).collect();
    assert_eq!((nodes, scale_in(&input, &plan).err()), (vec![NodeId::new(0), NodeId::new(1)], None));
    (input, plan)
}

#[track_caller]
fn spoiled(spoil: impl FnOnce(&mut Input, &mut Plan)) -> Hazard {
    let (mut input, mut plan) = sound();
    spoil(&mut input, &mut plan);
    scale_in(&input, &plan).expect_err("the plan is unsafe")
}

fn policy(input: &mut Input) -> &mut ScaleInPolicy {
    &mut input.constraint.pools[0].scale_in
}

fn join_steps(plan: &mut Plan) {
    let first = plan.scale_in.steps.remove(0);
    plan.scale_in.steps[0].removals.extend(first.removals);
    plan.scale_in.steps[0].moves.extend(first.moves);
    plan.new_nodes[0].step = 1;
}

fn all_baseline(input: &mut Input) {
    policy(input).mode = ScaleInMode::WhenIdle;
    input.cluster.pods.iter_mut().for_each(|pod| pod.eviction.baseline = true);
}

#[test]
fn it_notices_each_reason_that_a_node_must_stay() {
    type Spoil = fn(&mut Input);
    let cases: [(&str, Spoil); 20] = [
        ("being in no pool", |input| input.cluster.nodes[0].pool = None),
        ("mode Never", |input| policy(input).mode = ScaleInMode::Never),
        ("partial input", |input| input.cluster.partial = true),
        ("being of the control plane", |it| it.cluster.nodes[0].taints.push(taint("node-role.kubernetes.io/master"))),
        ("its annotation", |input| input.cluster.nodes[0].protection = Some("keep=true".into())),
        ("a failed deletion", |input| input.feedback.undeletable.push("n0".into())),
        ("leaving already", |input| input.cluster.nodes[0].deleting = true),
        ("still starting", |it| (it.cluster.nodes[0].created, it.cluster.nodes[0].ready) = (Some(NOW), false)),
        ("its youth", |input| input.cluster.nodes[0].created = Some(NOW)),
        ("being prepaid", |input| input.cluster.nodes[0].capacity_type = CapacityType::Reserved),
        ("the hold", |input| input.clocks = Some(Clocks::default())),
        ("a pod's annotation", |input| {
            input.cluster.pods[1].eviction.protection =
                Some(Arc::new(Protection { annotation: "a=b".into(), until: None }));
        }),
        ("a pod with no controller", |input| input.cluster.pods[1].controller = None),
        ("local data", |it| it.cluster.pods[1].eviction.local_data = Some(Arc::new(LocalData::EmptyDir("a".into())))),
        ("an unmodelled rule", |input| Arc::make_mut(&mut input.cluster.pods[1].rules).unmodelled.push("x".into())),
        ("a pending pod that is bound for it", |input| {
            input.cluster.pods.push(Pod { nominated_node: Some("n0".into()), ..pod("x", 1, 0) });
        }),
        ("real work", |input| policy(input).mode = ScaleInMode::WhenIdle),
        ("waiting work", |input| {
            all_baseline(input);
            input.cluster.pods.push(pod("x", 1, 0));
        }),
        ("another release", all_baseline),
        ("a policy against replacing it", |input| input.cluster.nodes[1].capacity_type = CapacityType::Spot),
    ];
    for (expected, spoil) in cases {
        let hazard = spoiled(|input, _| spoil(input));
        assert!(matches!(hazard, Hazard::Forbidden { by, .. } if by == expected), "{expected}: {hazard}");
    }
}

#[test]
fn it_notices_a_step_that_saves_too_little() {
    assert_eq!(
        spoiled(|input, _| input.cluster.nodes[0].price.hourly = Money::ZERO),
        Hazard::SavesTooLittle { step: 1 }
    );
    assert_eq!(spoiled(|input, _| policy(input).min_saving = 0.8), Hazard::SavesTooLittle { step: 2 });
    let bundled = spoiled(|input, plan| {
        policy(input).min_saving = 0.8;
        join_steps(plan);
    });
    assert_eq!(bundled, Hazard::SavesTooLittle { step: 1 });
}

#[test]
fn it_notices_broken_budgets() {
    assert!(matches!(spoiled(|_, plan| join_steps(plan)), Hazard::OverNodeBudget { step: 1, .. }));
    let is_over = |hazard: Hazard| matches!(hazard, Hazard::OverDisruptionBudget { step: 1, .. });
    assert!(is_over(spoiled(|input, _| input.cluster.budgets = vec![budget("web", 0)])));
    assert!(is_over(spoiled(|input, _| input.cluster.budgets = vec![budget("web", 1), budget("web", 1)])));
    assert!(is_over(spoiled(|input, plan| {
        input.cluster.budgets = vec![Budget { selector: Selector::default(), ..budget("all", 1) }];
        join_steps(plan);
        plan.scale_in.steps[0].indivisible = true;
    })));
}

#[test]
fn it_notices_limits_headroom_and_churn() {
    assert_eq!(spoiled(|input, _| input.constraint.limits.max_nodes = Some(2)), Hazard::OverMaximum { step: 2 });
    assert_eq!(spoiled(|input, _| input.constraint.pools[0].min_nodes = 3), Hazard::UnderMinimum { step: 1 });
    assert_eq!(spoiled(|it, _| it.constraint.limits.min = resources(&[(CPU, 8000)])), Hazard::UnderMinimum { step: 2 });
    assert!(matches!(spoiled(|input, _| policy(input).headroom = 0.5), Hazard::UnderHeadroom { step: 2, .. }));
    assert_eq!(spoiled(|input, _| input.cluster.nodes[0].template = Some(0)), Hazard::Churn { node: "n0".into() });
}

#[test]
fn it_notices_pods_that_are_lost_or_badly_moved() {
    let pod = || "default/web-0".to_owned();
    assert_eq!(spoiled(|_, plan| plan.scale_in.steps[0].moves.clear()), Hazard::Stranded { pod: pod() });
    let sent_to = |node: Target| spoiled(|_, plan| plan.scale_in.steps[0].moves[0].node = node);
    assert_eq!(sent_to(Target::Existing(NodeId::new(1))), Hazard::WronglyMoved { pod: pod() });
    assert_eq!(sent_to(Target::New(0)), Hazard::NoSuchNode(NodeId::new(3)));
    let cordoned = spoiled(|input, _| input.cluster.nodes[2].unschedulable = true);
    assert!(matches!(cordoned, Hazard::RefusedInDrain { rule: Rule::Cordon, .. }));
}

#[test]
fn it_notices_a_wrong_account_of_the_end() {
    assert_eq!(spoiled(|_, plan| plan.scale_in.arrivals.truncate(1)), Hazard::WrongArrivals);
    assert_eq!(spoiled(|_, plan| plan.scale_in.kept[0].blockers.clear()), Hazard::WrongKept);
    // The web pod may move while the database is in its zone, but cannot arrive before it does.
    let early = spoiled(|input, plan| {
        Arc::make_mut(&mut input.cluster.pods[1].rules).affinity.push(term("db", ZONE_LABEL));
        plan.scale_in.arrivals.sort_by_key(|arrival| std::cmp::Reverse(arrival.pod));
    });
    assert!(matches!(early, Hazard::RefusedInTheEnd { rule: Rule::PodAffinity, .. }));
}
