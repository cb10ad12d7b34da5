//! The first pass over the whole cluster: decide which nodes are worth keeping, and empty the rest in batches.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::footprint::Footprint;
use super::ground::{Ground, add};
use super::rates::Rates;
use super::rehouse::{house, vacate};
use super::route::{Ids, Route};
use super::walk::Walk;
use crate::index::{Amounts, ClassId};
use crate::market::{Market, Offer};
use crate::options::Placement;
use crate::packing::share;
use crate::removal::Blocker;
use crate::snapshot::NodeId;

/// The share of the keepers' room that pods can be expected to use.
const PACKING: f64 = 0.93;
/// What new nodes tend to cost, as a multiple of the least that their pods could: steered, and not.
const OVERHEAD: (f64, f64) = (1.03, 1.1);
/// Batches that fail are retried in parts until so many nodes have been looked at in vain.
const WASTED_WORK: usize = 2_000_000;
/// What a call to the optimiser is worth, in nodes looked at.
pub(super) const SEARCH_WORK: usize = 15_000;

/// What the market says about a candidate.
pub(super) struct Appraisal {
    pub node: NodeId,
    /// Of its fullest dimension.
    fullness: f64,
    /// Its type is about as cheap as any for the room that it has, so it is worth filling.
    is_good_value: bool,
    /// Its pods are packed about as cheaply as they could be.
    pub is_well_used: bool,
    /// The saving that can be hoped for from each eviction.
    merit: f64,
}

/// The candidates, the most promising first.
pub(super) fn appraise(ground: &Ground) -> Vec<Appraisal> {
    let (index, offers) = (ground.index, &ground.market.offers);
    let overhead = if ground.options.placement == Placement::Exact { OVERHEAD.0 } else { OVERHEAD.1 };
    let mut rates_by_rules = FxHashMap::default();
    let appraise = |node: NodeId| {
        let (load, price) = (&ground.loads[node], ground.price(node).0 as f64);
        let demand = ground.demand(&load.movers);
        let mut room = demand.clone();
        add(&mut room, &ground.start.host(node).free);

        // The node is compared with what the optimiser would buy for its largest pod.
        let largest = load.movers.iter().copied().max_by_key(|&pod| &index.group(pod).requests);
        let admitted = largest.map(|pod| index.admitted(index.profile(pod)));
        let tier =
            largest.and_then(|pod| offers.iter().find(|offer| ground.market.suits(offer, pod))).map(|it| it.tier);
        let rates = rates_by_rules.entry((admitted, tier)).or_insert_with(|| {
            let is_open =
                |offer: &Offer| admitted.is_none_or(|it| it.contains(offer.class) && Some(offer.tier) == tier);
            Rates::new(ground.market, is_open)
        });
        let target = if ground.may_replace(node) { ground.allowed_cost(&[node]).0 as f64 } else { 0.0 };
        let (fullness, floor) = (share(&demand, &room), rates.floor(&demand));
        Appraisal {
            node,
            fullness,
            is_good_value: rates.floor(&room) >= target,
            is_well_used: floor * overhead >= target && !load.movers.is_empty(),
            merit: (price - floor.min(price * fullness)) / (load.evictions() as f64).max(1e-6),
        }
    };
    let mut appraisals: Vec<Appraisal> = ground.candidates().map(appraise).collect();
    appraisals.sort_by(|a, b| b.merit.total_cmp(&a.merit));
    appraisals
}

/// The candidates that are not needed to take the others' pods, in the order of `appraisals`.
fn doomed(ground: &Ground, appraisals: &[Appraisal]) -> Vec<NodeId> {
    // Pods can go to other nodes of their node's class, so each class needs room for its own.
    let mut classes = FxHashMap::<ClassId, (Amounts, Amounts)>::default();
    for node in (0..ground.loads.len()).filter(|&node| ground.start.contains(node)) {
        let nothing = || (ground.demand([]), ground.demand([]));
        let (homeless, room) = classes.entry(ground.start.machine(node).class).or_insert_with(nothing);
        if ground.is_candidate(node) {
            add(homeless, &ground.demand(&ground.loads[node].movers));
        } else if !ground.start.is_sealed(node) {
            add(room, &ground.start.host(node).free);
        }
    }
    let mut keepers: Vec<&Appraisal> = appraisals.iter().filter(|it| it.is_good_value || it.is_well_used).collect();
    keepers.sort_by(|a, b| b.fullness.total_cmp(&a.fullness).then(b.node.cmp(&a.node)));
    let mut is_kept = vec![false; ground.loads.len()];
    for node in keepers.into_iter().map(|keeper| keeper.node) {
        let Some((homeless, room)) = classes.get_mut(&ground.start.machine(node).class) else { continue };
        if homeless.iter().zip(&*room).any(|(&needed, &room)| needed as f64 > room as f64 * PACKING) {
            is_kept[node] = true;
            homeless.iter_mut().zip(ground.demand(&ground.loads[node].movers)).for_each(|(all, own)| *all -= own);
            add(room, &ground.start.host(node).free);
        }
    }
    appraisals.iter().map(|appraisal| appraisal.node).filter(|&node| !is_kept[node]).collect()
}

pub(super) fn sweep<'a>(ground: &Ground<'a>, appraisals: &[Appraisal]) -> Walk<'a> {
    let mut queue = VecDeque::from(doomed(ground, appraisals));
    let (mut walk, market, total) = (Walk::new(ground), ground.market_unlike(queue.iter().copied()), queue.len());
    queue.iter().for_each(|&node| walk.snapshot.seal(node));

    let (mut most, mut wasted) = (usize::MAX, 0);
    while !queue.is_empty() && wasted < WASTED_WORK && !ground.monitor.should_stop() {
        let batch = next_batch(ground, &mut walk, &mut queue, most);
        let Err(culprits) = remove(ground, &market, &mut walk, &batch) else {
            most = most.saturating_mul(2);
            ground.monitor.reach(0.9 - 0.2 * queue.len() as f64 / total as f64);
            continue;
        };
        wasted += SEARCH_WORK + walk.snapshot.next_node();
        // A few nodes that spoil a batch stay, and their room helps the others. Otherwise it is too large.
        let are_few = batch.len() == 1 || (!culprits.is_empty() && 4 * culprits.len() <= batch.len());
        if !are_few {
            most = batch.len().div_ceil(2);
        }
        for &node in batch.iter().rev() {
            if are_few && (batch.len() == 1 || culprits.contains(&node)) {
                walk.snapshot.unseal(node);
            } else {
                queue.push_front(node);
            }
        }
    }
    queue.into_iter().for_each(|node| walk.snapshot.unseal(node));
    walk
}

/// The first node of the queue, and as many like it as the budgets and minimums admit.
///
/// Nodes of one zone pack best together, since their spread pods must stay in it.
fn next_batch(ground: &Ground, walk: &mut Walk, queue: &mut VecDeque<NodeId>, most: usize) -> Vec<NodeId> {
    let sort = |node: NodeId| {
        (!ground.loads[node].movers.is_empty()).then(|| (ground.index.zone(node), ground.may_replace(node)))
    };
    let (mut batch, mut footprint, mut census) = (Vec::new(), Footprint::default(), walk.census.clone());
    queue.retain(|&node| {
        if batch.len() == most
            || batch.first().is_some_and(|&first| sort(first) != sort(node))
            || !footprint.admits(ground, node)
        {
            return true;
        }
        let after = census.after(ground, &[node], &[]);
        if after.breaches(ground, &walk.census).is_empty() {
            census = after;
            footprint.add(ground, node);
            batch.push(node);
        } else if batch.is_empty() {
            walk.snapshot.unseal(node);
        } else {
            return true;
        }
        false
    });
    batch
}

/// Removes the batch in one step, or returns the nodes that are to blame, if that is known.
fn remove<'a>(ground: &Ground<'a>, market: &Market, walk: &mut Walk<'a>, batch: &[NodeId]) -> Result<(), Vec<NodeId>> {
    let Some(&first) = batch.first() else { return Ok(()) };
    let sources = |pods: &mut dyn Iterator<Item = usize>| {
        let mut nodes: Vec<NodeId> = pods.map(|pod| ground.source(pod)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    };
    let (base, pods) = vacate(ground, &walk.snapshot, batch);
    let first_bought = base.next_node();
    let housing = house(ground, ground.may_replace(first).then_some(market), base, pods);
    if !housing.homeless.is_empty() {
        return Err(sources(&mut housing.homeless.into_iter()));
    }
    let route = Route::new(ground, housing.bought, housing.placed.iter().copied());
    route.step(ground, (walk, &mut Ids::default()), batch).map_err(|blocker| match blocker {
        Blocker::RuleBreaks { pod, .. } => vec![ground.source(pod)],
        Blocker::SmallSaving { .. } => {
            sources(&mut housing.placed.iter().filter(|&&(_, node)| node >= first_bought).map(|&(pod, _)| pod))
        }
        _ => Vec::new(),
    })
}
