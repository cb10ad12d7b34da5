//! Which disruption budgets cover which pods, and what the Eviction API would answer.

use std::collections::HashMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::{Budget, BudgetRule, BudgetStatus, Cluster, Ids, Operator, Pod, PodId};
use crate::removal::Blocker;

type Covering = SmallVec<[usize; 2]>;

pub(super) struct Budgets<'a> {
    cluster: &'a Cluster,
    statuses: Vec<BudgetStatus>,
    /// Only the pods that some budget selects.
    covering: FxHashMap<PodId, Covering>,
}

impl<'a> Budgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let covering = covering(cluster);
        let mut counts = vec![(0, 0); cluster.budgets.len()];
        for (&pod, budgets) in &covering {
            let pod = &cluster.pods[pod];
            for &budget in budgets {
                counts[budget].0 += u32::from(!pod.terminating);
                counts[budget].1 += u32::from(!pod.terminating && pod.node.is_some() && !pod.eviction.unready);
            }
        }
        let status = |(budget, (expected, healthy)): (&Budget, _)| {
            budget.status.unwrap_or_else(|| worked_out(budget.rule, expected, healthy))
        };
        Self { cluster, statuses: cluster.budgets.iter().zip(counts).map(status).collect(), covering }
    }

    pub fn allowed(&self, budget: usize) -> u32 {
        self.statuses[budget].allowed
    }

    /// The budget that evicting the pod counts against, if any, or why the eviction would be refused.
    pub fn charge(&self, pod: PodId) -> Result<Option<usize>, Blocker> {
        let budget = match self.covering.get(&pod).map_or(&[][..], |budgets| budgets) {
            [] => return Ok(None),
            &[budget] => budget,
            several => return Err(Blocker::SeveralBudgets { pod, budgets: several.to_vec() }),
        };
        let (status, unready) = (self.statuses[budget], self.cluster.pods[pod].eviction.unready);
        let is_met = status.healthy >= status.desired_healthy && status.desired_healthy > 0;
        if unready && self.cluster.budgets[budget].always_evicts_unready {
            Ok(None)
        } else if status.allowed > 0 {
            // Even an unready pod is counted, as it may be Ready by the time that its turn comes.
            Ok(Some(budget))
        } else if unready && is_met {
            Ok(None)
        } else {
            Err(Blocker::Budget { budget, pod, status })
        }
    }
}

/// What the disruption controller would write, taking the pods that there are for those that there should be.
fn worked_out(rule: Option<BudgetRule>, expected: u32, healthy: u32) -> BudgetStatus {
    let desired_healthy = match rule {
        Some(BudgetRule::MinAvailable(least)) => least.rounded_up(expected),
        Some(BudgetRule::MaxUnavailable(most)) => expected.saturating_sub(most.rounded_up(expected)),
        None => return BudgetStatus { healthy, ..BudgetStatus::default() },
    };
    BudgetStatus { allowed: healthy.saturating_sub(desired_healthy), healthy, desired_healthy }
}

fn covering(cluster: &Cluster) -> FxHashMap<PodId, Covering> {
    // Each budget is filed under a label that its pods must have, so that a pod is put only to a few.
    let mut filed = HashMap::<(&str, Option<(&str, &str)>), Vec<usize>>::new();
    for (id, budget) in cluster.budgets.iter().enumerate() {
        let needed = budget.selector.0.iter().find_map(|requirement| match &requirement.operator {
            Operator::In(values) => Some(values.iter().map(|value| Some((&*requirement.key, &**value))).collect()),
            _ => None,
        });
        for label in needed.unwrap_or(vec![None]) {
            filed.entry((&budget.namespace, label)).or_default().push(id);
        }
    }
    let budgets_of = |pod: &Pod| {
        let labels = pod.labels.iter().map(|(key, value)| Some((&**key, &**value))).chain([None]);
        let near = labels.filter_map(|label| filed.get(&(&*pod.namespace, label))).flatten().copied();
        let mut budgets: Covering = near.filter(|&id| cluster.budgets[id].selector.matches(&pod.labels)).collect();
        budgets.sort_unstable();
        budgets.dedup();
        budgets
    };
    let mut known = FxHashMap::default();
    let covered = cluster.pods.iter_enumerated().filter_map(|(id, pod)| {
        let address = (pod.namespace.as_ptr().addr(), pod.labels.address());
        let budgets: &Covering = known.entry(address).or_insert_with(|| budgets_of(pod));
        (!budgets.is_empty()).then(|| (id, budgets.clone()))
    });
    if filed.is_empty() { FxHashMap::default() } else { covered.collect() }
}
