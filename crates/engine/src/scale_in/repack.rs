//! Finds the pods of some nodes a new home: in the room that there is, and then on nodes bought for them.

use std::cmp::Reverse;

use super::drain::{Drain, Drained};
use super::layout::Layout;
use super::problem::Problem;
use super::purchase;
use super::room::Room;
use crate::index::{CPU_DIMENSION, MEMORY_DIMENSION, PODS_DIMENSION, ZoneId};
use crate::model::{Money, NodeId, PodId};
use crate::removal::Blocker;
use crate::tuning::STEPS_PER_MOVE;
use crate::work::Work;

/// Where evicted pods may be sent.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reach {
    pub zones: Zones,
    /// The most that new nodes may cost.
    pub spend: Money,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Zones {
    /// Each pod stays in its zone, which keeps every rule between zones as it is.
    Own,
    Any,
}

/// Why nodes could not be emptied.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum RepackError {
    /// No node was found for the pod. Why not is worked out only for an explanation.
    Homeless(PodId),
    Blocked(Blocker),
}

impl From<Blocker> for RepackError {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(blocker)
    }
}

/// Empties the nodes on a fork. They must be closed in `room`, which the caller then commits or reverts.
pub(super) fn repack<'a>(
    (problem, layout): (&Problem<'a>, &Layout<'a>),
    nodes: &[NodeId],
    reach: Reach,
    (room, work): (&mut Room, &Work),
) -> Result<Drained<'a>, RepackError> {
    let mut waiting: Vec<PodId> = nodes.iter().flat_map(|&node| layout.movers(problem, node)).collect();
    largest_first(problem, &mut waiting);
    work.spend(STEPS_PER_MOVE * (nodes.len() + waiting.len() / 8));
    let mut drain = Drain::begin(problem, layout, nodes)?;
    let bill = drain.layout.bill;

    fill(&mut drain, &mut waiting, reach, (room, work))?;
    while let Some(&largest) = waiting.first() {
        let left = reach.spend - (drain.layout.bill - bill);
        let could_pay = problem.offers.worth(&problem.demand(&waiting)) < left.0 as f64;
        if !(could_pay && purchase::buy_for(&mut drain, &mut waiting, Reach { spend: left, ..reach }, (room, work))) {
            return Err(RepackError::Homeless(largest));
        }
        // Only a spread or an affinity can come to allow what it refused.
        let can_be_unblocked = |pod: PodId| problem.index.profile(pod).can_be_unblocked();
        waiting.retain(|&pod| !(can_be_unblocked(pod) && place(&mut drain, pod, reach, (room, work))));
    }
    while let Some(minimum) = drain.unmet_minimum() {
        let left = reach.spend - (drain.layout.bill - bill);
        let node = purchase::buy_for_minimum(&mut drain, left).ok_or(minimum)?;
        room.add(problem, &drain.layout, node);
    }
    Ok(drain.finish()?)
}

pub(super) fn largest_first(problem: &Problem, pods: &mut [PodId]) {
    let index = problem.index;
    pods.sort_by_cached_key(|&pod| {
        let (need, [cpu, memory]) = (problem.need(pod), problem.typical_pod);
        let devices = (PODS_DIMENSION + 1..index.resources).filter(|&at| index.is_device(at) && need[at] > 0).count();
        let bulk = need[CPU_DIMENSION] as f64 / cpu + need[MEMORY_DIMENSION] as f64 / memory;
        (Reverse((devices, bulk.to_bits())), index.group_id(pod), pod)
    });
}

/// Moves what fits the room that there is. Gives up as soon as the others are known to cost more than may be spent.
pub(super) fn fill(
    drain: &mut Drain,
    waiting: &mut Vec<PodId>,
    reach: Reach,
    (room, work): (&mut Room, &Work),
) -> Result<(), RepackError> {
    let problem = drain.problem;
    let can_be_unblocked = |pod: PodId| problem.index.profile(pod).can_be_unblocked();
    let (mut left, mut least_cost) = (Vec::new(), 0.0);
    for &pod in waiting.iter() {
        if !place(drain, pod, reach, (room, work)) {
            left.push(pod);
            least_cost += if can_be_unblocked(pod) { 0.0 } else { problem.offers.worth(&problem.need(pod)).max(1.0) };
            if least_cost > reach.spend.0 as f64 {
                return Err(RepackError::Homeless(left[0]));
            }
        }
    }
    while left.len() < waiting.len() {
        waiting.clone_from(&left);
        left.retain(|&pod| !(can_be_unblocked(pod) && place(drain, pod, reach, (room, work))));
    }
    Ok(())
}

fn place(drain: &mut Drain, pod: PodId, reach: Reach, (room, work): (&mut Room, &Work)) -> bool {
    let problem = drain.problem;
    let home = problem.index.machine_of_node(problem.source(pod)).zone;
    let others = (0..problem.index.zones).map(ZoneId::new).filter(|&zone| zone != home && reach.zones == Zones::Any);
    [home].into_iter().chain(others).any(|zone| {
        room.place(problem, (pod, zone), work, |nodes| {
            drain.move_to_first(pod, nodes).inspect(|_| work.spend(STEPS_PER_MOVE))
        })
    })
}
