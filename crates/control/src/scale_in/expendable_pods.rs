//! Expendable pods that have taken the room of a replacement. Evicted pods never preempt, so it was bought in vain.

use std::collections::HashSet;

use plimsoll_engine::model::{Controller, Name, Pod};

use crate::upcoming_nodes::UpcomingNodes;
use crate::view::View;

/// By namespace and owner, since an evicted pod comes back under another name.
#[derive(Debug, Clone, Default)]
pub(super) struct ExpendablePods(HashSet<(Name, Controller)>);

impl ExpendablePods {
    /// Remembers those on the replacements of a step that has failed, and returns the first.
    pub fn note<'a>(&mut self, view: &View<'a>, upcoming_nodes: &UpcomingNodes) -> Option<&'a Pod> {
        let nodes = upcoming_nodes.replacements().filter_map(|upcoming| upcoming.node());
        let pods = nodes.flat_map(|node| view.work(node)).map(|(_, pod)| pod);
        let found: Vec<&Pod> = pods.filter(|pod| owner(pod).is_some()).collect();
        self.0.extend(found.iter().filter_map(|pod| owner(pod)));
        found.first().copied()
    }

    pub fn forget_the_gone(&mut self, pods: &[Pod]) {
        if !self.0.is_empty() {
            self.0 = pods.iter().filter_map(owner).filter(|owner| self.0.contains(owner)).collect();
        }
    }

    pub fn are_waiting(&self, pods: &[Pod]) -> bool {
        !self.0.is_empty()
            && pods.iter().filter(|pod| pod.node.is_none()).filter_map(owner).any(|it| self.0.contains(&it))
    }
}

fn owner(pod: &Pod) -> Option<(Name, Controller)> {
    pod.controller.as_ref().filter(|_| pod.is_expendable()).map(|owner| (pod.namespace.clone(), owner.clone()))
}
