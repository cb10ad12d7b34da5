//! States a draft's waiting pods as a packing problem, and carries the packing back.
//!
//! Rules on nodes become the families of bins that an item may go in. Rules between pods on one host become tokens.
//! Rules between pods across a wider domain are settled first, by pinning each such pod to a domain.

mod bins;
mod pins;
mod relaxed;
mod tokens;

use bins::{Bins, Source};
use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
pub(super) use pins::DomainChoice;
pub(super) use relaxed::Prover;
use rustc_hash::FxBuildHasher;
use tokens::TokenTable;

use super::bundles::{self, Ties};
use crate::amounts::Amounts;
use crate::draft::Draft;
use crate::packing::{self, Effort, Item, Problem, Tokens};
use crate::work::Work;

/// Which priority groups a pod is offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tiers {
    /// The best one that can take it.
    Best,
    /// All of them, the lower ones as a last resort, so that they can share a maximum.
    All,
}

/// What a lower priority group's prices count as, for each step down, when all groups are offered.
const TIER_SURCHARGE: i64 = 16;

/// Packs the waiting pods into the room there is and into new nodes.
pub(super) fn pack(
    draft: &mut Draft,
    (ties, domain_choice, tiers): (Ties, DomainChoice, Tiers),
    effort: Effort,
    work: &Work,
) {
    let index = draft.index();
    let tokens = TokenTable::cautious(index, &draft.waiting);
    let (bins, runs) = (Bins::new(draft, &tokens), bundles::runs(draft, ties));
    let mut priorities: Vec<i32> = draft.waiting.iter().map(|&pod| index.group(pod).priority).collect();
    priorities.dedup();

    let mut items = Items::default();
    let mut order = Vec::new();
    pins::pin(draft, &bins, &runs, (domain_choice, tiers), |run, bundle, allowed| {
        index.checkpoint();
        let priority = bundles::priority(index, bundle);
        let rank = priorities.len() - priorities.partition_point(|&other| other >= priority);
        order.push((bundle, items.add(&run.requests, allowed, tokens.of(index, bundle), rank as u32, 1)));
    });
    if order.is_empty() {
        return;
    }
    let mut problem = items.into_problem(&bins);
    for kind in problem.kinds.iter_mut().filter(|_| tiers == Tiers::All) {
        if let Source::Tier(tier) = bins.families[kind.family].source {
            kind.cost = kind.cost.saturating_mul(1 + TIER_SURCHARGE * tier as i64);
        }
    }

    let mut nodes = vec![Vec::new(); problem.items.len()];
    for bin in packing::pack(&problem, effort, work) {
        let node = bins.node(bin.kind, draft);
        bin.items.iter().for_each(|&(item, count)| nodes[item].extend(std::iter::repeat_n(node, count as usize)));
    }
    let packed = order.into_iter().filter_map(|(bundle, item)| Some((bundle, nodes[item].pop()?)));
    draft.place_all(packed.flat_map(|(bundle, node)| bundle.iter().map(move |&pod| (pod, node))).collect());
}

/// Gathers like pods into items.
#[derive(Default)]
struct Items {
    sets: IndexSet<FixedBitSet, FxBuildHasher>,
    counts: IndexMap<(Amounts, usize, Tokens, u32), u32, FxBuildHasher>,
}

impl Items {
    fn add(&mut self, size: &Amounts, allowed: &FixedBitSet, tokens: Tokens, rank: u32, count: u32) -> usize {
        let set = self.sets.get_index_of(allowed).unwrap_or_else(|| self.sets.insert_full(allowed.clone()).0);
        let entry = self.counts.entry((size.clone(), set, tokens, rank));
        let item = entry.index();
        *entry.or_default() += count;
        item
    }

    fn into_problem(self, bins: &Bins) -> Problem {
        let item = |((size, allowed, tokens, rank), count)| Item { size, count, allowed, tokens, rank };
        Problem {
            items: self.counts.into_iter().map(item).collect(),
            kinds: bins.kinds.clone(),
            sets: self.sets.into_iter().collect(),
            limits: bins.limits.clone(),
        }
    }
}
