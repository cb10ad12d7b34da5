//! The operations on pods, against a real API server, when the pod is no longer as it was observed.

use plimsoll_cluster::Config;
use plimsoll_control::PodName;
use plimsoll_objects::store::{Entry, Store};
use plimsoll_testbed::{ControlPlane, object_path};
use serde_json::{Value, json};

use super::*;

fn pod(name: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "none"}]});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "a"}}, "spec": spec, "status": status})
}

#[tokio::test]
async fn budgets_make_it_wait_and_a_stale_view_harms_no_pod() {
    let Some(plane) = ControlPlane::for_test() else { return };
    let admin = plane.client();
    let client = Config::load(Some(&plane.kubeconfig()), None).await.unwrap().connect().unwrap();
    let mut store = Store::default();
    let [running, replaced, waiting] = [("running", "n"), ("replaced", "m"), ("waiting", "")].map(|(name, node)| {
        let pod = admin.create_with_status(&pod(name, node)).unwrap();
        store.put(Entry::read(Kind::Pod, &pod.to_string()).unwrap());
        pod
    });
    let (seen, now) = (store.objects(), |pod: &Value| admin.get(&object_path(pod)).unwrap());
    let named = |name: &str| PodName { namespace: "default".into(), name: name.into() };
    let evict = async |name, node| {
        eviction::evict(&client, &seen, &named(name), node).await.unwrap_or_else(|it| answer_to(&it))
    };
    let nominate = async |node| nomination::nominate(&client, &seen, &named("waiting"), node).await.unwrap();

    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"},
        "spec": {"minAvailable": 9, "selector": {"matchLabels": {"app": "a"}}}});
    admin.create(&budget).unwrap();
    assert_eq!(evict("running", "n").await, Answer::NotNow);
    admin.delete(&budget).unwrap();
    assert_eq!(evict("running", "n").await, Answer::Done);
    assert_eq!(now(&running)["metadata"]["deletionGracePeriodSeconds"], 30);

    assert!(!eviction::has_unseen(&client, &seen, "m").await.unwrap());
    admin.delete(&replaced).unwrap();
    admin.create(&pod("replaced", "m")).unwrap();
    assert!(eviction::has_unseen(&client, &seen, "m").await.unwrap());
    assert_eq!(evict("replaced", "m").await, Answer::NotNow);
    assert_eq!(now(&replaced)["metadata"]["deletionTimestamp"], Value::Null);

    for node in [Some("n"), None] {
        assert_eq!(nominate(node).await, Answer::Done);
        assert_eq!(now(&waiting)["status"]["nominatedNodeName"], json!(node));
    }
    let binding = json!({"metadata": {"name": "waiting"}, "target": {"name": "m"}});
    admin.call("POST", &(object_path(&waiting) + "/binding"), Some(&binding)).unwrap();
    assert_eq!(nominate(Some("n")).await, Answer::NotNow);
    assert_eq!(now(&waiting)["status"]["nominatedNodeName"], Value::Null);
}
