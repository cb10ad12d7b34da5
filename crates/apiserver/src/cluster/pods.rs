//! A pod's binding and eviction.

use plimsoll_ingest::lower::selectors::label_selector;
use serde::Deserialize;
use serde_json::Value;

pub use super::admission::admit;
pub use super::defaults::DEFAULT_SCHEDULER;
use super::{delete, require_same};
use crate::json::{self, list, members, text};
use crate::resource::{BUDGETS, PODS};
use crate::status::{Result, StatusError};
use crate::store::Store;

pub fn bind(store: &mut Store, mut pod: Value, binding: &Value) -> Result<()> {
    require_same(PODS, &pod, &binding["metadata"])?;
    let (name, node) = (json::name(&pod), text(&binding["target"]["name"]));
    if node.is_empty() {
        return Err(StatusError::invalid("target.name: the binding names no node"));
    }
    let hindrance = match text(&pod["spec"]["nodeName"]) {
        "" if !pod["metadata"]["deletionTimestamp"].is_null() => "is being deleted".into(),
        "" if !list(&pod["spec"]["schedulingGates"]).is_empty() => "has scheduling gates".into(),
        "" => String::new(),
        other => format!("is already assigned to node \"{other}\""),
    };
    if !hindrance.is_empty() {
        return Err(StatusError::conflict(format!("pod {name} {hindrance}")));
    }
    pod["spec"]["nodeName"] = node.into();
    json::affirm(&mut pod, "PodScheduled");
    store.put(PODS, &mut pod);
    Ok(())
}

/// No controller refills a budget, so it allows what its status said when it was loaded or last written.
pub fn evict(store: &mut Store, pod: Value, eviction: &Value) -> Result<()> {
    let preconditions = &eviction["deleteOptions"]["preconditions"];
    require_same(PODS, &pod, preconditions)?;
    // With no kubelet, a pod that was bound here stays Pending. It stands for one that runs.
    let is_running = !text(&pod["spec"]["nodeName"]).is_empty()
        && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
        && pod["metadata"]["deletionTimestamp"].is_null();
    let mut budgets = store.all(BUDGETS, json::namespace(&pod));
    budgets.retain(|budget| is_running && covers(budget, &pod));
    match &mut budgets[..] {
        [] => {}
        [budget] if is_exempt(budget, &pod) => {}
        [budget] => {
            let allowed = budget["status"]["disruptionsAllowed"].as_i64().unwrap_or(0);
            if allowed < 1 {
                let message = format!("the disruption budget {} allows no eviction now", json::name(budget));
                return Err(StatusError::new(429, "TooManyRequests", message));
            }
            budget["status"]["disruptionsAllowed"] = (allowed - 1).into();
            store.put(BUDGETS, budget);
        }
        _ => {
            return Err(StatusError::new(
                500,
                "InternalError",
                "a pod with several disruption budgets cannot be evicted",
            ));
        }
    }
    delete(store, PODS, pod, preconditions).map(drop)
}

fn covers(budget: &Value, pod: &Value) -> bool {
    let labels = members(&pod["metadata"]["labels"]).map(|(key, value)| (&**key, text(value))).collect();
    let selector = Deserialize::deserialize(&budget["spec"]["selector"]).ok();
    selector.and_then(|selector| label_selector(&selector).ok()).is_some_and(|selector| selector.matches(&labels))
}

/// An unready pod can go without counting, if the policy says so or enough others are healthy.
fn is_exempt(budget: &Value, pod: &Value) -> bool {
    let count = |key: &str| budget["status"][key].as_i64().unwrap_or(0);
    json::condition(pod, "Ready")["status"] == "False"
        && (budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
            || (1..=count("currentHealthy")).contains(&count("desiredHealthy")))
}
