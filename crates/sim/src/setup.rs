//! All that a run depends on.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_control::{ServiceName, Settings};
use plimsoll_engine::lifecycle::once_started;
use plimsoll_engine::model::{Feedback, Input, Name, Pod, Role};

use crate::faults::Episode;

#[derive(Debug, Clone)]
pub struct Setup {
    /// The id of the cluster, and of its pool.
    pub id: Name,
    pub pool: Name,
    /// The cluster at the start, which is `now`, without the pods of `tasks`.
    pub input: Input,
    pub tasks: Vec<Task>,
    pub settings: Settings,
    pub timings: Timings,
    /// How much longer than others the pods of these services take to become Ready.
    pub start_delays: BTreeMap<ServiceName, Duration>,
    pub episodes: Vec<Episode>,
    /// For the scheduler's ties, and for the chances within an episode.
    pub seed: u64,
}

/// A pod that is wanted for a time. If it has a controller, it is made again whenever it is evicted or lost.
#[derive(Debug, Clone)]
pub struct Task {
    /// If it has a node, it runs there from the start.
    pub pod: Pod,
    pub arrival: Duration,
    pub end: End,
    /// When its owner annotates it as not safe to evict.
    pub protected_at: Option<Duration>,
    /// It comes from the trace, and not from the cluster that the trace is run on.
    pub is_traced: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Never,
    /// This long after the start of the run, whether or not it has had a node.
    At(Duration),
    /// Once it has had a node for this long in all.
    AfterRunning(Duration),
}

impl Task {
    pub fn new(pod: Pod, arrival: Duration, end: End) -> Self {
        Self { pod, arrival, end, protected_at: None, is_traced: true }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timings {
    /// From an order to a Ready node. The Node appears after two thirds of it.
    pub boot: Duration,
    /// From a deletion to the end of the machine and of its bill.
    pub shutdown: Duration,
    /// From binding to Ready.
    pub pod_start: Duration,
    /// From an eviction until the pod has gone.
    pub grace: Duration,
}

impl Default for Timings {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { boot: seconds(90), shutdown: seconds(30), pod_start: seconds(10), grace: seconds(30) }
    }
}

impl Setup {
    /// A run with no faults. The workload that `input` has already is kept up throughout.
    pub fn new(mut input: Input, mut tasks: Vec<Task>) -> Self {
        let started = input.cluster.nodes.iter().map(|node| once_started(&input, node).unwrap_or_else(|| node.clone()));
        input.cluster.nodes = started.collect();
        input.feedback = Feedback::default();
        input.cluster.pods.retain(|pod| !pod.terminating && (pod.role == Role::Workload || pod.node.is_some()));
        let standing = input.cluster.pods.extract_if(.., |pod| pod.role == Role::Workload);
        tasks.extend(standing.map(|pod| Task { is_traced: false, ..Task::new(pod, Duration::ZERO, End::Never) }));
        Self {
            id: Name::default(),
            pool: Name::default(),
            input,
            tasks,
            settings: Settings::default(),
            timings: Timings::default(),
            start_delays: BTreeMap::new(),
            episodes: Vec::new(),
            seed: 0,
        }
    }

    /// When the last task would end if none ever waited.
    pub fn span(&self) -> Duration {
        let last = |task: &Task| match task.end {
            End::Never => task.arrival,
            End::At(end) => end,
            End::AfterRunning(length) => task.arrival + length,
        };
        self.tasks.iter().map(last).max().unwrap_or_default()
    }
}
