//! Reading and editing objects that the schema has checked, so that a missing part is merely empty.

use serde_json::{Value, json};

pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(bytes)
}

pub fn depth(value: &Value) -> usize {
    1 + list(value).iter().chain(members(value).map(|(_, member)| member)).map(depth).max().unwrap_or(0)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn list_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn remove(value: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    value.pointer_mut(pointer)?.as_object_mut()?.remove(key)
}

/// Sets a member of an object, or takes it out if there is nothing to set it to.
pub fn set(object: &mut Value, key: &str, value: Value) {
    if value.is_null() {
        remove(object, "", key);
    } else {
        object[key] = value;
    }
}

/// Sets a member that is absent.
pub fn default(object: &mut Value, key: &str, value: impl Into<Value>) {
    if object[key].is_null() {
        set(object, key, value.into());
    }
}

/// Adds to the map at `key` the members of `defaults` that it lacks.
pub fn fill(object: &mut Value, key: &str, defaults: &Value) {
    members(defaults).for_each(|(name, value)| default(&mut object[key], name, value.clone()));
}

pub fn push(object: &mut Value, key: &str, element: Value) {
    match &mut object[key] {
        Value::Array(elements) => elements.push(element),
        absent => *absent = json!([element]),
    }
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    list(&object["status"]["conditions"]).iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

/// Makes a condition true, in place of any of its type.
pub fn affirm(object: &mut Value, kind: &str) {
    let mut conditions = list(&object["status"]["conditions"]).to_vec();
    conditions.retain(|other| other["type"] != kind);
    conditions.push(json!({"type": kind, "status": "True", "lastTransitionTime": plimsoll_api::time::Time::now()}));
    object["status"]["conditions"] = conditions.into();
}

/// The reference to the owner that manages an object.
pub fn controller(object: &Value) -> &Value {
    list(&object["metadata"]["ownerReferences"]).iter().find(|it| it["controller"] == true).unwrap_or(&Value::Null)
}
