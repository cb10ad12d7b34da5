//! What volume claims and device claims have in common.

use super::volumes;
use crate::model::{NodeId, PodId};
use crate::refusal::Refusal;
use crate::snapshot::{Site, Snapshot, device_allocation, volume_binding};

/// Whether what other pods hold leaves the pod its claims.
pub(super) fn can_be_met(snapshot: &Snapshot, pod: PodId, site: Site) -> bool {
    unusable(snapshot, pod).is_none()
        && match site {
            Site::Node(node) => refusal(snapshot, pod, node).is_none(),
            Site::Fresh(machine) => {
                let mut trial = snapshot.fork();
                let node = trial.add_node(machine);
                refusal(&trial, pod, node).is_none()
            }
        }
}

/// What keeps a pod off every node.
pub(super) fn unusable(snapshot: &Snapshot, pod: PodId) -> Option<Refusal> {
    let (index, holdings) = (snapshot.index(), snapshot.holdings());
    index.pod(pod).claims.iter().find_map(|&id| {
        let claim = &index.input.cluster.claims.all[id];
        if let Some(hindrance) = &claim.hindrance {
            return Some(Refusal::ClaimHindered { claim: claim.name.clone(), hindrance: hindrance.clone() });
        }
        let most_users =
            claim.most_users.filter(|&most| index.claims.facts[id].users > 1 && holdings.users(id) >= most);
        Some(Refusal::ClaimInUse { most_users: most_users?, claim: claim.name.clone() })
    })
}

/// What keeps a pod off this node.
pub(super) fn refusal(snapshot: &Snapshot, pod: PodId, node: NodeId) -> Option<Refusal> {
    let ids = &snapshot.index().pod(pod).claims;
    volumes::refusal(snapshot, ids, node)
        .or_else(|| volume_binding::grants(snapshot, ids, node).err())
        .or_else(|| device_allocation::grants(snapshot, ids, node).err())
}
