//! From the LP's fractions to whole bins: fix the columns that it is surest of, and solve again for the rest.

mod rounding;

use rand::Rng;
use rand_pcg::Pcg64Mcg;
use rounding::Rounder;
use rustc_hash::FxHashMap;

use super::coarse::Coarse;
use super::columns::Columns;
use super::load::Load;
use super::pricing::Pricer;
use super::stock::Stock;
use super::{Bin, Effort, Work, few, greedy};

/// Past this many steps a dive gives up on the LP and finishes greedily.
const MOST_STEPS: u64 = 6_000_000_000;

pub(super) struct Dived {
    pub bins: Vec<Bin>,
    /// The first LP's cost, which the bins will hardly get below.
    pub ideal: f64,
}

/// Shakes a dive out of its usual choices, and ends it once it cannot win.
pub(super) struct Retry<'r> {
    pub random: &'r mut Pcg64Mcg,
    pub to_beat: Option<i64>,
}

/// Packs as much of the stock as the limits allow.
pub(super) fn dive(stock: &mut Stock, effort: Effort, mut retry: Option<Retry>, work: &Work) -> Dived {
    let problem = stock.problem;
    let mut dived = Dived { bins: Vec::new(), ideal: 0.0 };
    let mut remembered: Vec<Bin> = Vec::new();
    loop {
        stock.tidy();
        if stock.open.is_empty() {
            break;
        }
        if work.spent() > MOST_STEPS || effort.monitor.should_stop() {
            dived.bins.extend(greedy::pack(stock));
            break;
        }
        if let Some(last) = few::pack(stock, work) {
            if dived.bins.is_empty() {
                dived.ideal = problem.cost(&last) as f64;
            }
            dived.bins.extend(last);
            break;
        }
        let coarse = Coarse::new(stock, work);
        let mut columns = Columns::new(&coarse.problem, effort);
        let mut pricer = Pricer::new(&coarse, effort.branches(work) / if retry.is_some() { 8 } else { 1 }, work);
        pricer.seed(&mut columns);
        recall(&mut columns, &coarse, &remembered, work);
        columns.optimise(work, |columns| pricer.add_columns(columns));
        let ideal = columns.objective() * columns.unit + problem.cost(&dived.bins) as f64;
        if dived.bins.is_empty() {
            dived.ideal = ideal;
        }
        if retry.as_ref().and_then(|retry| retry.to_beat).is_some_and(|cost| ideal >= cost as f64 * (1.0 - 1e-6)) {
            break;
        }

        let mut chosen: Vec<(usize, f64)> = columns.solution().collect();
        let mut sureness =
            |amount: f64| amount * retry.as_mut().map_or(1.0, |retry| retry.random.random_range(0.3..1.0));
        let mut ranked: Vec<(f64, (usize, f64))> =
            chosen.drain(..).map(|column| (sureness(column.1), column)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        chosen.extend(ranked.into_iter().map(|(_, column)| column));
        let fixed = Rounder::new(stock, &coarse, &columns, work).fix(&chosen, retry.is_some());
        if fixed.is_empty() {
            // What the LP counted on does not exist, as when no real item is as small as its row's mean.
            dived.bins.extend(greedy::pack(stock));
            break;
        }
        dived.bins.extend(fixed);
        remembered = remember(stock, &columns, &coarse);
    }
    stock.tidy();
    dived.bins.iter_mut().for_each(|bin| stock.shrink(bin));
    dived
}

/// The columns that are nearly worth their price, in terms of real items, as rows change from round to round.
fn remember(stock: &Stock, columns: &Columns, coarse: &Coarse) -> Vec<Bin> {
    let survivors: Vec<Option<usize>> =
        coarse.members.iter().map(|members| members.iter().copied().rfind(|&item| stock.left[item] > 0)).collect();
    let is_good = |pattern: &&Bin| columns.worth_of(&pattern.items) >= 0.97 * columns.price(pattern.kind);
    let real = |pattern: &Bin| Bin {
        kind: coarse.twins[pattern.kind][0],
        items: pattern.items.iter().filter_map(|&(row, count)| Some((survivors[row]?, count))).collect(),
    };
    columns.patterns.iter().filter(is_good).map(real).collect()
}

fn recall(columns: &mut Columns, coarse: &Coarse, remembered: &[Bin], work: &Work) {
    if remembered.is_empty() {
        return;
    }
    let invert = |lists: &[Vec<usize>]| -> FxHashMap<usize, usize> {
        lists.iter().enumerate().flat_map(|(at, list)| list.iter().map(move |&member| (member, at))).collect()
    };
    let (row_of, shape_of) = (invert(&coarse.members), invert(&coarse.twins));
    let problem = &coarse.problem;
    for bin in remembered {
        let Some(&shape) = shape_of.get(&bin.kind) else { continue };
        let mut load = Load::new(&problem.items, &problem.kinds[shape]);
        for (row, count) in bin.items.iter().filter_map(|(item, count)| Some((*row_of.get(item)?, *count))) {
            if problem.allows(row, shape) {
                load.add_up_to(row, count.min(problem.items[row].count - load.count(row)));
            }
        }
        work.spend(100 * bin.items.len());
        if !load.items.is_empty() {
            columns.add(Bin { kind: shape, items: load.items });
        }
    }
}
