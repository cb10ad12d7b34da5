//! PodDisruptionBudgets.

use plimsoll_api::kind::Kind;
use plimsoll_api::wire::disruption as wire;
use plimsoll_api::{Error, Notice, Result};
use plimsoll_engine::model::{Budget, BudgetRule, BudgetStatus, Selector};
use plimsoll_objects::{Object, Objects};

use crate::lower::selectors;

pub fn lower(objects: &Objects, notices: &mut Vec<Notice>) -> Result<Vec<Budget>> {
    let parsed = objects.parse_all::<wire::Budget>(Kind::PodDisruptionBudget)?;
    parsed.into_iter().map(|(object, budget)| lower_one(object, &budget, notices)).collect()
}

fn lower_one(object: &Object, budget: &wire::Budget, notices: &mut Vec<Notice>) -> Result<Budget> {
    let spec = &budget.spec;
    let rule = match (spec.min_available, spec.max_unavailable) {
        (Some(_), Some(_)) => {
            let error = Error::new("spec: minAvailable and maxUnavailable cannot both be set");
            return Err(object.blame(error.with_hint("leave one out")));
        }
        (Some(least), None) => Some(BudgetRule::MinAvailable(least.0)),
        (None, most) => most.map(|most| BudgetRule::MaxUnavailable(most.0)),
    };
    let mut lowered = Budget {
        namespace: (*object.namespace).into(),
        name: (*object.name).into(),
        selector: Selector::nothing(),
        rule,
        always_evicts_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        status: status(object, budget),
    };
    match spec.selector.as_ref().map(selectors::label_selector) {
        Some(Ok(selector)) => lowered.selector = selector,
        Some(Err(invalid)) => {
            let message = format!("{object} has a bad selector ({invalid}), so no pod of its namespace is evicted");
            notices.push(Notice::new("InvalidBudget", message).about([object.key()]));
            (lowered.selector, lowered.status) = (Selector::default(), Some(BudgetStatus::default()));
            lowered.always_evicts_unready = false;
        }
        None => {}
    }
    Ok(lowered)
}

fn status(object: &Object, budget: &wire::Budget) -> Option<BudgetStatus> {
    let status = &budget.status;
    let allowed = status.disruptions_allowed?.max(0).unsigned_abs();
    // `kubectl create --dry-run` and some charts write a status of zeros that no controller has seen.
    let is_blank = (allowed, status.current_healthy, status.desired_healthy, status.expected_pods) == (0, 0, 0, 0);
    if is_blank && !object.observed && status.observed_generation.is_none() {
        return None;
    }
    // The Eviction API refuses until the controller has caught up with an edit.
    let is_stale = status.observed_generation.is_some_and(|seen| seen < budget.metadata.generation);
    Some(BudgetStatus {
        allowed: if is_stale { 0 } else { allowed },
        healthy: status.current_healthy,
        desired_healthy: status.desired_healthy,
    })
}
