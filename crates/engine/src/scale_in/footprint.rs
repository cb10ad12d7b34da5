//! How much of the node budgets and the disruption budgets one step uses.

use rustc_hash::FxHashMap;

use super::ground::Ground;
use crate::snapshot::NodeId;

#[derive(Debug, Clone, Default)]
pub(super) struct Footprint {
    nodes: FxHashMap<usize, u32>,
    charges: FxHashMap<usize, u32>,
    /// A node alone may exceed a disruption budget, since it is drained pod by pod, but then no other may join it.
    overdrawn: bool,
}

impl Footprint {
    pub fn of(ground: &Ground, nodes: &[NodeId]) -> Self {
        let mut footprint = Self::default();
        nodes.iter().for_each(|&node| footprint.add(ground, node));
        footprint
    }

    pub fn add(&mut self, ground: &Ground, node: NodeId) {
        *self.nodes.entry(ground.pool(node)).or_default() += 1;
        for &(budget, pods) in &ground.loads[node].charges {
            let charged = self.charges.entry(budget).or_default();
            *charged += pods;
            self.overdrawn |= *charged > ground.budgets.allowed(budget);
        }
    }

    /// Whether the disruption budgets let one more node join the step.
    pub fn tolerates(&self, ground: &Ground, node: NodeId) -> bool {
        let has_room = |&(budget, pods): &(usize, u32)| {
            self.charges.get(&budget).unwrap_or(&0) + pods <= ground.budgets.allowed(budget)
        };
        self.nodes.is_empty() || (!self.overdrawn && ground.loads[node].charges.iter().all(has_room))
    }

    /// Whether both kinds of budget do.
    pub fn admits(&self, ground: &Ground, node: NodeId) -> bool {
        let pool = ground.pool(node);
        *self.nodes.get(&pool).unwrap_or(&0) < ground.node_budgets[pool] && self.tolerates(ground, node)
    }

    pub fn keeps_disruption_budgets(&self) -> bool {
        !self.overdrawn || self.nodes.values().sum::<u32>() == 1
    }

    pub fn keeps_node_budgets(&self, ground: &Ground) -> bool {
        self.nodes.iter().all(|(&pool, &nodes)| nodes <= ground.node_budgets[pool])
    }

    pub fn charges(&self) -> Vec<(usize, u32)> {
        let mut charges: Vec<_> = self.charges.iter().map(|(&budget, &pods)| (budget, pods)).collect();
        charges.sort_unstable();
        charges
    }
}
