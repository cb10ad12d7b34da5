//! Sorts nodes and offerings into those that no rule can tell apart.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;

use super::{ClassId, HOSTNAME_KEY, PodId};
use crate::cancel::checkpoint;
use crate::model::{Cluster, HOSTNAME_LABEL, Labels, Name, NodeTerm, Operator, Reach, Requirement, Taint, ZONE_LABEL};
use crate::rules::node::{NodeFacts, NodeRules};

/// Stands for every name that no rule mentions. No real node can have it.
const UNMENTIONED: &str = "(new node)";

#[derive(Debug)]
pub struct Class {
    pub(crate) name: Name,
    /// Only those that some rule looks at.
    pub(crate) labels: Labels,
    pub(crate) taints: Vec<Taint>,
    pub(crate) cordoned: bool,
    pub(crate) usable: bool,
    /// Numbers its attach limits and devices.
    pub(crate) equipment: usize,
    /// The numbered value of each topology key but the hostname.
    pub(crate) domains: Vec<Option<usize>>,
    /// The DaemonSets that put a pod on such a node.
    pub daemons: Vec<PodId>,
}

impl Class {
    pub(crate) fn facts(&self) -> NodeFacts<'_> {
        let Self { name, labels, taints, cordoned, usable, .. } = self;
        NodeFacts { name, labels, taints, cordoned: *cordoned, usable: *usable }
    }

    pub(crate) fn is_within(&self, reach: &Reach) -> bool {
        reach.includes(&self.name, &self.labels)
    }
}

pub(super) fn those(classes: &[Class], test: impl Fn(&Class) -> bool) -> FixedBitSet {
    checkpoint();
    let mut chosen = FixedBitSet::with_capacity(classes.len());
    chosen.extend((0..classes.len()).filter(|&class| test(&classes[class])));
    chosen
}

pub(super) fn admitted(classes: &[Class], rules: &NodeRules) -> FixedBitSet {
    those(classes, |class| rules.breach(&class.facts()).is_none())
}

#[derive(PartialEq, Eq, Hash)]
struct Look {
    name: Name,
    /// One for each key that rules look at.
    values: Vec<Option<Name>>,
    taints: Vec<Taint>,
    cordoned: bool,
    usable: bool,
    equipment: usize,
}

pub(super) struct Classifier<'a> {
    keys: BTreeSet<&'a Name>,
    names: HashSet<&'a str>,
    /// Some rule compares hostnames as numbers, so all of them matter.
    compares_names: bool,
    unmentioned: Name,
    looks: IndexSet<Look>,
}

impl<'a> Classifier<'a> {
    pub fn new(topology_keys: &'a [Name]) -> Self {
        Self {
            keys: topology_keys.iter().collect(),
            names: HashSet::new(),
            compares_names: false,
            unmentioned: UNMENTIONED.into(),
            looks: IndexSet::new(),
        }
    }

    /// Tells apart what these rules can tell apart. Call before classifying.
    pub fn heed_rules(&mut self, rules: &NodeRules<'a>) {
        rules.selector.iter().for_each(|requirement| self.heed(requirement));
        rules.affinities.iter().flatten().flat_map(|affinity| &affinity.0).for_each(|term| self.heed_term(term));
    }

    pub fn heed_term(&mut self, term: &'a NodeTerm) {
        term.labels.0.iter().for_each(|requirement| self.heed(requirement));
        term.name.iter().for_each(|operator| self.heed_names(operator));
    }

    pub fn heed_zones(&mut self) {
        static ZONE: LazyLock<Name> = LazyLock::new(|| ZONE_LABEL.into());
        self.keys.insert(&ZONE);
    }

    fn heed(&mut self, requirement: &'a Requirement) {
        self.keys.insert(&requirement.key);
        if &*requirement.key == HOSTNAME_LABEL {
            self.heed_names(&requirement.operator);
        }
    }

    fn heed_names(&mut self, operator: &'a Operator) {
        match operator {
            Operator::In(names) | Operator::NotIn(names) => self.names.extend(names.iter().map(|name| &**name)),
            Operator::Gt(_) | Operator::Lt(_) => self.compares_names = true,
            Operator::Exists | Operator::DoesNotExist => {}
        }
    }

    /// A node that is yet to be bought has no `name`, and any hostname will do for it.
    pub fn classify(
        &mut self,
        name: Option<&Name>,
        label: impl Fn(&str) -> Option<Name>,
        taints: Vec<Taint>,
        (cordoned, usable): (bool, bool),
        equipment: usize,
    ) -> ClassId {
        let blur = |name: Option<Name>| {
            name.filter(|name| self.compares_names || self.names.contains(&**name))
                .unwrap_or_else(|| self.unmentioned.clone())
        };
        let value = |key: &str| match key {
            HOSTNAME_LABEL if name.is_none() => Some(blur(None)),
            HOSTNAME_LABEL => label(key).map(|hostname| blur(Some(hostname))),
            _ => label(key),
        };
        let values = self.keys.iter().map(|key| value(key)).collect();
        let look = Look { name: blur(name.cloned()), values, taints, cordoned, usable, equipment };
        self.looks.insert_full(look).0
    }

    pub fn finish(self, topology_keys: &[Name], cluster: &Cluster) -> Vec<Class> {
        let mut values: Vec<IndexSet<Name>> = vec![IndexSet::new(); topology_keys.len()];
        let build = |look: Look| {
            let pairs = self.keys.iter().zip(look.values).filter_map(|(&key, value)| Some((key.clone(), value?)));
            let labels: Labels = pairs.collect();
            let number = |(id, key): (usize, &Name)| {
                labels.get(key).filter(|_| id != HOSTNAME_KEY).map(|value| values[id].insert_full(value.clone()).0)
            };
            let domains = topology_keys.iter().enumerate().map(number).collect();
            let Look { name, taints, cordoned, usable, equipment, .. } = look;
            let mut class = Class { name, labels, taints, cordoned, usable, equipment, domains, daemons: Vec::new() };
            let lands =
                |&daemon: &usize| NodeRules::of(&cluster.daemons[daemon].rules).breach(&class.facts()).is_none();
            class.daemons =
                (0..cluster.daemons.len()).filter(lands).map(|daemon| cluster.pods.len() + daemon).collect();
            class
        };
        self.looks.into_iter().map(build).collect()
    }
}
