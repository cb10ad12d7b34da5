//! The linear relaxation of filling one bin: the most value if items could be cut.

use smallvec::{SmallVec, smallvec};

use super::{Item, Work};

/// One number for each dimension.
pub(super) type Rates = SmallVec<[f64; 6]>;

/// An item on offer to a bin.
#[derive(Debug, Clone, Copy)]
pub(super) struct Candidate {
    pub item: usize,
    pub value: f64,
    pub most: u32,
}

pub(super) struct Relaxed {
    /// How much of each candidate is taken.
    pub amounts: Vec<f64>,
    /// The worth of a unit of each dimension.
    pub rates: Rates,
    /// No filling is worth more.
    pub ceiling: f64,
}

pub(super) fn at_rates(rates: &[f64], amounts: &[i64]) -> f64 {
    rates.iter().zip(amounts).map(|(rate, &amount)| rate * amount.max(0) as f64).sum()
}

/// An upper bound on any filling's value. It holds for any rates that are not negative (Lagrangian duality).
pub(super) fn ceiling(items: &[Item], candidates: &[Candidate], free: &[i64], rates: &[f64]) -> f64 {
    let surplus = |c: &Candidate| (c.value - at_rates(rates, &items[c.item].size)).max(0.0) * f64::from(c.most);
    at_rates(rates, free) + candidates.iter().map(surplus).sum::<f64>()
}

/// Solves by the dual simplex with bound flipping, which takes a few pivots however many candidates there are.
pub(super) fn relax(items: &[Item], candidates: &[Candidate], free: &[i64], work: &Work) -> Relaxed {
    let mut tableau = Tableau::new(items, candidates, free);
    for _ in 0..8 * free.len() {
        work.spend(tableau.body.len() * 3 + 20 * candidates.len());
        if !tableau.pivot() {
            break;
        }
    }
    let count = candidates.len();
    let rate = |(dimension, &free): (usize, &i64)| (-tableau.profit[count + dimension]).max(0.0) / free.max(1) as f64;
    let rates: Rates = free.iter().enumerate().map(rate).collect();
    let mut amounts = tableau.value;
    amounts.truncate(count);
    Relaxed { amounts, ceiling: ceiling(items, candidates, free, &rates), rates }
}

/// Variables are the candidates, then a slack for each dimension. Rows are scaled so that the bin's size is one.
struct Tableau {
    body: Vec<f64>,
    profit: Vec<f64>,
    value: Vec<f64>,
    upper: Vec<f64>,
    basis: SmallVec<[usize; 6]>,
    breaks: Vec<(f64, usize)>,
}

impl Tableau {
    /// Takes all of every candidate, which is optimal if it fits and a dual feasible start if not.
    fn new(items: &[Item], candidates: &[Candidate], free: &[i64]) -> Self {
        let (count, width) = (candidates.len(), candidates.len() + free.len());
        let mut upper: Vec<f64> = candidates.iter().map(|candidate| candidate.most.into()).collect();
        let mut value = upper.clone();
        let mut body = vec![0.0; free.len() * width];
        for (dimension, row) in body.chunks_exact_mut(width).enumerate() {
            let scale = 1.0 / free[dimension].max(1) as f64;
            for (entry, candidate) in row.iter_mut().zip(candidates) {
                *entry = items[candidate.item].size[dimension] as f64 * scale;
            }
            row[count + dimension] = 1.0;
            value.push(1.0 - row.iter().zip(&upper).map(|(entry, most)| entry * most).sum::<f64>());
        }
        upper.resize(width, f64::INFINITY);
        let mut profit: Vec<f64> = candidates.iter().map(|candidate| candidate.value).collect();
        profit.resize(width, 0.0);
        Self { body, profit, value, upper, basis: (count..width).collect(), breaks: Vec::with_capacity(width) }
    }

    /// Brings the basic variable that is furthest out of range to its bound. False when there is none.
    fn pivot(&mut self) -> bool {
        let width = self.value.len();
        let excess = |variable: usize| {
            let value = self.value[variable];
            if value < 0.0 { value } else { (value - self.upper[variable]).max(0.0) }
        };
        let rows = self.basis.iter().map(|&variable| excess(variable)).enumerate();
        let Some((row, excess)) =
            rows.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).filter(|worst| worst.1.abs() > 1e-9)
        else {
            return false;
        };

        self.breaks.clear();
        for (variable, &entry) in self.body[row * width..][..width].iter().enumerate() {
            let may_rise = self.value[variable] == 0.0;
            if entry.abs() > 1e-11 && (entry * excess > 0.0) == may_rise && !self.basis.contains(&variable) {
                self.breaks.push(((self.profit[variable] / entry).abs(), variable));
            }
        }
        self.breaks.sort_unstable_by_key(|&(ratio, _)| ratio.to_bits());
        let mut remaining = excess;
        for at in 0..self.breaks.len() {
            let variable = self.breaks[at].1;
            let (entry, span) = (self.body[row * width + variable], self.upper[variable]);
            let wanted = remaining / entry;
            if wanted.abs() <= span {
                let leaving = self.basis[row];
                self.shift(variable, wanted);
                self.value[leaving] = if excess < 0.0 { 0.0 } else { self.upper[leaving] };
                self.exchange(row, variable);
                return true;
            }
            self.shift(variable, span.copysign(wanted));
            remaining -= entry * span.copysign(wanted);
        }
        false
    }

    fn shift(&mut self, variable: usize, by: f64) {
        let width = self.value.len();
        self.value[variable] += by;
        for (row, &basic) in self.basis.iter().enumerate() {
            self.value[basic] -= self.body[row * width + variable] * by;
        }
    }

    fn exchange(&mut self, row: usize, entering: usize) {
        let width = self.value.len();
        let (above, rest) = self.body.split_at_mut(row * width);
        let (pivot_row, below) = rest.split_at_mut(width);
        let scale = 1.0 / pivot_row[entering];
        pivot_row.iter_mut().for_each(|entry| *entry *= scale);
        let others = above.chunks_exact_mut(width).chain(below.chunks_exact_mut(width));
        for other in others.chain([&mut self.profit[..]]) {
            let factor = other[entering];
            other.iter_mut().zip(&*pivot_row).for_each(|(entry, pivot)| *entry -= factor * pivot);
        }
        self.basis[row] = entering;
    }
}

pub(super) fn no_rates(dimensions: usize) -> Rates {
    smallvec![0.0; dimensions]
}
