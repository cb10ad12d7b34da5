//! The stock scheduler's scores.

use crate::index::{ClassId, HOSTNAME_KEY, Index, MachineId, PodId};
use crate::rules::node;
use crate::snapshot::{Site, Snapshot};

/// What avoiding a `PreferNoSchedule` taint, or one like pod in a spread's domain, is worth in preference weights.
const STRONGEST_WEIGHT: i64 = 100;

/// How much a pod prefers a class of node, by its preferred node affinity and the taints that it would rather avoid.
pub(crate) fn liking(index: &Index, pod: PodId, class: ClassId) -> i64 {
    preferred_weight(index, pod, class) - STRONGEST_WEIGHT * disliked_taints(index, pod, class)
}

/// How much the pods across a new node's wider domains attract a pod, less how they crowd its soft spreads.
pub(crate) fn wide_pull(snapshot: &Snapshot, pod: PodId, machine: MachineId) -> i64 {
    let (index, profile) = (snapshot.index(), snapshot.index().profile(pod));
    let crowding = profile
        .soft_spread
        .iter()
        .map(|spread| (spread.counter, -STRONGEST_WEIGHT / i64::from(spread.max_skew.max(1))));
    let wide = profile
        .pulls
        .iter()
        .copied()
        .chain(crowding)
        .filter(|&(counter, _)| index.counters[counter].key != HOSTNAME_KEY);
    wide.map(|(counter, weight)| weight * i64::from(snapshot.count_near(counter, Site::Fresh(machine)).unwrap_or(0)))
        .sum()
}

fn preferred_weight(index: &Index, pod: PodId, class: ClassId) -> i64 {
    let class = &index.classes[class];
    let met = index
        .profile(pod)
        .preferred_nodes
        .iter()
        .filter(|preferred| preferred.term.matches(&class.name, &class.labels));
    met.map(|preferred| i64::from(preferred.weight)).sum()
}

fn disliked_taints(index: &Index, pod: PodId, class: ClassId) -> i64 {
    let taints = &index.classes[class].taints;
    if taints.is_empty() { 0 } else { node::disliked(taints, &index.pod(pod).rules.tolerations).count() as i64 }
}
