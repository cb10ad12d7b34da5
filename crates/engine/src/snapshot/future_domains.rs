//! The spread domains that are reckoned with although no node is in them yet.

use rustc_hash::FxHashMap;

use crate::index::{CounterId, DomainId};

/// The domains that purchases may yet add, by counter.
///
/// A pod placed with them in view is also allowed without, and stays allowed when those domains appear.
pub(crate) type FutureDomains = FxHashMap<CounterId, Coming>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Coming {
    Domains(Vec<DomainId>),
    /// Every new node is a domain of its own, so there is always an empty one to come.
    Hosts,
}
