//! Vector bin packing with priced bins of many kinds. It knows nothing of Kubernetes.
//!
//! [`pack`] dives through a pattern LP that is solved by column generation, then improves the result by ruin and
//! recreate. [`lower_bound`] turns the same LP's duals into a proof.

mod bound;
mod coarse;
mod columns;
pub(crate) mod cover;
mod dive;
mod few;
mod greedy;
mod knapsack;
mod load;
mod master;
mod mix;
mod pricing;
mod relaxation;
mod ruin;
mod stock;
#[cfg(test)]
mod tests;

pub(crate) use bound::lower_bound;
pub(crate) use coarse::roomiest;
use fixedbitset::FixedBitSet;
use load::Load;
pub(crate) use load::share;
pub(crate) use mix::Mix;
use rayon::prelude::*;
use smallvec::SmallVec;
use stock::Stock;

use crate::amounts::{Amounts, fit};
use crate::monitor::Monitor;
use crate::tuning::{LP_TOLERANCE, PRICING_BRANCHES};
use crate::work::Work;

/// Something that is counted bin by bin, such as the replicas of one service.
pub(crate) type Token = usize;

/// Existing bins beyond this many are filled greedily, since each is a row of the LP.
pub(crate) const MOST_EXISTING_BINS: usize = 24;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Problem {
    pub items: Vec<Item>,
    pub kinds: Vec<Kind>,
    /// Sets of families, for items to name.
    pub sets: Vec<FixedBitSet>,
    /// How much there is of each thing that bins use up.
    pub limits: Vec<i64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Item {
    pub size: Amounts,
    pub count: u32,
    /// The set of families whose bins it may go in.
    pub allowed: usize,
    pub tokens: Tokens,
    /// When limits leave items out, those of a higher rank are kept.
    pub rank: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tokens {
    /// Each copy of the item adds one of each to its bin.
    pub marks: SmallVec<[Token; 2]>,
    /// The most of each that a bin with the item may hold, the item's own included.
    pub caps: SmallVec<[(Token, u32); 2]>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub room: Amounts,
    pub cost: i64,
    pub family: usize,
    /// What one bin takes of each limit.
    pub uses: SmallVec<[(usize, i64); 2]>,
    /// The tokens that a bin starts with.
    pub marked: Vec<(Token, u32)>,
    /// The bins are there already: they are free, and `uses` names a limit that says how many.
    pub existing: bool,
    /// For the bound only: the bins differ, `room` is their mean, and this is the most that any has of each dimension.
    pub widest: Option<Amounts>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Bin {
    pub kind: usize,
    /// Items and how many of each.
    pub items: Vec<(usize, u32)>,
}

/// How hard to search.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Effort<'m> {
    /// What the dive may take at full precision, and ruin and recreate after it.
    pub steps: u64,
    pub monitor: &'m Monitor,
}

impl Effort<'_> {
    /// The share by which a column must beat its price to enter the LP. It rises as the steps run out.
    fn tolerance(&self, work: &Work) -> f64 {
        let used = (work.spent() + 1) as f64 / self.steps as f64;
        (LP_TOLERANCE.start() * (1.0 + 4.0 * used * used)).min(*LP_TOLERANCE.end())
    }

    fn branches(&self, work: &Work) -> u32 {
        if work.spent() < self.steps { PRICING_BRANCHES } else { 0 }
    }

    fn is_spent(&self, work: &Work) -> bool {
        work.spent() > self.steps || self.monitor.should_stop()
    }

    fn shared_by(self, parts: usize) -> Self {
        Self { steps: self.steps / parts.max(1).isqrt() as u64, ..self }
    }
}

impl Problem {
    fn allows(&self, item: usize, kind: usize) -> bool {
        self.sets[self.items[item].allowed].contains(self.kinds[kind].family)
    }

    /// The position of the first of the kinds whose bin holds all of these items.
    fn first_holding(&self, mut kinds: impl Iterator<Item = usize>, items: &[(usize, u32)]) -> Option<usize> {
        let total = |dimension: usize| -> i64 {
            let sizes =
                items.iter().map(|&(item, count)| self.items[item].size[dimension].saturating_mul(count.into()));
            sizes.fold(0, i64::saturating_add)
        };
        let totals: Amounts = (0..self.items[items.first()?.0].size.len()).map(total).collect();
        let has_caps = items.iter().any(|&(item, _)| !self.items[item].tokens.caps.is_empty());
        let keeps_caps = |kind: usize| {
            let mut load = Load::new(&self.items, &self.kinds[kind]);
            items.iter().all(|&(item, count)| load.add_up_to(item, count) == count)
        };
        kinds.position(|kind| {
            fit(&totals, &self.kinds[kind].room)
                && items.iter().all(|&(item, _)| self.allows(item, kind))
                && (!has_caps || keeps_caps(kind))
        })
    }

    fn cost(&self, bins: &[Bin]) -> i64 {
        bins.iter().fold(0, |sum, bin| sum.saturating_add(self.kinds[bin.kind].cost))
    }

    /// Splits the items into parts that share no family and no limit.
    fn independent_parts(&self) -> Vec<Vec<usize>> {
        let families = self.kinds.iter().map(|kind| kind.family + 1).max().unwrap_or(0);
        let mut parent: Vec<usize> = (0..families + self.limits.len() + self.sets.len()).collect();
        fn root(parent: &mut [usize], mut member: usize) -> usize {
            while parent[member] != member {
                parent[member] = parent[parent[member]];
                member = parent[member];
            }
            member
        }
        let set_member = |set: usize| families + self.limits.len() + set;
        let by_limit =
            self.kinds.iter().flat_map(|kind| kind.uses.iter().map(|&(limit, _)| (kind.family, families + limit)));
        let by_set = self.sets.iter().enumerate().flat_map(|(set, members)| {
            members.ones().filter(|&family| family < families).map(move |family| (family, set_member(set)))
        });
        for (a, b) in by_limit.chain(by_set) {
            let (a, b) = (root(&mut parent, a), root(&mut parent, b));
            parent[a] = b;
        }
        let mut parts = indexmap::IndexMap::<usize, Vec<usize>>::new();
        for (id, item) in self.items.iter().enumerate() {
            parts.entry(root(&mut parent, set_member(item.allowed))).or_default().push(id);
        }
        parts.into_values().collect()
    }
}

/// Cheap bins that hold all the items that the limits allow.
pub(crate) fn pack(problem: &Problem, effort: Effort, total: &Work) -> Vec<Bin> {
    let parts = problem.independent_parts();
    let pack_part = |part: &Vec<usize>| {
        let (effort, work) = (effort.shared_by(parts.len()), Work::default());
        let mut stock =
            Stock::new(problem, part.iter().map(|&item| (item, problem.items[item].count)), &problem.limits);
        let mut bins = greedy::fill_surplus_existing(&mut stock);
        let dived = dive::dive(&mut stock, effort, None, &work);
        bins.extend(ruin::improved(dived, stock, effort, &work));
        total.spend(work.spent() as usize);
        bins
    };
    parts.par_iter().flat_map_iter(pack_part).collect()
}
