//! Scale-in over time: the clocks, the pauses, and the one step of a plan that is under way.

mod expendable_pods;
mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use expendable_pods::ExpendablePods;
use plimsoll_engine::check;
use plimsoll_engine::model::{BackoffPolicy, Clocks, Name, Pod, ScaleInMode, Timestamp};
use plimsoll_engine::options::{Placement, ScaleInOptions};
use plimsoll_engine::plan::{Plan, Warning};
use step::{Phase, Step};

use crate::context::StepContext;
use crate::fleet::Fleet;
use crate::services::Held;
use crate::successors::Successors;
use crate::upcoming_nodes::UpcomingNodes;
use crate::view::View;
use crate::{Answer, Awaited, Event, Health, Operation, Reply, Status, Subject, maintenance_windows, words};

/// A node that could not be deleted is left alone for this long.
const UNDELETABLE_FOR: Duration = Duration::from_hours(1);
/// What has undone a node's drain twice will do so again, at the cost of more evictions. It rests for this long.
const UNDRAINABLE_FOR: Duration = Duration::from_hours(24);
/// The delay after a failure doubles with each one in a row, up to this many times its length.
const LONGEST_DELAY: u32 = 16;

#[derive(Debug, Clone, Default)]
pub(crate) struct ScaleIn {
    clocks: Clocks,
    /// The nodes that new pods should avoid.
    candidates: BTreeSet<Name>,
    step: Option<Step>,
    /// Drained nodes whose machines the provider still shows as alive.
    deletions: BTreeMap<Name, Deletion>,
    undeletable: BTreeMap<Name, Timestamp>,
    /// How often each node's drain has been undone lately, and until when that is remembered.
    undone_drains: BTreeMap<Name, (u32, Timestamp)>,
    expendable_pods: ExpendablePods,
    successors: Successors,
    health: Health,
    last_scale_out: Timestamp,
    /// How many steps in a row were undone, and when the last was.
    failures: Option<(u32, Timestamp)>,
    /// The last review is out of date, because a step has ended or a pause has.
    has_news: bool,
}

#[derive(Debug, Clone)]
struct Deletion {
    since: Timestamp,
    reason: String,
}

pub(crate) struct Pause {
    reason: String,
    /// Absent if time alone does not end it.
    pub until: Option<Timestamp>,
}

impl ScaleIn {
    pub fn resuming(awaited: Vec<Awaited>) -> Self {
        Self { successors: Successors::resume(awaited), ..Self::default() }
    }

    pub fn clocks(&self) -> &Clocks {
        &self.clocks
    }

    /// The nodes that are left alone, because removing them has failed.
    pub fn undeletable<'s>(&'s self, view: &'s View) -> impl Iterator<Item = &'s Name> {
        let undrainable = self.undone_drains.iter().filter(|(_, (times, _))| *times > 1).map(|(node, _)| node);
        self.undeletable.keys().chain(undrainable.filter(|node| view.work(node).next().is_some()))
    }

    pub fn is_under_way(&self) -> bool {
        self.step.is_some() || !self.deletions.is_empty()
    }

    /// Whether a replacement would only be taken by a pod that has taken one before.
    pub fn would_replace_in_vain(&self, pods: &[Pod]) -> bool {
        self.expendable_pods.are_waiting(pods)
    }

    pub fn candidates(&self) -> impl Iterator<Item = &Name> {
        self.candidates.iter()
    }

    pub fn is_candidate(&self, node: &Name) -> bool {
        self.candidates.contains(node)
    }

    /// The nodes that should be cordoned.
    pub fn closing(&self) -> BTreeSet<&Name> {
        let step = self.step.iter().filter(|step| !matches!(step.phase, Phase::Replacing { .. }));
        step.flat_map(|step| step.nodes.keys()).chain(self.deletions.keys()).collect()
    }

    pub fn reason_to_remove(&self, node: &Name) -> String {
        let planned = self.step.as_ref().and_then(|step| step.nodes.get(node));
        planned.or_else(|| Some(&self.deletions.get(node)?.reason)).cloned().unwrap_or_default()
    }

    pub fn has_displaced(&self, pod: &Pod) -> bool {
        self.step.as_ref().is_some_and(|step| matches!(&step.phase, Phase::Draining(drain) if drain.has_displaced(pod)))
    }

    pub fn note_scale_out(&mut self, now: Timestamp) {
        self.last_scale_out = now;
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Why no step may start now.
    pub fn pause(&self, view: &View) -> Option<Pause> {
        let (now, policy) = (view.input.now, view.policy);
        if let Some((_, cause)) = self.stop(view) {
            return Some(Pause { reason: words::stop(&cause), until: None });
        }
        if let Some(Awaited { service, .. }) = self.successors.awaited().next().filter(|_| self.step.is_none()) {
            let reason = format!("Scale-in waits until {service} has made up for its evicted pods.");
            return Some(Pause { reason, until: None });
        }
        let delay = policy.delay_after_failure;
        let delays = BackoffPolicy { initial: delay, max: delay.saturating_mul(LONGEST_DELAY) };
        let ends = [
            (Some(self.last_scale_out + policy.delay_after_scale_out), "a scale-out or a restart"),
            (self.failures.map(|(count, last)| last + delays.after(count)), "a step that was undone"),
        ];
        let delayed =
            ends.into_iter().filter_map(|(end, cause)| Some((end?, cause))).filter(|&(end, _)| now < end).max();
        if let Some((end, cause)) = delayed {
            return Some(Pause {
                reason: format!("After {cause}, scale-in waits until {}.", words::time(end)),
                until: Some(end),
            });
        }
        let until = maintenance_windows::next_opening(&policy.maintenance_windows, now);
        let next = || until.map_or("none opens".into(), |at| format!("the next opens at {}", words::time(at)));
        (until != Some(now))
            .then(|| Pause { reason: format!("Scale-in waits for a maintenance window, and {}.", next()), until })
    }

    /// What is wrong, if scale-in has stopped.
    fn stop(&self, view: &View) -> Option<(Event, String)> {
        let sickness = self.health.is_unhealthy.then(|| (Event::ClusterUnhealthy, self.sickness()));
        sickness.or_else(|| Some((Event::SuccessorsNotReady, self.successors.overdue(view).next()?)))
    }

    fn sickness(&self) -> String {
        let Health { ready, starting, unready, .. } = self.health;
        format!("{unready} of {} nodes are unready", ready + starting + unready)
    }

    pub fn describe(&self, view: &View, status: &mut Status) {
        status.unneeded = self.clocks.0.keys().cloned().collect();
        status.leaving =
            self.step.iter().flat_map(|step| step.nodes.keys()).chain(self.deletions.keys()).cloned().collect();
        status.scale_in_paused = self.pause(view).map(|pause| pause.reason);
        status.scale_in_stopped = self.stop(view).map(|(event, _)| event);
        status.awaited = self.successors.awaited().collect();
    }

    pub fn observe(&mut self, view: &View, health: Health, replies: &[Reply], context: &mut StepContext) {
        let was_unhealthy = std::mem::replace(&mut self.health, health).is_unhealthy;
        if health.is_unhealthy && !was_unhealthy {
            context.report(Event::ClusterUnhealthy, Subject::Cluster, words::stop(&self.sickness()));
            self.undo(view, "too many nodes are unready", context);
        }
        self.await_successors(view, replies, context);
        self.expendable_pods.forget_the_gone(&view.input.cluster.pods);
        let before = self.undeletable.len() + self.undone_drains.len();
        self.undone_drains.retain(|node, &mut (_, until)| view.position(node).is_some() && !context.has_reached(until));
        self.undeletable.retain(|node, &mut until| view.position(node).is_some() && !context.has_reached(until));
        self.has_news |=
            self.undeletable.len() + self.undone_drains.len() < before || was_unhealthy != health.is_unhealthy;
        // A review can miss a short job, which must still restart an idle node's clock.
        let is_busy =
            |node: &Name| waits_for_idleness(view, node) && view.work(node).any(|(_, pod)| !pod.eviction.baseline);
        self.clocks.0.retain(|node, _| view.position(node).is_some() && !is_busy(node));

        for Reply { operation, answer } in replies {
            match (operation, answer) {
                (Operation::Cordon { node }, Answer::Refused(words)) if self.closing().contains(node) => {
                    self.undo(view, &format!("{node} could not be cordoned: {words}"), context);
                }
                (Operation::Delete { node: Some(node), .. }, Answer::Refused(words))
                    if self.deletions.contains_key(node) =>
                {
                    self.spare(node, &format!("the provider refused to delete it: {words}"), context);
                }
                _ => {}
            }
        }
    }

    fn await_successors(&mut self, view: &View, replies: &[Reply], context: &mut StepContext) {
        let were_awaited = self.successors.awaited().next().is_some();
        for cause in self.successors.observe(view, replies, context) {
            context.report(Event::SuccessorsNotReady, Subject::Cluster, words::stop(&cause));
            self.undo(view, &cause, context);
            self.candidates.clear();
        }
        self.has_news |= were_awaited && self.step.is_none() && self.successors.awaited().next().is_none();
    }

    /// Keeps the clocks of a review. It says too little about the nodes that it kept if it was cut short, and nothing
    /// about those that are `held`: else each rollout or new replica would start their hold afresh.
    pub fn take_clocks(&mut self, view: &View, plan: &Plan, placement: Placement, held: &Held) {
        let is_cut_short = plan.warnings.contains(&Warning::CutShort);
        self.clocks.0.retain(|node, _| is_cut_short || held.nodes.contains_key(node));
        self.clocks.0.extend(plan.scale_in.clocks.0.clone());
        // The scheduler prefers empty nodes, so without a mark it would refill these before their hold has passed.
        let unneeded = plan.scale_in.clocks.0.keys().filter(|node| !waits_for_idleness(view, node));
        let removals = plan.scale_in.steps.iter().flat_map(|step| &step.removals);
        let all = unneeded.chain(removals.map(|removal| &view.input.cluster.nodes[removal.node].name));
        let all = all.chain(self.candidates.iter().filter(|node| held.nodes.contains_key(*node)));
        let is_marking = placement == Placement::Scheduler && self.stop(view).is_none();
        self.candidates = all.filter(|_| is_marking).cloned().collect();
    }

    /// Starts the first step of a plan, once the independent checker has passed it.
    pub fn begin(
        &mut self,
        view: &View,
        plan: &Plan,
        supply: (&mut Fleet, &mut UpcomingNodes),
        context: &mut StepContext,
    ) {
        match check::first_step(view.input, plan) {
            Ok(()) => self.step = Some(Step::begin(view, plan, supply)),
            Err(hazard) => {
                let reason = format!("No node is removed, because the plan fails its check: {hazard}.");
                context.report(Event::ScaleDownFailed, Subject::Cluster, reason);
                self.note_failure(context.now);
            }
        }
    }

    pub fn advance(
        &mut self,
        view: &View,
        options: ScaleInOptions,
        (fleet, upcoming_nodes): (&Fleet, &mut UpcomingNodes),
        context: &mut StepContext,
    ) {
        if let Some(step) = &mut self.step {
            match step.advance(view, options, (upcoming_nodes, &mut self.successors), context) {
                Ok(drained) => {
                    let since = context.now;
                    self.deletions.extend(drained.into_iter().map(|(node, reason)| (node, Deletion { since, reason })));
                    if step.nodes.is_empty() {
                        (self.step, self.failures, self.has_news) = (None, None, true);
                    }
                }
                Err(cause) => {
                    if let Some(pod) = self.expendable_pods.note(view, upcoming_nodes) {
                        let reason = format!(
                            "The expendable pod {} has taken a replacement's room, so no node is replaced while a pod \
                             of its owner is pending.",
                            pod.key()
                        );
                        context.report(Event::ScaleDownFailed, Subject::Cluster, reason);
                    }
                    self.undo(view, &cause, context);
                }
            }
        }
        if !self.step.as_ref().is_some_and(|step| matches!(step.phase, Phase::Replacing { .. })) {
            upcoming_nodes.release_replacements();
        }
        self.delete(view, fleet, context);
    }

    fn delete(&mut self, view: &View, fleet: &Fleet, context: &mut StepContext) {
        for (node, Deletion { since, reason }) in self.deletions.clone() {
            let Some((group, instance)) = view.owner(&node).filter(|(_, instance)| instance.is_alive()) else {
                self.deletions.remove(&node);
                self.has_news = true;
                continue;
            };
            if let Some((_, late)) = view.work(&node).next() {
                self.spare(&node, &format!("{} has been placed on it", late.key()), context);
            } else if context.has_reached(since + view.policy.drain_timeout) {
                self.spare(
                    &node,
                    &format!("the provider did not delete it within {}", words::span(view.policy.drain_timeout)),
                    context,
                );
            } else if fleet.is_settled(&group.offering) {
                let (offering, instance) = (group.offering.clone(), instance.id.clone());
                context.want(Operation::Delete { offering, instance, node: Some(node) }, || reason);
            }
        }
    }

    /// Gives up deleting a drained node.
    fn spare(&mut self, node: &Name, cause: &str, context: &mut StepContext) {
        self.deletions.remove(node);
        self.undeletable.insert(node.clone(), context.now + UNDELETABLE_FOR);
        self.keep(node, cause, context);
        self.note_failure(context.now);
    }

    /// Ends the step that is under way, if there is one. Its nodes stay, and start their hold afresh.
    pub fn undo(&mut self, view: &View, cause: &str, context: &mut StepContext) {
        let Some(step) = self.step.take() else { return };
        for node in step.nodes.keys().filter(|node| view.position(node).is_some()) {
            self.keep(node, cause, context);
            if matches!(step.phase, Phase::Draining(_)) {
                let times = self.undone_drains.get(node).map_or(0, |&(times, _)| times);
                self.undone_drains.insert(node.clone(), (times + 1, context.now + UNDRAINABLE_FOR));
            }
        }
        self.note_failure(context.now);
    }

    fn keep(&mut self, node: &Name, cause: &str, context: &mut StepContext) {
        self.clocks.0.remove(node);
        context.report(
            Event::ScaleDownFailed,
            Subject::Node(node.clone()),
            format!("Node {node} stays, because {cause}."),
        );
    }

    fn note_failure(&mut self, now: Timestamp) {
        let count = self.failures.map_or(1, |(count, last)| count.saturating_add((last != now).into()));
        (self.failures, self.has_news) = (Some((count, now)), true);
        self.candidates.clear();
    }
}

fn waits_for_idleness(view: &View, node: &Name) -> bool {
    let pool = view.node(node).and_then(|node| node.pool);
    pool.is_some_and(|pool| view.input.constraint.pools[pool].scale_in.mode == ScaleInMode::WhenIdle)
}
