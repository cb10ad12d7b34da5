//! The stock scheduler's cycle: take the next pod, sample the nodes that it fits, and bind it to the best.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::resources::Seat;
use super::score::Scorer;
use crate::cancel::checkpoint;
use crate::index::PodId;
use crate::rules::resources::fit;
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
    let mut cycle = Cycle {
        seats: seats(&snapshot),
        nodes: snapshot.nodes().count(),
        verdicts: vec![(usize::MAX, false); index.classes.len()],
        scorer: Scorer::default(),
        feasible: Vec::new(),
        turn: 0,
        next: 0,
        snapshot,
        random,
        may_use,
    };
    let mut outcome = Outcome::default();
    // Nodes only fill up, so a group that has found none need not search them all again for each of its pods.
    let mut hopeless = vec![false; index.groups.len()];
    loop {
        let before = outcome.placed.len();
        queue.retain(|&pod| match (!hopeless[index.group_id(pod)]).then(|| cycle.schedule(pod)).flatten() {
            Some(node) => {
                outcome.placed.push((pod, node));
                false
            }
            None if index.profile(pod).can_be_unblocked() => true,
            None => {
                hopeless[index.group_id(pod)] = true;
                outcome.leftover.push(pod);
                false
            }
        });
        if queue.is_empty() || outcome.placed.len() == before {
            outcome.leftover.append(&mut queue);
            return outcome;
        }
    }
}

/// The nodes in the order that the scheduler walks them: one from each zone in turn.
fn seats(snapshot: &Snapshot) -> Vec<Seat> {
    let index = snapshot.index();
    let mut nodes: Vec<_> =
        snapshot.nodes().filter(|&(node, host)| !host.draining && !snapshot.is_sealed(node)).collect();
    // Nodes of one offering are ordered together, so they tend to register together.
    nodes.sort_by_key(|(_, host)| host.machine);
    let mut seen = IndexMap::<_, usize>::new();
    nodes.sort_by_cached_key(|(_, host)| {
        let entry = seen.entry(index.zone(host.machine));
        let zone = entry.index();
        let earlier = entry.or_default();
        *earlier += 1;
        (*earlier, zone)
    });
    nodes.into_iter().map(|(node, _)| Seat::new(snapshot, node)).collect()
}

struct Cycle<'a, F> {
    snapshot: Snapshot<'a>,
    seats: Vec<Seat>,
    /// With those that take no pods and so have no seat.
    nodes: usize,
    /// For each class, the turn when its nodes were last put to the rules between pods, and the answer.
    verdicts: Vec<(usize, bool)>,
    scorer: Scorer,
    feasible: Vec<usize>,
    turn: usize,
    /// Where the next search starts.
    next: usize,
    random: Pcg64Mcg,
    may_use: F,
}

impl<F: Fn(PodId, NodeId) -> bool> Cycle<'_, F> {
    fn schedule(&mut self, pod: PodId) -> Option<NodeId> {
        checkpoint();
        let index = self.snapshot.index();
        self.turn += 1;
        let nominated = index.pod(pod).nominated_node.as_deref().and_then(|name| index.node_named(name));
        let nominated = nominated.and_then(|node| self.seats.iter().position(|seat| seat.node == node));
        self.feasible.clear();
        if let Some(at) = nominated {
            self.filter(pod, at..=at, 1);
        }
        if self.feasible.is_empty() {
            let (start, all) = (self.next, self.seats.len());
            let wanted = sample_size(self.nodes, index.profile(pod).scoring.percentage_of_nodes);
            self.next = (start + self.filter(pod, (start..all).chain(0..start), wanted)) % all.max(1);
        }
        let scores = self.scorer.score(&self.snapshot, pod, &self.seats, &self.feasible);
        let best = scores.iter().copied().max()?;
        let tied = || self.feasible.iter().zip(scores).filter(|&(_, &score)| score == best);
        let (&at, _) = tied().nth(self.random.random_range(0..tied().count()))?;

        let seat = &mut self.seats[at];
        seat.charge(index.group(pod));
        // The seats keep the resources, so the snapshot needs only the pods that other rules look at.
        if !(self.snapshot.is_easygoing(pod) && index.profile(pod).counted_by.is_empty()) {
            self.snapshot.bind(pod, seat.node);
        }
        Some(seat.node)
    }

    /// Collects up to `wanted` seats that take the pod, and returns how many were looked at.
    fn filter(&mut self, pod: PodId, seats: impl Iterator<Item = usize>, wanted: usize) -> usize {
        let index = self.snapshot.index();
        let (requests, admitted) = (&index.group(pod).requests[..], index.admitted(index.profile(pod)));
        let (easygoing, by_host) = (self.snapshot.is_easygoing(pod), self.snapshot.tells_hosts_apart(pod));
        let mut looked = 0;
        for at in seats {
            if looked >= MOST_NODES && !self.feasible.is_empty() {
                break;
            }
            let seat = &self.seats[at];
            looked += 1;
            if !(fit(requests, &seat.free) && admitted.contains(seat.class) && (self.may_use)(pod, seat.node)) {
                continue;
            }
            let verdict = &mut self.verdicts[seat.class];
            if !easygoing && (by_host || verdict.0 != self.turn) {
                *verdict = (self.turn, self.snapshot.gets_along(pod, Site::Node(seat.node)));
            }
            if easygoing || verdict.1 {
                self.feasible.push(at);
                if self.feasible.len() == wanted {
                    break;
                }
            }
        }
        looked
    }
}

pub(super) fn sample_size(nodes: usize, percentage: u32) -> usize {
    let percentage = if percentage == 0 { 50usize.saturating_sub(nodes / 125).max(5) } else { percentage as usize };
    (nodes.min(MOST_NODES) * percentage / 100).max(FEWEST_SAMPLED)
}
