//! Ruin and recreate: empty a few bins, pack their items again, and keep the result if it is better.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::dive::{Dived, Retry, dive};
use super::load::share;
use super::stock::Stock;
use super::{Bin, Effort, Problem, Work};

/// A ruin frees no more distinct items than this, so that its LP is solved in a moment.
const MOST_ITEMS: usize = 60;
const MOST_BINS: usize = 12;

pub(super) fn improve(dived: &mut Dived, stock: &mut Stock, effort: Effort, work: &Work) {
    let problem = stock.problem;
    let ranks = problem.items.iter().map(|item| item.rank as usize + 1).max().unwrap_or(1);
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let deadline = work.spent() + effort.improvement;
    let mut failures = 0;
    while work.spent() < deadline && failures < 20 + 8 * dived.bins.len() && !dived.bins.is_empty() {
        let near_ideal = problem.cost(&dived.bins) as f64 <= dived.ideal * (1.0 + effort.tolerance);
        if (near_ideal && stock.open.is_empty()) || work.interrupted() {
            return;
        }
        let ruined = ruin(problem, &mut dived.bins, &mut random);
        let (kept, old) = dived.bins.split_at(ruined);
        let mut trial = stock.clone();
        work.spend(problem.items.len() + 20 * dived.bins.len());
        for bin in old {
            trial.pay(bin.kind, -1);
            bin.items.iter().for_each(|&(item, count)| trial.give_back(item, count));
        }
        let to_beat = stock.open.is_empty().then(|| problem.cost(old));
        let new = dive(
            &mut trial,
            Effort { branches: effort.branches / 8, ..effort },
            Some(Retry { random: &mut random, to_beat }),
            work,
        )
        .bins;
        let (before, after) =
            ((stock.left_by_rank(ranks), problem.cost(old)), (trial.left_by_rank(ranks), problem.cost(&new)));
        failures = if after < before { 0 } else { failures + 1 };
        if after <= before {
            dived.bins.truncate(kept.len());
            dived.bins.extend(new);
            *stock = trial;
        }
    }
}

/// Moves some bins, the more wasteful the likelier, to the end, and returns where they start.
fn ruin(problem: &Problem, bins: &mut [Bin], random: &mut Pcg64Mcg) -> usize {
    bins.sort_by_cached_key(|bin| waste(problem, bin).to_bits());
    let wanted = random.random_range(2..=MOST_BINS);
    let (mut kept, mut items) = (bins.len(), 0);
    while kept > 0 && bins.len() - kept < wanted {
        let skew: f64 = random.random::<f64>().powi(if (bins.len() - kept).is_multiple_of(2) { 4 } else { 1 });
        let at = kept - 1 - (skew * kept as f64) as usize;
        items += bins[at].items.len();
        if items > MOST_ITEMS && bins.len() - kept >= 2 {
            break;
        }
        bins[at..kept].rotate_left(1);
        kept -= 1;
    }
    kept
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
