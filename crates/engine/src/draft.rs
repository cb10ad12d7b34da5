//! A plan in the making: nodes bought, pods placed and pods still waiting, on top of a base snapshot.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::id_set::IdSet;
use crate::index::{CPU_DIMENSION, Index, MEMORY_DIMENSION, MachineId, PODS_DIMENSION};
use crate::local_search::{Shortfall, shortfall};
use crate::market::{Allowance, Market, Offer};
use crate::model::{Money, NodeId, PodId};
use crate::rules::Rules;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone)]
pub(crate) struct Draft<'a> {
    pub market: &'a Market<'a>,
    /// The cluster before any of this.
    pub base: Snapshot<'a>,
    pub snapshot: Snapshot<'a>,
    /// The machine of each new node. Their ids follow the base's.
    pub bought: Vec<MachineId>,
    /// In the order of placing.
    pub placed: Vec<(PodId, NodeId)>,
    /// By falling priority, then falling size, with the pods of a group together.
    pub waiting: Vec<PodId>,
    pub allowance: Allowance,
    /// Nodes whose room in the base counts on preemption, which not every pod may use.
    pub cleared: Arc<IdSet<NodeId>>,
}

impl<'a> Draft<'a> {
    /// Every node of `base` counts against the market's maximums.
    pub fn new(market: &'a Market<'a>, base: Snapshot<'a>, waiting: Vec<PodId>) -> Self {
        let allowance = market.allowance(base.nodes().map(|(_, host)| host.machine));
        let (bought, placed, cleared) = (Vec::new(), Vec::new(), Arc::default());
        let mut draft =
            Self { market, snapshot: base.fork(), base, bought, placed, waiting: Vec::new(), allowance, cleared };
        draft.wait_for(waiting);
        draft
    }

    pub fn index(&self) -> &'a Index<'a> {
        self.market.index
    }

    pub fn cost(&self) -> Money {
        self.bought.iter().map(|&machine| self.index().offering(machine).price.hourly).sum()
    }

    pub fn shortfall(&self) -> Shortfall {
        shortfall(self.waiting.iter().map(|&pod| (self.index().group(pod).priority, 1)))
    }

    /// The new nodes and their machines.
    pub fn new_nodes(&self) -> impl Iterator<Item = (NodeId, MachineId)> + use<'_> {
        (self.base.id_count()..).map(NodeId::new).zip(self.bought.iter().copied())
    }

    /// The pods placed on each new node.
    pub fn pods_by_new_node(&self) -> Vec<Vec<PodId>> {
        let mut pods = vec![Vec::new(); self.bought.len()];
        for &(pod, node) in &self.placed {
            if let Some(at) = node.index().checked_sub(self.base.id_count()) {
                pods[at].push(pod);
            }
        }
        pods
    }

    /// The offers that the maximums leave room for.
    pub fn affordable(&self) -> impl Iterator<Item = &'a Offer<'a>> + use<'a, '_> {
        self.market.offers.iter().filter(|offer| self.allowance.covers(&offer.uses))
    }

    /// Those of them that no other beats.
    pub fn best_affordable(&self) -> impl Iterator<Item = &'a Offer<'a>> + use<'a, '_> {
        self.market.best().filter(|offer| self.allowance.covers(&offer.uses))
    }

    pub fn may_use(&self, pod: PodId, node: NodeId) -> bool {
        !(self.cleared.contains(node) && self.index().group(pod).never_preempts)
    }

    /// Adds pods to those waiting.
    pub fn wait_for(&mut self, pods: impl IntoIterator<Item = PodId>) {
        let index = self.index();
        self.waiting.extend(pods);
        self.waiting.sort_by_cached_key(|&pod| {
            let group = index.group(pod);
            let devices =
                group.requests[PODS_DIMENSION + 1..index.resources].iter().filter(|&&amount| amount > 0).count();
            // A core goes with about 4 GiB on general-purpose machines.
            let bulk = group.requests[CPU_DIMENSION].saturating_add(group.requests[MEMORY_DIMENSION] >> 22);
            (Reverse((group.priority, devices, bulk)), index.group_id(pod), pod)
        });
    }

    pub fn buy(&mut self, machine: MachineId) -> NodeId {
        self.allowance.spend(&self.market.uses(machine));
        self.bought.push(machine);
        self.snapshot.add_node(machine)
    }

    /// Buys a node if the maximums allow it.
    pub fn try_buy(&mut self, machine: MachineId) -> bool {
        let is_allowed = self.allowance.covers(&self.market.uses(machine));
        if is_allowed {
            self.buy(machine);
        }
        is_allowed
    }

    /// Places a pod that is known to fit. It stays among the waiting until [`Self::strike_placed`].
    pub fn place(&mut self, pod: PodId, node: NodeId) {
        self.snapshot.bind(pod, node);
        self.placed.push((pod, node));
    }

    /// Stops waiting for the pods that were placed after the first `since`.
    pub fn strike_placed(&mut self, since: usize) {
        let placed: FxHashSet<PodId> = self.placed[since..].iter().map(|&(pod, _)| pod).collect();
        self.waiting.retain(|pod| !placed.contains(pod));
    }

    /// Places waiting pods on the given nodes, in the given order as far as the rules allow it. A pod whose turn
    /// has not come is tried again after the others; one that never fits goes on waiting.
    pub fn place_all(&mut self, mut pairs: Vec<(PodId, NodeId)>) {
        let since = self.placed.len();
        loop {
            let before = pairs.len();
            pairs.retain(|&(pod, node)| {
                let fits = self.snapshot.fits(pod, node);
                if fits {
                    self.place(pod, node);
                }
                !fits
            });
            if pairs.is_empty() || pairs.len() == before {
                return self.strike_placed(since);
            }
        }
    }

    /// A draft for the pods that still wait, with this one's outcome as its base.
    pub fn continued(&self) -> Self {
        Self { base: self.snapshot.fork(), bought: Vec::new(), placed: Vec::new(), ..self.clone() }
    }

    /// The draft with nothing bought or placed yet.
    pub fn restarted(&self) -> Self {
        let mut fresh = Self { snapshot: self.base.fork(), bought: Vec::new(), placed: Vec::new(), ..self.clone() };
        self.bought.iter().for_each(|&machine| fresh.allowance.refund(&self.market.uses(machine)));
        fresh.wait_for(self.placed.iter().map(|&(pod, _)| pod));
        fresh
    }

    /// Plays the draft again as the scheduler will see it: first every node comes, then the pods.
    ///
    /// Each new node gets the given machine, or is not bought. Pods that are then refused go back to waiting.
    pub fn replayed(&self, machines: &[Option<MachineId>]) -> Self {
        let mut replay = self.restarted();
        let renumbered: Vec<Option<NodeId>> =
            machines.iter().map(|machine| machine.map(|machine| replay.buy(machine))).collect();
        let moved =
            |node: NodeId| node.index().checked_sub(self.base.id_count()).map_or(Some(node), |at| renumbered[at]);
        replay.place_all(self.placed.iter().filter_map(|&(pod, node)| Some((pod, moved(node)?))).collect());
        replay
    }
}
