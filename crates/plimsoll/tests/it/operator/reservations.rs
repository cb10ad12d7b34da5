//! ProvisioningRequests and CapacityBuffers get their nodes and their answers.

use plimsoll_testbed::object_path;
use serde_json::{Value, json};

use super::stage::{ADVICE, Stage, constraint, pod_spec, set_mode, workload};
use crate::support::{command, finish};

const GROUP: &str = "autoscaling.x-k8s.io";
const ATOMIC: &str = "best-effort-atomic-scale-up";

/// Only a condition's shape is checked, as strictly as Kubernetes does.
fn define(stage: &Stage, kind: &str, version: &str) -> Value {
    let (plural, text) = (format!("{}s", kind.to_lowercase()), json!({"type": "string"}));
    let condition = json!({"type": "object", "required": ["type", "status", "reason", "message", "lastTransitionTime"], "properties": {
        "type": text, "status": text, "message": text, "observedGeneration": {"type": "integer"},
        "reason": {"type": "string", "pattern": "^[A-Za-z]+$"}, "lastTransitionTime": {"type": "string", "format": "date-time"}}});
    let open = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let schema = open(json!({"status": open(json!({"conditions": {"type": "array", "items": condition}}))}));
    let definition = stage.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [
            {"name": version, "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}}]},
    }));
    stage.until_true(&plural, || !stage.get(&format!("/apis/{GROUP}/{version}/{plural}")).is_null());
    definition
}

/// Serves the kind at this version, and no longer at the one that it had.
fn upgrade(stage: &Stage, definition: &Value, version: &str) {
    let [mut old, mut new] = [(); 2].map(|()| definition["spec"]["versions"][0].clone());
    (old["served"], old["storage"], new["name"]) = (false.into(), false.into(), version.into());
    stage.client().patch(definition, json!({"spec": {"versions": [old, new]}})).unwrap();
}

fn request(name: &str, class: &str, count: u32) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": "ProvisioningRequest", "metadata": {"name": name}, "spec": {
        "provisioningClassName": format!("{class}.{GROUP}"), "parameters": {"noRetry": "true"},
        "podSets": [{"podTemplateRef": {"name": "worker"}, "count": count}]}})
}

/// Waits for a condition, written as `type status reason`, and returns its message.
fn until_told(stage: &Stage, object: &Value, wanted: &str) -> String {
    stage.until(wanted, || {
        let stored = stage.get(&object_path(object));
        let words = |it: &Value| ["type", "status", "reason"].map(|key| it[key].as_str().unwrap()).join(" ");
        let found = stored["status"]["conditions"].as_array()?.iter().find(|it| words(it) == wanted)?;
        Some(found["message"].as_str()?.to_owned())
    })
}

#[test]
fn requests_and_buffers_get_their_nodes_and_their_answers() {
    let Some(mut stage) = Stage::new(&["provider=virtual"]) else { return };
    stage.start_scheduler_and_controllers();
    define(&stage, "ProvisioningRequest", "v1");
    let constraint = stage.create(constraint(json!({"maxNodes": 3})));
    stage.create(json!({"kind": "PodTemplate", "metadata": {"name": "worker"}, "template": {"spec": pod_spec("7")}}));
    let _operator = stage.operator("--provider virtual --virtual-boot-time 1s");

    let greedy = stage.create(request("greedy", ATOMIC, 4));
    assert!(until_told(&stage, &greedy, "Provisioned False CapacityIsNotFound").contains("only 3 of 4 pods"));
    assert_eq!(stage.bought(), 0);

    let train = stage.create(request("train", ATOMIC, 2));
    until_told(&stage, &train, "Provisioned True CapacityIsProvisioned");
    assert_eq!((stage.bought(), stage.nodes().len()), (2, 2));
    stage.client().delete(&greedy).unwrap();

    // The nodes are empty, but booked: no check finds them free, and scale-in leaves them.
    set_mode(&stage, &constraint, "Consolidate");
    let check = stage.create(request("check", "check-capacity", 1));
    until_told(&stage, &check, "Failed True CapacityIsNotFound");
    stage.until_true("a review", || stage.get(ADVICE)["status"]["kept"].as_array().is_some_and(|kept| kept.len() == 2));

    let mut job = workload("Deployment", "job", pod_spec("7"));
    job["spec"]["template"]["metadata"]["annotations"] =
        json!({format!("{GROUP}/consume-provisioning-request"): "train"});
    let job = stage.create(job);
    stage.scale_and_wait(&job, 2);
    until_told(&stage, &train, "BookingExpired True CapacityBookingConsumed");
    assert_eq!(stage.bought(), 2);

    // Buffers come after the operator, and at another version than the one that it asks for.
    let buffers = define(&stage, "CapacityBuffer", "v1alpha1");
    let spec = json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "job"}, "percentage": 50});
    let mut buffer = stage.create(json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": "CapacityBuffer", "metadata": {"name": "spare"}, "spec": spec}));
    until_told(&stage, &buffer, "Provisioning True FakePodsInjected");
    stage.until_true("the buffer's node", || stage.nodes().len() == 3);
    assert_eq!(stage.get(&object_path(&buffer))["status"]["replicas"], 1);
    until_told(&stage, &stage.create(request("late", "check-capacity", 1)), "Failed True CapacityIsNotFound");
    let advice = finish(command("advise -o json --kubeconfig").arg(stage.plane.kubeconfig()), "").json();
    let mut reservations = advice["status"]["reservations"].as_array().unwrap().iter();
    assert!(reservations.any(|it| it["name"] == "default/spare" && it["pods"] == 1), "{advice:#}");

    upgrade(&stage, &buffers, "v1beta1");
    buffer["apiVersion"] = format!("{GROUP}/v1beta1").into();
    stage.scale(&job, 0);
    until_told(&stage, &buffer, "Provisioning False BufferIsEmpty");
    stage.until_true("the nodes to go", || stage.nodes().is_empty());
    assert_eq!(stage.bought(), 3);
    stage.assert_nothing_was_forbidden();
}
