//! Volume topology, binding on first use, attach limits and disks that two pods cannot share.

use smallvec::SmallVec;

use super::node::first_miss;
use crate::index::{Class, ClassId, Index, Slot};
use crate::model::{Claim, ClaimId, Node, Reach, Unbound, VolumeClaim, ZONE_LABEL};
use crate::refusal::Refusal;
use crate::snapshot::{Grant, NodeId, Snapshot};

pub(super) fn suits(index: &Index, id: ClaimId, volume: &VolumeClaim, class: ClassId) -> bool {
    let within = |reach: &Reach| index.classes[class].is_within(reach);
    let can_bind = |unbound: &Unbound| {
        unbound.provisioning.as_ref().is_some_and(|it| within(&it.allowed) && within(&it.with_capacity))
            || index.claims.best_volume(id, class, |_| false).is_some()
    };
    within(&volume.reach) && volume.unbound.as_deref().is_none_or(can_bind)
}

fn volumes<'a>(index: &Index<'a>, ids: &[ClaimId]) -> impl Iterator<Item = (ClaimId, &'a Claim, &'a VolumeClaim)> {
    let claims = &index.input.cluster.claims.all;
    ids.iter().filter_map(|&id| Some((id, &claims[id], claims[id].volume()?)))
}

/// All but the binding of unbound claims.
pub(super) fn refusal(snapshot: &Snapshot, ids: &[ClaimId], node: NodeId) -> Option<Refusal> {
    let index = snapshot.index();
    let machine = snapshot.host(node).machine;
    let (class, held) = (index.class(machine), snapshot.holdings().on(node));
    let observed = index.input.cluster.nodes.get(machine);
    let locks = |ids| volumes(index, ids).filter_map(|(.., volume)| volume.lock.as_ref());
    let clash = locks(ids).find(|wanted| {
        locks(&held.locks).any(|taken| taken.disk == wanted.disk && !(taken.read_only && wanted.read_only))
    });
    (clash.map(|lock| Refusal::DiskInUse { disk: lock.disk.clone() }))
        .or_else(|| {
            volumes(index, ids).find_map(|(_, claim, volume)| out_of_reach(claim, &volume.reach, class, observed))
        })
        .or_else(|| over_limit(index, ids, class, &held.slots))
}

fn out_of_reach(claim: &Claim, reach: &Reach, class: &Class, observed: Option<&Node>) -> Option<Refusal> {
    let unmet = reach.0.iter().find(|selector| !selector.matches(&class.name, &class.labels))?;
    let (wanted, found) = first_miss(unmet, class, observed);
    Some(Refusal::VolumeOutOfReach { claim: claim.name.clone(), wanted, found })
}

fn over_limit(index: &Index, ids: &[ClaimId], class: &Class, held: &[Slot]) -> Option<Refusal> {
    let wanted = || ids.iter().filter_map(|&id| index.claims.facts[id].slot);
    let supplies = &index.claims.supplies;
    wanted().find_map(|Slot { driver, .. }| {
        let attached = distinct(held.iter().copied(), driver);
        let requested = distinct(held.iter().copied().chain(wanted()), driver) - attached;
        let free = supplies.equipment(class.equipment).slots[driver] - attached;
        (requested > 0 && requested > free).then(|| supplies.refusal(driver, requested, free.max(0)))
    })
}

/// How many volumes of a driver these slots stand for.
fn distinct(slots: impl Iterator<Item = Slot>, driver: usize) -> i64 {
    let (mut own, mut shared) = (0, SmallVec::<[usize; 8]>::new());
    for slot in slots.filter(|slot| slot.driver == driver) {
        match slot.shared {
            None => own += 1,
            Some(volume) if !shared.contains(&volume) => shared.push(volume),
            Some(_) => {}
        }
    }
    own + shared.len() as i64
}

/// A volume for each unbound claim that has none yet.
pub(super) fn grants(snapshot: &Snapshot, ids: &[ClaimId], node: NodeId) -> Result<Vec<(ClaimId, Grant)>, Refusal> {
    let (index, holdings, class_id) = (snapshot.index(), snapshot.holdings(), snapshot.machine(node).class);
    let class = &index.classes[class_id];
    let zone = class.labels.get(ZONE_LABEL);
    let mut grants = Vec::new();
    for (id, claim, volume) in volumes(index, ids) {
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
    match out_of_reach(claim, &provisioning.allowed, class, None) {
        Some(refusal) => Err(refusal),
        None if class.is_within(&provisioning.with_capacity) => Ok(()),
        None => Err(Refusal::NoStorageCapacity { claim: name() }),
    }
}
