//! A cost that no packing goes below.
//!
//! Give every item a worth. If no new bin can hold more than `k` times its price in worth, then the items that
//! existing bins cannot take cost at least their worth over `k` (Farley's bound). This holds for any worths: the LP
//! only suggests good ones, so neither its errors nor stopping it early can make the bound wrong.

use super::coarse::Coarse;
use super::columns::Columns;
use super::knapsack::{Verdict, search};
use super::load::Load;
use super::relaxation::{Candidate, Rates, at_rates, relax};
use super::stock::Stock;
use super::{Bin, Problem, Work};
use crate::options::Monitor;
use crate::rules::resources::fit;

/// Scales the items' worth, before anything is taken from it, by far more than sums of floats can be off.
const SAFETY: f64 = 1.0 - 1e-9;
/// Stands for no upper bound on an item that is poured.
const PLENTY: u32 = 1 << 20;
const BRANCHES: u32 = 4_000;

/// A lower bound on the cost of packing every item. Searching for a tighter one stops after about `steps`.
pub(crate) fn lower_bound(problem: &Problem, tolerance: f64, steps: u64, monitor: &Monitor) -> i64 {
    let parts = problem.independent_parts();
    let bound_part = |part: &Vec<usize>| {
        let work = Work::new(monitor);
        let stock = Stock::new(problem, part.iter().map(|&item| (item, problem.items[item].count)), &problem.limits);
        let coarse = Coarse::new(&stock, &work);
        let steps = steps / parts.len() as u64;
        if coarse.bucketed {
            poured(&stock, &coarse, &work)
        } else {
            by_patterns(&coarse.problem, tolerance, steps, &work)
        }
    };
    parts.iter().map(bound_part).sum::<f64>().ceil() as i64
}

fn by_patterns(problem: &Problem, tolerance: f64, steps: u64, work: &Work) -> f64 {
    let mut columns = Columns::new(problem, work);
    columns.seed();
    let mut best = 0.0f64;
    columns.optimise(tolerance, work);
    let deadline = work.spent() + steps;
    for _ in 0..40 {
        let (bound, better) = prove(&columns, deadline, work);
        best = best.max(bound);
        if better.is_empty() || best >= columns.master.objective() * (1.0 - tolerance) || work.spent() > deadline {
            break;
        }
        better.into_iter().for_each(|pattern| columns.add(pattern));
        columns.optimise(tolerance, work);
    }
    best * columns.unit
}

/// The bound that the present duals prove, and the patterns found that beat their price.
fn prove(columns: &Columns, deadline: u64, work: &Work) -> (f64, Vec<Bin>) {
    let problem = columns.problem;
    let mut better = Vec::new();
    // The most that a kind can hold, or `enough` if it is proven to hold no more than that.
    let mut most = |kind: usize, relaxed: f64, enough: f64| {
        let (candidates, empty) = (columns.candidates(kind), Load::new(&problem.items, &problem.kinds[kind]));
        let (mut target, mut stride, mut found) = (enough, 0.002, None);
        while target < relaxed && work.spent() < deadline && !work.interrupted() {
            match search(&problem.items, &empty, &candidates, target, BRANCHES, work) {
                Verdict::Impossible => {
                    better.extend(found);
                    return target;
                }
                Verdict::Found(items) => {
                    target =
                        items.iter().map(|&(row, count)| columns.master.worth(row) * f64::from(count)).sum::<f64>()
                            * (1.0 + 1e-9);
                    found = Some(Bin { kind, items });
                }
                Verdict::Unknown => {
                    target += stride * relaxed;
                    stride *= 2.0;
                }
            }
        }
        better.extend(found);
        relaxed
    };

    let relaxed =
        |kind: usize| relax(&problem.items, &columns.candidates(kind), &problem.kinds[kind].room, work).ceiling;
    let mut kinds: Vec<(usize, f64)> = (0..problem.kinds.len()).map(|kind| (kind, relaxed(kind))).collect();
    let price = |kind: usize| columns.price(kind).max(f64::MIN_POSITIVE);
    kinds.sort_by(|a, b| (b.1 / price(b.0)).total_cmp(&(a.1 / price(a.0))));
    let mut worth: f64 =
        problem.items.iter().enumerate().map(|(row, item)| columns.master.worth(row) * f64::from(item.count)).sum();
    worth *= SAFETY;
    let mut excess = 1.0 + 1e-9;
    for (kind, relaxed) in kinds {
        if problem.kinds[kind].existing {
            worth -= existing_bins(problem, kind) * most(kind, relaxed, columns.price(kind) * (1.0 + 1e-9));
        } else {
            excess = f64::max(excess, most(kind, relaxed, price(kind) * excess) / price(kind));
        }
    }
    ((worth / excess - columns.rent_of_purchases()).max(0.0), better)
}

fn existing_bins(problem: &Problem, kind: usize) -> f64 {
    problem.kinds[kind].uses.iter().map(|&(limit, _)| problem.limits[limit] as f64).sum()
}

/// The bound for items too varied to be rows of their own.
///
/// Each kind's price is split over its dimensions, and an item is worth the least that any kind would charge for its
/// size. No bin can then hold more than its price. The splits come from an LP that pours rows like liquids.
fn poured(stock: &Stock, coarse: &Coarse, work: &Work) -> f64 {
    let (problem, rows) = (stock.problem, &coarse.problem);
    let enters = |item: usize, shape: usize| fit(&problem.items[item].size, &rows.kinds[shape].room);
    let fitting = |shape: usize| -> Vec<usize> {
        let fits =
            |&row: &usize| rows.allows(row, shape) && coarse.members[row].iter().any(|&item| enters(item, shape));
        (0..rows.items.len()).filter(fits).collect()
    };
    let fitting: Vec<Vec<usize>> = (0..rows.kinds.len()).map(fitting).collect();

    let mut columns = Columns::new(rows, work);
    columns.seed();
    let mut splits: Vec<Rates> = Vec::new();
    for round in 0.. {
        columns.master.solve(work);
        let mut added = false;
        splits.clear();
        for (shape, fitting) in fitting.iter().enumerate() {
            let worth = |&row: &usize| Candidate { item: row, value: columns.master.worth(row), most: PLENTY };
            let candidates: Vec<Candidate> = fitting.iter().map(worth).filter(|c| c.value > 0.0).collect();
            let relaxed = relax(&rows.items, &candidates, &rows.kinds[shape].room, work);
            if at_rates(&relaxed.rates, &rows.kinds[shape].room) > columns.price(shape) * 1.001 + 1e-9 {
                let amounts = candidates.iter().map(|candidate| candidate.item).zip(relaxed.amounts);
                columns.add_fractions(shape, amounts.filter(|&(_, amount)| amount > 1e-6).collect());
                added = true;
            }
            splits.push(relaxed.rates);
        }
        if !added || round == 400 || work.interrupted() {
            break;
        }
    }

    let mut worth = -columns.rent_of_purchases();
    for (shape, split) in splits.iter_mut().enumerate() {
        let (whole, price) = (at_rates(split, &rows.kinds[shape].room), columns.price(shape));
        split.iter_mut().for_each(|rate| *rate *= if whole > 0.0 { price / whole } else { 0.0 });
        if rows.kinds[shape].existing {
            worth -= existing_bins(rows, shape) * price;
        }
    }
    for (row, members) in coarse.members.iter().enumerate() {
        let shapes: Vec<usize> = (0..rows.kinds.len()).filter(|&shape| rows.allows(row, shape)).collect();
        for &item in members {
            let charges = shapes.iter().filter(|&&shape| enters(item, shape));
            let least = charges.map(|&shape| at_rates(&splits[shape], &problem.items[item].size)).reduce(f64::min);
            worth += SAFETY * least.unwrap_or(0.0) * f64::from(stock.left[item]);
        }
    }
    worth.max(0.0) * columns.unit
}
