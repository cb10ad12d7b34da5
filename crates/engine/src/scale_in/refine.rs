//! Improves a small plan by planning again on its result, and folding what that finds back into its steps.
//!
//! A node that the plan bought is simply not bought, so no pod moves twice. When nothing more is found, a second plan
//! on the real result has nothing to find either.

use std::hash::BuildHasher;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::ground::Ground;
use super::rehouse::{Vacancies, house, movers, vacate};
use super::route::Route;
use super::staging;
use super::walk::Walk;
use crate::index::PodId;
use crate::model::Money;
use crate::snapshot::NodeId;

/// Up to this many nodes that could go, every set of them is tried.
pub(super) const MOST_FOR_ALL_SETS: usize = 6;
/// With more than this many, the plan is left as it is.
const MOST_OPEN: usize = 48;
const MOST_PAIRS: usize = 40;
const MOST_TRIPLES: usize = 12;
/// Sets are tried so many at a time, whatever the number of threads.
const AT_ONCE: usize = 8;
/// The pods that all calls to the optimiser may place, each call counting for [`CALL`] more.
const WORK: usize = 60_000;
const CALL: usize = 40;
/// Changing what the plan buys disturbs nothing, so any saving above this share is worth having.
const LEAST_GAIN: f64 = 0.005;

/// A node that the plan keeps or buys, and could do without.
struct Open {
    node: NodeId,
    pods: Vec<PodId>,
    price: Money,
    /// The price, less the least that its pods' room could cost.
    waste: f64,
}

/// Every better plan that is met on the way from `walk`.
pub(super) fn refine<'a>(ground: &Ground<'a>, walk: &Walk<'a>) -> Vec<Walk<'a>> {
    let (mut best, mut found, mut work) = (walk.clone(), Vec::new(), 0);
    // A set that failed is not tried again until all others have, although the room around it may have changed.
    let (mut failed, mut are_stale) = (FxHashSet::default(), false);
    loop {
        let open = open(ground, &best);
        let fingerprint =
            |set: &[&Open]| FxBuildHasher.hash_one(set.iter().map(|it| (it.price, &it.pods)).collect::<Vec<_>>());
        let vacancies = Vacancies::new(ground, &best.snapshot);
        let mut sets = sets(ground, &best, &open);
        sets.retain(|set| !failed.contains(&fingerprint(set)) && could_pay(ground, &best, &vacancies, set));

        let before = found.len();
        for some in sets.chunks(if open.len() <= MOST_FOR_ALL_SETS { usize::MAX } else { AT_ONCE }) {
            if found.len() > before || work > WORK || ground.monitor.should_stop() {
                break;
            }
            work += some.iter().map(|set| CALL + set.iter().map(|it| it.pods.len()).sum::<usize>()).sum::<usize>();
            let results: Vec<Option<Walk>> = some.par_iter().map(|set| without(ground, &best, set)).collect();
            failed.extend(some.iter().zip(&results).filter(|(_, it)| it.is_none()).map(|(set, _)| fingerprint(set)));
            found.extend(results.into_iter().flatten());
        }
        match found[before..].iter().rev().max_by_key(|walk| walk.worth(ground)) {
            Some(better) => (best, are_stale) = (better.clone(), true),
            None if are_stale => (failed, are_stale) = (FxHashSet::default(), false),
            None => return found,
        }
    }
}

/// The most wasteful first, or none if there are too many.
fn open(ground: &Ground, walk: &Walk) -> Vec<Open> {
    let is_open = |&node: &NodeId| ground.is_candidate(node) || node >= ground.first_replacement();
    let nodes: Vec<NodeId> = walk.snapshot.nodes().map(|(node, _)| node).filter(is_open).collect();
    let describe = |node: NodeId| {
        let (pods, price) = (movers(ground, &walk.snapshot, node), ground.price(walk.snapshot.host(node).machine));
        let waste = (price.0 as f64 - ground.rates.floor(&ground.demand(&pods))).max(0.0);
        Open { node, pods, price, waste }
    };
    let mut open: Vec<Open> =
        if nodes.len() > MOST_OPEN { Vec::new() } else { nodes.into_iter().map(describe).collect() };
    open.sort_by(|a, b| promise(&[b]).total_cmp(&promise(&[a])).then((a.price, &a.pods).cmp(&(b.price, &b.pods))));
    open
}

/// The share of the set's price that is wasted.
fn promise(set: &[&Open]) -> f64 {
    set.iter().map(|it| it.waste).sum::<f64>() / set.iter().map(|it| it.price.0 as f64).sum::<f64>().max(1.0)
}

/// The sets of nodes worth trying, the likeliest first.
fn sets<'o>(ground: &Ground, walk: &Walk, open: &'o [Open]) -> Vec<Vec<&'o Open>> {
    let count = open.len();
    let pick = |positions: &[usize]| positions.iter().map(|&at| &open[at]).collect::<Vec<_>>();
    if count <= MOST_FOR_ALL_SETS {
        let members = |mask: usize| (0..count).filter(|at| mask >> at & 1 == 1).collect::<Vec<_>>();
        return (1..1 << count).map(|mask| pick(&members(mask))).collect();
    }
    let zone = |it: &Open| ground.index.zone(walk.snapshot.host(it.node).machine);
    let best = |mut sets: Vec<Vec<&'o Open>>, most: usize| {
        let rank = |set: &[&Open]| promise(set) * if set.iter().all(|it| zone(it) == zone(set[0])) { 1.0 } else { 0.4 };
        sets.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        sets.into_iter().take(most)
    };
    let pairs = |below: usize| (0..below).flat_map(|b| (0..b).map(move |a| (a, b)));
    let triples = (0..count.min(16)).flat_map(|c| pairs(c).map(move |(a, b)| pick(&[a, b, c])));

    let mut sets: Vec<Vec<&Open>> = open.iter().map(|it| vec![it]).collect();
    sets.extend(best(pairs(count).map(|(a, b)| pick(&[a, b])).collect(), MOST_PAIRS));
    sets.extend(best(triples.collect(), MOST_TRIPLES));
    // For replacements of many by many: the worst few of each zone, and of the cluster.
    let mut zones: Vec<_> = open.iter().map(|it| Some(zone(it))).chain([None]).collect();
    zones.sort_unstable();
    zones.dedup();
    for within in zones {
        let members: Vec<&Open> = open.iter().filter(|it| within.is_none_or(|within| zone(it) == within)).collect();
        let sizes =
            std::iter::successors(Some(3), |size| Some(size + size / 3)).take_while(|&size| size < members.len());
        sets.extend(sizes.chain([members.len()]).filter(|&size| size > 2).map(|size| members[..size].to_vec()));
    }
    sets
}

/// The most that new nodes for the set may cost.
fn allowed_cost(ground: &Ground, set: &[&Open]) -> Money {
    let price: Money = set.iter().map(|it| it.price).sum();
    let old = old_nodes(ground, set);
    let required = if old.is_empty() { Money(1) } else { ground.total_price(&old) - ground.allowed_cost(&old) };
    price - required.max(Money(((price - ground.total_price(&old)).0 as f64 * LEAST_GAIN) as i64))
}

fn old_nodes(ground: &Ground, set: &[&Open]) -> Vec<NodeId> {
    set.iter().map(|it| it.node).filter(|&node| node < ground.first_replacement()).collect()
}

fn could_pay(ground: &Ground, walk: &Walk, vacancies: &Vacancies, set: &[&Open]) -> bool {
    let nodes: Vec<NodeId> = set.iter().map(|it| it.node).collect();
    let pods: Vec<PodId> = set.iter().flat_map(|it| it.pods.iter().copied()).collect();
    vacancies.prospect(ground, &walk.snapshot, &nodes, &pods).least_cost <= allowed_cost(ground, set)
}

/// The plan without the set's nodes, if that is cheaper and can be put in steps.
fn without<'a>(ground: &Ground<'a>, walk: &Walk<'a>, set: &[&Open]) -> Option<Walk<'a>> {
    let (nodes, old): (Vec<NodeId>, _) = (set.iter().map(|it| it.node).collect(), old_nodes(ground, set));
    let (base, pods) = vacate(ground, &walk.snapshot, &nodes);
    let kept: Vec<_> = (base.nodes().map(|(node, host)| (node, host.machine)))
        .filter(|&(node, _)| node >= ground.first_replacement())
        .collect();
    if kept.iter().any(|&(_, machine)| old.iter().any(|&node| ground.is_like(machine, node))) {
        return None;
    }
    let market = (old.iter().all(|&node| ground.may_replace(node)))
        .then(|| ground.market_unlike(walk.removed_kinds.iter().chain(&old).copied()));
    let housing = house(ground, market.as_ref(), base, pods);
    if !housing.homeless.is_empty() || ground.total_price(&housing.machines()) > allowed_cost(ground, set) {
        return None;
    }
    let unchanged = walk.moves().filter(|(_, node)| !nodes.contains(node));
    let route = Route::new(ground, kept.into_iter().chain(housing.bought), unchanged.chain(housing.placed));
    let earlier = walk.stages.iter().map(|stage| stage.removed.clone());
    let groups: Vec<Vec<NodeId>> = earlier.chain(old.iter().map(|&node| vec![node])).collect();
    staging::stage(ground, &route, &groups)
        .filter(|better| better.saving > walk.saving && better.arrivals(ground).is_ok())
}
