//! Tries the nodes that are left one at a time, which also finds out why each stays.

use super::ground::Ground;
use super::rehouse::{Vacancies, house, vacate};
use super::route::{Ids, Route};
use super::sweep::SEARCH_WORK;
use super::walk::Walk;
use crate::index::PodId;
use crate::market::Market;
use crate::refusal::Obstacle;
use crate::removal::Blocker;
use crate::snapshot::NodeId;

/// How many nodes may be looked at, over all tries.
const WORK: usize = 1_500_000;
/// What the optimiser's work on each pod is worth, in nodes looked at.
const WORK_PER_POD: usize = 1_500;

/// In a hurry, a replacement is sought only for a node that costs this many times the least that its pods could.
const HURRIED_OVERHEAD: f64 = 1.25;

pub(super) struct Gleaner {
    vacancies: Vacancies,
    work: usize,
}

impl Gleaner {
    pub fn new(ground: &Ground, walk: &Walk) -> Self {
        Self { vacancies: Vacancies::new(ground, &walk.snapshot), work: 0 }
    }

    /// Removes whichever of the nodes can go alone, in order, until a round removes none.
    pub fn glean<'a>(ground: &Ground<'a>, walk: &mut Walk<'a>, nodes: &[NodeId]) {
        let mut gleaner = Self::new(ground, walk);
        loop {
            let steps = walk.stages.len();
            for &node in nodes {
                if walk.snapshot.contains(node) && gleaner.work < WORK && gleaner.remove(ground, walk, node).is_ok() {
                    gleaner.vacancies = Vacancies::new(ground, &walk.snapshot);
                }
            }
            if walk.stages.len() == steps {
                return;
            }
        }
    }

    /// Has the walk drain or replace a candidate in a step of its own, or says why it cannot.
    pub fn remove<'a>(&mut self, ground: &Ground<'a>, walk: &mut Walk<'a>, node: NodeId) -> Result<(), Blocker> {
        let movers = &ground.loads[node].movers;
        if walk.receivers.contains(node) {
            let is_guest = |&&pod: &&PodId| ground.origin(pod).is_some_and(|origin| origin != node);
            let pods = walk.snapshot.host(node).pods.iter().filter(is_guest).count() as u32;
            return Err(Blocker::Receives { pods });
        }
        if walk.has_bought_like(ground, node) {
            return Err(Blocker::LikeIsBought);
        }
        let prospect = self.vacancies.prospect(ground, &walk.snapshot, &[node], movers);
        let is_promising =
            || ground.rates.floor(&ground.demand(movers)) * HURRIED_OVERHEAD < ground.price(node).0 as f64;
        let could_buy = ground.may_replace(node)
            && prospect.least_cost < ground.price(node)
            && (!ground.is_hurried || is_promising());
        let is_at_minimum = walk.census.after(ground, &[node], &[]).breaches(ground, &walk.census).into_iter().next();
        let mut setback = match (is_at_minimum, prospect.homeless) {
            (Some(minimum), _) => minimum,
            (None, Some(pod)) => self.no_room(ground, walk, node, pod),
            (None, None) if self.work >= WORK || ground.monitor.should_stop() => Blocker::NothingCheaper,
            (None, None) => match self.attempt(ground, walk, node, false) {
                Ok(()) => return Ok(()),
                Err(setback) => setback,
            },
        };
        if could_buy && self.work < WORK && !ground.monitor.should_stop() {
            match self.attempt(ground, walk, node, true) {
                Ok(()) => return Ok(()),
                Err(Blocker::SmallSaving { cost }) if cost >= ground.price(node) => {}
                Err(Blocker::NoRoom { .. } | Blocker::NothingCheaper) => {}
                Err(other) => setback = other,
            }
        }
        Err(setback)
    }

    fn attempt<'a>(
        &mut self,
        ground: &Ground<'a>,
        walk: &mut Walk<'a>,
        node: NodeId,
        buys: bool,
    ) -> Result<(), Blocker> {
        self.work += walk.snapshot.next_node()
            + if buys { SEARCH_WORK + WORK_PER_POD * ground.loads[node].movers.len() } else { 0 };
        let market = buys.then(|| ground.market_unlike(walk.removed_kinds.iter().copied().chain([node])));
        let (base, pods) = vacate(ground, &walk.snapshot, &[node]);
        let housing = house(ground, market.as_ref(), base, pods);
        if let Some(&pod) = housing.homeless.first() {
            let maximum = market.and_then(|market| maximum_in_the_way(ground, &market, walk, node, pod));
            return Err(maximum.unwrap_or_else(|| self.no_room(ground, walk, node, pod)));
        }
        Route::new(ground, housing.bought, housing.placed).step(ground, (walk, &mut Ids::default()), &[node])
    }

    fn no_room(&self, ground: &Ground, walk: &Walk, node: NodeId, pod: PodId) -> Blocker {
        let mut snapshot = walk.snapshot.fork();
        snapshot.unbind(pod, ground.source(pod));
        snapshot.cordon(node);
        let roomiest = self.vacancies.roomiest_beside(node);
        Blocker::NoRoom { pod, refusal: roomiest.and_then(|other| snapshot.check(pod, other).err()) }
    }
}

/// The maximum that forbids the cheapest node for the pod, if that node is cheaper than its own.
fn maximum_in_the_way(ground: &Ground, market: &Market, walk: &Walk, node: NodeId, pod: PodId) -> Option<Blocker> {
    let offer = market.offers.iter().find(|offer| market.suits(offer, pod) && offer.cost < ground.price(node))?;
    let allowance = market.allowance(walk.snapshot.nodes().map(|(_, host)| host.machine));
    match market.obstacle(offer.machine, &allowance)? {
        Obstacle::Limit { maximum, .. } => Some(Blocker::Maximum(maximum)),
        _ => None,
    }
}
