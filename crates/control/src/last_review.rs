//! What the last review was made from, to tell the changes that call for another.
//!
//! The loop's own marks on nodes, and pods that become Ready, follow most other changes. Alone they change no plan.

use plimsoll_engine::model::{CANDIDATE_TAINT, Clocks, Cluster, Constraint, Feedback, Input};

/// A larger cluster is not worth the memory of a copy: something in it has always changed.
const MOST_PODS: usize = 5_000;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct LastReview {
    cluster: Cluster,
    constraint: Constraint,
    feedback: Feedback,
    /// As the review left them.
    clocks: Clocks,
}

impl LastReview {
    pub fn of(input: &Input, clocks: &Clocks) -> Option<Self> {
        let mut cluster = (input.cluster.pods.len() <= MOST_PODS).then(|| input.cluster.clone())?;
        cluster.nodes.iter_mut().for_each(|node| node.taints.retain(|taint| &*taint.key != CANDIDATE_TAINT));
        // Readiness shows in the nodes that the loop holds. Only a budget looks at that of single pods.
        for pod in &mut cluster.pods {
            pod.eviction.unready &= !cluster.budgets.is_empty();
            pod.eviction.ready_since = None;
        }
        let (constraint, feedback) = (input.constraint.clone(), input.feedback.clone());
        Some(Self { cluster, constraint, feedback, clocks: clocks.clone() })
    }
}
