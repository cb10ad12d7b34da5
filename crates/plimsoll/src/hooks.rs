//! What the caller's own prices, weights, scorer and choice of winner are shown.

use std::fmt;
use std::sync::Arc;

use plimsoll_api::wire::constraint::CapacityType;
use plimsoll_engine::model::Input;
use plimsoll_engine::plan::Plan;
use plimsoll_engine::{hooks as engine, options};
use plimsoll_import::price_list::Query;

use crate::Offering;

/// A node whose hourly price is wanted. A region or zone that is not known is empty.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct PriceQuery<'a> {
    /// Such as `m5.large`.
    pub instance_type: &'a str,
    /// Such as `eu-west-1`.
    pub region: &'a str,
    /// Such as `eu-west-1a`.
    pub zone: &'a str,
    /// Such as `on-demand`, `spot` or `reserved`.
    pub capacity_type: &'a str,
    /// Such as `linux`.
    pub os: &'a str,
}

impl<'a> PriceQuery<'a> {
    pub(crate) fn new(Query { instance_type, region, zone, capacity_type, os }: Query<'a>) -> Self {
        Self { instance_type, region, zone, capacity_type: capacity_type.word(), os }
    }
}

/// How many units least-cost and least-waste count for each resource of an instance type.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Weights(options::Weights);

impl Weights {
    /// The units in one core, one GiB of memory and one GPU. Without a hook they are 6, 1 and 20.
    ///
    /// # Panics
    /// If one is negative or not finite.
    pub fn new(core: f64, gibibyte: f64, gpu: f64) -> Self {
        let is_weight = |weight: &f64| weight.is_finite() && *weight >= 0.0;
        assert!([core, gibibyte, gpu].iter().all(is_weight), "a weight must be finite, and zero or more");
        Self(options::Weights { core, gibibyte, gpu })
    }
}

/// One more node that could be bought, and what it would do. Amounts are millicores, bytes or whole units.
pub struct Candidate<'a> {
    input: &'a Input,
    inner: &'a engine::Candidate,
}

impl<'a> Candidate<'a> {
    /// What kind of node it is, and where.
    pub fn offering(&self) -> Offering<'a> {
        let pool = &self.input.constraint.pools[self.inner.offering.pool];
        let template = &pool.templates[self.inner.offering.template];
        Offering {
            pool: &pool.name,
            template: &template.name,
            instance_type: &template.instance_type,
            region: &pool.region,
            zone: &pool.zones[self.inner.offering.zone],
            capacity_type: CapacityType::from(template.capacity_type).word(),
        }
    }

    /// What the node costs.
    pub fn hourly_price(&self) -> f64 {
        self.inner.hourly.units()
    }

    /// The namespace and name of each pending pod that would get a node, on this one or thanks to it.
    pub fn pods(&self) -> impl ExactSizeIterator<Item = (&'a str, &'a str)> + use<'a> {
        let pods = &self.input.cluster.pods;
        self.inner.placed.iter().map(move |&pod| (&*pods[pod].namespace, &*pods[pod].name))
    }

    /// How much of a resource its DaemonSets leave to other pods. Zero if no pod asks for the resource.
    pub fn room(&self, resource: &str) -> i64 {
        self.inner.room.get(resource)
    }

    /// How much of that room would stay unrequested.
    pub fn free(&self, resource: &str) -> i64 {
        self.inner.free.get(resource)
    }

    /// Higher is better. A scorer sees the strategy's score, and a choice of winner the scorer's.
    pub fn score(&self) -> f64 {
        self.inner.score
    }
}

impl fmt::Debug for Candidate<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("Candidate");
        fields.field("offering", &self.offering()).field("score", &self.score()).finish_non_exhaustive()
    }
}

type Weigher = dyn Fn(&str) -> Option<Weights> + Send + Sync;
type Scorer = dyn Fn(&Candidate<'_>) -> f64 + Send + Sync;
type Winner = dyn for<'a> Fn(&'a [Candidate<'a>]) -> Option<&'a Candidate<'a>> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub weights: Option<Arc<Weigher>>,
    pub scorer: Option<Arc<Scorer>>,
    pub winner: Option<Arc<Winner>>,
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        self.weights.is_none() && self.scorer.is_none() && self.winner.is_none()
    }

    /// Gives `plan` these hooks in the engine's terms.
    pub fn lend(&self, input: &Input, plan: impl FnOnce(engine::Hooks) -> Plan) -> Plan {
        let weights = self.weights.as_ref().map(|hook| move |name: &str| hook(name).map(|weights| weights.0));
        let scorer =
            self.scorer.as_ref().map(|hook| move |inner: &engine::Candidate| hook(&Candidate { input, inner }));
        let winner = self.winner.as_ref().map(|hook| {
            move |all: &[engine::Candidate]| {
                let shown: Vec<Candidate> = all.iter().map(|inner| Candidate { input, inner }).collect();
                hook(&shown).and_then(|chosen| all.iter().position(|one| std::ptr::eq(one, chosen.inner))).unwrap_or(0)
            }
        });
        plan(engine::Hooks {
            weights: weights.as_ref().map(|hook| hook as _),
            scorer: scorer.as_ref().map(|hook| hook as _),
            winner: winner.as_ref().map(|hook| hook as _),
            on_step_zero: None,
        })
    }
}
