//! A few large types of node that suit a batch of pods.
//!
//! The optimiser is many times faster on them, and the scheduler, which leaves about the same room unused on a node of
//! any size, wastes less of them.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::ground::Ground;
use crate::index::{MEMORY_DIMENSION, PODS_DIMENSION, PodId};
use crate::market::{Market, Offer};

/// The optimiser can sort pods by their memory for each core, so types for other ratios than the mean are listed too.
const MEMORY_FACTORS: [f64; 3] = [0.8, 1.0, 1.25];
/// How many pods' worth of room each node is expected to leave unused.
const UNUSED_PODS: f64 = 4.0;
/// A type gets no credit for holding more than would put the batch on so many nodes.
const FEWEST_NODES: f64 = 2.0;

pub(super) fn shortlist<'a>(ground: &Ground, market: &Market<'a>, pods: &[PodId]) -> Market<'a> {
    let index = ground.index;
    // Pods that need a device must not decide the types for those that do not.
    let mut by_needs = BTreeMap::<SmallVec<[bool; 4]>, Vec<PodId>>::new();
    for &pod in pods {
        let needs = index.group(pod).requests[PODS_DIMENSION + 1..].iter().map(|&amount| amount > 0).collect();
        by_needs.entry(needs).or_default().push(pod);
    }
    let mut families = BTreeMap::<_, Vec<&Offer>>::new();
    market.offers.iter().for_each(|offer| families.entry((offer.tier, offer.class)).or_default().push(offer));

    let mut listed = FixedBitSet::new();
    for pods in by_needs.values() {
        let count = pods.len() as f64;
        let mean: Vec<f64> = ground.demand(pods).iter().map(|&total| total as f64 / count).collect();
        for factor in MEMORY_FACTORS {
            let mut shape = mean.clone();
            shape[MEMORY_DIMENSION] *= factor;
            let cost_per_pod = |offer: &Offer| {
                let by_size = shape.iter().zip(offer.room).filter(|&(&each, _)| each > 0.0);
                let holds = by_size.map(|(each, &room)| room as f64 / each).fold(count / FEWEST_NODES, f64::min);
                offer.cost.units() * (1.0 + UNUSED_PODS / holds) / holds
            };
            let best = |offers: &Vec<&Offer>| {
                offers.iter().min_by(|a, b| cost_per_pod(a).total_cmp(&cost_per_pod(b))).map(|offer| offer.machine)
            };
            listed.extend(families.values().filter_map(best));
        }
    }

    // A pod that none of them takes brings the type that it would get alone.
    let mut chosen: Vec<&Offer> = market.offers.iter().filter(|offer| listed.contains(offer.machine)).collect();
    let mut groups = FixedBitSet::new();
    for &pod in pods {
        if !groups.contains(index.group_id(pod)) && !chosen.iter().any(|offer| market.suits(offer, pod)) {
            chosen.extend(families.values().filter_map(|offers| offers.iter().find(|it| market.suits(it, pod))));
        }
        groups.grow_and_insert(index.group_id(pod));
    }
    listed.extend(chosen.iter().map(|offer| offer.machine));
    market.narrowed(|offer| listed.contains(offer.machine))
}
