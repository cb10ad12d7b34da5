//! What a pod's spec means to the scheduler.

use std::sync::Arc;

use plimsoll_engine::model::{AssumedRequests, Labels, Pod, Protocol, Requirement, Role, Selector};

use crate::support::*;

fn lowered(text: &str) -> Pod {
    scenario(&[text]).input.cluster.pods.remove(0)
}

fn container(name: &str, cpu: &str, rest: &str) -> String {
    format!("{{name: {name}, resources: {{requests: {{cpu: {cpu}}}}}, {rest}}}")
}

#[test]
fn requests_are_the_most_that_is_needed_at_one_time() {
    let (init, sidecar) = (container("init", "3", ""), container("mesh", "500m", "restartPolicy: Always"));
    let one = cpu("1");
    let cases = [
        (format!("{one}, initContainers: [{init}]"), 3000),
        (format!("{one}, initContainers: [{sidecar}]"), 1500),
        (format!("{one}, initContainers: [{sidecar}, {init}]"), 3500),
        (format!("{one}, initContainers: [{init}, {sidecar}]"), 3000),
        (format!("{one}, initContainers: [{init}], overhead: {{cpu: 250m}}"), 3250),
        (format!("{one}, resources: {{requests: {{cpu: 2}}}}, overhead: {{cpu: 250m}}"), 2250),
        (format!("{one}, resources: {{limits: {{cpu: 2}}}}"), 1000),
        ("resources: {limits: {cpu: 2}}".into(), 2000),
        ("containers: [{name: a, resources: {limits: {cpu: 2}}}]".into(), 2000),
        ("containers: [{name: a, resources: {limits: {cpu: 2}, requests: {cpu: 0}}}]".into(), 0),
    ];
    for (spec, millicores) in cases {
        assert_eq!(lowered(&pod("web", "", &spec)).requests.get("cpu"), millicores, "{spec}");
    }
}

#[test]
fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
    let resized = |wanted: &str, actual: &str, conditions: &str| {
        let status =
            format!("status: {{containerStatuses: [{}], conditions: [{conditions}]}}", container("app", actual, ""));
        lowered(&(pod("web", "uid: u", &cpu(wanted)) + &status)).requests.get("cpu")
    };
    assert_eq!(resized("1", "2", ""), 2000);
    assert_eq!(resized("3", "2", "{type: PodResizePending, reason: Deferred}"), 3000);
    assert_eq!(resized("3", "2", "{type: PodResizePending, reason: Infeasible}"), 2000);
}

#[test]
fn scoring_assumes_requests_only_where_none_is_stated() {
    let assumed = |spec: &str| lowered(&pod("web", "", spec)).assumed;
    assert_eq!(assumed("containers: [{name: a}, {name: b}]"), AssumedRequests { millicores: 200, memory: 400 << 20 });
    assert_eq!(assumed(&cpu("0")), AssumedRequests { millicores: 0, memory: 200 << 20 });
    assert_eq!(assumed("resources: {requests: {memory: 1Gi}}"), AssumedRequests { millicores: 100, memory: 0 });
    let unscored =
        lowered(&pod("web", "", &format!("resources: {{requests: {{cpu: 2, memory: 1Gi}}}}, {}", cpu("500m"))))
            .unscored;
    assert_eq!(unscored, [1500, 824 << 20]);
}

const POLICIES: &str = "
kind: LimitRange
metadata: {name: defaults, namespace: shop}
spec: {limits: [{type: Pod, max: {cpu: 64}}, {type: Container, default: {cpu: 2}, max: {cpu: 8, memory: 1Gi}}]}
---
kind: RuntimeClass
metadata: {name: sandbox}
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {runtime: kata}, tolerations: [{key: kata, operator: Exists}]}
---
{kind: PriorityClass, metadata: {name: batch}, value: -20, globalDefault: true, preemptionPolicy: Never}
";

#[test]
fn admission_applies_to_manifests_only() {
    let spec = "runtimeClassName: sandbox";
    let scenario = scenario(&[POLICIES, &pod("new", "", spec), &pod("old", "uid: u", spec)]);
    let (new, old) = (find(&scenario, "new"), find(&scenario, "old"));
    assert_eq!([new.requests.get("cpu"), new.requests.get("memory")], [2100, GIB]);
    assert_eq!(new.rules.node_selector.0, [Requirement::equals("runtime", "kata")]);
    assert_eq!(new.rules.tolerations.len(), 1);
    assert!(old.requests.is_empty() && old.rules.node_selector.0.is_empty());
}

#[test]
fn priority_comes_from_the_pod_then_its_class_then_the_default() {
    let specs = [
        "priority: 7, priorityClassName: batch",
        "priorityClassName: system-node-critical",
        "",
        "priorityClassName: gone",
    ];
    let scenarios = specs.map(|spec| scenario(&[POLICIES, &pod("web", "", spec)]));
    let found =
        scenarios.each_ref().map(|scenario| find(scenario, "web")).map(|pod| (pod.priority, pod.never_preempts));
    assert_eq!(found, [(7, false), (2_000_001_000, false), (-20, true), (0, false)]);
    assert_has(&said(&scenarios[3], "ClassMissing"), &["gone", "shop/web"]);
}

#[test]
fn ports_are_held_by_containers_and_sidecars() {
    let spec = "hostNetwork: true, containers: [{name: a, ports: [{containerPort: 53, protocol: UDP, hostIP: 0.0.0.0}]}], \
                initContainers: [{name: b, ports: [{containerPort: 1}]}, {name: c, restartPolicy: Always, ports: [{containerPort: 2, hostIP: 127.0.0.1}]}]";
    let ports: Vec<_> = lowered(&pod("web", "", spec))
        .rules
        .host_ports
        .iter()
        .map(|own| (own.port, own.protocol, own.address))
        .collect();
    assert_eq!(ports, [(2, Protocol::Tcp, "127.0.0.1".parse().ok()), (53, Protocol::Udp, None)]);
}

#[test]
fn label_keys_are_merged_once() {
    let rules = |metadata: &str, merged: &str| {
        let term = format!(
            "topologyKey: zone, matchLabelKeys: [hash, absent], labelSelector: {{matchLabels: {{app: web}}, matchExpressions: [{merged}]}}"
        );
        let spec = format!(
            "topologySpreadConstraints: [{{maxSkew: 1, {term}}}], \
             affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}"
        );
        lowered(&pod("web", &format!("labels: {{app: web, hash: h1}}, {metadata}"), &spec)).rules
    };
    let manifest = rules("", "");
    let expected = Selector(vec![Requirement::equals("app", "web"), Requirement::equals("hash", "h1")]);
    assert_eq!([&manifest.spread[0].selector, &manifest.anti_affinity[0].selector], [&expected; 2]);
    assert_eq!(manifest.anti_affinity[0].namespaces, ["shop".into()]);
    assert_eq!(manifest, rules("uid: u", "{key: hash, operator: In, values: [h1]}"));
}

#[test]
fn an_invalid_node_term_matches_nothing_and_leaves_the_others() {
    let terms =
        "{matchExpressions: [{key: a, operator: NotIn}]}, {matchExpressions: [{key: b, operator: Gt, values: [2]}]}";
    let spec = format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
    );
    let scenario = scenario(&[pod("web", "", &spec)]);
    let affinity = find(&scenario, "web").rules.node_affinity.clone().unwrap();
    assert_eq!(["2", "3"].map(|value| affinity.matches("n", &Labels::from_iter([("b", value)]))), [false, true]);
    assert_has(&said(&scenario, "InvalidRule"), &["NotIn on a", "shop/web"]);
}

#[test]
fn an_invalid_pod_selector_leaves_the_pod_no_node() {
    let spec =
        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, labelSelector: {matchLabels: {app: 'a b'}}}]";
    assert!(!lowered(&pod("web", "", spec)).rules.node_affinity.as_ref().unwrap().matches("n", &Labels::default()));
}

#[test]
fn replicas_share_their_rules_and_finished_pods_are_dropped() {
    let replica = |name| pod(name, "", "nodeSelector: {a: b}");
    let pods = scenario(&[replica("a"), replica("b"), replica("c") + "status: {phase: Failed}"]).input.cluster.pods;
    assert_eq!(pods.len(), 2);
    assert!(Arc::ptr_eq(&pods[0].rules, &pods[1].rules));
}

#[test]
fn every_namespace_has_its_name_as_a_label() {
    let scenario = scenario(&[&pod("web", "", ""), "{kind: Namespace, metadata: {name: bank, labels: {tier: gold}}}"]);
    let namespaces = &scenario.input.cluster.namespaces;
    assert_eq!(namespaces["shop"], Labels::from_iter([("kubernetes.io/metadata.name", "shop")]));
    assert_eq!(namespaces["bank"], Labels::from_iter([("kubernetes.io/metadata.name", "bank"), ("tier", "gold")]));
}

#[test]
fn daemons_come_from_their_set_else_from_their_newest_pod() {
    let daemon_pod = |name: &str, set: &str, day: u8, amount: &str| {
        let metadata = format!(
            "creationTimestamp: 2026-01-0{day}T00:00:00Z, ownerReferences: [{{kind: DaemonSet, name: {set}, controller: true}}]"
        );
        let term = "{matchFields: [{key: metadata.name, operator: In, values: [n]}]}";
        let affinity = format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}"
        );
        pod(name, &metadata, &format!("nodeName: n, {}, {affinity}", cpu(amount)))
    };
    let set = |name: &str, metadata: &str| {
        format!("apiVersion: extensions/v1beta1\nkind: DaemonSet\nmetadata: {{name: {name}, namespace: shop, {metadata}}}\nspec: {{template: {{spec: {{hostNetwork: true}}}}}}")
            .replace("hostNetwork", "containers: [{name: a}], hostNetwork")
    };
    let files = [
        POLICIES.into(),
        set("logs", "uid: u"),
        daemon_pod("logs-1", "logs", 1, "1"),
        set("leaving", "deletionTimestamp: 2026-01-01T00:00:00Z"),
        daemon_pod("leaving-1", "leaving", 1, "1"),
        daemon_pod("cni-1", "cni", 2, "300m"),
        daemon_pod("cni-2", "cni", 1, "100m"),
    ];
    let daemons = scenario(&files).input.cluster.daemons;
    let found: Vec<_> =
        daemons.iter().map(|pod| (&*pod.name, pod.requests.get("cpu"), pod.rules.tolerations.len())).collect();
    assert_eq!(found, [("cni", 300, 0), ("logs", 2000, 7)]);
    assert!(
        daemons.iter().all(|pod| pod.role == Role::Daemon && pod.node.is_none() && pod.rules.node_affinity.is_none())
    );
}
