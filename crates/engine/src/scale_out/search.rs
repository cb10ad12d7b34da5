//! The stages of the search for a purchase, in order.

use super::fleet::{self, Forecast};
use super::formulation::Prover;
use super::greedy::Goal;
use super::minimums::Margins;
use super::repack::Repack;
use super::restart::{Attempt, Task};
use super::{objective, room, trim};
use crate::draft::Draft;
use crate::hooks::Hooks;
use crate::model::Money;
use crate::monitor::Monitor;
use crate::options::{Placement, ScaleOutOptions, Strategy};
use crate::packing::Effort;
use crate::plan::Pass;
use crate::tuning::{MOST_STAGE_STEPS, STEPS_PER_PAIR};
use crate::work::Work;

pub(super) struct Found<'a> {
    pub draft: Draft<'a>,
    pub passes: Vec<Pass>,
    pub lower_bound: Money,
    /// What the cheapest packing costs.
    pub exact_cost: Money,
    pub expected_leftover: u32,
}

/// `start` has nothing bought or placed.
pub(super) fn run<'a>(start: &Draft<'a>, options: ScaleOutOptions, hooks: Hooks, monitor: &Monitor) -> Found<'a> {
    let pods = start.waiting.len() as u64;
    let effort = Effort { steps: STEPS_PER_PAIR.saturating_mul(pods * pods).min(MOST_STAGE_STEPS), monitor };
    let (goal, hooks) = match options.strategy {
        Strategy::Optimal => (None, Hooks::default()),
        Strategy::LeastCost => (Some(Goal::LeastCost), hooks),
        Strategy::LeastWaste => (Some(Goal::LeastWaste), hooks),
    };
    let usual =
        Repack { goal, weights: options.weights, hooks, diagnostics: options.diagnostics, ..Repack::new(effort) };
    monitor.reach(0.1);

    // 1. The room that there is may do.
    let (mut exact, mut passes) = (without_buying(start), Vec::new());
    let minimums_are_met = Margins::are_met_by(start);
    let task = (!(exact.waiting.is_empty() && minimums_are_met)).then(|| Task::new(start, &exact));
    let policy = task.as_ref().map(Task::policy).unwrap_or_default();
    let mut prover = Prover::new(policy.clone(), effort);
    if let Some(task) = task {
        // 2. A first plan.
        let work = Work::default();
        let mut best = task.first(&usual, &work);

        // 3. Other ways to the same end, while the bound leaves room for them.
        if goal.is_none() {
            best = task.refine(best, &work, &mut prover);
        }
        if best.objective <= objective(&exact) || !minimums_are_met {
            Attempt { draft: exact, passes, .. } = best.state;
        }

        // 4. Spreads by host, which can allow more on a node once all nodes are known.
        if goal.is_none() && fleet::spreads_by_host(start) {
            exact = fleet::cheapest(exact.clone(), &policy, prover.lower_bound(&exact), effort);
        }
    }
    monitor.reach(0.5);

    // 5. The proof; and beside it preferences, and a fleet that holds up under the scheduler.
    let prove = || prover.lower_bound(&exact);
    let (lower_bound, (draft, forecast)) = rayon::join(prove, || {
        let preferred = if hooks.have_a_say() { exact.clone() } else { trim::prefer(&exact) };
        match options.placement {
            Placement::Exact => (preferred, Forecast::default()),
            Placement::Scheduler => fleet::sturdiest(preferred, &policy, goal.is_none(), effort),
        }
    });
    monitor.reach(0.7);
    Found { draft, passes, lower_bound, exact_cost: exact.cost(), expected_leftover: forecast.leftover.round() as u32 }
}

/// A plan that takes the least work. It tells which pods can be placed as well as a good one does.
pub(crate) fn rough<'a>(start: &Draft<'a>, monitor: &Monitor) -> Draft<'a> {
    let task = Task::new(start, &without_buying(start));
    task.first(&Repack::new(Effort { steps: 0, monitor }), &Work::default()).state.draft
}

/// The bound alone.
pub(super) fn lower_bound(start: &Draft, monitor: &Monitor) -> Money {
    let policy = Task::new(start, &without_buying(start)).policy();
    Prover::new(policy, Effort { steps: MOST_STAGE_STEPS, monitor }).lower_bound(&rough(start, monitor))
}

fn without_buying<'a>(start: &Draft<'a>) -> Draft<'a> {
    let mut draft = start.clone();
    room::place_nominated(&mut draft);
    room::fill(&mut draft);
    draft
}
