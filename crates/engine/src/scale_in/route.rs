//! Where each evicted pod is to end up, apart from the steps that get it there.

use rustc_hash::FxHashMap;

use super::ground::Ground;
use super::walk::{Stage, Walk};
use crate::index::{MachineId, PodId};
use crate::removal::Blocker;
use crate::snapshot::NodeId;

#[derive(Debug, Clone, Default)]
pub(super) struct Route {
    /// The nodes that may have to be bought, under ids of the route's own.
    fleet: FxHashMap<NodeId, MachineId>,
    /// By the node that they leave, each with its place in the overall order.
    moves: FxHashMap<NodeId, Vec<(usize, PodId, NodeId)>>,
}

/// For the nodes of a route's fleet that a walk has bought, their ids in that walk.
pub(super) type Ids = FxHashMap<NodeId, NodeId>;

impl Route {
    pub fn new(
        ground: &Ground,
        fleet: impl IntoIterator<Item = (NodeId, MachineId)>,
        moves: impl IntoIterator<Item = (PodId, NodeId)>,
    ) -> Self {
        let mut route = Self { fleet: fleet.into_iter().collect(), ..Self::default() };
        for (turn, (pod, node)) in moves.into_iter().enumerate() {
            route.moves.entry(ground.source(pod)).or_default().push((turn, pod, node));
        }
        route
    }

    pub fn of(ground: &Ground, walk: &Walk) -> Self {
        let bought = walk.stages.iter().flat_map(|stage| stage.bought.iter().copied());
        Self::new(ground, (ground.first_replacement()..).zip(bought), walk.moves())
    }

    pub fn machine(&self, node: NodeId) -> MachineId {
        self.fleet[&node]
    }

    /// The nodes of the fleet, not bought yet, that the pods of these nodes go to. Sorted.
    pub fn needs(&self, nodes: &[NodeId], ids: &Ids) -> Vec<NodeId> {
        let targets = self.moves_from(nodes).map(|&(.., node)| node);
        let mut needs: Vec<NodeId> = targets.filter(|node| self.is_unbought(*node, ids)).collect();
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    /// Has the walk remove these nodes in one step, which buys what they need and whatever else of the fleet the
    /// minimums call for.
    pub fn step<'a>(
        &self,
        ground: &Ground<'a>,
        (walk, ids): (&mut Walk<'a>, &mut Ids),
        nodes: &[NodeId],
    ) -> Result<(), Blocker> {
        let needs = self.needs(nodes, ids);
        self.step_buying(ground, (walk, ids), nodes, needs, &[])
    }

    /// As [`Self::step`], buying at least the given nodes of the fleet and `extra` machines beside them.
    pub fn step_buying<'a>(
        &self,
        ground: &Ground<'a>,
        (walk, ids): (&mut Walk<'a>, &mut Ids),
        nodes: &[NodeId],
        mut needs: Vec<NodeId>,
        extra: &[MachineId],
    ) -> Result<(), Blocker> {
        let machines = |needs: &[NodeId]| -> Vec<MachineId> {
            needs.iter().map(|&node| self.machine(node)).chain(extra.iter().copied()).collect()
        };
        let breaches =
            |needs: &[NodeId]| walk.census.after(ground, nodes, &machines(needs)).breaches(ground, &walk.census).len();
        while breaches(&needs) > 0 {
            let spare = self.fleet.keys().copied().filter(|node| !ids.contains_key(node) && !needs.contains(node));
            let is_of_their_pool = |node: NodeId| {
                nodes.iter().any(|&old| ground.market.membership(self.machine(node)).0 == Some(ground.pool(old)))
            };
            let reluctance = |&node: &NodeId| (!is_of_their_pool(node), ground.price(self.machine(node)), node);
            let Some(node) = spare.min_by_key(reluctance) else { break };
            needs.push(node);
        }

        let bought: Ids = needs.iter().copied().zip(walk.snapshot.next_node()..).collect();
        let mut moves: Vec<_> = self.moves_from(nodes).copied().collect();
        moves.sort_unstable();
        let renumbered = |(_, pod, node)| (pod, *bought.get(&node).or(ids.get(&node)).unwrap_or(&node));
        let moves = moves.into_iter().map(renumbered).collect();
        walk.take(ground, Stage { removed: nodes.to_vec(), bought: machines(&needs), moves })?;
        ids.extend(bought);
        Ok(())
    }

    fn is_unbought(&self, node: NodeId, ids: &Ids) -> bool {
        self.fleet.contains_key(&node) && !ids.contains_key(&node)
    }

    fn moves_from<'r>(&'r self, nodes: &'r [NodeId]) -> impl Iterator<Item = &'r (usize, PodId, NodeId)> {
        nodes.iter().filter_map(|node| self.moves.get(node)).flatten()
    }
}
