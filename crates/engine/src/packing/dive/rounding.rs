//! Rounds the LP: puts real items into real bins, after the LP's patterns of rows in shapes.

use crate::packing::coarse::Coarse;
use crate::packing::columns::Columns;
use crate::packing::load::{Load, bulk};
use crate::packing::relaxation::{Candidate, relax};
use crate::packing::stock::Stock;
use crate::packing::{Bin, Work, knapsack};

/// A bin that misses its pattern is kept if it is still worth this share of its price.
const GOOD_ENOUGH: f64 = 0.993;
/// The share of the LP's cost that one round may round up.
const ROUNDED_PER_ROUND: f64 = 0.25;
/// How many members of a row are tried for one place in a bin.
const SAMPLE: usize = 24;

pub(super) struct Rounder<'d, 'p> {
    stock: &'d mut Stock<'p>,
    coarse: &'d Coarse,
    columns: &'d Columns<'d>,
    work: &'d Work,
    /// Each row's members that have some left.
    members: Vec<Vec<usize>>,
    /// The share of its price that a bin which misses its pattern must be worth.
    good_enough: f64,
}

/// A bin being filled. Its items are still in the stock.
struct OpenBin<'p> {
    kind: usize,
    load: Load<'p>,
    /// The row of each item that was taken from the pattern.
    filled: Vec<(usize, usize)>,
    worth: f64,
    complete: bool,
    /// Its worth as a share of its price.
    quality: f64,
}

impl<'d, 'p> Rounder<'d, 'p> {
    pub fn new(stock: &'d mut Stock<'p>, coarse: &'d Coarse, columns: &'d Columns, work: &'d Work) -> Self {
        Self { stock, coarse, columns, work, members: coarse.members.clone(), good_enough: GOOD_ENOUGH }
    }

    /// Makes bins of the whole parts of the chosen columns, and if those are few of the first fractions too.
    pub fn fix(mut self, chosen: &[(usize, f64)], one_at_a_time: bool) -> Vec<Bin> {
        let mut bins = Vec::new();
        let mut wholes: Vec<u64> =
            chosen.iter().map(|&(_, amount)| if one_at_a_time { 0 } else { (amount + 1e-4) as u64 }).collect();
        let wanted = wholes.iter().sum::<u64>() as usize / 3;
        // A round costs too much to end with a handful of many bins, so standards drop until a third are made.
        for leniency in [1.0, 2.0, 4.0, 8.0] {
            self.good_enough = 1.0 - leniency * (1.0 - GOOD_ENOUGH);
            for (&(column, _), wholes) in chosen.iter().zip(&mut wholes) {
                while *wholes > 0 && self.try_pattern(column, &mut bins) {
                    *wholes -= 1;
                }
            }
            if bins.len() >= wanted {
                break;
            }
        }
        self.good_enough = GOOD_ENOUGH;
        let price = |column: usize| self.columns.price(self.columns.patterns[column].kind);
        let prices: Vec<f64> = chosen.iter().map(|&(column, _)| price(column)).collect();
        let mut quota =
            ROUNDED_PER_ROUND * chosen.iter().zip(&prices).map(|(&(_, amount), price)| amount * price).sum::<f64>();
        quota -= bins.iter().map(|bin| bin.worth).sum::<f64>();
        for (&(column, amount), price) in chosen.iter().zip(prices) {
            if (bins.is_empty() || (price <= quota && amount < 1.0)) && self.try_pattern(column, &mut bins) {
                quota -= price;
            }
        }
        if bins.is_empty() {
            let filled = chosen.iter().filter_map(|&(column, _)| self.best_bin(column));
            if let Some(least_bad) = filled.max_by(|a, b| a.quality.total_cmp(&b.quality)) {
                self.keep(least_bad, &mut bins);
            }
        }
        // Gaps are filled last, so that no later pattern finds its items gone.
        let finish = |mut bin: OpenBin<'p>| {
            bin.load.items.iter().for_each(|&(item, count)| self.stock.left[item] += count);
            self.top_up(&mut bin);
            self.stock.take(&bin.load.items);
            Bin { kind: bin.kind, items: bin.load.items }
        };
        bins.into_iter().map(finish).collect()
    }

    /// Keeps a bin of the pattern if it is good enough.
    fn try_pattern(&mut self, column: usize, bins: &mut Vec<OpenBin<'p>>) -> bool {
        let bin = self.best_bin(column).filter(|bin| bin.quality >= self.good_enough);
        bin.map(|bin| self.keep(bin, bins)).is_some()
    }

    fn keep(&mut self, bin: OpenBin<'p>, bins: &mut Vec<OpenBin<'p>>) {
        self.stock.pay(bin.kind, 1);
        self.stock.take(&bin.load.items);
        bins.push(bin);
    }

    /// The pattern in the kind of its shape that the stock fills best.
    fn best_bin(&mut self, column: usize) -> Option<OpenBin<'p>> {
        self.columns.effort.monitor.cancellation().checkpoint();
        let pattern = &self.columns.patterns[column];
        for &(row, _) in &pattern.items {
            self.members[row].retain(|&item| self.stock.left[item] > 0);
        }
        let twins = self.coarse.twins[pattern.kind].iter().filter(|&&kind| self.stock.can_afford(kind));
        let merit = |bin: &OpenBin| bin.worth * (1.0 + 0.02 * self.fussiness(bin));
        let filled = twins.map(|&kind| self.fill(pattern, kind)).map(|bin| (merit(&bin), bin));
        let (_, mut bin) = filled.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
        if self.coarse.bucketed {
            self.tighten(&mut bin);
            self.top_up(&mut bin);
            self.tighten(&mut bin);
        } else if !bin.complete {
            self.top_up(&mut bin);
        }
        let is_as_planned = bin.complete && !self.coarse.bucketed;
        bin.quality =
            if is_as_planned { 1.0 } else { bin.worth / self.columns.price(pattern.kind).max(f64::MIN_POSITIVE) };
        (!bin.load.items.is_empty()).then_some(bin)
    }

    fn fill(&self, pattern: &Bin, kind: usize) -> OpenBin<'p> {
        let problem = self.stock.problem;
        let load = Load::new(&problem.items, &problem.kinds[kind]);
        let mut bin = OpenBin { kind, load, filled: Vec::new(), worth: 0.0, complete: true, quality: 0.0 };
        for &(row, count) in &pattern.items {
            let (mut missing, mut misses) = (count, 0);
            for &item in self.members[row].iter().filter(|&&item| problem.allows(item, kind)) {
                let added = bin.load.add_up_to(item, missing.min(self.stock.left[item]));
                self.work.spend(20);
                if added > 0 {
                    bin.worth += self.worth(row, item, kind) * f64::from(added);
                    bin.filled.push((row, item));
                    missing -= added;
                }
                misses = if added == 0 { misses + 1 } else { 0 };
                if missing == 0 || misses > 8 * SAMPLE {
                    break;
                }
            }
            bin.complete &= missing == 0;
        }
        bin
    }

    /// The share of a bin's items that have the fewest places to go. Packing those first keeps the last bins easy.
    fn fussiness(&self, bin: &OpenBin) -> f64 {
        let problem = self.stock.problem;
        let choices = |item: usize| problem.sets[problem.items[item].allowed].count_ones(..) as f64;
        let (mut sum, mut items) = (0.0, 1.0);
        for &(item, count) in &bin.load.items {
            sum += f64::from(count) / choices(item);
            items += f64::from(count);
        }
        sum / items
    }

    /// An item's part of its row's dual.
    fn worth(&self, row: usize, item: usize, kind: usize) -> f64 {
        let (problem, worth) = (self.stock.problem, self.columns.worth(row));
        if !self.coarse.bucketed {
            return worth;
        }
        let room = &problem.kinds[kind].room;
        worth * bulk(&problem.items[item].size, room) / bulk(&self.coarse.problem.items[row].size, room)
    }

    fn spare(&self, bin: &OpenBin, item: usize) -> u32 {
        let left = self.stock.left[item];
        if left == 0 || !self.stock.problem.allows(item, bin.kind) { 0 } else { left - bin.load.count(item) }
    }

    fn top_up(&self, bin: &mut OpenBin<'p>) {
        while self.top_up_from_sample(bin) {}
    }

    /// Offers the bin a few items of each row, and returns whether it took any.
    fn top_up_from_sample(&self, bin: &mut OpenBin<'p>) -> bool {
        let problem = self.stock.problem;
        let mut candidates = Vec::new();
        for (row, members) in self.members.iter().enumerate() {
            let mean = &self.coarse.problem.items[row].size;
            let slack = if self.coarse.bucketed { 2 } else { 1 };
            if mean.iter().zip(&bin.load.free).any(|(&size, &free)| size > 0 && size / slack > free) {
                continue;
            }
            let offer = |&item: &usize| {
                let most = bin.load.room_for(item, self.spare(bin, item));
                // An item that the LP rates at nothing is still better packed than not.
                (most > 0).then(|| Candidate { item, value: self.worth(row, item, bin.kind) + 1e-9, most })
            };
            let available = members.iter().filter(|&&item| self.stock.left[item] > 0 && problem.allows(item, bin.kind));
            candidates.extend(available.take(8 * SAMPLE).filter_map(offer).take(4));
            self.work.spend(20 * members.len().min(8 * SAMPLE));
        }
        if candidates.is_empty() {
            return false;
        }
        candidates.sort_by(|a, b| b.value.total_cmp(&a.value));
        let relaxed = relax(&problem.items, &candidates, &bin.load.free, self.work);
        let added = knapsack::fill(&mut bin.load, &candidates, &relaxed, self.work);
        bin.worth += added;
        added > 0.0
    }

    /// Swaps items for others of their row that leave less room, and leave it more evenly.
    fn tighten(&self, bin: &mut OpenBin<'p>) {
        let problem = self.stock.problem;
        let room = &problem.kinds[bin.kind].room;
        let scale = |(&free, &room): (&i64, &i64)| if free < room / 5 { 1.0 / room as f64 } else { 0.0 };
        let scales: Vec<f64> = bin.load.free.iter().zip(room).map(scale).collect();
        for at in 0..bin.filled.len() {
            let (row, held) = bin.filled[at];
            bin.load.remove(held, 1);
            let gap = |item: usize| -> f64 {
                let left = bin.load.free.iter().zip(&problem.items[item].size).map(|(free, size)| (free - size) as f64);
                left.zip(&scales).map(|(left, scale)| (left * scale).powi(2)).sum()
            };
            let members = &self.members[row];
            let sample = members.iter().cycle().skip(at * SAMPLE % members.len()).take(SAMPLE.min(members.len()));
            // A fussy item is swapped only for another, or such items would pile up for the last bins.
            let alike = |item: usize| {
                problem.items[item].allowed == problem.items[held].allowed
                    && problem.items[item].tokens.caps.len() >= problem.items[held].tokens.caps.len()
            };
            let mut best = (gap(held), held);
            for &item in sample {
                if alike(item) && gap(item) < best.0 && bin.load.room_for(item, self.spare(bin, item)) > 0 {
                    best = (gap(item), item);
                }
            }
            bin.load.add(best.1, 1);
            bin.filled[at].1 = best.1;
            bin.worth += self.worth(row, best.1, bin.kind) - self.worth(row, held, bin.kind);
            self.work.spend(20 * SAMPLE);
        }
    }
}
