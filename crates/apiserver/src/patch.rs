//! JSON patches, merge patches, and Kubernetes' strategic merge patches.

use serde_json::{Map, Value, json};

use crate::json::{self, list, members};
use crate::schema::{Field, Message};
use crate::status::{Result, StatusError};

const DIRECTIVE: &str = "$patch";
/// As in Kubernetes.
const MOST_OPERATIONS: usize = 10_000;
/// Each `copy` can double an object's size, and each `move` its depth.
const MOST_COPIES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PatchType {
    Json,
    Merge,
    Strategic,
    /// Server-side apply. Nobody's fields are tracked, so it is a strategic patch that can also create.
    Apply,
}

impl PatchType {
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type {
            "application/json-patch+json" => Some(Self::Json),
            "application/merge-patch+json" => Some(Self::Merge),
            "application/strategic-merge-patch+json" => Some(Self::Strategic),
            "application/apply-patch+yaml" => Some(Self::Apply),
            _ => None,
        }
    }

    pub fn apply(self, kind: &str, object: &mut Value, patch: Value) -> Result<()> {
        match self {
            Self::Json => return operations(object, patch),
            _ if !patch.is_object() => return Err(StatusError::bad_request("a merge patch must be an object")),
            Self::Merge => json_patch::merge(object, &patch),
            Self::Strategic | Self::Apply => strategic(Message::named(kind), object, &patch),
        }
        Ok(())
    }
}

fn operations(object: &mut Value, patch: Value) -> Result<()> {
    let copies = list(&patch).iter().filter(|it| it["op"] == "copy" || it["op"] == "move").count();
    if list(&patch).len() > MOST_OPERATIONS || copies > MOST_COPIES {
        let message = format!("a JSON patch may have {MOST_OPERATIONS} operations, {MOST_COPIES} of them copy or move");
        return Err(StatusError::new(413, "RequestEntityTooLarge", message));
    }
    let too_deep = |it: &Value| json::text(&it["path"]).matches('/').count() > crate::cluster::MOST_DEPTH;
    if list(&patch).iter().any(too_deep) {
        return Err(StatusError::bad_request("a path of the JSON patch is nested too deeply"));
    }
    let patch: json_patch::Patch = serde_json::from_value(patch)
        .map_err(|error| StatusError::bad_request(format!("not a JSON patch: {error}")))?;
    json_patch::patch(object, &patch).map_err(|error| StatusError::invalid(error.to_string()))
}

fn strategic(schema: Option<&Message>, target: &mut Value, patch: &Value) {
    if !patch.is_object() {
        return target.clone_from(patch);
    }
    let mut own = match target.take() {
        Value::Object(own) if patch[DIRECTIVE] != "replace" => own,
        _ => Map::new(),
    };
    if let Some(kept) = patch["$retainKeys"].as_array() {
        own.retain(|key, _| kept.iter().any(|kept| kept == key));
    }
    let field = |key: &str| schema?.field(key);
    for (key, change) in members(patch).filter(|(key, _)| !key.starts_with('$')) {
        if change.is_null() || change[DIRECTIVE] == "delete" {
            own.remove(key);
            continue;
        }
        let member = own.entry(key).or_insert(Value::Null);
        match field(key).filter(|field| field.merge_key.is_some() && change.is_array()) {
            Some(field) => *member = merge_list(field, list(member).to_vec(), list(change)).into(),
            None => strategic(field(key).and_then(Field::message), member, change),
        }
    }
    for (directive, key, argument) in
        members(patch).filter_map(|(key, it)| key.split_once('/').map(|(a, b)| (a, b, it)))
    {
        let Some(Value::Array(elements)) = own.get_mut(key) else { continue };
        let merge_key = field(key).and_then(|field| field.merge_key).unwrap_or_default();
        let place = |element: &Value| list(argument).iter().position(|it| is_same(merge_key, it, element));
        match directive {
            "$deleteFromPrimitiveList" => elements.retain(|element| place(element).is_none()),
            "$setElementOrder" => elements.sort_by_cached_key(|element| place(element).unwrap_or(usize::MAX)),
            _ => {}
        }
    }
    *target = own.into();
}

fn is_same(merge_key: &str, one: &Value, other: &Value) -> bool {
    if merge_key.is_empty() { one == other } else { one[merge_key] == other[merge_key] }
}

fn merge_list(field: &Field, mut elements: Vec<Value>, changes: &[Value]) -> Vec<Value> {
    let (merge_key, replacement) = (field.merge_key.unwrap_or_default(), json!({DIRECTIVE: "replace"}));
    if changes.contains(&replacement) {
        elements.clear();
    }
    for change in changes.iter().filter(|change| **change != replacement) {
        if change[DIRECTIVE] == "delete" {
            elements.retain(|element| !is_same(merge_key, element, change));
            continue;
        }
        let position = elements.iter().position(|element| is_same(merge_key, element, change)).unwrap_or_else(|| {
            elements.push(Value::Null);
            elements.len() - 1
        });
        strategic(field.message(), &mut elements[position], change);
    }
    elements
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(mut pod: Value, patch: Value) -> Value {
        PatchType::Strategic.apply("Pod", &mut pod, patch).unwrap();
        pod
    }

    #[test]
    fn lists_merge_by_their_key_or_are_replaced() {
        let pod = json!({"spec": {
            "containers": [{"name": "a", "image": "1"}, {"name": "b", "image": "1", "args": ["x"]}, {"name": "c"}],
            "tolerations": [{"key": "old"}],
        }});
        let patch = json!({"spec": {
            "$setElementOrder/containers": [{"name": "d"}, {"name": "a"}, {"name": "b"}],
            "containers": [{"name": "b", "image": "2", "args": null}, {"name": "c", "$patch": "delete"}, {"name": "d"}],
            "tolerations": [{"key": "new"}],
        }});
        let containers = json!([{"name": "d"}, {"name": "a", "image": "1"}, {"name": "b", "image": "2"}]);
        assert_eq!(patched(pod, patch), json!({"spec": {"containers": containers, "tolerations": [{"key": "new"}]}}));
    }

    #[test]
    fn directives_take_things_out() {
        let pod = json!({
            "metadata": {"finalizers": ["a", "b"], "labels": {"old": "1"}},
            "spec": {"volumes": [{"name": "v", "emptyDir": {}}], "containers": [{"name": "a"}]},
        });
        let patch = json!({
            "metadata": {"$deleteFromPrimitiveList/finalizers": ["a"], "finalizers": ["b", "c"], "labels": {"$patch": "replace", "new": "1"}},
            "spec": {
                "volumes": [{"name": "v", "$retainKeys": ["name", "hostPath"], "hostPath": {"path": "/"}}],
                "containers": [{"$patch": "replace"}, {"name": "b"}],
            },
        });
        let expected = json!({
            "metadata": {"finalizers": ["b", "c"], "labels": {"new": "1"}},
            "spec": {"volumes": [{"name": "v", "hostPath": {"path": "/"}}], "containers": [{"name": "b"}]},
        });
        assert_eq!(patched(pod, patch), expected);
    }
}
