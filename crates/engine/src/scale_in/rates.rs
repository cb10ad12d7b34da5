//! What an amount of room costs at the least on the market, as a quick bound on any purchase.

use smallvec::SmallVec;

use crate::index::{CPU_DIMENSION, MEMORY_DIMENSION, PODS_DIMENSION};
use crate::market::{Market, Offer};

/// A price for one unit of each dimension.
type Prices = SmallVec<[f64; 6]>;

/// Several ways to price the dimensions, under none of which any offer's room is worth more than it costs.
pub(super) struct Rates(Vec<Prices>);

impl Rates {
    pub fn new(market: &Market, is_open: impl Fn(&Offer) -> bool) -> Self {
        let dimensions = market.index.dimensions.len();
        // An offer that another beats can never be the one that stops a price from rising.
        let offers = &crate::market::undominated(market.offers.iter().filter(|offer| is_open(offer)), |_| ());
        let only = |dimension: usize| (0..dimensions).map(|at| f64::from(at == dimension)).collect::<Prices>();
        // From a GiB that is worth a fortieth of a core to one that is worth a whole core.
        let mixes = (0..12).map(|step| {
            let mut prices = only(CPU_DIMENSION);
            prices[MEMORY_DIMENSION] = 1000.0 / f64::from(1 << 30) * 0.025 * 1.4f64.powi(step);
            prices
        });
        let fitted = |direction: Prices| {
            let mut prices = direction.iter().map(|_| 0.0).collect();
            raise(&mut prices, &direction, offers);
            (PODS_DIMENSION..dimensions).rev().for_each(|dimension| raise(&mut prices, &only(dimension), offers));
            prices
        };
        Self(mixes.chain((0..dimensions).map(only)).map(fitted).collect())
    }

    /// No nodes with this much room between them cost less, in the units of `Money`.
    pub fn floor(&self, amounts: &[i64]) -> f64 {
        self.0.iter().map(|prices| worth(prices, amounts)).fold(0.0, f64::max)
    }
}

fn worth(prices: &[f64], amounts: &[i64]) -> f64 {
    prices.iter().zip(amounts).filter(|&(_, &amount)| amount > 0).map(|(price, &amount)| price * amount as f64).sum()
}

/// Moves the prices in a direction until some offer is worth what it costs. What nobody sells becomes infinitely dear.
fn raise(prices: &mut Prices, direction: &[f64], offers: &[&Offer]) {
    let limit = |offer: &&Offer| {
        let gain = worth(direction, offer.room);
        (gain > 0.0).then(|| (offer.cost.0 as f64 - worth(prices, offer.room)).max(0.0) / gain)
    };
    let most = offers.iter().filter_map(limit).fold(f64::INFINITY, f64::min);
    prices.iter_mut().zip(direction).filter(|&(_, &step)| step > 0.0).for_each(|(price, step)| *price += most * step);
}
