//! What a control loop remembers of pending pods: the room that it promised them, and those that it gave up on.
//!
//! Without the promises, a second plan would have to find the first one's packing again, or buy more.

use std::collections::{HashMap, HashSet};

use super::{explain, room};
use crate::draft::Draft;
use crate::market::Market;
use crate::model::{Name, OfferingRef, PodId, Promised};
use crate::plan::Unsatisfied;
use crate::refusal::Obstacle;
use crate::snapshot::Snapshot;

/// Adds the promised nodes that are on order to `base` and to `awaited`, and places the pods that still fit.
pub(super) fn keep_promises<'a>(
    market: &'a Market<'a>,
    mut base: Snapshot<'a>,
    waiting: Vec<PodId>,
    awaited: &mut Vec<OfferingRef>,
) -> Draft<'a> {
    let index = market.index;
    let promises = &index.input.feedback.promises;
    let named = |&pod: &PodId| ((&index.pod(pod).namespace, &index.pod(pod).name), pod);
    let mut unplaced: HashMap<(&Name, &Name), PodId> =
        if promises.is_empty() { HashMap::new() } else { waiting.iter().map(named).collect() };
    let mut placements = Vec::new();
    for promise in promises {
        let node = match &promise.node {
            Promised::Registered(name) => index.node_named(name),
            &Promised::Ordered(place) => index.machine_of(place).map(|machine| {
                awaited.push(place);
                base.add_node(machine)
            }),
        };
        let Some(node) = node else { continue };
        let pods = promise.pods.iter().filter_map(|(namespace, name)| unplaced.remove(&(namespace, name)));
        placements.extend(pods.map(|pod| (pod, node)));
    }
    let mut draft = Draft::new(market, base, waiting);
    draft.place_all(placements);
    draft
}

/// Takes the pods that new nodes have not helped out of those waiting.
pub(super) fn set_aside_unhelped(draft: &mut Draft) -> Vec<PodId> {
    let index = draft.index();
    let unhelped: HashSet<_> =
        index.input.feedback.unhelped.iter().map(|(namespace, name)| (namespace, name)).collect();
    draft
        .waiting
        .extract_if(.., |&mut pod| unhelped.contains(&(&index.pod(pod).namespace, &index.pod(pod).name)))
        .collect()
}

/// Gives those pods the room that the plan leaves, and explains the ones that find none.
pub(super) fn place_unhelped<'a>(plan: &Draft<'a>, pods: &[PodId]) -> (Draft<'a>, Vec<Unsatisfied>) {
    let mut last = plan.continued();
    last.waiting.clear();
    last.wait_for(pods.iter().copied());
    room::fill(&mut last);
    let mut unsatisfied = explain::unsatisfied(&last, false);
    // That is the verdict when nothing else stands in the way.
    let verdicts = unsatisfied.iter_mut().flat_map(|group| &mut group.pools);
    verdicts.filter(|it| it.obstacle == Obstacle::BreaksSpread).for_each(|it| it.obstacle = Obstacle::NotHelped);
    (last, unsatisfied)
}
