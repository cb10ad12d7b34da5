//! Services: the workloads whose pods stand in for each other.

use std::time::Duration;

use super::{Name, Portion};

/// One workload that is not a DaemonSet or a Job, such as a Deployment across its ReplicaSets.
///
/// Two pods are of one service if their namespaces and the service's `kind` and `name` are equal.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Service {
    pub kind: Name,
    pub name: Name,
    /// How many pods it wants. Absent, like the next two, if no object in the input says.
    pub replicas: Option<u32>,
    /// How many pods its own rollouts take down at once.
    pub max_unavailable: Option<Portion>,
    /// `minReadySeconds`: how long a pod must have been Ready to count as available.
    pub min_ready: Duration,
    /// It has pods of more than one template, and its controller is replacing the older ones.
    pub rolling_out: bool,
}
