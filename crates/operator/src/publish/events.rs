//! Kubernetes Events. They are sent in the background, and dropped if they cannot keep up.

use std::sync::Arc;

use plimsoll_api::kind::Kind;
use plimsoll_api::time::Time;
use plimsoll_cluster::Resource;
use plimsoll_control::Subject;
use plimsoll_objects::{Objects, store};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, Sender};
use tokio::task::JoinSet;

use super::Context;
use super::config_map::STATUS_NAME;
use crate::NAME;
use crate::metrics::Metrics;

const QUEUE: usize = 2000;
/// Kubernetes' limit, in bytes.
const MAX_MESSAGE: usize = 1024;

pub struct Recorder {
    /// Those about pods wait apart, so that a flood of them pushes out none about nodes or pools.
    about_pods: Sender<Value>,
    others: Sender<Value>,
    namespace: String,
    metrics: Arc<Metrics>,
    _senders: JoinSet<()>,
}

impl Recorder {
    pub fn start(context: &Context) -> Self {
        let mut senders = JoinSet::new();
        let [about_pods, others] = [(); 2].map(|()| {
            let (context, (queue, mut events)) = (context.clone(), mpsc::channel(QUEUE));
            senders.spawn(async move {
                while let Some(event) = events.recv().await {
                    send(&context, &event).await;
                }
            });
            queue
        });
        Self {
            about_pods,
            others,
            namespace: context.namespace.clone(),
            metrics: Arc::clone(&context.metrics),
            _senders: senders,
        }
    }

    pub fn record(&self, objects: &Objects, about: &Subject, reason: &str, is_warning: bool, mut message: String) {
        let (kind, namespace, name) = match about {
            Subject::Pod(pod) => ("Pod", &*pod.namespace, &*pod.name),
            Subject::Node(node) => ("Node", "", &**node),
            Subject::Cluster | Subject::Offering(_) => ("ConfigMap", &*self.namespace, STATUS_NAME),
        };
        let uid = Kind::find("v1", kind).and_then(|kind| objects.get(kind, namespace, name)).map(store::uid);
        super::truncate::shorten(&mut message, MAX_MESSAGE);
        let now = Time::now();
        let event = json!({
            "metadata": {
                "generateName": format!("{}-", name[..name.floor_char_boundary(50)].trim_end_matches('.')),
                "namespace": if namespace.is_empty() { "default" } else { namespace },
            },
            "involvedObject": {"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": NAME},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let queue = if matches!(about, Subject::Pod(_)) { &self.about_pods } else { &self.others };
        if queue.try_send(event).is_err() {
            self.metrics.events_dropped.inc();
        }
    }
}

async fn send(context: &Context, event: &Value) {
    let events =
        context.client.api(Resource::EVENTS).within(event["metadata"]["namespace"].as_str().unwrap_or_default());
    if let Err(error) = events.create(event).await {
        // The first says what is wrong, and the metric how often.
        if context.metrics.events_dropped.inc() == 0 {
            tracing::warn!("cannot record an event: {}", error.message());
        }
    }
}
