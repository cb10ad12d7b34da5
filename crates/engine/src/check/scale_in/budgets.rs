//! The node budget and the disruption budgets of one step.

use super::{Hazard, evictable, require};
use crate::check::PlainCluster;
use crate::model::{Budget, BudgetRule, BudgetStatus, Input, Pod, Portion};

pub(super) fn check(cluster: &PlainCluster, nodes: &[usize], step: u32, is_indivisible: bool) -> Result<(), Hazard> {
    let input = cluster.input;
    for (id, pool) in input.constraint.pools.iter().enumerate() {
        let size = input.cluster.nodes.iter().filter(|node| node.pool == Some(id)).count();
        let most = match pool.scale_in.node_budget {
            Portion::Count(count) => count as usize,
            Portion::Percent(percent) => size * percent as usize / 100,
        };
        let removed = nodes.iter().filter(|&&node| input.cluster.nodes[node].pool == Some(id)).count();
        require(removed <= most.max(1) || is_indivisible, || Hazard::OverNodeBudget { step, pool: pool.name.clone() })?;
    }

    let evicted: Vec<&Pod> = nodes.iter().flat_map(|&node| evictable(cluster, node)).collect();
    for budget in &input.cluster.budgets {
        let status = status(input, budget);
        let is_met = status.desired_healthy > 0 && status.healthy >= status.desired_healthy;
        let covered: Vec<&Pod> = evicted.iter().copied().filter(|pod| selects(budget, pod)).collect();
        let is_shared = |pod: &&Pod| input.cluster.budgets.iter().filter(|other| selects(other, pod)).count() > 1;
        let is_free = |pod: &&&Pod| pod.eviction.unready && (budget.always_evicts_unready || is_met);
        let charged = covered.len() - covered.iter().filter(is_free).count();
        let fits = charged <= status.allowed as usize || (nodes.len() == 1 && status.allowed > 0);
        require(fits && !covered.iter().any(is_shared), || Hazard::OverDisruptionBudget {
            step,
            budget: budget.name.clone(),
        })?;
    }
    Ok(())
}

fn selects(budget: &Budget, pod: &Pod) -> bool {
    budget.namespace == pod.namespace && budget.selector.matches(&pod.labels)
}

fn status(input: &Input, budget: &Budget) -> BudgetStatus {
    let pods = input.cluster.pods.iter().filter(|pod| selects(budget, pod) && !pod.terminating);
    let expected = pods.clone().count() as u32;
    let healthy = pods.filter(|pod| pod.node.is_some() && !pod.eviction.unready).count() as u32;
    let number = |portion: Portion| match portion {
        Portion::Count(count) => count,
        Portion::Percent(percent) => (f64::from(expected) * f64::from(percent) / 100.0).ceil() as u32,
    };
    budget.status.unwrap_or_else(|| {
        let desired = budget.rule.map(|rule| match rule {
            BudgetRule::MinAvailable(least) => number(least),
            BudgetRule::MaxUnavailable(most) => expected.saturating_sub(number(most)),
        });
        let allowed = desired.map_or(0, |desired| healthy.saturating_sub(desired));
        BudgetStatus { allowed, healthy, desired_healthy: desired.unwrap_or(0) }
    })
}
