//! The stock scheduler's cycle: take the next pod, sample the nodes that it fits, and bind it to the best.

use std::cmp::Reverse;
use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::looks::Looks;
use super::score::{Sample, Scorer};
use super::seats::{ROW, SeatId, Seats, by_rows};
use crate::cancel::checkpoint;
use crate::index::{Index, PodId};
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
/// `may_use` can keep a pod off a node that the rules would allow.
pub(crate) fn simulate(
    snapshot: &Snapshot,
    pods: &[PodId],
    seed: u64,
    may_use: impl Fn(PodId, NodeId) -> bool,
) -> Outcome {
    let index = snapshot.index();
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut queue = pods.to_vec();
    queue.shuffle(&mut random);
    // A nomination holds its room against pods of the same priority, which comes to the same as going first.
    queue.sort_by_key(|&pod| (Reverse(index.group(pod).priority), index.pod(pod).nominated_node.is_none()));

    schedule(snapshot, queue, random, may_use)
}

/// As [`simulate`], but the pods come in the given order.
pub(crate) fn simulate_in_order(
    snapshot: &Snapshot,
    pods: &[PodId],
    may_use: impl Fn(PodId, NodeId) -> bool,
) -> Outcome {
    schedule(snapshot, pods.to_vec(), Pcg64Mcg::seed_from_u64(0), may_use)
}

pub(super) fn schedule(
    snapshot: &Snapshot,
    mut queue: Vec<PodId>,
    random: Pcg64Mcg,
    may_use: impl Fn(PodId, NodeId) -> bool,
) -> Outcome {
    let (index, mut snapshot) = (snapshot.index(), snapshot.fork());
    snapshot.assume(std::sync::Arc::default());
    let seats = Seats::new(&snapshot);
    let mut cycle = Cycle {
        looks: Looks::new(&snapshot, &seats),
        nodes: snapshot.nodes().count(),
        verdicts: Vec::new(),
        sample: Sample::default(),
        scorer: Scorer::default(),
        next: 0,
        seats,
        snapshot,
        random,
        may_use,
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

/// What a pod makes of the seats of one look.
#[derive(Debug, Clone, Copy)]
enum Verdict {
    Unasked,
    Refused,
    /// With the position of their model in the sample.
    Allowed(u32),
}

struct Cycle<'a, F> {
    snapshot: Snapshot<'a>,
    seats: Seats,
    /// With those that take no pods and so have no seat.
    nodes: usize,
    looks: Looks,
    verdicts: Vec<Verdict>,
    sample: Sample,
    scorer: Scorer,
    /// Where the next search starts.
    next: SeatId,
    random: Pcg64Mcg,
    may_use: F,
}

impl<F: Fn(PodId, NodeId) -> bool> Cycle<'_, F> {
    fn schedule(&mut self, pod: PodId) -> Option<NodeId> {
        checkpoint();
        let index = self.snapshot.index();
        self.sample.seats.clear();
        self.sample.models.clear();
        self.verdicts.clear();
        self.verdicts.resize(self.looks.turn_to(&self.snapshot, pod), Verdict::Unasked);

        let nominated = index.pod(pod).nominated_node.as_deref().and_then(|name| index.node_named(name));
        if let Some(at) = nominated.and_then(|node| self.seats.all.iter().position(|seat| seat.node == node)) {
            self.filter(pod, at..at + 1, 1);
        }
        if self.sample.seats.is_empty() {
            self.search(pod);
        }
        let scores = self.scorer.score(&self.snapshot, pod, &self.seats, &self.sample);
        let best = scores.iter().copied().max()?;
        let tied = || self.sample.seats.iter().zip(scores).filter(|&(_, &score)| score == best);
        let (&(at, _), _) = tied().nth(self.random.random_range(0..tied().count()))?;

        let node = self.seats.all[at as SeatId].node;
        self.seats.charge(at as SeatId, index.group(pod));
        // The seats keep the resources, so the snapshot needs only the pods that other rules look at.
        if !(self.snapshot.is_easygoing(pod) && index.profile(pod).counted_by.is_empty()) {
            self.snapshot.bind(pod, node);
            self.looks.recount(&self.snapshot, pod, node);
        }
        Some(node)
    }

    /// Goes on from where the last search ended, until the sample is large enough.
    fn search(&mut self, pod: PodId) {
        let wanted = sample_size(self.nodes, self.snapshot.index().profile(pod).scoring.percentage_of_nodes);
        let (start, all, mut looked) = (self.next, self.seats.len(), 0);
        for seats in by_rows(start..all).chain(by_rows(0..start)) {
            looked += self.filter(pod, seats, wanted);
            let found = self.sample.seats.len();
            if found == wanted || (found > 0 && looked >= MOST_NODES) {
                break;
            }
        }
        self.next = (start + looked) % all.max(1);
    }

    /// Adds the seats of one row that take the pod to the sample, up to `wanted`. Returns how many were looked at.
    fn filter(&mut self, pod: PodId, seats: Range<SeatId>, wanted: usize) -> usize {
        let index = self.snapshot.index();
        let mut roomy = self.seats.with_room(&seats, &index.group(pod).requests);
        if roomy == 0 {
            return seats.len();
        }
        let (looks, first) = (self.looks.of(&seats), seats.start / ROW * ROW);
        let (mut found, mut count, missing) = ([(0, 0); ROW], 0, wanted - self.sample.seats.len());
        let mut last = seats.start;
        while roomy != 0 && count < missing {
            last = first + roomy.trailing_zeros() as usize;
            roomy &= roomy - 1;
            if !(self.may_use)(pod, self.seats.all[last].node) {
                continue;
            }
            let look = looks[last % ROW] as usize;
            if let Verdict::Unasked = self.verdicts[look] {
                self.verdicts[look] = self.judge(pod, last);
            }
            if let Verdict::Allowed(model) = self.verdicts[look] {
                found[count % ROW] = (last as u32, model);
                count += 1;
            }
        }
        self.sample.seats.extend_from_slice(&found[..count]);
        if count == missing { last + 1 - seats.start } else { seats.len() }
    }

    #[inline(never)]
    fn judge(&mut self, pod: PodId, at: SeatId) -> Verdict {
        let (index, seat) = (self.snapshot.index(), &self.seats.all[at]);
        let is_admitted = index.admitted(index.profile(pod)).contains(seat.class);
        if !(is_admitted && self.snapshot.gets_along(pod, Site::Node(seat.node))) {
            return Verdict::Refused;
        }
        self.sample.models.push(at);
        Verdict::Allowed(self.sample.models.len() as u32 - 1)
    }
}

pub(super) fn sample_size(nodes: usize, percentage: u32) -> usize {
    let percentage = if percentage == 0 { 50usize.saturating_sub(nodes / 125).max(5) } else { percentage as usize };
    (nodes.min(MOST_NODES) * percentage / 100).max(FEWEST_SAMPLED)
}
