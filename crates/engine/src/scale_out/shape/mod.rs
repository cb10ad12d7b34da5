//! States a draft's waiting pods as a packing problem, and carries the packing back.
//!
//! Rules on nodes become the families of bins that an item may go in. Rules between pods on one host become tokens.
//! Rules between pods across a wider domain are settled first, by pinning each such pod to a domain.

mod bins;
mod pins;
mod relaxed;
mod tokens;

use bins::Bins;
use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
pub(crate) use pins::Lean;
pub(crate) use relaxed::{least_ceiling, lower_bound};
use rustc_hash::FxBuildHasher;
use tokens::TokenTable;

use crate::cancel::checkpoint;
use crate::draft::Draft;
use crate::index::{Amounts, PodId};
use crate::options::Monitor;
use crate::packing::{self, Effort, Item, Problem, Tokens};

/// Packs the waiting pods into the room there is and into new nodes, each pod in its best priority group.
pub(crate) fn pack(draft: &mut Draft, lean: Lean, effort: Effort, monitor: &Monitor) {
    let index = draft.index();
    let tokens = TokenTable::cautious(index, &draft.waiting);
    let bins = Bins::new(draft, &tokens);
    let mut priorities: Vec<i32> = draft.waiting.iter().map(|&pod| index.group(pod).priority).collect();
    priorities.dedup();

    let mut items = Items::default();
    let mut order = Vec::new();
    pins::pin(draft, &bins, lean, |pod, allowed| {
        let group = index.group(pod);
        let rank = priorities.len() - priorities.partition_point(|&priority| priority >= group.priority);
        let item = items.add(&group.requests, allowed, tokens.of(group.profile), rank as u32, 1);
        order.push((pod, item));
    });
    if order.is_empty() {
        return;
    }
    let problem = items.into_problem(&bins);

    let mut seats = vec![Vec::new(); problem.items.len()];
    for bin in packing::pack(&problem, effort, monitor) {
        let node = bins.node(bin.kind, draft);
        bin.items.iter().for_each(|&(item, count)| seats[item].extend(std::iter::repeat_n(node, count as usize)));
    }
    let seated = |(pod, item): (PodId, usize)| Some((pod, seats[item].pop()?));
    draft.place_all(order.into_iter().filter_map(seated).collect());
}

/// Gathers like pods into items.
#[derive(Default)]
struct Items {
    sets: IndexSet<FixedBitSet, FxBuildHasher>,
    counts: IndexMap<(Amounts, usize, Tokens, u32), u32, FxBuildHasher>,
}

impl Items {
    fn add(&mut self, size: &Amounts, allowed: &FixedBitSet, tokens: Tokens, rank: u32, count: u32) -> usize {
        checkpoint();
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
