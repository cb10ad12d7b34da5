//! The tables that `kubectl get` prints.

use plimsoll_api::time::Time;
use plimsoll_engine::model::{INSTANCE_TYPE_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use crate::json::{self, list, text};
use crate::resource::{EVENTS, Resource};
use crate::store::Stored;

struct Column {
    name: &'static str,
    cell: fn(&Value) -> String,
    /// Shown only with `-o wide`.
    is_wide: bool,
}

const fn column(name: &'static str, cell: fn(&Value) -> String) -> Column {
    Column { name, cell, is_wide: false }
}

const fn wide(name: &'static str, cell: fn(&Value) -> String) -> Column {
    Column { name, cell, is_wide: true }
}

/// Those between the name and the age, and the wide ones.
fn own_columns(kind: &str) -> Vec<Column> {
    match kind {
        "Pod" => vec![
            column("Status", pod_status),
            column("Node", |pod| shown(&pod["spec"]["nodeName"])),
            wide("Nominated Node", |pod| shown(&pod["status"]["nominatedNodeName"])),
            wide("Message", |pod| shown(&json::condition(pod, "PodScheduled")["message"])),
        ],
        "Node" => vec![
            column("Status", node_status),
            column("Type", |node| shown(&node["metadata"]["labels"][INSTANCE_TYPE_LABEL])),
            column("Zone", |node| shown(&node["metadata"]["labels"][ZONE_LABEL])),
            wide("CPU", |node| shown(&node["status"]["allocatable"]["cpu"])),
            wide("Memory", |node| shown(&node["status"]["allocatable"]["memory"])),
        ],
        "Event" => vec![
            column("Type", |event| shown(&event["type"])),
            column("Reason", |event| shown(&event["reason"])),
            column("Object", |it| {
                format!("{}/{}", text(&it["involvedObject"]["kind"]), text(&it["involvedObject"]["name"]))
            }),
            column("Message", |event| shown(&event["message"])),
        ],
        "Namespace" | "PersistentVolume" => vec![column("Status", |it| shown(&it["status"]["phase"]))],
        "PersistentVolumeClaim" => vec![
            column("Status", |claim| shown(&claim["status"]["phase"])),
            column("Volume", |claim| shown(&claim["spec"]["volumeName"])),
            column("StorageClass", |claim| shown(&claim["spec"]["storageClassName"])),
        ],
        "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController" => {
            vec![column("Desired", |workload| shown(&workload["spec"]["replicas"]))]
        }
        "PodDisruptionBudget" => vec![column("Allowed Disruptions", |it| shown(&it["status"]["disruptionsAllowed"]))],
        "PriorityClass" => vec![column("Value", |class| shown(&class["value"]))],
        "StorageClass" => vec![
            column("Provisioner", |class| shown(&class["provisioner"])),
            column("VolumeBindingMode", |class| shown(&class["volumeBindingMode"])),
        ],
        "ResourceSlice" => vec![
            column("Node", |slice| shown(&slice["spec"]["nodeName"])),
            column("Driver", |slice| shown(&slice["spec"]["driver"])),
        ],
        _ => Vec::new(),
    }
}

pub fn render(resource: &Resource, objects: &[&Stored], metadata: &Value, has_whole_objects: bool) -> Value {
    let mut columns = vec![Column { is_wide: resource == EVENTS, ..column("Name", |it| json::name(it).into()) }];
    columns.extend(own_columns(resource.kind));
    columns.push(column("Age", age));
    columns.sort_by_key(|column| column.is_wide);
    let definition = |Column { name, is_wide, .. }: &Column| {
        let format = if *name == "Name" { "name" } else { "" };
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": u8::from(*is_wide)})
    };
    let row = |object: &&Stored| {
        let object = object.value();
        let cells: Value = columns.iter().map(|column| (column.cell)(&object)).collect();
        json!({"cells": cells, "object": if has_whole_objects { object } else { metadata_only(&object) }})
    };
    json!({
        "apiVersion": "meta.k8s.io/v1",
        "kind": "Table",
        "metadata": metadata,
        "columnDefinitions": columns.iter().map(definition).collect::<Value>(),
        "rows": objects.iter().map(row).collect::<Value>(),
    })
}

pub fn metadata_only(object: &Value) -> Value {
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "<none>".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn pod_status(pod: &Value) -> String {
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        "Terminating".into()
    } else if !list(&pod["spec"]["schedulingGates"]).is_empty() {
        "SchedulingGated".into()
    } else {
        shown(&pod["status"]["phase"])
    }
}

fn node_status(node: &Value) -> String {
    let readiness = match text(&json::condition(node, "Ready")["status"]) {
        "True" => "Ready",
        "" => "Unknown",
        _ => "NotReady",
    };
    format!("{readiness}{}", if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" })
}

fn age(object: &Value) -> String {
    let Ok(created) = text(&object["metadata"]["creationTimestamp"]).parse::<Time>() else { return "<unknown>".into() };
    let seconds = (Time::now().0.0 - created.0.0).max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}
