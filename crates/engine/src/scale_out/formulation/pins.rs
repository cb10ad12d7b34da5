//! Decides the domain of each pod whose rules, across more than a host, involve other waiting pods.
//!
//! The pods are placed one by one under the real rules on stand-in nodes of unlimited size. Any packing that keeps
//! each in its domain can then be scheduled in the same order.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Tiers;
use super::bins::{Bins, Family, Source};
use crate::draft::Draft;
use crate::index::{CPU_DIMENSION, DomainId, HOSTNAME_KEY, Index, KeyId};
use crate::model::{NodeId, PodId};
use crate::rules::Rules;
use crate::scale_out::bundles::{self, Run};
use crate::scale_out::contested;
use crate::snapshot::{Site, Snapshot};

/// Which domain a pod takes when its rules leave a choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DomainChoice {
    /// The cheapest, and among those the emptiest.
    Even,
    /// Always the first that is allowed, counting from this one, so that few pods need few nodes.
    Towards(usize),
}

/// Calls `found` with each bundle that can go somewhere and the families that it may use, in an order that schedules.
pub(super) fn pin<'r>(
    draft: &Draft,
    bins: &Bins,
    runs: &'r [Run],
    (domain_choice, tiers): (DomainChoice, Tiers),
    mut found: impl FnMut(&Run, &'r [PodId], &FixedBitSet),
) {
    let index = draft.index();
    let contested = contested(index, &draft.waiting);
    let (snapshot, load) = (draft.snapshot.fork(), vec![0; bins.families.len()]);
    let mut pinner = Pinner { index, bins, domain_choice, tiers, snapshot, stand_ins: FxHashMap::default(), load };
    let mut tied = Vec::new();
    for run in runs {
        let profiles = run.first().iter().map(|&pod| index.profile(pod));
        let counters = profiles.flat_map(|profile| profile.hard_counters().chain(profile.counted_by.iter().copied()));
        let keys = counters.filter(|&counter| contested.contains(counter)).map(|counter| index.counters[counter].key);
        let keys: SmallVec<[KeyId; 2]> = keys.filter(|&key| key != HOSTNAME_KEY).collect();
        let mut reach = bins.reach(index, run.first(), &run.requests);
        if keys.is_empty() {
            bins.retain(&mut reach, |family| pinner.admits(family, run.first()));
            pinner.keep_tiers(&mut reach);
            run.bundles().filter(|_| !reach.is_clear()).for_each(|bundle| found(run, bundle, &reach));
        } else {
            tied.push(Tied { run, left: &run.pods, keys, rates: rates(bins, &reach, &run.requests), reach });
        }
    }
    loop {
        let mut progressed = false;
        for tied in &mut tied {
            while let Some((bundle, rest)) = tied.left.split_at_checked(tied.run.each)
                && let Some(allowed) = pinner.pin(bundle, tied)
            {
                found(tied.run, bundle, &allowed);
                (tied.left, progressed) = (rest, true);
            }
        }
        tied.retain(|tied| !tied.left.is_empty());
        if !progressed || tied.is_empty() {
            return;
        }
    }
}

/// A run that needs pinning.
struct Tied<'t> {
    run: &'t Run,
    left: &'t [PodId],
    keys: SmallVec<[KeyId; 2]>,
    reach: FixedBitSet,
    /// For each family, roughly what such a pod costs there.
    rates: Vec<u32>,
}

struct Pinner<'p> {
    index: &'p Index<'p>,
    bins: &'p Bins,
    domain_choice: DomainChoice,
    tiers: Tiers,
    snapshot: Snapshot<'p>,
    stand_ins: FxHashMap<usize, NodeId>,
    /// The CPU pinned to each family so far.
    load: Vec<i64>,
}

impl Pinner<'_> {
    fn admits(&self, family: &Family, bundle: &[PodId]) -> bool {
        let takes_the_rest = || {
            let mut fork = self.snapshot.fork();
            let node = fork.add_node(family.machine);
            bundles::bound(&fork, bundle, node).is_some()
        };
        self.snapshot.passes_pod_rules(bundle[0], Site::Fresh(family.machine))
            && (bundle.len() == 1 || matches!(family.source, Source::Nodes { .. }) || takes_the_rest())
    }

    /// A lower priority group gets only what the higher ones cannot take.
    fn keep_tiers(&self, families: &mut FixedBitSet) {
        let best = families.ones().map(|family| self.bins.families[family].source).min();
        self.bins.retain(families, |family| {
            self.tiers == Tiers::All || Some(family.source) == best || matches!(family.source, Source::Nodes { .. })
        });
    }

    fn pin(&mut self, bundle: &[PodId], run: &Tied) -> Option<FixedBitSet> {
        let (index, bins, pod) = (self.index, self.bins, bundle[0]);
        let mut allowed = run.reach.clone();
        bins.retain(&mut allowed, |family| self.admits(family, bundle));
        let chosen =
            allowed.ones().min_by_key(|&family| (bins.families[family].source, self.reluctance(pod, run, family)))?;
        let domains = &index.classes[bins.families[chosen].class].domains;
        bins.retain(&mut allowed, |family| {
            run.keys.iter().all(|&key| index.classes[family.class].domains[key] == domains[key])
        });
        self.keep_tiers(&mut allowed);

        let stand_in =
            *self.stand_ins.entry(chosen).or_insert_with(|| match bins.sites[bins.families[chosen].kinds[0]] {
                Site::Node(node) => node,
                Site::Fresh(machine) => self.snapshot.add_node(machine),
            });
        bundle.iter().for_each(|&pod| self.snapshot.bind(pod, stand_in));
        self.load[chosen] = self.load[chosen].saturating_add(run.run.requests[CPU_DIMENSION].max(1));
        Some(allowed)
    }

    fn reluctance(&self, pod: PodId, run: &Tied, family: usize) -> (u32, u32, i64) {
        let Family { class, machine, .. } = self.bins.families[family];
        match self.domain_choice {
            DomainChoice::Even => {
                let crowd = self
                    .index
                    .profile(pod)
                    .spread
                    .iter()
                    .filter_map(|rule| self.snapshot.count_near(rule.counter, Site::Fresh(machine)));
                (run.rates[family], crowd.sum(), self.load[family])
            }
            DomainChoice::Towards(first) => {
                let domain = self.index.classes[class].domains[run.keys[0]].map_or(0, DomainId::index);
                (u32::from(domain < first), domain as u32, 0)
            }
        }
    }
}

/// The least that a pod's largest share of a node costs in each family, as the bits of a float, which sort as it does.
fn rates(bins: &Bins, reach: &FixedBitSet, requests: &[i64]) -> Vec<u32> {
    let rate = |&kind: &usize| {
        let kind = &bins.kinds[kind];
        let share = crate::packing::share(requests, &kind.room);
        (share <= 1.0).then_some(((kind.cost as f64 * share) as f32).to_bits())
    };
    let is_bought = |id: usize| reach.contains(id) && matches!(bins.families[id].source, Source::Tier(_));
    let least = |id: usize| is_bought(id).then(|| bins.families[id].kinds.iter().filter_map(rate).min()).flatten();
    (0..bins.families.len()).map(|id| least(id).unwrap_or(0)).collect()
}
