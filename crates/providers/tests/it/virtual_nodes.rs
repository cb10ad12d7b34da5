//! The virtual provider on a real API server.

use plimsoll_control::{Answer, InstanceState};
use plimsoll_testbed::{Client, ControlPlane, Result, chart};
use serde_json::{Value, json};

use crate::support::{
    Driver, NAMESPACE, assert_notice, assert_refused, control_plane, eventually, offering, ready_node,
};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn pools() -> Value {
    json!([{
        "name": "shop",
        "availabilityZones": ["a", "b"],
        "labels": {"team": "shop"},
        "taints": [{"key": "team", "value": "shop", "effect": "NoSchedule"}],
        "startupTaints": [{"key": "plimsoll.dev/starting", "effect": "NoSchedule"}, {"key": "cni", "effect": "NoSchedule"}],
        "nodeTemplates": [
            {"instanceType": "small", "capacity": {"cpu": 2, "memory": "8Gi"}, "kubeReservedCapacity": {"cpu": "100m"}},
        ],
    }])
}

fn virtual_nodes(client: &Client, count: usize) -> Result<Vec<Value>> {
    let listed = || client.list("/api/v1/nodes?labelSelector=plimsoll.dev/virtual");
    eventually(&format!("{count} nodes"), || Ok(Some(listed()?).filter(|nodes| nodes.len() == count)))
}

fn pod(name: &str, node: &Value) -> Value {
    let spec = json!({"nodeName": node["metadata"]["name"], "containers": [{"name": "main", "image": "none"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn has(object: &Value, condition: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|own| own["type"] == condition && own["status"] == "True")
}

#[test]
fn virtual_nodes_come_run_pods_and_go() -> Result<()> {
    let Some(mut plane) = control_plane() else { return Ok(()) };
    let kubeconfig = chart::install(&plane, NAMESPACE, &["provider=virtual"])?;
    let connect = |boot_time| {
        let mut driver = Driver::connect(&kubeconfig, &["--provider=virtual", "--virtual-boot-time", boot_time])?;
        driver.map_to(&pools()).map(|()| driver)
    };
    let (client, in_a) = (plane.client().clone(), offering("shop", "small", "a"));

    // The provider that takes an order is gone before the machines boot.
    let first = connect("1s")?;
    let answers = [(0, 2), (0, 2), (1, 3), (2, 1)].map(|(from, to)| first.resize(&in_a, from, to));
    assert_eq!(answers, [Answer::Done, Answer::Done, Answer::NotNow, Answer::NotNow]);
    assert_refused(first.resize(&in_a, 2, 2_000_000_000), "no more than 5000");
    drop(first);
    let mut driver = connect("1h")?;
    let nodes = virtual_nodes(&client, 2)?;
    let (labels, taints) = (&nodes[0]["metadata"]["labels"], &nodes[0]["spec"]["taints"]);
    assert_eq!([&labels["team"], &labels["topology.kubernetes.io/zone"]], ["shop", "a"]);
    assert_eq!(json!([taints[0]["key"], taints[1]["key"], taints[2]]), json!(["team", "plimsoll.dev/starting", null]));
    assert_eq!(nodes[0]["status"]["allocatable"], json!({"cpu": "1900m", "memory": "8Gi", "pods": "110"}));

    assert_eq!(driver.resize(&in_a, 2, 3), Answer::Done);
    plays_the_kubelet(&mut plane, &nodes[0])?;
    stock_outs_take_each_form(&client, &mut driver)?;
    virtual_nodes(&client, 2)?;

    let doomed = nodes[0]["metadata"]["name"].as_str().unwrap_or_default();
    client.create(&pod("stranded", &nodes[0]))?;
    assert_eq!([driver.delete(&in_a, doomed), driver.delete(&in_a, doomed)], [Answer::Done, Answer::Done]);
    drop(driver);
    let mut driver = connect("1h")?;
    eventually("the machine to go", || {
        driver.map_to(&pools())?;
        Ok((driver.group(&in_a)?.instances.len() == 2).then_some(()))
    })?;
    assert_eq!(driver.group(&in_a)?.target, 2);
    assert_eq!(virtual_nodes(&client, 1)?[0]["metadata"]["name"], nodes[1]["metadata"]["name"]);
    assert!(client.get(&format!("{PODS}/stranded")).is_err());

    client.call("DELETE", &format!("/api/v1/namespaces/{NAMESPACE}/configmaps/plimsoll-virtual-state"), None)?;
    let _fresh = connect("1h")?;
    virtual_nodes(&client, 0)?;
    assert_eq!(client.list("/api/v1/nodes")?.len(), 1, "the real node stays");
    Ok(())
}

fn plays_the_kubelet(plane: &mut ControlPlane, node: &Value) -> Result<()> {
    let client = plane.client().clone();
    eventually("leases", || Ok((client.list(LEASES)?.len() == 2).then_some(())))?;
    plane.restart_api_server()?;

    let real = client.create(&ready_node("virtual-in-name-only", "", json!({})))?;
    client.create(&pod("elsewhere", &real))?;
    client.create(&pod("web", node))?;
    let path = format!("{PODS}/web");
    let web = eventually("a ready pod", || Ok(Some(client.get(&path)?).filter(|pod| has(pod, "Ready"))))?;
    assert_eq!(web["status"]["phase"], "Running");
    client.call("DELETE", &format!("{path}?gracePeriodSeconds=3600"), None)?;
    eventually("the pod to end", || Ok(client.get(&path).err()))?;
    assert_eq!(client.get(&format!("{PODS}/elsewhere"))?["status"]["phase"], "Pending");

    client.patch_status(node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}))?;
    eventually("the node to recover", || {
        Ok(has(&client.get(&plimsoll_testbed::object_path(node))?, "Ready").then_some(()))
    })
}

fn stock_outs_take_each_form(client: &Client, driver: &mut Driver) -> Result<()> {
    let metadata = json!({"name": "plimsoll-virtual", "namespace": NAMESPACE});
    let map = client.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))?;
    let declare = |text: &str| client.patch(&map, json!({"data": {"stockOuts": text}}));
    let in_b = offering("shop", "small", "b");

    declare("- {zone: b, instanceType: small}")?;
    assert_refused(driver.resize(&in_b, 0, 1), "out of stock");
    declare("- {zone: a}\n- {pool: shop, effect: Fail}")?;
    assert_eq!(driver.resize(&in_b, 0, 1), Answer::Done);
    declare("- effect: Hang")?;
    assert_eq!(driver.resize(&in_b, 1, 2), Answer::Done);
    driver.map_to(&pools())?;
    let made: Vec<_> = driver.group(&in_b)?.instances.iter().map(|it| (it.node.clone(), it.state.clone())).collect();
    let failed = InstanceState::Failed("small of pool shop in b is out of stock".into());
    assert_eq!(made, [(None, failed), (None, InstanceState::Alive)]);

    declare("- {zones: b}")?;
    assert_notice(&driver.inventory()?.notices, "zones");
    Ok(())
}
