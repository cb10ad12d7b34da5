//! Gives each field the type that Go's clients insist on. One object that they cannot read stops a whole watch.

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_api::quantity::Quantity;
use plimsoll_api::text::excerpt;
use plimsoll_api::time::Time;
use serde_json::Value;

use super::{Cardinality, Field, Message, Type};

/// The path of a field, and what is wrong with it.
struct FieldError(String, String);

impl FieldError {
    fn within(self, step: std::fmt::Arguments<'_>) -> Self {
        Self(format!("{step}{}", self.0), self.1)
    }

    fn new(expected: &str, found: &Value) -> Self {
        Self(String::new(), format!("expected {expected}, found {}", excerpt(&found.to_string())))
    }
}

/// Numbers and strings stand in for each other and nulls are dropped, as in all of Plimsoll's input.
pub fn conform(kind: &str, object: &mut Value, refuses_unknown_fields: bool) -> Result<(), String> {
    let known = Message::named(kind);
    let checker = Checker { is_strict: refuses_unknown_fields && known.is_some() };
    let result = checker.message(known.unwrap_or_else(Message::of_custom_kind), object);
    result.map_err(|FieldError(path, why)| if path.is_empty() { why } else { format!("{}: {why}", &path[1..]) })
}

struct Checker {
    is_strict: bool,
}

impl Checker {
    fn message(&self, message: &Message, value: &mut Value) -> Result<(), FieldError> {
        let Value::Object(members) = value else { return Err(FieldError::new("an object", value)) };
        members.retain(|_, member| !member.is_null());
        for (key, member) in members.iter_mut() {
            let result = match message.field(key) {
                Some(field) => self.field(field, member),
                None if !self.is_strict || key == "apiVersion" || key == "kind" => Ok(()),
                None => Err(FieldError(String::new(), "unknown field".into())),
            };
            result.map_err(|error| error.within(format_args!(".{}", excerpt(key))))?;
        }
        Ok(())
    }

    fn field(&self, field: &Field, value: &mut Value) -> Result<(), FieldError> {
        match (field.cardinality, value) {
            (Cardinality::List, Value::Array(elements)) => {
                elements.retain(|element| !element.is_null());
                elements.iter_mut().enumerate().try_for_each(|(position, element)| {
                    self.element(field.element, element).map_err(|it| it.within(format_args!("[{position}]")))
                })
            }
            (Cardinality::Map, Value::Object(members)) => {
                members.retain(|_, member| !member.is_null());
                members.iter_mut().try_for_each(|(key, member)| {
                    self.element(field.element, member).map_err(|it| it.within(format_args!(".{}", excerpt(key))))
                })
            }
            (Cardinality::List, other) => Err(FieldError::new("a list", other)),
            (Cardinality::Map, other) => Err(FieldError::new("an object", other)),
            (Cardinality::Plain | Cardinality::Optional, value) => self.element(field.element, value),
        }
    }

    fn element(&self, kind: Type, value: &mut Value) -> Result<(), FieldError> {
        match (kind, &*value) {
            (Type::Json, _) | (Type::String | Type::IntOrString, Value::String(_)) | (Type::Bool, Value::Bool(_)) => {
                Ok(())
            }
            _ => match kind.message() {
                Some(message) => self.message(message, value),
                None => scalar(kind, value).map(|converted| *value = converted),
            },
        }
    }
}

fn scalar(kind: Type, value: &Value) -> Result<Value, FieldError> {
    let written = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
    let (expected, converted) = match kind {
        Type::Int | Type::IntOrString => ("a whole number of 32 bits", written.parse::<i32>().ok().map(Value::from)),
        Type::Long => ("a whole number", written.parse::<i64>().ok().map(Value::from)),
        Type::Bool => ("true or false", written.to_lowercase().parse::<bool>().ok().map(Value::from)),
        Type::Time => ("a time", written.parse::<Time>().ok().map(|time| time.to_string().into())),
        Type::MicroTime => ("a time", written.parse::<jiff::Timestamp>().ok().map(|time| format!("{time:.6}").into())),
        Type::Bytes => ("base64", BASE64_STANDARD.decode(&written).is_ok().then(|| written.into())),
        Type::Quantity => {
            ("a quantity", written.trim_start_matches('-').parse::<Quantity>().is_ok().then(|| written.into()))
        }
        _ => ("a string", (!value.is_object() && !value.is_array()).then(|| written.into())),
    };
    converted.ok_or_else(|| FieldError::new(expected, value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_get_their_types() {
        let mut pod = json!({
            "metadata": {"labels": {"version": 2, "canary": true}, "creationTimestamp": null},
            "spec": {"priority": "5", "overhead": {"cpu": 1}, "volumes": [{"cinder": {"volumeID": 7}}], "future": 1},
        });
        conform("Pod", &mut pod, false).unwrap();
        let expected = json!({
            "metadata": {"labels": {"version": "2", "canary": "true"}},
            "spec": {"priority": 5, "overhead": {"cpu": "1"}, "volumes": [{"cinder": {"volumeID": "7"}}], "future": 1},
        });
        assert_eq!(pod, expected);
        assert_eq!(conform("Pod", &mut pod, true).unwrap_err(), "spec.future: unknown field");
    }

    #[test]
    fn a_misfit_is_named_by_its_path() {
        let mut pod = json!({"spec": {"containers": [{}, {"resources": {"limits": {"cpu": "lots"}}}]}});
        let complaint = r#"spec.containers[1].resources.limits.cpu: expected a quantity, found "lots""#;
        assert_eq!(conform("Pod", &mut pod, false).unwrap_err(), complaint);
        assert_eq!(conform("Pod", &mut json!([]), false).unwrap_err(), "expected an object, found []");
    }
}
