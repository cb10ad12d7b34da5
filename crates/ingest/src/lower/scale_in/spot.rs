//! Finds the pods whose owners have chosen spot capacity.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_api::node_labels::{CAPACITY_TYPE_LABELS, means_spot};
use plimsoll_engine::model::{
    CapacityType, Cluster, Constraint, Operator, PodRules, Requirement, Role, Taint, Toleration,
};

use crate::lower::infer::is_passing_taint;

pub fn mark(constraint: &Constraint, cluster: &mut Cluster) {
    let taints = spot_taints(constraint, cluster);
    let mut verdicts = HashMap::default();
    for pod in cluster.pods.iter_mut().filter(|pod| pod.role == Role::Workload) {
        let verdict = verdicts.entry(Arc::as_ptr(&pod.rules));
        pod.eviction.accepts_spot = *verdict.or_insert_with(|| selects(&pod.rules) || tolerates(&pod.rules, &taints));
    }
}

/// The taints that only spot capacity has. To tolerate one that other nodes have too says nothing about spot.
fn spot_taints(constraint: &Constraint, cluster: &Cluster) -> Vec<Taint> {
    let of_nodes = cluster.nodes.iter().map(|node| (&node.taints, node.capacity_type == CapacityType::Spot));
    let of_pools = (constraint.pools.iter())
        .map(|pool| (&pool.taints, pool.templates.iter().all(|it| it.capacity_type == CapacityType::Spot)));
    let (mut on_spot, mut elsewhere) = (HashSet::default(), HashSet::default());
    for (taints, is_spot) in of_nodes.chain(of_pools) {
        if is_spot { &mut on_spot } else { &mut elsewhere }.extend(taints);
    }
    on_spot.difference(&elsewhere).filter(|taint| !is_passing_taint(&taint.key)).map(|&taint| taint.clone()).collect()
}

fn selects(rules: &PodRules) -> bool {
    let required = rules.node_affinity.iter().flat_map(|affinity| &affinity.0);
    let terms = required.chain(rules.preferences.nodes.iter().map(|preferred| &preferred.term));
    let names_spot = |Requirement { key, operator }: &Requirement| match operator {
        Operator::In(values) => values.iter().any(|value| means_spot(key, value)),
        Operator::Exists => means_spot(key, ""),
        _ => false,
    };
    terms.flat_map(|term| &term.labels.0).chain(&rules.node_selector.0).any(names_spot)
}

/// A toleration of every taint does not count. It is written for pods that must run whatever is wrong with a node.
fn tolerates(rules: &PodRules, spot_taints: &[Taint]) -> bool {
    rules.tolerations.iter().any(|toleration @ Toleration { key, value, .. }| {
        let Some(key) = key else { return false };
        means_spot(key, value.as_deref().unwrap_or(""))
            || (value.is_none() && CAPACITY_TYPE_LABELS.contains(&&**key))
            || spot_taints.iter().any(|taint| toleration.tolerates(taint))
    })
}
