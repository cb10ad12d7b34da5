//! Steers a pending pod to a node. The patch names the uid that was observed, so it cannot hit a namesake.

use plimsoll_api::kind::Kind;
use plimsoll_cluster::{Client, Error, PatchType};
use plimsoll_control::{Answer, PodName};
use plimsoll_objects::{Objects, store};
use serde_json::json;

use super::seen_on;

pub async fn nominate(client: &Client, objects: &Objects, pod: &PodName, node: Option<&str>) -> Result<Answer, Error> {
    let moot = if node.is_some() { Answer::NotNow } else { Answer::Done };
    let Some(seen) = seen_on(objects, &pod.namespace, &pod.name, "") else { return Ok(moot) };
    // A test for null passes where the field is absent.
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": store::uid(seen)},
        {"op": "test", "path": "/spec/nodeName", "value": null},
        {"op": "add", "path": "/status/nominatedNodeName", "value": node.unwrap_or_default()},
    ]);
    let pods = client.api(Kind::Pod).within(&pod.namespace);
    match pods.patch_subresource(&pod.name, "status", PatchType::Json, &patch).await {
        Err(error) if matches!(error.status(), Some(404 | 422)) => Ok(moot),
        outcome => outcome.map(|()| Answer::Done),
    }
}
