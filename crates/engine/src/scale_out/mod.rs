//! Which nodes to add for the pods that ask for one.

mod exhaustive;
mod explain;
mod fleet;
pub(crate) mod greedy;
mod judge;
mod memory;
pub(crate) mod minimums;
pub(crate) mod outlook;
pub(crate) mod room;
pub(crate) mod search;
mod shape;
pub(crate) mod start;
#[cfg(test)]
mod tests;
pub(crate) mod trim;
mod unbought;

use fixedbitset::FixedBitSet;
use greedy::Goal;
use search::{Depth, Found, Search};
use start::Start;
use unbought::Turn;

use crate::draft::Draft;
use crate::hooks::Hooks;
use crate::index::{Index, PodId};
use crate::market::Market;
use crate::model::{Money, Name};
use crate::options::{Monitor, Options, Placement, Strategy};
use crate::plan::{Assignment, AwaitedNode, NewNode, Plan, Target};
use crate::rules::spread::Outlook;
use crate::scheduler;
use crate::snapshot::{NodeId, Snapshot};

/// Step 0 of a plan, and the cluster once it has been carried out.
///
/// In that snapshot the awaited nodes follow the cluster's, and the new nodes follow them.
pub(crate) fn plan<'a>(
    market: &'a Market<'a>,
    options: &Options,
    hooks: Hooks,
    monitor: &Monitor,
) -> (Plan, Snapshot<'a>) {
    let (plan, end) = plan_from(Start::new(market, Turn::First), options, hooks, monitor);
    if unbought::bookings_hold(&plan, &end) {
        return (plan, end);
    }
    plan_from(Start::new(market, Turn::LastIfFragile), options, hooks, monitor)
}

fn plan_from<'a>(mut start: Start<'a>, options: &Options, hooks: Hooks, monitor: &Monitor) -> (Plan, Snapshot<'a>) {
    let index = start.draft.index();
    let mut placed = std::mem::take(&mut start.promised);
    placed.extend(start.seat_patient_pods());
    let goal = match options.strategy {
        Strategy::Optimal => None,
        Strategy::LeastCost => Some(Goal::LeastCost),
        Strategy::LeastWaste => Some(Goal::LeastWaste),
    };
    let (weights, diagnostics) = (options.weights, options.diagnostics);
    let hooks = if goal.is_some() { hooks } else { Hooks::default() };
    let depth = if options.brisk { Depth::Quick } else { Depth::Thorough };
    let search = Search { goal, depth, weights, hooks, diagnostics, monitor };
    monitor.reach(0.1);
    let Found { draft: exact, passes, policy } = search.run(&start.draft);
    monitor.reach(0.5);

    let mut plan = Plan { passes, ..Plan::default() };
    let bound = || if options.brisk { Money::ZERO } else { prove(&exact, &policy, monitor) };
    let draft;
    (plan.lower_bound, (draft, plan.expected_leftover)) = rayon::join(bound, || match options.placement {
        Placement::Exact => (search.prefer(&exact), 0),
        Placement::Scheduler => scheduler::harden(&exact, &search),
    });
    plan.exact_cost = (options.placement == Placement::Scheduler).then(|| exact.cost());
    monitor.reach(0.7);

    let mut names = NodeNames::new(index, "ordered");
    plan.awaited_nodes = start.awaited.iter().map(|&offering| AwaitedNode { name: names.next(), offering }).collect();
    let mut names = NodeNames::new(index, "new");
    plan.new_nodes = draft.new_nodes().map(|(node, _)| new_node(&draft.snapshot, node, names.next(), 0)).collect();
    let (mut last, not_helped) = memory::seat_unhelped(&draft, &start.unhelped);
    let not_found = unbought::seat_last(&mut last, &start.put_off);
    placed.extend(draft.placed.iter().chain(&last.placed));
    plan.assignments = placed.iter().map(|&(pod, node)| Assignment { pod, node: target(index, &plan, node) }).collect();
    plan.unsatisfied = explain::unsatisfied(&draft, monitor.cut_short());
    plan.unsatisfied.extend([not_helped, std::mem::take(&mut start.overbooked), not_found].concat());
    plan.warnings = minimums::warnings(&draft);
    let mut end = last.snapshot;
    plan.preempted = start.preempted(&mut end, &placed);
    (plan, end)
}

/// The bound alone. A rough plan tells which pods can be placed as well as a good one does.
pub(crate) fn lower_bound<'a>(market: &'a Market<'a>, monitor: &Monitor) -> Money {
    let (weights, hooks) = Default::default();
    let search = Search { goal: None, depth: Depth::Rough, weights, hooks, diagnostics: false, monitor };
    let Found { draft, policy, .. } = search.run(&Start::new(market, Turn::First).draft);
    prove(&draft, &policy, monitor)
}

fn prove(draft: &Draft, policy: &Outlook, monitor: &Monitor) -> Money {
    shape::lower_bound(draft, policy, monitor).max(minimums::least_cost(draft))
}

/// Step 0 in a market with no offers: pending pods keep the room that they fit, and the others are not listed.
pub(crate) fn seat_only<'a>(no_market: &'a Market<'a>, monitor: &Monitor) -> (Plan, Snapshot<'a>) {
    let seating = Options { placement: Placement::Exact, ..Options::default() };
    let (Plan { awaited_nodes, assignments, preempted, .. }, after) =
        plan(no_market, &seating, Hooks::default(), monitor);
    (Plan { awaited_nodes, assignments, preempted, ..Plan::default() }, after)
}

/// The counters that some of these pods depend on and that count some of them.
pub(crate) fn contested(index: &Index, pods: &[PodId]) -> FixedBitSet {
    let mut used = FixedBitSet::with_capacity(index.counters.len());
    let mut counting = used.clone();
    for &pod in pods {
        used.extend(index.profile(pod).hard_counters());
        counting.extend(index.profile(pod).counted_by.iter().copied());
    }
    used.intersect_with(&counting);
    used
}

pub(crate) fn new_node(snapshot: &Snapshot, node: NodeId, name: Name, step: u32) -> NewNode {
    let (index, host) = (snapshot.index(), snapshot.host(node));
    let (offering, allocatable) = (index.offering(host.machine), &snapshot.machine(node).allocatable);
    let requested = index.named(allocatable.iter().zip(&host.free).map(|(allocatable, free)| allocatable - free));
    NewNode { name, offering: offering.place, price: offering.price, step, requested }
}

pub(crate) fn target(index: &Index, plan: &Plan, node: NodeId) -> Target {
    let Some(added) = node.checked_sub(index.input.cluster.nodes.len()) else { return Target::Existing(node) };
    added.checked_sub(plan.awaited_nodes.len()).map_or(Target::Awaited(added), Target::New)
}

/// Numbered names that no node of the cluster has.
pub(crate) struct NodeNames<'n> {
    index: &'n Index<'n>,
    prefix: &'static str,
    numbers: std::ops::RangeFrom<usize>,
}

impl<'n> NodeNames<'n> {
    pub fn new(index: &'n Index<'n>, prefix: &'static str) -> Self {
        Self { index, prefix, numbers: 0.. }
    }

    pub fn next(&mut self) -> Name {
        let mut names = self.numbers.by_ref().map(|number| format!("{}-{number}", self.prefix));
        names.find(|name| self.index.node_named(name).is_none()).unwrap_or_default().into()
    }
}
