//! Decides the domain of each pod whose rules, across more than a host, involve other waiting pods.
//!
//! The pods are placed one by one under the real rules on stand-in nodes of unlimited size. Any packing that keeps
//! each in its domain can then be scheduled in the same order.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bins::{Bins, Family, Source};
use crate::draft::Draft;
use crate::index::{CPU_DIMENSION, HOSTNAME_KEY, Index, KeyId, PodId};
use crate::scale_out::contested;
use crate::snapshot::{NodeId, Site, Snapshot};

/// Which domain a pod takes when its rules leave a choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lean {
    /// The cheapest, and among those the emptiest.
    Even,
    /// Always the first that is allowed, counting from this one, so that few pods need few nodes.
    Towards(usize),
}

/// Calls `found` with each pod that can go somewhere and the families that it may use, in an order that schedules.
pub(super) fn pin(draft: &Draft, bins: &Bins, lean: Lean, mut found: impl FnMut(PodId, &FixedBitSet)) {
    let index = draft.index();
    let contested = contested(index, &draft.waiting);
    let mut pinner = Pinner {
        index,
        bins,
        lean,
        snapshot: draft.snapshot.fork(),
        stand_ins: FxHashMap::default(),
        load: vec![0; bins.families.len()],
    };
    let mut tied = Vec::new();
    for pods in draft.waiting.chunk_by(|&a, &b| index.group_id(a) == index.group_id(b)) {
        let profile = index.profile(pods[0]);
        let counters = profile
            .hard_counters()
            .chain(profile.counted_by.iter().copied())
            .filter(|&counter| contested.contains(counter));
        let keys: SmallVec<[KeyId; 2]> =
            counters.map(|counter| index.counters[counter].key).filter(|&key| key != HOSTNAME_KEY).collect();
        let mut reach = bins.reach(draft, pods[0]);
        if keys.is_empty() {
            bins.retain(&mut reach, |family| draft.snapshot.gets_along(pods[0], Site::Fresh(family.machine)));
            keep_best_tier(bins, &mut reach);
            pods.iter().filter(|_| !reach.is_clear()).for_each(|&pod| found(pod, &reach));
        } else {
            tied.push(Tied { pods, keys, rates: rates(bins, &reach, &index.group(pods[0]).requests), reach });
        }
    }
    loop {
        let mut progressed = false;
        for run in &mut tied {
            while let Some(allowed) = run.pods.first().and_then(|&pod| pinner.pin(pod, run)) {
                found(run.pods[0], &allowed);
                run.pods = &run.pods[1..];
                progressed = true;
            }
        }
        tied.retain(|run| !run.pods.is_empty());
        if !progressed || tied.is_empty() {
            return;
        }
    }
}

/// Pods of one group that need pinning.
struct Tied<'t> {
    pods: &'t [PodId],
    keys: SmallVec<[KeyId; 2]>,
    reach: FixedBitSet,
    /// For each family, roughly what such a pod costs there.
    rates: Vec<u32>,
}

struct Pinner<'p> {
    index: &'p Index<'p>,
    bins: &'p Bins,
    lean: Lean,
    snapshot: Snapshot<'p>,
    stand_ins: FxHashMap<usize, NodeId>,
    /// The CPU pinned to each family so far.
    load: Vec<i64>,
}

impl Pinner<'_> {
    fn pin(&mut self, pod: PodId, run: &Tied) -> Option<FixedBitSet> {
        let (index, bins) = (self.index, self.bins);
        let mut allowed = run.reach.clone();
        bins.retain(&mut allowed, |family| self.snapshot.gets_along(pod, Site::Fresh(family.machine)));
        let chosen =
            allowed.ones().min_by_key(|&family| (bins.families[family].source, self.reluctance(pod, run, family)))?;
        let domains = &index.classes[bins.families[chosen].class].domains;
        bins.retain(&mut allowed, |family| {
            run.keys.iter().all(|&key| index.classes[family.class].domains[key] == domains[key])
        });
        keep_best_tier(bins, &mut allowed);

        let stand_in =
            *self.stand_ins.entry(chosen).or_insert_with(|| match bins.sites[bins.families[chosen].kinds[0]] {
                Site::Node(node) => node,
                Site::Fresh(machine) => self.snapshot.add_node(machine),
            });
        self.snapshot.bind(pod, stand_in);
        self.load[chosen] = self.load[chosen].saturating_add(index.group(pod).requests[CPU_DIMENSION].max(1));
        Some(allowed)
    }

    fn reluctance(&self, pod: PodId, run: &Tied, family: usize) -> (u32, u32, i64) {
        let Family { class, machine, .. } = self.bins.families[family];
        match self.lean {
            Lean::Even => {
                let crowd = self
                    .index
                    .profile(pod)
                    .spread
                    .iter()
                    .filter_map(|rule| self.snapshot.count_near(rule.counter, Site::Fresh(machine)));
                (run.rates[family], crowd.sum(), self.load[family])
            }
            Lean::Towards(first) => {
                let domain = self.index.classes[class].domains[run.keys[0]].unwrap_or(0);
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

/// A lower priority group gets only what the higher ones cannot take.
fn keep_best_tier(bins: &Bins, families: &mut FixedBitSet) {
    let best = families.ones().map(|family| bins.families[family].source).min();
    bins.retain(families, |family| Some(family.source) == best || matches!(family.source, Source::Nodes { .. }));
}
