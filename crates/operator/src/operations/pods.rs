//! Evictions and nominations. Each names the uid that was observed, so it cannot hit a namesake.

use kube::{Client, Error};
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::workload::PodOutline;
use plimsoll_control::{Answer, PodName};
use plimsoll_objects::{Object, Objects, store};
use serde_json::json;

use crate::api::{self, Resource};

fn path(pod: &PodName, subresource: &str) -> String {
    format!("{}/{subresource}", Resource::from(Kind::Pod).path_of(&pod.namespace, &pod.name))
}

fn seen_on<'a>(objects: &'a Objects, namespace: &str, name: &str, node: &str) -> Option<&'a Object> {
    let is_there = |pod: &&Object| pod.parse::<PodOutline>().is_ok_and(|pod| pod.spec.node_name == node);
    objects.get(Kind::Pod, namespace, name).filter(is_there)
}

/// The pod gets its own grace period.
pub async fn evict(client: &Client, objects: &Objects, pod: &PodName, node: &str) -> Result<Answer, Error> {
    let Some(seen) = seen_on(objects, &pod.namespace, &pod.name, node) else { return Ok(Answer::Done) };
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": *pod.name, "namespace": *pod.namespace},
        "deleteOptions": {"preconditions": {"uid": store::uid(seen)}},
    });
    match api::post(client, &path(pod, "eviction"), &eviction).await {
        Err(error) if api::status(&error) == Some(404) => Ok(Answer::Done),
        // The pod is about to go with its namespace.
        Err(Error::Api(status)) if status.code == 403 && status.message.contains("being terminated") => {
            Ok(Answer::NotNow)
        }
        outcome => outcome.map(|_| Answer::Done),
    }
}

pub async fn nominate(client: &Client, objects: &Objects, pod: &PodName, node: Option<&str>) -> Result<Answer, Error> {
    let moot = if node.is_some() { Answer::NotNow } else { Answer::Done };
    let Some(seen) = seen_on(objects, &pod.namespace, &pod.name, "") else { return Ok(moot) };
    // A test for null passes where the field is absent.
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": store::uid(seen)},
        {"op": "test", "path": "/spec/nodeName", "value": null},
        {"op": "add", "path": "/status/nominatedNodeName", "value": node.unwrap_or_default()},
    ]);
    match api::patch(client, &path(pod, "status"), &patch).await {
        Err(error) if matches!(api::status(&error), Some(404 | 422)) => Ok(moot),
        outcome => outcome.map(|_| Answer::Done),
    }
}

/// Whether the node has a pod that the watch has not shown there yet, such as one bound just before the cordon.
pub async fn has_unseen(client: &Client, objects: &Objects, node: &str) -> Result<bool, Error> {
    let selector = api::escaped(&format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"));
    let list = api::get(client, &format!("{}?fieldSelector={selector}", Resource::from(Kind::Pod).path(""))).await?;
    let pods = list.as_ref().and_then(|list| list["items"].as_array()).into_iter().flatten();
    Ok(pods.map(|pod| &pod["metadata"]).any(|metadata| {
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        seen_on(objects, text("namespace"), text("name"), node).is_none_or(|seen| store::uid(seen) != text("uid"))
    }))
}
