//! The optimum for a handful of items, by trying every way to group them. That is quicker than even a rough LP.

use super::stock::Stock;
use super::{Bin, Work};

const MOST_ITEMS: u64 = 10;

/// A set of single items, one bit for each.
type Set = usize;

/// Packs every item that some kind holds, at the least cost and then in the fewest bins.
///
/// It gives up on more items, on existing bins, and if the limits forbid what it finds.
pub(super) fn pack(stock: &mut Stock, work: &Work) -> Option<Vec<Bin>> {
    let problem = stock.problem;
    if stock.open.iter().map(|&item| u64::from(stock.left[item])).sum::<u64>() > MOST_ITEMS {
        return None;
    }
    let kinds: Vec<usize> = stock.affordable().collect();
    if kinds.iter().any(|&kind| problem.kinds[kind].existing) {
        return None;
    }
    let packable =
        stock.open.iter().filter(|&&item| problem.first_holding(kinds.iter().copied(), &[(item, 1)]).is_some());
    let singles: Vec<usize> = packable.flat_map(|&item| std::iter::repeat_n(item, stock.left[item] as usize)).collect();
    let members = |set: Set| (0..singles.len()).filter(move |&single| set >> single & 1 == 1);
    let contents = |set: Set| {
        let mut items: Vec<(usize, u32)> = Vec::with_capacity(singles.len());
        for item in members(set).map(|single| singles[single]) {
            match items.last_mut().filter(|(last, _)| *last == item) {
                Some((_, count)) => *count += 1,
                None => items.push((item, 1)),
            }
        }
        items
    };

    // For each set, how many of the kinds, which come cheapest first, fail to hold it before one does.
    let mut too_small = vec![0; 1 << singles.len()];
    for set in 1..too_small.len() {
        let from = members(set).map(|single| too_small[set ^ 1 << single]).max().unwrap_or(0);
        let rest = &kinds[from..];
        let found = if rest.is_empty() { None } else { problem.first_holding(rest.iter().copied(), &contents(set)) };
        too_small[set] = from + found.unwrap_or(rest.len());
        work.spend(100 + 4 * (too_small[set] - from) + (1 << set.count_ones()));
    }
    let kind_for = |set: Set| kinds.get(too_small[set]).copied();
    let groups = cheapest_partition(too_small.len() - 1, |set| Some(problem.kinds[kind_for(set)?].cost));
    let bins: Vec<Bin> = groups
        .into_iter()
        .map(|set| Some(Bin { kind: kind_for(set)?, items: contents(set) }))
        .collect::<Option<_>>()?;

    let mut after = stock.clone();
    for bin in &bins {
        after.can_afford(bin.kind).then(|| after.commit(bin))?;
    }
    *stock = after;
    Some(bins)
}

/// `all` has every bit up to its highest, and each single bit has a cost.
fn cheapest_partition(all: Set, cost: impl Fn(Set) -> Option<i64>) -> Vec<Set> {
    let costs: Vec<Option<i64>> = (0..=all).map(cost).collect();
    // For each set: its least cost, the parts that this takes, and the part with its lowest bit.
    let mut best: Vec<(i64, u32, Set)> = vec![(0, 0, 0); all + 1];
    for set in 1..=all {
        let others = set & (set - 1);
        let remainders = std::iter::successors(Some(others), |&rest| Some(rest.checked_sub(1)? & others));
        let split = |rest: Set| Some((costs[set ^ rest]?.saturating_add(best[rest].0), best[rest].1 + 1, set ^ rest));
        best[set] = remainders.filter_map(split).min().unwrap_or((i64::MAX, 1, set));
    }
    let sets = std::iter::successors(Some(all), |&set| Some(set ^ best[set].2));
    sets.take_while(|&set| set != 0).map(|set| best[set].2).collect()
}
