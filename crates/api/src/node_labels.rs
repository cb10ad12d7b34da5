//! What the labels of each vendor say about a node.

use plimsoll_engine::model::{ARCH_LABEL, INSTANCE_TYPE_LABEL, OS_LABEL, POOL_LABEL, REGION_LABEL, ZONE_LABEL};

use crate::wire::StringMap;
use crate::wire::constraint::CapacityType;

/// The labels that name a node's pool, the most telling first.
pub const POOL_LABELS: [&str; 14] = [
    POOL_LABEL,
    "sa.gardener.cloud/node-pool-name",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "worker.gardener.cloud/pool",
    "kops.k8s.io/instancegroup",
    "cluster.x-k8s.io/deployment-name",
    "cluster.x-k8s.io/pool-name",
    "doks.digitalocean.com/node-pool",
];

pub const TEMPLATE_LABELS: [&str; 2] = ["plimsoll.dev/template", "sa.gardener.cloud/node-template-name"];

pub const CAPACITY_TYPE_LABELS: [&str; 7] = [
    "karpenter.sh/capacity-type",
    "eks.amazonaws.com/capacityType",
    "cloud.google.com/gke-provisioning",
    "kubernetes.azure.com/scalesetpriority",
    "kubernetes.azure.com/priority",
    "node.kubernetes.io/lifecycle",
    "node-lifecycle",
];

const SPOT_FLAGS: [&str; 2] = ["cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible"];

/// The value of the first of `keys` that the node has, else the empty text.
pub fn first_of<'a>(labels: &'a StringMap, keys: &[&str]) -> &'a str {
    keys.iter().find_map(|key| labels.get(*key)).map_or("", |value| value)
}

pub fn instance_type(labels: &StringMap) -> &str {
    first_of(labels, &[INSTANCE_TYPE_LABEL, "beta.kubernetes.io/instance-type"])
}

pub fn region(labels: &StringMap) -> &str {
    first_of(labels, &[REGION_LABEL, "failure-domain.beta.kubernetes.io/region"])
}

pub fn zone(labels: &StringMap) -> &str {
    first_of(labels, &[ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"])
}

pub fn architecture(labels: &StringMap) -> &str {
    first_of(labels, &[ARCH_LABEL, "beta.kubernetes.io/arch"])
}

pub fn os(labels: &StringMap) -> &str {
    Some(first_of(labels, &[OS_LABEL, "beta.kubernetes.io/os"])).filter(|os| !os.is_empty()).unwrap_or("linux")
}

/// Absent if no label says.
pub fn capacity_type(labels: &StringMap) -> Option<CapacityType> {
    let is_flagged = SPOT_FLAGS.iter().any(|flag| labels.get(*flag).is_some_and(|value| value == "true"));
    let mut words = CAPACITY_TYPE_LABELS.iter().filter_map(|key| labels.get(*key));
    is_flagged.then_some(CapacityType::Spot).or_else(|| words.find_map(|word| CapacityType::from_word(word)))
}

/// Whether a label or a taint marks spot capacity, in a vendor's words or in a user's: `lifecycle=spot`, `spot=true`.
pub fn means_spot(key: &str, value: &str) -> bool {
    let is_spot = |word: &str| CapacityType::from_word(word) == Some(CapacityType::Spot);
    let is_flag = SPOT_FLAGS.contains(&key) || key.rsplit('/').next().is_some_and(is_spot);
    is_spot(value) || (is_flag && matches!(value, "true" | ""))
}
