//! A watch that breaks is resumed, and nothing is decided meanwhile.

use plimsoll_testbed::{Proxy, chart};
use serde_json::json;

use super::stage::{ADVICE, NAMESPACE, Stage, constraint, pod_spec};

/// Only the constraint's watch stays broken, so the operator sees the pod and could buy for it, by the old constraint.
#[test]
fn nothing_is_bought_while_a_watch_is_broken() {
    let Some(mut stage) = Stage::new(&["provider=virtual"]) else { return };
    let proxy = Proxy::start(&stage.plane).unwrap();
    stage.kubeconfig = proxy.kubeconfig(&stage.kubeconfig).unwrap();
    let old = stage.create(constraint(json!({})));
    let operator = stage.operator("--provider virtual --virtual-boot-time 0s");
    let reason = || stage.get(ADVICE)["status"]["conditions"][0]["reason"].clone();
    stage.until_true("a plan", || reason() == "Planned");

    let meanwhile = || {
        assert!(proxy.cut() > 0);
        stage.until_true("the other watches to come back", || {
            let (_, causes) = operator.get("/readyz");
            causes.lines().count() == 1 && causes.starts_with("scalingconstraints: ") && causes.contains("forbidden")
        });
        stage.client().patch(&old, json!({"spec": constraint(json!({"labels": {"age": "new"}}))["spec"]}))?;
        stage.create(json!({"kind": "Pod", "metadata": {"name": "web"}, "spec": pod_spec("5")}));
        stage.until_true("word of the broken watch", || reason() == "NotSynced");
        assert_eq!((stage.bought(), operator.get("/readyz").0, operator.leads()), (0, 503, true));
        Ok(())
    };
    chart::without_watching(&stage.plane, NAMESPACE, ("plimsoll.dev", "scalingconstraints"), meanwhile).unwrap();

    let node = stage.until("a node", || stage.nodes().pop());
    assert_eq!((&node["metadata"]["labels"]["age"], stage.bought()), (&json!("new"), 1));
    stage.until_true("a plan", || reason() == "Planned" && operator.get("/readyz").0 == 200);
}
