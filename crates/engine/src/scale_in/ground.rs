//! What scale-in starts from: the cluster after step 0, and what is known about each of its nodes.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::blockers::{self, Destinations, is_evicted, is_leaving};
use super::budgets::Budgets;
use super::rates::Rates;
use super::walk::Walk;
use crate::draft::Draft;
use crate::index::{Amounts, CPU_DIMENSION, Index, MEMORY_DIMENSION, MachineId, PodId};
use crate::market::{Market, Offer};
use crate::model::{CapacityType, Money, Pod, Replace, Role, ScaleInMode, ScaleInPolicy};
use crate::options::{Monitor, Options, Placement};
use crate::plan::{Plan, Target};
use crate::removal::Blocker;
use crate::scale_out::room;
use crate::snapshot::{NodeId, Snapshot};

/// A plan that may move more pods than this is made in a hurry.
const MANY_MOVERS: usize = 4_000;
const MANY_NODES: usize = 500;
/// The share of a node's CPU or memory that is free.
const CROWDED_BELOW: f64 = 0.15;
/// Up to this many nodes are kept just for the pending pods that they take.
const MOST_KEPT_FOR_PENDING: usize = 20;

pub(super) struct Ground<'a> {
    pub index: &'a Index<'a>,
    pub market: &'a Market<'a>,
    pub options: &'a Options,
    pub monitor: &'a Monitor,
    /// Nodes that cannot be counted on to take evicted pods are sealed.
    pub start: Snapshot<'a>,
    /// The pods that have been given a node so far, in order.
    pub seated: Vec<(PodId, NodeId)>,
    /// The nodes that earlier steps have removed.
    pub gone: Vec<NodeId>,
    /// One for each node of the cluster.
    pub loads: Vec<Load>,
    /// For each node of the cluster, what keeps it. Those with nothing are the candidates.
    pub blockers: Vec<Vec<Blocker>>,
    pub budgets: Budgets<'a>,
    /// For each pool, how many nodes one step may remove.
    pub node_budgets: Vec<u32>,
    /// Over all offers.
    pub rates: Rates,
    /// There are too many pods to move, or too many plans to make, for the optimiser's usual care.
    pub is_hurried: bool,
    /// For each pod of the cluster, its node after step 0.
    sources: Vec<Option<NodeId>>,
}

/// What draining a node involves.
#[derive(Debug, Clone, Default)]
pub(super) struct Load {
    /// The pods that need another node.
    pub movers: Vec<PodId>,
    /// The pods that are evicted and need none.
    pub expendable: Vec<PodId>,
    /// How many of both each disruption budget covers.
    pub charges: Vec<(usize, u32)>,
}

impl Load {
    pub fn evictions(&self) -> usize {
        self.movers.len() + self.expendable.len()
    }
}

impl<'a> Ground<'a> {
    /// `plan` has step 0, and `start` is the cluster after it.
    pub fn new(
        market: &'a Market<'a>,
        (plan, mut start): (&Plan, Snapshot<'a>),
        options: &'a Options,
        monitor: &'a Monitor,
    ) -> Self {
        let index = market.index;
        let (cluster, pools) = (&index.input.cluster, &index.input.constraint.pools);
        start.assume(Arc::default());

        let position = |target: Target| match target {
            Target::Existing(node) => node,
            Target::Awaited(node) => cluster.nodes.len() + node,
            Target::New(node) => cluster.nodes.len() + plan.awaited_nodes.len() + node,
        };
        let seated: Vec<_> = plan.assignments.iter().map(|it| (it.pod, position(it.node))).collect();
        let mut sources: Vec<Option<NodeId>> = (0..cluster.pods.len()).map(|pod| index.home(pod)).collect();
        plan.preempted.iter().for_each(|&pod| sources[pod] = None);
        passing_through(index, plan, options, &seated).for_each(|(pod, node)| sources[pod] = Some(node));
        let mut residents = vec![Vec::new(); cluster.nodes.len()];
        for (pod, node) in sources.iter().enumerate().filter_map(|(pod, node)| Some((pod, (*node)?))) {
            residents[node].push(pod);
        }

        let budgets = Budgets::new(cluster);
        let mut ground = Self {
            seated,
            sources,
            is_hurried: false,
            loads: residents.iter().map(|pods| load(index, &budgets, pods)).collect(),
            blockers: blockers::standing(index, &budgets, &residents),
            node_budgets: (pools.iter().zip(index.input.pool_sizes()))
                .map(|(pool, size)| pool.scale_in.node_budget.rounded_down(size).max(1))
                .collect(),
            rates: Rates::new(market, |_| true),
            gone: Vec::new(),
            index,
            market,
            options,
            monitor,
            start,
            budgets,
        };
        ground.keep_room(plan);
        ground.seal_crowded_nodes();
        ground.is_hurried |=
            ground.candidates().map(|node| ground.loads[node].movers.len()).sum::<usize>() > MANY_MOVERS;
        ground
    }

    /// Keeps the nodes and the room that pods without a lasting node are counting on.
    fn keep_room(&mut self, plan: &Plan) {
        let (index, cluster) = (self.index, &self.index.input.cluster);
        let leaving: Vec<NodeId> = (0..cluster.nodes.len()).filter(|&node| is_leaving(&cluster.nodes[node])).collect();
        leaving.iter().for_each(|&node| self.start.seal(node));
        let displaced = self.room_for_pods_of(&leaving);
        displaced.iter().for_each(|&(pod, node)| self.start.withhold(node, &index.group(pod).requests));

        let destinations = Destinations::new(index);
        let pending = cluster.pods.iter().enumerate().filter(|(_, pod)| is_pending(pod));
        let bound_for = pending.flat_map(|(id, pod)| destinations.of(pod).into_iter().map(move |node| (id, node)));
        let mut awaited: Vec<_> = self
            .seated
            .iter()
            .copied()
            .filter(|&(pod, _)| self.sources[pod].is_none())
            .chain(displaced)
            .chain(bound_for)
            .collect();
        awaited.retain(|&(_, node)| node < cluster.nodes.len());
        awaited.sort_unstable_by_key(|&(pod, node)| (node, pod));
        awaited.dedup();
        for same in awaited.chunk_by(|a, b| a.1 == b.1) {
            self.blockers[same[0].1].push(Blocker::Awaited { pods: same.iter().map(|&(pod, _)| pod).collect() });
        }

        let first_bought = cluster.nodes.len() + plan.awaited_nodes.len();
        let starting = (0..cluster.nodes.len()).filter(|&node| index.machines[node].starting);
        starting.chain(cluster.nodes.len()..first_bought).for_each(|node| self.start.seal(node));
        let ordered: FixedBitSet =
            (cluster.nodes.len()..self.start.next_node()).map(|node| self.start.host(node).machine).collect();
        for node in 0..cluster.nodes.len() {
            if ordered.ones().any(|machine| self.is_same_offering(machine, node)) {
                self.blockers[node].push(Blocker::LikeIsBought);
            }
        }
    }

    /// The scheduler turns to nearly full nodes last, so a large plan can do without their room and is much quicker.
    fn seal_crowded_nodes(&mut self) {
        if self.options.placement == Placement::Exact || self.loads.len() <= MANY_NODES {
            return;
        }
        for node in 0..self.loads.len() {
            let (free, allocatable) = (&self.start.host(node).free, &self.index.machines[node].allocatable);
            let is_crowded = |dimension: usize| free[dimension] as f64 <= allocatable[dimension] as f64 * CROWDED_BELOW;
            if is_crowded(CPU_DIMENSION) || is_crowded(MEMORY_DIMENSION) {
                self.start.seal(node);
            }
        }
    }

    /// Where the pods of nodes that someone else is removing could go.
    fn room_for_pods_of(&self, nodes: &[NodeId]) -> Vec<(PodId, NodeId)> {
        let mut base = self.start.fork();
        let mut pods = Vec::new();
        for &node in nodes {
            let returning = self.loads[node].movers.iter().filter(|&&pod| self.index.pod(pod).controller.is_some());
            returning.for_each(|&pod| {
                base.unbind(pod, node);
                pods.push(pod);
            });
        }
        let mut draft = Draft::new(self.market, base, pods);
        room::fill(&mut draft);
        draft.placed
    }

    /// Makes a walk that bought nothing part of what later walks start from.
    pub fn continue_from(&mut self, walk: &Walk<'a>) {
        self.start = walk.snapshot.fork();
        self.seated.extend(walk.moves());
        for node in walk.receivers.ones().filter(|&node| node < self.loads.len()) {
            let pods = walk.moves().filter(|&(_, target)| target == node).count() as u32;
            self.blockers[node].push(Blocker::Receives { pods });
        }
        walk.removed().for_each(|node| self.blockers[node].push(Blocker::Leaving));
        self.gone.extend(walk.removed());
    }

    /// The nodes that nothing is yet known to keep.
    pub fn candidates(&self) -> impl Iterator<Item = NodeId> {
        (0..self.blockers.len()).filter(|&node| self.is_candidate(node))
    }

    pub fn is_candidate(&self, node: NodeId) -> bool {
        self.blockers.get(node).is_some_and(Vec::is_empty)
    }

    /// The id of the first node that scale-in buys.
    pub fn first_replacement(&self) -> NodeId {
        self.start.next_node()
    }

    /// # Panics
    /// If the node is of no pool; such a node is never a candidate.
    pub fn pool(&self, node: NodeId) -> usize {
        self.index.input.cluster.nodes[node].pool.expect("a node that may go has a pool")
    }

    pub fn policy(&self, node: NodeId) -> &'a ScaleInPolicy {
        &self.index.input.constraint.pools[self.pool(node)].scale_in
    }

    /// Of a node of the cluster, whose id is its machine's, or of an offering.
    pub fn price(&self, machine: MachineId) -> Money {
        let node = self.index.input.cluster.nodes.get(machine);
        node.map_or_else(|| self.index.offering(machine).price, |node| node.price).hourly
    }

    pub fn total_price(&self, machines: &[MachineId]) -> Money {
        machines.iter().map(|&machine| self.price(machine)).sum()
    }

    /// The most that nodes bought in place of these may cost.
    pub fn allowed_cost(&self, nodes: &[NodeId]) -> Money {
        let saving: f64 = nodes.iter().map(|&node| self.price(node).0 as f64 * self.policy(node).min_saving).sum();
        self.total_price(nodes) - Money((saving.round() as i64).max(1))
    }

    pub fn may_replace(&self, node: NodeId) -> bool {
        let policy = self.policy(node);
        policy.mode == ScaleInMode::Consolidate
            && match policy.replace {
                Replace::Never => false,
                Replace::OnDemand => self.index.input.cluster.nodes[node].capacity_type != CapacityType::Spot,
                Replace::OnDemandAndSpot => true,
            }
    }

    /// Whether buying the machine and removing the node would be churn: it is the node's template, and no cheaper.
    pub fn is_like(&self, machine: MachineId, node: NodeId) -> bool {
        self.is_same_offering(machine, node)
            || (self.is_same_template(machine, node) && self.price(machine) >= self.price(node))
    }

    fn is_same_template(&self, machine: MachineId, node: NodeId) -> bool {
        let (place, node) = (self.index.offering(machine).place, &self.index.input.cluster.nodes[node]);
        (node.pool, node.template) == (Some(place.pool), Some(place.template))
    }

    fn is_same_offering(&self, machine: MachineId, node: NodeId) -> bool {
        let zone = |machine: MachineId| self.index.zone(machine).map_or("", |zone| zone);
        self.is_same_template(machine, node) && zone(machine) == zone(node)
    }

    /// The market without the offers that are like any of these nodes.
    pub fn market_unlike(&self, nodes: impl IntoIterator<Item = NodeId>) -> Market<'a> {
        let kinds = self.kinds(nodes.into_iter().chain(self.gone.iter().copied()));
        self.market.narrowed(|offer: &Offer| !kinds.iter().any(|&node| self.is_like(offer.machine, node)))
    }

    /// One of each set of nodes that [`Self::is_like`] cannot tell apart.
    pub fn kinds(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let mut seen = std::collections::HashSet::new();
        let is_new = |&id: &NodeId| {
            let node = &self.index.input.cluster.nodes[id];
            seen.insert((node.pool, node.template, node.price.hourly, self.index.zone(id)))
        };
        nodes.into_iter().filter(is_new).collect()
    }

    /// The node that a pod is evicted from, if its node goes.
    pub fn origin(&self, pod: PodId) -> Option<NodeId> {
        *self.sources.get(pod)?
    }

    /// # Panics
    /// If the pod is not one that scale-in can move.
    pub fn source(&self, pod: PodId) -> NodeId {
        self.origin(pod).expect("an evicted pod has a node")
    }

    pub fn demand<'p>(&self, pods: impl IntoIterator<Item = &'p PodId>) -> Amounts {
        let mut total: Amounts = self.index.dimensions.iter().map(|_| 0).collect();
        pods.into_iter().for_each(|&pod| add(&mut total, &self.index.group(pod).requests));
        total
    }
}

/// The pending pods that may be evicted from the nodes that step 0 gives them.
///
/// A burst that reaches most of a large cluster would otherwise keep all of it. A steered pod has only its one node.
fn passing_through<'s>(
    index: &'s Index,
    plan: &Plan,
    options: &Options,
    seated: &'s [(PodId, NodeId)],
) -> impl Iterator<Item = (PodId, NodeId)> + use<'s> {
    let (nodes, pools) = (&index.input.cluster.nodes, &index.input.constraint.pools);
    let consolidates = |node: NodeId| {
        nodes.get(node).and_then(|node| node.pool).is_some_and(|it| pools[it].scale_in.mode == ScaleInMode::Consolidate)
    };
    let mut hosts: FixedBitSet = seated.iter().map(|&(_, node)| node).filter(|&node| consolidates(node)).collect();
    hosts.grow(nodes.len());
    plan.preempted.iter().filter_map(|&pod| index.home(pod)).for_each(|node| hosts.remove(node));
    if options.placement == Placement::Exact || hosts.count_ones(..) <= MOST_KEPT_FOR_PENDING {
        hosts.clear();
    }
    seated.iter().copied().filter(move |&(_, node)| hosts.contains(node))
}

/// Adds what is above zero.
pub(super) fn add(total: &mut [i64], amounts: &[i64]) {
    total.iter_mut().zip(amounts).for_each(|(total, &amount)| *total = total.saturating_add(amount.max(0)));
}

/// Whether the pod has no node and may yet get one of its own choosing.
pub(super) fn is_pending(pod: &Pod) -> bool {
    pod.node.is_none() && !pod.terminating && pod.role == Role::Workload
}

fn load(index: &Index, budgets: &Budgets, residents: &[PodId]) -> Load {
    let evicted = residents.iter().copied().filter(|&pod| is_evicted(index.pod(pod)));
    let mut charged: Vec<usize> = evicted.clone().filter_map(|pod| budgets.charge(pod).ok().flatten()).collect();
    charged.sort_unstable();
    let (expendable, movers) = evicted.partition(|&pod| index.pod(pod).is_expendable());
    Load { movers, expendable, charges: charged.chunk_by(usize::eq).map(|same| (same[0], same.len() as u32)).collect() }
}
