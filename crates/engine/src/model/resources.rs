//! Amounts of named resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Name;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

/// Whether a resource counts accelerators, such as `nvidia.com/gpu` or `gpu.intel.com/i915`.
pub fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu") || resource.starts_with("gpu.")
}

/// Amounts by resource name, sorted: millicores for `cpu`, whole units for the rest. Cloning is O(1).
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources(Arc<[(Name, i64)]>);

impl Resources {
    /// The amount of a resource; zero if it is not listed.
    pub fn get(&self, resource: &str) -> i64 {
        self.iter().find(|(name, _)| &***name == resource).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Equal for clones of one value, so that work on shared amounts is done once.
    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }
}

/// Amounts of the same name add up.
impl<N: Into<Name>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let mut sums: BTreeMap<Name, i64> = BTreeMap::new();
        for (name, amount) in amounts {
            let sum = sums.entry(name.into()).or_default();
            *sum = sum.saturating_add(amount);
        }
        Self(sums.into_iter().collect())
    }
}
