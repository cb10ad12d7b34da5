//! With no constraint, the pools are the provider's groups.

use plimsoll_testbed::object_path;
use serde_json::{Value, json};

use super::stage::{ADVICE, Stage, pod_spec};

const GROUP: &str = "cluster.x-k8s.io";

fn define(stage: &Stage, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let version =
        json!({"name": "v1beta2", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}});
    stage.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    }));
}

fn machine_deployment() -> Value {
    let annotations = json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "0",
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "2",
        "capacity.cluster-autoscaler.kubernetes.io/cpu": "8",
        "capacity.cluster-autoscaler.kubernetes.io/memory": "32Gi",
    });
    json!({
        "apiVersion": format!("{GROUP}/v1beta2"),
        "kind": "MachineDeployment",
        "metadata": {"name": "workers", "annotations": annotations},
        "spec": {"clusterName": "prod", "replicas": 0},
    })
}

#[test]
fn a_cluster_api_group_grows_from_zero_to_its_maximum() {
    let Some(stage) = Stage::new(&["provider=clusterapi", "clusterapi.namespace=default"]) else { return };
    for name in ["a", "b", "c"] {
        stage.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec("5")}));
    }
    let operator =
        stage.operator("--provider clusterapi --clusterapi-namespace default --provider-interval 1s --snapshotz");
    let reason = || stage.get(ADVICE)["status"]["conditions"][0]["reason"].clone();
    stage.until_true("word that Cluster API is missing", || reason() == "ProviderFailed");

    ["Machine", "MachineSet", "MachineDeployment"].iter().for_each(|kind| define(&stage, kind));
    let group = stage.until("the kind to be served", || stage.client().create(&machine_deployment()).ok());
    stage.until_true("two machines", || stage.get(&object_path(&group))["spec"]["replicas"] == 2);
    stage.until_true("a plan", || reason() == "Planned");

    let advice = stage.assert_replays(&operator);
    assert_eq!(advice["spec"]["scaleOutPlan"]["unsatisfiedPodNames"].as_array().unwrap().len(), 1);
    assert_eq!(operator.metric("cluster_autoscaler_node_group_max_count", r#"node_group="workers""#), 2.0);
    assert_eq!(stage.writes("machinedeployments/scale").len(), 1);
    stage.assert_nothing_was_forbidden();
}
