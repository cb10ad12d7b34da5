//! The snapshot that planning starts from.

use crate::index::{Index, MachineId};
use crate::model::{Ids, NodeId, PodId, Role};
use crate::rules::Rules;
use crate::snapshot::Snapshot;

/// The cluster as it was observed, with starting nodes as what they will become and waiting DaemonSet pods on their
/// nodes where they fit.
pub fn snapshot<'a>(index: &'a Index<'a>) -> Snapshot<'a> {
    let (cluster, mut snapshot) = (&index.input.cluster, Snapshot::of_bound_pods(index));
    for (id, pod) in cluster.pods.iter_enumerated() {
        if pod.role == Role::Daemon && pod.node.is_none() && !pod.gated && !pod.terminating {
            let pinned = pod.rules.node_affinity.as_ref().and_then(|affinity| affinity.only_node());
            if let Some(node) = pinned.and_then(|name| index.node_named(name)).filter(|&n| snapshot.fits(id, n)) {
                snapshot.bind(id, node);
            }
        }
    }
    for node in cluster.nodes.ids().filter(|&node| index.machine_of_node(node).starting) {
        add_missing_daemons(&mut snapshot, node);
    }
    snapshot
}

fn add_missing_daemons(snapshot: &mut Snapshot, node: NodeId) {
    let index = snapshot.index();
    for &daemon in &index.class(MachineId::of(node)).daemons {
        let set = index.pod(daemon);
        let is_of_set = |&pod: &PodId| {
            let pod = index.pod(pod);
            pod.role == Role::Daemon
                && pod.namespace == set.namespace
                && pod.controller.as_ref().is_some_and(|owner| owner.name == set.name)
        };
        if !snapshot.host(node).pods.iter().any(is_of_set) {
            snapshot.bind(daemon, node);
        }
    }
}
