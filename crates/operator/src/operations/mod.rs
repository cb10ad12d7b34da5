//! Carries out the loop's actions.

mod nodes;
mod pods;
#[cfg(test)]
mod tests;

use std::mem::discriminant;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kube::{Client, Error};
use plimsoll_control::{Action, Answer, Event, Operation, Reply, Subject};
use plimsoll_engine::model::Name;
use plimsoll_objects::Objects;
use plimsoll_providers::{Binding, Provider};

use crate::api::{self, gate::Gate};
use crate::metrics::{API_ERROR, Metrics, PROVIDER_ERROR};
use crate::publish::events::Recorder;
use nodes::Edit;

/// How many operations of one sort are under way at once.
const AT_ONCE: usize = 16;
const RETRY: Duration = Duration::from_secs(1);

pub struct Hands<'a> {
    pub client: &'a Client,
    /// The client passes it already, but a provider may have connections of its own.
    pub gate: &'a Gate,
    /// What the actions were decided from.
    pub objects: &'a Objects,
    pub provider: Option<(&'a dyn Provider, &'a Binding)>,
    pub recorder: &'a Recorder,
    pub metrics: &'a Metrics,
}

pub fn is_providers(operation: &Operation) -> bool {
    matches!(operation, Operation::Resize { .. } | Operation::Delete { .. })
}

/// Takes our taints and our cordon off these nodes, and keeps trying. The caller sets the time limit.
pub async fn restore(client: &Client, nodes: Vec<Name>) {
    let restore = |node: Name| async move {
        let what = describe(&Operation::Restore { node: node.clone() });
        loop {
            match nodes::edit(client, &node, Edit::Restore).await.unwrap_or_else(|error| answer_to(&error)) {
                Answer::Done => return tracing::info!(operation = what, "The operator is stopping."),
                Answer::Refused(cause) => return tracing::warn!("{what} failed: {cause}"),
                Answer::NotNow | Answer::Unknown => tokio::time::sleep(RETRY).await,
            }
        }
    };
    let attempts: Vec<_> = nodes.into_iter().map(restore).collect();
    stream::iter(attempts).buffer_unordered(AT_ONCE).collect().await
}

impl Hands<'_> {
    /// Neighbours of one sort go together, and each such run ends before the next begins.
    pub async fn carry_out(&self, actions: &[Action]) -> Vec<Reply> {
        let mut replies = Vec::new();
        for run in actions.chunk_by(|a, b| discriminant(&a.operation) == discriminant(&b.operation)) {
            // A provider's operations read a size and then write it.
            let at_once = if is_providers(&run[0].operation) { 1 } else { AT_ONCE };
            let attempts: Vec<_> = run.iter().map(|action| self.attempt(action)).collect();
            let answered: Vec<_> = stream::iter(attempts).buffered(at_once).collect().await;
            replies.extend(answered.into_iter().flatten());
        }
        replies
    }

    async fn attempt(&self, Action { operation, reason }: &Action) -> Option<Reply> {
        if let Operation::Report { event, about } = operation {
            self.report(*event, about, reason);
            return None;
        }
        let answer = self.perform(operation).await.unwrap_or_else(|error| answer_to(&error));
        let what = describe(operation);
        match &answer {
            Answer::Done if matches!(operation, Operation::Nominate { .. } | Operation::Open { .. }) => {
                tracing::debug!(operation = what, "{reason}")
            }
            Answer::Done => {
                tracing::info!(operation = what, "{reason}");
                self.note_done(operation, reason);
            }
            Answer::NotNow => tracing::debug!("{what} has to wait"),
            Answer::Refused(_) | Answer::Unknown => {
                let cause =
                    if let Answer::Refused(cause) = &answer { cause } else { "it is not known what came of it" };
                tracing::warn!("{what} failed: {cause}");
                self.metrics.count_error(if is_providers(operation) { PROVIDER_ERROR } else { API_ERROR });
                self.metrics.count_failure(operation);
            }
        }
        Some(Reply { operation: operation.clone(), answer })
    }

    async fn perform(&self, operation: &Operation) -> Result<Answer, Error> {
        let Self { client, objects, .. } = self;
        let Some((provider, binding)) = self.provider else {
            return Ok(Answer::Refused("with no provider, the operator only advises".into()));
        };
        match operation {
            Operation::Delete { node: Some(node), .. } if pods::has_unseen(client, objects, node).await? => {
                Ok(Answer::NotNow)
            }
            Operation::Resize { .. } | Operation::Delete { .. } => {
                Ok(self.gate.pass(binding.perform(provider, operation)).await.unwrap_or(Answer::Unknown))
            }
            Operation::Mark { node } => nodes::edit(client, node, Edit::Mark).await,
            Operation::Cordon { node } => nodes::edit(client, node, Edit::Cordon).await,
            Operation::Restore { node } => nodes::edit(client, node, Edit::Restore).await,
            Operation::Open { node } => nodes::edit(client, node, Edit::Open).await,
            Operation::Evict { pod, node } => pods::evict(client, objects, pod, node).await,
            Operation::Nominate { pod, node } => pods::nominate(client, objects, pod, node.as_deref()).await,
            Operation::Report { .. } => Ok(Answer::Done),
        }
    }

    fn report(&self, event: Event, about: &Subject, reason: &str) {
        let name = format!("{event:?}");
        if event.is_warning() && !matches!(about, Subject::Pod(_)) {
            tracing::warn!(event = name, "{reason}");
        }
        self.metrics.count_event(event);
        self.recorder.record(self.objects, about, &name, event.is_warning(), reason.into());
    }

    /// The events are named as Cluster Autoscaler's.
    fn note_done(&self, operation: &Operation, reason: &str) {
        self.metrics.count_done(operation);
        let (name, about) = match operation {
            Operation::Resize { from, to, .. } if to > from => ("ScaledUpGroup", Subject::Cluster),
            Operation::Cordon { node } => ("ScaleDown", Subject::Node(node.clone())),
            Operation::Delete { node: Some(node), .. } => ("ScaleDownEmpty", Subject::Node(node.clone())),
            Operation::Delete { node: None, .. } => ("DeleteUnregistered", Subject::Cluster),
            Operation::Evict { pod, .. } => ("ScaleDown", Subject::Pod(pod.clone())),
            _ => return,
        };
        self.recorder.record(self.objects, &about, name, false, reason.into());
    }
}

fn answer_to(error: &Error) -> Answer {
    match error {
        Error::Api(status) if matches!(status.code, 409 | 429) => Answer::NotNow,
        // An eviction gets a 500 if the pod has several budgets.
        Error::Api(status) if status.code < 500 || status.message.contains("PodDisruptionBudget") => {
            Answer::Refused(status.message.clone())
        }
        _ => {
            tracing::warn!("a request failed: {}", api::root_cause(error));
            Answer::Unknown
        }
    }
}

fn describe(operation: &Operation) -> String {
    match operation {
        Operation::Resize { offering, from, to } => format!("resizing {offering} from {from} to {to}"),
        Operation::Delete { node: Some(node), .. } => format!("deleting node {node}"),
        Operation::Delete { offering, instance, .. } => format!("deleting machine {instance}, a {offering}"),
        Operation::Mark { node } => format!("marking node {node} for removal"),
        Operation::Cordon { node } => format!("cordoning node {node}"),
        Operation::Restore { node } => format!("restoring node {node}"),
        Operation::Open { node } => format!("opening node {node}"),
        Operation::Evict { pod, node } => format!("evicting {pod} from node {node}"),
        Operation::Nominate { pod, node: Some(node) } => format!("nominating {pod} to node {node}"),
        Operation::Nominate { pod, node: None } => format!("clearing the nomination of {pod}"),
        Operation::Report { event, .. } => format!("reporting {event:?}"),
    }
}
