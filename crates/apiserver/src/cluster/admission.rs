//! What admission adds to a new pod. It shares no code with the planner's, since its use is to check the planner.

use serde_json::{Value, json};

use super::defaults;
use crate::json::{self, default, fill, list, list_mut, text};
use crate::resource::{LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES};
use crate::status::{Result, StatusError};
use crate::store::Store;

pub fn refuse_missing_classes(store: &Store, pod: &Value) -> Result<()> {
    for (classes, field) in [(PRIORITY_CLASSES, "priorityClassName"), (RUNTIME_CLASSES, "runtimeClassName")] {
        let name = text(&pod["spec"][field]);
        if !name.is_empty() && store.now().get(classes, "", name).is_none() {
            return Err(StatusError::forbidden(format!("spec.{field}: there is no {} {name}", classes.kind)));
        }
    }
    Ok(())
}

pub fn admit(store: &Store, pod: &mut Value) {
    defaults::pod(pod);
    resolve_priority(store, pod);
    for range in store.all(LIMIT_RANGES, json::namespace(pod)) {
        list(&range["spec"]["limits"]).iter().filter(|it| it["type"] == "Container").for_each(|it| limit(pod, it));
    }
    if let Some(class) = store.get(RUNTIME_CLASSES, "", text(&pod["spec"]["runtimeClassName"])) {
        let spec = &mut pod["spec"];
        default(spec, "overhead", class["overhead"]["podFixed"].clone());
        fill(spec, "nodeSelector", &class["scheduling"]["nodeSelector"]);
        list(&class["scheduling"]["tolerations"]).iter().for_each(|it| json::push(spec, "tolerations", it.clone()));
    }
    merge_label_keys(pod);
}

pub fn resolve_priority(store: &Store, pod: &mut Value) {
    if !pod["spec"]["priority"].is_null() {
        return;
    }
    let class = match text(&pod["spec"]["priorityClassName"]) {
        "" => {
            let defaults = store.all(PRIORITY_CLASSES, "").into_iter().filter(|class| class["globalDefault"] == true);
            defaults.min_by_key(|class| class["value"].as_i64())
        }
        name => store.get(PRIORITY_CLASSES, "", name),
    };
    let class = class.unwrap_or_default();
    pod["spec"]["priority"] = class["value"].as_i64().unwrap_or(0).into();
    default(&mut pod["spec"], "preemptionPolicy", class["preemptionPolicy"].clone());
}

fn limit(pod: &mut Value, range: &Value) {
    let sources: [(&str, &[&str]); 2] =
        [("limits", &["default", "max"]), ("requests", &["defaultRequest", "default", "max", "min"])];
    for pointer in ["/spec/containers", "/spec/initContainers"] {
        for container in list_mut(pod, pointer) {
            default(container, "resources", json!({}));
            for (field, sources) in sources {
                sources.iter().for_each(|source| fill(&mut container["resources"], field, &range[source]));
            }
        }
    }
}

/// Narrows each affinity term by the pod's own labels. For spread constraints the scheduler does that itself.
fn merge_label_keys(pod: &mut Value) {
    let labels = pod["metadata"].get("labels").cloned().unwrap_or_default();
    let merge = |term: &mut Value| {
        for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            let keys = term.get(field).cloned().unwrap_or_default();
            let Some(selector) = term.get_mut("labelSelector") else { return };
            for (key, value) in list(&keys).iter().filter_map(|key| Some((key, labels.get(text(key))?))) {
                json::push(selector, "matchExpressions", json!({"key": key, "operator": operator, "values": [value]}));
            }
        }
    };
    for kind in ["podAffinity", "podAntiAffinity"] {
        let terms = |when: &str| format!("/spec/affinity/{kind}/{when}DuringSchedulingIgnoredDuringExecution");
        list_mut(pod, &terms("required")).iter_mut().for_each(merge);
        list_mut(pod, &terms("preferred")).iter_mut().filter_map(|it| it.get_mut("podAffinityTerm")).for_each(merge);
    }
}
