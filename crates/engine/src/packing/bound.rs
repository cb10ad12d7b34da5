//! A cost that no packing goes below.
//!
//! Give every item a worth. If no new bin can hold more than `k` times its price in worth, then the items that
//! existing bins cannot take cost at least their worth over `k` (Farley's bound). This holds for any worths: the LP
//! only suggests good ones, so neither its errors nor stopping it early can make the bound wrong.

use super::coarse::Coarse;
use super::columns::Columns;
use super::knapsack::{Verdict, search};
use super::load::Load;
use super::pricing::Pricer;
use super::relaxation::{Candidate, Rates, at_rates, relax};
use super::stock::Stock;
use super::{Bin, Effort, Problem, Work, few};
use crate::amounts::fit;
use crate::tuning::LP_TOLERANCE;

/// Scales the items' worth, before anything is taken from it, by far more than sums of floats can be off.
const SAFETY: f64 = 1.0 - 1e-9;
/// Stands for no upper bound on an item that is poured.
const PLENTY: u32 = 1 << 20;
const FEW_ITEMS: usize = 40;
const BRANCHES: u32 = 4_000;

/// A lower bound on the cost of packing every item.
pub(crate) fn lower_bound(problem: &Problem, effort: Effort) -> i64 {
    let parts = problem.independent_parts();
    let bound_part = |part: &Vec<usize>| {
        let (effort, work) = (effort.shared_by(parts.len()), Work::default());
        let mut stock =
            Stock::new(problem, part.iter().map(|&item| (item, problem.items[item].count)), &problem.limits);
        if let Some(optimum) = few::pack(&mut stock, &work) {
            return problem.cost(&optimum) as f64;
        }
        let coarse = Coarse::new(&stock, &work);
        let poured = poured(&stock, &coarse, effort, &work);
        let is_exact = !coarse.bucketed && coarse.problem.kinds.iter().all(|kind| kind.widest.is_none());
        // Many small items fill a bin as well as a liquid does.
        let could_rise = coarse.has_large_items
            || coarse.problem.items.iter().any(|row| !row.tokens.caps.is_empty())
            || stock.open.len() < FEW_ITEMS;
        if is_exact && could_rise { poured.max(by_patterns(&coarse, effort, &work)) } else { poured }
    };
    parts.iter().map(bound_part).sum::<f64>().ceil() as i64
}

fn by_patterns(coarse: &Coarse, effort: Effort, work: &Work) -> f64 {
    let mut columns = Columns::new(&coarse.problem, effort);
    let mut pricer = Pricer::new(coarse, BRANCHES / 20, work);
    pricer.seed(&mut columns);
    let mut best = 0.0f64;
    for _ in 0..40 {
        columns.optimise(work, |columns| pricer.add_columns(columns));
        let Proof { bound, excess, better } = prove(&columns, &pricer, effort, work);
        best = best.max(bound);
        if better.is_empty() || best >= columns.objective() * (1.0 - LP_TOLERANCE.start()) || effort.is_spent(work) {
            break;
        }
        better.into_iter().for_each(|pattern| columns.add(pattern));
        columns.deflate(excess);
    }
    best * columns.unit
}

struct Proof {
    bound: f64,
    /// No new bin holds more than this many times its price.
    excess: f64,
    /// Patterns found on the way that beat their price.
    better: Vec<Bin>,
}

fn prove(columns: &Columns, pricer: &Pricer, effort: Effort, work: &Work) -> Proof {
    let problem = columns.problem;
    let mut better = Vec::new();
    // The most that a kind can hold, or `enough` if it is proven to hold no more than that.
    let mut most = |kind: usize, relaxed: f64, enough: f64| {
        let (candidates, empty) = (pricer.candidates(columns, kind), Load::new(&problem.items, &problem.kinds[kind]));
        let (mut target, mut stride, mut found) = (enough, 0.002, None);
        while target < relaxed && !effort.is_spent(work) {
            match search(&problem.items, &empty, &candidates, target, BRANCHES, work) {
                Verdict::Impossible => {
                    better.extend(found);
                    return target;
                }
                Verdict::Found(items) => {
                    target = columns.worth_of(&items) * (1.0 + 1e-9);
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
        |kind: usize| relax(&problem.items, &pricer.candidates(columns, kind), &problem.kinds[kind].room, work).ceiling;
    let mut kinds: Vec<(usize, f64)> = (0..problem.kinds.len()).map(|kind| (kind, relaxed(kind))).collect();
    let price = |kind: usize| columns.price(kind).max(f64::MIN_POSITIVE);
    kinds.sort_by(|a, b| (b.1 / price(b.0)).total_cmp(&(a.1 / price(a.0))));
    let mut worth = SAFETY * columns.worth_of_all();
    let mut excess = 1.0 + 1e-9;
    for (kind, relaxed) in kinds {
        if problem.kinds[kind].existing {
            worth -= existing_bins(problem, kind) * most(kind, relaxed, columns.price(kind) * (1.0 + 1e-9));
        } else {
            excess = f64::max(excess, most(kind, relaxed, price(kind) * excess) / price(kind));
        }
    }
    Proof { bound: (worth / excess - columns.rent_of_purchases()).max(0.0), excess, better }
}

fn existing_bins(problem: &Problem, kind: usize) -> f64 {
    problem.kinds[kind].uses.iter().map(|&(limit, _)| problem.limits[limit] as f64).sum()
}

/// A bound that takes items as liquids. It holds even where rows and existing bins are only means.
///
/// Each kind's price is split over its dimensions, and an item is worth the least that any kind would charge for its
/// size. No bin can then hold more than its price. The splits come from an LP that pours rows like liquids.
fn poured(stock: &Stock, coarse: &Coarse, effort: Effort, work: &Work) -> f64 {
    let (problem, rows) = (stock.problem, &coarse.problem);
    let enters = |item: usize, shape: usize| {
        fit(&problem.items[item].size, rows.kinds[shape].widest.as_ref().unwrap_or(&rows.kinds[shape].room))
    };
    let fitting = |shape: usize| -> Vec<usize> {
        let fits =
            |&row: &usize| rows.allows(row, shape) && coarse.members[row].iter().any(|&item| enters(item, shape));
        (0..rows.items.len()).filter(fits).collect()
    };
    let fitting: Vec<Vec<usize>> = (0..rows.kinds.len()).map(fitting).collect();

    let mut columns = Columns::new(rows, effort);
    Pricer::new(coarse, 0, work).seed(&mut columns);
    let pour = |columns: &Columns, shape: usize| {
        let worth = |&row: &usize| Candidate { item: row, value: columns.worth(row), most: PLENTY };
        let candidates: Vec<Candidate> = fitting[shape].iter().map(worth).filter(|c| c.value > 0.0).collect();
        let relaxed = relax(&rows.items, &candidates, &rows.kinds[shape].room, work);
        (candidates, relaxed)
    };
    columns.optimise(work, |columns| {
        let mut added = false;
        for shape in 0..rows.kinds.len() {
            let (candidates, relaxed) = pour(columns, shape);
            if at_rates(&relaxed.rates, &rows.kinds[shape].room) > columns.target(shape) {
                let amounts = candidates.iter().map(|candidate| candidate.item).zip(relaxed.amounts);
                columns.add_fractions(shape, amounts.filter(|&(_, amount)| amount > 1e-6).collect());
                added = true;
            }
        }
        added
    });
    let mut splits: Vec<Rates> = (0..rows.kinds.len()).map(|shape| pour(&columns, shape).1.rates).collect();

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
