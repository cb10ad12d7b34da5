//! With no provider, it advises and touches nothing.

use std::collections::BTreeSet;

use plimsoll_testbed::object_path;
use serde_json::{Value, json};

use super::stage::{ADVICE, LEASE, NAMESPACE, Operator, Stage, ZONE, constraint, pod_spec, written};

fn pod(name: &str, cpu: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(cpu)})
}

fn until_buying(stage: &Stage, zone: &str, delta: u32) -> Value {
    stage.until(&format!("advice to buy {delta} in zone {zone}"), || {
        let advice = stage.get(ADVICE);
        let item = &advice["spec"]["scaleOutPlan"]["items"][0];
        let is_whole = advice["status"]["conditions"][0]["observedGeneration"] == advice["metadata"]["generation"];
        (is_whole && item["availabilityZone"] == zone && item["delta"] == delta).then_some(advice)
    })
}

fn until_condition(stage: &Stage, path: &str, reason: &str) -> Value {
    let condition = || Some(stage.get(path)["status"]["conditions"][0].clone());
    stage.until(&format!("the reason {reason} on {path}"), || condition().filter(|it| it["reason"] == reason))
}

#[test]
fn it_advises_and_writes_only_what_is_its_own() {
    let Some(stage) = Stage::new(&[]) else { return };
    let written_constraint = stage.create(constraint(json!({})));
    let mut operator = waits_for_every_watch(&stage);
    follows_pending_pods(&stage, &operator);
    writes_nothing_while_nothing_changes(&stage, &operator);
    heeds_feedback(&stage, &operator);
    keeps_the_last_valid_constraint(&stage, &written_constraint);

    operator.process.signal("TERM").unwrap();
    assert!(stage.until("the operator to end", || operator.process.status().unwrap()).success());
    assert_eq!(stage.get(LEASE)["spec"]["holderIdentity"], "");

    // The constraint is still invalid, and the next leader knows the last valid one too.
    stage.create(pod("late", "5"));
    let successor = stage.operator("--cluster-id blue");
    let advice = until_buying(&stage, "b", 5);
    assert_eq!(advice["metadata"]["labels"]["plimsoll.dev/cluster-id"], "blue");
    assert_eq!(successor.get("/snapshotz").0, 404);
    advises_removal(&stage, &written_constraint);

    let writes = stage.plane.service_account_writes().unwrap();
    let resources: BTreeSet<String> = writes.iter().map(written).collect();
    let own =
        ["configmaps", "events", "leases", "scalingadvices", "scalingadvices/status", "scalingconstraints/status"];
    assert_eq!(resources, own.map(String::from).into());
    assert!(writes.iter().all(|write| written(write) == "events" || write["objectRef"]["namespace"] == NAMESPACE));
    assert!(writes.iter().all(|write| write["responseStatus"]["code"] != 403));
}

fn waits_for_every_watch(stage: &Stage) -> Operator {
    let role = stage.client().list("/apis/rbac.authorization.k8s.io/v1/clusterroles").unwrap();
    let role = role.iter().find(|role| super::stage::name(role).starts_with("plimsoll")).unwrap();
    let others: Vec<&Value> =
        role["rules"].as_array().unwrap().iter().filter(|rule| rule["apiGroups"][0] != "policy").collect();
    stage.client().patch(role, json!({"rules": others})).unwrap();

    let operator = stage.operator("--snapshotz");
    stage.until_true("all other watches", || {
        let (status, causes) = operator.get("/readyz");
        status == 503
            && causes.lines().count() == 1
            && causes.starts_with("poddisruptionbudgets: ")
            && causes.contains("forbidden")
    });
    assert_eq!((operator.get("/healthz").0, operator.get("/snapshotz").0), (200, 503));
    assert_eq!(stage.plane.service_account_writes().unwrap(), [Value::Null; 0]);

    stage.client().patch(role, json!({"rules": role["rules"]})).unwrap();
    stage.until_true("readiness", || operator.get("/readyz").0 == 200);
    operator
}

fn follows_pending_pods(stage: &Stage, operator: &Operator) {
    // The last is more than can be counted, and must not stop the advice for the others.
    for (name, cpu) in [("a", "5"), ("b", "5"), ("c", "5"), ("giant", "64"), ("absurd", "1e30")] {
        stage.create(pod(name, cpu));
    }
    until_buying(stage, "a", 2);
    let event = stage.until_event("NotTriggerScaleUp");
    assert_eq!(event["involvedObject"]["uid"], stage.get("/api/v1/namespaces/default/pods/giant")["metadata"]["uid"]);
    stage.until_true("the warning", || stage.get(ADVICE)["status"]["warnings"].to_string().contains("default/absurd"));

    let advice = stage.assert_replays(operator);
    let id = stage.get("/api/v1/namespaces/kube-system")["metadata"]["uid"].clone();
    assert_eq!(advice["spec"]["scaleOutPlan"]["unsatisfiedPodNames"], json!(["default/giant"]));
    assert_eq!((&advice["status"]["clusterID"], &advice["status"]["conditions"][0]["status"]), (&id, &json!("True")));
    assert_eq!(operator.metric("cluster_autoscaler_unschedulable_pods_count", &format!("cluster_id={id}")), 4.0);
    stage.until_true("the status", || {
        stage.config_map("plimsoll-status", "status").contains("autoscalerStatus: Running")
    });
}

fn writes_nothing_while_nothing_changes(stage: &Stage, operator: &Operator) {
    let version = || stage.get(ADVICE)["metadata"]["resourceVersion"].clone();
    let (before, writes) = (version(), stage.writes("scalingadvices").len());
    let mut decisions = BTreeSet::new();
    stage.until_true("three more decisions", || {
        let label = json!({"metadata": {"labels": {"tick": decisions.len().to_string()}}});
        stage.client().call("PATCH", "/api/v1/namespaces/default", Some(&label)).unwrap();
        decisions.insert(operator.get("/snapshotz").1.lines().nth(1).unwrap().to_owned());
        decisions.len() > 3
    });
    assert_eq!((version(), stage.writes("scalingadvices").len()), (before, writes));
}

fn heeds_feedback(stage: &Stage, operator: &Operator) {
    stage.create(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingFeedback", "metadata": {"name": "consumer", "namespace": NAMESPACE},
        "spec": {"scaleOutErrorInfos": [{"instanceType": "big", "availabilityZone": "a", "failCount": 3}]}}));
    until_buying(stage, "b", 3);
    stage.assert_replays(operator);
}

fn keeps_the_last_valid_constraint(stage: &Stage, valid: &Value) {
    until_condition(stage, &object_path(valid), "InForce");
    let mut second = constraint(json!({"maxNodes": 1}));
    second["metadata"]["name"] = "trial".into();
    until_condition(stage, &object_path(&stage.create(second.clone())), "NotInForce");
    stage.client().delete(&second).unwrap();

    // No schema can tell that nothing gives this type a size.
    let sizeless = constraint(json!({"nodeTemplates": [{"instanceType": "unheard-of"}]}));
    stage.client().patch(valid, json!({"spec": sizeless["spec"]})).unwrap();
    let condition = until_condition(stage, &object_path(valid), "Invalid");
    assert!(
        condition["status"] == "False" && condition["message"].as_str().unwrap().contains("unheard-of"),
        "{condition}"
    );
    until_condition(stage, ADVICE, "InvalidConstraint");
    stage.create(pod("d", "5"));
    until_buying(stage, "b", 4);
}

fn advises_removal(stage: &Stage, written: &Value) {
    let mut spec = constraint(json!({}))["spec"].take();
    spec["scaleInPolicy"]["mode"] = "Consolidate".into();
    stage.client().patch(written, json!({"spec": spec})).unwrap();
    stage.client().call("DELETE", "/api/v1/namespaces/default/pods", None).unwrap();
    let labels = json!({"plimsoll.dev/pool": "general", "node.kubernetes.io/instance-type": "big", ZONE: "a"});
    let status = json!({"capacity": {"cpu": "8", "memory": "32Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "idle", "labels": labels}, "status": status});
    stage.client().create_with_status(&node).unwrap();
    stage.until_true("advice to remove", || stage.get(ADVICE)["spec"]["scaleInPlan"]["items"][0]["nodeName"] == "idle");
    until_condition(stage, ADVICE, "Planned");
}
