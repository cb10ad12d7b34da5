//! The cheapest mix of bins that has room for some totals, as if items were liquids and bins could be cut.

use super::Work;
use super::master::Master;

pub(crate) struct Mix {
    /// Kinds in use, and how many of each.
    pub counts: Vec<(usize, f64)>,
    pub cost: f64,
    /// What one more unit of each dimension would cost.
    rates: Vec<f64>,
}

impl Mix {
    /// Each kind is a cost and a room. A total that no kind has room for is left uncovered.
    pub fn cheapest<'k>(totals: &[f64], kinds: impl Iterator<Item = (f64, &'k [i64])> + Clone) -> Self {
        // Each row is measured in the largest room, and money in the dearest bin.
        let scale = |dimension: usize| kinds.clone().map(|(_, room)| room[dimension]).max().unwrap_or(0).max(1) as f64;
        let scales: Vec<f64> = (0..totals.len()).map(scale).collect();
        let unit = kinds.clone().map(|(cost, _)| cost).fold(f64::MIN_POSITIVE, f64::max);
        let demand = |(&total, scale): (&f64, &f64)| if total > 0.0 { (total / scale + 1e-7, 2.0) } else { (1.0, 0.0) };
        let mut master = Master::new(&totals.iter().zip(&scales).map(demand).collect::<Vec<_>>(), 0, 0.0);
        for (cost, room) in kinds {
            master.add(
                cost / unit,
                room.iter().zip(&scales).map(|(&room, scale)| room as f64 / scale).enumerate().collect(),
            );
        }
        master.solve(&Work::default());
        let rates = master.duals().zip(&scales).map(|(dual, scale)| dual * unit / scale).collect();
        Self { counts: master.solution().collect(), cost: master.objective() * unit, rates }
    }

    pub fn worth(&self, amounts: &[i64]) -> f64 {
        super::relaxation::at_rates(&self.rates, amounts)
    }
}
