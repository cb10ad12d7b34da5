//! Finds room for the pods of some nodes, with the optimiser that scale-out uses.

use super::ground::{Ground, add};
use super::shortlist::shortlist;
use crate::draft::Draft;
use crate::index::{Amounts, ClassId, MachineId, PODS_DIMENSION, PodId};
use crate::market::Market;
use crate::model::Money;
use crate::options::Placement;
use crate::rules::resources::fit;
use crate::scale_out::room;
use crate::scale_out::search::rough;
use crate::snapshot::{NodeId, Snapshot};

/// From this many pods on, a shortlist of types serves about as well as the whole market.
const MANY_PODS: usize = 40;

pub(super) struct Housing {
    /// Their ids follow those of the snapshot that was planned on.
    pub bought: Vec<(NodeId, MachineId)>,
    pub placed: Vec<(PodId, NodeId)>,
    pub homeless: Vec<PodId>,
}

impl From<Draft<'_>> for Housing {
    fn from(draft: Draft) -> Self {
        Self { bought: draft.new_nodes().collect(), placed: draft.placed, homeless: draft.waiting }
    }
}

impl Housing {
    pub fn machines(&self) -> Vec<MachineId> {
        self.bought.iter().map(|&(_, machine)| machine).collect()
    }
}

/// The pods that would need another node if this one, old or new, were not there.
pub(super) fn movers(ground: &Ground, snapshot: &Snapshot, node: NodeId) -> Vec<PodId> {
    let is_mover = |&pod: &PodId| {
        let pod = ground.index.input.cluster.pods.get(pod);
        pod.is_some_and(|pod| super::is_evicted(pod) && !pod.is_expendable())
    };
    snapshot.host(node).pods.iter().copied().filter(is_mover).collect()
}

/// Empties the nodes. Those of the cluster are cordoned, and those that the plan bought are taken back.
pub(super) fn vacate<'a>(ground: &Ground, snapshot: &Snapshot<'a>, nodes: &[NodeId]) -> (Snapshot<'a>, Vec<PodId>) {
    let (mut base, mut pods) = (snapshot.fork(), Vec::new());
    for &node in nodes {
        let movers = movers(ground, snapshot, node);
        match ground.loads.get(node) {
            Some(load) => {
                movers.iter().chain(&load.expendable).rev().for_each(|&pod| base.unbind(pod, node));
                base.cordon(node);
            }
            None => drop(base.remove_node(node)),
        }
        pods.extend(movers);
    }
    (base, pods)
}

/// Without a market, only the room that there is is used.
pub(super) fn house(ground: &Ground, market: Option<&Market>, base: Snapshot, pods: Vec<PodId>) -> Housing {
    let Some(market) = market else {
        let mut draft = Draft::new(ground.market, base, pods);
        room::fill(&mut draft);
        return Housing::from(draft);
    };
    let run = |market: &Market| Housing::from(rough(&Draft::new(market, base.fork(), pods.clone()), ground.monitor));
    let is_unsteered = ground.options.placement == Placement::Scheduler;
    if pods.len() >= MANY_PODS && (is_unsteered || ground.is_hurried) {
        let housing = run(&shortlist(ground, market, &pods));
        if housing.homeless.is_empty() {
            return housing;
        }
    }
    run(market)
}

/// The room on a snapshot's nodes, for bounds that spare most calls to the optimiser.
pub(super) struct Vacancies {
    /// The roomiest first.
    nodes: Vec<(NodeId, ClassId, Amounts)>,
    total: Amounts,
}

/// What can be said about rehousing some pods without trying.
pub(super) struct Prospect {
    /// A pod that is too large for all other nodes, or that they do not admit.
    pub homeless: Option<PodId>,
    /// No purchase for them costs less.
    pub least_cost: Money,
}

impl Vacancies {
    pub fn new(ground: &Ground, snapshot: &Snapshot) -> Self {
        let open = snapshot
            .nodes()
            .filter(|(_, host)| host.free[PODS_DIMENSION] > 0 && ground.index.class(host.machine).usable);
        let mut nodes: Vec<_> =
            open.map(|(node, host)| (node, snapshot.machine(node).class, host.free.clone())).collect();
        nodes.sort_by_key(|(.., free)| std::cmp::Reverse(free[0]));
        let mut total = ground.demand([]);
        nodes.iter().for_each(|(.., free)| add(&mut total, free));
        Self { nodes, total }
    }

    /// The roomiest node but this one.
    pub fn roomiest_beside(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.iter().map(|&(other, ..)| other).find(|&other| other != node)
    }

    /// For `pods`, which leave `nodes` of `snapshot`.
    pub fn prospect(&self, ground: &Ground, snapshot: &Snapshot, nodes: &[NodeId], pods: &[PodId]) -> Prospect {
        let index = ground.index;
        let has_no_room = |&pod: &PodId| {
            let (requests, admitted) = (&index.group(pod).requests, index.admitted(index.profile(pod)));
            let mut roomy = self.nodes.iter().take_while(|(.., free)| fit(&requests[..1], &free[..1]));
            !roomy.any(|(node, class, free)| fit(requests, free) && admitted.contains(*class) && !nodes.contains(node))
        };
        let homeless: Vec<PodId> = pods.iter().copied().filter(has_no_room).collect();

        let mut excess = ground.demand(pods);
        for host in nodes.iter().map(|&node| snapshot.host(node)) {
            if host.free[PODS_DIMENSION] > 0 && index.class(host.machine).usable {
                add(&mut excess, &host.free);
            }
        }
        excess.iter_mut().zip(&self.total).for_each(|(excess, free)| *excess = excess.saturating_sub(*free));
        let largest = homeless.iter().copied().max_by_key(|&pod| &index.group(pod).requests);
        let one_node = largest.map_or(Some(Money::ZERO), |pod| {
            ground.market.offers.iter().filter(|offer| ground.market.suits(offer, pod)).map(|offer| offer.cost).min()
        });
        let by_size = ground.rates.floor(&excess).max(ground.rates.floor(&ground.demand(&homeless))) * (1.0 - 1e-9);
        Prospect { homeless: largest, least_cost: Money(by_size as i64).max(one_node.unwrap_or(Money(i64::MAX))) }
    }
}
