//! Makes a plan hold when the scheduler, and not the plan, decides where the evicted pods go.
//!
//! Each step is played in several worlds, which differ in the order that the pods arrive in. Every node that is to go
//! has been tainted, so the pods are offered only nodes that stay. A step that leaves a pod pending buys more room if
//! its saving can bear that, and otherwise keeps some of its nodes.

use rayon::prelude::*;

use super::drain;
use super::ground::Ground;
use super::rehouse::house;
use super::route::{Ids, Route};
use super::walk::{Stage, Walk};
use crate::index::{MachineId, PodId};
use crate::market::Market;
use crate::rules::resources::fit;
use crate::scheduler::{Outcome, simulate};
use crate::snapshot::{NodeId, Snapshot};

/// About how many nodes the simulations of one view of the plan may look at.
const VISITS: usize = 8_000_000;
const MOST_WORLDS: usize = 12;
/// How often one step, or the whole plan, is given more room.
const MOST_TOP_UPS: u32 = 6;
/// Of so many pods that are evicted all at once, one may be left pending. No step may leave any.
const PODS_PER_LEFTOVER: usize = 2_500;

struct Rehearsal<'r, 'a> {
    ground: &'r Ground<'a>,
    market: Market<'a>,
    /// The first world, whose placements become the plan's.
    walk: Walk<'a>,
    others: Vec<Snapshot<'a>>,
}

pub(super) fn rehearse<'a>(ground: &Ground<'a>, exact: &Walk<'a>) -> Walk<'a> {
    let visits = exact.moves().count() * exact.snapshot.nodes().count();
    let worlds = (VISITS / visits.max(1)).clamp(1, if ground.options.brisk { 3 } else { MOST_WORLDS });
    let mut walk = Walk::new(ground);
    exact.removed().for_each(|node| walk.snapshot.seal(node));
    let others = vec![walk.snapshot.fork(); worlds - 1];
    let mut rehearsal = Rehearsal { ground, market: ground.market_unlike(exact.removed()), walk, others };
    for stage in &exact.stages {
        rehearsal.play(Stage { moves: Vec::new(), ..Stage::clone(stage) });
    }
    rehearsal.all_at_once(worlds as u64)
}

impl<'a> Rehearsal<'_, 'a> {
    fn play(&mut self, mut stage: Stage) {
        let (ground, planned) = (self.ground, stage.bought.len());
        let mut top_ups = 0;
        while !stage.removed.is_empty() {
            let mut worlds: Vec<_> =
                [&self.walk.snapshot].into_iter().chain(&self.others).map(Snapshot::fork).collect();
            let outcomes: Vec<Outcome> =
                worlds.par_iter_mut().enumerate().map(|(seed, world)| self.evict(world, &stage, seed as u64)).collect();
            let worst = (0..worlds.len()).max_by_key(|&world| outcomes[world].leftover.len()).unwrap_or(0);
            if outcomes[worst].leftover.is_empty() {
                if self.walk.take(ground, Stage { moves: outcomes[0].placed.clone(), ..stage.clone() }).is_ok() {
                    self.others = worlds.into_iter().zip(&outcomes).skip(1).map(|it| conclude(it, &stage)).collect();
                    return;
                }
            } else if top_ups < MOST_TOP_UPS && stage.removed.iter().all(|&node| ground.may_replace(node)) {
                let more = self.room_for(&worlds[worst], &outcomes[worst], top_ups);
                let cost = ground.total_price(&stage.bought) + ground.total_price(&more);
                if !more.is_empty() && cost <= ground.allowed_cost(&stage.removed) {
                    stage.bought.extend(more);
                    top_ups += 1;
                    continue;
                }
            }
            for node in stage.removed.split_off(stage.removed.len() * 3 / 4) {
                self.walk.snapshot.unseal(node);
                self.others.iter_mut().for_each(|world| world.unseal(node));
            }
            stage.bought.truncate(planned);
            top_ups = 0;
        }
    }

    /// Starts the stage's drain in a world, and says where the scheduler would put the pods.
    fn evict(&self, world: &mut Snapshot, stage: &Stage, seed: u64) -> Outcome {
        drain::begin(self.ground, world, stage);
        let pods: Vec<PodId> =
            stage.removed.iter().flat_map(|&node| &self.ground.loads[node].movers).copied().collect();
        pods.iter().rev().for_each(|&pod| world.unbind(pod, self.ground.source(pod)));
        if pods.is_empty() { Outcome::default() } else { simulate(world, &pods, seed, |_, _| true) }
    }

    /// Nodes for the pods that an outcome left, larger each time, since other pods will take their share of them.
    fn room_for(&self, world: &Snapshot, outcome: &Outcome, attempt: u32) -> Vec<MachineId> {
        let (index, mut world) = (self.ground.index, world.fork());
        outcome.placed.iter().for_each(|&(pod, node)| world.bind(pod, node));
        let housing = house(self.ground, Some(&self.market), world, outcome.leftover.clone());
        let enlarged = |machine: MachineId| {
            let own = self.market.offers.iter().find(|offer| offer.machine == machine)?;
            let family = || self.market.offers.iter().filter(|it| (it.class, it.tier) == (own.class, own.tier));
            (1..=attempt.min(3)).rev().find_map(|doublings| {
                let mut wanted = index.offering(machine).room.clone();
                wanted[..2].iter_mut().for_each(|amount| *amount = amount.saturating_mul(1 << doublings));
                family().find(|offer| fit(&wanted, offer.room)).map(|offer| offer.machine)
            })
        };
        let machines = housing.machines().into_iter().map(|machine| enlarged(machine).unwrap_or(machine));
        if housing.homeless.is_empty() { machines.collect() } else { Vec::new() }
    }

    /// The plan with enough room for all its pods to be evicted at once, as when its steps overlap.
    fn all_at_once(self, worlds: u64) -> Walk<'a> {
        let (ground, mut walk, mut top_ups) = (self.ground, self.walk.clone(), 0);
        while walk.stages.len() > 1 {
            let (mut world, pods): (_, Vec<PodId>) = (walk.snapshot.fork(), walk.moves().map(|(pod, _)| pod).collect());
            walk.moves().for_each(|(pod, node)| world.unbind(pod, node));
            let outcomes = (0..worlds).into_par_iter().map(|seed| simulate(&world, &pods, worlds + seed, |_, _| true));
            let worst = outcomes.collect::<Vec<_>>().into_iter().max_by_key(|it| it.leftover.len()).unwrap_or_default();
            if worst.leftover.len() <= pods.len() / PODS_PER_LEFTOVER {
                break;
            }
            let more = if top_ups < MOST_TOP_UPS { self.room_for(&world, &worst, top_ups + 1) } else { Vec::new() };
            top_ups += 1;
            walk = with_more(ground, &walk, &more).unwrap_or_else(|| walk.shortened(ground));
        }
        walk
    }
}

fn conclude<'a>((mut world, outcome): (Snapshot<'a>, &Outcome), stage: &Stage) -> Snapshot<'a> {
    outcome.placed.iter().for_each(|&(pod, node)| world.bind(pod, node));
    stage.removed.iter().for_each(|&node| drop(world.remove_node(node)));
    world
}

/// The walk with the machines bought too, each by the last replacement that can afford it.
fn with_more<'a>(ground: &Ground<'a>, walk: &Walk<'a>, machines: &[MachineId]) -> Option<Walk<'a>> {
    let mut first_bought = ground.first_replacement();
    let mut stages: Vec<(Stage, Vec<NodeId>)> = Vec::new();
    for stage in &walk.stages {
        stages.push((Stage::clone(stage), stage.replaced(ground, first_bought)));
        first_bought += stage.bought.len();
    }
    let route = Route::of(ground, walk);
    let mut extras = vec![Vec::new(); stages.len()];
    for &machine in machines {
        let at = stages.iter().rposition(|(stage, replaced)| {
            !stage.bought.is_empty()
                && ground.total_price(&stage.bought) + ground.price(machine) <= ground.allowed_cost(replaced)
        })?;
        stages[at].0.bought.push(machine);
        extras[at].push(machine);
    }
    let (mut larger, mut ids) = (Walk::new(ground), Ids::default());
    let mut first_bought = ground.first_replacement();
    for (stage, extra) in walk.stages.iter().zip(&extras) {
        let own: Vec<NodeId> = (first_bought..first_bought + stage.bought.len()).collect();
        route.step_buying(ground, (&mut larger, &mut ids), &stage.removed, own, extra).ok()?;
        first_bought += stage.bought.len();
    }
    (!machines.is_empty()).then_some(larger)
}
