//! The planner's one loop: select moves, make each on a fork, and accept the best by one [`Objective`].
//!
//! What a move is belongs to a [`Neighbourhood`]. How long the loop goes on belongs to a [`Budget`] of work.

mod objective;

pub(crate) use objective::{Objective, Shortfall, shortfall};
use rayon::prelude::*;

use crate::monitor::Monitor;
use crate::tuning::MOVES_AT_ONCE;
use crate::work::{Budget, Work};

/// A valid plan and how good it is.
#[derive(Debug, Clone)]
pub(crate) struct Scored<S> {
    pub state: S,
    pub objective: Objective,
}

/// A family of changes to a plan.
pub(crate) trait Neighbourhood: Sync {
    type State: Send + Sync;
    type Move: Send;
    /// What making a move shows about which to select next, whether or not it is accepted.
    type Finding: Send;
    /// Whether a plan that is only as good replaces the best, so that the search can cross a plateau.
    const ACCEPTS_TIES: bool = false;

    /// The next moves, which must not depend on each other. None ends the search.
    fn select(&mut self, best: &Scored<Self::State>, findings: Vec<Self::Finding>) -> Vec<Self::Move>;

    /// Vacates, repacks and evaluates. The plan is absent if the move leads to no valid one.
    fn make(&self, best: &Scored<Self::State>, chosen: Self::Move, work: &Work) -> Made<Self>;

    /// The share of its cost that `best` could still lose, by a proven bound.
    fn gap(&self, best: &Scored<Self::State>) -> f64;
}

pub(crate) type Made<N> = (Option<Scored<<N as Neighbourhood>::State>>, <N as Neighbourhood>::Finding);

/// Improves on `best` for as long as that is worth the work. The first moves are always made.
///
/// Moves run in parallel and are judged in the order of their selection, so threads do not change the result.
pub(crate) fn improve<N: Neighbourhood>(
    neighbourhood: &mut N,
    mut best: Scored<N::State>,
    budget: &mut Budget,
    monitor: &Monitor,
) -> Scored<N::State> {
    let mut moves = neighbourhood.select(&best, Vec::new());
    while !moves.is_empty() {
        let make = |chosen: N::Move| {
            let work = Work::default();
            (neighbourhood.make(&best, chosen, &work), work)
        };
        let mut findings = Vec::new();
        for ((plan, finding), work) in moves.into_par_iter().map(make).collect::<Vec<_>>() {
            budget.charge(&work);
            findings.push(finding);
            let is_better = |new: &Objective| *new < best.objective || (N::ACCEPTS_TIES && *new == best.objective);
            if let Some(better) = plan.filter(|plan| is_better(&plan.objective)) {
                best = better;
            }
        }
        if !budget.is_worth_spending(neighbourhood.gap(&best)) {
            break;
        }
        moves = neighbourhood.select(&best, findings);
        if !moves.is_empty() && monitor.should_stop() {
            break;
        }
    }
    best
}

/// As [`improve`], but even the first moves must be worth their work.
pub(crate) fn polish<N: Neighbourhood>(
    neighbourhood: &mut N,
    best: Scored<N::State>,
    budget: &mut Budget,
    monitor: &Monitor,
) -> Scored<N::State> {
    let is_worth_it = budget.is_worth_spending(neighbourhood.gap(&best)) && !monitor.should_stop();
    if is_worth_it { improve(neighbourhood, best, budget, monitor) } else { best }
}

/// Ends a random search that has stopped finding better plans.
#[derive(Debug, Default)]
pub(crate) struct Patience {
    record: Option<Objective>,
    moves: u64,
    moves_at_record: u64,
}

impl Patience {
    /// A seed for each of the next moves; none once `most_failures` in a row have not beaten `best`.
    pub fn seeds(&mut self, best: &Objective, most_failures: u64) -> std::ops::Range<u64> {
        if self.record.as_ref().is_none_or(|record| best < record) {
            (self.record, self.moves_at_record) = (Some(best.clone()), self.moves);
        }
        let first = self.moves;
        if first - self.moves_at_record < most_failures {
            self.moves += MOVES_AT_ONCE as u64;
        }
        first..self.moves
    }
}
