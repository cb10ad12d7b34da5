//! What a fleet costs beyond its price when the scheduler places the pods: a further round, and the wait for it.

use std::sync::OnceLock;

use index_vec::{IndexVec, index_vec};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::draft::Draft;
use crate::index::{CounterId, GroupId, HOSTNAME_KEY, MachineId};
use crate::market::Offer;
use crate::model::{Money, NodeId, PodId};
use crate::packing::{Effort, share};
use crate::scale_out::bundles;
use crate::scheduler::{Outcome, simulate_until};
use crate::snapshot::Snapshot;
use crate::tuning::{FORECAST_ORDERS, FULL_RATINGS, MOST_PRICE_OF_WAITING, NEGLIGIBLE_LEFTOVER, PRICE_OF_WAITING};
use crate::work::Work;

/// Means over some arrival orders.
#[derive(Debug, Clone, Default)]
pub(crate) struct Forecast {
    pub leftover: f64,
    pub penalty: Money,
    /// The standard deviation of one order's penalty.
    noise: f64,
    /// The placements of an order that left no pod.
    pub clean: Option<Vec<(PodId, NodeId)>>,
}

/// The pods left in one order, and what a further round would buy for them.
type Sample = (f64, f64);

pub(super) struct Forecaster<'f, 'a> {
    exact: Draft<'a>,
    pods: Vec<PodId>,
    effort: Effort<'f>,
    orders: u64,
    /// What one order takes.
    pub steps: u64,
    /// What an e-fold of leftover pods counts as.
    price_of_waiting: f64,
    /// For each group, the least that a pod's share of a node costs, and the least that a node for it does.
    prices: IndexVec<GroupId, OnceLock<(f64, f64)>>,
}

impl<'f, 'a> Forecaster<'f, 'a> {
    /// For the pods that `exact` places, with the forecast for that plan. It is empty if the monitor allows no order.
    pub fn new(exact: &Draft<'a>, effort: Effort<'f>) -> (Self, Forecast) {
        let index = exact.index();
        let cluster: Money = exact.snapshot.nodes().map(|(_, host)| index.price(host.machine).hourly).sum();
        let mut this = Self {
            exact: exact.clone(),
            pods: exact.placed.iter().map(|&(pod, _)| pod).collect(),
            effort,
            orders: 1,
            steps: 1,
            price_of_waiting: f64::min(
                PRICE_OF_WAITING * cluster.units(),
                MOST_PRICE_OF_WAITING * exact.cost().units(),
            ),
            prices: index_vec![OnceLock::new(); index.groups.len()],
        };
        // One pod has one order, and the plan shows that it fits.
        let work = Work::default();
        let sample =
            |this: &Self, order| Some(this.judge(&this.simulate(&this.with(&exact.bought, &work), order, &work)?));
        let Some(first) = (this.pods.len() > 1).then(|| sample(&this, 0)).flatten() else {
            return (this, Forecast::default());
        };
        this.steps = work.spent().max(1);
        // However few the steps, a few pods are cheap to try in a few orders, and one order says little about them.
        let affordable =
            (effort.steps / FULL_RATINGS / this.steps).max(FORECAST_ORDERS / (this.pods.len() as u64).max(4));
        this.orders = affordable.clamp(1, FORECAST_ORDERS);
        let mut samples: Vec<Sample> =
            (1..this.orders).into_par_iter().filter_map(|order| sample(&this, order)).collect();
        samples.push(first);
        let forecast = this.forecast(&samples);
        (this, forecast)
    }

    /// The forecast for a fleet, unless its penalty turns out too high to come under `allowed`.
    ///
    /// Every fleet gets the same orders. It is dropped once it trails by more than luck explains, going by `rival`.
    pub fn beating(&self, fleet: &[MachineId], allowed: Money, rival: &Forecast, work: &Work) -> Option<Forecast> {
        let (nodes, mut samples, mut clean) = (self.with(fleet, work), Vec::new(), None);
        for order in 0..self.orders {
            let outcome = self.simulate(&nodes, order, work)?;
            samples.push(self.judge(&outcome));
            clean = clean.or(outcome.leftover.is_empty().then_some(outcome.placed));
            let luck = rival.noise * (1.0 / samples.len() as f64 - 1.0 / self.orders as f64).sqrt();
            if self.penalty(&samples) >= allowed.units() + luck {
                return None;
            }
        }
        Some(Forecast { clean, ..self.forecast(&samples) })
    }

    /// The placements in an order that no rating uses, since it would flatter a fleet that is made from them.
    pub fn sample(&self, fleet: &[MachineId], seed: u64, work: &Work) -> Option<Vec<(PodId, NodeId)>> {
        let outcome = self.simulate(&self.with(fleet, work), FORECAST_ORDERS + seed, work)?;
        (!outcome.leftover.is_empty()).then_some(outcome.placed)
    }

    fn with(&self, fleet: &[MachineId], work: &Work) -> Snapshot<'a> {
        let mut nodes = self.exact.base.fork();
        fleet.iter().for_each(|&machine| _ = nodes.add_node(machine));
        work.spend(1_000 * fleet.len());
        nodes
    }

    fn simulate(&self, nodes: &Snapshot, order: u64, work: &Work) -> Option<Outcome> {
        simulate_until(nodes, &self.pods, Some(order), &self.exact.cleared, self.effort.monitor, work)
    }

    fn forecast(&self, samples: &[Sample]) -> Forecast {
        let (count, penalty) = (samples.len() as f64, self.penalty(samples));
        let squares: f64 = samples.iter().map(|&sample| (self.penalty(&[sample]) - penalty).powi(2)).sum();
        let leftover = samples.iter().map(|&(pods, _)| pods).sum::<f64>() / count;
        Forecast { leftover, penalty: Money::from_units(penalty), noise: (squares / count).sqrt(), clean: None }
    }

    fn penalty(&self, samples: &[Sample]) -> f64 {
        let (pods, further) = samples.iter().fold((0.0, 0.0), |sum, sample| (sum.0 + sample.0, sum.1 + sample.1));
        let (count, negligible) = (samples.len() as f64, f64::max(NEGLIGIBLE_LEFTOVER * self.pods.len() as f64, 0.2));
        further / count + self.price_of_waiting * (pods / count / negligible).hypot(1.0).ln()
    }

    /// A further round buys each pod's share of a node, but at least one node, or one each for pods that keep apart.
    fn judge(&self, outcome: &Outcome) -> Sample {
        let index = self.exact.index();
        let (mut shares, mut whole) = (0.0, 0.0f64);
        let mut apart = FxHashMap::<GroupId, f64>::default();
        for &pod in &outcome.leftover {
            let (part, alone) = *self.prices[index.group_id(pod)].get_or_init(|| self.prices_for(pod));
            let profile = index.profile(pod);
            let by_host =
                |counter: CounterId| index.counters[counter].key == HOSTNAME_KEY && profile.is_counted_by(counter);
            let nodes = apart.entry(index.group_id(pod)).or_default();
            *nodes = if profile.hard_counters().any(by_host) { *nodes + 1.0 } else { 1.0 };
            // No purchase helps a pod whose anchor's node is full, so it counts as no less than a whole node.
            let part = if bundles::tie_of(index, pod).is_some() { alone } else { part };
            (shares, whole) = (shares + part, whole.max(alone * *nodes));
        }
        (outcome.leftover.len() as f64, whole.max(shares))
    }

    fn prices_for(&self, pod: PodId) -> (f64, f64) {
        let market = self.exact.market;
        let mut suited = market.best().filter(|offer| market.suits(offer, pod)).peekable();
        let Some(&cheapest) = suited.peek() else { return (0.0, 0.0) };
        let part = |offer: &Offer| offer.cost.units() * share(&market.index.group(pod).requests, offer.room);
        let parts = suited.take_while(|offer| offer.tier == cheapest.tier).map(part);
        (parts.fold(f64::INFINITY, f64::min), cheapest.cost.units())
    }
}
