//! Leaves out the pods that cannot matter to some others, so that checking a step takes time by the step.

use std::collections::HashSet;

use super::PlainCluster;
use super::rules::selects;
use crate::model::{NodeId, Pod, PodTerm};

impl PlainCluster<'_> {
    /// All the nodes, but only the pods on the given ones and those that some rule ties to one of `pods`.
    pub(super) fn around(&self, pods: &[&Pod], nodes: &[NodeId]) -> Self {
        let (mut seen, nodes) = (HashSet::new(), HashSet::<&NodeId>::from_iter(nodes));
        let distinct: Vec<&Pod> = pods.iter().copied().filter(|pod| seen.insert(likeness(pod))).collect();
        let is_tied = |other: &Pod| distinct.iter().any(|pod| self.minds(pod, other) || self.minds(other, pod));
        let mut verdicts = std::collections::HashMap::new();
        let mut near = self.clone();
        near.retain(|other, node| {
            nodes.contains(&node)
                || !other.claims.is_empty()
                || *verdicts.entry(likeness(other)).or_insert_with(|| is_tied(other))
        });
        near
    }

    /// Whether a rule or a wish of `pod`, or its service, takes any notice of `other`.
    fn minds(&self, pod: &Pod, other: &Pod) -> bool {
        let (rules, wishes) = (&pod.rules, &pod.rules.preferences);
        let mut terms = rules.affinity.iter().chain(&rules.anti_affinity).chain(wishes.pods.iter().map(|it| &it.term));
        let mut spreads = rules.spread.iter().chain(&wishes.spread);
        terms.any(|term: &PodTerm| selects(self, term, other))
            || pod.namespace == other.namespace
                && (service(pod).is_some() && service(pod) == service(other)
                    || spreads.any(|spread| spread.selector.matches(&other.labels)))
    }
}

/// Equal only for pods that mind, and are minded by, the same pods.
fn likeness(pod: &Pod) -> impl Eq + std::hash::Hash {
    (&pod.namespace, &pod.labels, std::sync::Arc::as_ptr(&pod.rules), service(pod))
}

pub(super) fn service(pod: &Pod) -> Option<(&str, &str, &str)> {
    pod.service.as_ref().map(|service| (&*pod.namespace, &*service.kind, &*service.name))
}
