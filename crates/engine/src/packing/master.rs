//! The restricted master LP: cover every demand at least cost, within the limits.
//!
//! Column generation adds a few columns and solves again thousands of times, which general solvers in pure Rust
//! do from scratch. This is a revised primal simplex with a dense inverse that carries on from its last basis. It
//! need not be exact: plans are checked in integers, and the bound holds for any duals.

use super::Work;

const EPSILON: f64 = 1e-9;

struct Column {
    cost: f64,
    entries: Vec<(usize, f64)>,
}

pub(super) struct Master {
    rows: usize,
    tolerance: f64,
    demands: usize,
    /// First a shortfall or slack column for each row, then a surplus column for each demand, then the caller's.
    columns: Vec<Column>,
    basis: Vec<usize>,
    /// Row-major.
    inverse: Vec<f64>,
    values: Vec<f64>,
    duals: Vec<f64>,
}

impl Master {
    /// Each demand is an amount and the cost of leaving a unit of it uncovered. Each limit row sums to at most one.
    /// A column enters only if it is worth more than its cost by the share `tolerance`.
    pub fn new(demands: &[(f64, f64)], limits: usize, tolerance: f64) -> Self {
        let rows = demands.len() + limits;
        let penalty = |row: usize| demands.get(row).map_or(0.0, |&(_, penalty)| penalty);
        let unit = (0..rows).map(|row| Column { cost: penalty(row), entries: vec![(row, 1.0)] });
        let surplus = (0..demands.len()).map(|row| Column { cost: 0.0, entries: vec![(row, -1.0)] });
        let mut inverse = vec![0.0; rows * rows];
        inverse.iter_mut().step_by(rows + 1).for_each(|diagonal| *diagonal = 1.0);
        // Unequal nudges break the ties that would let the simplex cycle.
        let nudge = |row: usize| 1e-8 * (1.0 + (row * 37 % 101) as f64 / 101.0);
        let value = |row: usize| demands.get(row).map_or(1.0 + nudge(row), |&(amount, _)| amount - nudge(row));
        Self {
            rows,
            tolerance,
            demands: demands.len(),
            columns: unit.chain(surplus).collect(),
            basis: (0..rows).collect(),
            inverse,
            values: (0..rows).map(value).collect(),
            duals: (0..rows).map(penalty).collect(),
        }
    }

    /// Limit rows are numbered after the demands.
    pub fn add(&mut self, cost: f64, entries: Vec<(usize, f64)>) {
        self.columns.push(Column { cost, entries });
    }

    /// What one more unit of each demand would cost, then what the whole of each limit is worth.
    pub fn duals(&self) -> impl Iterator<Item = f64> {
        let signed = self.duals.iter().enumerate().map(|(row, &dual)| if row < self.demands { dual } else { -dual });
        signed.map(|dual| if dual > 1e-12 { dual } else { 0.0 })
    }

    pub fn objective(&self) -> f64 {
        self.basis.iter().zip(&self.values).map(|(&column, value)| self.columns[column].cost * value).sum()
    }

    /// The caller's columns that are in use, by order of adding, with their amounts.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        let amounts = self.basis.iter().zip(&self.values).filter(|&(_, &amount)| amount > 1e-5);
        amounts.filter_map(|(column, &amount)| Some((column.checked_sub(self.rows + self.demands)?, amount)))
    }

    /// Returns whether the basis changed.
    pub fn solve(&mut self, work: &Work) -> bool {
        let mut direction = vec![0.0; self.rows];
        let mut shortlist = Vec::new();
        for pivots in 0..50 * self.rows {
            let Some((entering, reduced_cost)) = self.entering(&mut shortlist, work) else { return pivots > 0 };
            let entries = &self.columns[entering].entries;
            for (step, inverse) in direction.iter_mut().zip(self.inverse.chunks_exact(self.rows)) {
                *step = entries.iter().map(|&(row, entry)| inverse[row] * entry).sum();
            }
            work.spend(self.rows * entries.len());
            let Some(leaving) = self.leaving(&direction) else { return pivots > 0 };
            self.pivot(leaving, &direction, reduced_cost, work);
            self.basis[leaving] = entering;
        }
        true
    }

    fn reduced_cost(&self, column: usize) -> f64 {
        let Column { cost, entries } = &self.columns[column];
        cost - entries.iter().map(|&(row, entry)| self.duals[row] * entry).sum::<f64>()
    }

    /// The best of the columns that looked good at the last full scan, which is repeated when none is left.
    fn entering(&self, shortlist: &mut Vec<(usize, f64)>, work: &Work) -> Option<(usize, f64)> {
        let improves =
            |&(column, reduced): &(usize, f64)| reduced < -EPSILON - self.tolerance * self.columns[column].cost;
        shortlist.iter_mut().for_each(|(column, reduced)| *reduced = self.reduced_cost(*column));
        shortlist.retain(improves);
        work.spend(8 * shortlist.len());
        if shortlist.is_empty() {
            shortlist
                .extend((0..self.columns.len()).map(|column| (column, self.reduced_cost(column))).filter(improves));
            work.spend(8 * self.columns.len());
            if shortlist.len() > 16 {
                shortlist.select_nth_unstable_by(16, |a, b| a.1.total_cmp(&b.1));
                shortlist.truncate(16);
            }
        }
        shortlist.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Of the rows that block the step, nearly alike, the one with the largest pivot (Harris's test).
    fn leaving(&self, direction: &[f64]) -> Option<usize> {
        let blocking = || (0..self.rows).filter(|&row| direction[row] > 1e-7);
        let reach = blocking().map(|row| (self.values[row] + 1e-10) / direction[row]).fold(f64::INFINITY, f64::min);
        blocking()
            .filter(|&row| self.values[row] / direction[row] <= reach)
            .max_by(|&a, &b| direction[a].total_cmp(&direction[b]))
    }

    fn pivot(&mut self, leaving: usize, direction: &[f64], reduced_cost: f64, work: &Work) {
        let pivot_row: Vec<f64> =
            self.inverse[leaving * self.rows..][..self.rows].iter().map(|entry| entry / direction[leaving]).collect();
        let step = self.values[leaving] / direction[leaving];
        for (row, inverse) in self.inverse.chunks_exact_mut(self.rows).enumerate() {
            if row == leaving {
                inverse.copy_from_slice(&pivot_row);
                self.values[row] = step;
            } else if direction[row].abs() > 1e-12 {
                inverse.iter_mut().zip(&pivot_row).for_each(|(entry, pivot)| *entry -= direction[row] * pivot);
                self.values[row] = (self.values[row] - direction[row] * step).max(0.0);
                work.spend(self.rows / 3);
            }
        }
        self.duals.iter_mut().zip(&pivot_row).for_each(|(dual, pivot)| *dual += reduced_cost * pivot);
    }
}
