//! The pending pods: their batch, what they have been told, and whether new nodes help them.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::{ControlPolicy, Name, Timestamp};

use crate::context::StepContext;
use crate::view::View;
use crate::{Event, PodName, Subject, words};

/// Nothing more is bought for a pod with this many strikes.
const MOST_STRIKES: u32 = 6;
/// A node that came for a pod and did not take it counts one strike, or this many if it is of no use to others either.
const STRIKES_FOR_AN_EMPTY_NODE: u32 = 3;
/// After this long such a pod gets one more node, since the cause may have been mended.
const PARDON: Duration = Duration::from_hours(1);
/// The scheduler tries every pending pod again at least this often.
const SCHEDULER_RETRY: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Default)]
pub(crate) struct PendingPods {
    pods: BTreeMap<PodName, Entry>,
}

#[derive(Debug, Clone, Default)]
struct Entry {
    is_real: bool,
    /// When it was first seen, until a plan has covered it.
    unplanned_since: Option<Timestamp>,
    /// The last node that came up for it, until a plan finds room for it.
    served_by: Option<Name>,
    /// Since when plans have found room for it that the scheduler does not give it.
    fits: Option<(Timestamp, Name)>,
    strikes: u32,
    last_strike: Timestamp,
    told: Option<Event>,
}

impl Entry {
    fn is_given_up(&self, now: Timestamp) -> bool {
        self.strikes >= MOST_STRIKES && now < self.last_strike + PARDON
    }

    fn tell(&mut self, pod: &PodName, event: Event, context: &mut StepContext, reason: impl FnOnce() -> String) {
        if self.is_real && self.told.replace(event) != Some(event) {
            context.report(event, Subject::Pod(pod.clone()), reason());
        }
    }
}

impl PendingPods {
    pub fn observe(&mut self, view: &View, context: &mut StepContext) {
        self.pods.retain(|pod, _| view.pending.contains_key(pod));
        for (name, pod) in &view.pending {
            let Some(entry) = self.pods.get_mut(name) else {
                let entry =
                    Entry { is_real: pod.stand_in.is_none(), unplanned_since: Some(context.now), ..Entry::default() };
                self.pods.insert(name.clone(), entry);
                continue;
            };
            let ignored =
                entry.fits.clone().filter(|&(since, _)| entry.is_real && context.has_reached(since + SCHEDULER_RETRY));
            if let Some((_, node)) = ignored {
                entry.tell(name, Event::NotHelped, context, || {
                    let wait = words::span(SCHEDULER_RETRY);
                    format!("No node is bought for it: it fits {node}, yet the scheduler has not placed it in {wait}.")
                });
            }
        }
    }

    /// When the open batch closes, if there is one.
    pub fn batch_closes(&self, policy: &ControlPolicy) -> Option<Timestamp> {
        let arrivals = || self.pods.values().filter_map(|entry| entry.unplanned_since);
        Some((arrivals().min()? + policy.batch_max).min(arrivals().max()? + policy.batch_idle))
    }

    pub fn close_batch(&mut self) {
        self.pods.values_mut().for_each(|entry| entry.unplanned_since = None);
    }

    pub fn given_up(&self, now: Timestamp) -> impl Iterator<Item = &PodName> {
        self.pods.iter().filter(move |(_, entry)| entry.is_given_up(now)).map(|(pod, _)| pod)
    }

    pub fn next_pardon(&self, now: Timestamp) -> Option<Timestamp> {
        self.pods.values().filter(|entry| entry.is_given_up(now)).map(|entry| entry.last_strike + PARDON).min()
    }

    pub fn forgive_all(&mut self) {
        self.pods.values_mut().for_each(|entry| (entry.strikes, entry.served_by) = (0, None));
    }

    pub fn was_served(&mut self, pod: &PodName, node: &Name) {
        self.pods.entry(pod.clone()).and_modify(|entry| entry.served_by = Some(node.clone()));
    }

    /// A plan has found the pod room on a usable node.
    pub fn fits(&mut self, pod: &PodName, node: &Name, now: Timestamp) {
        if let Some(entry) = self.pods.get_mut(pod) {
            entry.fits = Some((entry.fits.take().map_or(now, |(since, _)| since), node.clone()));
            (entry.served_by, entry.strikes) = (None, 0);
        }
    }

    pub fn waits(&mut self, pod: &PodName) {
        self.pods.entry(pod.clone()).and_modify(|entry| entry.fits = None);
    }

    /// A node has been ordered for the pod.
    pub fn is_bought_for(
        &mut self,
        view: &View,
        pod: &PodName,
        context: &mut StepContext,
        reason: impl FnOnce() -> String,
    ) {
        let Some(entry) = self.pods.get_mut(pod) else { return };
        if let Some(node) = entry.served_by.take() {
            entry.strikes += if view.work(&node).next().is_none() { STRIKES_FOR_AN_EMPTY_NODE } else { 1 };
            entry.last_strike = context.now;
        }
        entry.fits = None;
        entry.tell(pod, Event::TriggeredScaleUp, context, reason);
    }

    pub fn is_unsatisfied(&mut self, pod: &PodName, context: &mut StepContext, reason: impl FnOnce() -> String) {
        let Some(entry) = self.pods.get_mut(pod) else { return };
        entry.fits = None;
        if entry.is_given_up(context.now) {
            entry.tell(pod, Event::NotHelped, context, || {
                let wait = words::span(PARDON);
                format!("The nodes bought for it did not take it, so none is for {wait}. They may differ from their template.")
            });
        } else {
            entry.tell(pod, Event::NotTriggerScaleUp, context, reason);
        }
    }
}
