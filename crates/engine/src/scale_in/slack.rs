//! The room that the scheduler cannot be counted on to use, because it packs less tightly than a plan.

use super::problem::{Problem, SHAPED};
use crate::amounts::Amounts;
use crate::index::{CPU_DIMENSION, MEMORY_DIMENSION, MachineId, PODS_DIMENSION};
use crate::tuning::{FLOCKING, SLACK_ON_NEW_NODES, SORTING_BY_SHAPE};

/// What is left unused on every node, in typical pods. With none, pods are taken to go exactly where they are sent.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Slack(pub f64);

impl Slack {
    /// What remains of the free room of a node of this machine.
    ///
    /// The scheduler hands each node much the same mix of pods. So once that mix has used up a node's CPU, its memory or
    /// its pod slots, the rest is stranded, however well some pods would fit it.
    pub fn usable(self, problem: &Problem, machine: MachineId, free: &Amounts) -> Amounts {
        let mut usable = Amounts::from_slice(free);
        if self == Self::default() {
            return usable;
        }
        let is_new = problem.index.machines[machine].offering.is_some();
        let (unused, mean) = (self.0 * if is_new { SLACK_ON_NEW_NODES } else { 1.0 }, problem.mean_pod(machine));
        let mut room = SHAPED.map(|at| free[at] as f64 - unused * problem.typical_pod[at]);
        if is_new {
            // Pods that request next to nothing barely lower a node's score, so they flock to a small, empty one.
            room[MEMORY_DIMENSION] -=
                problem.guards.unrequested_memory_of(self.0 * FLOCKING * free[PODS_DIMENSION] as f64);
        }
        for (at, other) in [(CPU_DIMENSION, MEMORY_DIMENSION), (MEMORY_DIMENSION, CPU_DIMENSION)] {
            // A few pods can be of any shape: they stray from the mix by two standard deviations.
            let with_luck = |pods: f64| pods + 2.0 * pods.sqrt();
            let by_shape = SORTING_BY_SHAPE * with_luck(room[other].max(0.0) / mean[other]);
            let by_slots = (free[PODS_DIMENSION] as f64 - unused).max(0.0);
            usable[at] = room[at].min(by_shape.min(by_slots) * mean[at]) as i64;
        }
        usable
    }
}
