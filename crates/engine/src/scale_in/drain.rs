//! Plays a drain as it will happen: nodes cordoned, and one pod at a time evicted and placed.

use super::ground::Ground;
use super::walk::Stage;
use crate::index::PodId;
use crate::removal::Blocker;
use crate::snapshot::{NodeId, Snapshot};

/// Adds the stage's nodes, cordons those that go, and evicts their expendable pods.
pub(super) fn begin(ground: &Ground, snapshot: &mut Snapshot, stage: &Stage) {
    for &machine in &stage.bought {
        snapshot.add_node(machine);
    }
    for &node in &stage.removed {
        for &pod in &ground.loads[node].expendable {
            snapshot.unbind(pod, node);
        }
        snapshot.cordon(node);
    }
}

/// Makes the moves in an order that the rules allow, and returns them in it.
///
/// The moves were planned with all the pods evicted at once. Where that matters, a pod is sent to another of their
/// nodes: two replicas cannot trade zones one at a time, but each can take the other's seat.
pub(super) fn pod_by_pod(
    ground: &Ground,
    snapshot: &mut Snapshot,
    moves: &[(PodId, NodeId)],
) -> Result<Vec<(PodId, NodeId)>, Blocker> {
    let (mut waiting, mut done) = (moves.to_vec(), Vec::with_capacity(moves.len()));
    while !waiting.is_empty() {
        let before = waiting.len();
        waiting.retain(|&(pod, node)| {
            let moved = try_move(ground, snapshot, pod, [node]).is_some();
            done.extend(moved.then_some((pod, node)));
            !moved
        });
        if waiting.len() == before && !trade_seats(ground, snapshot, &mut waiting, &mut done) {
            let mut nodes: Vec<NodeId> = moves.iter().map(|&(_, node)| node).collect();
            nodes.sort_unstable();
            nodes.dedup();
            let (pod, planned) = waiting.remove(0);
            let Some(node) = try_move(ground, snapshot, pod, nodes) else {
                snapshot.unbind(pod, ground.source(pod));
                return Err(Blocker::RuleBreaks { pod, refusal: snapshot.check(pod, planned).err() });
            };
            done.push((pod, node));
        }
    }
    Ok(done)
}

/// Moves each pod that can take the seat of a like one, which gets its seat in return. False if none can.
fn trade_seats(
    ground: &Ground,
    snapshot: &mut Snapshot,
    waiting: &mut Vec<(PodId, NodeId)>,
    done: &mut Vec<(PodId, NodeId)>,
) -> bool {
    let (group, before) = (|pod: PodId| ground.index.group_id(pod), done.len());
    waiting.sort_by_key(|&(pod, _)| group(pod));
    let mut left = Vec::new();
    for alike in waiting.chunk_by(|a, b| group(a.0) == group(b.0)) {
        let (mut pods, mut seats): (Vec<PodId>, Vec<NodeId>) = alike.iter().copied().unzip();
        pods.retain(|&pod| {
            let seat = try_move(ground, snapshot, pod, seats.iter().copied());
            let at = seats.iter().position(|&node| Some(node) == seat);
            done.extend(at.map(|at| (pod, seats.remove(at))));
            at.is_none()
        });
        left.extend(pods.into_iter().zip(seats));
    }
    *waiting = left;
    done.len() > before
}

/// Moves the pod to the first of the nodes that takes it, or leaves it where it is.
fn try_move(
    ground: &Ground,
    snapshot: &mut Snapshot,
    pod: PodId,
    nodes: impl IntoIterator<Item = NodeId>,
) -> Option<NodeId> {
    let source = ground.source(pod);
    snapshot.unbind(pod, source);
    let node = nodes.into_iter().find(|&node| snapshot.contains(node) && snapshot.fits(pod, node));
    snapshot.bind(pod, node.unwrap_or(source));
    node
}
