//! The stock scheduler's cycle: take the next pod, sample the nodes that it fits, and bind it to the best.

use std::cmp::Reverse;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::looks::Looks;
use super::score::{Sample, SampledRow, Scorer};
use super::seats::{ROW, Seat, SeatId, Seats, by_rows, places};
use crate::cancel::checkpoint;
use crate::index::{Group, Index, PodId};
use crate::snapshot::{NodeId, Site, Snapshot};

/// The scheduler always looks for at least this many nodes that fit.
const FEWEST_SAMPLED: usize = 100;
/// Kubernetes supports no more. Past it a search is no wider than it would be here, so that time stays linear.
const MOST_NODES: usize = 5_000;

/// What the scheduler did with some pods.
#[derive(Debug, Clone, Default)]
pub(crate) struct Outcome {
    /// In the order of binding.
    pub placed: Vec<(PodId, NodeId)>,
    pub leftover: Vec<PodId>,
}

/// Schedules unbound pods that arrive in an order drawn from `seed`, with every node of `snapshot` already there.
///
/// A pod that never preempts keeps off the `cleared` nodes, whose room comes from preemption.
pub(crate) fn simulate(snapshot: &Snapshot, pods: &[PodId], seed: u64, cleared: &FixedBitSet) -> Outcome {
    let index = snapshot.index();
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut queue = pods.to_vec();
    queue.shuffle(&mut random);
    // A nomination holds its room against pods of the same priority, which comes to the same as going first.
    queue.sort_by_key(|&pod| (Reverse(index.group(pod).priority), index.pod(pod).nominated_node.is_none()));

    schedule(snapshot, queue, random, cleared)
}

/// As [`simulate`], but the pods come in the given order.
pub(crate) fn simulate_in_order(snapshot: &Snapshot, pods: &[PodId], cleared: &FixedBitSet) -> Outcome {
    schedule(snapshot, pods.to_vec(), Pcg64Mcg::seed_from_u64(0), cleared)
}

pub(super) fn schedule(snapshot: &Snapshot, mut queue: Vec<PodId>, random: Pcg64Mcg, cleared: &FixedBitSet) -> Outcome {
    let (index, mut snapshot) = (snapshot.index(), snapshot.fork());
    snapshot.assume(std::sync::Arc::default());
    let seats = Seats::new(&snapshot);
    let bits = |row: &[Seat]| row.iter().rfold(0, |bits, seat| bits << 1 | u32::from(cleared.contains(seat.node)));
    let mut cycle = Cycle {
        looks: Looks::new(&snapshot, &seats),
        nodes: snapshot.nodes().count(),
        cleared: seats.all.chunks(ROW).map(bits).collect(),
        models: Vec::new(),
        sample: Sample::default(),
        scorer: Scorer::default(),
        next: 0,
        seats,
        snapshot,
        random,
    };
    let (mut outcome, mut setbacks) = (Outcome::default(), Setbacks::new(index));
    loop {
        let before = outcome.placed.len();
        queue.retain(|&pod| {
            if let Some(node) = (!setbacks.is_hopeless(pod)).then(|| cycle.schedule(pod)).flatten() {
                outcome.placed.push((pod, node));
                setbacks.note_binding(pod);
                return false;
            }
            setbacks.note_failure(pod);
            let waits = index.profile(pod).can_be_unblocked();
            outcome.leftover.extend((!waits).then_some(pod));
            waits
        });
        if queue.is_empty() || outcome.placed.len() == before {
            outcome.leftover.append(&mut queue);
            return outcome;
        }
    }
}

/// Nodes only fill up, so a group that has found none need not search again until a pod that it depends on is bound.
struct Setbacks<'a> {
    index: &'a Index<'a>,
    bindings: usize,
    /// For each group, the number of bindings when it last failed.
    failed: Vec<Option<usize>>,
    /// For each counter, the number of bindings when it last changed.
    changed: Vec<usize>,
}

impl<'a> Setbacks<'a> {
    fn new(index: &'a Index<'a>) -> Self {
        Self { index, bindings: 0, failed: vec![None; index.groups.len()], changed: vec![0; index.counters.len()] }
    }

    fn is_hopeless(&self, pod: PodId) -> bool {
        self.failed[self.index.group_id(pod)]
            .is_some_and(|then| self.index.profile(pod).hard_counters().all(|counter| self.changed[counter] <= then))
    }

    fn note_failure(&mut self, pod: PodId) {
        self.failed[self.index.group_id(pod)] = Some(self.bindings);
    }

    fn note_binding(&mut self, pod: PodId) {
        self.bindings += 1;
        self.index.profile(pod).counted_by.iter().for_each(|&counter| self.changed[counter] = self.bindings);
    }
}

/// In place of a model: the pod has not been put to a seat of this look, or it has and was refused.
const UNASKED: u32 = u32::MAX;
const REFUSED: u32 = u32::MAX - 1;

struct Cycle<'a> {
    snapshot: Snapshot<'a>,
    seats: Seats,
    /// With those that take no pods and so have no seat.
    nodes: usize,
    /// For each row, the seats whose room comes from preemption.
    cleared: Vec<u32>,
    looks: Looks,
    /// For each look, the position of its model in the sample.
    models: Vec<u32>,
    sample: Sample,
    scorer: Scorer,
    /// Where the next search starts.
    next: SeatId,
    random: Pcg64Mcg,
}

impl Cycle<'_> {
    fn schedule(&mut self, pod: PodId) -> Option<NodeId> {
        checkpoint();
        let index = self.snapshot.index();
        self.sample.clear();
        self.models.clear();
        self.models.resize(self.looks.turn_to(&self.snapshot, pod), UNASKED);

        let nominated = index.pod(pod).nominated_node.as_deref().and_then(|name| index.node_named(name));
        if let Some(at) = nominated.and_then(|node| self.seats.all.iter().position(|seat| seat.node == node)) {
            self.filter(pod, index.group(pod), at..at + 1, 1);
        }
        if self.sample.size == 0 {
            self.search(pod);
        }
        let best = self.scorer.best(&self.snapshot, pod, &self.seats, &self.sample);
        let at = (!best.is_empty()).then(|| best[self.random.random_range(0..best.len())])?;

        let node = self.seats.all[at].node;
        self.seats.charge(at, index.group(pod));
        // The seats keep the resources, so the snapshot needs only the pods that other rules look at.
        if !(self.snapshot.is_easygoing(pod) && index.profile(pod).counted_by.is_empty()) {
            self.snapshot.bind(pod, node);
            self.looks.recount(&self.snapshot, pod, node);
        }
        Some(node)
    }

    /// Goes on from where the last search ended, until the sample is large enough.
    fn search(&mut self, pod: PodId) {
        let index = self.snapshot.index();
        let (group, wanted) =
            (index.group(pod), sample_size(self.nodes, index.profile(pod).scoring.percentage_of_nodes));
        let (start, all, mut looked) = (self.next, self.seats.len(), 0);
        for seats in by_rows(start..all).chain(by_rows(0..start)) {
            looked += self.filter(pod, group, seats, wanted);
            if self.sample.size == wanted || (self.sample.size > 0 && looked >= MOST_NODES) {
                break;
            }
        }
        self.next = (start + looked) % all.max(1);
    }

    /// Adds the seats of one row that take the pod to the sample, up to `wanted`. Returns how many were looked at.
    fn filter(&mut self, pod: PodId, group: &Group, seats: Range<SeatId>, wanted: usize) -> usize {
        let row = seats.start / ROW;
        let barred = if group.never_preempts { self.cleared[row] } else { 0 };
        let roomy = self.seats.with_room(&seats, &group.requests) & !barred;
        if roomy == 0 {
            return seats.len();
        }
        let (mut models, by_look) = (self.looks.of(&seats), &mut self.models[..]);
        let (mut found, mut missing, mut looked) = (0, wanted - self.sample.size, seats.len());
        for place in places(roomy) {
            let model = &mut by_look[models[place] as usize];
            if *model == UNASKED {
                *model = admit(&self.snapshot, pod, &self.seats, row * ROW + place, &mut self.sample);
            }
            models[place] = *model;
            found |= u32::from(*model != REFUSED) << place;
            missing -= usize::from(*model != REFUSED);
            if missing == 0 {
                looked = row * ROW + place + 1 - seats.start;
                break;
            }
        }
        self.sample.size = wanted - missing;
        self.sample.rows.extend((found != 0).then_some(SampledRow { row, found, models }));
        looked
    }
}

/// Makes a seat the model of its look if the pod's rules allow it, and returns its position as that.
#[inline(never)]
fn admit(snapshot: &Snapshot, pod: PodId, seats: &Seats, at: SeatId, sample: &mut Sample) -> u32 {
    let (index, seat) = (snapshot.index(), &seats.all[at]);
    if !(index.admitted(index.profile(pod)).contains(seat.class) && snapshot.gets_along(pod, Site::Node(seat.node))) {
        return REFUSED;
    }
    sample.models.push(at);
    sample.models.len() as u32 - 1
}

pub(super) fn sample_size(nodes: usize, percentage: u32) -> usize {
    let percentage = if percentage == 0 { 50usize.saturating_sub(nodes / 125).max(5) } else { percentage as usize };
    (nodes.min(MOST_NODES) * percentage / 100).max(FEWEST_SAMPLED)
}
