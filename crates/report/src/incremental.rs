//! Advice in parts that add up to the whole: their lists join, and their numbers sum.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_api::advice::{Advice, Cost, ScaleOutPlan, Spec, Status};
use plimsoll_api::basis::Basis;
use plimsoll_api::kind::OWN_API_VERSION;
use plimsoll_engine::model::Money;
use plimsoll_engine::plan::{NewNode, Plan};

use crate::advice::{self, Detail};

/// What step 0 buys from one priority group.
#[derive(Debug, Clone, PartialEq)]
pub struct Share {
    pub pool_priority: i32,
    pub template_priority: i32,
    pub advice: Advice,
}

/// One for each priority group that step 0 buys from, the highest first.
pub fn shares<'a>(basis: impl Into<Basis<'a>>, plan: &Plan, detail: Detail) -> Vec<Share> {
    let basis = basis.into();
    let input = basis.input;
    let mut groups: BTreeMap<_, Vec<NewNode>> = BTreeMap::new();
    for node in plan.new_nodes.iter().filter(|node| node.step == 0) {
        let pool = &input.constraint.pools[node.offering.pool];
        let priorities = (pool.priority, pool.templates[node.offering.template].priority);
        groups.entry(Reverse(priorities)).or_default().push(node.clone());
    }
    let share = |(Reverse((pool_priority, template_priority)), new_nodes): (_, Vec<NewNode>)| {
        let part = Plan { new_nodes, ..Plan::default() };
        let hourly = hourly(&part, |_| true);
        let estimated = part.new_nodes.iter().any(|node| node.price.estimated);
        let spec = Spec {
            constraint_ref: basis.constraint_ref.clone(),
            scale_out_plan: ScaleOutPlan { items: advice::purchases(input, &part), ..ScaleOutPlan::default() },
            assignments: detail.assignments.then(|| advice::assignments(input, &part)),
            ..Spec::default()
        };
        let cost = Cost { added_hourly: hourly, pending_hourly: hourly, estimated, ..Cost::default() };
        let status = Status { cost, ..Status::default() };
        let advice = Advice { api_version: OWN_API_VERSION.into(), kind: advice::KIND.into(), spec, status };
        Share { pool_priority, template_priority, advice }
    };
    groups.into_iter().map(share).collect()
}

/// All of the advice that is in none of the [`shares`].
pub fn remainder<'a>(basis: impl Into<Basis<'a>>, plan: &Plan, detail: Detail) -> Advice {
    let basis = basis.into();
    let mut advice = advice::build(basis, plan, detail);
    advice.spec.scale_out_plan.items.retain(|item| item.step > 0);
    if let Some(assignments) = &mut advice.spec.assignments {
        assignments.nodes.retain(|node| node.step > 0);
    }
    advice.status.cost.pending_hourly = 0.0;
    advice.status.cost.added_hourly = hourly(plan, |node| node.step > 0);
    advice
}

fn hourly(plan: &Plan, counts: impl Fn(&&NewNode) -> bool) -> f64 {
    plan.new_nodes.iter().filter(counts).map(|node| node.price.hourly).sum::<Money>().units()
}
