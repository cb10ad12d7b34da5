//! Tells which of several observations of one object is the newest.

use plimsoll_api::Result;
use plimsoll_api::time::Time;
use serde_json::Value;

use crate::Object;

/// Each grows over an object's life. The first on which the observations differ decides, if all of them have it.
const CLOCKS: [fn(&Value) -> Option<i64>; 4] = [
    |content| number(&content["metadata"]["resourceVersion"]),
    |content| number(&content["metadata"]["generation"]),
    // A pod is never taken off its node.
    |content| Some(content["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty()).into()),
    |content| {
        let parts = [&content["metadata"]["deletionTimestamp"], &content["status"], &content["timestamp"]];
        Some(parts.into_iter().filter_map(latest_time).max().unwrap_or(i64::MIN))
    },
];

/// Of namesakes that have one uid, those that no other is newer than. Of any others, all.
pub(crate) fn newest(namesakes: &[Object]) -> Result<Vec<&Object>> {
    let mut seen: Vec<(&Object, Value)> =
        namesakes.iter().map(|object| Ok((object, object.to_value()?))).collect::<Result<_>>()?;
    if seen.array_windows().all(|[(_, a), (_, b)]| a["metadata"]["uid"] == b["metadata"]["uid"]) {
        for clock in CLOCKS {
            let readings: Option<Vec<i64>> = seen.iter().map(|(_, content)| clock(content)).collect();
            if let Some(latest) = readings.and_then(|readings| readings.into_iter().max()) {
                seen.retain(|(_, content)| clock(content) == Some(latest));
            }
        }
    }
    Ok(seen.into_iter().map(|(object, _)| object).collect())
}

fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn latest_time(value: &Value) -> Option<i64> {
    match value {
        Value::String(text) => text.parse::<Time>().ok().map(|time| time.0.0),
        Value::Array(elements) => elements.iter().filter_map(latest_time).max(),
        Value::Object(members) => members.values().filter_map(latest_time).max(),
        _ => None,
    }
}
