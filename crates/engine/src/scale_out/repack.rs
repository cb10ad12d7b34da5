//! Serves a draft's waiting pods: in the room that there is, and then on nodes that the packer or a greedy strategy buys.

use std::sync::Arc;

use super::bundles::Ties;
use super::formulation::{self, DomainChoice, Tiers};
use super::greedy::{Goal, Greedy};
use super::{minimums, room, trim};
use crate::draft::Draft;
use crate::hooks::Hooks;
use crate::id_set::IdSet;
use crate::index::GroupId;
use crate::model::PodId;
use crate::options::Weights;
use crate::packing::Effort;
use crate::plan::Pass;
use crate::rules::Rules;
use crate::scheduler::simulate_until;
use crate::snapshot::{Coming, FutureDomains};
use crate::work::Work;

/// The decisions that are taken before packing, and that packing cannot undo.
#[derive(Debug, Clone)]
pub(super) struct Repack<'r> {
    pub effort: Effort<'r>,
    /// Absent to pack.
    pub goal: Option<Goal>,
    pub weights: Weights,
    pub hooks: Hooks<'r>,
    pub diagnostics: bool,
    pub future_domains: Arc<FutureDomains>,
    pub minimums: Minimums,
    pub room: Room,
    pub domain_choice: DomainChoice,
    pub tiers: Tiers,
    /// If present, each priority is served by itself, and within it these groups of pods first.
    pub favoured: Option<IdSet<GroupId>>,
}

/// When the nodes that minimums call for are bought.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Minimums {
    /// The cheapest, before any pod is placed.
    First,
    /// The cheapest, for whatever is missing at the end.
    Last,
    /// First, and large enough to hold the waiting pods between them.
    Sized,
}

/// Who shares out the room on the nodes that are there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    BestFit,
    /// The scheduler, given the largest pods first. Its way of spreading suits pods that keep apart.
    Scheduler,
    Packer,
}

impl<'r> Repack<'r> {
    pub fn new(effort: Effort<'r>) -> Self {
        Self {
            effort,
            goal: None,
            weights: Weights::default(),
            hooks: Hooks::default(),
            diagnostics: false,
            future_domains: Arc::default(),
            minimums: Minimums::First,
            room: Room::BestFit,
            domain_choice: DomainChoice::Even,
            tiers: Tiers::Best,
            favoured: None,
        }
    }

    /// A draft that is valid as it stands, and with diagnostics the greedy passes that led to it.
    pub fn run<'a>(&self, start: &Draft<'a>, work: &Work) -> (Draft<'a>, Vec<Pass>) {
        let (mut draft, mut passes) = (start.clone(), Vec::new());
        draft.snapshot.assume(self.future_domains.clone());
        match self.minimums {
            Minimums::First => minimums::buy(&mut draft),
            Minimums::Sized => minimums::buy_sized(&mut draft),
            Minimums::Last => {}
        }
        for batch in self.batches(&mut draft) {
            draft.wait_for(batch);
            self.serve(&mut draft, &mut passes, work);
        }
        let mut best = finish(draft);

        // Some pod may wait only for a domain that was counted on and did not come, or for room freed by the replay.
        if best.waiting.iter().any(|&pod| !best.snapshot.has_no_pod_rules(pod)) {
            let mut hosts = FutureDomains::clone(&self.future_domains);
            hosts.retain(|_, coming| *coming == Coming::Hosts);
            let mut policies = vec![self.future_domains.clone(), hosts.into(), Arc::default()];
            policies.dedup();
            for future_domains in policies {
                let (mut again, mut more) = (best.clone(), passes.clone());
                again.snapshot.assume(future_domains);
                self.serve(&mut again, &mut more, work);
                if again.waiting.len() < best.waiting.len() {
                    let again = finish(again);
                    if again.shortfall() < best.shortfall() {
                        (best, passes) = (again, more);
                    }
                }
            }
        }
        work.spend(PLACING_STEPS * (start.waiting.len() + best.snapshot.id_count()));
        (if self.goal.is_none() { trim::shrink(&best) } else { best }, passes)
    }

    /// Takes the waiting pods out of the draft, in the batches that they are served in.
    fn batches(&self, draft: &mut Draft) -> Vec<Vec<PodId>> {
        let (index, mut waiting) = (draft.index(), std::mem::take(&mut draft.waiting));
        let Some(favoured) = &self.favoured else { return vec![waiting] };
        let turn =
            |&pod: &PodId| std::cmp::Reverse((index.group(pod).priority, favoured.contains(index.group_id(pod))));
        waiting.sort_by_key(turn);
        waiting.chunk_by(|a, b| turn(a) == turn(b)).map(Vec::from).collect()
    }

    pub fn serve(&self, draft: &mut Draft, passes: &mut Vec<Pass>, work: &Work) {
        room::place_nominated(draft);
        if self.room == Room::Scheduler {
            let outcome =
                simulate_until(&draft.snapshot, &draft.waiting, None, &draft.cleared, self.effort.monitor, work);
            draft.place_all(outcome.unwrap_or_default().placed);
        }
        for ties in [Ties::Kept, Ties::Cut] {
            let has_ties = room::has_ties(draft);
            let (weights, hooks, monitor) = (self.weights, self.hooks, self.effort.monitor);
            if let Some(goal) = self.goal {
                room::fill_with(draft, ties);
                Greedy { goal, weights, hooks, monitor, passes: self.diagnostics.then_some(passes) }.buy(draft, ties);
            }
            if self.goal.is_none() || monitor.cut_short() {
                self.pack(draft, ties, work);
            }
            if self.goal.is_none() {
                Greedy { goal: Goal::LeastCost, weights, hooks, monitor, passes: None }.buy(draft, ties);
            }
            if !has_ties {
                return;
            }
        }
    }

    /// A round can leave pods that the next one places, from a lower priority group or beside a pod now placed.
    fn pack(&self, draft: &mut Draft, ties: Ties, work: &Work) {
        for round in 0.. {
            if round > 0 || self.room != Room::Packer {
                room::fill_with(draft, ties);
            }
            let (waiting, bought) = (draft.waiting.len(), draft.bought.len());
            if waiting > 0 {
                formulation::pack(draft, (ties, self.domain_choice, self.tiers), self.effort, work);
            }
            let spent_a_maximum = draft.bought.len() > bought && !draft.market.maximums.is_empty() && round < 64;
            if draft.waiting.len() == waiting && !spent_a_maximum {
                return;
            }
        }
    }
}

/// What it costs to put a pod or a node to the rules, place it, and replay that.
pub(super) const PLACING_STEPS: usize = 2_000;

/// Meets the minimums, drops the nodes that nothing needs, and replays the rest with no future domains.
pub(super) fn finish(mut draft: Draft) -> Draft {
    minimums::buy(&mut draft);
    let mut settled = trim::settle(&draft);
    room::fill(&mut settled);
    settled
}
