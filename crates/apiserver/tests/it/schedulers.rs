use std::time::Duration;

use plimsoll_testbed::{Process, wait_for};
use serde_json::{Value, json};

use crate::support::{PODS, Sandbox, binaries};

/// They have their stock settings: protobuf, and a lease, which each can hold since each view has its own.
#[test]
fn two_schedulers_on_two_views_do_not_see_each_others_bindings() {
    let Some(binaries) = binaries() else { return };
    let sandbox = Sandbox::start();
    let views = [("one", "left", "right"), ("two", "right", "left")];
    let mut schedulers = views.map(|(view, cordoned, _)| {
        sandbox.server.fork(view).unwrap();
        let cordon = json!({"spec": {"unschedulable": true}});
        sandbox.client.call("PATCH", &format!("/views/{view}/api/v1/nodes/{cordoned}"), Some(&cordon)).unwrap();
        let flags = [format!("--kubeconfig={}", sandbox.kubeconfig(view).display()), "--secure-port=0".into()];
        let logs = sandbox.folder.path().join(format!("{view}-logs"));
        std::fs::create_dir(&logs).unwrap();
        Process::start(&binaries.scheduler, &flags, &logs).unwrap()
    });
    let mut await_value = |path: &str, pointer: &str| -> Value {
        wait_for(path, Duration::from_mins(3), || {
            schedulers.iter_mut().try_for_each(Process::check)?;
            Ok(sandbox.client.get(path)?.pointer(pointer).cloned())
        })
        .unwrap()
    };
    for (view, _, open) in views {
        assert_eq!(await_value(&format!("/views/{view}{PODS}/web"), "/spec/nodeName"), open);
    }
    assert_eq!(sandbox.client.get(&format!("{PODS}/web")).unwrap()["spec"]["nodeName"], Value::Null);

    // It fits `right` only if the other view's `web` is not there.
    let spec = json!({"nodeSelector": {"rack": "2"}, "containers": [{"resources": {"requests": {"cpu": "1500m"}}}]});
    let uncordon = json!({"spec": {"unschedulable": false}});
    sandbox.client.call("PATCH", "/views/two/api/v1/nodes/right", Some(&uncordon)).unwrap();
    for (view, ..) in views {
        let big = json!({"metadata": {"name": "big"}, "spec": spec});
        sandbox.client.call("POST", &format!("/views/{view}{PODS}"), Some(&big)).unwrap();
    }
    assert_eq!(await_value(&format!("/views/two{PODS}/big"), "/spec/nodeName"), "right");
    let events = "/views/one/api/v1/events?fieldSelector=reason%3DFailedScheduling";
    assert!(await_value(events, "/items/0/message").as_str().unwrap().contains("1 Insufficient cpu"));
}
