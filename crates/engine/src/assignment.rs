//! Where a plan puts a pod.

use crate::model::{NodeId, PodId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Assignment {
    pub pod: PodId,
    pub node: Target,
}

/// A position in the cluster's nodes, or in the plan's awaited or new ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Existing(NodeId),
    Awaited(usize),
    New(usize),
}
