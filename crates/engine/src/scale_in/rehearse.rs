//! Makes a plan hold when the scheduler, and not the plan, decides where the evicted pods go.
//!
//! Each step is played in several worlds, which differ in the order that the pods arrive in. Every node that is to go
//! has been tainted, so the pods are offered the nodes that stay. A step that leaves pods without room buys more if its
//! saving can bear that, and otherwise keeps some of its nodes. One that holds tries to buy less.

use rayon::prelude::*;

use super::ground::{Ground, add};
use super::rehouse::house;
use super::route::{Ids, Route};
use super::thrift::cheaper_fleets;
use super::trial::{Trial, placed, witness};
use super::walk::{Stage, Walk};
use super::{drain, spare_room};
use crate::index::{MachineId, PodId};
use crate::market::Market;
use crate::model::Money;
use crate::rules::resources::fit;
use crate::scheduler::Outcome;
use crate::snapshot::{NodeId, Snapshot};

/// About how many nodes the simulations of one view of the plan may look at.
const VISITS: usize = 6_000_000;
const MOST_WORLDS: usize = 12;
/// In how many worlds a cheaper fleet is tried, heat by heat.
const HEATS: [usize; 3] = [1, 3, MOST_WORLDS];
const ORDERS_PER_HEAT: usize = 1 << 24;
/// How often one step, or the whole plan, is given more room.
const MOST_TOP_UPS: usize = 3;
/// One in so many of a step's pods may have to stop over on a node that a later step removes.
const PODS_PER_STOPOVER: usize = 300;
/// With all pods evicted at once, one in so many may be left pending on average, and in the worst world.
const PODS_PER_LEFTOVER: (usize, usize) = (1_500, 650);

struct Rehearsal<'r, 'a> {
    ground: &'r Ground<'a>,
    market: Market<'a>,
    /// The first world, whose placements become the plan's.
    walk: Walk<'a>,
    others: Vec<Snapshot<'a>>,
    /// The nodes that later steps remove.
    doomed: Vec<NodeId>,
    /// What has been bought beyond the exact plan, which later steps try to buy less for.
    surplus: Money,
}

pub(super) fn rehearse<'a>(ground: &Ground<'a>, exact: &Walk<'a>) -> Walk<'a> {
    let visits = exact.moves().count() * exact.snapshot.nodes().count();
    let worlds = (VISITS / visits.max(1)).clamp(1, MOST_WORLDS);
    let (mut walk, doomed): (_, Vec<NodeId>) = (Walk::new(ground), exact.removed().collect());
    doomed.iter().for_each(|&node| walk.snapshot.seal(node));
    let (market, others) = (ground.market_unlike(exact.removed()), vec![walk.snapshot.fork(); worlds - 1]);
    let mut rehearsal = Rehearsal { ground, market, walk, others, doomed, surplus: Money::ZERO };
    // A plan that is cut short here ends with the steps that have been rehearsed.
    for stage in exact.stages.iter().take_while(|stage| stage.moves.is_empty() || !ground.monitor.should_stop()) {
        rehearsal.play(Stage { moves: Vec::new(), ..Stage::clone(stage) });
    }
    rehearsal.all_at_once()
}

impl<'a> Rehearsal<'_, 'a> {
    fn play(&mut self, mut planned: Stage) {
        let ground = self.ground;
        self.doomed.drain(..planned.removed.len());
        while !planned.removed.is_empty() {
            if let Some((stage, trial)) = self.with_less(&planned).or_else(|| self.with_enough(planned.clone()))
                && let (stage, trial) = self.cheapened(&stage).unwrap_or((stage, trial))
                && let Some(moves) = witness(&trial)
                && self.walk.take(ground, Stage { moves, ..stage.clone() }).is_ok()
            {
                self.surplus += ground.total_price(&stage.bought) - ground.total_price(&planned.bought);
                self.others = trial.worlds.into_iter().skip(1).map(|world| placed(&world)).collect();
                for world in &mut self.others {
                    stage.removed.iter().for_each(|&node| drop(world.remove_node(node)));
                }
                return;
            }
            let fewer = &planned.removed[..planned.removed.len() * 3 / 4];
            let still_pays = ground.total_price(&planned.bought) <= ground.allowed_cost(fewer);
            for node in planned.removed.split_off(if still_pays { fewer.len() } else { 0 }) {
                self.walk.snapshot.unseal(node);
                self.others.iter_mut().for_each(|world| world.unseal(node));
            }
        }
    }

    /// The stage without a node that earlier top-ups have made needless, if there is one.
    fn with_less(&self, stage: &Stage) -> Option<(Stage, Trial<'a>)> {
        let mut spare: Vec<(Money, usize)> = stage.bought.iter().map(|&it| self.ground.price(it)).zip(0..).collect();
        spare.retain(|&(price, _)| price <= self.surplus && !self.others.is_empty());
        spare.sort_unstable();
        spare.dedup_by_key(|&mut (price, _)| price);
        spare.into_iter().rev().take(3).find_map(|(_, at)| {
            let mut less = stage.clone();
            less.bought.remove(at);
            let census = self.walk.census.after(self.ground, &less.removed, &less.bought);
            let trial = census.breaches(self.ground, &self.walk.census).is_empty().then(|| self.evict(&less))?;
            self.holds(&less, &trial).then_some((less, trial))
        })
    }

    /// The stage, with the cheapest further nodes that make it hold.
    fn with_enough(&self, mut stage: Stage) -> Option<(Stage, Trial<'a>)> {
        let (ground, mut trial) = (self.ground, self.evict(&stage));
        let may_buy = stage.removed.iter().all(|&node| ground.may_replace(node));
        for _ in 0..MOST_TOP_UPS {
            if self.holds(&stage, &trial) || !may_buy {
                break;
            }
            let (fleet, affordable) = (stage.bought.clone(), ground.allowed_cost(&stage.removed));
            let mut fleets: Vec<_> =
                self.top_ups(&trial).into_iter().map(|more| [&fleet[..], &more].concat()).collect();
            fleets.extend(self.with_a_larger_node(&fleet).filter(|_| !self.others.is_empty()));
            fleets.retain(|fleet| ground.total_price(fleet) <= affordable);
            fleets.sort_by_key(|fleet| ground.total_price(fleet));
            if fleets.is_empty() {
                return None;
            }
            for fleet in fleets {
                stage.bought = fleet;
                trial = self.evict(&stage);
                if self.holds(&stage, &trial) {
                    break;
                }
            }
        }
        self.holds(&stage, &trial).then_some((stage, trial))
    }

    /// The stage with the cheapest other fleet that holds too.
    fn cheapened(&self, stage: &Stage) -> Option<(Stage, Trial<'a>)> {
        let ground = self.ground;
        if ground.is_hurried || self.others.is_empty() {
            return None;
        }
        let mut missing = ground.demand(stage.removed.iter().flat_map(|&node| &ground.loads[node].movers));
        let mut free = ground.demand([]);
        let open = self.walk.snapshot.nodes().filter(|&(node, _)| !self.walk.snapshot.is_sealed(node));
        open.for_each(|(_, host)| add(&mut free, &host.free));
        missing.iter_mut().zip(free).for_each(|(missing, free)| *missing -= free);

        let fleets = cheaper_fleets(ground, &self.market, &stage.bought, &missing);
        fleets.into_par_iter().find_map_first(|bought| {
            let other = Stage { bought, ..stage.clone() };
            let census = self.walk.census.after(ground, &other.removed, &other.bought);
            // Most fail at once. Of so many some hold by luck, so they face orders of their own first.
            let passes = |(worlds, heat): (usize, usize)| self.holds(&other, &self.evict_in(&other, worlds, heat));
            let is_sound =
                census.breaches(ground, &self.walk.census).is_empty() && HEATS.into_iter().zip(1..).all(passes);
            let trial = is_sound.then(|| self.evict(&other))?;
            self.holds(&other, &trial).then_some((other, trial))
        })
    }

    fn evict(&self, stage: &Stage) -> Trial<'a> {
        self.evict_in(stage, MOST_WORLDS, 0)
    }

    /// Plays the stage in at most so many worlds. Each heat has orders of its own.
    fn evict_in(&self, stage: &Stage, worlds: usize, heat: usize) -> Trial<'a> {
        let ground = self.ground;
        let pods: Vec<PodId> = stage.removed.iter().flat_map(|&node| &ground.loads[node].movers).copied().collect();
        let begin = |world: &Snapshot<'a>| {
            let mut world = world.fork();
            pods.iter().rev().for_each(|&pod| world.unbind(pod, ground.source(pod)));
            drain::begin(ground, &mut world, stage);
            world
        };
        let worlds = [&self.walk.snapshot].into_iter().chain(&self.others).take(worlds).map(begin).collect();
        Trial::run(worlds, pods, heat * ORDERS_PER_HEAT + self.walk.stages.len() * MOST_WORLDS)
    }

    /// Whether every pod finds room: nearly all on nodes that stay, and the rest on tainted ones.
    fn holds(&self, stage: &Stage, trial: &Trial) -> bool {
        let stop_over = |world: &(Snapshot, Outcome)| {
            let mut snapshot = placed(world);
            world.1.leftover.iter().all(|&pod| {
                let takes = |&&node: &&NodeId| {
                    snapshot.unseal(node);
                    snapshot.fits(pod, node)
                };
                self.doomed.iter().find(takes).inspect(|&&node| snapshot.bind(pod, node)).is_some()
            })
        };
        // An expendable pod needs no room, but takes any that it finds.
        let dropped = stage.removed.iter().flat_map(|&node| &self.ground.loads[node].expendable);
        let returning: Vec<PodId> = trial.pods.iter().chain(dropped).copied().collect();
        let keeps_spare_room =
            |((world, _), seed): (&(Snapshot, _), u64)| spare_room::survives(self.ground, world, &returning, seed);
        trial.leaves_at_most_one_in(PODS_PER_STOPOVER)
            && trial.worlds.iter().filter(|(_, outcome)| !outcome.leftover.is_empty()).all(stop_over)
            && trial.worlds.iter().zip(0..).all(keeps_spare_room)
    }

    /// Nodes for the pods that the worst world left, in rising sizes, since other pods will take their share of them.
    fn top_ups(&self, trial: &Trial) -> Vec<Vec<MachineId>> {
        let housing = house(self.ground, Some(&self.market), placed(trial.worst()), trial.worst().1.leftover.clone());
        let sized = |factor: f64| housing.machines().iter().map(|&it| self.larger(it, factor).unwrap_or(it)).collect();
        // A plan that can afford only one world cannot afford many tries either.
        let factors = if self.others.is_empty() { &[3.8][..] } else { &[1.0, 1.9, 3.8] };
        let mut choices: Vec<Vec<MachineId>> = factors.iter().copied().map(sized).collect();
        choices.retain(|machines| housing.homeless.is_empty() && !machines.is_empty());
        choices.dedup();
        choices
    }

    /// The fleet with its dearest node that can grow a size larger. A late, large pod needs the spare room in one piece.
    fn with_a_larger_node(&self, fleet: &[MachineId]) -> Option<Vec<MachineId>> {
        let growth = (0..fleet.len()).filter_map(|at| Some((at, self.larger(fleet[at], 1.25)?)));
        let (at, larger) = growth.max_by_key(|&(at, _)| self.ground.price(fleet[at]))?;
        Some([&fleet[..at], &[larger], &fleet[at + 1..]].concat())
    }

    /// The cheapest machine like this one with so many times its CPU and memory.
    fn larger(&self, machine: MachineId, factor: f64) -> Option<MachineId> {
        let own = self.market.offers.iter().find(|offer| offer.machine == machine)?;
        let mut wanted = own.room.clone();
        wanted[..2].iter_mut().for_each(|amount| *amount = (*amount as f64 * factor) as i64);
        let mut family = self.market.offers.iter().filter(|offer| (offer.class, offer.tier) == (own.class, own.tier));
        family.find(|offer| fit(&wanted, offer.room)).map(|offer| offer.machine)
    }

    /// The plan with enough room for all its pods to be evicted at once, as when its steps overlap.
    fn all_at_once(&self) -> Walk<'a> {
        let (ground, mut walk, mut top_ups) = (self.ground, self.walk.clone(), 0..MOST_TOP_UPS);
        let evict_all = |walk: &Walk<'a>| {
            let mut world = walk.snapshot.fork();
            walk.moves().for_each(|(pod, node)| world.unbind(pod, node));
            let pods = walk.moves().map(|(pod, _)| pod).collect();
            Trial::run(vec![world; self.others.len() + 1], pods, usize::MAX / 2)
        };
        let holds = |trial: &Trial| {
            (self.others.is_empty() || trial.leaves_at_most_one_in(PODS_PER_LEFTOVER.0))
                && trial.worst().1.leftover.len() * PODS_PER_LEFTOVER.1 <= trial.pods.len()
        };
        if walk.stages.len() <= 1 || ground.monitor.should_stop() {
            return walk;
        }
        let mut trial = evict_all(&walk);
        while walk.stages.len() > 1 && !holds(&trial) {
            let choices = if top_ups.next().is_some() { self.top_ups(&trial) } else { Vec::new() };
            let before = walk.clone();
            let mut larger = choices.iter().filter_map(|more| with_more(ground, &before, more)).peekable();
            let shorter = larger.peek().is_none().then(|| before.shortened(ground));
            for next in larger.chain(shorter) {
                (trial, walk) = (evict_all(&next), next);
                if holds(&trial) {
                    break;
                }
            }
        }
        walk
    }
}

/// The walk with the machines bought too, each by the last replacement that can afford it.
fn with_more<'a>(ground: &Ground<'a>, walk: &Walk<'a>, machines: &[MachineId]) -> Option<Walk<'a>> {
    let mut next_node = ground.first_replacement();
    let mut purchases = Vec::new();
    for stage in &walk.stages {
        let can_spend = ground.allowed_cost(&stage.replaced(ground, next_node)) - ground.total_price(&stage.bought);
        purchases.push((next_node..next_node + stage.bought.len(), Vec::new(), can_spend));
        next_node += stage.bought.len();
    }
    for &machine in machines {
        let price = ground.price(machine);
        let (_, extra, can_spend) = purchases.iter_mut().rfind(|(own, _, spare)| !own.is_empty() && price <= *spare)?;
        extra.push(machine);
        *can_spend = *can_spend - price;
    }
    let (route, mut larger, mut ids) = (Route::of(ground, walk), Walk::new(ground), Ids::default());
    for (stage, (own, extra, _)) in walk.stages.iter().zip(purchases) {
        route.step_buying(ground, (&mut larger, &mut ids), &stage.removed, own.collect(), &extra).ok()?;
    }
    Some(larger)
}
