//! Cluster Autoscaler's requests for room: `ProvisioningRequest` and `CapacityBuffer`, and the `PodTemplate`.

use serde::Deserialize;

use super::Text;
use super::meta::{DatedCondition, ResourceList};
use super::pod::{Named, Pod};
use crate::time::Time;

pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
pub const ATOMIC_SCALE_UP: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";

pub const ACCEPTED: &str = "Accepted";
pub const PROVISIONED: &str = "Provisioned";
pub const FAILED: &str = "Failed";
pub const BOOKING_EXPIRED: &str = "BookingExpired";
pub const CAPACITY_REVOKED: &str = "CapacityRevoked";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifetime {
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub metadata: Lifetime,
    pub template: Pod,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Request {
    pub metadata: Lifetime,
    pub spec: RequestSpec,
    pub status: RequestStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestSpec {
    pub provisioning_class_name: Text,
    pub pod_sets: Vec<PodSet>,
    pub parameters: Parameters,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parameters {
    pub no_retry: Text,
    /// Names the one autoscaler among several that is to answer a check.
    pub processor_instance: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSet {
    pub pod_template_ref: Named,
    pub count: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RequestStatus {
    pub conditions: Vec<DatedCondition>,
}

impl RequestStatus {
    /// The condition of that type, if it is true.
    pub fn affirmed(&self, r#type: &str) -> Option<&DatedCondition> {
        self.conditions.iter().find(|it| it.r#type == r#type && it.is_true())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Buffer {
    pub metadata: Lifetime,
    pub spec: BufferSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BufferSpec {
    pub provisioning_strategy: Text,
    pub pod_template_ref: Option<Named>,
    pub scalable_ref: Option<ScalableRef>,
    pub replicas: Option<u32>,
    pub percentage: Option<u32>,
    pub limits: Option<ResourceList>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalableRef {
    pub api_group: Text,
    pub kind: Text,
    pub name: Text,
}
