//! The files of Gardener's scaling advisor, in both of its generations.

mod export;
mod scenario;
mod snapshot;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use export::{Document, export};

use crate::json::Mode;
use crate::kind::{Kind, group_of};
use crate::lower::selectors::is_label_value;
use crate::wire::Text;
use crate::wire::constraint::ConstraintSpec;
use crate::{Error, Notice, Object, Objects, Result};

pub const GROUP: &str = "sa.gardener.cloud";
const API_VERSION: &str = "sa.gardener.cloud/v1alpha1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    /// Its kinds start with `Cluster`, its amounts are whole numbers, and the lower priority wins.
    Older,
    Newer,
}

impl Generation {
    /// Its name for one of our kinds.
    fn kind(self, name: &str) -> String {
        if self == Self::Older { format!("Cluster{name}") } else { name.into() }
    }
}

/// Our kind for one of the older generation's.
pub fn older_kind(name: &str) -> Option<Kind> {
    [Kind::ScalingConstraint, Kind::ScalingFeedback]
        .into_iter()
        .find(|kind| Generation::Older.kind(kind.name()) == name)
}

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

/// Rewrites a constraint of Gardener's in our terms, and gives the generation that the input is in, if it is in one.
pub fn adapt(objects: &Objects, spec: &mut ConstraintSpec, notices: &mut Vec<Notice>) -> Result<Option<Generation>> {
    #[derive(Deserialize)]
    struct Typed {
        kind: Option<Text>,
    }
    let Some(object) = objects.of(Kind::ScalingConstraint).first() else { return Ok(objects.gardener) };
    let is_gardeners = group_of(&object.api_version) == GROUP;
    let generation = match object.parse::<Typed>()?.kind.as_deref().unwrap_or_default() {
        kind if older_kind(kind).is_some() => Generation::Older,
        "" if is_gardeners || object.api_version.is_empty() => objects.gardener.unwrap_or_else(|| {
            let message = format!(
                "{}: the constraint has no kind, so the higher priority wins, as in Gardener's newer generation. \
                 If the lower should, add `kind: ClusterScalingConstraint`",
                object.place()
            );
            notices.push(Notice::new("GenerationAssumed", message).about([object.key()]));
            Generation::Newer
        }),
        _ if is_gardeners => Generation::Newer,
        _ => return Ok(objects.gardener),
    };
    for pool in &mut spec.node_pools {
        let named =
            |key: &str, name: &str| is_label_value(name).then(|| (format!("{GROUP}/{key}").into(), name.into()));
        pool.labels.extend(named("node-pool-name", &pool.name));
        for template in &mut pool.node_templates {
            template.labels.extend(named("node-template-name", template.name()));
        }
        if generation == Generation::Older {
            pool.priority = pool.priority.saturating_neg();
            pool.node_templates.iter_mut().for_each(|template| template.priority = template.priority.saturating_neg());
        }
    }
    Ok(Some(generation))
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
