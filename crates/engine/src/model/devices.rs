//! Claims on devices, with their selectors already evaluated.

use std::collections::BTreeSet;
use std::sync::Arc;

use index_vec::define_index_type;

use super::{Name, Reach};

define_index_type! {
    /// A position in [`Claims::device_kinds`](super::Claims::device_kinds).
    pub struct DeviceKind = usize;
}

/// The most devices that Kubernetes records for one claim.
pub const MOST_DEVICES: usize = 32;

/// A device that belongs to no one node.
#[derive(Debug, Clone, PartialEq)]
pub struct NetworkDevice {
    pub kind: DeviceKind,
    pub reach: Reach,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DeviceClaim {
    /// Share one value between claims of one template.
    pub spec: Arc<DeviceSpec>,
    pub allocation: Option<Allocation>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct DeviceSpec {
    /// Each request as its alternatives, of which the first that can be met is taken.
    pub requests: Vec<Vec<DeviceRequest>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    pub class: Name,
    /// The kinds that pass the class's selectors and the request's.
    pub accepts: BTreeSet<DeviceKind>,
    /// Absent for all that the node has, which must be at least one.
    pub count: Option<u32>,
    /// Takes devices whether or not they are in use, and leaves them free.
    pub admin: bool,
    /// The `matchAttribute` constraints that cover this request.
    pub matches: Vec<MatchAttribute>,
}

/// A claim's devices that are under the same constraint must all have the attribute, with one value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MatchAttribute {
    /// Tells apart the constraints of one claim.
    pub constraint: usize,
    pub attribute: Name,
}

/// The devices that a claim was given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Allocation {
    pub reach: Reach,
    /// The node whose own devices these are, if any are.
    pub node: Option<Name>,
    /// Without those given for admin access.
    pub devices: Vec<Device>,
    /// Outlasts the pods of the input, as when none of those that it is reserved for is running.
    pub lasting: bool,
}

/// A position in a node's devices, or in the network devices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Device {
    Local(usize),
    Network(usize),
}
