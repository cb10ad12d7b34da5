//! One round of the stock scheduler over a cluster's pending pods, for a simulated cluster.

use std::cmp::Reverse;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::simulate;
use crate::cancel::CancellationToken;
use crate::id_set::IdSet;
use crate::index::Index;
use crate::model::{Cluster, Ids, Input, NodeId, PodId, Role};
use crate::observed;
use crate::rules::Rules;
use crate::snapshot::Snapshot;

/// A pod that gets a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub pod: PodId,
    pub node: NodeId,
    /// Pods of a lower priority that are preempted to make room.
    pub victims: Vec<PodId>,
}

/// Where the scheduler puts the pending pods, in order. It takes the oldest first, and `seed` breaks ties.
pub fn schedule(mut cluster: Cluster, seed: u64) -> Vec<Binding> {
    // A pool's starting node would be taken for what it will become.
    cluster.nodes.iter_mut().for_each(|node| (node.pool, node.template) = (None, None));
    let input = Input { cluster, ..Input::default() };
    let (index, pods) = (Index::new(&input, |_| false, &CancellationToken::default()), &input.cluster.pods);
    let mut snapshot = observed::snapshot(&index);

    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let is_queued = |&pod: &PodId| {
        let pod = &pods[pod];
        pod.node.is_none() && !pod.gated && !pod.terminating && pod.role == Role::Workload
    };
    let mut queue: Vec<PodId> = pods.ids().filter(is_queued).collect();
    queue.shuffle(&mut random);
    queue.sort_by_key(|&pod| (Reverse(pods[pod].priority), pods[pod].nominated_node.is_none(), pods[pod].created));
    let outcome = simulate::schedule(&snapshot, queue, random, &IdSet::new(), &Default::default(), &Default::default());
    let outcome = outcome.unwrap_or_default();

    let bind = |&(pod, node): &(PodId, NodeId)| Binding { pod, node, victims: Vec::new() };
    let mut bindings: Vec<Binding> = outcome.placed.iter().map(bind).collect();
    let lowest = pods.iter().map(|pod| pod.priority).min().unwrap_or(0);
    let mut preemptors = outcome.leftover;
    preemptors.retain(|&pod| !pods[pod].never_preempts && pods[pod].priority > lowest);
    if !preemptors.is_empty() {
        preemptors.sort_by_key(|&pod| Reverse(pods[pod].priority));
        outcome.placed.iter().for_each(|&(pod, node)| snapshot.bind(pod, node));
        bindings.extend(preemptors.into_iter().filter_map(|pod| preempt(&mut snapshot, pod)));
    }
    bindings
}

/// Takes the node whose victims matter least, and then are fewest.
fn preempt(snapshot: &mut Snapshot, pod: PodId) -> Option<Binding> {
    let index = snapshot.index();
    let harm = |victims: &[PodId]| (victims.iter().map(|&victim| index.pod(victim).priority).max(), victims.len());
    let choices = snapshot.nodes().filter_map(|(node, _)| Some((node, victims(snapshot, pod, node)?)));
    let (node, victims) = choices.min_by_key(|(_, victims)| harm(victims))?;
    victims.iter().for_each(|&victim| snapshot.unbind(victim, node));
    snapshot.bind(pod, node);
    Some(Binding { pod, node, victims })
}

/// Lifts every pod of a lower priority, then puts back those that can stay, the highest first.
fn victims(snapshot: &Snapshot, pod: PodId, node: NodeId) -> Option<Vec<PodId>> {
    let (index, mut trial) = (snapshot.index(), snapshot.fork());
    let mut lower = snapshot.host(node).pods.clone();
    lower.retain(|&other| {
        let other = index.pod(other);
        other.priority < index.pod(pod).priority && other.role == Role::Workload && !other.terminating
    });
    lower.iter().for_each(|&other| trial.unbind(other, node));
    if !trial.fits(pod, node) {
        return None;
    }
    lower.sort_by_key(|&other| Reverse(index.pod(other).priority));
    lower.retain(|&other| {
        trial.bind(other, node);
        let is_in_the_way = !trial.fits(pod, node);
        if is_in_the_way {
            trial.unbind(other, node);
        }
        is_in_the_way
    });
    Some(lower)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Node, Pod, Timestamp};
    use crate::testing::*;

    fn round(nodes: Vec<Node>, pods: Vec<Pod>) -> Vec<Binding> {
        schedule(input(Vec::new(), nodes, pods).cluster, 1)
    }

    #[test]
    fn the_oldest_pod_gets_the_room_and_a_starting_node_gives_none() {
        let starting = Node { ready: false, pool: Some(0), created: Some(NOW), ..node("new", "a", 8000, 8) };
        let aged = |name, second| Pod { created: Some(Timestamp(second)), ..pod(name, 3000, 1) };
        let bindings = round(vec![starting, node("old", "a", 4000, 8)], vec![aged("late", 9), aged("early", 1)]);
        assert_eq!(bindings, [Binding { pod: PodId::new(1), node: NodeId::new(1), victims: Vec::new() }]);
    }

    #[test]
    fn only_as_many_pods_are_preempted_as_must_be() {
        let ranked = |name, priority| Pod { priority, ..pod(name, 2000, 1) };
        let mut pods = vec![ranked("low", -5).on("n"), ranked("lowest", -20).on("n"), ranked("new", 0)];
        let nodes = vec![node("n", "a", 4000, 8)];
        assert_eq!(
            round(nodes.clone(), pods.clone()),
            [Binding { pod: PodId::new(2), node: NodeId::new(0), victims: vec![PodId::new(1)] }]
        );
        pods[2].never_preempts = true;
        assert_eq!(round(nodes, pods), []);
    }
}
