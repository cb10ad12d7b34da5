use plimsoll_api::advice::{Advice, Purchase, Removal};
use plimsoll_api::gardener::Generation;
use plimsoll_engine::model::CPU;
use plimsoll_report::gardener::export;
use serde_json::{Value, json};

use crate::importing::{advise, is_noted, scenario};

fn constraint(kind: Option<&str>) -> Value {
    let pool = |name: &str, priority: i32| {
        let template = json!({"name": "t", "instanceType": name, "capacity": {"cpu": "4", "memory": "8Gi"}});
        json!({"Name": name, "priority": priority, "region": "r", "availabilityZones": ["z"], "nodeTemplates": [template]})
    };
    let version = kind.map(|_| "sa.gardener.cloud/v1alpha1");
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "c"}, "spec": {"nodePools": [pool("low", 1), pool("high", 2)]}})
}

fn older_snapshot() -> Value {
    json!({"Pods": [{"Name": "web", "Namespace": "shop", "AggregatedRequests": {"cpu": 2, "memory": 1024}}], "Nodes": null})
}

fn newer_snapshot() -> Value {
    json!({"pods": [{"name": "web", "namespace": "shop", "aggregatedRequests": {"cpu": "2000m", "memory": "1Ki"}}]})
}

fn joined(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("{document}\n")).collect()
}

fn chosen_pool(documents: &[Value]) -> String {
    let scenario = scenario(&joined(documents), "");
    assert_eq!(scenario.input.cluster.pods[0].requests.get(CPU), 2000);
    advise(&scenario).spec.scale_out_plan.items[0].offering.pool_name.clone()
}

#[test]
fn the_kind_decides_which_priority_wins_and_else_the_snapshot_does() {
    assert_eq!(chosen_pool(&[constraint(Some("ClusterScalingConstraint")), newer_snapshot()]), "low");
    assert_eq!(chosen_pool(&[constraint(Some("ScalingConstraint")), older_snapshot()]), "high");
    assert_eq!(chosen_pool(&[constraint(None), older_snapshot()]), "low");
    assert_eq!(chosen_pool(&[newer_snapshot(), constraint(None)]), "high");
    assert!(!is_noted(&scenario(&joined(&[constraint(None), newer_snapshot()]), ""), "GenerationAssumed", ""));
    assert!(is_noted(&scenario(&joined(&[constraint(None)]), ""), "GenerationAssumed", "higher priority wins"));
}

#[test]
fn a_request_holds_everything() {
    let feedback =
        json!({"spec": {"scaleOutErrorInfos": [{"InstanceType": "low", "availabilityZone": "z", "failCount": 1}]}});
    let older = json!({"ID": "1", "Constraint": constraint(None), "Snapshot": older_snapshot(), "Feedback": null});
    assert_eq!(chosen_pool(std::slice::from_ref(&older)), "low");
    let mut failed = older;
    failed["Feedback"] = feedback;
    assert_eq!(chosen_pool(&[failed]), "high");
    let newer = json!({"id": "1", "creationTime": "2026-01-01T00:00:00Z", "constraint": constraint(None), "snapshot": older_snapshot()});
    assert_eq!(chosen_pool(&[newer]), "high");
}

#[test]
fn a_volume_of_the_snapshot_ties_its_pod_to_a_zone() {
    let mut snapshot = newer_snapshot();
    snapshot["pods"][0]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    snapshot["pvcs"] = json!([{"name": "data", "namespace": "shop", "volumeName": "disk", "phase": "Bound"}]);
    let far = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["far"]});
    snapshot["pvs"] = json!([{"name": "disk", "claimRef": {"name": "data", "namespace": "shop"}, "nodeAffinity": {"nodeSelectorTerms": [{"matchExpressions": [far]}]}}]);
    let advice = advise(&scenario(&joined(&[constraint(None), snapshot]), ""));
    assert_eq!(advice.status.unsatisfied[0].code, "VolumeOutOfReach");
}

#[test]
fn a_recorded_scenario_gives_pools_and_daemons() {
    let labels = json!({"worker.gardener.cloud/pool": "p", "node.kubernetes.io/instance-type": "small"});
    let pod = |name: &str, node: &str, labels: Value| json!({"Name": name, "Labels": labels, "Spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": "900m"}}}]}});
    let recording = json!({"Name": "shoot", "Scenarios": [{
        "Nodes": [{"Name": "n", "Labels": labels, "Capacity": {"cpu": "2", "pods": "9"}, "Allocatable": {"cpu": "1900m", "pods": "9"}}],
        "NodeGroups": [{"PoolName": "p", "Zone": "z", "MachineType": "small", "PoolMin": 1, "PoolMax": 9}],
        "ScheduledPods": [pod("agent-abcde", "n", json!({"pod-template-generation": "1"}))],
        "UnscheduledPods": [pod("a", "", Value::Null), pod("b", "", Value::Null), pod("c", "", Value::Null)],
    }]});
    assert_eq!(advise(&scenario(&recording.to_string(), "")).spec.scale_out_plan.items[0].delta, 2);
}

#[test]
fn only_step_zero_and_the_first_removal_step_are_exported() {
    let mut advice = Advice::default();
    advice.spec.scale_out_plan.items =
        [0, 1, 2].map(|step| Purchase { step, delta: 1 << step, ..Purchase::default() }).into();
    advice.spec.scale_in_plan.items =
        [1, 2].map(|step| Removal { step, node_name: format!("n{step}"), ..Removal::default() }).into();
    let (older, notices) = export(&advice, Generation::Older);
    let place = json!({"nodePoolName": "", "nodeTemplateName": "", "instanceType": "", "region": "", "availabilityZone": "", "nodeName": "n1"});
    assert_eq!(
        (&older["kind"], &older["spec"]["scaleInPlan"]["items"]),
        (&json!("ClusterScalingAdvice"), &json!([place]))
    );
    assert_eq!(older["spec"]["scaleOutPlan"]["Items"][0]["delta"], 3);
    assert_eq!(Vec::from_iter(notices.iter().map(|notice| &notice.code)), ["StepsMerged", "StepsLeftOut"]);
    let (newer, _) = export(&advice, Generation::Newer);
    assert_eq!(
        (&newer["kind"], &newer["spec"]["scaleOutPlan"]["items"][0]["poolName"]),
        (&json!("ScalingAdvice"), &json!(""))
    );
}
