//! Advice in Gardener's form, which has no steps.

use std::collections::BTreeMap;

use plimsoll_api::Notice;
use plimsoll_api::advice::{Advice, Offering};
use plimsoll_api::gardener::{API_VERSION, Generation};
use plimsoll_api::text::count;
use serde_json::{Value, json};

pub type Document = Value;

/// Step 0 and the first removal step, and notices about what that leaves out.
pub fn export(advice: &Advice, generation: Generation) -> (Document, Vec<Notice>) {
    let is_older = generation == Generation::Older;
    let (purchases, removals) = (&advice.spec.scale_out_plan.items, &advice.spec.scale_in_plan.items);
    let first = removals.iter().map(|removal| removal.step).min().unwrap_or(0);
    let placed = |offering: &Offering, rest: Value| {
        let mut item = rest;
        item[if is_older { "nodePoolName" } else { "poolName" }] = offering.pool_name.clone().into();
        item[if is_older { "nodeTemplateName" } else { "templateName" }] = offering.template_name.clone().into();
        item["instanceType"] = offering.instance_type.clone().into();
        item["region"] = offering.region.clone().into();
        item["availabilityZone"] = offering.availability_zone.clone().into();
        item
    };
    let mut merged = BTreeMap::new();
    for purchase in purchases.iter().filter(|purchase| purchase.step <= first) {
        let Offering { pool_name, template_name, availability_zone, .. } = &purchase.offering;
        merged.entry((pool_name, template_name, availability_zone)).or_insert((purchase, 0)).1 += purchase.delta;
    }
    let added = merged.values().map(|(purchase, delta)| {
        placed(&purchase.offering, json!({"currentReplicas": purchase.current_replicas, "delta": delta}))
    });
    let (now, later): (Vec<_>, Vec<_>) = removals.iter().partition(|removal| removal.step == first);
    let removed = now.iter().map(|removal| placed(&removal.offering, json!({"nodeName": removal.node_name})));
    let mut document = json!({
        "apiVersion": API_VERSION,
        "kind": generation.kind("ScalingAdvice"),
        "metadata": advice.spec.constraint_ref,
        "spec": {
            "constraintRef": advice.spec.constraint_ref,
            "scaleOutPlan": {
                "unsatisfiedPodNames": advice.spec.scale_out_plan.unsatisfied_pod_names,
                (if is_older { "Items" } else { "items" }): Vec::from_iter(added),
            },
            "scaleInPlan": {"items": Vec::from_iter(removed)},
        },
    });
    if let Some(diagnostics) = &advice.status.diagnostics {
        let results = diagnostics.passes.iter().flat_map(|pass| &pass.simulations).map(|simulation| {
            json!({
                "nodePoolName": simulation.pool_name,
                "nodeTemplateName": simulation.template_name,
                "availabilityZone": simulation.availability_zone,
                "scheduledPodNames": simulation.scheduled_pod_names,
                "nodeScore": simulation.score.round() as i64,
                "numUnscheduledPods": simulation.num_unscheduled_pods,
            })
        });
        let trace = if is_older { "traceLogURL" } else { "traceLogName" };
        document["status"] = json!({"diagnostic": {trace: "", "simRunResults": Vec::from_iter(results)}});
    }

    let mut notices = Vec::new();
    if first > 0 && purchases.iter().any(|purchase| purchase.step == first) {
        let message = "the advice replaces nodes: let the new ones become Ready before any is drained";
        notices.push(Notice::new("StepsMerged", message).about(now.iter().map(|removal| &removal.node_name)));
    }
    if !later.is_empty() {
        let message = format!(
            "Gardener's advice has no steps, so it leaves out {}; ask again once it is carried out",
            count(later.len(), "later removal")
        );
        notices.push(Notice::new("StepsLeftOut", message).about(later.iter().map(|removal| &removal.node_name)));
    }
    (document, notices)
}
