//! The address of a collection.

use std::borrow::Cow;

use plimsoll_api::kind::Kind;

/// A group, a version and a plural. Another version stands in if [discovery](crate::Api::if_served) finds only that.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// Empty for the core group.
    pub(crate) group: Cow<'static, str>,
    pub(crate) version: Cow<'static, str>,
    pub(crate) plural: Cow<'static, str>,
}

impl Resource {
    pub const CONFIG_MAPS: Self = Self::new("", "v1", "configmaps");
    pub const EVENTS: Self = Self::new("", "v1", "events");
    pub const LEASES: Self = Self::new("coordination.k8s.io", "v1", "leases");

    pub const fn new(group: &'static str, version: &'static str, plural: &'static str) -> Self {
        Self { group: Cow::Borrowed(group), version: Cow::Borrowed(version), plural: Cow::Borrowed(plural) }
    }

    pub fn named(api_version: &'static str, plural: &'static str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self::new(group, version, plural)
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Self::named(kind.api_version(), kind.plural())
    }
}
