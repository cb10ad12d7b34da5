//! Controllers of pods, and Services.

use serde::Deserialize;

use super::disruption::Portion;
use super::meta::{Metadata, OwnerReference};
use super::pod::{Named, Pod, PodStatus};
use super::selector::LabelSelector;
use super::storage::ClaimSpec;
use super::{StringMap, Text};

/// A DaemonSet, Deployment, ReplicaSet, ReplicationController, StatefulSet, Job or CronJob.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Metadata,
    pub spec: WorkloadSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub template: Pod,
    pub replicas: Option<u32>,
    pub ordinals: Ordinals,
    pub volume_claim_templates: Vec<NamedClaim>,
    pub parallelism: Option<u32>,
    pub completions: Option<u32>,
    pub suspend: bool,
    pub job_template: Option<Box<Workload>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NamedClaim {
    pub metadata: Named,
    pub spec: ClaimSpec,
}

/// How a Deployment, a StatefulSet or the like keeps its replicas up.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Replicated {
    pub metadata: Metadata,
    pub spec: ReplicatedSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicatedSpec {
    pub replicas: Option<u32>,
    pub min_ready_seconds: u32,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    pub strategy: UpdateStrategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    pub r#type: Text,
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_unavailable: Option<Portion>,
    /// A StatefulSet's pods of a lower ordinal are not updated.
    pub partition: u32,
}

/// Enough of a pod to tell whose it is and where it runs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodOutline {
    pub metadata: Metadata,
    pub spec: Binding,
    pub status: PodStatus,
}

impl PodOutline {
    /// Whether its controller counts it as one of its replicas.
    pub fn is_live(&self) -> bool {
        !self.status.is_finished() && self.metadata.deletion_timestamp.is_none()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    pub node_name: Text,
}

/// A HorizontalPodAutoscaler.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Autoscaler {
    pub spec: AutoscalerSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerSpec {
    pub scale_target_ref: OwnerReference,
    pub min_replicas: Option<u32>,
    pub max_replicas: u32,
}

/// An object of which only `spec.selector` matters.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Selecting<S: Default> {
    pub spec: SelectingSpec<S>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SelectingSpec<S: Default> {
    pub selector: S,
}

/// A Service or a ReplicationController.
pub type SelectingByMap = Selecting<StringMap>;

/// A ReplicaSet or a StatefulSet.
pub type SelectingBySelector = Selecting<LabelSelector>;
