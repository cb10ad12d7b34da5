//! What is still to be packed, and what it can still be packed in.

use fixedbitset::FixedBitSet;

use super::{Bin, Problem};
use crate::local_search::{Shortfall, shortfall};

#[derive(Debug, Clone)]
pub(super) struct Stock<'p> {
    pub problem: &'p Problem,
    /// For each item, how many are unpacked.
    pub left: Vec<u32>,
    /// The items with some left, and until the next `tidy` those that have run out.
    pub open: Vec<usize>,
    /// The kinds that some item of this stock may go in.
    pub kinds: Vec<usize>,
    pub limits: Vec<i64>,
}

impl<'p> Stock<'p> {
    pub fn new(problem: &'p Problem, items: impl Iterator<Item = (usize, u32)>, limits: &[i64]) -> Self {
        let left = vec![0; problem.items.len()];
        let mut stock = Self { problem, left, open: Vec::new(), kinds: Vec::new(), limits: limits.to_vec() };
        let mut families = FixedBitSet::new();
        for (item, count) in items {
            stock.give_back(item, count);
            families.union_with(&problem.sets[problem.items[item].allowed]);
        }
        stock.kinds = (0..problem.kinds.len()).filter(|&kind| families.contains(problem.kinds[kind].family)).collect();
        stock.kinds.sort_by_key(|&kind| problem.kinds[kind].cost);
        stock
    }

    pub fn tidy(&mut self) {
        self.open.retain(|&item| self.left[item] > 0);
    }

    pub fn can_afford(&self, kind: usize) -> bool {
        self.problem.kinds[kind].uses.iter().all(|&(limit, amount)| amount <= self.limits[limit])
    }

    /// The kinds that the limits allow one more of, cheapest first.
    pub fn affordable(&self) -> impl Iterator<Item = usize> + Clone {
        self.kinds.iter().copied().filter(|&kind| self.can_afford(kind))
    }

    /// Charges the limits for so many bins; a negative number refunds.
    pub fn pay(&mut self, kind: usize, bins: i64) {
        for &(limit, amount) in &self.problem.kinds[kind].uses {
            self.limits[limit] -= bins * amount;
        }
    }

    pub fn take(&mut self, items: &[(usize, u32)]) {
        items.iter().for_each(|&(item, count)| self.left[item] -= count);
    }

    /// Call on a tidy stock.
    pub fn give_back(&mut self, item: usize, count: u32) {
        if self.left[item] == 0 {
            self.open.push(item);
        }
        self.left[item] += count;
    }

    /// Takes a bin and its items out of the stock.
    pub fn commit(&mut self, bin: &Bin) {
        self.pay(bin.kind, 1);
        self.take(&bin.items);
    }

    /// The cheapest affordable kind under `below` that holds all of these items.
    pub fn cheapest_holding(&self, items: &[(usize, u32)], below: i64) -> Option<usize> {
        let mut cheaper = self.affordable().take_while(|&kind| self.problem.kinds[kind].cost < below);
        cheaper.nth(self.problem.first_holding(cheaper.clone(), items)?)
    }

    /// Moves a paid bin's items to the cheapest kind that holds them.
    pub fn shrink(&mut self, bin: &mut Bin) {
        self.pay(bin.kind, -1);
        bin.kind = self.cheapest_holding(&bin.items, self.problem.kinds[bin.kind].cost).unwrap_or(bin.kind);
        self.pay(bin.kind, 1);
    }

    /// How many items are unpacked at each rank.
    pub fn shortfall(&self) -> Shortfall {
        shortfall(self.open.iter().map(|&item| (self.problem.items[item].rank as i32, self.left[item] as usize)))
    }
}
