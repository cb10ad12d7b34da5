//! The input's nodes, before they are given a pool and a price.

use std::time::Duration;

use plimsoll_api::kind::Kind;
use plimsoll_api::node_labels::POOL_LABELS;
use plimsoll_api::quantity::Quantity;
use plimsoll_api::wire::meta::{DatedCondition, ResourceList};
use plimsoll_api::wire::{StringMap, Text, node as wire};
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::POOL_LABEL;

use crate::Objects;

/// A kubelet reports its first conditions as it registers, by a clock of its own.
const FIRST_REPORT: Duration = Duration::from_secs(15);

/// A node as the input has it.
#[derive(Debug, Clone)]
pub struct ObservedNode {
    pub name: Text,
    pub node: wire::Node,
    /// The pool that lists it by name.
    pub listed_in: Option<Text>,
}

impl ObservedNode {
    pub fn labels(&self) -> &StringMap {
        &self.node.metadata.labels
    }

    /// The names that its pool may go by. Our own label overrules the vendors'.
    pub fn pool_names(&self) -> impl Iterator<Item = &Text> {
        let labelled = POOL_LABELS.iter().filter_map(|key| self.labels().get(*key));
        let most = if self.labels().contains_key(POOL_LABEL) { 1 } else { usize::MAX };
        self.listed_in.iter().chain(labelled.chain(&self.node.metadata.annotations.machine_owner).take(most))
    }

    /// Whether it stands for Fargate or a virtual kubelet, which bill by the pod.
    pub fn is_virtual(&self) -> bool {
        self.has_label("type", "virtual-kubelet")
            || self.has_label("eks.amazonaws.com/compute-type", "fargate")
            || self.node.spec.taints.iter().any(|taint| taint.key == "virtual-kubelet.io/provider")
    }

    /// Whether it is in a system pool of AKS. Karpenter's surge nodes have the same mode, but may all go.
    pub fn is_in_system_pool(&self) -> bool {
        self.labels().get("kubernetes.azure.com/mode").is_some_and(|mode| mode.eq_ignore_ascii_case("system"))
            && !self.labels().contains_key("karpenter.sh/nodepool")
    }

    fn has_label(&self, key: &str, value: &str) -> bool {
        self.labels().get(key).is_some_and(|own| own == value)
    }

    /// Capacity less allocatable.
    pub fn reserved(&self) -> ResourceList {
        let wire::NodeStatus { capacity, allocatable, .. } = &self.node.status;
        let taken = |(resource, all): (_, Quantity)| Some((resource, all.checked_sub(allocatable.get(resource)?)?));
        capacity.iter().filter_map(taken).filter(|(_, quantity)| !quantity.is_zero()).collect()
    }

    pub fn is_ready(&self) -> bool {
        // A real node has an age, and one that has reported nothing yet is starting. A sketch of one has neither.
        self.readiness().map_or(self.node.metadata.creation_timestamp.is_none(), DatedCondition::is_true)
    }

    pub fn was_never_ready(&self) -> bool {
        let since = self.readiness().and_then(|condition| condition.last_transition_time);
        let times = since.zip(self.node.metadata.creation_timestamp);
        !self.is_ready() && times.is_some_and(|(since, created)| since.0 <= created.0 + FIRST_REPORT)
    }

    pub fn readiness(&self) -> Option<&DatedCondition> {
        self.node.status.conditions.iter().find(|condition| condition.r#type == "Ready")
    }
}

pub fn read(objects: &Objects) -> Result<Vec<ObservedNode>> {
    let mut nodes = Vec::new();
    for (object, mut node) in objects.parse_all::<wire::Node>(Kind::Node)? {
        if object.name.is_empty() {
            return Err(object.blame(Error::new("metadata.name is required")));
        }
        let status = &mut node.status;
        if status.allocatable.is_empty() {
            status.allocatable = status.capacity.clone();
        }
        status.capacity.fill_from(&status.allocatable);
        nodes.push(ObservedNode { name: object.name.clone(), node, listed_in: None });
    }
    Ok(nodes)
}
