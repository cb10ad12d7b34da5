//! Volumes and devices, as a list of who was given what.

use std::collections::HashSet;

use super::cluster::{PlainCluster, PlainNode};
use super::rules::{Rule, require};
use crate::model::{
    Attachment, ClaimId, Claims, Device, DeviceKind, DeviceRequest, MOST_DEVICES, Name, Node, Pod, Reach, Unbound,
    VolumeClaim, ZONE_LABEL,
};

#[derive(Debug, Clone)]
pub(super) struct Grant {
    pub claim: ClaimId,
    /// The node of the pod that it was given for, or whose devices these are.
    pub node: Option<Name>,
    pub what: Granted,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Granted {
    FreeVolume(usize),
    NewVolume {
        zone: Option<Name>,
    },
    /// Each with whether it is only lent, for admin access.
    Devices(Vec<(Device, bool)>),
    /// The claim's allocation in the input.
    Observed(Vec<Device>),
}

pub(super) fn observed(claims: &Claims, claim: ClaimId) -> Option<Grant> {
    let allocation = claims.all[claim].devices()?.allocation.clone()?;
    Some(Grant { claim, node: allocation.node, what: Granted::Observed(allocation.devices) })
}

pub(super) fn judge(cluster: &PlainCluster, pod: &Pod, host: &PlainNode) -> Result<(), Rule> {
    let claims = &cluster.input.cluster.claims;
    for &id in &pod.claims {
        let users = || cluster.placed().filter(|(other, _)| other.claims.contains(&id)).count();
        require(claims.all[id].hindrance.is_none(), Rule::ClaimHindered)?;
        require(claims.all[id].most_users.is_none_or(|most| users() < most as usize), Rule::ClaimInUse)?;
    }

    let neighbours = || host.pods.iter().flat_map(|other| volumes(claims, other));
    for wanted in volumes(claims, pod).filter_map(|volume| volume.lock.as_ref()) {
        let mut same = neighbours().filter_map(|volume| volume.lock.as_ref()).filter(|lock| lock.disk == wanted.disk);
        require(same.all(|lock| lock.read_only && wanted.read_only), Rule::Disk)?;
    }
    require(volumes(claims, pod).all(|volume| reaches(&volume.reach, &host.node)), Rule::VolumeReach)?;

    for (driver, limit) in host.node.volume_limits.iter().filter(|_| !pod.claims.is_empty()) {
        let of_driver = |volume: &VolumeClaim| volume.attachment.clone().filter(|it| it.driver == *driver);
        let before: HashSet<Attachment> = neighbours().filter_map(of_driver).collect();
        let after: HashSet<Attachment> = neighbours().chain(volumes(claims, pod)).filter_map(of_driver).collect();
        require(after == before || after.len() as i64 <= limit, Rule::AttachLimit)?;
    }
    give_volumes(cluster, pod, &host.node)?;
    give_devices(cluster, pod, &host.node).map(drop)
}

fn volumes<'a>(claims: &'a Claims, pod: &'a Pod) -> impl Iterator<Item = &'a VolumeClaim> {
    pod.claims.iter().filter_map(|&id| claims.all[id].volume())
}

fn reaches(reach: &Reach, node: &Node) -> bool {
    reach.includes(&node.name, &node.labels)
}

/// What a claim has already. A DaemonSet's own claim is a different one on each node.
fn given<'c>(cluster: &'c PlainCluster, claim: ClaimId, pod: &Pod) -> Option<&'c Grant> {
    let is_own = cluster.input.cluster.claims.all[claim].per_pod && cluster.is_daemon_set(pod);
    cluster.given.iter().find(|given| given.claim == claim && !is_own)
}

pub(super) fn give_volumes(cluster: &PlainCluster, pod: &Pod, node: &Node) -> Result<Vec<Grant>, Rule> {
    let claims = &cluster.input.cluster.claims;
    let zone = node.labels.get(ZONE_LABEL).cloned();
    let mut gifts: Vec<Grant> = Vec::new();
    for &claim in &pod.claims {
        let Some(unbound) = claims.all[claim].volume().and_then(|volume| volume.unbound.as_deref()) else { continue };
        let Unbound { candidates, provisioning, many_nodes } = unbound;
        let can_provision =
            provisioning.as_ref().is_some_and(|it| reaches(&it.allowed, node) && reaches(&it.with_capacity, node));
        if let Some(given) = given(cluster, claim, pod) {
            let is_usable = match &given.what {
                Granted::FreeVolume(volume) => reaches(&claims.free_volumes[*volume], node),
                what => {
                    given.node.as_ref() == Some(&node.name)
                        || *many_nodes && can_provision && *what == Granted::NewVolume { zone: zone.clone() }
                }
            };
            require(is_usable, Rule::ClaimElsewhere)?;
            continue;
        }
        let is_free =
            |volume| cluster.given.iter().chain(&gifts).all(|given| given.what != Granted::FreeVolume(volume));
        let free = candidates.iter().copied().find(|&it| reaches(&claims.free_volumes[it], node) && is_free(it));
        require(free.is_some() || can_provision, Rule::VolumeBinding)?;
        let what = free.map_or(Granted::NewVolume { zone: zone.clone() }, Granted::FreeVolume);
        gifts.push(Grant { claim, node: Some(node.name.clone()), what });
    }
    Ok(gifts)
}

pub(super) fn give_devices(cluster: &PlainCluster, pod: &Pod, node: &Node) -> Result<Vec<Grant>, Rule> {
    let claims = &cluster.input.cluster.claims;
    let (mut open, mut requests) = (Vec::new(), Vec::new());
    for (claim, wanted) in pod.claims.iter().filter_map(|&id| Some((id, claims.all[id].devices()?))) {
        let Some(given) = given(cluster, claim, pod) else {
            open.push(claim);
            requests.extend(wanted.spec.requests.iter().map(|alternatives| (claim, &alternatives[..])));
            continue;
        };
        let is_usable = match &given.what {
            Granted::Devices(devices) => devices.iter().all(|&(device, _)| match device {
                Device::Local(_) => given.node.as_ref() == Some(&node.name),
                Device::Network(position) => reaches(&claims.network_devices[position].reach, node),
            }),
            _ => wanted.allocation.iter().all(|allocation| reaches(&allocation.reach, node)),
        };
        require(is_usable, Rule::ClaimElsewhere)?;
    }
    if open.is_empty() {
        return Ok(Vec::new());
    }

    let local = node.devices.iter().enumerate().map(|(position, &kind)| (Device::Local(position), kind));
    let network = claims.network_devices.iter().enumerate().filter(|(_, device)| reaches(&device.reach, node));
    let usable = local.chain(network.map(|(position, device)| (Device::Network(position), device.kind))).collect();
    let mut in_use = Vec::new();
    for given in &cluster.given {
        let held = match &given.what {
            Granted::Devices(devices) => devices.iter().filter(|(_, lent)| !lent).map(|&(device, _)| device).collect(),
            Granted::Observed(devices) => devices.clone(),
            _ => Vec::new(),
        };
        let is_here = |it: &Device| matches!(it, Device::Network(_)) || given.node.as_ref() == Some(&node.name);
        in_use.extend(held.into_iter().filter(is_here));
    }

    let chosen = Inventory { claims, usable, in_use }.first_solution(&requests, Vec::new()).ok_or(Rule::Devices)?;
    let granted = |claim| {
        let devices = chosen.iter().filter(|it| it.claim == claim).map(|it| (it.device, it.request.admin));
        Grant { claim, node: Some(node.name.clone()), what: Granted::Devices(devices.collect()) }
    };
    Ok(open.into_iter().map(granted).collect())
}

struct Inventory<'a> {
    claims: &'a Claims,
    usable: Vec<(Device, DeviceKind)>,
    in_use: Vec<Device>,
}

#[derive(Clone, Copy)]
struct Choice<'a> {
    claim: ClaimId,
    request: &'a DeviceRequest,
    device: Device,
    kind: DeviceKind,
}

type Requests<'r, 'a> = &'r [(ClaimId, &'a [DeviceRequest])];

impl<'a> Inventory<'a> {
    fn first_solution(&self, requests: Requests<'_, 'a>, chosen: Vec<Choice<'a>>) -> Option<Vec<Choice<'a>>> {
        let Some((&(claim, alternatives), later)) = requests.split_first() else { return Some(chosen) };
        alternatives.iter().find_map(|request| {
            let accepted = self.usable.iter().filter(|(_, kind)| request.accepts.contains(kind));
            let options: Vec<_> = accepted.map(|&(device, kind)| Choice { claim, request, device, kind }).collect();
            let count = request.count.map_or(options.len().max(1), |count| count as usize);
            self.first_subset(&options, count, later, chosen.clone())
        })
    }

    fn first_subset(
        &self,
        options: &[Choice<'a>],
        count: usize,
        later: Requests<'_, 'a>,
        chosen: Vec<Choice<'a>>,
    ) -> Option<Vec<Choice<'a>>> {
        if count == 0 {
            return self.first_solution(later, chosen);
        }
        let (first, rest) = options.split_first().filter(|_| options.len() >= count)?;
        let with_first = || self.first_subset(rest, count - 1, later, [&chosen[..], &[*first]].concat());
        let found = self.goes_with(first, &chosen).then(with_first).flatten();
        found.or_else(|| self.first_subset(rest, count, later, chosen))
    }

    fn goes_with(&self, new: &Choice, chosen: &[Choice]) -> bool {
        let siblings = || chosen.iter().filter(|old| old.claim == new.claim);
        let is_available = match new.request.admin {
            true => siblings().all(|old| old.device != new.device),
            false => !self.in_use.contains(&new.device) && chosen.iter().all(|old| old.device != new.device),
        };
        let agrees = new.request.matches.iter().all(|rule| {
            let value = |choice: &Choice| self.claims.device_kinds[choice.kind].get(&rule.attribute);
            let mut peers = siblings().filter(|old| old.request.matches.contains(rule));
            value(new).is_some() && peers.all(|old| value(old) == value(new))
        });
        is_available && agrees && siblings().count() < MOST_DEVICES
    }
}
