//! Dynamic resource allocation: `resource.k8s.io/v1`, and where they differ its betas.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Text;
use super::meta::WithSpec;
use super::pod::{Named, Present};
use super::selector::NodeSelector;
use super::storage::Metadata;
use crate::quantity::Quantity;

/// Like devices that each node of a template has. This one is ours.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceGroup {
    pub driver: Text,
    pub count: u16,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<Text, Attribute>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: BTreeMap<Text, Capacity>,
}

/// Exactly one is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attribute {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub string: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub int: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bool: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    pub value: Quantity,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassSpec {
    pub selectors: Vec<Selector>,
    pub extended_resource_name: Text,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Selector {
    pub cel: Cel,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Cel {
    pub expression: Text,
}

/// With neither a name nor a selector of nodes, here or on a device, every node can use the device.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceSpec {
    pub driver: Text,
    pub pool: Pool,
    pub node_name: Text,
    pub node_selector: Option<NodeSelector>,
    pub devices: Vec<Device>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub name: Text,
    pub generation: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    pub name: Text,
    /// In `v1beta1`, holds all but the name.
    pub basic: Option<Box<Device>>,
    pub attributes: BTreeMap<Text, Attribute>,
    pub capacity: BTreeMap<Text, Capacity>,
    pub node_name: Text,
    pub node_selector: Option<NodeSelector>,
    pub taints: Vec<Present>,
    pub consumes_counters: Vec<Present>,
    pub allow_multiple_allocations: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Metadata,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

pub type ClaimTemplate = WithSpec<WithSpec<ClaimSpec>>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
    pub devices: DeviceClaim,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceClaim {
    pub requests: Vec<Request>,
    pub constraints: Vec<Constraint>,
}

/// A request, its `exactly`, or one of its `firstAvailable`. In `v1beta1` a request is its own `exactly`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub name: Text,
    pub exactly: Option<Box<Request>>,
    pub first_available: Vec<Request>,
    pub device_class_name: Text,
    pub selectors: Vec<Selector>,
    pub allocation_mode: AllocationMode,
    pub count: u32,
    pub admin_access: bool,
    pub capacity: Option<Present>,
}

impl Request {
    pub fn alternatives(&self) -> &[Self] {
        if self.first_available.is_empty() {
            std::slice::from_ref(self.exactly.as_deref().unwrap_or(self))
        } else {
            &self.first_available
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
pub enum AllocationMode {
    #[default]
    #[serde(alias = "")]
    ExactCount,
    All,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraint {
    /// Names of requests, or `request/alternative`. Empty for all.
    pub requests: Vec<Text>,
    pub match_attribute: Option<Text>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub allocation: Option<Allocation>,
    pub reserved_for: Vec<Named>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocation {
    pub devices: Results,
    pub node_selector: Option<NodeSelector>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Results {
    pub results: Vec<Allocated>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocated {
    pub driver: Text,
    pub pool: Text,
    pub device: Text,
    pub admin_access: bool,
}

/// An entry of a pod's `resourceClaims`, or of its `resourceClaimStatuses`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    pub name: Text,
    pub resource_claim_name: Text,
    pub resource_claim_template_name: Text,
}
