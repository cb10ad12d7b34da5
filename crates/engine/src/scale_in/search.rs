//! Scale-in's moves for the planner's loop. Each is a sweep, staged and, unless pods are steered, rehearsed.
//!
//! The search first finds the least slack that the scheduler needs. It then sweeps the cluster in other ways, and
//! last sweeps its own best result until no way gains anything, which is all that a second plan could do.

use std::ops::Range;

use super::appraisal::{evictions_left, whole_cluster};
use super::layout::Layout;
use super::problem::Problem;
use super::rehearsal::{Objection, rehearse};
use super::room::Room;
use super::slack::Slack;
use super::staging::{Staged, stage};
use super::sweep::{Sweep, Variant};
use crate::id_set::IdSet;
use crate::local_search::{Made, Neighbourhood, Objective, Scored, improve, polish};
use crate::model::NodeId;
use crate::options::Placement;
use crate::tuning::{MOST_REVERSALS, REMOVING_STEPS, REMOVING_STEPS_PER_POD, SLACKS, USUAL_SLACK};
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
    let steps = REMOVING_STEPS.min(REMOVING_STEPS_PER_POD * (whole.evictions() as u64 + candidates as u64));
    let sweeps = Sweeps { problem, least_cost: start.objective().cost.0 as f64 - gain, steps };
    let start = Scored { objective: start.objective(), state: nothing };

    let slacks = if problem.options.placement == Placement::Exact { 1 } else { SLACKS.len() };
    let (mut calibration, mut budget) =
        (Calibration { sweeps: &sweeps, doubtful: 0..slacks, spent: 0 }, Budget::new(steps));
    let best = improve(&mut calibration, start, &mut budget, problem.monitor);
    let moves = variations(candidates, calibration.doubtful.end.min(slacks - 1));

    let mut left = steps.saturating_sub(budget.spent());
    let phases = [(Origin::Cluster, 1, left / 3), (Origin::BestPlan, 0, u64::MAX)];
    let vary = |best: Scored<Staged<'a>>, (origin, next, share): (Origin, usize, u64)| {
        let mut budget = Budget::new(left.min(share));
        let mut variation = Variation { sweeps: &sweeps, origin, moves: &moves, next, swept: best.objective.clone() };
        let best = polish(&mut variation, best, &mut budget, problem.monitor);
        left = left.saturating_sub(budget.spent());
        best
    };
    phases.into_iter().fold(best, vary).state
}

/// The plain sweep comes first. A little less slack than is enough may do, once the plan is mended.
fn variations(candidates: usize, enough: usize) -> Vec<Move> {
    let mut moves = Vec::new();
    for reversals in 0..1 << MOST_REVERSALS.min(candidates) {
        for across_zones in [false, true] {
            let slacks = (enough.saturating_sub(1)..=enough).rev();
            moves.extend(slacks.map(|slack| Move { variant: Variant { across_zones, reversals }, slack }));
        }
    }
    moves
}

/// What a move sweeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Origin {
    Cluster,
    BestPlan,
}

#[derive(Debug, Clone, Copy)]
struct Move {
    variant: Variant,
    /// A position in [`SLACKS`].
    slack: usize,
}

/// Closes in on the least slack that the scheduler needs: the usual one first, and then two at a time.
struct Calibration<'c, 'a> {
    sweeps: &'c Sweeps<'c, 'a>,
    /// The positions in [`SLACKS`] between those known to be too little and the least known to be enough.
    doubtful: Range<usize>,
    spent: u64,
}

struct Verdict {
    slack: usize,
    is_enough: bool,
    steps: u64,
}

impl<'a> Neighbourhood for Calibration<'_, 'a> {
    type State = Staged<'a>;
    type Move = usize;
    type Finding = Verdict;

    fn select(&mut self, best: &Scored<Staged<'a>>, verdicts: Vec<Verdict>) -> Vec<usize> {
        let Range { start, end } = &mut self.doubtful;
        if verdicts.is_empty() {
            return vec![USUAL_SLACK.min(*end - 1)];
        }
        *end = verdicts.iter().filter(|it| it.is_enough).map(|it| it.slack).fold(*end, usize::min);
        *start = verdicts.iter().filter(|it| it.slack < *end).map(|it| it.slack + 1).fold(*start, usize::max);
        self.spent += verdicts.iter().map(|it| it.steps).sum::<u64>();
        let doubtful = self.doubtful.clone();
        // Most clusters have nothing to give on most days, which a sweep with no slack shows at once.
        if best.state.steps.is_empty() && doubtful.start == 0 {
            return doubtful.take(1).collect();
        }
        let mut slacks: Vec<usize> =
            [1, 2].into_iter().filter_map(|third| doubtful.clone().nth(third * doubtful.len() / 3)).collect();
        slacks.dedup();
        slacks
    }

    fn make(&self, best: &Scored<Staged<'a>>, slack: usize, work: &Work) -> Made<Self> {
        // Another slack is the better cure for a crowded plan, while there is time to try one.
        let is_last = || {
            let is_spent = self.spent + 3 * work.spent() > self.sweeps.steps;
            best.state.steps.is_empty() && (is_spent || slack + 1 == SLACKS.len())
        };
        let plain = Move { variant: Variant::default(), slack };
        let (plan, is_enough) = self.sweeps.make(best, (Origin::Cluster, plain), is_last, work);
        (plan, Verdict { slack, is_enough, steps: work.spent() })
    }

    fn gap(&self, best: &Scored<Staged<'a>>) -> f64 {
        self.sweeps.gap(best)
    }
}

/// Makes the moves in turn, two at a time. Where it sweeps the best plan, a better one starts the turn afresh.
struct Variation<'v, 'a> {
    sweeps: &'v Sweeps<'v, 'a>,
    origin: Origin,
    moves: &'v [Move],
    next: usize,
    swept: Objective,
}

impl<'a> Neighbourhood for Variation<'_, 'a> {
    type State = Staged<'a>;
    type Move = Move;
    type Finding = ();

    fn select(&mut self, best: &Scored<Staged<'a>>, _: Vec<()>) -> Vec<Move> {
        if self.origin == Origin::BestPlan && best.state.steps.is_empty() {
            return Vec::new();
        }
        if self.origin == Origin::BestPlan && self.swept != best.objective {
            (self.swept, self.next) = (best.objective.clone(), 0);
        }
        let moves: Vec<Move> = self.moves.iter().skip(self.next).take(2).copied().collect();
        self.next += moves.len();
        moves
    }

    fn make(&self, best: &Scored<Staged<'a>>, chosen: Move, work: &Work) -> Made<Self> {
        (self.sweeps.make(best, (self.origin, chosen), || true, work).0, ())
    }

    fn gap(&self, best: &Scored<Staged<'a>>) -> f64 {
        self.sweeps.gap(best)
    }
}

struct Sweeps<'s, 'a> {
    problem: &'s Problem<'a>,
    /// No plan's objective is below this, in the units of `Money`.
    least_cost: f64,
    /// The budget of the whole search.
    steps: u64,
}

impl<'a> Sweeps<'_, 'a> {
    /// A better plan than `best` if the move leads to one, and whether its slack was enough as it was.
    ///
    /// If it `mends` a plan that leaves pods without room, it spares nodes until they have some.
    fn make(
        &self,
        best: &Scored<Staged<'a>>,
        (origin, chosen): (Origin, Move),
        mends: impl Fn() -> bool,
        work: &Work,
    ) -> (Option<Scored<Staged<'a>>>, bool) {
        let (problem, nothing) = (self.problem, Staged::nothing(self.problem));
        let from = if origin == Origin::BestPlan { &best.state } else { &nothing };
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
            let verdict = rehearse(problem, (&nothing.layout, &staged.steps, &staged.layout), crowdings, work);
            let mut evicting: Vec<NodeId> =
                staged.removed().filter(|&node| problem.loads[node].evictions() > 0).collect();
            match verdict {
                Ok(()) => return (Some(Scored { state: staged, objective }), crowdings == 0),
                Err(_) if problem.monitor.should_stop() => spared.extend(evicting),
                Err(Objection::Harmful(breaches)) => {
                    spared.extend(breaches.iter().map(|&(pod, _)| problem.source(pod)));
                    (goal, batches) = sweep(&spared);
                }
                Err(Objection::Crowded(_) | Objection::Overfilled(_)) if !mends() => return (None, false),
                Err(Objection::Crowded(pods) | Objection::Overfilled(pods)) => {
                    // The nodes of the pods that found no room come first, and then the last steps, which save the
                    // least. A growing share of the nodes is spared, so that this ends soon.
                    let sources: IdSet<NodeId> = pods.iter().map(|&pod| problem.source(pod)).collect();
                    evicting.sort_by_key(|&node| sources.contains(node));
                    let share = 64 >> (2 * crowdings).min(5);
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
