//! Scale-in's moves for the planner's loop. Each is a sweep, staged and, unless pods are steered, rehearsed.
//!
//! The search first finds the least slack that the scheduler needs. It then sweeps the cluster in other ways, and
//! last sweeps its own best result until no way gains anything, which is all that a second plan could do.

use std::ops::Range;

use super::appraisal::{evictions_left, whole_cluster};
use super::layout::Layout;
use super::problem::Problem;
use super::rehearsal::{Objection, rehearse};
use super::room::{Room, Slack};
use super::staging::{Staged, stage};
use super::sweep::{Sweep, Variant};
use crate::id_set::IdSet;
use crate::local_search::{Made, Neighbourhood, Objective, Scored, improve, polish};
use crate::model::NodeId;
use crate::options::Placement;
use crate::tuning::{MOST_REVERSALS, REMOVING_STEPS, REMOVING_STEPS_PER_POD, SLACKS};
use crate::work::{Budget, Work};

pub(super) fn search<'a>(problem: &Problem<'a>) -> Staged<'a> {
    let nothing = Staged::nothing(problem);
    let candidates = problem.candidates().count();
    if candidates == 0 {
        return nothing;
    }
    let (start, room) = (&nothing.layout, Room::new(problem, &nothing.layout, Slack::default()));
    let whole = whole_cluster(problem, (start, &room));
    let gain = whole.gain(&whole.cover(evictions_left(problem, start)));
    let sweeps =
        Sweeps { problem, least_cost: start.objective().cost.0 as f64 - gain, variants: variants(problem, candidates) };
    let steps = REMOVING_STEPS.min(REMOVING_STEPS_PER_POD * (whole.evictions() as u64 + candidates as u64));
    let start = Scored { objective: start.objective(), state: nothing };

    let slacks = if problem.options.placement == Placement::Exact { 1 } else { SLACKS.len() };
    let (mut calibration, mut budget) = (Calibration { sweeps: &sweeps, doubtful: 0..slacks }, Budget::new(steps));
    let best = improve(&mut calibration, start, &mut budget, problem.monitor);
    let slack = calibration.doubtful.end.min(slacks - 1);

    let mut left = steps.saturating_sub(budget.spent());
    [(false, 1, left / 3), (true, 0, u64::MAX)]
        .into_iter()
        .fold(best, |best, (from_best, next, share)| {
            let mut budget = Budget::new(left.min(share));
            let mut variation = Variation { sweeps: &sweeps, from_best, slack, next, swept: best.objective.clone() };
            let best = polish(&mut variation, best, &mut budget, problem.monitor);
            left = left.saturating_sub(budget.spent());
            best
        })
        .state
}

/// The plain sweep comes first.
fn variants(problem: &Problem, candidates: usize) -> Vec<Variant> {
    let both = [false, true].into_iter().take(problem.start.nodes().count().min(2));
    let reversals = 0..1 << MOST_REVERSALS.min(candidates);
    reversals.flat_map(|reversals| both.clone().map(move |across_zones| Variant { across_zones, reversals })).collect()
}

#[derive(Debug, Clone, Copy)]
struct Move {
    /// It sweeps the best plan so far, and not the cluster as it is.
    from_best: bool,
    variant: Variant,
    /// A position in [`SLACKS`].
    slack: usize,
}

/// Bisects for the least slack that the scheduler needs.
struct Calibration<'c, 'a> {
    sweeps: &'c Sweeps<'c, 'a>,
    /// The positions in [`SLACKS`] between those known to be too little and the least known to be enough.
    doubtful: Range<usize>,
}

impl<'a> Neighbourhood for Calibration<'_, 'a> {
    type State = Staged<'a>;
    type Move = usize;
    /// A slack, and whether the scheduler found it enough.
    type Finding = (usize, bool);

    fn select(&mut self, _: &Scored<Staged<'a>>, findings: Vec<(usize, bool)>) -> Vec<usize> {
        for (slack, is_enough) in findings {
            self.doubtful = if is_enough { self.doubtful.start..slack } else { slack + 1..self.doubtful.end };
        }
        self.doubtful.clone().nth(self.doubtful.len() / 2).into_iter().collect()
    }

    fn make(&self, best: &Scored<Staged<'a>>, slack: usize, work: &Work) -> Made<Self> {
        let (plan, is_enough) =
            self.sweeps.make(best, Move { from_best: false, variant: Variant::default(), slack }, work);
        (plan, (slack, is_enough))
    }

    fn gap(&self, best: &Scored<Staged<'a>>) -> f64 {
        self.sweeps.gap(best)
    }
}

/// Sweeps in each variant in turn, two at a time. Where it sweeps the best plan, a better one starts the turn afresh.
struct Variation<'v, 'a> {
    sweeps: &'v Sweeps<'v, 'a>,
    from_best: bool,
    slack: usize,
    next: usize,
    swept: Objective,
}

impl<'a> Neighbourhood for Variation<'_, 'a> {
    type State = Staged<'a>;
    type Move = Variant;
    type Finding = ();

    fn select(&mut self, best: &Scored<Staged<'a>>, _: Vec<()>) -> Vec<Variant> {
        if self.from_best && self.swept != best.objective {
            (self.swept, self.next) = (best.objective.clone(), 0);
        }
        let is_new = !(self.from_best && best.state.steps.is_empty());
        let variants: Vec<Variant> =
            self.sweeps.variants.iter().skip(self.next).take(2).copied().filter(|_| is_new).collect();
        self.next += variants.len();
        variants
    }

    fn make(&self, best: &Scored<Staged<'a>>, variant: Variant, work: &Work) -> Made<Self> {
        (self.sweeps.make(best, Move { from_best: self.from_best, variant, slack: self.slack }, work).0, ())
    }

    fn gap(&self, best: &Scored<Staged<'a>>) -> f64 {
        self.sweeps.gap(best)
    }
}

struct Sweeps<'s, 'a> {
    problem: &'s Problem<'a>,
    /// No plan's objective is below this, in the units of `Money`.
    least_cost: f64,
    variants: Vec<Variant>,
}

impl<'a> Sweeps<'_, 'a> {
    /// A better plan than `best` if the move leads to one, and whether its slack was enough as it was.
    fn make(&self, best: &Scored<Staged<'a>>, chosen: Move, work: &Work) -> (Option<Scored<Staged<'a>>>, bool) {
        let (problem, nothing) = (self.problem, Staged::nothing(self.problem));
        let from = if chosen.from_best { &best.state } else { &nothing };
        let sweep = |spared: &IdSet<NodeId>| {
            let layout = Layout { spared: spared.clone(), ..from.layout.clone() };
            let batches = from.steps.iter().map(|step| step.batch.clone()).collect();
            Sweep::new(problem, (layout, batches), Slack(SLACKS[chosen.slack]), work).run(chosen.variant)
        };
        let (mut spared, mut crowdings) = (IdSet::new(), 0);
        let (mut goal, mut batches) = sweep(&spared);
        while goal.objective() < best.objective {
            let staged = stage(problem, (&goal, &batches), &mut spared, work);
            let objective = staged.layout.objective();
            if objective >= best.objective {
                break;
            }
            let verdict = rehearse(problem, (&nothing.layout, &staged.steps, &staged.layout), work);
            if std::env::var("DBG").is_ok() {
                eprintln!(
                    "{chosen:?} swept {:.2} staged {:.2} ev {} steps {} work {}M {:.200}",
                    goal.bill.units(),
                    staged.layout.bill.units(),
                    staged.layout.evictions,
                    staged.steps.len(),
                    work.spent() >> 20,
                    format!("{verdict:?}")
                );
            } // LAB
            let mut evicting: Vec<NodeId> =
                staged.removed().filter(|&node| problem.loads[node].evictions() > 0).collect();
            match verdict {
                Ok(()) => return (Some(Scored { state: staged, objective }), crowdings == 0),
                Err(_) if problem.monitor.should_stop() => spared.extend(evicting),
                Err(Objection::Harmful(breaches)) => {
                    spared.extend(breaches.iter().map(|&(pod, _)| problem.source(pod)));
                    (goal, batches) = sweep(&spared);
                }
                Err(Objection::Crowded) => {
                    // The last steps save the least. A growing share of the nodes is spared, so that this ends soon.
                    let share = [16, 4, 2][crowdings.min(2)];
                    spared.extend(evicting.split_off(evicting.len() - evicting.len().div_ceil(share)));
                    crowdings += 1;
                }
            }
        }
        (None, crowdings == 0)
    }

    fn gap(&self, best: &Scored<Staged<'a>>) -> f64 {
        let cost = best.objective.cost.0 as f64;
        if best.state.layout.overdue > 0 { 1.0 } else { (cost - self.least_cost) / cost.max(1.0) }
    }
}
