//! Measured memory: a pod needs the larger of its request and its use.

use index_vec::IndexVec;

use crate::index::{Index, MEMORY_DIMENSION};
use crate::model::{Ids, NodeId, PodId, Safeguard};
use crate::snapshot::Snapshot;

pub(super) struct MeasuredMemory {
    /// For each pod, what it uses beyond its request. Empty if none does.
    unrequested: IndexVec<PodId, i64>,
    /// How many pods use any, and how much they use between them.
    outgrown: f64,
    total: f64,
}

impl MeasuredMemory {
    pub fn new(index: &Index) -> Self {
        let input = index.input;
        let mut unrequested = IndexVec::new();
        for (id, pod) in input.cluster.pods.iter_enumerated() {
            let (Some(used), Some(home)) = (pod.eviction.memory_in_use, index.home(id)) else { continue };
            let beyond = used.saturating_sub(index.group(id).requests[MEMORY_DIMENSION]);
            if beyond > 0 && input.safeguards(&input.cluster.nodes[home]).has(Safeguard::MeasuredMemory) {
                unrequested.resize(input.cluster.pods.len(), 0);
                unrequested[id] = beyond;
            }
        }
        let outgrown = unrequested.iter().filter(|&&beyond| beyond > 0).count() as f64;
        Self { outgrown, total: unrequested.iter().map(|&beyond| beyond as f64).sum(), unrequested }
    }

    pub fn unrequested_of(&self, pods: f64) -> f64 {
        self.total * (pods / self.outgrown.max(1.0)).clamp(0.0, 1.0)
    }

    pub fn unrequested(&self, pod: PodId) -> i64 {
        self.unrequested.get(pod).copied().unwrap_or(0)
    }

    pub fn unrequested_on(&self, snapshot: &Snapshot, node: NodeId) -> i64 {
        if self.unrequested.is_empty() {
            return 0;
        }
        snapshot.host(node).pods.iter().map(|&pod| self.unrequested(pod)).fold(0, i64::saturating_add)
    }

    pub fn overfills(&self, snapshot: &Snapshot, pod: PodId, node: NodeId) -> bool {
        if self.unrequested.is_empty() {
            return false;
        }
        let (host, requested) = (snapshot.host(node), snapshot.index().group(pod).requests[MEMORY_DIMENSION]);
        let arriving = if host.pods.contains(&pod) { 0 } else { requested.saturating_add(self.unrequested(pod)) };
        self.unrequested_on(snapshot, node).saturating_add(arriving) > host.free[MEMORY_DIMENSION]
    }
}

/// Whether the node's pods use more than it has. A pod that was not measured is taken to use its request.
pub(super) fn is_exhausted(snapshot: &Snapshot, node: NodeId) -> bool {
    let index = snapshot.index();
    let used =
        |&pod: &PodId| index.pod(pod).eviction.memory_in_use.unwrap_or(index.group(pod).requests[MEMORY_DIMENSION]);
    snapshot.host(node).pods.iter().map(used).fold(0, i64::saturating_add)
        > snapshot.machine(node).allocatable[MEMORY_DIMENSION]
}
