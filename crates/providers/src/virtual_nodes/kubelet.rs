//! What a kubelet does for pods: it starts them, reports them ready once their probes and gates allow, and ends them when they are deleted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::kind::Kind;
use plimsoll_api::time::Time;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::meta::Condition;
use plimsoll_api::wire::start_up::{Container, StartUp};
use plimsoll_cluster::{Api, Client, Metadata, PatchType, Reflector, Result, ignoring, parse};
use serde::Deserialize;
use serde_json::{Value, json};

use super::nodes::VirtualNode;
use super::{PAUSE, PREFIX, all, pause_after};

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

    fn api(&self, client: &Client) -> Api {
        client.api(Kind::Pod).within(&self.metadata.namespace)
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

    async fn run(&self, client: &Client, now: Time) -> Result<()> {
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
        let outcome =
            self.api(client).patch_subresource(&self.metadata.name, "status", PatchType::Strategic, &patch).await;
        // A pod that has changed meanwhile comes round again.
        ignoring(409, ignoring(404, outcome)).map(drop)
    }

    async fn end(&self, client: &Client) -> Result<()> {
        ignoring(409, self.api(client).delete_now(&self.metadata.name, &self.metadata.uid).await).map(drop)
    }

    async fn serve(&self, client: &Client, now: Time) -> Result<()> {
        if self.metadata.deletion_timestamp.is_some() { self.end(client).await } else { self.run(client, now).await }
    }
}

/// Holds only the pods that wait for a virtual kubelet.
pub async fn watch(client: &Client) -> Result<Reflector<Pod>> {
    let read = |text: &str| {
        let mut pod: Pod = parse(text)?;
        if !pod.spec.node_name.starts_with(PREFIX) {
            return Ok(None);
        }
        pod.start_up = parse::<Starting>(text)?.spec;
        Ok(pod.needs_a_kubelet().then_some(pod))
    };
    Reflector::start(client.api(Kind::Pod).with_fields("spec.nodeName!="), read).await
}

pub async fn run(client: Client, mut pods: Reflector<Pod>, mut nodes: Reflector<VirtualNode>) {
    let mut served = BTreeSet::new();
    loop {
        let (own, waiting) = (nodes.synced().await, pods.synced().await);
        let is_ours = |pod: &&Arc<Pod>| own.contains_key(&(Text::default(), pod.spec.node_name.clone()));
        let waiting: Vec<_> = waiting.values().filter(is_ours).collect();
        let now = Time::now();
        let stage = |pod: &Pod| (pod.version(), pod.wait(now).is_zero());
        let unserved = waiting.iter().filter(|pod| !served.contains(&stage(pod)));
        if let Err(error) = all(unserved.map(|pod| pod.serve(&client, now)).collect()).await {
            pause_after(error).await;
            continue;
        }
        served = waiting.iter().map(|pod| stage(pod)).collect();
        let next_probe = waiting.iter().map(|pod| pod.wait(now)).filter(|wait| !wait.is_zero()).min();
        tokio::select! {
            () = tokio::time::sleep(next_probe.unwrap_or_default()), if next_probe.is_some() => {}
            () = pods.changed() => {}
            () = nodes.changed() => {}
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Pods die with their machine. Kubernetes would take a minute to notice.
pub async fn remove_all_on(client: &Client, node: &str) -> Result<()> {
    let pods = client.api(Kind::Pod).with_fields(format!("spec.nodeName={node}")).list(parse::<Pod>).await?;
    all(pods.iter().map(|pod| pod.end(client)).collect()).await
}
