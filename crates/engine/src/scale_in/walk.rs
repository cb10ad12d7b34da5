//! A plan in the making, one verified step at a time. Every safety rule of a step is enforced here.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::census::{Census, headroom_breach};
use super::drain;
use super::footprint::Footprint;
use super::ground::Ground;
use crate::index::{MachineId, PodId};
use crate::market::Allowance;
use crate::model::Money;
use crate::removal::Blocker;
use crate::snapshot::{NodeId, Site, Snapshot};

/// Pods, each with its node.
type Seats = Vec<(PodId, NodeId)>;

/// A step, in the ids of the walk that takes it.
#[derive(Debug, Clone, Default)]
pub(super) struct Stage {
    pub removed: Vec<NodeId>,
    /// Their ids follow on from the walk's.
    pub bought: Vec<MachineId>,
    pub moves: Vec<(PodId, NodeId)>,
}

impl Stage {
    pub fn saving(&self, ground: &Ground) -> Money {
        ground.total_price(&self.removed) - ground.total_price(&self.bought)
    }

    pub fn evictions(&self, ground: &Ground) -> usize {
        self.removed.iter().map(|&node| ground.loads[node].evictions()).sum()
    }

    /// The saving for each eviction, then the saving.
    pub fn merit(&self, ground: &Ground) -> (f64, Money) {
        (self.saving(ground).0 as f64 / self.evictions(ground) as f64, self.saving(ground))
    }

    /// The nodes that the purchases stand in for. A node that could go without them must not help to justify them.
    pub fn replaced(&self, ground: &Ground, first_bought: NodeId) -> Vec<NodeId> {
        let to_new = self.moves.iter().filter(|&&(_, node)| node >= first_bought);
        let mut sources: Vec<NodeId> = to_new.map(|&(pod, _)| ground.source(pod)).collect();
        sources.sort_unstable();
        sources.dedup();
        if sources.is_empty() { self.removed.clone() } else { sources }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Walk<'a> {
    pub snapshot: Snapshot<'a>,
    pub stages: Vec<Arc<Stage>>,
    /// The nodes that have taken pods. They stay, so that no pod moves twice.
    pub receivers: FixedBitSet,
    pub census: Census,
    pub saving: Money,
    allowance: Allowance,
    /// One of each kind of node that has been removed.
    pub removed_kinds: Vec<NodeId>,
    bought_kinds: FixedBitSet,
}

impl<'a> Walk<'a> {
    pub fn new(ground: &Ground<'a>) -> Self {
        Self {
            snapshot: ground.start.fork(),
            stages: Vec::new(),
            receivers: FixedBitSet::new(),
            census: Census::new(ground),
            saving: Money::ZERO,
            allowance: ground.market.allowance(ground.start.nodes().map(|(_, host)| host.machine)),
            removed_kinds: ground.gone.clone(),
            bought_kinds: FixedBitSet::new(),
        }
    }

    pub fn removed(&self) -> impl Iterator<Item = NodeId> {
        self.stages.iter().flat_map(|stage| stage.removed.iter().copied())
    }

    pub fn moves(&self) -> impl Iterator<Item = (PodId, NodeId)> {
        self.stages.iter().flat_map(|stage| stage.moves.iter().copied())
    }

    /// More is better: money, then fewer evictions, then fewer new nodes.
    pub fn worth(&self, ground: &Ground) -> (Money, isize, isize) {
        let evictions: usize = self.stages.iter().map(|stage| stage.evictions(ground)).sum();
        (self.saving, -evictions.cast_signed(), -self.snapshot.next_node().cast_signed())
    }

    pub fn has_bought_like(&self, ground: &Ground, node: NodeId) -> bool {
        self.bought_kinds.ones().any(|machine| ground.is_like(machine, node))
    }

    /// Takes a step, or says why not and changes nothing. The node budget is the caller's to keep.
    pub fn take(&mut self, ground: &Ground<'a>, mut stage: Stage) -> Result<(), Blocker> {
        let census = self.census.after(ground, &stage.removed, &stage.bought);
        if let Some(minimum) = census.breaches(ground, &self.census).into_iter().next() {
            return Err(minimum);
        }
        let is_free = |&node: &NodeId| ground.is_candidate(node) && !self.receivers.contains(node);
        if !stage.removed.iter().all(is_free)
            || !Footprint::of(ground, &stage.removed).keeps_disruption_budgets()
            || !(stage.bought.is_empty() || stage.removed.iter().all(|&node| ground.may_replace(node)))
        {
            return Err(Blocker::NothingCheaper);
        }
        let removed_kinds = ground.kinds(self.removed_kinds.iter().chain(&stage.removed).copied());
        let mut bought_kinds = self.bought_kinds.clone();
        bought_kinds.extend(stage.bought.iter().copied());
        if bought_kinds.ones().any(|machine| removed_kinds.iter().any(|&node| ground.is_like(machine, node))) {
            return Err(Blocker::LikeIsBought);
        }
        let allowance = self.allowance_after(ground, &stage)?;

        let (mut snapshot, first_bought) = (self.snapshot.fork(), self.snapshot.next_node());
        drain::begin(ground, &mut snapshot, &stage);
        stage.moves = drain::pod_by_pod(ground, &mut snapshot, &stage.moves)?;
        for &node in &stage.removed {
            snapshot.remove_node(node);
        }
        let cost = ground.total_price(&stage.bought);
        if !stage.bought.is_empty() && cost > ground.allowed_cost(&stage.replaced(ground, first_bought)) {
            return Err(Blocker::SmallSaving { cost });
        }
        if let Some(headroom) = headroom_breach(ground, &self.snapshot, &snapshot) {
            return Err(headroom);
        }

        self.receivers.extend(stage.moves.iter().map(|&(_, node)| node));
        self.saving += stage.saving(ground);
        self.stages.push(Arc::new(stage));
        (self.snapshot, self.census, self.allowance) = (snapshot, census, allowance);
        (self.removed_kinds, self.bought_kinds) = (removed_kinds, bought_kinds);
        Ok(())
    }

    /// The new nodes come first, so the maximums must hold with the old ones still there.
    fn allowance_after(&self, ground: &Ground, stage: &Stage) -> Result<Allowance, Blocker> {
        let (market, mut allowance) = (ground.market, self.allowance.clone());
        for uses in stage.bought.iter().map(|&machine| market.uses(machine)) {
            let passed = uses.iter().find(|&&(at, amount)| amount > allowance.0[at]);
            if let Some((maximum, _)) = passed.and_then(|&(at, _)| market.maximums.get_index(at)) {
                return Err(Blocker::Maximum(maximum.clone()));
            }
            allowance.spend(&uses);
        }
        stage.removed.iter().for_each(|&node| allowance.refund(&market.uses(node)));
        Ok(allowance)
    }

    /// The walk without its last steps: one, or an eighth of many.
    pub fn shortened(&self, ground: &Ground<'a>) -> Self {
        let mut shorter = Self::new(ground);
        for stage in &self.stages[..self.stages.len() * 7 / 8] {
            if shorter.take(ground, Stage::clone(stage)).is_err() {
                break;
            }
        }
        shorter
    }

    /// The plan as seen all at once: every new node there, every removed one gone, and the pods yet to arrive.
    ///
    /// Returns an order in which they all schedule, or those that are refused.
    pub fn arrivals(&self, ground: &Ground) -> Result<Seats, Seats> {
        let (index, mut snapshot) = (ground.index, self.snapshot.fork());
        let is_plain = |&(pod, _): &(PodId, NodeId)| {
            snapshot.is_easygoing(pod) && index.profile(pod).counted_by.is_empty() && index.pod(pod).claims.is_empty()
        };
        let (mut order, mut waiting): (Vec<_>, Vec<_>) = ground
            .seated
            .iter()
            .copied()
            .filter(|&(_, node)| self.snapshot.contains(node))
            .chain(self.moves())
            .partition(is_plain);
        waiting.iter().rev().for_each(|&(pod, node)| snapshot.unbind(pod, node));
        while !waiting.is_empty() {
            let before = waiting.len();
            // Sizes and the rules on nodes are as they were, and only the rules between pods can differ.
            waiting.retain(|&(pod, node)| {
                let fits = snapshot.gets_along(pod, Site::Node(node));
                if fits {
                    snapshot.bind(pod, node);
                    order.push((pod, node));
                }
                !fits
            });
            if waiting.len() == before {
                return Err(waiting);
            }
        }
        Ok(order)
    }
}
