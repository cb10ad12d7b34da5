//! Pools for a cluster with no constraint.

use plimsoll_engine::model::{CapacityType, Labels};
use plimsoll_report::init;

use crate::support::*;

fn cluster() -> Vec<String> {
    let eks = |name, kind: &str, zone: &str, labels: &str, taints: &str| {
        let labels = format!(
            "eks.amazonaws.com/nodegroup: apps, team: 'no', node.kubernetes.io/instance-type: {kind}, \
             topology.kubernetes.io/zone: {zone}, topology.ebs.csi.aws.com/zone: {zone}, {labels}"
        );
        node(name, &labels, &format!("taints: [{{key: team, value: '1.10', effect: NoSchedule}}, {taints}]"))
    };
    let proxy = |node: &str| {
        pod(
            &format!("proxy-{node}"),
            "annotations: {kubernetes.io/config.mirror: x}",
            &format!("nodeName: {node}, {}", cpu("100m")),
        )
    };
    vec![
        eks("a", "m5", "z1", "", "{key: debugging, effect: NoSchedule}"),
        eks("b", "m5", "z2", "", ""),
        eks("c", "m5", "z2", "karpenter.sh/capacity-type: spot", ""),
        proxy("a"),
        proxy("b"),
        node("metal", "", "taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]"),
        node("master", "node-role.kubernetes.io/control-plane: ''", ""),
    ]
}

#[test]
fn pools_keep_what_their_nodes_share() {
    let input = scenario(&cluster()).input;
    let [apps, workers] = &input.constraint.pools[..] else { panic!("{:?}", input.constraint.pools) };
    assert_eq!((&*apps.name, &apps.zones[..]), ("apps", &["z1".into(), "z2".into()][..]));
    assert_eq!(apps.labels, Labels::from_iter([("eks.amazonaws.com/nodegroup", "apps"), ("team", "no")]));
    assert_eq!(apps.taints.iter().map(|taint| &*taint.key).collect::<Vec<_>>(), ["team"]);

    // The static pod on each on-demand node will be on a new one too.
    let sizes: Vec<_> = apps
        .templates
        .iter()
        .map(|own| (own.capacity_type, own.allocatable.get("cpu"), own.allocatable.get("pods")))
        .collect();
    assert_eq!(sizes, [(CapacityType::OnDemand, 3800, 109), (CapacityType::Spot, 3900, 110)]);
    assert_eq!((&*workers.templates[0].name, workers.taints.len()), ("4cpu-16gi", 0));

    let homes: Vec<_> = input.cluster.nodes.iter().map(|node| node.pool.zip(node.template)).collect();
    assert_eq!(homes, [Some((0, 0)), Some((0, 0)), Some((0, 1)), None, Some((1, 0))]);
}

#[test]
fn the_written_constraint_plans_as_the_inferred_one() {
    for mut files in [cluster(), vec![pod("web", "", "")]] {
        let inferred = scenario(&files);
        files.push(init::render(&inferred.constraint_ref, &inferred.constraint_spec).unwrap());
        assert_eq!(model(&scenario(&files).input), model(&inferred.input));
    }
}

#[test]
fn the_generic_pool_takes_its_types_from_a_price_list() {
    let row = |name| {
        format!(r#"{{"instanceType": "{name}", "region": "eu-west-1", "hourlyPrice": 0.1, "VCPU": 2, "memory": 8}}"#)
    };
    let list = prices(&format!("[{}, {}]", row("m6i.large"), row("m6g.large"))).unwrap();
    let input = try_scenario(&[pod("web", "", "")], &list, Default::default()).unwrap().input;
    let templates = input.constraint.pools[0].templates.iter();
    let found: Vec<_> = templates.map(|template| (&*template.name, template.prices[0].unwrap().estimated)).collect();
    assert_eq!(found, [("m6i.large", false)]);
}

#[test]
fn with_no_workers_there_is_a_generic_pool() {
    let scenario = scenario(&[pod("web", "", "")]);
    assert_eq!(&*scenario.input.constraint.pools[0].name, "generic");
    assert_has(&said(&scenario, "GenericPool"), &["plimsoll init"]);
}

#[test]
fn a_node_was_never_ready_only_if_its_condition_is_as_old_as_itself() {
    let was_never_ready = |status: &str, since: &str| {
        let text = node("n", "", "").replace("labels:", "creationTimestamp: 2026-01-01T00:00:00Z, labels:");
        let conditions = format!("  conditions: [{{type: Ready, status: '{status}', lastTransitionTime: {since}}}]");
        scenario(&[text + &conditions]).input.cluster.nodes[0].was_never_ready
    };
    assert!(was_never_ready("False", "2026-01-01T00:00:02Z"));
    assert!(!was_never_ready("True", "2026-01-01T00:00:02Z"));
    assert!(!was_never_ready("False", "2026-01-01T00:10:00Z"));
    assert!(!was_never_ready("False", "null"));
}
