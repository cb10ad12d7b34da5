//! What a kubelet does for pods: it reports them ready, and ends them when they are deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_formats::time::Time;
use plimsoll_formats::wire::Text;
use plimsoll_formats::wire::meta::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use super::nodes::VirtualNode;
use super::{PAUSE, PREFIX, all, pause_after};
use crate::api::{self, Api, Metadata};
use crate::mirror::Mirror;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Text,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: Text,
    image: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Text,
    conditions: Vec<Condition>,
}

impl PartialEq for Pod {
    fn eq(&self, other: &Self) -> bool {
        self.version() == other.version()
    }
}

impl Pod {
    fn version(&self) -> (Text, Text) {
        (self.metadata.uid.clone(), self.metadata.resource_version.clone())
    }

    fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.metadata.namespace, self.metadata.name)
    }

    fn needs_a_kubelet(&self) -> bool {
        let is_ready = self.status.conditions.iter().any(|it| it.r#type == "Ready" && it.is_true());
        let is_finished = ["Succeeded", "Failed"].contains(&&*self.status.phase);
        self.metadata.deletion_timestamp.is_some() || !(is_ready || is_finished)
    }

    async fn start(&self, api: &Api) -> api::Result<()> {
        let now = Time::now();
        let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
        let container = |Container { name, image }: &Container| {
            json!({"name": name, "image": image, "imageID": "", "ready": true, "started": true, "restartCount": 0,
                   "state": {"running": {"startedAt": now}}})
        };
        let status = json!({
            "phase": "Running",
            "startTime": now,
            "conditions": (["Initialized", "ContainersReady", "Ready"].map(condition)),
            "containerStatuses": self.spec.containers.iter().map(container).collect::<Vec<Value>>(),
        });
        let patch = json!({"metadata": {"resourceVersion": self.metadata.resource_version}, "status": status});
        let outcome = api.patch(&format!("{}/status", self.path()), api::STRATEGIC, &patch).await;
        // A pod that has changed meanwhile comes round again.
        api::unless(409, api::unless(404, outcome)).map(drop)
    }

    async fn end(&self, api: &Api) -> api::Result<()> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.metadata.uid}});
        api::unless(409, api.delete(&self.path(), Some(&options)).await).map(drop)
    }

    async fn serve(&self, api: &Api) -> api::Result<()> {
        if self.metadata.deletion_timestamp.is_some() { self.end(api).await } else { self.start(api).await }
    }
}

/// Holds only the pods that wait for a virtual kubelet.
pub async fn mirror(api: Api) -> api::Result<Mirror<Pod>> {
    let digest = |text: &str| {
        let pod: Pod = api::parse(text)?;
        Ok((pod.spec.node_name.starts_with(PREFIX) && pod.needs_a_kubelet()).then_some(pod))
    };
    Mirror::start(api, format!("/api/v1/pods?fieldSelector={}", api::escaped("spec.nodeName!=")), digest).await
}

pub async fn tend(api: Api, pods: Mirror<Pod>, nodes: Arc<Mirror<VirtualNode>>) {
    let (mut pod_changes, mut node_changes) = (pods.subscribe(), nodes.subscribe());
    let mut served = BTreeSet::new();
    loop {
        let (waiting, own) = (pod_changes.borrow_and_update().clone(), node_changes.borrow_and_update().clone());
        let is_ours = |pod: &&Arc<Pod>| own.contains_key(&(Text::default(), pod.spec.node_name.clone()));
        let waiting: Vec<_> = waiting.values().filter(is_ours).collect();
        let unserved = waiting.iter().filter(|pod| !served.contains(&pod.version()));
        if let Err(failure) = all(unserved.map(|pod| pod.serve(&api)).collect()).await {
            pause_after(failure).await;
            continue;
        }
        served = waiting.iter().map(|pod| pod.version()).collect();
        tokio::select! {
            _ = pod_changes.changed() => {}
            _ = node_changes.changed() => {}
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Pods die with their machine. Kubernetes would take a minute to notice.
pub async fn remove_all_on(api: &Api, node: &str) -> api::Result<()> {
    let mut pods: Vec<Pod> = Vec::new();
    let path = format!("/api/v1/pods?fieldSelector={}", api::escaped(&format!("spec.nodeName={node}")));
    api.list(&path, |text| api::parse(text).map(|pod| pods.push(pod))).await?;
    all(pods.iter().map(|pod| pod.end(api)).collect()).await
}
