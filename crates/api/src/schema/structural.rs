//! Rewrites a JSON schema in the subset that Kubernetes calls structural.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

type Keywords = Map<String, Value>;

pub fn schema_for<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.with_transform(RecursiveTransform(rewrite)).into_generator().into_root_schema_for::<T>().into()
}

fn rewrite(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    forget_null(keywords);
    join_words(keywords);
    choose_one_type(keywords);
    rename_format(keywords);
    // The API server would write defaults into each object, and so freeze them.
    keywords.remove("default");
    keywords.remove("title");
    // It refuses or drops unknown fields without being told.
    if keywords.get("additionalProperties") == Some(&Value::Bool(false)) {
        keywords.remove("additionalProperties");
    }
}

/// The API server drops a null where none is allowed, which is what a null means to us.
fn forget_null(keywords: &mut Keywords) {
    if let Some(Value::Array(choices)) = keywords.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &mut choices[..] {
            let only = std::mem::take(only);
            keywords.remove("anyOf");
            only.into_iter().for_each(|(keyword, value)| _ = keywords.entry(keyword).or_insert(value));
        }
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(choices)) = keywords.get_mut(keyword) {
            choices.retain(|choice| *choice != null);
        }
    }
}

/// An enum whose variants have comments is derived as a choice of constants.
fn join_words(keywords: &mut Keywords) {
    let Some(Value::Array(choices)) = keywords.get("oneOf") else { return };
    let words =
        |choice: &Value| choice.get("const").map(|word| vec![word.clone()]).or(choice["enum"].as_array().cloned());
    if let Some(words) = choices.iter().map(words).collect::<Option<Vec<_>>>() {
        keywords.remove("oneOf");
        keywords.extend([("type".into(), json!("string")), ("enum".into(), words.concat().into())]);
    }
}

fn choose_one_type(keywords: &mut Keywords) {
    let Some(Value::Array(types)) = keywords.get("type").cloned() else { return };
    keywords.remove("type");
    match &types[..] {
        [only] => keywords.insert("type".into(), only.clone()),
        [first, second] if first == "string" && second == "integer" => {
            keywords.insert("x-kubernetes-int-or-string".into(), true.into())
        }
        // Only an untyped value can be both `0.5` and `500m`. Its pattern and its minimum still apply.
        _ => keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into()),
    };
}

/// Kubernetes has no unsigned formats, and warns of those that it does not know.
fn rename_format(keywords: &mut Keywords) {
    let Some(format) = keywords.get("format").and_then(Value::as_str) else { return };
    if format.starts_with("uint") {
        if format == "uint32" {
            keywords.entry("maximum").or_insert(u32::MAX.into());
        }
        keywords.insert("format".into(), "int64".into());
    }
}
