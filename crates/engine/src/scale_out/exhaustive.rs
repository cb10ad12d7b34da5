//! For a handful of pods: branch and bound over every placement, under the real rules.
//!
//! The packer decides domains, bundles and packing one after another, and on tiny inputs one unlucky choice
//! is a large share of the cost.

use indexmap::IndexMap;

use super::{minimums, room};
use crate::amounts::{Amounts, fit};
use crate::draft::Draft;
use crate::index::ClassId;
use crate::market::Offer;
use crate::model::{Money, NodeId, PodId};
use crate::rules::Rules;
use crate::snapshot::{Site, Snapshot};
use crate::work::Work;

/// What one branch costs.
pub(super) const BRANCH_STEPS: u64 = 400;

/// A new node whose machine is left open: it is always the cheapest of its class that holds its pods.
#[derive(Clone)]
struct Opened<'a> {
    node: NodeId,
    family: usize,
    load: Amounts,
    offer: &'a Offer<'a>,
}

struct Tree<'t, 'a> {
    start: &'t Draft<'a>,
    /// The offers of each class, by rising price.
    families: Vec<Vec<&'a Offer<'a>>>,
    nodes: Vec<NodeId>,
    placed: Vec<(PodId, NodeId)>,
    to_beat: Money,
    best: Option<Draft<'a>>,
    branches: u64,
}

/// A draft that places the pods of `plan` for less, from the one priority group that `plan` buys from.
///
/// `start` carries the spread policy.
pub(super) fn cheaper<'a>(start: &Draft<'a>, plan: &Draft<'a>, steps: u64, work: &Work) -> Option<Draft<'a>> {
    let mut tiers = plan.bought.iter().filter_map(|&machine| start.market.offer(machine)).map(|offer| offer.tier);
    let tier = tiers.next().filter(|&first| tiers.all(|tier| tier == first))?;
    let mut families = IndexMap::<ClassId, Vec<&Offer>>::new();
    start
        .affordable()
        .filter(|offer| offer.tier == tier)
        .for_each(|offer| families.entry(offer.class).or_default().push(offer));

    let mut assigned = start.clone();
    room::place_nominated(&mut assigned);
    let pods: Vec<PodId> = assigned.waiting.iter().copied().filter(|pod| !plan.waiting.contains(pod)).collect();
    let mut tree = Tree {
        start,
        families: families.into_values().collect(),
        nodes: room::roomy_nodes(start),
        placed: assigned.placed,
        to_beat: plan.cost(),
        best: None,
        branches: steps / BRANCH_STEPS,
    };
    tree.descend(&assigned.snapshot, &[], &pods);
    work.spend((steps - tree.branches * BRANCH_STEPS) as usize);
    tree.best
}

impl<'a> Tree<'_, 'a> {
    fn descend(&mut self, snapshot: &Snapshot<'a>, opened: &[Opened<'a>], pods: &[PodId]) {
        if self.branches == 0 || opened.iter().map(|new| new.offer.cost).sum::<Money>() >= self.to_beat {
            return;
        }
        self.branches -= 1;
        if pods.is_empty() {
            return self.record(opened);
        }
        let index = snapshot.index();
        let order_matters = pods.iter().any(|&pod| index.profile(pod).can_be_unblocked());
        for at in 0..if order_matters { pods.len() } else { 1 } {
            let is_like_last = at > 0 && index.group_id(pods[at]) == index.group_id(pods[at - 1]);
            if !is_like_last {
                self.try_everywhere(snapshot, opened, pods[at], &[&pods[..at], &pods[at + 1..]].concat());
            }
        }
    }

    fn try_everywhere(&mut self, snapshot: &Snapshot<'a>, opened: &[Opened<'a>], pod: PodId, rest: &[PodId]) {
        let index = snapshot.index();
        let (requests, admitted) = (&index.group(pod).requests, index.admitted(index.profile(pod)));
        for at in 0..self.nodes.len() {
            let node = self.nodes[at];
            if self.branches > 0 && self.start.may_use(pod, node) && snapshot.fits(pod, node) {
                self.place(snapshot.fork(), opened, (pod, node), rest);
            }
        }
        for (at, new) in opened.iter().enumerate().filter(|(_, new)| admitted.contains(new.offer.class)) {
            let load: Amounts = new.load.iter().zip(requests).map(|(load, amount)| load + amount).collect();
            if let Some(offer) =
                self.cheapest(new.family, &load).filter(|_| snapshot.passes_pod_rules(pod, Site::Node(new.node)))
            {
                let mut opened = opened.to_vec();
                opened[at] = Opened { load, offer, ..*new };
                self.place(snapshot.fork(), &opened, (pod, new.node), rest);
            }
        }
        for family in 0..self.families.len() {
            let Some(offer) = self.cheapest(family, requests).filter(|offer| admitted.contains(offer.class)) else {
                continue;
            };
            if self.branches > 0 && snapshot.passes_pod_rules(pod, Site::Fresh(offer.machine)) {
                let mut fork = snapshot.fork();
                let node = fork.add_node(offer.machine);
                self.place(
                    fork,
                    &[opened, &[Opened { node, family, load: requests.clone(), offer }]].concat(),
                    (pod, node),
                    rest,
                );
            }
        }
    }

    fn cheapest(&self, family: usize, load: &[i64]) -> Option<&'a Offer<'a>> {
        self.families[family]
            .iter()
            .copied()
            .take_while(|offer| offer.cost < self.to_beat)
            .find(|offer| fit(load, offer.room))
    }

    fn place(&mut self, mut fork: Snapshot<'a>, opened: &[Opened<'a>], (pod, node): (PodId, NodeId), rest: &[PodId]) {
        fork.bind(pod, node);
        self.placed.push((pod, node));
        self.descend(&fork, opened, rest);
        self.placed.pop();
    }

    /// Keeps a placement if it is within the maximums and still schedules with all its nodes there from the start.
    fn record(&mut self, opened: &[Opened<'a>]) {
        let mut draft = self.start.restarted();
        for new in opened {
            if !draft.allowance.covers(&new.offer.uses) {
                return;
            }
            draft.buy(new.offer.machine);
        }
        minimums::buy(&mut draft);
        draft.place_all(self.placed.clone());
        if draft.placed.len() == self.placed.len() && draft.cost() < self.to_beat {
            self.to_beat = draft.cost();
            self.best = Some(draft);
        }
    }
}
