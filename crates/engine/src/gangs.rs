//! Gangs: groups of stand-ins that get room together or not at all.
//!
//! The planner itself places as many pods as it can. So it is asked, in turn, which groups it can place whole, and
//! the plan is then made without the others.

use std::borrow::Cow;

use crate::id_set::IdSet;
use crate::index::Index;
use crate::market::Market;
use crate::model::{Input, PodId, Terms};
use crate::monitor::Monitor;
use crate::plan::{Plan, Unsatisfied};
use crate::scale_out;
use crate::stand_ins::{on_terms, refusal};

/// `try_for` is a quicker `plan_for`, of which only the pods placed matter.
pub(crate) fn keep_whole(
    input: &Input,
    groups: &[Vec<PodId>],
    try_for: impl Fn(&Input) -> Plan,
    plan_for: impl Fn(&Input) -> Plan,
) -> Plan {
    if groups.is_empty() {
        return plan_for(input);
    }
    let mut round = Round::hold(input, groups, &try_for);
    loop {
        let mut plan = plan_for(&round.input);
        let placed = placed(&plan);
        let Some(last) = round.admitted.iter().rposition(|group| !is_whole(group, &placed)) else {
            plan.unsatisfied.extend(round.refused);
            return plan;
        };
        let group = round.admitted.remove(last);
        round.withhold(group, true);
        round.refuse(group, &plan);
    }
}

/// The input without the groups that do not fit whole in the room that `seen` has, which is the same cluster.
///
/// Where nothing is bought, such a group would otherwise keep nodes that are of no use to it.
pub(crate) fn without_misfits<'a>(input: &'a Input, seen: impl FnOnce() -> Input, monitor: &Monitor) -> Cow<'a, Input> {
    let groups = on_terms(&input.cluster.pods, Terms::AllOrNone);
    if groups.is_empty() {
        return Cow::Borrowed(input);
    }
    let placement = |input: &Input| {
        let index = Index::new(input, |_| false, monitor.cancellation());
        scale_out::plan_without_buying(&Market::new(&index).narrowed(|_| false), monitor).0
    };
    let mut input = input.clone();
    for refusal in Round::hold(&seen(), &groups, &placement).refused {
        refusal.pods.iter().for_each(|&pod| input.cluster.pods[pod].gated = true);
    }
    Cow::Owned(input)
}

fn placed(plan: &Plan) -> IdSet<PodId> {
    plan.assignments.iter().map(|assignment| assignment.pod).collect()
}

fn is_whole(group: &[PodId], placed: &IdSet<PodId>) -> bool {
    group.iter().all(|&pod| placed.contains(pod))
}

struct Round<'g> {
    /// In it, only the admitted groups ask for nodes. Every pod keeps its position.
    input: Input,
    admitted: Vec<&'g [PodId]>,
    refused: Vec<Unsatisfied>,
}

impl<'g> Round<'g> {
    fn hold(input: &Input, groups: &'g [Vec<PodId>], try_for: &impl Fn(&Input) -> Plan) -> Self {
        let mut round = Self { input: input.clone(), admitted: Vec::new(), refused: Vec::new() };
        groups.iter().for_each(|group| round.withhold(group, true));
        round.admit(groups, try_for);
        round
    }

    fn withhold(&mut self, group: &[PodId], is_withheld: bool) {
        group.iter().for_each(|&pod| self.input.cluster.pods[pod].gated = is_withheld);
    }

    /// Admits each group that fits with those before it. Halving finds a few misfits among many in few trials.
    fn admit(&mut self, batch: &'g [Vec<PodId>], try_for: &impl Fn(&Input) -> Plan) {
        batch.iter().for_each(|group| self.withhold(group, false));
        let trial = try_for(&self.input);
        let (placed, groups) = (placed(&trial), batch.iter().map(Vec::as_slice));
        if self.admitted.iter().copied().chain(groups.clone()).all(|group| is_whole(group, &placed)) {
            return self.admitted.extend(groups);
        }
        batch.iter().for_each(|group| self.withhold(group, true));
        // If none of them got any room, none stood in another's way.
        if batch.len() == 1 || !batch.iter().flatten().any(|&pod| placed.contains(pod)) {
            return batch.iter().for_each(|group| self.refuse(group, &trial));
        }
        let (earlier, later) = batch.split_at(batch.len() / 2);
        self.admit(earlier, try_for);
        self.admit(later, try_for);
    }

    /// Room that the group took from an admitted one is not its own.
    fn refuse(&mut self, group: &[PodId], trial: &Plan) {
        let placed = placed(trial);
        let left_out = |pods: &[PodId]| pods.iter().copied().filter(|&pod| !placed.contains(pod)).collect::<Vec<_>>();
        let (own, displaced) = (left_out(group), left_out(&self.admitted.concat()));
        let would_fit = group.len().saturating_sub(own.len() + displaced.len());
        let culprits = if own.is_empty() { displaced } else { own };
        self.refused.push(refusal(group, would_fit, &trial.unsatisfied, &culprits.into_iter().collect()));
    }
}
