//! Moves that choose the nodes first, and then find each pod a place on them under the real rules.
//!
//! They serve two ends. The scheduler spreads, so the tightest packing is not the one that costs least once the cluster
//! has settled. And the packer gives a host only `maxSkew` pods of a spread by hostname, although with all nodes known
//! the hosts can rise together.

mod forecast;
mod resize;

use std::sync::Arc;

pub(super) use forecast::Forecast;
use forecast::Forecaster;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use resize::Resizer;

use super::repack::{self, PLACING_STEPS, Repack, Room};
use super::{future_domains, gap, objective, room, trim};
use crate::draft::Draft;
use crate::index::{HOSTNAME_KEY, MachineId};
use crate::local_search::{Made, Neighbourhood, Objective, Patience, Scored, polish};
use crate::model::{Money, NodeId, PodId};
use crate::packing::Effort;
use crate::rules::Rules;
use crate::scheduler::simulate_until;
use crate::snapshot::FutureDomains;
use crate::tuning::{BEST_FIT_COMPARISONS, FAILURES_PER_NODE, FLEET_STAGES, MOST_STAGE_STEPS, STRANDED_PER_NODE};
use crate::work::{Budget, Work};

pub(super) fn spreads_by_host(draft: &Draft) -> bool {
    let index = draft.index();
    let mut rules = draft.waiting.iter().flat_map(|&pod| &index.profile(pod).spread);
    rules.any(|rule| index.counters[rule.counter].key == HOSTNAME_KEY)
}

/// The cheapest plan that is found for someone who follows its assignments.
pub(super) fn cheapest<'a>(plan: Draft<'a>, policy: &FutureDomains, bound: Money, effort: Effort) -> Draft<'a> {
    let mut fleets = Fleets::new(&plan, policy, None, bound, effort);
    let best = Scored { objective: objective(&plan), state: (plan, Forecast::default()) };
    polish(&mut fleets, best, &mut Budget::new(effort.steps), effort.monitor).state.0
}

/// The plan for the same pods that costs least under the scheduler, waiting included. Unless it `may_change`, the plan
/// is only rated.
pub(super) fn sturdiest<'a>(
    mut exact: Draft<'a>,
    policy: &FutureDomains,
    may_change: bool,
    effort: Effort,
) -> (Draft<'a>, Forecast) {
    let effort = Effort { steps: FLEET_STAGES * effort.steps, ..effort };
    let (forecaster, forecast) = Forecaster::new(&exact, effort);
    if !may_change || exact.bought.is_empty() || forecast.leftover == 0.0 {
        return (exact, forecast);
    }
    let unsatisfied = std::mem::take(&mut exact.waiting);
    let mut fleets = Fleets::new(&exact, policy, Some(forecaster), exact.cost(), effort);
    let best = polish(&mut fleets, scored(exact, forecast), &mut Budget::new(effort.steps), effort.monitor);
    let (mut draft, forecast) = best.state;
    draft.waiting = unsatisfied;
    (draft, forecast)
}

type Rated<'a> = (Draft<'a>, Forecast);

fn scored(draft: Draft, forecast: Forecast) -> Scored<Rated> {
    let objective = Objective { cost: draft.cost() + forecast.penalty, ..objective(&draft) };
    Scored { objective, state: (draft, forecast) }
}

enum Move {
    Buy(Vec<MachineId>),
    /// Resizes some of the nodes at random.
    Vary(u64),
    /// Adds nodes for the pods that the scheduler leaves in one arrival order.
    TopUp(u64),
}

struct Fleets<'f, 'a> {
    /// With nothing bought, and with the spread policy.
    start: Draft<'a>,
    /// Absent if the pods will be steered.
    forecaster: Option<Forecaster<'f, 'a>>,
    bound: Money,
    effort: Effort<'f>,
    resizer: Option<Resizer<'a>>,
    /// The moves to make before the random ones, the first last.
    openings: Vec<Move>,
    patience: Patience,
}

impl<'f, 'a> Fleets<'f, 'a> {
    fn new(
        plan: &Draft<'a>,
        policy: &FutureDomains,
        forecaster: Option<Forecaster<'f, 'a>>,
        bound: Money,
        effort: Effort<'f>,
    ) -> Self {
        let mut start = plan.restarted();
        start.snapshot.assume(Arc::new(future_domains::without_hosts(policy)));
        Self { start, forecaster, bound, effort, resizer: None, openings: Vec::new(), patience: Patience::default() }
    }

    fn price(&self, fleet: &[MachineId]) -> Money {
        fleet.iter().map(|&machine| self.start.index().price(machine).hourly).sum()
    }

    /// Absent if the maximums do not allow the fleet.
    fn bought(&self, fleet: &[MachineId], work: &Work) -> Option<Draft<'a>> {
        let mut draft = self.start.clone();
        work.spend(PLACING_STEPS * (fleet.len() + draft.waiting.len()));
        fleet.iter().all(|&machine| draft.try_buy(machine)).then_some(draft)
    }

    /// Places the pods in whichever way leaves the fewest waiting.
    fn filled(&self, mut draft: Draft<'a>, work: &Work) -> Option<Draft<'a>> {
        room::place_nominated(&mut draft);
        // Pods with rules go first, and the larger before the smaller; but only roughly, as a mix of shapes packs best.
        let (mut queue, mut random, mut rank) = (draft.waiting.clone(), Pcg64Mcg::seed_from_u64(0), 0.0);
        queue.sort_by_cached_key(|&pod| {
            rank += 1.0;
            (!draft.snapshot.tells_hosts_apart(pod), (rank * random.random_range(0.3..1.0f32)).to_bits())
        });
        let mut spread = draft.clone();
        let outcome = simulate_until(&draft.snapshot, &queue, None, &draft.cleared, self.effort.monitor, work)?;
        spread.place_all(outcome.placed);
        if spread.waiting.is_empty() {
            return Some(spread);
        }
        let comparisons = (draft.waiting.len() * draft.snapshot.id_count()).min(BEST_FIT_COMPARISONS);
        work.spend(PLACING_STEPS * draft.waiting.len() + 30 * comparisons);
        room::fill(&mut draft);
        Some(std::cmp::min_by_key(spread, draft, Draft::shortfall))
    }

    fn steered(&self, fleet: &[MachineId], work: &Work) -> Option<Scored<Rated<'a>>> {
        let draft = self.filled(self.bought(fleet, work)?, work)?;
        Some(scored(trim::shrink(&repack::finish(draft)), Forecast::default()))
    }

    /// Rates a fleet first, since most are not worth finding every pod a place on. One that lacks room gets more nodes.
    fn unsteered(
        &self,
        fleet: &[MachineId],
        placed: Option<Vec<(PodId, NodeId)>>,
        best: &Scored<Rated<'a>>,
        work: &Work,
    ) -> Option<Scored<Rated<'a>>> {
        let forecaster = self.forecaster.as_ref()?;
        let rate = |fleet: &[MachineId]| {
            forecaster.beating(fleet, best.objective.cost - self.price(fleet), &best.state.1, work)
        };
        let mut forecast = if placed.is_none() { Some(rate(fleet)?) } else { None };
        let mut draft = self.bought(fleet, work)?;
        match placed.or_else(|| forecast.as_mut()?.clean.take()) {
            Some(placed) => draft.place_all(placed),
            None => draft = self.filled(draft, work)?,
        }
        if !draft.waiting.is_empty() {
            let effort = Effort { steps: 0, ..self.effort };
            Repack { room: Room::BestFit, ..Repack::new(effort) }.serve(&mut draft, &mut Vec::new(), work);
            work.spend(PLACING_STEPS * draft.placed.len());
            forecast = forecast.filter(|_| draft.bought == fleet);
        }
        let draft = draft.replayed(&draft.bought.iter().copied().map(Some).collect::<Vec<_>>());
        // A fleet below the exact plan's cost gets there by ignoring a policy that the scheduler does not know.
        if !draft.waiting.is_empty() || draft.cost() < self.bound {
            return None;
        }
        let forecast = forecast.or_else(|| rate(&draft.bought))?;
        Some(scored(draft, forecast)).filter(|made| made.objective.deficit == best.objective.deficit)
    }
}

impl<'a> Neighbourhood for Fleets<'_, 'a> {
    type State = Rated<'a>;
    type Move = Move;
    type Finding = ();

    fn select(&mut self, best: &Scored<Rated<'a>>, _: Vec<()>) -> Vec<Move> {
        let (plan, is_steered) = (&best.state.0, self.forecaster.is_none());
        if self.resizer.is_none() {
            let resizer = Resizer::new(plan);
            let stranded = if is_steered { &[0.0, STRANDED_PER_NODE][..] } else { &[STRANDED_PER_NODE] };
            let mut fleets: Vec<_> =
                stranded.iter().flat_map(|&stranded| resizer.ladder(plan, best.objective.cost, stranded)).collect();
            fleets.sort_by_cached_key(|fleet| std::cmp::Reverse(self.price(fleet)));
            fleets.dedup();
            fleets.retain(|fleet| is_steered || self.price(fleet) >= self.bound);
            self.openings = fleets.into_iter().map(Move::Buy).collect();
            self.openings.insert(self.openings.len().saturating_sub(1), Move::TopUp(0));
            self.resizer = Some(resizer);
        }
        let failures = FAILURES_PER_NODE * (plan.bought.len() + self.openings.len()) as u64;
        let random = |seed| if seed % 16 == 15 && !is_steered { Move::TopUp(seed) } else { Move::Vary(seed) };
        // A move that succeeds takes about as long as six simulations. Two are made side by side, unless even one
        // would overrun the budget by half.
        let moves = |it: &Forecaster| {
            if 4 * it.steps > self.effort.steps.max(MOST_STAGE_STEPS) {
                0
            } else {
                (self.effort.steps / (6 * it.steps)).max(2)
            }
        };
        let affordable = self.forecaster.as_ref().map_or(u64::MAX, moves);
        let seeds = self.patience.seeds(&best.objective, failures).zip(0..affordable);
        seeds.map(|(seed, _)| self.openings.pop().unwrap_or(random(seed))).collect()
    }

    fn make(&self, best: &Scored<Rated<'a>>, chosen: Move, work: &Work) -> Made<Self> {
        let plan = &best.state.0;
        // A steered fleet is cut down to size afterwards, so it may start dearer.
        let prices = match self.forecaster {
            Some(_) => self.bound..best.objective.cost,
            None if plan.waiting.is_empty() => Money::ZERO..best.objective.cost + best.objective.cost,
            None => Money::ZERO..Money(i64::MAX),
        };
        let is_in_range = |fleet: &Vec<MachineId>| prices.contains(&self.price(fleet));
        let made = || {
            let (fleet, placed) = match chosen {
                Move::Buy(fleet) => (Some(fleet).filter(is_in_range)?, None),
                Move::Vary(seed) => (self.resizer.as_ref()?.variants(plan, seed, work).find(is_in_range)?, None),
                Move::TopUp(seed) => {
                    (plan.bought.clone(), Some(self.forecaster.as_ref()?.sample(&plan.bought, seed, work)?))
                }
            };
            if self.forecaster.is_some() {
                self.unsteered(&fleet, placed, best, work)
            } else {
                self.steered(&fleet, work)
            }
        };
        (made(), ())
    }

    fn gap(&self, best: &Scored<Rated>) -> f64 {
        gap(&best.state.0, self.bound - best.state.1.penalty)
    }
}
