//! A NodePool's consolidation settings and budgets, as a scale-in policy.

use serde::Deserialize;

use crate::import::pools::{Draft, Site};
use crate::time::Span;
use crate::wire::Text;
use crate::wire::disruption::{ScaleInMode, ScaleInPolicy};
use crate::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Disruption {
    pub consolidation_policy: Text,
    pub consolidate_after: Text,
    pub expire_after: Text,
    pub budgets: Vec<Budget>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    pub nodes: Text,
    pub schedule: Text,
    pub reasons: Vec<Text>,
}

pub(super) fn scale_in_policy(
    draft: &mut Draft,
    disruption: &Disruption,
    site: &Site<'_>,
) -> Result<Option<ScaleInPolicy>> {
    let mut policy = ScaleInPolicy::default();
    match &*disruption.consolidation_policy {
        "WhenEmpty" => policy.mode = Some(ScaleInMode::WhenIdle),
        "" | "WhenUnderutilized" | "WhenEmptyOrUnderutilized" => {}
        other => draft.ignore(format!("consolidationPolicy {other}: nodes are consolidated wherever that costs less")),
    }
    match &*disruption.consolidate_after {
        "" => {}
        "Never" => policy.mode = Some(ScaleInMode::Never),
        after => policy.hold = Some(after.parse::<Span>().map_err(|cause| Error::new(cause).at("consolidateAfter"))?),
    }
    let nodes = site.members(&draft.pool).count() as u64;
    let mut tightest: Option<(u64, &Text)> = None;
    for budget in &disruption.budgets {
        let covers = |reason: &str| budget.reasons.is_empty() || budget.reasons.iter().any(|own| own == reason);
        let digits = budget.nodes.trim_end_matches('%');
        let number: u32 = digits
            .parse()
            .map_err(|_| Error::new(format!("`{}` is not a count or a percentage", budget.nodes)).at("budgets"))?;
        let allowed =
            if digits == budget.nodes { number.into() } else { (u64::from(number) * nodes.max(1)).div_ceil(100) };
        if !covers("Underutilized") && !covers("Empty") {
            continue;
        } else if !budget.schedule.is_empty() {
            draft.ignore(format!(
                "the budget of {} on the schedule `{}`: carry out removals outside it",
                budget.nodes, budget.schedule
            ));
        } else if number == 0 {
            policy.mode = Some(if covers("Empty") || policy.mode == Some(ScaleInMode::Never) {
                ScaleInMode::Never
            } else {
                ScaleInMode::WhenIdle
            });
        } else if tightest.is_none_or(|(least, _)| allowed < least) {
            tightest = Some((allowed, &budget.nodes));
        }
    }
    policy.node_budget = tightest
        .map(|(_, nodes)| nodes.parse())
        .transpose()
        .map_err(|cause: String| Error::new(cause).at("budgets"))?;
    Ok(Some(policy).filter(|policy| *policy != ScaleInPolicy::default()))
}
