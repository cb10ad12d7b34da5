//! The questions that can be asked about a cluster.

use std::fmt;
use std::str::FromStr;

use plimsoll_api::kind::Kind;
use plimsoll_api::wire::Text;

#[derive(Debug, Clone, Default)]
pub struct WhatIf {
    pub scale: Vec<Scale>,
    /// Every workload that has a HorizontalPodAutoscaler is at its `maxReplicas`.
    pub autoscalers_at_max: bool,
    /// These zones have lost their nodes, and no node can be bought there.
    pub without_zones: Vec<Text>,
    pub without_nodes: Vec<Text>,
}

/// `deploy/web=200`, or `deploy/shop/web=200` with the namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scale {
    pub kind: Kind,
    pub namespace: Option<Text>,
    pub name: Text,
    pub replicas: u32,
}

/// The kinds that can be scaled, with kubectl's short names for them. StatefulSets come first, since their pods'
/// names are fixed and the others' must avoid them.
pub(super) const SCALABLE: [(Kind, &str); 6] = [
    (Kind::StatefulSet, "sts"),
    (Kind::Deployment, "deploy"),
    (Kind::ReplicaSet, "rs"),
    (Kind::ReplicationController, "rc"),
    (Kind::Job, "job"),
    (Kind::CronJob, "cj"),
];

impl FromStr for Scale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || "write KIND/NAME=REPLICAS or KIND/NAMESPACE/NAME=REPLICAS, as in deploy/web=200".to_owned();
        let (target, replicas) = text.split_once('=').ok_or_else(malformed)?;
        let (word, namespace, name) = match target.split('/').collect::<Vec<_>>()[..] {
            [word, name] => (word, None, name),
            [word, namespace, name] => (word, Some(namespace.into()), name),
            _ => return Err(malformed()),
        };
        let word = word.split('.').next().unwrap_or(word);
        let is_called = |(kind, short): &(Kind, &str)| {
            [kind.name(), kind.plural(), short].iter().any(|known| known.eq_ignore_ascii_case(word))
        };
        let unknown =
            || format!("`{word}` is none of {}", plimsoll_api::text::some_of(&SCALABLE.map(|(_, short)| short), 6));
        let (kind, _) = SCALABLE.into_iter().find(is_called).ok_or_else(unknown)?;
        Ok(Self { kind, namespace, name: name.into(), replicas: replicas.trim().parse().map_err(|_| malformed())? })
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(out, "{} {namespace}{}", self.kind, self.name)
    }
}
