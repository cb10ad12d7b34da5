//! Promises are there to save purchases, so they yield where they alone would cause one.
//!
//! That happens when an order fails or a pod arrives, and the room that is left is on the wrong nodes.

use std::collections::{HashMap, HashSet};

use plimsoll_engine::check::PlainCluster;
use plimsoll_engine::model::{Cluster, Input, Name, Pod, PodId};
use plimsoll_engine::plan::{Plan, Target};
use plimsoll_engine::{Binding, lifecycle, schedule};

use crate::PodName;
use crate::upcoming_nodes::UpcomingNodes;
use crate::view::View;

/// So many orders of the pods must all leave none pending, since one that does so by luck proves little.
const ORDERS: u64 = 4;

/// If the plan buys for pods that the scheduler would place on the nodes that are there or coming, promises them
/// those places instead, and says so.
pub(crate) fn reassign(view: &View, plan: &Plan, upcoming_nodes: &mut UpcomingNodes) -> bool {
    let buys_for_pods = plan.assignments.iter().any(|it| matches!(it.node, Target::New(_)));
    if !buys_for_pods || upcoming_nodes.0.iter().all(|upcoming| upcoming.pods.is_empty()) {
        return false;
    }
    let (cluster, position_of) = foreseen(view.input, plan, upcoming_nodes);
    let schedule_all =
        |seed| Some(schedule(cluster.clone(), seed)).filter(|bound| bound.len() == plan.assignments.len());
    let Some(mut schedules) = (0..ORDERS).map(schedule_all).collect::<Option<Vec<_>>>() else { return false };
    upcoming_nodes.0.iter_mut().for_each(|upcoming| upcoming.pods.clear());
    for Binding { pod, node, .. } in schedules.swap_remove(0) {
        if let Some(&at) = position_of.get(&cluster.nodes[node].name) {
            upcoming_nodes.0[at].pods.push(PodName::of(&cluster.pods[pod]));
        }
    }
    true
}

/// The cluster once its nodes have come, in which only the pods that the plan places wait.
///
/// With each upcoming node's position, by its name there.
fn foreseen(input: &Input, plan: &Plan, upcoming_nodes: &UpcomingNodes) -> (Cluster, HashMap<Name, usize>) {
    let mut cluster = input.cluster.clone();
    let (mut nodes, mut pods) = (std::mem::take(&mut cluster.nodes), std::mem::take(&mut cluster.pods));
    for node in &mut nodes {
        if let Some(started) = lifecycle::once_started(input, node) {
            *node = started;
        }
    }
    let placed: HashSet<PodId> = plan.assignments.iter().map(|it| it.pod).collect();
    for (id, pod) in pods.iter_mut().enumerate().filter(|(_, pod)| pod.node.is_none()) {
        (pod.gated, pod.never_preempts, pod.created, pod.nominated_node) =
            (!placed.contains(&PodId::new(id)), true, None, None);
    }

    let bare = Input { cluster, ..Input::default() };
    let (mut newcomers, mut position_of) = (PlainCluster::new(&bare), HashMap::new());
    for (at, upcoming) in upcoming_nodes.0.iter().enumerate() {
        let name = upcoming.node().cloned().unwrap_or_else(|| format!("upcoming {at}").into());
        if let Some(place) = upcoming.awaited_as(&input.constraint) {
            let node = lifecycle::when_new(&input.constraint, place, name.clone());
            let position = newcomers.add_node(node.clone());
            let daemons = newcomers.node(position).pods.iter();
            pods.extend(daemons.map(|&set| Pod { node: Some(name.clone()), ..set.clone() }));
            nodes.push(node);
        }
        position_of.insert(name, at);
    }
    drop(newcomers);
    (Cluster { nodes, pods, ..bare.cluster }, position_of)
}
