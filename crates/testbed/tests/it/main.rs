use std::net::TcpStream;
use std::time::Duration;

use plimsoll_testbed::{ApiError, ControlPlane, Result, wait_for};
use serde_json::json;

#[test]
fn a_daemon_set_gets_its_pod_scheduled_and_nothing_is_left_behind() -> Result<()> {
    let Some(mut plane) = ControlPlane::for_test() else { return Ok(()) };
    plane.start_scheduler(json!({}))?;
    plane.start_controllers(&["daemonset-controller"])?;
    let client = plane.client().clone();
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "only"}, "status": {"allocatable": {"pods": "1"}}});
    client.create(&node)?;
    let labels = json!({"app": "agent"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    client
        .create(&json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}))?;

    let pod = wait_for("a bound pod", Duration::from_secs(120), || {
        plane.check()?;
        Ok(client.list("/api/v1/pods?fieldSelector=spec.nodeName%3Donly")?.pop())
    })?;
    assert_eq!(pod["kind"], "Pod");
    assert_eq!(client.create(&node).unwrap_err().downcast::<ApiError>().map(|error| error.status).ok(), Some(409));

    let folder = plane.folder().to_owned();
    drop(plane);
    assert!(!folder.exists());
    assert!(TcpStream::connect(client.server().trim_start_matches("https://")).is_err());
    Ok(())
}
