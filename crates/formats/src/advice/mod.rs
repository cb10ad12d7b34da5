//! `ScalingAdvice`: the plan as users and their scripts see it. Every field here is a promise.

mod blockers;
mod build;
mod daemon_load;
mod disruption;
pub mod explain;
pub mod grid;
mod removal_table;
mod removals;
pub mod report;
mod reservations;
pub mod shares;
pub mod table;
pub mod wording;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Notice;
use crate::wire::constraint::{CapacityType, ConstraintRef};

pub use build::{Detail, build};
pub use disruption::{Disruption, Tradeoff};
pub use removals::{Holdup, Kept, Step};
pub use reservations::{Reservation, Room, Terms};

pub const HOURS_A_MONTH: f64 = 730.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Advice {
    pub api_version: String,
    pub kind: String,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub constraint_ref: ConstraintRef,
    pub scale_out_plan: ScaleOutPlan,
    pub scale_in_plan: ScaleInPlan,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignments: Option<Assignments>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleOutPlan {
    pub items: Vec<Purchase>,
    pub unsatisfied_pod_names: Vec<String>,
}

/// A kind of node in a place.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Offering {
    pub pool_name: String,
    pub template_name: String,
    pub instance_type: String,
    pub region: String,
    pub availability_zone: String,
    pub capacity_type: CapacityType,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Purchase {
    #[serde(flatten)]
    pub offering: Offering,
    pub current_replicas: u32,
    /// How many nodes to add.
    pub delta: u32,
    /// 0 for pending pods and minimums. Later steps are replacements.
    pub step: u32,
    /// Of one node.
    pub hourly_price: f64,
    pub estimated: bool,
    /// By resource, the share of these nodes' allocatable that their pods will request.
    pub utilization: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ScaleInPlan {
    pub items: Vec<Removal>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Removal {
    pub node_name: String,
    #[serde(flatten)]
    pub offering: Offering,
    /// Within a step, nodes are added before any is drained.
    pub step: u32,
    pub cause: Cause,
    pub reason: String,
    pub hourly_price: f64,
    pub evictions: u32,
}

/// Why a node goes: the cluster costs less without it, or it is idle in a pool whose mode is WhenIdle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cause {
    #[default]
    Saving,
    Idle,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Assignments {
    /// Exactly the nodes of the scale-out plan.
    pub nodes: Vec<NamedNode>,
    /// Nodes that were ordered earlier.
    pub awaited_nodes: Vec<NamedNode>,
    pub pods: Vec<Assignment>,
    /// Expendable pods that give up their room.
    pub preempted_pod_names: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NamedNode {
    pub name: String,
    pub pool_name: String,
    pub template_name: String,
    pub availability_zone: String,
    pub step: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Assignment {
    pub pod: String,
    pub node: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub cost: Cost,
    pub disruption: Disruption,
    pub prices: Vec<PriceSource>,
    pub summary: Summary,
    /// Pods that the stock scheduler is expected to leave for a further round.
    pub expected_leftover: u32,
    pub unsatisfied: Vec<Unsatisfied>,
    /// Room for pods that do not exist yet. No other list or count has those pods.
    pub reservations: Vec<Reservation>,
    /// Those after step 0.
    pub steps: Vec<Step>,
    pub kept: Vec<Kept>,
    /// What keeps nodes, by the money that it holds up.
    pub holdups: Vec<Holdup>,
    pub warnings: Vec<Notice>,
    /// Whether lists were cut to fit a custom resource.
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostics: Option<Diagnostics>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cost {
    pub current_hourly: f64,
    pub added_hourly: f64,
    pub removed_hourly: f64,
    /// The cost of step 0.
    pub pending_hourly: f64,
    /// No purchase that places the same pending pods costs less.
    pub lower_bound_hourly: f64,
    /// No plan that places the same pods, and evicts no more of them, leaves a cluster that costs less.
    pub cluster_lower_bound_hourly: f64,
    /// Under scheduler placement, what step 0 would cost under exact placement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_hourly: Option<f64>,
    pub estimated: bool,
}

/// Where prices came from. What the list does not say is empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PriceSource {
    pub source: String,
    /// That of its latest price.
    pub date: String,
    pub currency: String,
}

/// Counts of the input, and of where its pending pods go.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub nodes: usize,
    pub running_pods: usize,
    pub pending_pods: usize,
    pub on_existing_nodes: usize,
    pub on_awaited_nodes: usize,
    pub on_new_nodes: usize,
    pub preempted_pods: usize,
}

/// Like pods that get no node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Unsatisfied {
    /// That of the first pool, or `NoPools`.
    pub code: String,
    pub message: String,
    pub objects: Vec<String>,
    /// What the first of the pods asks for, in words.
    pub requests: String,
    pub nodes: Vec<NodesRefusal>,
    pub pools: Vec<PoolRefusal>,
}

/// A rule that keeps a pod off some of the nodes that are there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodesRefusal {
    pub count: u32,
    pub code: String,
    pub message: String,
}

/// Why a pool cannot help, told of the template and zone that come nearest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolRefusal {
    pub pool_name: String,
    pub template_name: String,
    pub availability_zone: String,
    pub code: String,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diagnostics {
    pub passes: Vec<Pass>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pass {
    pub simulations: Vec<Simulation>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Simulation {
    pub pool_name: String,
    pub template_name: String,
    pub availability_zone: String,
    pub scheduled_pod_names: Vec<String>,
    pub num_unscheduled_pods: u32,
    pub score: f64,
    pub chosen: bool,
}

/// Indented, with a final line break.
pub fn to_json(value: &impl Serialize) -> std::io::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn to_yaml(value: &impl Serialize) -> std::io::Result<String> {
    serde_saphyr::to_string(value).map_err(std::io::Error::other)
}
