//! Ruin and recreate: empty a few bins, and pack their items again.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::dive::{Dived, Retry, dive};
use super::load::share;
use super::stock::Stock;
use super::{Bin, Effort, Problem, Work};
use crate::local_search::{Made, Neighbourhood, Objective, Patience, Scored, polish};
use crate::model::Money;
use crate::tuning::{FAILURES_PER_NODE, MOST_VACATED_KINDS, MOST_VACATED_NODES};
use crate::work::Budget;

pub(super) fn improved(dived: Dived, stock: Stock, effort: Effort, work: &Work) -> Vec<Bin> {
    let mut ruin = Ruin { problem: stock.problem, ideal: dived.ideal, effort, patience: Patience::default() };
    let mut budget = Budget::new(effort.steps);
    let best = polish(&mut ruin, scored(dived.bins, stock), &mut budget, effort.monitor);
    work.spend(budget.spent() as usize);
    best.state.0
}

struct Ruin<'p> {
    problem: &'p Problem,
    ideal: f64,
    effort: Effort<'p>,
    patience: Patience,
}

/// The bins, the most wasteful first, and what they leave.
type Packing<'p> = (Vec<Bin>, Stock<'p>);

fn scored(mut bins: Vec<Bin>, stock: Stock) -> Scored<Packing> {
    bins.sort_by_cached_key(|bin| std::cmp::Reverse(waste(stock.problem, bin).to_bits()));
    let cost = Money(stock.problem.cost(&bins));
    Scored { objective: Objective { shortfall: stock.shortfall(), cost, ..Objective::default() }, state: (bins, stock) }
}

impl<'p> Neighbourhood for Ruin<'p> {
    type State = Packing<'p>;
    type Move = u64;
    type Finding = ();
    const ACCEPTS_TIES: bool = true;

    fn select(&mut self, best: &Scored<Packing>, _: Vec<()>) -> Vec<u64> {
        self.patience.seeds(&best.objective, FAILURES_PER_NODE * best.state.0.len() as u64).collect()
    }

    fn make(&self, best: &Scored<Packing<'p>>, seed: u64, work: &Work) -> Made<Self> {
        let ((bins, stock), mut random) = (&best.state, Pcg64Mcg::seed_from_u64(seed));
        let (ruined, mut trial, mut old_cost) = (choose(bins, &mut random), stock.clone(), 0i64);
        work.spend(self.problem.items.len());
        for bin in ruined.iter().map(|&at| &bins[at]) {
            old_cost = old_cost.saturating_add(self.problem.kinds[bin.kind].cost);
            trial.pay(bin.kind, -1);
            bin.items.iter().for_each(|&(item, count)| trial.give_back(item, count));
        }
        let retry = Retry { random: &mut random, to_beat: stock.open.is_empty().then_some(old_cost) };
        let mut new = dive(&mut trial, self.effort, Some(retry), work).bins;
        if (&trial.shortfall(), self.problem.cost(&new)) > (&best.objective.shortfall, old_cost) {
            return (None, ());
        }
        new.extend((0..bins.len()).filter(|at| !ruined.contains(at)).map(|at| bins[at].clone()));
        work.spend(new.iter().map(|bin| 100 + 20 * bin.items.len()).sum());
        (Some(scored(new, trial)), ())
    }

    fn gap(&self, best: &Scored<Packing>) -> f64 {
        let cost = best.objective.cost.0.max(1) as f64;
        if best.state.1.open.is_empty() { (best.objective.cost.0 as f64 - self.ideal) / cost } else { 1.0 }
    }
}

/// The positions of some bins. Every other one is drawn mostly from the wasteful.
fn choose(bins: &[Bin], random: &mut Pcg64Mcg) -> Vec<usize> {
    let wanted = random.random_range(2..=MOST_VACATED_NODES).min(bins.len());
    let (mut chosen, mut items) = (Vec::new(), 0);
    while chosen.len() < wanted {
        let skew: f64 = random.random::<f64>().powi(if chosen.len().is_multiple_of(2) { 4 } else { 1 });
        let from = (skew * bins.len() as f64) as usize;
        let Some(at) = (from..bins.len()).chain(0..from).find(|at| !chosen.contains(at)) else { break };
        items += bins[at].items.len();
        if items > MOST_VACATED_KINDS && chosen.len() >= 2 {
            break;
        }
        chosen.push(at);
    }
    chosen
}

/// The share of a bin's room that is unused, in the two dimensions that it uses most.
fn waste(problem: &Problem, bin: &Bin) -> f64 {
    let room = &problem.kinds[bin.kind].room;
    let used = |dimension: usize| -> f64 {
        let each = |item: usize| share(&problem.items[item].size[dimension..=dimension], &room[dimension..=dimension]);
        bin.items.iter().map(|&(item, count)| each(item) * f64::from(count)).sum()
    };
    let mut shares: Vec<f64> = (0..room.len()).map(used).collect();
    shares.sort_by(|a, b| b.total_cmp(a));
    shares.iter().take(2).map(|share| (1.0 - share).max(0.0)).sum()
}
