//! All that stays the same while planning, numbered once so that rules are answered by table look-ups.
//!
//! Pods that the rules cannot tell apart, size aside, share a [`Profile`]; with equal sizes and priorities they
//! share a [`Group`], and the planner swaps them freely. Nodes and offerings that no selector or toleration can
//! tell apart share a [`Class`].
//!
//! The planner packs by [`Amounts`] and proves its bound from them, so every dimension must be a necessary
//! condition: pods whose amounts add up to more than a node's cannot all be on it. It need not be a sufficient
//! one, since every placement is then put to the snapshot's rules.

mod claims;
mod classes;
mod counters;
mod machines;
mod profiles;
mod supplies;

use std::collections::{BTreeSet, HashMap};

use claims::ClaimIndex;
pub(crate) use claims::Slot;
pub use classes::Class;
pub(crate) use counters::{Counter, Scope};
use fixedbitset::FixedBitSet;
pub use machines::{Machine, Offering};
pub(crate) use profiles::SpreadRule;
pub use profiles::{Group, Profile};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::model::{
    CPU, CapacityType, Input, MEMORY, Name, OfferingRef, PODS, Pod, Price, Resources, Safeguard, ZONE_LABEL, is_gpu,
};
use crate::rules;

/// A position in the cluster's pods or, past their end, in its DaemonSets.
pub type PodId = usize;
/// A position in the cluster's nodes or, past their end, in the offerings.
pub type MachineId = usize;
pub type GroupId = usize;
pub type ProfileId = usize;
pub type ClassId = usize;
pub type ZoneId = usize;
pub(crate) type CounterId = usize;
pub(crate) type ScopeId = usize;
pub(crate) type KeyId = usize;

/// One amount for each of [`Index::dimensions`].
pub type Amounts = SmallVec<[i64; 4]>;

pub(crate) const CPU_DIMENSION: usize = 0;
pub(crate) const MEMORY_DIMENSION: usize = 1;
pub(crate) const PODS_DIMENSION: usize = 2;
/// The hostname is always the first topology key.
pub(crate) const HOSTNAME_KEY: KeyId = 0;

#[derive(Debug)]
pub struct Index<'a> {
    pub input: &'a Input,
    /// CPU, memory, pod slots, and every other resource that some pod requests; then attach slots and devices.
    pub dimensions: Vec<Name>,
    /// How many of the dimensions are resources.
    pub(crate) resources: usize,
    pub(crate) claims: ClaimIndex<'a>,
    pub groups: Vec<Group>,
    pub profiles: Vec<Profile>,
    pub machines: Vec<Machine>,
    pub classes: Vec<Class>,
    /// How many zones the machines are in, counting the lack of one.
    pub(crate) zones: usize,
    pub(crate) counters: Vec<Counter>,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) keys: Vec<Name>,
    /// For each distinct set of node rules and claims, the classes that pass them.
    admitted: Vec<FixedBitSet>,
    group_of: Vec<GroupId>,
    growth: FxHashMap<PodId, Amounts>,
    devices: FixedBitSet,
    homes: Vec<Option<usize>>,
    node_by_name: HashMap<&'a str, usize>,
}

impl<'a> Index<'a> {
    /// Only unbound pods, and the bound ones that `may_move` picks, can be put to the rules later.
    pub fn new(input: &'a Input, may_move: impl Fn(&Pod) -> bool) -> Self {
        let cluster = &input.cluster;
        let mut claims = ClaimIndex::new(input, &may_move);
        let mut dimensions = dimensions(input);
        let resources = dimensions.len();
        dimensions.extend(claims.supplies.dimensions());
        let node_by_name: HashMap<&str, usize> = cluster.nodes.iter().map(|node| &*node.name).zip(0..).collect();
        let homes: Vec<_> = cluster.pods.iter().map(|pod| node_by_name.get(pod.node.as_deref()?).copied()).collect();
        let growth = growth(input, &dimensions, &homes, &may_move);
        let compiled = profiles::compile(input, (&dimensions, &growth), &mut claims, may_move);
        let keys: Vec<Name> = compiled.counters.keys.iter().cloned().collect();
        let (machines, classes) = machines::compile(input, &dimensions[..resources], &compiled, &mut claims, &keys);
        claims.locate_free_volumes(input, &classes);
        let mut index = Self {
            input,
            resources,
            claims,
            admitted: compiled.node_rules.iter().map(|rules| classes::admitted(&classes, rules)).collect(),
            scopes: compiled.counters.scopes(&classes),
            counters: compiled.counters.counters(),
            zones: machines.iter().map(|machine| machine.zone + 1).max().unwrap_or(0),
            devices: (0..resources).filter(|&dimension| is_gpu(&dimensions[dimension])).collect(),
            homes,
            growth,
            groups: compiled.groups,
            profiles: compiled.profiles,
            group_of: compiled.group_of,
            dimensions,
            machines,
            classes,
            keys,
            node_by_name,
        };
        index.narrow_by_claims();
        index
    }

    /// Leaves each profile only the classes that its claims could be met on.
    fn narrow_by_claims(&mut self) {
        let by_needs =
            self.claims.admitted(self.classes.len(), |claim, class| rules::claims::suits(self, claim, class));
        let mut narrowed = HashMap::new();
        for profile in self.profiles.iter_mut().filter(|profile| profile.needs != 0) {
            profile.node_rules = *narrowed.entry((profile.node_rules, profile.needs)).or_insert_with(|| {
                self.admitted.push(&self.admitted[profile.node_rules] & &by_needs[profile.needs]);
                self.admitted.len() - 1
            });
        }
    }

    pub fn pod(&self, pod: PodId) -> &'a Pod {
        let cluster = &self.input.cluster;
        cluster.pods.get(pod).unwrap_or_else(|| &cluster.daemons[pod - cluster.pods.len()])
    }

    pub fn group_id(&self, pod: PodId) -> GroupId {
        self.group_of[pod]
    }

    pub fn group(&self, pod: PodId) -> &Group {
        &self.groups[self.group_of[pod]]
    }

    pub fn profile(&self, pod: PodId) -> &Profile {
        &self.profiles[self.group(pod).profile]
    }

    pub fn class(&self, machine: MachineId) -> &Class {
        &self.classes[self.machines[machine].class]
    }

    /// The node that a pod of the cluster is bound to in the input, if that node is in the input too.
    pub fn home(&self, pod: PodId) -> Option<usize> {
        self.homes[pod]
    }

    /// What the pod's group requests beyond what the pod holds on its present node.
    pub(crate) fn growth(&self, pod: PodId) -> Option<&Amounts> {
        self.growth.get(&pod)
    }

    pub(crate) fn is_device(&self, dimension: usize) -> bool {
        self.devices.contains(dimension)
    }

    pub fn node_named(&self, name: &str) -> Option<usize> {
        self.node_by_name.get(name).copied()
    }

    /// Every template in every zone where it is sold, in the constraint's order.
    pub fn offerings(&self) -> impl Iterator<Item = (MachineId, &Offering)> {
        let machines = self.machines.iter().enumerate().skip(self.input.cluster.nodes.len());
        machines.filter_map(|(id, machine)| Some((id, machine.offering.as_ref()?)))
    }

    /// # Panics
    /// If the machine is one of the cluster's nodes.
    pub fn offering(&self, machine: MachineId) -> &Offering {
        self.machines[machine].offering.as_ref().expect("the machine is an offering")
    }

    pub fn machine_of(&self, wanted: OfferingRef) -> Option<MachineId> {
        let place = |machine: &Machine| machine.offering.as_ref().map(|offering| offering.place);
        self.machines.binary_search_by_key(&Some(wanted), place).ok()
    }

    /// The classes whose readiness, cordon, taints, labels and devices let the profile's pods in.
    pub(crate) fn admitted(&self, profile: &Profile) -> &FixedBitSet {
        &self.admitted[profile.node_rules]
    }

    /// The numbered value of a topology key on a node of `machine`. A new node's hostname is its own.
    pub(crate) fn domain(&self, machine: MachineId, node: usize, key: KeyId) -> Option<usize> {
        let machine = &self.machines[machine];
        match key {
            HOSTNAME_KEY if machine.offering.is_some() => Some(node),
            HOSTNAME_KEY => machine.hostname,
            _ => self.classes[machine.class].domains[key],
        }
    }

    pub fn price(&self, machine: MachineId) -> Price {
        self.machines[machine]
            .offering
            .as_ref()
            .map_or_else(|| self.input.cluster.nodes[machine].price, |offering| offering.price)
    }

    pub(crate) fn capacity_type(&self, machine: MachineId) -> CapacityType {
        match &self.machines[machine].offering {
            Some(Offering { place, .. }) => {
                self.input.constraint.pools[place.pool].templates[place.template].capacity_type
            }
            None => self.input.cluster.nodes[machine].capacity_type,
        }
    }

    pub(crate) fn zone(&self, machine: MachineId) -> Option<&'a Name> {
        match &self.machines[machine].offering {
            Some(Offering { place, .. }) => Some(&self.input.constraint.pools[place.pool].zones[place.zone]),
            None => self.input.cluster.nodes[machine].labels.get(ZONE_LABEL),
        }
    }

    /// Amounts of resources under their names, without those that are zero.
    pub fn named(&self, amounts: impl IntoIterator<Item = i64>) -> Resources {
        self.dimensions[..self.resources].iter().cloned().zip(amounts).filter(|&(_, amount)| amount != 0).collect()
    }
}

fn dimensions(input: &Input) -> Vec<Name> {
    let fixed = [CPU, MEMORY, PODS];
    let mut seen = FxHashSet::default();
    let pods = input.cluster.pods.iter().chain(&input.cluster.daemons);
    let others: BTreeSet<&Name> = pods
        .flat_map(|pod| [&pod.requests].into_iter().chain(&pod.eviction.successor_requests))
        .filter(|requests| seen.insert(requests.address()))
        .flat_map(Resources::iter)
        .filter(|(name, amount)| *amount > 0 && !fixed.contains(&&***name))
        .map(|(name, _)| name)
        .collect();
    fixed.into_iter().map(Name::from).chain(others.into_iter().cloned()).collect()
}

/// How much larger each running pod that may move comes back, if at all. Wherever it goes, it is the larger pod.
fn growth(
    input: &Input,
    dimensions: &[Name],
    homes: &[Option<usize>],
    may_move: impl Fn(&Pod) -> bool,
) -> FxHashMap<PodId, Amounts> {
    let of_pod = |(id, pod): (PodId, &Pod)| {
        let (successor, home) = (pod.eviction.successor_requests.as_ref()?, &input.cluster.nodes[homes[id]?]);
        let more = dimensions.iter().map(|name| (successor.get(name) - pod.requests.get(name)).max(0));
        let grows = may_move(pod) && !pod.is_expendable() && input.safeguards(home).has(Safeguard::TemplateSize);
        grows.then(|| (id, more.collect()))
    };
    input.cluster.pods.iter().enumerate().filter_map(of_pod).collect()
}

fn amounts(dimensions: &[Name], resources: &Resources) -> Amounts {
    dimensions.iter().map(|name| resources.get(name)).collect()
}
