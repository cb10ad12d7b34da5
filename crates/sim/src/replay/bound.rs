//! What the pods of a run must have cost, at the least, for the times that they ran.
//!
//! The run is cut into intervals, and each gets the larger of two bounds. One is the planner's, for the pods that ran
//! throughout it. The other counts short-lived pods too: each pays for its share of the node where that is cheapest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use plimsoll_engine::model::{
    CPU, Cluster, Constraint, HOSTNAME_LABEL, Input, Labels, MEMORY, Name, Node, Pod, PodRules, Pool, Resources, Role,
    Template, is_gpu,
};
use plimsoll_engine::options::Weights;
use rayon::prelude::*;

use super::measure::{Stretch, peak};

/// How many pods, over all intervals, are put to the planner.
const EFFORT: u64 = 20_000;
const INTERVALS: Range<u64> = 24..500;

/// The seconds for which a pod had a node.
pub(super) struct BoundPeriod<'a> {
    pub time: Range<u64>,
    pub pod: &'a Pod,
}

/// Hourly rates. No fleet of the input's offerings and nodes, changed at will and at once, holds the pods for less.
pub(super) fn over_time(input: &Input, periods: &[BoundPeriod]) -> Vec<Stretch> {
    let market = open_market(input);
    let mut shapes = IndexMap::new();
    let shape_of = |BoundPeriod { pod, .. }: &BoundPeriod| {
        let entry = shapes.entry((pod.namespace.clone(), pod.labels.clone(), pod.requests.clone(), pod.rules.clone()));
        let shape = entry.index();
        entry.or_insert_with(|| loosened(pod));
        shape
    };
    let period_shapes: Vec<usize> = periods.iter().map(shape_of).collect();
    let shapes: Vec<Pod> = shapes.into_values().collect();
    let shares: Vec<Shares> = shapes.par_iter().map(|pod| shares(&market.constraint, &pod.requests)).collect();

    let cuts = cuts(periods, |period| shares[period_shapes[period]][0]);
    let mut intervals = vec![Interval::default(); cuts.len().saturating_sub(1)];
    for (BoundPeriod { time, .. }, &shape) in periods.iter().zip(&period_shapes) {
        let first = cuts.partition_point(|&cut| cut <= time.start).saturating_sub(1);
        let touched = cuts[first..].array_windows().zip(&mut intervals[first..]);
        for (&[from, until], interval) in touched.take_while(|([from, _], _)| *from < time.end) {
            let part = (time.end.min(until) - time.start.max(from)) as f64 / (until - from) as f64;
            interval.shares.iter_mut().zip(shares[shape]).for_each(|(sum, share)| *sum += share * part);
            interval.lasting.extend((time.start <= from && until <= time.end).then_some(shape));
        }
    }
    intervals.iter_mut().for_each(|interval| interval.lasting.sort_unstable());
    let sets: HashSet<&[usize]> = intervals.iter().map(|interval| &interval.lasting[..]).collect();
    let planned: HashMap<_, f64> = sets.into_par_iter().map(|set| (set, planned(&market, &shapes, set))).collect();
    let rate = |interval: &Interval| interval.shares.into_iter().fold(planned[&interval.lasting[..]], f64::max);
    cuts.array_windows().zip(&intervals).map(|(&[from, until], interval)| (from..until, rate(interval))).collect()
}

#[derive(Debug, Clone, Default)]
struct Interval {
    /// The shape of each pod that ran throughout.
    lasting: Vec<usize>,
    shares: Shares,
}

/// At the ends of the run's pods, and then of the costliest stints, since a pod that is cut in two counts for less.
fn cuts(periods: &[BoundPeriod], rate: impl Fn(usize) -> f64) -> Vec<u64> {
    let times = || periods.iter().map(|period| period.time.clone());
    let most = (EFFORT / peak(times()).max(1)).clamp(INTERVALS.start, INTERVALS.end);
    let (Some(first), Some(last)) = (times().map(|time| time.start).min(), times().map(|time| time.end).max()) else {
        return Vec::new();
    };
    // Even cuts keep the chart's shape where no stint stands out.
    let even = most / 4;
    let mut cuts: BTreeSet<u64> = (0..=even).map(|part| first + (last - first) * part / even).collect();
    let mut weights = IndexMap::<u64, f64>::new();
    for (time, period) in times().zip(0..) {
        let cost = rate(period) * (time.end - time.start) as f64;
        [time.start, time.end].into_iter().for_each(|end| *weights.entry(end).or_default() += cost);
    }
    weights.sort_by_cached_key(|_, cost| Reverse(cost.to_bits()));
    cuts.extend(weights.keys().take((most - even) as usize));
    cuts.into_iter().collect()
}

/// Every offering and every kind of node that the run began with, free of priorities, minimums and maximums.
fn open_market(input: &Input) -> Input {
    let opened = |pool: &Pool| Pool {
        priority: 0,
        min_nodes: 0,
        max_nodes: None,
        quota: Resources::default(),
        templates: pool.templates.iter().map(|own| Template { priority: 0, max_nodes: None, ..own.clone() }).collect(),
        ..pool.clone()
    };
    let mut pools: Vec<Pool> = input.constraint.pools.iter().map(opened).collect();
    let mut seen = HashSet::new();
    for Node { name, labels, capacity, allocatable, price, .. } in input.cluster.nodes.iter().cloned() {
        let labels: Labels =
            labels.iter().filter(|(key, _)| ***key != *HOSTNAME_LABEL).map(|(k, v)| (k.clone(), v.clone())).collect();
        if seen.insert((labels.clone(), allocatable.clone(), price)) {
            let template = Template { capacity, allocatable, labels, prices: vec![Some(price)], ..Template::default() };
            pools.push(Pool { name, zones: vec![Name::default()], templates: vec![template], ..Pool::default() });
        }
    }
    // A node that was there at the start is charged for DaemonSets only if it runs them all.
    let daemons_on = |node: &Node| {
        let own = input.cluster.pods.iter().filter(|pod| pod.node.as_ref() == Some(&node.name));
        own.filter(|pod| pod.role == Role::Daemon).count()
    };
    let is_complete = input.cluster.nodes.iter().all(|node| daemons_on(node) >= input.cluster.daemons.len());
    let daemons = if is_complete { input.cluster.daemons.clone() } else { Vec::new() };
    let cluster = Cluster { daemons, namespaces: input.cluster.namespaces.clone(), ..Cluster::default() };
    Input { cluster, constraint: Constraint { pools, ..Constraint::default() }, ..Input::default() }
}

/// Without the rules that held when it was placed and need not hold since.
fn loosened(pod: &Pod) -> Pod {
    let mut rules = PodRules { affinity: Vec::new(), spread: Vec::new(), ..PodRules::clone(&pod.rules) };
    rules.anti_affinity.retain(|term| *term.topology_key == *HOSTNAME_LABEL);
    rules.preferences = plimsoll_engine::model::Preferences::default();
    let (namespace, labels, requests) = (pod.namespace.clone(), pod.labels.clone(), pod.requests.clone());
    Pod { namespace, labels, requests, rules: Arc::new(rules), ..Pod::default() }
}

fn planned(market: &Input, shapes: &[Pod], set: &[usize]) -> f64 {
    let mut input = market.clone();
    input.cluster.pods = set.iter().map(|&shape| shapes[shape].clone()).collect();
    plimsoll_engine::lower_bound(&input).units()
}

/// A pod's least hourly share of a node: by all resources together, and by each alone.
type Shares = [f64; 4];

/// By any one measure, the shares of a node's pods add up to no more than its price.
fn shares(constraint: &Constraint, requests: &Resources) -> Shares {
    let measures = |amounts: &Resources| {
        let gpus: i64 = amounts.iter().filter(|(name, _)| is_gpu(name)).map(|(_, amount)| amount).sum();
        let (cores, gibibytes) = (amounts.get(CPU) as f64 / 1000.0, amounts.get(MEMORY) as f64 / f64::from(1 << 30));
        let Weights { core, gibibyte, gpu } = Weights::default();
        [core * cores + gibibyte * gibibytes + gpu * gpus as f64, cores, gibibytes, gpus as f64]
    };
    let (own, mut least) = (measures(requests), [f64::INFINITY; 4]);
    let holds = |template: &&Template| requests.iter().all(|(name, amount)| amount <= template.allocatable.get(name));
    for template in constraint.pools.iter().flat_map(|pool| &pool.templates).filter(holds) {
        let Some(price) = template.prices.iter().flatten().map(|price| price.hourly).min() else { continue };
        for ((least, own), room) in least.iter_mut().zip(own).zip(measures(&template.allocatable)) {
            *least = least.min(if own > 0.0 { price.units() * own / room } else { 0.0 });
        }
    }
    least.map(|share| if share.is_finite() { share } else { 0.0 })
}
