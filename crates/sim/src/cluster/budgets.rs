//! The disruption controller and the Eviction API. They share nothing with the planner's reckoning, which they test.

use plimsoll_engine::model::{Budget, BudgetRule, BudgetStatus, Pod};

use super::{Refusal, keeps_its_name};

fn covers(budget: &Budget, pod: &Pod) -> bool {
    budget.namespace == pod.namespace && budget.selector.matches(&pod.labels)
}

pub fn status<'a>(budget: &Budget, pods: impl Iterator<Item = &'a Pod>) -> BudgetStatus {
    let (mut expected, mut healthy) = (0u32, 0u32);
    for pod in pods.filter(|pod| covers(budget, pod)) {
        // Every replica that is wanted has a pod: a live one, or one whose name its successor waits for.
        expected += u32::from(!pod.terminating || keeps_its_name(pod));
        healthy += u32::from(pod.node.is_some() && !pod.terminating && !pod.eviction.unready);
    }
    let desired_healthy = match budget.rule {
        Some(BudgetRule::MinAvailable(least)) => least.rounded_up(expected),
        Some(BudgetRule::MaxUnavailable(most)) => expected.saturating_sub(most.rounded_up(expected)),
        None => return BudgetStatus { healthy, ..BudgetStatus::default() },
    };
    BudgetStatus { allowed: healthy.saturating_sub(desired_healthy), healthy, desired_healthy }
}

pub fn admit<'a>(budgets: &[Budget], pod: &Pod, pods: impl Iterator<Item = &'a Pod>) -> Result<(), Refusal> {
    let mut covering = budgets.iter().filter(|budget| covers(budget, pod));
    let Some(budget) = covering.next() else { return Ok(()) };
    if covering.next().is_some() {
        return Err(Refusal::SeveralBudgets);
    }
    let status = status(budget, pods);
    let is_met = status.desired_healthy > 0 && status.healthy >= status.desired_healthy;
    let goes_free = pod.eviction.unready && (budget.always_evicts_unready || is_met);
    if goes_free || status.allowed > 0 { Ok(()) } else { Err(Refusal::Budget(budget.name.clone())) }
}
