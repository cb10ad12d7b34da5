//! Finds the best draft for some waiting pods: several recipes are followed, and the best result wins.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use super::greedy::{Goal, Greedy};
use super::minimums::{self, Margins};
use super::shape::{self, Lean};
use super::{contested, exhaustive, fleet, outlook, room, trim};
use crate::draft::{Draft, Shortfall};
use crate::hooks::Hooks;
use crate::index::{HOSTNAME_KEY, PodId};
use crate::model::Money;
use crate::options::{Monitor, Weights};
use crate::packing::{Effort, MOST_EXISTING_BINS};
use crate::plan::Pass;
use crate::rules::spread::Outlook;

/// Up to this many pods, the greedy strategies are among the recipes, so that neither can beat the optimal one.
const FEW_PODS: usize = 500;
/// Up to this many, the choice of domains is worth varying.
const VERY_FEW_PODS: usize = 60;
const MOST_PODS_FOR_FLEET: usize = 3_000;

/// How much searching a draft is worth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// One recipe, a loose LP and no polish, for thousands of pods at a time.
    Rough,
    /// One recipe and little polish, for callers that plan many times over.
    Quick,
    Thorough,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Search<'s> {
    /// Absent for the optimal strategy.
    pub goal: Option<Goal>,
    pub depth: Depth,
    pub weights: Weights,
    pub hooks: Hooks<'s>,
    pub diagnostics: bool,
    pub monitor: &'s Monitor,
}

/// A settled draft.
pub(crate) struct Found<'a> {
    pub draft: Draft<'a>,
    pub passes: Vec<Pass>,
    /// The spread domains that the pods it buys for had to reckon with.
    pub policy: Arc<Outlook>,
}

#[derive(Debug, Clone)]
struct Recipe {
    /// Absent to pack.
    goal: Option<Goal>,
    outlook: Arc<Outlook>,
    minimums: Minimums,
    /// The packer shares out the existing room too, instead of getting what best fit leaves.
    joint: bool,
    lean: Lean,
}

/// When the nodes that minimums call for are bought.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Minimums {
    /// The cheapest, before any pod is placed.
    First,
    /// The cheapest, for whatever is missing at the end.
    Last,
    /// First, and large enough to hold the waiting pods between them.
    Sized,
}

/// Less is better: pods come before minimums, and both before money.
pub(crate) fn demerit(draft: &Draft) -> (Shortfall, Vec<i64>, Money, usize) {
    (draft.shortfall(), Margins::of(draft).deficit(), draft.cost(), draft.bought.len())
}

impl Search<'_> {
    /// `start` has nothing bought or placed.
    pub fn run<'a>(&self, start: &Draft<'a>) -> Found<'a> {
        let mut trial = start.clone();
        if start.base.next_node() > 0 {
            self.use_room(&mut trial);
        }
        let minimums_met = Margins::are_met_by(start);
        if trial.waiting.is_empty() && minimums_met {
            return Found { draft: trial, passes: Vec::new(), policy: Arc::default() };
        }
        let strict = Arc::new(outlook::outlook(start));
        let lenient = outlook::for_purchases_only(&strict, &trial).map(Arc::new);
        let policy = lenient.clone().unwrap_or_else(|| strict.clone());

        let recipes = self.recipes(start, [Some(strict), lenient], minimums_met);
        let mut results: Vec<(Draft, Vec<Pass>)> =
            recipes.par_iter().map(|recipe| self.by_priority(start, recipe)).collect();
        if self.goal.is_none()
            && start.waiting.len() <= MOST_PODS_FOR_FLEET
            && fleet::could_help(start)
            && !self.monitor.should_stop()
        {
            let mut start = start.clone();
            start.snapshot.assume(policy.clone());
            let fewest = results.iter().map(|(draft, _)| draft.waiting.len()).min().unwrap_or(0);
            let fleets = fleet::drafts(&start).into_iter().filter(|draft| draft.waiting.len() <= fewest);
            results.extend(fleets.map(|draft| (self.finish(draft), Vec::new())).collect::<Vec<_>>());
        }
        if minimums_met {
            results.push((trial, Vec::new()));
        }
        let best = results.into_iter().min_by_key(|(draft, _)| demerit(draft));
        let (mut draft, passes) = best.unwrap_or_else(|| (start.clone(), Vec::new()));
        if self.goal.is_none() && self.depth == Depth::Thorough && draft.placed.len() <= exhaustive::MOST_PODS {
            let mut start = start.clone();
            start.snapshot.assume(Arc::new(outlook::without_hosts(&policy)));
            if let Some(cheaper) = exhaustive::cheaper(&start, &draft) {
                draft = std::cmp::min_by_key(draft, self.finish(cheaper), demerit);
            }
        }
        Found { draft, passes, policy }
    }

    /// Moves new nodes to where their pods like it best, unless the caller has chosen them.
    pub fn prefer<'a>(&self, draft: &Draft<'a>) -> Draft<'a> {
        if self.hooks.have_a_say() { draft.clone() } else { trim::prefer(draft) }
    }

    fn recipes(&self, start: &Draft, outlooks: [Option<Arc<Outlook>>; 2], minimums_met: bool) -> Vec<Recipe> {
        let pods = start.waiting.len();
        let thorough = self.goal.is_none() && self.depth == Depth::Thorough;
        let rivals =
            [Some(Goal::LeastCost), Some(Goal::LeastWaste)].into_iter().filter(|_| thorough && pods <= FEW_PODS);
        let mut recipes = Vec::new();
        for goal in [self.goal].into_iter().chain(rivals) {
            for outlook in outlooks.iter().flatten() {
                let ways = if minimums_met { 1 } else { 2 + usize::from(goal.is_none()) };
                for minimums in [Minimums::First, Minimums::Last, Minimums::Sized].into_iter().take(ways) {
                    recipes.push(Recipe { goal, outlook: outlook.clone(), minimums, joint: false, lean: Lean::Even });
                }
            }
        }
        let usual = recipes[0].clone();
        let joint = self.goal.is_none()
            && self.depth != Depth::Rough
            && (1..=MOST_EXISTING_BINS).contains(&room::roomy_nodes(start).len())
            && pods <= FEW_PODS;
        if joint {
            recipes.push(Recipe { joint, ..usual.clone() });
        }
        let index = start.index();
        let has_choice =
            contested(index, &start.waiting).ones().any(|counter| index.counters[counter].key != HOSTNAME_KEY);
        if thorough && has_choice && pods <= VERY_FEW_PODS {
            recipes.extend((0..3).map(|first| Recipe { lean: Lean::Towards(first), joint, ..usual.clone() }));
        }
        recipes
    }

    /// Follows a recipe. If other pods took what those left waiting needed, it is also followed one priority at a
    /// time, and with those pods first among their priority.
    fn by_priority<'a>(&self, start: &Draft<'a>, recipe: &Recipe) -> (Draft<'a>, Vec<Pass>) {
        let index = start.index();
        let priority = |pod: PodId| index.group(pod).priority;
        let together = self.follow(start, recipe, &[&start.waiting]);
        let lowest_served = together.0.placed.iter().map(|&(pod, _)| priority(pod)).min().unwrap_or(i32::MAX);
        let could_run = |&pod: &PodId| {
            start.affordable().any(|offer| start.market.suits(offer, pod))
                || start.base.nodes().any(|(node, _)| start.base.fits(pod, node))
        };
        let mut passed_over: Vec<PodId> =
            together.0.waiting.iter().copied().take_while(|&pod| priority(pod) >= lowest_served).collect();
        passed_over.dedup_by_key(|&mut pod| index.group_id(pod));
        passed_over.retain(could_run);
        let groups: FixedBitSet = passed_over.iter().map(|&pod| index.group_id(pod)).collect();
        let is_outranked = passed_over.first().is_some_and(|&pod| priority(pod) > lowest_served);

        let mut best = together;
        let others = |pod: PodId| !groups.contains(index.group_id(pod));
        let mut waiting = start.waiting.clone();
        waiting.sort_by_key(|&pod| (std::cmp::Reverse(priority(pod)), others(pod)));
        let levels: Vec<&[PodId]> = start.waiting.chunk_by(|&a, &b| priority(a) == priority(b)).collect();
        let halves: Vec<&[PodId]> =
            waiting.chunk_by(|&a, &b| (priority(a), others(a)) == (priority(b), others(b))).collect();
        for batches in
            [is_outranked.then_some(&levels), (halves.len() > levels.len()).then_some(&halves)].into_iter().flatten()
        {
            let other = self.follow(start, recipe, batches);
            if other.0.shortfall() < best.0.shortfall() {
                best = other;
            }
        }
        best
    }

    fn follow<'a>(&self, start: &Draft<'a>, recipe: &Recipe, batches: &[&[PodId]]) -> (Draft<'a>, Vec<Pass>) {
        let (mut draft, mut passes) = (start.clone(), Vec::new());
        draft.snapshot.assume(recipe.outlook.clone());
        match recipe.minimums {
            Minimums::First => minimums::buy(&mut draft),
            Minimums::Sized => minimums::buy_sized(&mut draft),
            Minimums::Last => {}
        }
        draft.waiting.clear();
        for batch in batches {
            draft.wait_for(batch.iter().copied());
            self.serve(&mut draft, recipe, &mut passes);
        }
        let mut best = self.finish(draft);

        // Some pod may wait only for a domain that was counted on and did not come, or for room freed by the replay.
        if best.waiting.iter().any(|&pod| !best.snapshot.is_easygoing(pod)) {
            let hosts = Arc::new(
                recipe
                    .outlook
                    .iter()
                    .filter(|&(&counter, _)| start.index().counters[counter].key == HOSTNAME_KEY)
                    .map(|(&counter, coming)| (counter, coming.clone()))
                    .collect(),
            );
            for outlook in [recipe.outlook.clone(), hosts, Arc::default()] {
                let (mut again, mut more) = (best.clone(), passes.clone());
                again.snapshot.assume(outlook);
                self.serve(&mut again, recipe, &mut more);
                if again.waiting.len() < best.waiting.len() {
                    let again = self.finish(again);
                    if again.shortfall() < best.shortfall() {
                        (best, passes) = (again, more);
                    }
                }
            }
        }
        (if recipe.goal.is_none() { trim::shrink(&best) } else { best }, passes)
    }

    fn finish<'a>(&self, mut draft: Draft<'a>) -> Draft<'a> {
        minimums::buy(&mut draft);
        let mut settled = trim::settle(&draft);
        room::fill(&mut settled);
        settled
    }

    fn use_room(&self, draft: &mut Draft) {
        room::seat_nominated(draft);
        room::fill(draft);
    }

    fn serve(&self, draft: &mut Draft, recipe: &Recipe, passes: &mut Vec<Pass>) {
        room::seat_nominated(draft);
        if let Some(goal) = recipe.goal {
            room::fill(draft);
            let passes = (self.diagnostics && self.goal.is_some()).then_some(passes);
            Greedy { goal, weights: self.weights, hooks: self.hooks, monitor: self.monitor, passes }.buy(draft);
            if self.monitor.cut_short() {
                self.pack(draft, recipe);
            }
        } else {
            self.serve_housemates(draft);
            self.pack(draft, recipe);
            self.buy_greedily(draft, Goal::LeastCost);
        }
    }

    /// A round can leave pods that the next one places, from a lower priority group or beside a pod now placed.
    fn pack(&self, draft: &mut Draft, recipe: &Recipe) {
        let effort = match self.depth {
            Depth::Rough => Effort { tolerance: 0.03, branches: 0, improvement: 0 },
            Depth::Quick => Effort { tolerance: 0.005, branches: 20, improvement: 2_000_000 },
            Depth::Thorough => Effort { tolerance: 0.002, branches: 400, improvement: 50_000_000 },
        };
        for round in 0.. {
            if round > 0 || !recipe.joint {
                room::fill(draft);
            }
            let (waiting, bought) = (draft.waiting.len(), draft.bought.len());
            if waiting > 0 {
                shape::pack(draft, recipe.lean, effort, self.monitor);
            }
            let spent_a_maximum = draft.bought.len() > bought && !draft.market.maximums.is_empty() && round < 64;
            if draft.waiting.len() == waiting && !spent_a_maximum {
                return;
            }
        }
    }

    fn buy_greedily(&self, draft: &mut Draft, goal: Goal) {
        Greedy { goal, weights: self.weights, hooks: Hooks::default(), monitor: self.monitor, passes: None }.buy(draft);
    }

    /// Places the pods that must share a host with other waiting pods, which the packer cannot express.
    fn serve_housemates(&self, draft: &mut Draft) {
        let index = draft.index();
        let contested = contested(index, &draft.waiting);
        let mut shared: Vec<usize> =
            draft.waiting.iter().flat_map(|&pod| index.profile(pod).affinity.iter().copied()).collect();
        shared.retain(|&counter| contested.contains(counter) && index.counters[counter].key == HOSTNAME_KEY);
        shared.sort_unstable();
        shared.dedup();
        let is_housemate = |&pod: &PodId| {
            let profile = index.profile(pod);
            profile.affinity.iter().chain(&profile.counted_by).any(|counter| shared.binary_search(counter).is_ok())
                || index.pod(pod).claims.iter().any(|&claim| index.claims.draws_together(index.input, claim))
        };
        let (housemates, others): (Vec<PodId>, Vec<PodId>) = draft.waiting.iter().partition(|pod| is_housemate(pod));
        if housemates.is_empty() {
            return;
        }
        draft.waiting = housemates;
        let attempt = |(room_first, goal): (bool, Goal)| {
            let mut attempt = draft.clone();
            if room_first {
                room::fill(&mut attempt);
            }
            self.buy_greedily(&mut attempt, goal);
            room::fill(&mut attempt);
            let cost = if goal == Goal::LeastCost { attempt.cost() } else { trim::shrink(&attempt).cost() };
            ((attempt.shortfall(), cost), attempt)
        };
        let ways =
            [(true, Goal::LeastCost), (true, Goal::MostPlaced), (false, Goal::MostPlaced), (false, Goal::OneHousehold)];
        if let Some((_, best)) = ways.into_iter().map(attempt).min_by(|a, b| a.0.cmp(&b.0)) {
            *draft = best;
        }
        draft.wait_for(others);
    }
}
