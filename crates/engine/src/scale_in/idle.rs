//! `WhenIdle`: release one node that has run no real work for the whole hold.

use std::cmp::Reverse;

use super::blockers::Destinations;
use super::glean::Gleaner;
use super::ground::{Ground, is_pending};
use super::rehearse::rehearse;
use super::walk::Walk;
use crate::index::PodId;
use crate::model::{Clocks, ScaleInMode, Timestamp};
use crate::options::Placement;
use crate::removal::Blocker;
use crate::snapshot::NodeId;

/// So many nodes are tried for one release, should the baseline pods of the first find no room.
const MOST_TRIES: usize = 50;

/// Returns a walk of one step if a node is released, and since when that node has been idle.
///
/// Every other node of a `WhenIdle` pool is given its blockers, and the idle ones their clocks.
pub(super) fn release<'a>(ground: &mut Ground<'a>, clocks: &mut Clocks) -> Option<(Walk<'a>, Option<Timestamp>)> {
    let input = ground.index.input;
    let name = |node: NodeId| &input.cluster.nodes[node].name;
    let idle = idle_nodes(ground);
    if idle.is_empty() {
        return None;
    }
    let homeless = youngest_homeless(ground);
    let since = |node: NodeId| input.clocks.as_ref().map(|old| *old.0.get(name(node)).unwrap_or(&input.now));
    for &node in &idle {
        let hold = ground.policy(node).hold;
        let is_young = |&pod: &PodId| input.cluster.pods[pod].created.is_none_or(|at| input.now.since(at) < hold);
        let ripe = since(node).map(|since| since + hold).filter(|&until| input.now < until);
        ground.blockers[node].extend(homeless.filter(is_young).map(|pod| Blocker::WorkIsWaiting { pod }));
        ground.blockers[node].extend(ripe.map(|until| Blocker::Holding { until }));
    }

    let mut line: Vec<NodeId> = idle.iter().copied().filter(|&node| ground.is_candidate(node)).collect();
    line.sort_by_key(|&node| (ground.loads[node].evictions(), Reverse(input.cluster.nodes[node].created), name(node)));
    let mut released = None;
    for (tries, node) in line.into_iter().enumerate() {
        match if released.is_none() && tries < MOST_TRIES { remove(ground, node) } else { Err(Blocker::NextInLine) } {
            Ok(walk) => released = Some((node, walk)),
            Err(blocker) => ground.blockers[node].push(blocker),
        }
    }
    for &node in &idle {
        let restarts = released.as_ref().is_some_and(|&(gone, _)| gone != node);
        clocks.0.insert(name(node).clone(), since(node).filter(|_| !restarts).unwrap_or(input.now));
    }
    released.map(|(node, walk)| (walk, since(node)))
}

/// The nodes of `WhenIdle` pools that run no real work and have none coming. The busy ones are marked so.
pub(super) fn idle_nodes(ground: &mut Ground) -> Vec<NodeId> {
    let input = ground.index.input;
    let mut idle = Vec::new();
    for (node, pool) in input.cluster.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.pool?))) {
        if input.constraint.pools[pool].scale_in.mode != ScaleInMode::WhenIdle {
            continue;
        }
        let load = &ground.loads[node];
        let live = load.movers.iter().chain(&load.expendable).copied();
        let work: Vec<PodId> = live.filter(|&pod| !input.cluster.pods[pod].eviction.baseline).collect();
        if !work.is_empty() {
            ground.blockers[node].insert(0, Blocker::Busy { pods: work });
        } else if !ground.blockers[node].iter().any(|blocker| matches!(blocker, Blocker::Awaited { .. })) {
            idle.push(node);
        }
    }
    idle
}

/// Of the pending workload pods with no node in view, one of unknown age or else the youngest.
fn youngest_homeless(ground: &Ground) -> Option<PodId> {
    let (pods, destinations) = (&ground.index.input.cluster.pods, Destinations::new(ground.index));
    let is_homeless =
        |&pod: &PodId| is_pending(&pods[pod]) && !pods[pod].eviction.baseline && destinations.of(&pods[pod]).is_empty();
    (0..pods.len()).filter(is_homeless).min_by_key(|&pod| pods[pod].created.map(Reverse))
}

fn remove<'a>(ground: &Ground<'a>, node: NodeId) -> Result<Walk<'a>, Blocker> {
    let mut walk = Walk::new(ground);
    Gleaner::new(ground, &walk).remove(ground, &mut walk, node)?;
    if ground.options.placement == Placement::Scheduler {
        walk = Some(rehearse(ground, &walk)).filter(|walk| !walk.stages.is_empty()).ok_or(Blocker::NeedsSteering)?;
    }
    walk.arrivals(ground).map_err(|refused| Blocker::RuleBreaks { pod: refused[0].0, refusal: None })?;
    Ok(walk)
}
