//! The CustomResourceDefinitions, on a real API server.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use plimsoll_testbed::{ControlPlane, object_path, skip, wait_for};
use serde_json::{Value, json};

use crate::support::run;

const FIXTURE: &str = include_str!("../../../ingest/tests/fixtures/v1alpha1/constraint.yaml");

/// Standard output, or else standard error. A warning counts as a failure.
fn kubectl(cluster: &ControlPlane, words: &str, stdin: &str) -> Result<String, String> {
    let mut command = Command::new(cluster.binaries().kubectl.as_ref().unwrap());
    command.args(words.split(' ')).arg("--warnings-as-errors").env("KUBECONFIG", cluster.kubeconfig());
    command.env("KUBECACHEDIR", cluster.folder().join("cache"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

/// The API server writes 1.0 as 1.
fn in_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(in_floats).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name, in_floats(value))).collect(),
        other => other.clone(),
    }
}

#[test]
fn an_api_server_keeps_all_that_we_read_and_write_and_refuses_mistakes() {
    let Some(cluster) = ControlPlane::for_test() else { return };
    if cluster.binaries().kubectl.is_none() {
        return skip("there is no kubectl");
    }
    kubectl(&cluster, "apply --server-side -f -", &run("crds", "").stdout).unwrap();
    for plural in ["scalingconstraints", "scalingadvices", "scalingfeedbacks"] {
        let list = || Ok(cluster.client().get(&format!("/apis/plimsoll.dev/v1alpha1/{plural}")).ok());
        wait_for(plural, Duration::from_secs(120), list).unwrap();
    }
    keeps_input(&cluster);
    keeps_advice(&cluster);
    refuses_mistakes(&cluster);
}

/// kubectl asks for strict validation, under which a field that would be pruned is an error.
fn keeps_input(cluster: &ControlPlane) {
    let inferred = run("init -f tests/fixtures/running.yaml", "").stdout;
    for text in [FIXTURE, include_str!("../../demo/constraint.yaml"), &inferred] {
        kubectl(cluster, "create --dry-run=server -f -", text).unwrap();
    }
    let spec = json!({
        "scaleInPolicy": {"hold": 0, "minSaving": "2.5%", "nodeBudget": 2, "baseline": [{"workload": {"name": "dns"}}]},
        "nodePools": [{
            "name": "any",
            "instanceSelector": {"include": ["m6i.*"], "min": {"cpu": 0.5}, "capacityTypes": ["spot"], "disk": "80Gi"},
            "nodeTemplates": [{
                "instanceType": "g5.xlarge",
                "devices": [{"driver": "gpu.example.com", "count": 1, "capacity": {"memory": {"value": "24Gi"}}}],
            }],
        }],
    });
    let stored = cluster.client().create(&object("ScalingConstraint", "rich", spec.clone())).unwrap();
    assert_eq!(stored["spec"], spec);
}

fn keeps_advice(cluster: &ControlPlane) {
    let mut advice = run("demo --assignments --strategy least-cost --diagnostics -o json", "").json();
    let time = "2026-06-01T12:00:00Z";
    let current = json!({"type": "Current", "status": "True", "reason": "Planned", "lastTransitionTime": time});
    for (field, value) in [("conditions", json!([current])), ("clusterID", json!("c1")), ("observedTime", json!(time))]
    {
        advice["status"][field] = value;
    }
    advice["metadata"] = json!({"name": "shop", "namespace": "default"});
    cluster.client().create_with_status(&advice).unwrap();
    let stored = cluster.client().get(&object_path(&advice)).unwrap();
    for part in ["spec", "status"] {
        assert_eq!(in_floats(&stored[part]), in_floats(&advice[part]));
    }
    let table = kubectl(cluster, "get scalingadvice -o wide", "").unwrap();
    let row: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((&row[..2], row.len(), row[9]), (&["shop", "True"][..], 11, "c1"), "{table}");
}

fn refuses_mistakes(cluster: &ControlPlane) {
    let pool = |pool| json!({"nodePools": [pool]});
    let mistakes = [
        (pool(json!({"region": "eu"})), "nodePools[0].name: Required"),
        (pool(json!({"name": "a", "nodeTemplates": [{}]})), "instanceType: Required"),
        (pool(json!({"name": "a", "maxNodez": 1})), "unknown field"),
        (pool(json!({"name": "a", "minNodes": -1})), "minNodes"),
        (pool(json!({"name": "a", "quota": {"memory": "4GB"}})), "quota.memory"),
        (pool(json!({"name": "a", "quota": {"cpu": -1}})), "quota.cpu"),
        (json!({"nodePools": [{"name": "a"}, {"name": "a"}]}), "Duplicate"),
        (json!({"scaleInPolicy": {"mode": "Always"}}), "scaleInPolicy.mode"),
        (json!({"scaleInPolicy": {"hold": 10}}), "scaleInPolicy.hold"),
    ];
    for (spec, complaint) in mistakes {
        let path = "/apis/plimsoll.dev/v1alpha1/namespaces/default/scalingconstraints?fieldValidation=Strict";
        let error = cluster.client().call("POST", path, Some(&object("ScalingConstraint", "bad", spec))).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}
