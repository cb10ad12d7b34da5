//! What the index numbers.

use index_vec::define_index_type;

use crate::model::NodeId;

define_index_type! {
    /// A position in the cluster's nodes or, past their end, in the offerings.
    pub struct MachineId = usize;
}

define_index_type! {
    /// Of a [`Group`](super::Group).
    pub struct GroupId = usize;
}

define_index_type! {
    /// Of a [`Profile`](super::Profile).
    pub struct ProfileId = usize;
}

define_index_type! {
    /// Of a [`Class`](super::Class).
    pub struct ClassId = usize;
}

define_index_type! {
    /// A zone that some machine is in, or the lack of one.
    pub struct ZoneId = usize;
}

define_index_type! {
    /// A count of certain pods by domain.
    pub struct CounterId = usize;
}

define_index_type! {
    /// The nodes that a spread constraint takes as its domains.
    pub struct ScopeId = usize;
}

define_index_type! {
    /// A topology key.
    pub struct KeyId = usize;
}

define_index_type! {
    /// One value of a topology key.
    pub struct DomainId = usize;
}

impl MachineId {
    /// Only for a node of the cluster. A snapshot knows the machine of a node that was added to it.
    pub fn of(node: NodeId) -> Self {
        Self::new(node.index())
    }
}

impl DomainId {
    /// The hostname that this node is the first to have.
    pub(crate) fn of_host(node: NodeId) -> Self {
        Self::new(node.index())
    }
}
