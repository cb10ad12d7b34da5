//! Room that is kept for pods that do not exist. The scheduler knows nothing of it, and any node's will do.

use super::blockers::is_evicted;
use super::problem::Problem;
use crate::index::CPU_DIMENSION;
use crate::model::{Ids, NodeId, PodId, ScaleInMode, Terms};
use crate::plan::{Plan, Target};
use crate::rules::Rules;
use crate::scheduler::simulate;
use crate::snapshot::Snapshot;

/// Whether a pod only holds room, and no other pod's rules care where.
fn is_loose(snapshot: &Snapshot, pod: PodId) -> bool {
    let index = snapshot.index();
    index.pod(pod).stand_in.as_ref().is_some_and(|owner| owner.terms == Terms::BestEffort)
        && index.pod(pod).claims.is_empty()
        && snapshot.has_no_pod_rules(pod)
        && index.profile(pod).counted_by.is_empty()
}

/// Moves stand-ins to the nodes that are least likely to go. Step 0 spreads them out, where they would keep the emptiest.
pub(super) fn gather(plan: &mut Plan, start: &mut Snapshot) {
    let (index, input) = (start.index(), start.index().input);
    let placements = plan.assignments.iter().enumerate().filter_map(|(at, assignment)| match assignment.node {
        Target::Existing(node) if is_loose(start, assignment.pod) => Some((at, assignment.pod, node)),
        _ => None,
    });
    let placements: Vec<(usize, PodId, NodeId)> = placements.collect();
    if placements.is_empty() || !plan.preempted.is_empty() {
        return;
    }
    let mut gathered = start.fork();
    placements.iter().for_each(|&(_, pod, node)| gathered.unbind(pod, node));
    let mut nodes: Vec<NodeId> = input.cluster.nodes.ids().collect();
    let pool_sizes = input.pool_sizes();
    let can_shrink = |pool: usize| {
        let own = &input.constraint.pools[pool];
        own.scale_in.mode != ScaleInMode::Never && pool_sizes[pool] > own.min_nodes
    };
    nodes.sort_by_cached_key(|&node| {
        let (own, host) = (&input.cluster.nodes[node], gathered.host(node));
        let may_go = own.protection.is_none() && own.pool.is_some_and(can_shrink);
        let is_empty = !host.pods.iter().any(|&pod| is_evicted(index.pod(pod)));
        let free_share =
            host.free[CPU_DIMENSION] as f64 / index.machine_of_node(node).allocatable[CPU_DIMENSION].max(1) as f64;
        // Of empty nodes the roomiest come first, so that few are kept.
        (may_go, is_empty, if is_empty { -host.free[CPU_DIMENSION] } else { (1e6 * free_share) as i64 })
    });
    let pods: Vec<PodId> = placements.iter().map(|&(_, pod, _)| pod).collect();
    if let Some(homes) = first_fit(&mut gathered, &pods, &nodes) {
        placements.iter().zip(homes).for_each(|(&(at, ..), node)| plan.assignments[at].node = Target::Existing(node));
        start.commit(gathered);
    }
}

/// Whether the stand-ins still have room once the scheduler has placed `pods` as if theirs were free.
pub(super) fn survives(problem: &Problem, world: &Snapshot, pods: &[PodId], seed: u64) -> bool {
    let is_open = |node: NodeId| world.contains(node) && !world.is_sealed(node);
    let is_kept = |&&(pod, node): &&(PodId, NodeId)| {
        is_loose(world, pod) && is_open(node) && world.host(node).pods.contains(&pod)
    };
    let mut placements: Vec<_> = problem.assigned.iter().filter(is_kept).copied().collect();
    if placements.is_empty() || pods.is_empty() {
        return true;
    }
    let mut world = world.fork();
    placements.iter().for_each(|&(pod, node)| world.unbind(pod, node));
    simulate(&world, pods, seed).placed.into_iter().for_each(|(pod, node)| world.bind(pod, node));
    placements.retain(|&(pod, node)| first_fit(&mut world, &[pod], &[node]).is_none());
    let (ousted, nodes): (Vec<_>, Vec<_>) =
        (placements.iter().map(|placement| placement.0).collect(), world.nodes().map(|it| it.0).collect());
    first_fit(&mut world, &ousted, &nodes).is_some()
}

/// Binds each pod to the first node that takes it. Absent if one finds none.
fn first_fit(snapshot: &mut Snapshot, pods: &[PodId], nodes: &[NodeId]) -> Option<Vec<NodeId>> {
    let (index, mut homes) = (snapshot.index(), Vec::new());
    for alike in pods.chunk_by(|&a, &b| index.group_id(a) == index.group_id(b)) {
        let mut at = 0;
        for &pod in alike {
            at += nodes[at..].iter().position(|&node| snapshot.fits(pod, node))?;
            snapshot.bind(pod, nodes[at]);
            homes.push(nodes[at]);
        }
    }
    Some(homes)
}
