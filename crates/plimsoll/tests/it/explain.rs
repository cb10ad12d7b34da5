//! `plimsoll explain` and `plimsoll compare`.

use serde_json::{Value, json};

use crate::support::run;

const RUNNING: &str = "-f tests/fixtures/running.yaml --placement exact";

/// The verdict's code, then each finding as `code: remedy`.
fn explain(subject: &str, more_objects: &str) -> Vec<String> {
    let stdin = if more_objects.is_empty() { "" } else { "-f -" };
    let explanation = run(&format!("explain {subject} {RUNNING} {stdin} -o json"), more_objects).json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let findings = explanation["findings"].as_array().unwrap().iter();
    let findings = findings.map(|finding| format!("{}: {}", text(&finding["code"]), text(&finding["remedy"])));
    [text(&explanation["code"])].into_iter().chain(findings).collect()
}

fn pod(requests: &str) -> String {
    format!("{{kind: Pod, metadata: {{name: new}}, spec: {{containers: [{{resources: {{requests: {requests}}}}}]}}}}")
}

#[test]
fn a_pod_with_no_node_hears_from_each_pool() {
    let expected = [
        "Unsatisfied",
        "InsufficientResource: request at most 16Gi memory, or offer a node with 4Gi more",
        "Taint: give the pod a toleration for team=data:NoSchedule",
        "InsufficientResource: request at most 14Gi memory, or offer a node with 6Gi more",
        "InsufficientResource: request at most 500m cpu, or offer a node with 500m more",
    ];
    assert_eq!(explain("pod/shop/huge --only scale-out", ""), expected);
    assert_eq!(explain("pod/new", &pod("{cpu: 4}"))[1], "PoolLimit: raise it to 4 or more");
}

#[test]
fn a_pod_that_is_placed_hears_of_the_other_places() {
    let findings = explain("pod/default/new", &pod("{cpu: 3}"));
    let codes: Vec<&str> = findings.iter().map(|finding| finding.split(':').next().unwrap()).collect();
    assert_eq!(codes, ["Placed", "Admits", "Taint", "Admits", "InsufficientResource"]);
}

#[test]
fn nodes_and_running_pods_say_what_keeps_or_moves_them() {
    assert!(
        explain("node/held", "").iter().any(|finding| finding.starts_with("NoController: run it from a Deployment"))
    );
    assert_eq!(
        [&explain("node/spare", "")[0], &explain("pod/web-0", "")[0], &explain("pod/debug", "")[0]],
        ["Removed", "Moves", "Stays"]
    );
    let text = run(&format!("explain node/spare {RUNNING}"), "").stdout;
    assert!(text.contains("1 of 4 (25%)") && text.contains("shop/web-0 to held"), "{text}");
}

#[test]
fn a_new_node_counts_its_daemons_and_the_pods_that_later_steps_bring() {
    let containers = |cpu: &str| format!("containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]");
    let objects = format!(
        "{{kind: Pod, metadata: {{name: new}}, spec: {{nodeSelector: {{plimsoll.dev/pool: tainted}}, tolerations: [{{operator: Exists}}], {}}}}}\n---\n\
         {{kind: Pod, metadata: {{name: mover, ownerReferences: [{{kind: ReplicaSet, name: j, controller: true}}]}}, \
           spec: {{nodeName: spare, tolerations: [{{operator: Exists}}], {}}}}}\n---\n\
         {{kind: DaemonSet, metadata: {{name: agent}}, spec: {{template: {{spec: {{\
           nodeSelector: {{plimsoll.dev/pool: tainted}}, tolerations: [{{operator: Exists}}], {}}}}}}}}}",
        containers("1"),
        containers("2500m"),
        containers("100m")
    );
    let text = run(&format!("explain node/new-0 {RUNNING} -f -"), &objects).stdout;
    assert!(text.contains("3.6 of 4 (90%)") && text.contains("3 of 58"), "{text}");
}

#[test]
fn an_unknown_name_gets_a_suggestion() {
    let outcome = run(&format!("explain node/hedl {RUNNING}"), "");
    assert!(outcome.status == 2 && outcome.stderr.contains("did you mean `held`?"), "{outcome:?}");
}

#[test]
fn compare_places_every_pod_afresh_and_keeps_its_architecture() {
    let pools =
        "{apiVersion: plimsoll.dev/v1alpha1, kind: ScalingConstraint, spec: {nodePools: [{name: other, nodeTemplates: [
        {instanceType: x86, capacity: {cpu: 8, memory: 32Gi}},
        {instanceType: arm, architecture: arm64, capacity: {cpu: 8, memory: 26Gi}}]}]}}";
    let compare =
        |flags: &str| run(&format!("compare - {RUNNING} --rates core=0,gib=0.01 {flags} -o json"), pools).json();
    let comparison = compare("");
    let [own, other] = [0, 1].map(|position| &comparison["alternatives"][position]);
    assert_eq!(
        (&comparison["currentHourly"], &own["hourly"], &own["unsatisfiedPods"]),
        (&json!(0.48), &json!(0.32), &json!(1))
    );
    assert_eq!(
        (&other["bought"], &other["unsatisfiedPods"], &comparison["best"]),
        (&json!({"x86": 1}), &json!(0), &json!("-"))
    );
    assert_eq!(compare("--any-architecture")["alternatives"][1]["bought"], json!({"arm": 1}));
    assert_eq!(compare("--keep-nodes")["alternatives"][1]["nodes"], 4);
}
