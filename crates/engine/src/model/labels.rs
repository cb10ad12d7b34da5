//! Labels, and the one algebra that every kind of selector is written in.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Name;

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const POOL_LABEL: &str = "plimsoll.dev/pool";

/// Values by key, sorted. Cloning is O(1).
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.iter().find(|(name, _)| &**name == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// These labels with `others` written over them.
    pub fn with(&self, others: impl IntoIterator<Item = (Name, Name)>) -> Self {
        self.0.iter().cloned().chain(others).collect()
    }

    /// Equal for clones of one value, so that work on shared labels is done once.
    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }
}

/// The last value of a key wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted: BTreeMap<Name, Name> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self(sorted.into_iter().collect())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

impl Operator {
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = |values: &[Name]| value.is_some_and(|value| values.iter().any(|listed| &**listed == value));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => listed(values),
            Self::NotIn(values) => !listed(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(limit) => number().is_some_and(|number| number > *limit),
            Self::Lt(limit) => number().is_some_and(|number| number < *limit),
        }
    }
}

/// A condition on one label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

impl Requirement {
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::In(vec![value.into()]) }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.operator.accepts(labels.get(&self.key).map(|value| &**value))
    }
}

/// Requirements that must all hold. With none it matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// What an absent `labelSelector` means.
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: Name::default(), operator: Operator::In(Vec::new()) }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

/// One alternative of a node affinity.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// Conditions on `metadata.name`, the only field that a term can select.
    pub name: Vec<Operator>,
}

impl NodeTerm {
    /// Unlike a selector, an empty term matches nothing.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.matches(labels)
            && self.name.iter().all(|operator| operator.accepts(Some(name)))
    }
}

/// Terms of which one must hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeSelector(pub Vec<NodeTerm>);

impl NodeSelector {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.0.iter().any(|term| term.matches(name, labels))
    }

    /// The one node that can match, where the selector names it as the DaemonSet controller does.
    pub fn only_node(&self) -> Option<&Name> {
        fn named(term: &NodeTerm) -> Option<&Name> {
            term.name.iter().find_map(|operator| match operator {
                Operator::In(names) if names.len() == 1 => names.first(),
                _ => None,
            })
        }
        let first = named(self.0.first()?)?;
        self.0.iter().all(|term| named(term) == Some(first)).then_some(first)
    }
}
