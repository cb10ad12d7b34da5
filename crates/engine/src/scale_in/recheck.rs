//! A second look at one step, for whoever carries it out in a cluster that goes on changing.

use super::blockers::{is_evicted, of_pod};
use super::budgets::Budgets;
use super::ground::Ground;
use super::rehearse::rehearse;
use super::walk::{Stage, Walk};
use super::{drain, spare_room};
use crate::draft::Draft;
use crate::groups;
use crate::index::{Index, PodId};
use crate::market::Market;
use crate::model::{DRAINING_TAINT, Input};
use crate::options::{Monitor, Options, Placement};
use crate::removal::Blocker;
use crate::rules::node::CORDON_TAINT;
use crate::scale_out::{self, room};
use crate::snapshot::NodeId;

/// Whether these nodes can still go, with nothing more bought. They may be cordoned already.
///
/// `planned` are the step's moves, as far as their pods and nodes are still there. Returns the pods to evict, in order.
pub fn recheck(
    input: &Input,
    options: &Options,
    nodes: &[NodeId],
    planned: &[(PodId, NodeId)],
) -> Result<Vec<PodId>, Blocker> {
    let monitor = Monitor::default();
    let input = &*groups::without_misfits(input, || with_cordons(input, nodes, false), &monitor);
    let closed = with_cordons(input, nodes, true);
    let index = Index::new(&closed, is_evicted);
    let market = Market::new(&index).narrowed(|_| false);
    let (mut seating, mut start) = scale_out::seat_only(&market, &monitor);
    if seating.assignments.len() < input.cluster.pods.iter().filter(|pod| pod.asks_for_node()).count() {
        let open = with_cordons(input, nodes, false);
        let index = Index::new(&open, |_| false);
        let market = Market::new(&index).narrowed(|_| false);
        let seated = scale_out::seat_only(&market, &monitor).0.assignments;
        if seated.len() > seating.assignments.len() {
            let is_left_out = |&pod: &PodId| seating.assignments.iter().all(|kept| kept.pod != pod);
            return Err(Blocker::Awaited {
                pods: seated.iter().map(|it| it.pod).find(is_left_out).into_iter().collect(),
            });
        }
    }

    spare_room::gather(&mut seating, &mut start);
    let ground = Ground::new(&market, (&seating, start), options, &monitor);
    if let Some(blocker) = nodes.iter().find_map(|&node| ground.blockers[node].first()) {
        return Err(blocker.clone());
    }
    let (stage, is_as_planned) = restage(&ground, nodes, planned)?;
    let mut walk = Walk::new(&ground);
    walk.take(&ground, stage)?;
    if !is_as_planned && options.placement == Placement::Scheduler {
        walk = Some(rehearse(&ground, &walk))
            .filter(|it| it.removed().count() == nodes.len())
            .ok_or(Blocker::NeedsSteering)?;
    }
    walk.arrivals(&ground).map_err(|refused| Blocker::RuleBreaks { pod: refused[0].0, refusal: None })?;
    let expendable = nodes.iter().flat_map(|&node| &ground.loads[node].expendable).copied();
    Ok(expendable.chain(walk.moves().map(|(pod, _)| pod)).collect())
}

/// The input with the nodes as plain candidates, open or closed to pods.
fn with_cordons(input: &Input, nodes: &[NodeId], is_cordoned: bool) -> Input {
    let mut input = input.clone();
    for &node in nodes {
        let node = &mut input.cluster.nodes[node];
        node.taints.retain(|taint| ![DRAINING_TAINT, CORDON_TAINT].contains(&&*taint.key));
        node.unschedulable = is_cordoned;
    }
    input
}

/// Finds room for the nodes' pods, and says whether all of it is where it was planned.
fn restage(ground: &Ground, nodes: &[NodeId], planned: &[(PodId, NodeId)]) -> Result<(Stage, bool), Blocker> {
    let mut stage = Stage { removed: nodes.to_vec(), ..Stage::default() };
    let mut base = ground.start.fork();
    drain::begin(ground, &mut base, &stage);
    let movers: Vec<PodId> = nodes.iter().flat_map(|&node| &ground.loads[node].movers).copied().collect();
    movers.iter().for_each(|&pod| base.unbind(pod, ground.source(pod)));

    let is_mover = |pod: PodId| {
        ground.origin(pod).is_some_and(|node| ground.loads[node].movers.contains(&pod) && nodes.contains(&node))
    };
    let mut draft = Draft::new(ground.market, base, movers);
    draft.place_all(planned.iter().copied().filter(|&(pod, _)| is_mover(pod)).collect());
    let is_as_planned = draft.waiting.is_empty();
    room::fill(&mut draft);
    if let Some(&pod) = draft.waiting.first() {
        return Err(Blocker::NoRoom { pod, refusal: None });
    }
    stage.moves = draft.placed;
    Ok((stage, is_as_planned))
}

/// What forbids or limits evictions in a cluster. It is cheap enough to ask before each.
pub struct Evictions<'a> {
    input: &'a Input,
    budgets: Budgets<'a>,
}

impl<'a> Evictions<'a> {
    pub fn new(input: &'a Input) -> Self {
        Self { input, budgets: Budgets::new(&input.cluster) }
    }

    /// Why the pod's node must stay, even if the disruption budgets refill.
    pub fn veto(&self, pod: PodId) -> Option<Blocker> {
        of_pod(self.input, &self.budgets, pod).into_iter().flatten().find(|it| !matches!(it, Blocker::Budget { .. }))
    }

    /// The budget that evicting the pod counts against, if any, or why the eviction would be refused now.
    pub fn charge(&self, pod: PodId) -> Result<Option<usize>, Blocker> {
        self.budgets.charge(pod)
    }

    pub fn allowed(&self, budget: usize) -> u32 {
        self.budgets.allowed(budget)
    }
}
