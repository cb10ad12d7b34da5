//! A scale-up as Gardener's scaling history records it: pods, nodes and node groups at one moment.

use std::collections::BTreeMap;

use plimsoll_api::kind::OWN_API_VERSION;
use plimsoll_api::{Error, Notice, Result};
use serde_json::{Value, json};

use super::{Unpacked, get, list, object, snapshot};

const POOL_LABEL: &str = "worker.gardener.cloud/pool";

pub(super) fn unpack(recording: &Value) -> Result<Unpacked> {
    let scenarios = list(recording, "Scenarios")?;
    let scenario = scenarios.first().ok_or_else(|| Error::new("the recording has no scenario"))?;
    let nodes: Vec<Value> = list(scenario, "Nodes")?.iter().map(snapshot::node).collect();
    let mut objects = Vec::from_iter(constraint(get(recording, "Name"), scenario, &nodes)?);
    for key in ["ScheduledPods", "UnscheduledPods", "NominatedPods"] {
        objects.extend(list(scenario, key)?.iter().map(pod));
    }
    objects.extend(nodes);
    let mut message = String::from(
        "the input is a recorded Gardener scenario, which has no owners, budgets or volumes, so no busy node is drained",
    );
    if scenarios.len() > 1 {
        message += &format!(". Only the first of its {} scenarios is read", scenarios.len());
    }
    Ok(Unpacked { objects, generation: None, notices: vec![Notice::new("GardenerSnapshot", message)] })
}

fn pod(flat: &Value) -> Value {
    let spec = get(flat, "Spec");
    let is_bound = spec["nodeName"].as_str().is_some_and(|name| !name.is_empty());
    let mut pod = object("v1", "Pod", flat, spec.clone(), snapshot::running_status(is_bound));
    // Only the DaemonSet controller sets this label, and it names each pod after its set.
    let set = get(flat, "Name").as_str().and_then(|name| name.rsplit_once('-'));
    if let Some((name, _)) = set.filter(|_| !get(flat, "Labels")["pod-template-generation"].is_null()) {
        pod["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "name": name, "controller": true}]);
    }
    pod
}

/// There is a node group for each zone of a pool. Sizes are left for the nodes or the prices to give.
fn constraint(name: &Value, scenario: &Value, nodes: &[Value]) -> Result<Option<Value>> {
    let mut groups: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for group in list(scenario, "NodeGroups")? {
        groups.entry(get(group, "PoolName").as_str().unwrap_or_default()).or_default().push(group);
    }
    let pool = |(name, groups): (&&str, &Vec<&Value>)| {
        let example =
            nodes.iter().find(|node| node["metadata"]["labels"][POOL_LABEL] == **name).unwrap_or(&Value::Null);
        let labels = example["metadata"]["labels"].as_object().into_iter().flatten();
        let labels: BTreeMap<_, _> =
            labels.filter(|(key, _)| key.contains("garden") || *key == "node.kubernetes.io/role").collect();
        let taints = example["spec"]["taints"].as_array().into_iter().flatten();
        let taints: Vec<&Value> = taints
            .filter(|taint| {
                taint["key"].as_str().is_some_and(|key| !key.starts_with("node.") && !key.contains("ClusterAutoscaler"))
            })
            .collect();
        json!({
            "name": name,
            "availabilityZones": Vec::from_iter(groups.iter().map(|group| get(group, "Zone"))),
            "minNodes": get(groups[0], "PoolMin"),
            "maxNodes": get(groups[0], "PoolMax"),
            "labels": labels,
            "taints": taints,
            "nodeTemplates": [{"instanceType": get(groups[0], "MachineType"), "architecture": get(groups[0], "Architecture")}],
        })
    };
    let most = get(get(scenario, "CASettings"), "MaxNodesTotal").as_u64().filter(|most| *most > 0);
    let spec = json!({"limits": {"maxNodes": most}, "nodePools": Vec::from_iter(groups.iter().map(pool))});
    // Observed, so that a manifest of the same name can stand in for it.
    let metadata = json!({"name": name, "uid": "observed"});
    Ok((!groups.is_empty()).then(
        || json!({"apiVersion": OWN_API_VERSION, "kind": "ScalingConstraint", "metadata": metadata, "spec": spec}),
    ))
}
