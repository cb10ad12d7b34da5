//! `Consolidate`: the cheapest set of nodes that can be reached in safe steps.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;

use super::glean::Gleaner;
use super::ground::Ground;
use super::refine::{MOST_FOR_ALL_SETS, refine};
use super::rehearse::rehearse;
use super::walk::Walk;
use super::{staging, sweep};
use crate::index::PodId;
use crate::model::{Clocks, ScaleInMode};
use crate::options::Placement;
use crate::removal::Blocker;
use crate::snapshot::{NodeId, Site};

/// How many of the best plans are put to the scheduler.
const MOST_REHEARSALS: usize = 12;
/// How often the plan is made afresh around nodes whose removal breaks a rule, before it is cut short instead.
const MOST_RESTARTS: usize = 3;
/// The scheduler's own waste outweighs what refining a plan for more nodes than this gains.
const MOST_TO_REFINE_UNSTEERED: usize = 32;
/// The most evicted pods, times the nodes, that one plan puts to the model of the scheduler.
const MOST_VISITS: usize = 130_000_000;

/// With clocks, only the nodes that every plan since the hold began has done without are removed.
pub(super) fn consolidate<'a>(ground: &mut Ground<'a>, clocks: &mut Clocks) -> Walk<'a> {
    let input = ground.index.input;
    let young = if input.clocks.is_some() { overlook_youth(ground) } else { Vec::new() };
    defer_excess(ground);
    let walk = plan(ground);
    young.into_iter().for_each(|(node, blocker)| ground.blockers[node].push(blocker));
    let mut unneeded = FixedBitSet::new();
    for node in walk.removed() {
        let name = &input.cluster.nodes[node].name;
        let since = input.clocks.as_ref().and_then(|old| old.0.get(name)).copied().unwrap_or(input.now);
        let until = since + ground.policy(node).hold;
        clocks.0.insert(name.clone(), since);
        unneeded.grow_and_insert(node);
        if input.clocks.is_some() && input.now < until {
            ground.blockers[node].push(Blocker::Holding { until });
        }
    }
    if walk.removed().all(|node| ground.is_candidate(node)) {
        return walk;
    }
    let needed: Vec<NodeId> = ground.candidates().filter(|&node| !unneeded.contains(node)).collect();
    needed.into_iter().for_each(|node| ground.blockers[node].push(Blocker::NothingCheaper));
    plan(ground)
}

/// Takes away the blockers that only say that a node is young, so that its hold can run meanwhile, and returns them.
fn overlook_youth(ground: &mut Ground) -> Vec<(NodeId, Blocker)> {
    let is_only_young = |&node: &NodeId| {
        matches!(ground.blockers[node][..], [Blocker::Young { .. }])
            && ground.policy(node).mode == ScaleInMode::Consolidate
    };
    let young: Vec<NodeId> = (0..ground.blockers.len()).filter(is_only_young).collect();
    young.into_iter().map(|node| (node, ground.blockers[node].remove(0))).collect()
}

/// Leaves the least rewarding nodes of a very large cluster to a later plan.
fn defer_excess(ground: &mut Ground) {
    let most = MOST_VISITS / ground.loads.len().max(1);
    let movers: usize = ground.candidates().map(|node| ground.loads[node].movers.len()).sum();
    if ground.options.placement == Placement::Exact || movers <= most {
        return;
    }
    let mut evictions = 0;
    for appraisal in sweep::appraise(ground).into_iter().filter(|appraisal| !appraisal.is_well_used) {
        evictions += ground.loads[appraisal.node].movers.len();
        if evictions > most {
            ground.blockers[appraisal.node].push(Blocker::Deferred);
        }
    }
}

fn plan<'a>(ground: &mut Ground<'a>) -> Walk<'a> {
    let mut restarts = 0..MOST_RESTARTS;
    loop {
        let mut walk = search(ground);
        let Err(refused) = walk.arrivals(ground) else { return walk };
        if restarts.next().is_none() || !keep_nodes_behind(ground, &walk, &refused) {
            while !walk.stages.is_empty() && walk.arrivals(ground).is_err() {
                walk = walk.shortened(ground);
            }
            return walk;
        }
    }
}

fn search<'a>(ground: &Ground<'a>) -> Walk<'a> {
    let appraisals = sweep::appraise(ground);
    if appraisals.is_empty() {
        return Walk::new(ground);
    }
    let mut swept = sweep::sweep(ground, &appraisals);
    Gleaner::glean(ground, &mut swept, &appraisals.iter().map(|appraisal| appraisal.node).collect::<Vec<_>>());

    let is_steered = ground.options.placement == Placement::Exact;
    let mut walks = Vec::new();
    if is_steered || appraisals.len() <= MOST_TO_REFINE_UNSTEERED {
        walks = refine(ground, &swept);
        if appraisals.len() <= MOST_FOR_ALL_SETS && !swept.stages.is_empty() {
            walks.extend(refine(ground, &Walk::new(ground)));
        }
    }
    walks.insert(0, swept);
    walks.sort_by_cached_key(|walk| Reverse(walk.worth(ground)));
    ground.monitor.reach(0.92);

    let mut best = Walk::new(ground);
    for walk in walks.into_iter().take(MOST_REHEARSALS) {
        if walk.worth(ground) <= best.worth(ground) {
            break;
        }
        let is_sound = |arranged: &Walk| arranged.arrivals(ground).is_ok();
        let walk = staging::arrange(ground, &walk).filter(|it| !is_steered || is_sound(it)).unwrap_or(walk);
        let walk = if is_steered { walk } else { rehearse(ground, &walk) };
        best = std::cmp::max_by_key(walk, best, |walk| walk.worth(ground));
    }
    if best.stages.is_empty() {
        // A plan that failed its rehearsal may have kept empty nodes to move pods to.
        let empty: Vec<NodeId> = ground.candidates().filter(|&node| ground.loads[node].evictions() == 0).collect();
        Gleaner::glean(ground, &mut best, &empty);
    }
    best
}

/// Keeps the nodes whose removal has some pods refused once all steps are done. False if none is to blame.
fn keep_nodes_behind(ground: &mut Ground, walk: &Walk, refused: &[(PodId, NodeId)]) -> bool {
    let (index, mut any) = (ground.index, false);
    for &(pod, target) in refused {
        let mut end = walk.snapshot.fork();
        end.unbind(pod, target);
        let refusal = (!end.gets_along(pod, Site::Node(target))).then(|| end.check(pod, target).err()).flatten();
        // A pending pod did not move, so what it depends on did.
        let matters =
            |&other: &PodId| index.profile(pod).hard_counters().any(|it| index.profile(other).is_counted_by(it));
        let culprits: Vec<NodeId> = match ground.origin(pod).filter(|&source| source != target) {
            Some(source) => vec![source],
            None => walk.removed().filter(|&node| ground.start.host(node).pods.iter().any(matters)).collect(),
        };
        for node in culprits {
            if ground.is_candidate(node) {
                ground.blockers[node].push(Blocker::RuleBreaks { pod, refusal: refusal.clone() });
                any = true;
            }
        }
    }
    any
}
