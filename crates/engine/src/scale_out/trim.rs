//! Last touches to a draft's new nodes: none empty, none larger than needed, each where its pods like it best.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::bundles::total;
use super::contested;
use super::minimums::Margins;
use crate::amounts::fit;
use crate::draft::Draft;
use crate::id_set::IdSet;
use crate::index::{CPU_DIMENSION, CounterId, HOSTNAME_KEY, MachineId};
use crate::market::{Allowance, Offer};
use crate::model::{Name, PodId};
use crate::rules::Rules;
use crate::scheduler::score::{node_preference, wide_pull};
use crate::snapshot::{Site, Snapshot};

/// Replays the draft without the new nodes that nothing needs, until it replays whole.
///
/// The result is valid as it stands, with no future domains.
pub(crate) fn settle<'a>(draft: &Draft<'a>) -> Draft<'a> {
    let mut settled = draft.replayed(&needed(draft));
    loop {
        let machines = needed(&settled);
        if machines.iter().all(Option::is_some) {
            return settled;
        }
        settled = settled.replayed(&machines);
    }
}

fn needed(draft: &Draft) -> Vec<Option<MachineId>> {
    let (mut margins, pods) = (LazyCell::new(|| Margins::of(draft)), draft.pods_by_new_node());
    let mut machines: Vec<Option<MachineId>> = draft.bought.iter().copied().map(Some).collect();
    for at in (0..machines.len()).rev() {
        if pods[at].is_empty() && margins.try_swap(draft.bought[at], None) {
            machines[at] = None;
        }
    }
    machines
}

/// Gives each new node the cheapest machine of its class and priority group that holds its pods.
pub(crate) fn shrink<'a>(draft: &Draft<'a>) -> Draft<'a> {
    let mut swaps = Swaps::new(draft);
    let mut by_family = FxHashMap::<_, Vec<&Offer>>::default();
    for (at, pods) in draft.pods_by_new_node().iter().enumerate() {
        let Some(old) = swaps.offer(at) else { continue };
        let used = total(draft.index(), pods);
        let family = by_family.entry((old.class, old.tier)).or_insert_with_key(|&family| {
            draft.market.offers.iter().filter(|offer| (offer.class, offer.tier) == family).collect()
        });
        let cheaper = family.iter().take_while(|offer| offer.cost < old.cost);
        cheaper.filter(|offer| fit(&used, offer.room)).any(|offer| swaps.try_swap(at, offer));
    }
    swaps.apply()
}

/// Among machines of the same price, gives each new node the one that its pods prefer, and then the one in the zone
/// with the least capacity.
pub(crate) fn prefer<'a>(draft: &Draft<'a>) -> Draft<'a> {
    let index = draft.index();
    let mut swaps = Swaps::new(draft);
    let pods = draft.pods_by_new_node();
    let placed: Vec<PodId> = draft.placed.iter().map(|&(pod, _)| pod).collect();
    let contested = contested(index, &placed);
    let alternatives = |at: usize| -> Vec<&Offer> {
        let Some(old) = swaps.offer(at) else { return Vec::new() };
        let offers = &draft.market.offers;
        let first = offers.partition_point(|offer| (offer.tier, offer.cost) < (old.tier, old.cost));
        let used = total(draft.index(), &pods[at]);
        let equal = offers[first..].iter().take_while(|offer| (offer.tier, offer.cost) == (old.tier, old.cost));
        equal
            .filter(|new| {
                fit(&used, new.room) && pods[at].iter().all(|&pod| can_follow(draft, &contested, pod, old, new))
            })
            .collect()
    };
    let mut choices: Vec<(usize, Vec<&Offer>)> = (0..pods.len()).map(|at| (at, alternatives(at))).collect();
    choices.sort_by_key(|(at, offers)| {
        (offers.len() > 1, std::cmp::Reverse(index.machines[draft.bought[*at]].allocatable[CPU_DIMENSION]))
    });

    let mut cpu_by_zone = FxHashMap::<&Name, i64>::default();
    let count = |cpu_by_zone: &mut FxHashMap<&'a Name, i64>, machine: MachineId| {
        if let Some(zone) = index.zone(machine) {
            let cpu = cpu_by_zone.entry(zone).or_default();
            *cpu = cpu.saturating_add(index.machines[machine].allocatable[CPU_DIMENSION]);
        }
    };
    draft.base.nodes().for_each(|(_, host)| count(&mut cpu_by_zone, host.machine));
    let mut so_far = draft.base.fork();
    draft
        .placed
        .iter()
        .filter(|&&(_, node)| node < draft.base.next_node())
        .for_each(|&(pod, node)| so_far.bind(pod, node));
    for (at, mut offers) in choices {
        offers.sort_by_cached_key(|offer| {
            let cpu = index.zone(offer.machine).and_then(|zone| cpu_by_zone.get(zone)).copied().unwrap_or(0);
            (-appeal(&so_far, &pods[at], offer), cpu, offer.machine != draft.bought[at])
        });
        offers.iter().any(|offer| swaps.try_swap(at, offer));
        count(&mut cpu_by_zone, swaps.machines[at]);
        let node = so_far.add_node(swaps.machines[at]);
        pods[at].iter().for_each(|&pod| so_far.bind(pod, node));
    }
    swaps.apply()
}

fn appeal(snapshot: &Snapshot, pods: &[PodId], offer: &Offer) -> i64 {
    pods.iter()
        .map(|&pod| node_preference(snapshot.index(), pod, offer.class) + wide_pull(snapshot, pod, offer.machine))
        .sum()
}

/// Whether a pod, and the pods that count it, are as well off if its node is of another offer.
fn can_follow(draft: &Draft, contested: &IdSet<CounterId>, pod: PodId, old: &Offer, new: &Offer) -> bool {
    let (index, profile) = (draft.index(), draft.index().profile(pod));
    let same_domain = |counter: CounterId| {
        let key = index.counters[counter].key;
        key == HOSTNAME_KEY || index.classes[old.class].domains[key] == index.classes[new.class].domains[key]
    };
    let counters = || profile.hard_counters().chain(profile.counted_by.iter().copied());
    old.class == new.class
        || (index.admitted(profile).contains(new.class)
            && counters().filter(|&counter| contested.contains(counter)).all(same_domain)
            && (counters().any(|counter| contested.contains(counter))
                || draft.base.passes_pod_rules(pod, Site::Fresh(new.machine))))
}

/// Changes of machine that keep to the maximums and minimums.
struct Swaps<'s, 'a> {
    draft: &'s Draft<'a>,
    machines: Vec<MachineId>,
    allowance: Allowance,
    margins: Margins<'a>,
}

impl<'s, 'a> Swaps<'s, 'a> {
    fn new(draft: &'s Draft<'a>) -> Self {
        Self { draft, machines: draft.bought.clone(), allowance: draft.allowance.clone(), margins: Margins::of(draft) }
    }

    fn offer(&self, at: usize) -> Option<&'a Offer<'a>> {
        self.draft.market.offer(self.machines[at])
    }

    fn try_swap(&mut self, at: usize, new: &Offer) -> bool {
        let old = self.draft.market.uses(self.machines[at]);
        self.allowance.refund(&old);
        let swapped = self.allowance.covers(&new.uses) && self.margins.try_swap(self.machines[at], Some(new.machine));
        self.allowance.spend(if swapped { &new.uses } else { &old });
        if swapped {
            self.machines[at] = new.machine;
        }
        swapped
    }

    /// The draft with the swaps made, or as it was if some rule then refuses a pod.
    fn apply(self) -> Draft<'a> {
        let changed = (self.machines != self.draft.bought)
            .then(|| self.draft.replayed(&self.machines.into_iter().map(Some).collect::<Vec<_>>()));
        changed
            .filter(|changed| changed.waiting.len() == self.draft.waiting.len())
            .unwrap_or_else(|| self.draft.clone())
    }
}
