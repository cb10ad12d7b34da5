//! Kinds that their name on the wire does not tell.

use plimsoll_api::gardener;
use plimsoll_api::kind::{Kind, PRIORITY_EXPANDER, group_of};

/// The kind of an object that goes by many names on the wire, or that only its own name sets apart.
pub fn kind_of(api_version: &str, kind: &str, name: &str) -> Option<Kind> {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| kind.ends_with(ending));
    match group_of(api_version) {
        "" if kind == "ConfigMap" => (name == PRIORITY_EXPANDER).then_some(Kind::PriorityExpander),
        "" | gardener::GROUP => gardener::older_kind(kind),
        "infrastructure.cluster.x-k8s.io" if ends_with(&["MachineTemplate", "MachinePool"]) => {
            Some(Kind::MachineTemplate)
        }
        "infrastructure.cluster.x-k8s.io" if ends_with(&["Cluster"]) => Some(Kind::InfrastructureCluster),
        "karpenter.k8s.aws" | "karpenter.azure.com" | "karpenter.k8s.gcp"
            if ends_with(&["NodeClass", "AWSNodeTemplate"]) =>
        {
            Some(Kind::NodeClass)
        }
        _ => None,
    }
}
