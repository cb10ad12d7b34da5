//! Empties a node. An eviction names the uid that was observed, so it cannot hit a namesake.

use plimsoll_api::kind::Kind;
use plimsoll_cluster::{Client, Error, Metadata, parse};
use plimsoll_control::{Answer, PodName};
use plimsoll_objects::{Objects, store};
use serde::Deserialize;
use serde_json::json;

use super::seen_on;

/// The pod gets its own grace period.
pub async fn evict(client: &Client, objects: &Objects, pod: &PodName, node: &str) -> Result<Answer, Error> {
    let Some(seen) = seen_on(objects, &pod.namespace, &pod.name, node) else { return Ok(Answer::Done) };
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": *pod.name, "namespace": *pod.namespace},
        "deleteOptions": {"preconditions": {"uid": store::uid(seen)}},
    });
    let pods = client.api(Kind::Pod).within(&pod.namespace);
    let Err(error) = pods.create_subresource(&pod.name, "eviction", &eviction).await else { return Ok(Answer::Done) };
    match error.status() {
        Some(404) => Ok(Answer::Done),
        // The pod is about to go with its namespace.
        Some(403) if error.message().contains("being terminated") => Ok(Answer::NotNow),
        // The pod has several budgets.
        Some(500) if error.message().contains("PodDisruptionBudget") => Ok(Answer::Refused(error.message().into())),
        _ => Err(error),
    }
}

/// Whether the node has a pod that the watch has not shown there yet, such as one bound just before the cordon.
pub async fn has_unseen(client: &Client, objects: &Objects, node: &str) -> Result<bool, Error> {
    #[derive(Deserialize)]
    struct Pod {
        metadata: Metadata,
    }
    let selector = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
    let pods = client.api(Kind::Pod).with_fields(selector).list(parse::<Pod>).await?;
    Ok(pods.iter().any(|Pod { metadata: Metadata { namespace, name, uid, .. } }| {
        seen_on(objects, namespace, name, node).is_none_or(|seen| store::uid(seen) != uid)
    }))
}
