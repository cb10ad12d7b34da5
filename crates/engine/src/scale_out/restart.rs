//! The widest move: vacate every new node, and repack with one decision taken differently.

use std::sync::Arc;

use super::formulation::{DomainChoice, Prover, Tiers};
use super::greedy::Goal;
use super::minimums::Margins;
use super::repack::{self, Minimums, Repack, Room};
use super::{contested, exhaustive, future_domains, gap, objective, room};
use crate::draft::Draft;
use crate::id_set::IdSet;
use crate::index::{GroupId, HOSTNAME_KEY};
use crate::local_search::{Made, Neighbourhood, Scored, improve, polish};
use crate::model::{Money, PodId};
use crate::packing::MOST_EXISTING_BINS;
use crate::plan::Pass;
use crate::rules::Rules;
use crate::snapshot::FutureDomains;
use crate::tuning::{MOST_STAGE_STEPS, MOVES_AT_ONCE};
use crate::work::{Budget, Work};

/// What a greedy pass spends on one offer for one group of pods.
const GREEDY_STEPS: u64 = 20;
/// About how many kinds of restart there are, and how many domains are tried as the first: a region has three zones.
const RESTARTS: u64 = 8;
const FIRST_DOMAINS: usize = 3;

/// A plan, and how it came about.
pub(super) struct Attempt<'r, 'a> {
    pub draft: Draft<'a>,
    pub passes: Vec<Pass>,
    repack: Repack<'r>,
}

/// The pods to serve, and the spread policies that a plan for them may follow.
pub(super) struct Task<'t, 'a> {
    /// With nothing bought or placed.
    pub start: &'t Draft<'a>,
    /// The last is the most lenient.
    policies: Vec<Arc<FutureDomains>>,
}

impl<'t, 'a> Task<'t, 'a> {
    /// `unbought` is what best fit makes of `start` without any purchase.
    pub fn new(start: &'t Draft<'a>, unbought: &Draft) -> Self {
        let strict = future_domains::of(start);
        let lenient = future_domains::for_purchases_only(&strict, unbought);
        Self { start, policies: [strict].into_iter().chain(lenient).map(Arc::new).collect() }
    }

    /// The spread domains that every plan must reckon with.
    pub fn policy(&self) -> Arc<FutureDomains> {
        self.policies.last().cloned().unwrap_or_default()
    }

    /// The first plan, after the moves that decide who is served. Those are made whatever they cost.
    pub fn first<'r>(&self, usual: &Repack<'r>, work: &Work) -> Scored<Attempt<'r, 'a>> {
        let ways = if Margins::are_met_by(self.start) { 1 } else { 2 + usize::from(usual.goal.is_none()) };
        let mut readings = self.policies.iter().flat_map(|future_domains| {
            let minimums = [Minimums::First, Minimums::Last, Minimums::Sized].into_iter().take(ways);
            minimums.map(|minimums| Repack { future_domains: future_domains.clone(), minimums, ..usual.clone() })
        });
        let mut best = self.attempt(readings.next().unwrap_or_else(|| usual.clone()), work);
        let make_all = |moves: Vec<Repack<'r>>, best| {
            let moves = moves.into_iter().map(Move::Repack).collect();
            let (mut restart, mut budget) =
                (Restart { task: self, moves, at_once: usize::MAX, bound: Money::ZERO }, Budget::new(0));
            let best = improve(&mut restart, best, &mut budget, usual.effort.monitor);
            work.spend(budget.spent() as usize);
            best
        };
        best = make_all(readings.collect(), best);
        make_all(self.remedies(&best.state), best)
    }

    /// Tries the moves that only save money, as far as the gap to the bound warrants.
    ///
    /// A restart costs about what the `first` plan did. A kind of move that the steps do not cover is left out.
    pub fn refine<'r>(
        &self,
        best: Scored<Attempt<'r, 'a>>,
        first: &Work,
        prover: &mut Prover,
    ) -> Scored<Attempt<'r, 'a>> {
        let (start, usual, index) = (self.start, &best.state.repack, self.start.index());
        let (steps, pods) = ((RESTARTS * usual.effort.steps).min(MOST_STAGE_STEPS), start.waiting.len() as u64);
        let mut moves = Vec::new();

        let roomy = room::roomy_nodes(start).len();
        let room = if (1..=MOST_EXISTING_BINS).contains(&roomy) { Room::Packer } else { Room::BestFit };
        if roomy > 0 && first.spent() <= steps {
            let ways = [Room::Scheduler, room].into_iter().filter(|&room| room != Room::BestFit);
            moves.extend(ways.map(|room| Move::Repack(Repack { room, ..usual.clone() })));
        }
        let groups = start.waiting.chunk_by(|&a, &b| index.group_id(a) == index.group_id(b)).count() as u64;
        let greedy_steps = GREEDY_STEPS * pods * groups * start.market.offers.len() as u64;
        if greedy_steps <= steps {
            let rival = |goal| Repack { goal: Some(goal), weights: usual.weights, ..Repack::new(usual.effort) };
            moves.extend([Goal::LeastCost, Goal::LeastWaste].map(|goal| Move::Rival(rival(goal), greedy_steps)));
        }
        // A tree that the steps cannot reach far into has nothing that the packer did not find.
        if (usual.effort.steps / exhaustive::BRANCH_STEPS).checked_ilog2().is_some_and(|depth| pods <= depth.into()) {
            moves.push(Move::Exhaustive);
        }
        let has_choice =
            contested(index, &start.waiting).iter().any(|counter| index.counters[counter].key != HOSTNAME_KEY);
        if has_choice && FIRST_DOMAINS as u64 * first.spent() <= steps {
            moves.extend((0..FIRST_DOMAINS).map(|first| {
                Move::Repack(Repack { domain_choice: DomainChoice::Towards(first), room, ..usual.clone() })
            }));
        }
        if moves.is_empty() {
            return best;
        }
        let (bound, monitor) = (prover.lower_bound(&best.state.draft), usual.effort.monitor);
        polish(
            &mut Restart { task: self, moves, at_once: MOVES_AT_ONCE, bound },
            best,
            &mut Budget::new(steps),
            monitor,
        )
    }

    /// Where other pods, or a higher priority group, may have taken what those left waiting needed.
    fn remedies<'r>(&self, Attempt { draft, repack, .. }: &Attempt<'r, 'a>) -> Vec<Repack<'r>> {
        let index = draft.index();
        let priority = |pod: PodId| index.group(pod).priority;
        let mut passed_over = passed_over(draft);
        let mut remedies = Vec::new();
        let offers = &draft.market.offers;
        let has_tiers = offers.first().zip(offers.last()).is_some_and(|(first, last)| first.tier != last.tier);
        if repack.goal.is_none() && !passed_over.is_empty() && has_tiers && !draft.market.maximums.is_empty() {
            remedies.push(Repack { tiers: Tiers::All, ..repack.clone() });
        }
        let lowest_served = draft.placed.iter().map(|&(pod, _)| priority(pod)).min().unwrap_or(i32::MAX);
        passed_over.retain(|&pod| priority(pod) >= lowest_served);
        let favouring = |groups: IdSet<GroupId>| Repack { favoured: Some(groups), ..repack.clone() };
        if let Some(&first) = passed_over.first() {
            remedies.extend((priority(first) > lowest_served).then(|| favouring(IdSet::new())));
            remedies.push(favouring(passed_over.iter().map(|&pod| index.group_id(pod)).collect()));
        }
        remedies
    }

    fn attempt<'r>(&self, repack: Repack<'r>, work: &Work) -> Scored<Attempt<'r, 'a>> {
        let (draft, passes) = repack.run(self.start, work);
        Scored { objective: objective(&draft), state: Attempt { draft, passes, repack } }
    }
}

/// One of each group of waiting pods that would get a node if no other pod waited.
pub(super) fn passed_over(plan: &Draft) -> Vec<PodId> {
    let mut pods = plan.waiting.clone();
    pods.dedup_by_key(|&mut pod| plan.index().group_id(pod));
    if !pods.is_empty() {
        let start = plan.restarted();
        pods.retain(|&pod| {
            start.best_affordable().any(|offer| start.market.suits(offer, pod))
                || start.base.nodes().any(|(node, _)| start.base.fits(pod, node))
        });
    }
    pods
}

enum Move<'r> {
    Repack(Repack<'r>),
    /// A greedy strategy from its own start, so that it cannot beat the optimal one; and about what that costs.
    Rival(Repack<'r>, u64),
    Exhaustive,
}

struct Restart<'n, 'r, 'a> {
    task: &'n Task<'n, 'a>,
    moves: Vec<Move<'r>>,
    at_once: usize,
    bound: Money,
}

impl<'r, 'a> Neighbourhood for Restart<'_, 'r, 'a> {
    type State = Attempt<'r, 'a>;
    type Move = Move<'r>;
    type Finding = ();

    fn select(&mut self, _: &Scored<Self::State>, _: Vec<()>) -> Vec<Move<'r>> {
        self.moves.drain(..self.at_once.min(self.moves.len())).collect()
    }

    fn make(&self, best: &Scored<Self::State>, chosen: Move<'r>, work: &Work) -> Made<Self> {
        let made = match chosen {
            Move::Repack(repack) => {
                // The objective does not rank priority groups, so only more pods served may excuse a lower one.
                let is_excused =
                    repack.tiers == best.state.repack.tiers && repack.favoured == best.state.repack.favoured;
                Some(self.task.attempt(repack, work))
                    .filter(|made| is_excused || made.objective.shortfall < best.objective.shortfall)
            }
            Move::Rival(greedy, steps) => {
                work.spend(steps as usize);
                let Scored { state, objective } = self.task.first(&greedy, work);
                Some(Scored { state: Attempt { repack: best.state.repack.clone(), ..state }, objective })
            }
            Move::Exhaustive => {
                let (mut start, repack) = (self.task.start.clone(), best.state.repack.clone());
                start.snapshot.assume(Arc::new(future_domains::without_hosts(&self.task.policy())));
                let draft =
                    exhaustive::cheaper(&start, &best.state.draft, repack.effort.steps, work).map(repack::finish);
                draft.map(|draft| Scored {
                    objective: objective(&draft),
                    state: Attempt { draft, passes: Vec::new(), repack },
                })
            }
        };
        (made, ())
    }

    fn gap(&self, best: &Scored<Self::State>) -> f64 {
        if self.moves.is_empty() { 0.0 } else { gap(&best.state.draft, self.bound) }
    }
}
