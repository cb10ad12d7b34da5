//! Which nodes to remove or replace, in which steps, and why the others stay.
//!
//! [`ground`] finds the nodes that nothing forbids removing. [`idle`] releases one of a `WhenIdle` pool, and
//! [`consolidate`] searches over the others. Whatever they try goes through [`walk`], which alone decides what is safe.

mod blockers;
mod budgets;
mod census;
mod consolidate;
mod drain;
mod footprint;
mod glean;
mod ground;
mod idle;
mod rates;
mod recheck;
mod refine;
mod rehearse;
mod rehouse;
mod route;
mod shortlist;
mod spare_room;
mod staging;
mod sweep;
#[cfg(test)]
mod tests;
mod thrift;
mod trial;
mod walk;

pub(crate) use blockers::is_evicted;
use footprint::Footprint;
use glean::Gleaner;
use ground::Ground;
pub use recheck::{Evictions, recheck};
use walk::{Stage, Walk};

use crate::index::PodId;
use crate::market::Market;
use crate::model::{CANDIDATE_TAINT, Clocks, Input, Taint};
use crate::options::{Monitor, Options, Placement};
use crate::plan::{Assignment, Plan};
use crate::removal::{Blocker, Kept, Reason, Removal, ScaleIn, Step};
use crate::scale_out::{self, NodeNames};
use crate::snapshot::{NodeId, Snapshot};

/// The input without the marks that an earlier plan's nodes were given, if it has any.
///
/// Pods shun a marked node, which can turn the next plan against other nodes, and so on without end.
pub(crate) fn unmarked(input: &Input) -> Option<Input> {
    let is_mark = |taint: &Taint| &*taint.key == CANDIDATE_TAINT;
    let mut input = input.cluster.nodes.iter().flat_map(|node| &node.taints).any(is_mark).then(|| input.clone())?;
    input.cluster.nodes.iter_mut().for_each(|node| node.taints.retain(|taint| !is_mark(taint)));
    Some(input)
}

/// Adds the steps after step 0 to `plan`. `start` is the cluster as step 0 leaves it.
pub(crate) fn extend<'a>(
    plan: &mut Plan,
    mut start: Snapshot<'a>,
    market: &'a Market<'a>,
    options: &'a Options,
    monitor: &'a Monitor,
) {
    let (index, mut clocks) = (market.index, Clocks::default());
    spare_room::gather(plan, &mut start);
    let mut ground = Ground::new(market, (plan, start), options, monitor);
    let mut stages = Vec::new();
    if let Some((walk, since)) = idle::release(&mut ground, &mut clocks) {
        stages.extend(walk.stages.iter().map(|stage| (stage.clone(), Some(Reason::Idle { since }))));
        ground.continue_from(&walk);
    }
    // Real work must not be moved onto a node that is waiting to be released.
    for node in clocks.0.keys().filter_map(|name| index.node_named(name)) {
        if ground.start.contains(node) {
            ground.start.seal(node);
        }
    }
    let walk = consolidate::consolidate(&mut ground, &mut clocks);
    stages.extend(walk.stages.iter().map(|stage| (stage.clone(), None)));

    let mut names = NodeNames::new(index, "new");
    plan.new_nodes.iter().for_each(|_| drop(names.next()));
    let numbers = stages.iter().zip(1..).flat_map(|((stage, _), number)| stage.bought.iter().map(move |_| number));
    for (node, number) in (ground.first_replacement()..).zip(numbers) {
        plan.new_nodes.push(scale_out::new_node(&walk.snapshot, node, names.next(), number));
    }
    let assign = |&(pod, node): &(PodId, NodeId)| Assignment { pod, node: scale_out::target(index, plan, node) };
    let arrivals = if stages.is_empty() { Vec::new() } else { walk.arrivals(&ground).unwrap_or_default() };
    plan.scale_in = ScaleIn {
        steps: stages.iter().map(|(stage, reason)| step(&ground, stage, *reason, assign)).collect(),
        arrivals: arrivals.iter().map(assign).collect(),
        kept: kept(&ground, &walk),
        clocks,
        ..ScaleIn::default()
    };
}

fn step(
    ground: &Ground,
    stage: &Stage,
    reason: Option<Reason>,
    assign: impl Fn(&(PodId, NodeId)) -> Assignment,
) -> Step {
    let removal = |&node: &NodeId| {
        let load = &ground.loads[node];
        let own = match (stage.bought.is_empty(), load.movers.is_empty()) {
            (false, _) => Reason::Replaced,
            (true, false) => Reason::Drained,
            (true, true) => Reason::Empty,
        };
        Removal { node, reason: reason.unwrap_or(own), evictions: load.evictions() as u32 }
    };
    let mut removals: Vec<Removal> = stage.removed.iter().map(removal).collect();
    removals.sort_by_key(|removal| removal.node);
    let footprint = Footprint::of(ground, &stage.removed);
    Step {
        removals,
        moves: stage.moves.iter().map(assign).collect(),
        dropped: stage.removed.iter().flat_map(|&node| &ground.loads[node].expendable).copied().collect(),
        charges: footprint.charges(),
        indivisible: !footprint.keeps_node_budgets(ground),
    }
}

fn kept<'a>(ground: &Ground<'a>, walk: &Walk<'a>) -> Vec<Kept> {
    let mut gleaner = Gleaner::new(ground, walk);
    let explain = |node: NodeId| {
        let mut blockers = ground.blockers[node].clone();
        if blockers.is_empty() {
            let if_it_could_go = match ground.options.placement {
                Placement::Scheduler => Blocker::NeedsSteering,
                Placement::Exact => Blocker::NothingCheaper,
            };
            let try_alone = || gleaner.remove(ground, &mut walk.clone(), node).err().unwrap_or(if_it_could_go);
            blockers.push(try_alone());
        }
        if !blockers.iter().any(|blocker| matches!(blocker, Blocker::NoPool | Blocker::Leaving)) {
            let mut minimums = walk.census.after(ground, &[node], &[]).breaches(ground, &walk.census);
            minimums.retain(|minimum| !blockers.contains(minimum));
            blockers.extend(minimums);
        }
        Kept { node, blockers }
    };
    (0..ground.loads.len()).filter(|&node| walk.snapshot.contains(node)).map(explain).collect()
}
