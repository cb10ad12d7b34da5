//! The stock scheduler's cycle: take the next pod, sample the nodes that it fits, and bind it to the best.

use std::cmp::Reverse;
use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::equivalence::Equivalence;
use super::nodes::{NodeInfo, NodeTable, Position, ROW, by_rows, places};
use super::score::{Sample, SampledRow, Scorer};
use crate::id_set::IdSet;
use crate::index::{CounterId, Group, GroupId, Index};
use crate::model::{NodeId, PodId};
use crate::monitor::Monitor;
use crate::rules::Rules;
use crate::snapshot::{Site, Snapshot};
use crate::work::Work;

/// The scheduler always looks for at least this many nodes that fit.
const FEWEST_SAMPLED: usize = 100;
/// Kubernetes supports no more. Past it a search is no wider than it would be here, so that time stays linear.
const MOST_NODES: usize = 5_000;

/// What it costs to lay out a node, to take a pod through the cycle, and to put it to the rules or bind it.
const NODE_STEPS: usize = 200;
const POD_STEPS: usize = 150;
const RULE_STEPS: usize = 90;

/// What the scheduler did with some pods.
#[derive(Debug, Clone, Default)]
pub(crate) struct Outcome {
    /// In the order of binding.
    pub placed: Vec<(PodId, NodeId)>,
    pub leftover: Vec<PodId>,
}

/// Schedules unbound pods that arrive in an order drawn from `seed`, with every node of `snapshot` already there.
pub(crate) fn simulate(snapshot: &Snapshot, pods: &[PodId], seed: u64) -> Outcome {
    simulate_until(snapshot, pods, Some(seed), &IdSet::new(), &Monitor::default(), &Work::default()).unwrap_or_default()
}

/// As [`simulate`], but the pods come in the given order.
pub(crate) fn simulate_in_order(snapshot: &Snapshot, pods: &[PodId]) -> Outcome {
    simulate_until(snapshot, pods, None, &IdSet::new(), &Monitor::default(), &Work::default()).unwrap_or_default()
}

/// Either of those, by whether there is a seed. It counts its steps, and gives up when the monitor says so.
///
/// A pod that never preempts keeps off the `cleared` nodes, whose room comes from preemption.
pub(crate) fn simulate_until(
    snapshot: &Snapshot,
    pods: &[PodId],
    seed: Option<u64>,
    cleared: &IdSet<NodeId>,
    monitor: &Monitor,
    work: &Work,
) -> Option<Outcome> {
    let (index, mut queue, mut random) = (snapshot.index(), pods.to_vec(), Pcg64Mcg::seed_from_u64(seed.unwrap_or(0)));
    if seed.is_some() {
        // A nomination holds its room against pods of the same priority, which comes to the same as going first.
        let turn = |&pod: &PodId| (Reverse(index.group(pod).priority), index.pod(pod).nominated_node.is_none());
        queue.sort_by_key(turn);
        queue.chunk_by_mut(|a, b| turn(a) == turn(b)).for_each(|peers| peers.shuffle(&mut random));
    }
    schedule(snapshot, queue, random, cleared, monitor, work)
}

pub(super) fn schedule(
    snapshot: &Snapshot,
    mut queue: Vec<PodId>,
    random: Pcg64Mcg,
    cleared: &IdSet<NodeId>,
    monitor: &Monitor,
    work: &Work,
) -> Option<Outcome> {
    let (index, mut snapshot) = (snapshot.index(), snapshot.fork());
    snapshot.assume(std::sync::Arc::default());
    let nodes = NodeTable::new(&snapshot);
    let bits = |row: &[NodeInfo]| row.iter().rfold(0, |bits, info| bits << 1 | u32::from(cleared.contains(info.node)));
    let mut cycle = Cycle {
        equivalence: Equivalence::new(&snapshot, &nodes),
        cluster_size: snapshot.nodes().count(),
        cleared: nodes.all.chunks(ROW).map(bits).collect(),
        representatives: Vec::new(),
        sample: Sample::default(),
        scorer: Scorer::default(),
        next: 0,
        steps: NODE_STEPS * nodes.len(),
        nodes,
        snapshot,
        random,
    };
    let (mut outcome, mut unschedulable) = (Outcome::default(), Unschedulable::new(index));
    loop {
        let before = outcome.placed.len();
        let mut is_stopped = false;
        queue.retain(|&pod| {
            index.checkpoint();
            is_stopped = is_stopped || monitor.should_stop();
            if let Some(node) = (!is_stopped && !unschedulable.is_hopeless(pod)).then(|| cycle.schedule(pod)).flatten()
            {
                outcome.placed.push((pod, node));
                unschedulable.note_binding(pod);
                return false;
            }
            unschedulable.note_failure(pod);
            let waits = index.profile(pod).can_be_unblocked();
            outcome.leftover.extend((!waits).then_some(pod));
            waits
        });
        if queue.is_empty() || outcome.placed.len() == before || is_stopped {
            work.spend(cycle.steps);
            outcome.leftover.append(&mut queue);
            return (!is_stopped).then_some(outcome);
        }
    }
}

/// Nodes only fill up, so a group that has found none need not search again until a pod that it depends on is bound.
struct Unschedulable<'a> {
    index: &'a Index<'a>,
    bindings: usize,
    /// For each group, the number of bindings when it last failed.
    failed: IndexVec<GroupId, Option<usize>>,
    /// For each counter, the number of bindings when it last changed.
    changed: IndexVec<CounterId, usize>,
}

impl<'a> Unschedulable<'a> {
    fn new(index: &'a Index<'a>) -> Self {
        Self {
            index,
            bindings: 0,
            failed: index_vec![None; index.groups.len()],
            changed: index_vec![0; index.counters.len()],
        }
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

/// In place of a representative: the pod has not been put to a node of this equivalence class, or it has and was refused.
const UNASKED: u32 = u32::MAX;
const REFUSED: u32 = u32::MAX - 1;

struct Cycle<'a> {
    snapshot: Snapshot<'a>,
    nodes: NodeTable,
    /// With those that take no pods and so are not in the table.
    cluster_size: usize,
    /// For each row, the nodes whose room comes from preemption.
    cleared: Vec<u32>,
    equivalence: Equivalence,
    /// For each equivalence class, the position of its representative in the sample.
    representatives: Vec<u32>,
    sample: Sample,
    scorer: Scorer,
    /// Where the next search starts.
    next: Position,
    steps: usize,
    random: Pcg64Mcg,
}

impl Cycle<'_> {
    fn schedule(&mut self, pod: PodId) -> Option<NodeId> {
        let index = self.snapshot.index();
        self.sample.clear();
        self.representatives.clear();
        self.representatives.resize(self.equivalence.turn_to(&self.snapshot, pod), UNASKED);

        let nominated = index.pod(pod).nominated_node.as_deref().and_then(|name| index.node_named(name));
        if let Some(at) = nominated.and_then(|node| self.nodes.all.iter().position(|info| info.node == node)) {
            self.filter(pod, index.group(pod), at..at + 1, 1);
        }
        if self.sample.size == 0 {
            self.search(pod);
        }
        self.steps += POD_STEPS + 6 * self.sample.size;
        let best = self.scorer.best(&self.snapshot, pod, &self.nodes, &self.sample);
        let at = (!best.is_empty()).then(|| best[self.random.random_range(0..best.len())])?;

        let node = self.nodes.all[at].node;
        self.nodes.charge(at, index.group(pod));
        // The nodes keep the resources, so the snapshot needs only the pods that other rules look at.
        if !(self.snapshot.has_no_pod_rules(pod) && index.profile(pod).counted_by.is_empty()) {
            self.steps += 3 * RULE_STEPS;
            self.snapshot.bind(pod, node);
            self.equivalence.recount(&self.snapshot, pod, node);
        }
        Some(node)
    }

    /// Goes on from where the last search ended, until the sample is large enough.
    fn search(&mut self, pod: PodId) {
        let index = self.snapshot.index();
        let (group, wanted) =
            (index.group(pod), sample_size(self.cluster_size, index.profile(pod).scoring.percentage_of_nodes));
        let (start, all, mut looked) = (self.next, self.nodes.len(), 0);
        for range in by_rows(start..all).chain(by_rows(0..start)) {
            looked += self.filter(pod, group, range, wanted);
            if self.sample.size == wanted || (self.sample.size > 0 && looked >= MOST_NODES) {
                break;
            }
        }
        self.steps += 2 * looked;
        self.next = (start + looked) % all.max(1);
    }

    /// Adds the nodes of one row that take the pod to the sample, up to `wanted`. Returns how many were looked at.
    fn filter(&mut self, pod: PodId, group: &Group, range: Range<Position>, wanted: usize) -> usize {
        let row = range.start / ROW;
        let barred = if group.never_preempts { self.cleared[row] } else { 0 };
        let roomy = self.nodes.with_room(&range, &group.requests) & !barred;
        if roomy == 0 {
            return range.len();
        }
        let (mut representatives, by_class) = (self.equivalence.of(&range), &mut self.representatives[..]);
        let (mut found, mut missing, mut looked) = (0, wanted - self.sample.size, range.len());
        for place in places(roomy) {
            let representative = &mut by_class[representatives[place] as usize];
            if *representative == UNASKED {
                self.steps += RULE_STEPS;
                *representative = admit(&self.snapshot, pod, &self.nodes, row * ROW + place, &mut self.sample);
            }
            representatives[place] = *representative;
            found |= u32::from(*representative != REFUSED) << place;
            missing -= usize::from(*representative != REFUSED);
            if missing == 0 {
                looked = row * ROW + place + 1 - range.start;
                break;
            }
        }
        self.sample.size = wanted - missing;
        self.sample.rows.extend((found != 0).then_some(SampledRow { row, found, representatives }));
        looked
    }
}

/// Makes a node the representative of its equivalence class if the pod's rules allow it, and returns its position as that.
#[inline(never)]
fn admit(snapshot: &Snapshot, pod: PodId, nodes: &NodeTable, at: Position, sample: &mut Sample) -> u32 {
    let (index, info) = (snapshot.index(), &nodes.all[at]);
    if !(index.admitted(index.profile(pod)).contains(info.class)
        && snapshot.passes_pod_rules(pod, Site::Node(info.node)))
    {
        return REFUSED;
    }
    sample.representatives.push(at);
    sample.representatives.len() as u32 - 1
}

fn sample_size(nodes: usize, percentage: u32) -> usize {
    let percentage = if percentage == 0 { 50usize.saturating_sub(nodes / 125).max(5) } else { percentage as usize };
    (nodes.min(MOST_NODES) * percentage / 100).max(FEWEST_SAMPLED)
}
