//! The snapshots, requests and recordings of Gardener's scaling advisor, as Kubernetes objects.

mod scenario;
mod snapshot;

use plimsoll_api::gardener::{API_VERSION, GROUP, Generation};
use plimsoll_api::kind::{Kind, group_of};
use plimsoll_api::{Error, Notice, Result};
use serde_json::{Map, Value, json};

use crate::Object;
use crate::json::Mode;

/// Go matches field names in any case, so Gardener's files have them in any case.
pub fn mode_for(object: &Object) -> Mode {
    Mode { any_case: object.api_version.is_empty() || group_of(&object.api_version) == GROUP }
}

/// A snapshot, a request or a recorded scenario, as Kubernetes objects.
#[derive(Debug, Default)]
pub struct Unpacked {
    pub objects: Vec<Value>,
    pub generation: Option<Generation>,
    pub notices: Vec<Notice>,
}

/// Whether a document with these top-level keys, and no kind, is one that [`unpack`] reads.
pub fn is_bundle(keys: &[String]) -> bool {
    let has = |wanted: &str| keys.iter().any(|key| key.eq_ignore_ascii_case(wanted));
    has("Scenarios") || (has("constraint") && has("snapshot")) || {
        let own = ["pods", "nodes", "pvs", "pvcs", "storageClasses", "priorityClasses", "runtimeClasses", "id"];
        (has("pods") || has("nodes")) && keys.iter().all(|key| own.iter().any(|own| own.eq_ignore_ascii_case(key)))
    }
}

pub fn unpack(document: &Value) -> Result<Unpacked> {
    if !get(document, "Scenarios").is_null() {
        return scenario::unpack(document);
    }
    let snapshot = get(document, "snapshot");
    let mut unpacked = match snapshot {
        Value::Null => return snapshot::unpack(document),
        _ if snapshot.get("items").is_some() => Unpacked { objects: vec![snapshot.clone()], ..Unpacked::default() },
        _ => snapshot::unpack(snapshot).map_err(|error| error.at("snapshot"))?,
    };
    if !get(document, "creationTime").is_null() {
        unpacked.generation = Some(Generation::Newer);
    }
    for (field, kind) in [("constraint", Kind::ScalingConstraint), ("feedback", Kind::ScalingFeedback)] {
        let Value::Object(mut object) = get(document, field).clone() else { continue };
        if object.get("kind").is_none_or(|kind| kind.is_null() || kind == "") {
            object.insert("kind".into(), unpacked.generation.unwrap_or(Generation::Newer).kind(kind.name()).into());
            object.extend(unpacked.generation.map(|_| ("apiVersion".into(), API_VERSION.into())));
        }
        unpacked.objects.push(object.into());
    }
    if let Some(strategy) = get(document, "scoringStrategy").as_str().filter(|strategy| !strategy.is_empty()) {
        let message = format!("the request's scoringStrategy is not applied; to follow it, pass --strategy {strategy}");
        unpacked.notices.push(Notice::new("RequestOptionIgnored", message));
    }
    Ok(unpacked)
}

/// A member in any case. Null if there is none.
fn get<'a>(object: &'a Value, key: &str) -> &'a Value {
    let mut members = object.as_object().into_iter().flatten();
    members.find(|(own, _)| own.eq_ignore_ascii_case(key)).map_or(&Value::Null, |(_, value)| value)
}

/// The objects of a list that may be absent.
fn list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value]> {
    match get(object, key) {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.iter().all(Value::is_object) => Ok(items),
        _ => Err(Error::new("expected a list of objects").at(key)),
    }
}

/// These members of an object, under the spelling that is given.
fn pick(object: &Value, keys: &[&str]) -> Map<String, Value> {
    let present = keys.iter().map(|key| (*key, get(object, key))).filter(|(_, value)| !value.is_null() && *value != "");
    present.map(|(key, value)| (key.into(), value.clone())).collect()
}

/// A Kubernetes object around the metadata that Gardener keeps inline.
fn object(api_version: &str, kind: &str, flat: &Value, spec: impl Into<Value>, status: impl Into<Value>) -> Value {
    let keys = [
        "name",
        "namespace",
        "uid",
        "labels",
        "annotations",
        "ownerReferences",
        "creationTimestamp",
        "deletionTimestamp",
    ];
    let mut metadata = pick(get(flat, "metadata"), &keys);
    metadata.extend(pick(flat, &keys));
    // All of it was observed, which a uid tells.
    metadata.entry("uid").or_insert("observed".into());
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec.into(), "status": status.into()})
}
