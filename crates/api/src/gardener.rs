//! The names that Gardener's scaling advisor uses, in both of its generations.

use crate::kind::Kind;

pub const GROUP: &str = "sa.gardener.cloud";
pub const API_VERSION: &str = "sa.gardener.cloud/v1alpha1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    /// Its kinds start with `Cluster`, its amounts are whole numbers, and the lower priority wins.
    Older,
    Newer,
}

impl Generation {
    /// Its name for one of our kinds.
    pub fn kind(self, name: &str) -> String {
        if self == Self::Older { format!("Cluster{name}") } else { name.into() }
    }
}

/// Our kind for one of the older generation's.
pub fn older_kind(name: &str) -> Option<Kind> {
    [Kind::ScalingConstraint, Kind::ScalingFeedback]
        .into_iter()
        .find(|kind| Generation::Older.kind(kind.name()) == name)
}
