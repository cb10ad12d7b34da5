//! Gardener's ClusterSnapshot, whose pods, nodes and volumes are flattened.

use plimsoll_api::gardener::Generation;
use plimsoll_api::{Notice, Result};
use plimsoll_engine::model::INSTANCE_TYPE_LABEL;
use serde_json::{Value, json};

use super::{Unpacked, get, list, object, pick};

const POD_SPEC: [&str; 12] = [
    "overhead",
    "nodeName",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
    "resourceClaims",
    "schedulerName",
    "priority",
    "priorityClassName",
    "preemptionPolicy",
];

pub(super) fn unpack(snapshot: &Value) -> Result<Unpacked> {
    let (pods, nodes) = (list(snapshot, "pods")?, list(snapshot, "nodes")?);
    let mut objects: Vec<Value> =
        pods.iter().map(pod).chain(nodes.iter().map(node)).chain(nodes.iter().filter_map(csi_node)).collect();
    objects.extend(list(snapshot, "pvs")?.iter().map(volume));
    objects.extend(list(snapshot, "pvcs")?.iter().map(claim));
    for (key, api_version, kind) in [
        ("storageClasses", "storage.k8s.io/v1", "StorageClassList"),
        ("priorityClasses", "scheduling.k8s.io/v1", "PriorityClassList"),
        ("runtimeClasses", "node.k8s.io/v1", "RuntimeClassList"),
    ] {
        objects.push(json!({"apiVersion": api_version, "kind": kind, "items": list(snapshot, key)?}));
    }

    let lists =
        pods.iter().map(|pod| get(pod, "aggregatedRequests")).chain(nodes.iter().map(|node| get(node, "allocatable")));
    let amounts: Vec<&Value> = lists.filter_map(Value::as_object).flat_map(|list| list.values()).collect();
    let is_older =
        !amounts.is_empty() && amounts.iter().all(|amount| amount.is_u64()) && get(snapshot, "pvs").is_null();
    let mut message = String::from("the input is a Gardener snapshot, which has no disruption budgets or host ports");
    if is_older {
        message +=
            ", and in its older generation no volumes. That one rounds CPU up to whole cores, for pods and nodes alike";
    }
    Ok(Unpacked {
        objects,
        generation: Some(if is_older { Generation::Older } else { Generation::Newer }),
        notices: vec![Notice::new("GardenerSnapshot", message)],
    })
}

/// A bare number of CPU is whole cores in a quantity too, so the amounts of both generations pass as they are.
fn pod(flat: &Value) -> Value {
    let mut spec = pick(flat, &POD_SPEC);
    spec.extend(pick(flat, &["runtimeClassName"]));
    spec.insert(
        "containers".into(),
        json!([{"name": "all", "resources": {"requests": get(flat, "aggregatedRequests")}}]),
    );
    let status = running_status(spec.contains_key("nodeName"));
    object("v1", "Pod", flat, spec, status)
}

/// The snapshot has no status, and holds only pods that have not ended.
pub(super) fn running_status(is_bound: bool) -> Value {
    if is_bound {
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    } else {
        json!({"phase": "Pending"})
    }
}

pub(super) fn node(flat: &Value) -> Value {
    let mut status = pick(flat, &["capacity", "allocatable", "conditions"]);
    status.entry("conditions").or_insert(json!([{"type": "Ready", "status": "True"}]));
    let mut node = object("v1", "Node", flat, pick(flat, &["taints", "unschedulable"]), status);
    let labels = &mut node["metadata"]["labels"];
    if let Some(name) =
        get(flat, "instanceType").as_str().filter(|name| !name.is_empty() && (labels.is_object() || labels.is_null()))
    {
        labels[INSTANCE_TYPE_LABEL] = name.into();
    }
    node
}

fn csi_node(flat: &Value) -> Option<Value> {
    let driver = |(name, count): (&String, &Value)| json!({"name": name, "allocatable": {"count": count}});
    let older = get(flat, "csiDriverVolumeMaximums")
        .as_object()
        .map(|limits| json!({"drivers": Vec::from_iter(limits.iter().map(driver))}));
    let spec = older.or_else(|| Some(get(flat, "csiNodeSpec").clone()).filter(Value::is_object))?;
    Some(object("storage.k8s.io/v1", "CSINode", flat, spec, Value::Null))
}

fn volume(flat: &Value) -> Value {
    let mut spec = pick(flat, &["capacity", "storageClassName", "volumeMode", "accessModes"]);
    spec.extend(
        pick(flat, &["claimRef"])
            .into_iter()
            .filter(|(_, claim)| get(claim, "name").as_str().is_some_and(|name| !name.is_empty())),
    );
    spec.extend(pick(flat, &["nodeAffinity"]).into_iter().map(|(key, selector)| (key, json!({"required": selector}))));
    object("v1", "PersistentVolume", flat, spec, pick(flat, &["phase"]))
}

fn claim(flat: &Value) -> Value {
    let mut spec = pick(flat, &["accessModes", "selector", "resources", "volumeName", "volumeMode"]);
    // An empty class is not the same as none.
    spec.insert("storageClassName".into(), get(flat, "storageClassName").clone());
    object("v1", "PersistentVolumeClaim", flat, spec, pick(flat, &["phase"]))
}
