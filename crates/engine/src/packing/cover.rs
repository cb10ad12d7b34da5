//! The cheapest fractions of bins whose room adds up to a demand, and the prices that prove it.
//!
//! Give each dimension a price under which no bin on sale is worth more than it costs. The demand then costs at least
//! its worth, less what the bins that exist only once are worth beyond their cost. That holds for any such prices, so
//! the linear programme that suggests them cannot make the bound wrong.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::master::Master;
use crate::work::Work;

/// An uncovered demand costs this many times what covering it could.
const PENALTY: f64 = 1e3;
/// Each round adds a column, and a handful for each dimension is usual.
const MOST_ROUNDS: usize = 200;

/// One amount for each dimension.
pub(crate) type Vector = SmallVec<[f64; 6]>;

#[derive(Debug, Clone)]
pub(crate) struct Supply {
    pub cost: f64,
    pub room: Vector,
}

#[derive(Debug, Clone)]
pub(crate) struct Cover {
    /// What one more unit of each dimension would cost.
    pub prices: Vector,
    /// No bins that cover the demand cost less.
    pub bound: f64,
    /// How much of each single bin is used, from 0 to 1.
    pub shares: Vec<f64>,
}

pub(crate) fn worth(prices: &[f64], amounts: &[f64]) -> f64 {
    prices.iter().zip(amounts).map(|(price, amount)| price * amount).sum()
}

/// Any number of each bin `on_sale` can be had, and one of each `single`, whose cost may be negative.
pub(crate) fn cover(demand: &[f64], on_sale: &[Supply], single: &[Supply]) -> Cover {
    let rows: SmallVec<[usize; 6]> = (0..demand.len()).filter(|&dimension| demand[dimension] > 0.0).collect();
    let alone = |&row: &usize| {
        let sellers = on_sale.iter().filter(|bin| bin.room[row] > 0.0);
        sellers.map(|bin| bin.cost * demand[row] / bin.room[row]).reduce(f64::min)
    };
    let dearest = rows.iter().filter_map(alone).chain(single.iter().map(|bin| bin.cost.abs())).sum::<f64>();
    let unit = dearest.max(f64::MIN_POSITIVE.sqrt());
    let entries = |room: &[f64]| rows.iter().map(|&row| room[row] / demand[row]).enumerate().collect::<Vec<_>>();

    let work = Work::default();
    let mut master = Master::new(&vec![(1.0, PENALTY); rows.len()], 1, 0.0);
    on_sale.iter().for_each(|bin| master.add(bin.cost / unit, entries(&bin.room)));
    // The single bins enter as whole selections, of which the programme takes a mix: one row serves them all.
    let mut selections: Vec<FixedBitSet> = Vec::new();
    let (mut prices, mut bound): (Vector, _) = (demand.iter().map(|_| 0.0).collect(), f64::NEG_INFINITY);
    for _ in 0..MOST_ROUNDS {
        master.solve(&work);
        rows.iter().zip(master.duals()).for_each(|(&row, dual)| prices[row] = dual * unit / demand[row]);
        let excess = on_sale.iter().map(|bin| worth(&prices, &bin.room) / bin.cost).fold(1.0, f64::max);
        prices.iter_mut().for_each(|price| *price /= excess);

        let mut selection = FixedBitSet::with_capacity(single.len());
        let mut sum = Supply { cost: 0.0, room: demand.iter().map(|_| 0.0).collect() };
        for (at, bin) in single.iter().enumerate().filter(|(_, bin)| worth(&prices, &bin.room) > bin.cost) {
            selection.insert(at);
            sum.cost += bin.cost;
            sum.room.iter_mut().zip(&bin.room).for_each(|(sum, room)| *sum += room);
        }
        bound = bound.max(worth(&prices, demand) - worth(&prices, &sum.room) + sum.cost);
        if master.objective() - bound / unit < 1e-5 || selections.contains(&selection) {
            break;
        }
        master.add(sum.cost / unit, [entries(&sum.room), vec![(rows.len(), 1.0)]].concat());
        selections.push(selection);
    }

    let mut shares = vec![0.0; single.len()];
    for (column, amount) in master.solution().filter(|&(column, _)| column >= on_sale.len()) {
        selections[column - on_sale.len()].ones().for_each(|at| shares[at] += amount);
    }
    Cover { prices, bound: bound - 1e-7 * unit, shares }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bin(cost: f64, room: [f64; 2]) -> Supply {
        Supply { cost, room: room.into_iter().collect() }
    }

    #[test]
    fn single_bins_are_used_where_they_beat_the_market() {
        let on_sale = [bin(1.0, [1.0, 2.0]), bin(1.5, [1.0, 6.0])];
        let found = cover(&[10.0, 40.0], &on_sale, &[bin(1.0, [2.0, 8.0]), bin(9.0, [2.0, 8.0]), bin(-1.0, [0.0; 2])]);
        // The other 8 and 32 take four of each type on sale.
        assert!((found.bound - 10.0).abs() < 1e-3 && found.bound <= 10.0, "{found:?}");
        assert_eq!(found.shares.iter().map(|share| share.round()).collect::<Vec<_>>(), [1.0, 0.0, 1.0]);
    }
}
