//! What a kubelet does for pods: it starts them, reports them ready once their probes and gates allow, and ends them when they are deleted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::time::Time;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::meta::Condition;
use plimsoll_api::wire::start_up::{Container, StartUp};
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
    #[serde(skip)]
    start_up: StartUp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Starting {
    spec: StartUp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Text,
    start_time: Option<Time>,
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

    fn has(&self, condition: &str) -> bool {
        self.status.conditions.iter().any(|it| it.r#type == condition && it.is_true())
    }

    fn are_gates_open(&self) -> bool {
        self.start_up.readiness_gates.iter().all(|gate| self.has(&gate.condition_type))
    }

    fn needs_a_kubelet(&self) -> bool {
        let is_finished = ["Succeeded", "Failed"].contains(&&*self.status.phase);
        self.metadata.deletion_timestamp.is_some() || !(is_finished || (self.has("Ready") && self.are_gates_open()))
    }

    /// How long until its probes succeed.
    fn wait(&self, now: Time) -> Duration {
        self.start_up.delay().saturating_sub(now.0.since(self.status.start_time.unwrap_or(now).0))
    }

    async fn run(&self, api: &Api, now: Time) -> api::Result<()> {
        let (started, is_up) = (self.status.start_time.unwrap_or(now), self.wait(now).is_zero());
        let wanted = [("Initialized", true), ("ContainersReady", is_up), ("Ready", is_up && self.are_gates_open())];
        let is_news = |&(kind, holds): &(&str, bool)| self.status.phase != "Running" || self.has(kind) != holds;
        let condition = |(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
        let conditions: Vec<Value> = wanted.into_iter().filter(is_news).map(condition).collect();
        if conditions.is_empty() {
            return Ok(());
        }
        let container = |Container { name, image, .. }: &Container| {
            json!({"name": name, "image": image, "imageID": "", "ready": is_up, "started": true, "restartCount": 0,
                   "state": {"running": {"startedAt": started}}})
        };
        let status = json!({
            "phase": "Running",
            "startTime": started,
            "conditions": conditions,
            "containerStatuses": self.start_up.containers.iter().map(container).collect::<Vec<Value>>(),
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

    async fn serve(&self, api: &Api, now: Time) -> api::Result<()> {
        if self.metadata.deletion_timestamp.is_some() { self.end(api).await } else { self.run(api, now).await }
    }
}

/// Holds only the pods that wait for a virtual kubelet.
pub async fn mirror(api: Api) -> api::Result<Mirror<Pod>> {
    let digest = |text: &str| {
        let mut pod: Pod = api::parse(text)?;
        if !pod.spec.node_name.starts_with(PREFIX) {
            return Ok(None);
        }
        pod.start_up = api::parse::<Starting>(text)?.spec;
        Ok(pod.needs_a_kubelet().then_some(pod))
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
        let now = Time::now();
        let stage = |pod: &Pod| (pod.version(), pod.wait(now).is_zero());
        let unserved = waiting.iter().filter(|pod| !served.contains(&stage(pod)));
        if let Err(failure) = all(unserved.map(|pod| pod.serve(&api, now)).collect()).await {
            pause_after(failure).await;
            continue;
        }
        served = waiting.iter().map(|pod| stage(pod)).collect();
        let next_probe = waiting.iter().map(|pod| pod.wait(now)).filter(|wait| !wait.is_zero()).min();
        tokio::select! {
            () = tokio::time::sleep(next_probe.unwrap_or_default()), if next_probe.is_some() => {}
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
