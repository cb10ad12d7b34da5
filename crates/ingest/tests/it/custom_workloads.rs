//! Manifests of other projects' kinds.

use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::lower::Scenario;

use crate::support::*;

/// `POD` in the spec stands for a template of one core.
fn custom(kind: &str, spec: &str) -> String {
    let spec = spec.replace("POD", &format!("{{spec: {{{}}}}}", cpu("1")));
    format!("{{apiVersion: example.com/v1, kind: {kind}, metadata: {{name: web, namespace: shop}}, spec: {{{spec}}}}}")
}

fn pending(scenario: &Scenario) -> usize {
    scenario.input.cluster.pods.iter().filter(|pod| pod.asks_for_node() && pod.requests.get("cpu") == 1000).count()
}

#[test]
fn any_kind_with_a_pod_template_has_its_pods() {
    let cases = [
        ("Rollout", "replicas: 7, template: POD", 7),
        ("Rollout", "replicas: 0, template: POD", 0),
        ("Service", "template: POD", 1),
        ("StatefulSet", "replicas: '2', template: POD", 2),
        (
            "PyTorchJob",
            "pytorchReplicaSpecs: {Master: {replicas: 1, template: POD}, Worker: {replicas: 4, template: POD}}",
            5,
        ),
        ("RayCluster", "headGroupSpec: {template: POD}, workerGroupSpecs: [{replicas: 3, template: POD}]", 4),
        ("JobSet", "replicatedJobs: [{replicas: 2, template: {spec: {parallelism: 3, template: POD}}}]", 6),
        (
            "LeaderWorkerSet",
            "replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}",
            8,
        ),
        ("Policy", "rules: [{pattern: {spec: {replicas: '>=2', template: POD}}}]", 0),
        ("Composition", "resources: [{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2, template: POD}}]", 0),
    ];
    for (kind, spec, pods) in cases {
        assert_eq!(pending(&scenario(&[custom(kind, spec), node("n", "", "")])), pods, "{kind}: {spec}");
    }
    let namesakes = ["Rollout", "CloneSet"].map(|kind| custom(kind, "replicas: 2, template: POD"));
    assert_eq!(pending(&scenario(&namesakes)), 4);
    assert_has(&complaint(&[custom("Rollout", "replicas: many, template: POD")]), &["1.yaml:1", "Rollout shop/web"]);
}

#[test]
fn a_rollout_counts_the_pods_that_it_has_and_obeys_its_autoscaler() {
    let owned = "uid: u, labels: {rollouts-pod-template-hash: h}, \
                 ownerReferences: [{kind: ReplicaSet, name: web-h, controller: true}]";
    let running = [node("n", "", ""), pod("web-h-x", owned, &format!("nodeName: n, {}", cpu("1")))];
    let with = |more: &[String], what_if| {
        try_scenario(&[&running[..], more].concat(), &PriceList::default(), what_if).unwrap()
    };
    let rollout = custom("Rollout", "replicas: 3, template: POD");
    let released = with(std::slice::from_ref(&rollout), WhatIf::default());
    assert_eq!(pending(&released), 2);
    assert_has(&said(&released, "WhatIf"), &["Rollout shop/web goes from 1 to 3 pods"]);

    let keda =
        custom("ScaledObject", "scaleTargetRef: {kind: Rollout, name: web}, minReplicaCount: 6, maxReplicaCount: 9");
    assert_eq!(pending(&with(&[rollout, keda.clone()], WhatIf::default())), 5);
    assert_eq!(pending(&with(&[keda], WhatIf { autoscalers_at_max: true, ..WhatIf::default() })), 8);
}

#[test]
fn a_workload_that_shows_no_template_is_named() {
    let borrower = custom("Rollout", "replicas: 3, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}");
    let lender = custom("Deployment", "replicas: 0, template: POD").replace("example.com", "apps");
    assert_eq!(pending(&scenario(&[&borrower, &lender])), 3);
    for manifest in [borrower, custom("Rollout", "kafka: {replicas: 3, resources: {requests: {memory: 4Gi}}}")] {
        assert_has(&said(&scenario(&[manifest]), "NotPriced"), &["Rollout shop/web"]);
    }
}
