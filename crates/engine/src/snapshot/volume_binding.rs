//! Binds a claim that waits for its first pod: to a free volume, or to one that is provisioned for it.

use super::{Grant, Snapshot};
use crate::index::Class;
use crate::model::{Claim, ClaimId, NodeId, Unbound, ZONE_LABEL};
use crate::refusal::Refusal;

/// A volume for each unbound claim that has none yet.
pub(crate) fn grants(snapshot: &Snapshot, ids: &[ClaimId], node: NodeId) -> Result<Vec<(ClaimId, Grant)>, Refusal> {
    let (index, holdings, class_id) = (snapshot.index(), snapshot.holdings(), snapshot.machine(node).class);
    let class = &index.classes[class_id];
    let zone = class.labels.get(ZONE_LABEL);
    let mut grants = Vec::new();
    for (id, claim, volume) in index.volumes(ids) {
        let Some(unbound) = &volume.unbound else { continue };
        if let Some(standing) = holdings.standing(id) {
            let is_here = match standing {
                Grant::FreeVolume(volume) => index.claims.is_near(*volume, class_id),
                Grant::NewVolume { node: first, zone: first_zone } => {
                    *first == node
                        || unbound.many_nodes && first_zone.as_ref() == zone && provision(claim, unbound, class).is_ok()
                }
                Grant::Devices { .. } | Grant::Observed { .. } => false,
            };
            if is_here {
                continue;
            }
            return Err(Refusal::ClaimElsewhere { claim: claim.name.clone() });
        }
        let is_taken =
            |volume| holdings.volume_is_taken(volume) || grants.iter().any(|(_, it)| *it == Grant::FreeVolume(volume));
        let grant = match index.claims.best_volume(id, class_id, is_taken) {
            Some(volume) => Grant::FreeVolume(volume),
            None => provision(claim, unbound, class).map(|()| Grant::NewVolume { node, zone: zone.cloned() })?,
        };
        grants.push((id, grant));
    }
    Ok(grants)
}

fn provision(claim: &Claim, unbound: &Unbound, class: &Class) -> Result<(), Refusal> {
    let name = || claim.name.clone();
    let provisioning = unbound.provisioning.as_ref().ok_or_else(|| Refusal::NoFreeVolume { claim: name() })?;
    match class.out_of_reach(claim, &provisioning.allowed, None) {
        Some(refusal) => Err(refusal),
        None if class.is_within(&provisioning.with_capacity) => Ok(()),
        None => Err(Refusal::NoStorageCapacity { claim: name() }),
    }
}
