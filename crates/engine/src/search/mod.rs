//! The planner's one loop: select moves, make each on a fork, and accept the best by one [`Objective`].
//!
//! What a move is belongs to a [`Neighbourhood`]. How long the loop goes on belongs to a [`Budget`] of work.

mod objective;
pub(crate) mod tuning;
mod work;

pub(crate) use objective::{Objective, Shortfall};
use rayon::prelude::*;
pub(crate) use work::{Budget, Work};

use crate::options::Monitor;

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
            if let Some(better) = plan.filter(|plan| plan.objective < best.objective) {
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
