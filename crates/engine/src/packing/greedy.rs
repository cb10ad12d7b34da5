//! First-fit decreasing: for existing bins too many for the LP, and for an answer at once when time is up.

use super::coarse::roomiest;
use super::load::{Load, bulk, share};
use super::stock::Stock;
use super::{Bin, MOST_EXISTING_BINS};

/// Fills the existing bins and takes them out of the stock, if there are more than the LP can take.
pub(super) fn fill_surplus_existing(stock: &mut Stock) -> Vec<Bin> {
    let problem = stock.problem;
    let (existing, new): (Vec<usize>, Vec<usize>) = stock.kinds.iter().partition(|&&kind| problem.kinds[kind].existing);
    if existing.len() <= MOST_EXISTING_BINS {
        return Vec::new();
    }
    sort_hardest_first(stock);
    stock.kinds = new;
    existing.into_iter().filter_map(|kind| fill(stock, kind)).collect()
}

/// Opens, for the hardest item left, the kind that holds its like cheapest, until all are packed or none can be.
pub(super) fn pack(stock: &mut Stock) -> Vec<Bin> {
    let problem = stock.problem;
    let mut bins = Vec::new();
    sort_hardest_first(stock);
    for item in stock.open.clone() {
        while stock.left[item] > 0 {
            let takes = |&kind: &usize| {
                problem.allows(item, kind) && Load::new(&problem.items, &problem.kinds[kind]).room_for(item, 1) > 0
            };
            let each = |kind: usize| {
                problem.kinds[kind].cost as f64 * share(&problem.items[item].size, &problem.kinds[kind].room)
            };
            let best = stock.affordable().filter(takes).min_by(|&a, &b| each(a).total_cmp(&each(b)));
            let Some(mut bin) = best.and_then(|kind| fill(stock, kind)) else { break };
            stock.shrink(&mut bin);
            bins.push(bin);
        }
    }
    bins
}

fn sort_hardest_first(stock: &mut Stock) {
    let problem = stock.problem;
    let room = roomiest(stock.kinds.iter().map(|&kind| &problem.kinds[kind].room));
    let hardness = |item: usize| (problem.items[item].rank, bulk(&problem.items[item].size, &room).to_bits());
    stock.tidy();
    stock.open.sort_by_cached_key(|&item| std::cmp::Reverse(hardness(item)));
}

fn fill(stock: &mut Stock, kind: usize) -> Option<Bin> {
    let problem = stock.problem;
    let mut load = Load::new(&problem.items, &problem.kinds[kind]);
    for &item in stock.open.iter().filter(|&&item| problem.allows(item, kind)) {
        load.add_up_to(item, stock.left[item]);
    }
    let bin = (!load.items.is_empty()).then_some(Bin { kind, items: load.items })?;
    stock.commit(&bin);
    stock.tidy();
    Some(bin)
}
