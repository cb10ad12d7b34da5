//! Keeps other pods off a new node until its DaemonSets' pods are on it, as a network agent's start-up taint does.
//!
//! A virtual node is ready at once. Without this, waiting pods would take the daemons' room and make it look cheaper.

use std::time::Duration;

use plimsoll_testbed::{Client, wait_for};
use serde_json::{Value, json};

use crate::Result;

pub const TAINT: &str = "example.com/agents-not-ready";
pub const API_FLAGS: [&str; 2] =
    ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicybindings";

pub fn taint_new_nodes(client: &Client) -> Result<()> {
    // A plain map: the API server of 1.34 panics on a typed object inside a list.
    let taint = format!("{{'key': '{TAINT}', 'effect': 'NoSchedule'}}");
    let expression = format!(
        "has(object.spec.taints) ? [JSONPatch{{op: 'add', path: '/spec/taints/-', value: {taint}}}] \
         : [JSONPatch{{op: 'add', path: '/spec/taints', value: [{taint}]}}]"
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodes"]});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
    });
    let named = |spec: Value| json!({"metadata": {"name": "start-up"}, "spec": spec});
    client.call("POST", POLICIES, Some(&named(spec)))?;
    client.call("POST", BINDINGS, Some(&named(json!({"policyName": "start-up"}))))?;
    let trial = named(json!({"providerID": "none"}));
    wait_for("new nodes to be tainted", Duration::from_mins(2), || {
        let node = client.call("POST", "/api/v1/nodes?dryRun=All", Some(&trial)).unwrap_or_default();
        Ok((node["spec"]["taints"][0]["key"] == TAINT).then_some(()))
    })
}

pub fn open_started_nodes(client: &Client) -> Result<()> {
    let mut nodes = client.list("/api/v1/nodes")?;
    let taints = |node: &Value| node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    nodes.retain(|node| taints(node).iter().any(|taint| taint["key"] == TAINT));
    if nodes.is_empty() {
        return Ok(());
    }
    let sets = client.list("/apis/apps/v1/namespaces/kube-system/daemonsets")?.len();
    let daemons = client.list("/api/v1/namespaces/kube-system/pods")?;
    for node in nodes {
        if daemons.iter().filter(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"]).count() == sets {
            let others: Value = taints(&node).into_iter().filter(|taint| taint["key"] != TAINT).collect();
            let version = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
            // A node that has changed meanwhile is opened next time.
            _ = client.patch(&node, json!({"metadata": version, "spec": {"taints": others}}));
        }
    }
    Ok(())
}
