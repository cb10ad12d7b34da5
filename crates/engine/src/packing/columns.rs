//! Column generation: the LP over all ways to fill a bin, solved by finding only the ways that matter.
//!
//! The master's duals swing wildly, and columns priced at them are of little use. So columns are priced between
//! them and a centre that no column beats ("in-out" stabilisation). Where that finds none, the centre moves there.

use super::master::Master;
use super::{Bin, Effort, Mix, Problem, Work};
use crate::tuning::LP_TOLERANCE;

/// Leaving an item out costs this many of the dearest bin, and each rank multiplies that again.
const PENALTY: f64 = 30.0;
const DISTINCT_PENALTIES: u32 = 3;
/// How far from the centre towards the master's duals columns are priced.
const PULL: f64 = 0.15;
const MOST_ROUNDS: usize = 2_000;

/// Money in this LP is in units of the dearest bin.
pub(super) struct Columns<'p> {
    pub problem: &'p Problem,
    master: Master,
    /// The master's columns, in order.
    pub patterns: Vec<Bin>,
    pub unit: f64,
    pub effort: Effort<'p>,
    /// A column must beat its price by this share to be added.
    tolerance: f64,
    /// The limit of each limit row.
    limits: Vec<usize>,
    /// The worth of each row, then the rent of each limit. After [`Self::optimise`], the centre.
    point: Vec<f64>,
}

impl<'p> Columns<'p> {
    pub fn new(problem: &'p Problem, effort: Effort<'p>) -> Self {
        let tolerance = *LP_TOLERANCE.start();
        let mut limits: Vec<usize> =
            problem.kinds.iter().flat_map(|kind| &kind.uses).map(|&(limit, _)| limit).collect();
        limits.sort_unstable();
        limits.dedup();
        let top = problem.items.iter().map(|item| item.rank).max().unwrap_or(0);
        let level = |rank: u32| (rank + DISTINCT_PENALTIES.min(top + 1)).saturating_sub(top).max(1);
        let demands: Vec<(f64, f64)> =
            problem.items.iter().map(|item| (item.count.into(), PENALTY.powi(level(item.rank) as i32))).collect();
        let unit = problem.kinds.iter().map(|kind| kind.cost).max().unwrap_or(0).max(1) as f64;
        let mut point = by_size_alone(problem, unit);
        point.resize(demands.len() + limits.len(), 0.0);
        let master = Master::new(&demands, limits.len(), 0.25 * tolerance);
        Self { problem, master, patterns: Vec::new(), unit, effort, tolerance, limits, point }
    }

    pub fn add(&mut self, pattern: Bin) {
        self.add_fractions(pattern.kind, pattern.items.iter().map(|&(row, count)| (row, count.into())).collect());
        self.patterns.push(pattern);
    }

    /// Adds a column that is no pattern, after which `patterns` no longer lines up with the master.
    pub fn add_fractions(&mut self, kind: usize, mut entries: Vec<(usize, f64)>) {
        entries.extend(self.limit_shares(kind).map(|(row, share)| (self.problem.items.len() + row, share)));
        self.master.add(self.problem.kinds[kind].cost as f64 / self.unit, entries);
    }

    pub fn objective(&self) -> f64 {
        self.master.objective()
    }

    /// The patterns in use, and how many bins of each.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        self.master.solution()
    }

    pub fn worth(&self, row: usize) -> f64 {
        self.point[row]
    }

    pub fn worth_of(&self, rows: &[(usize, u32)]) -> f64 {
        rows.iter().map(|&(row, count)| self.point[row] * f64::from(count)).sum()
    }

    pub fn worth_of_all(&self) -> f64 {
        self.problem.items.iter().zip(&self.point).map(|(item, worth)| worth * f64::from(item.count)).sum()
    }

    /// A kind's cost, with what its use of scarce limits is worth.
    pub fn price(&self, kind: usize) -> f64 {
        let rent: f64 = self.limit_shares(kind).map(|(row, share)| self.rents()[row] * share).sum();
        self.problem.kinds[kind].cost as f64 / self.unit + rent
    }

    /// What a filling of a kind must be worth to become a column.
    pub fn target(&self, kind: usize) -> f64 {
        self.price(kind) * (1.0 + self.tolerance) + 2e-9
    }

    /// What all the limits are worth, but for those that count existing bins.
    pub fn rent_of_purchases(&self) -> f64 {
        let existing = self.problem.kinds.iter().filter(|kind| kind.existing);
        let counts_existing =
            |limit: usize| existing.clone().any(|kind| kind.uses.iter().any(|&(used, _)| used == limit));
        self.limits.iter().zip(self.rents()).filter(|&(&limit, _)| !counts_existing(limit)).map(|(_, rent)| rent).sum()
    }

    /// Scales the centre down, once it turns out that some column beats it by this factor.
    pub fn deflate(&mut self, excess: f64) {
        self.point[..self.problem.items.len()].iter_mut().for_each(|worth| *worth /= excess);
    }

    /// Calls `price` to add columns, and to say whether it did, until the LP is within the tolerance of its optimum.
    pub fn optimise(&mut self, work: &Work, mut price: impl FnMut(&mut Self) -> bool) {
        let mut centre = self.point.clone();
        let mut pull = PULL;
        for _ in 0..MOST_ROUNDS {
            let has_moved = self.master.solve(work);
            if self.effort.monitor.should_stop() {
                break;
            }
            self.tolerance = self.effort.tolerance(work);
            // While the master stands still, only a point nearer to its duals can tell anything new.
            pull = if has_moved { PULL } else { (2.0 * pull).min(1.0) };
            for ((point, centre), dual) in self.point.iter_mut().zip(&centre).zip(self.master.duals()) {
                *point = centre + pull * (dual - centre);
            }
            if !price(self) {
                centre.clone_from(&self.point);
                let floor = self.worth_of_all() - self.rents().iter().sum::<f64>();
                if pull == 1.0 || self.master.objective() <= floor * (1.0 + self.tolerance) {
                    break;
                }
            }
        }
        self.point = centre;
    }

    fn rents(&self) -> &[f64] {
        &self.point[self.problem.items.len()..]
    }

    fn limit_shares(&self, kind: usize) -> impl Iterator<Item = (usize, f64)> {
        self.problem.kinds[kind].uses.iter().filter_map(|&(limit, amount)| {
            Some((self.limits.binary_search(&limit).ok()?, amount as f64 / self.problem.limits[limit].max(1) as f64))
        })
    }
}

/// Each row's worth at the rates of the cheapest mix of new bins that has room for the sum of all sizes.
fn by_size_alone(problem: &Problem, unit: f64) -> Vec<f64> {
    let total = |dimension: usize| -> f64 {
        problem.items.iter().map(|item| item.size[dimension] as f64 * f64::from(item.count)).sum()
    };
    let totals: Vec<f64> = (0..problem.items.first().map_or(0, |item| item.size.len())).map(total).collect();
    let new = problem.kinds.iter().filter(|kind| !kind.existing);
    let mix = Mix::cheapest(&totals, new.map(|kind| (kind.cost as f64 / unit, &kind.room[..])));
    problem.items.iter().map(|item| mix.worth(&item.size)).collect()
}
