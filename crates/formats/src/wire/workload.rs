//! Controllers of pods, and Services.

use serde::Deserialize;

use super::StringMap;
use super::meta::Metadata;
use super::pod::Pod;
use super::selector::LabelSelector;

/// A DaemonSet, Deployment, ReplicaSet, ReplicationController, StatefulSet or Job.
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
