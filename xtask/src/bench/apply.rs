//! Carries out advice on a generated workload, on paper.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::rig::{read, write};
use crate::Result;

/// Writes to `after` the workload in `before` with its nodes added and removed, and its pods where `advice` puts them.
pub fn write_outcome(before: &Path, advice: &Value, after: &Path) -> Result<()> {
    let (cluster, constraint, plan) = (read(before, "cluster")?, read(before, "constraint")?, &advice["spec"]);
    let removed: BTreeSet<&str> =
        list(&plan["scaleInPlan"]["items"]).iter().map(|item| text(&item["nodeName"])).collect();
    let moves: BTreeMap<&str, &Value> =
        list(&plan["assignments"]["pods"]).iter().map(|pair| (text(&pair["pod"]), &pair["node"])).collect();

    let mut items = Vec::new();
    for mut item in list(&cluster["items"]).iter().cloned() {
        if let Some(node) = moves.get(&*key(&item)).filter(|_| item["kind"] == "Pod") {
            item["spec"]["nodeName"] = (*node).clone();
        }
        let node = if item["kind"] == "Node" { &item["metadata"]["name"] } else { &item["spec"]["nodeName"] };
        if !removed.contains(text(node)) {
            items.push(item);
        }
    }
    for node in list(&plan["assignments"]["nodes"]) {
        items.push(new_node(node, &constraint["spec"]["nodePools"][0])?);
        let sets = list(&cluster["items"]).iter().filter(|item| item["kind"] == "DaemonSet");
        items.extend(sets.map(|set| daemon_pod(set, &node["name"])));
    }
    write(after, "cluster", &json!({"kind": "List", "items": items}))?;
    for name in ["constraint.json", "prices.json"] {
        fs::copy(before.join(name), after.join(name))?;
    }
    Ok(())
}

pub fn drop_every_fifth_node(advice: &mut Value) {
    let mut seen = 0;
    for item in advice["spec"]["scaleOutPlan"]["items"].as_array_mut().into_iter().flatten() {
        let delta = item["delta"].as_u64().unwrap_or(0);
        item["delta"] = (delta - ((seen + delta) / 5 - seen / 5)).into();
        seen += delta;
    }
}

pub fn key(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// Old enough to be removed again.
pub fn new_node(node: &Value, pool: &Value) -> Result<Value> {
    let template = list(&pool["nodeTemplates"]).iter().find(|template| template["name"] == node["templateName"]);
    let template = template.ok_or("the advice names an unknown template")?;
    let amount =
        |list: &str, resource: &str, unit: &str| text(&template[list][resource]).trim_end_matches(unit).parse::<i64>();
    let mut allocatable = template["capacity"].clone();
    allocatable["cpu"] =
        format!("{}m", amount("capacity", "cpu", "m")? * 1000 - amount("kubeReservedCapacity", "cpu", "m")?).into();
    allocatable["memory"] =
        format!("{}Mi", amount("capacity", "memory", "Mi")? - amount("kubeReservedCapacity", "memory", "Mi")?).into();
    let labels = json!({
        "kubernetes.io/hostname": node["name"],
        "node.kubernetes.io/instance-type": template["instanceType"],
        "topology.kubernetes.io/region": pool["region"],
        "topology.kubernetes.io/zone": node["availabilityZone"],
        "plimsoll.dev/pool": pool["name"],
    });
    Ok(json!({
        "kind": "Node",
        "metadata": {"name": node["name"], "labels": labels, "creationTimestamp": "2026-01-01T00:00:00Z"},
        "status": {"capacity": template["capacity"], "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
    }))
}

fn daemon_pod(set: &Value, node: &Value) -> Value {
    let (mut pod, name) = (set["spec"]["template"].clone(), &set["metadata"]["name"]);
    pod["kind"] = "Pod".into();
    pod["metadata"]["name"] = format!("{}-{}", text(name), text(node)).into();
    pod["metadata"]["namespace"] = set["metadata"]["namespace"].clone();
    pod["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "name": name, "controller": true}]);
    pod["spec"]["nodeName"] = node.clone();
    pod["status"] = json!({"phase": "Running"});
    pod
}
