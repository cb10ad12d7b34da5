//! Dynamic resource allocation: finds devices that meet some claims together.
//!
//! Like the scheduler, this takes the first solution in the order of claims, alternatives and devices.

use index_vec::IndexVec;
use smallvec::SmallVec;

use super::{Class, Index};
use crate::model::{Device, DeviceKind, DeviceRequest, DeviceSpec, Labels, MOST_DEVICES};
use crate::refusal::Refusal;

/// A search that takes more steps than this refuses the node, as the scheduler's does when it times out.
const MOST_STEPS: u32 = 100_000;

pub(crate) struct Allocator<'a> {
    attributes: &'a IndexVec<DeviceKind, Labels>,
    /// The devices that the node can use, its own first.
    stock: SmallVec<[Stocked; 16]>,
    picks: SmallVec<[Pick<'a>; 8]>,
    steps: u32,
}

#[derive(Clone, Copy)]
struct Stocked {
    device: Device,
    kind: DeviceKind,
    is_taken: bool,
}

#[derive(Clone, Copy)]
struct Pick<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    position: usize,
}

/// A request and the claim that it is of.
type Task<'a> = (usize, &'a [DeviceRequest]);

impl<'a> Allocator<'a> {
    pub fn new(index: &Index<'a>, class: &Class, is_taken: impl Fn(Device) -> bool) -> Self {
        let claims = &index.input.cluster.claims;
        let local = index.claims.supplies.equipment(class.equipment).devices.iter().enumerate();
        let network = claims.network_devices.iter().enumerate().filter(|(_, device)| class.is_within(&device.reach));
        let stock = (local.map(|(position, &kind)| (Device::Local(position), kind)))
            .chain(network.map(|(position, device)| (Device::Network(position), device.kind)))
            .map(|(device, kind)| Stocked { device, kind, is_taken: is_taken(device) });
        Self { attributes: &claims.device_kinds, stock: stock.collect(), picks: SmallVec::new(), steps: 0 }
    }

    pub fn solve(&mut self, specs: &[&'a DeviceSpec]) -> bool {
        let tasks =
            specs.iter().enumerate().flat_map(|(claim, spec)| spec.requests.iter().map(move |it| (claim, &it[..])));
        let tasks: SmallVec<[Task; 4]> = tasks.collect();
        let is_plausible = |(_, alternatives): &Task| alternatives.iter().any(|it| self.free(it) >= self.wanted(it));
        tasks.iter().all(is_plausible) && self.meet(&tasks)
    }

    /// The devices that the solution takes for the claim at this position.
    pub fn taken(&self, claim: usize) -> Vec<Device> {
        self.picked(|pick| pick.claim == claim && !pick.request.admin)
    }

    /// Those that it gives the claim for admin access, and that stay free.
    pub fn lent(&self, claim: usize) -> Vec<Device> {
        self.picked(|pick| pick.claim == claim && pick.request.admin)
    }

    fn picked(&self, is_wanted: impl Fn(&&Pick) -> bool) -> Vec<Device> {
        self.picks.iter().filter(is_wanted).map(|pick| self.stock[pick.position].device).collect()
    }

    fn meet(&mut self, tasks: &[Task<'a>]) -> bool {
        let Some((&(claim, alternatives), later)) = tasks.split_first() else { return true };
        let so_far = self.picks.iter().filter(|pick| pick.claim == claim).count();
        alternatives.iter().any(|request| {
            let wanted = self.wanted(request);
            so_far + wanted <= MOST_DEVICES && self.pick(Pick { claim, request, position: 0 }, wanted, later)
        })
    }

    /// Picks `wanted` more devices from `from.position` on, and then meets the later requests.
    fn pick(&mut self, from: Pick<'a>, wanted: usize, later: &[Task<'a>]) -> bool {
        if wanted == 0 {
            return self.meet(later);
        }
        let possible = (from.position..self.stock.len()).map(|position| Pick { position, ..from });
        let possible: SmallVec<[Pick; 8]> = possible.filter(|pick| self.allows(pick)).collect();
        let mut failed = SmallVec::<[(DeviceKind, bool); 4]>::new();
        for &pick in &possible[..(possible.len() + 1).saturating_sub(wanted)] {
            // Where one device has failed, so would its like.
            let Stocked { kind, is_taken, .. } = self.stock[pick.position];
            if self.picks.iter().all(|earlier| earlier.position != pick.position) {
                if failed.contains(&(kind, is_taken)) {
                    continue;
                }
                failed.push((kind, is_taken));
            }
            self.steps += 1;
            self.picks.push(pick);
            if self.steps <= MOST_STEPS && self.pick(Pick { position: pick.position + 1, ..pick }, wanted - 1, later) {
                return true;
            }
            self.picks.pop();
        }
        false
    }

    fn allows(&self, pick: &Pick) -> bool {
        let (request, stocked) = (pick.request, &self.stock[pick.position]);
        let is_rival = |it: &Pick| it.position == pick.position && (!request.admin || it.claim == pick.claim);
        let value = |pick: &Pick, attribute: &str| self.attributes[self.stock[pick.position].kind].get(attribute);
        is_on_offer(request, stocked)
            && !self.picks.iter().any(is_rival)
            && request.matches.iter().all(|rule| {
                let peer = self.picks.iter().find(|it| it.claim == pick.claim && it.request.matches.contains(rule));
                let own = value(pick, &rule.attribute);
                own.is_some() && peer.is_none_or(|peer| value(peer, &rule.attribute) == own)
            })
    }

    fn wanted(&self, request: &DeviceRequest) -> usize {
        let all = || self.stock.iter().filter(|stocked| request.accepts.contains(&stocked.kind)).count().max(1);
        request.count.map_or_else(all, |count| count as usize)
    }

    fn free(&self, request: &DeviceRequest) -> usize {
        self.stock.iter().filter(|stocked| is_on_offer(request, stocked)).count()
    }

    /// Names the request that falls shortest, by its best alternative.
    pub fn refusal(&self, specs: &[&DeviceSpec]) -> Refusal {
        let spare = |request: &&DeviceRequest| self.free(request) as i64 - self.wanted(request) as i64;
        let requests = specs.iter().flat_map(|spec| &spec.requests);
        let shortest = requests.filter_map(|alternatives| alternatives.iter().max_by_key(spare)).min_by_key(spare);
        Refusal::Devices {
            class: shortest.map(|request| request.class.clone()).unwrap_or_default(),
            requested: shortest.map_or(0, |request| self.wanted(request) as i64),
            free: shortest.map_or(0, |request| self.free(request) as i64),
        }
    }
}

fn is_on_offer(request: &DeviceRequest, stocked: &Stocked) -> bool {
    request.accepts.contains(&stocked.kind) && (request.admin || !stocked.is_taken)
}
