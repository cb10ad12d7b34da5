//! Tells a user's names from Kubernetes' and the vendors' own words. Whatever is not known to be public is replaced.

use std::collections::BTreeSet;

use plimsoll_engine::model::{ARCH_LABEL, OS_LABEL};
use rayon::prelude::*;
use serde_json::Value;

use super::pseudonyms::Pseudonyms;
use crate::quantity::Quantity;
use crate::time::{Span, Time};

/// Fields whose values, at any depth, are an enum's words or a vendor's. So are those that end in `Policy` or `Mode`.
const PUBLIC_FIELDS: [&str; 35] = [
    "maintenanceWindows",
    "apiVersion",
    "kind",
    "operator",
    "effect",
    "phase",
    "conditions",
    "protocol",
    "hostIP",
    "whenUnsatisfiable",
    "type",
    "medium",
    "accessModes",
    "mode",
    "errorType",
    "capacityType",
    "architecture",
    "instanceType",
    "instanceTypes",
    "region",
    "availabilityZone",
    "availabilityZones",
    "driver",
    "provisioner",
    "attacher",
    "expression",
    "attributes",
    "matchAttribute",
    "deviceClassName",
    "plugins",
    "defaultingType",
    "provisioningClassName",
    "apiGroup",
    "refused",
    "version",
];

/// Fields whose keys are the user's, and whose values may be.
const LABEL_MAPS: [&str; 5] = ["labels", "matchLabels", "nodeSelector", "selector", "annotations"];

/// Fields whose keys are resources, and whose values are amounts.
const RESOURCE_MAPS: [&str; 14] = [
    "requests",
    "limits",
    "capacity",
    "allocatable",
    "allocatedResources",
    "overhead",
    "podFixed",
    "min",
    "max",
    "default",
    "defaultRequest",
    "quota",
    "kubeReservedCapacity",
    "systemReservedCapacity",
];

const PUBLIC_WORDS: [&str; 28] = [
    "true",
    "false",
    "yes",
    "cpu",
    "memory",
    "pods",
    "pid",
    "storage",
    "ephemeral-storage",
    "metadata.name",
    "linux",
    "windows",
    "amd64",
    "arm64",
    "master",
    "on-completion",
    "observed",
    "default-scheduler",
    "system-node-critical",
    "system-cluster-critical",
    "pod-template-hash",
    "agentpool",
    "node-lifecycle",
    "type",
    "virtual-kubelet",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "CriticalAddonsOnly",
];

/// Keys under these domains are defined by Kubernetes or a vendor.
const PUBLIC_DOMAINS: [&str; 19] = [
    "kubernetes.io",
    "k8s.io",
    "x-k8s.io",
    "plimsoll.dev",
    "karpenter.sh",
    "k8s.aws",
    "amazonaws.com",
    "aws.com",
    "eksctl.io",
    "google.com",
    "gke.io",
    "azure.com",
    "digitalocean.com",
    "gardener.cloud",
    "cilium.io",
    "nvidia.com",
    "amd.com",
    "intel.com",
    "openstack.org",
];

/// How the keys of public labels end whose values are public too.
const PUBLIC_VALUE_ENDINGS: [&str; 12] = [
    ARCH_LABEL,
    OS_LABEL,
    "instance-type",
    "/region",
    "/zone",
    "capacity-type",
    "capacityType",
    "priority",
    "lifecycle",
    "provisioning",
    "compute-type",
    "node-lifecycle",
];

fn is_public_word(text: &str) -> bool {
    let is_under = |domain: &str| {
        PUBLIC_DOMAINS
            .iter()
            .any(|public| domain.strip_suffix(public).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')))
    };
    let is_public_key = text.split_once('/').is_some_and(|(domain, name)| {
        is_under(domain) && (domain != "node-role.kubernetes.io" || matches!(name, "control-plane" | "master"))
    });
    // A long number may be an account's.
    let amount = text.trim_start_matches("hugepages-").trim_start_matches('-').trim_end_matches('%');
    let is_figure = (amount.len() < 10 && amount.parse::<Quantity>().is_ok())
        || text.parse::<Span>().is_ok()
        || text.parse::<Time>().is_ok();
    is_public_key || is_figure || PUBLIC_WORDS.contains(&text) || text.ends_with("/gpu")
}

/// Visits each string that is data, not a field's name, and says whether its place makes it public.
fn visit(value: &mut Value, field: &str, is_public: bool, each: &mut impl FnMut(&mut String, bool)) {
    match value {
        Value::String(text) => each(text, is_public || field.ends_with("Policy") || field.ends_with("Mode")),
        Value::Array(elements) => elements.iter_mut().for_each(|element| visit(element, field, is_public, each)),
        Value::Object(members) => {
            let (holds_labels, holds_amounts) = (LABEL_MAPS.contains(&field), RESOURCE_MAPS.contains(&field));
            for (mut key, mut member) in std::mem::take(members) {
                let is_scalar = !member.is_object() && !member.is_array();
                // `limits` of a constraint and `requests` of a claim are not lists of resources.
                let is_amount = holds_amounts && is_scalar && key != "maxNodes" && key != "count" && is_amount(&member);
                if is_amount || (holds_labels && is_scalar) {
                    let has_public_value =
                        is_public_word(&key) && PUBLIC_VALUE_ENDINGS.iter().any(|end| key.ends_with(end));
                    visit(&mut member, "", is_public || is_amount || has_public_value, each);
                    each(&mut key, is_public);
                } else {
                    let is_vendors = matches!((field, &*key), ("pluginConfig" | "drivers", "name"))
                        || (field == "devices" && key == "capacity");
                    visit(&mut member, &key, is_public || is_vendors || PUBLIC_FIELDS.contains(&&*key), each);
                }
                members.insert(key, member);
            }
        }
        _ => {}
    }
}

fn is_amount(value: &Value) -> bool {
    value.is_number() || value.as_str().is_some_and(|text| text.parse::<Quantity>().is_ok())
}

/// Replaces the names in objects, each of which is a line of JSON. A string that is public anywhere stays everywhere.
pub fn rewrite(lines: &mut [String]) -> serde_json::Result<()> {
    let (mut public, mut private) = (BTreeSet::new(), BTreeSet::new());
    for line in lines.iter() {
        visit(&mut serde_json::from_str(line)?, "", false, &mut |text, is_public| {
            if is_public { &mut public } else { &mut private }.insert(std::mem::take(text));
        });
    }
    private.retain(|text: &String| !public.contains(text) && !is_public_word(text));
    let pseudonyms = Pseudonyms::new(private.iter().map(String::as_str));
    lines.par_iter_mut().try_for_each(|line| {
        let mut object: Value = serde_json::from_str(line)?;
        visit(&mut object, "", false, &mut |text, _| {
            if private.contains(text) {
                *text = pseudonyms.of(text);
            }
        });
        *line = object.to_string();
        Ok(())
    })
}
