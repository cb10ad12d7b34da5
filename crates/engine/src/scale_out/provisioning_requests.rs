//! The stand-ins of ProvisioningRequests that nothing is bought for.
//!
//! Bookings get room before any pod, and checks get what the plan leaves.

use super::{explain, room};
use crate::draft::Draft;
use crate::index::Index;
use crate::market::Market;
use crate::model::{NodeId, Pod, PodId, Terms};
use crate::plan::{Plan, Target, Unsatisfied};
use crate::rules::Rules;
use crate::snapshot::Snapshot;
use crate::{observed, stand_ins};

pub(super) fn is_never_bought_for(pod: &Pod) -> bool {
    pod.stand_in.as_ref().is_some_and(|owner| matches!(owner.terms, Terms::Booked | Terms::AllOrNoneUnbought))
}

/// When booked pods are placed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BookingOrder {
    First,
    LastIfFragile,
}

#[derive(Default)]
pub(super) struct Bookings {
    pub booked: Vec<(PodId, NodeId)>,
    pub overbooked: Vec<Unsatisfied>,
    pub put_off: Vec<PodId>,
}

/// A new node can add a domain to such a pod's spread, and a preemption can take away the pod that it must be near.
fn is_fragile(index: &Index, pod: PodId) -> bool {
    index.profile(pod).can_be_unblocked()
}

/// Places as many booked pods as fit `base`, and explains the others.
pub(super) fn place_bookings<'a>(market: &'a Market<'a>, base: &mut Snapshot<'a>, order: BookingOrder) -> Bookings {
    let all = stand_ins::on_terms(&market.index.input.cluster.pods, Terms::Booked).concat();
    if all.is_empty() {
        return Bookings::default();
    }
    let (put_off, now) =
        all.into_iter().partition(|&pod| order == BookingOrder::LastIfFragile && is_fragile(market.index, pod));
    let mut draft = Draft::new(market, base.fork(), now);
    room::fill(&mut draft);
    let overbooked = without_pools(&draft);
    *base = draft.snapshot;
    Bookings { booked: draft.placed, overbooked, put_off }
}

/// Whether the booked pods that were placed first can still go there, once the plan's nodes have come.
pub(super) fn bookings_hold(plan: &Plan, end: &Snapshot) -> bool {
    let index = end.index();
    let is_booked = |pod: PodId| index.pod(pod).stand_in.as_ref().is_some_and(|owner| owner.terms == Terms::Booked);
    let placements = || plan.assignments.iter().take_while(|placement| is_booked(placement.pod));
    if !placements().any(|placement| is_fragile(index, placement.pod)) {
        return true;
    }
    let (mut replay, existing) = (observed::snapshot(index), index.input.cluster.nodes.len());
    end.ids_from(existing).for_each(|node| _ = replay.add_node(end.host(node).machine));
    let victims = plan.preempted.iter().filter_map(|&pod| Some((pod, index.home(pod)?)));
    victims.for_each(|(pod, node)| replay.unbind(pod, node));
    placements().all(|placement| {
        let node = super::node_of(index, plan, placement.node);
        !matches!(placement.node, Target::New(_))
            && replay.check(placement.pod, node).map(|()| replay.bind(placement.pod, node)).is_ok()
    })
}

/// Places on `plan` the bookings that were put off, and then each check that fits whole on nodes that are up now.
pub(super) fn place_last(plan: &mut Draft, put_off: &[PodId]) -> Vec<Unsatisfied> {
    let index = plan.index();
    let is_there = |node: NodeId| node < index.input.cluster.nodes.len();
    let mut unsatisfied = Vec::new();
    if !put_off.is_empty() {
        let trial = try_placing(plan, put_off, is_there);
        trial.placed.iter().for_each(|&(pod, node)| plan.place(pod, node));
        unsatisfied = without_pools(&trial);
    }
    for group in stand_ins::on_terms(&index.input.cluster.pods, Terms::AllOrNoneUnbought) {
        let trial = try_placing(plan, &group, |node| is_there(node) && !index.machine_of_node(node).starting);
        if trial.waiting.is_empty() {
            trial.placed.iter().for_each(|&(pod, node)| plan.place(pod, node));
        } else {
            let culprits = trial.waiting.iter().copied().collect();
            unsatisfied.push(stand_ins::refusal(&group, trial.placed.len(), &without_pools(&trial), &culprits));
        }
    }
    unsatisfied
}

fn try_placing<'a>(plan: &Draft<'a>, pods: &[PodId], is_open: impl Fn(NodeId) -> bool) -> Draft<'a> {
    let mut trial = plan.continued();
    trial.waiting.clear();
    trial.wait_for(pods.iter().copied());
    let closed: Vec<NodeId> = trial.snapshot.ids_from(0).filter(|&node| !is_open(node)).collect();
    closed.iter().for_each(|&node| trial.snapshot.seal(node));
    room::fill(&mut trial);
    closed.iter().for_each(|&node| trial.snapshot.unseal(node));
    // Refusals are then told of the cluster's own nodes only.
    trial.base = observed::snapshot(plan.index());
    trial
}

/// What a pool could offer is beside the point.
fn without_pools(draft: &Draft) -> Vec<Unsatisfied> {
    explain::unsatisfied(draft, false).into_iter().map(|entry| Unsatisfied { pools: Vec::new(), ..entry }).collect()
}
