//! All that stays the same while planning, numbered once so that rules are answered by table look-ups.
//!
//! Pods that the rules cannot tell apart, size aside, share a [`Profile`]; with equal sizes and priorities they
//! share a [`Group`], and the planner swaps them freely. Nodes and offerings that no selector or toleration can
//! tell apart share a [`Class`].
//!
//! The planner packs by [`Amounts`] and proves its bound from them, so every dimension must be a necessary
//! condition: pods whose amounts add up to more than a node's cannot all be on it. It need not be a sufficient
//! one, since every placement is then put to the snapshot's rules.

mod allocator;
mod claims;
mod classes;
mod counters;
mod ids;
mod machines;
mod profiles;
mod suitability;
mod supplies;

use std::collections::{BTreeSet, HashMap};

pub(crate) use allocator::Allocator;
use claims::ClaimIndex;
pub(crate) use claims::Slot;
pub use classes::Class;
pub(crate) use counters::{Counter, Scope};
use fixedbitset::FixedBitSet;
pub use ids::*;
use index_vec::IndexVec;
pub use machines::{Machine, Offering};
pub(crate) use profiles::SpreadRule;
pub use profiles::{Group, Profile};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amounts::Amounts;
use crate::cancel::CancellationToken;
use crate::id_set::IdSet;
use crate::model::{
    CPU, CapacityType, Claim, ClaimId, Ids, Input, MEMORY, Name, Node, NodeId, OfferingRef, PODS, Pod, PodId, Price,
    Resources, Safeguard, VolumeClaim, ZONE_LABEL, is_gpu,
};

pub(crate) const CPU_DIMENSION: usize = 0;
pub(crate) const MEMORY_DIMENSION: usize = 1;
pub(crate) const PODS_DIMENSION: usize = 2;
/// The hostname is always the first topology key.
pub(crate) const HOSTNAME_KEY: KeyId = KeyId::from_raw_unchecked(0);

#[derive(Debug)]
pub struct Index<'a> {
    pub input: &'a Input,
    /// CPU, memory, pod slots, and every other resource that some pod requests; then attach slots and devices.
    pub dimensions: Vec<Name>,
    /// How many of the dimensions are resources.
    pub(crate) resources: usize,
    pub(crate) claims: ClaimIndex<'a>,
    pub groups: IndexVec<GroupId, Group>,
    pub profiles: IndexVec<ProfileId, Profile>,
    pub machines: IndexVec<MachineId, Machine>,
    pub classes: IndexVec<ClassId, Class>,
    /// How many zones the machines are in, counting the lack of one.
    pub(crate) zones: usize,
    pub(crate) counters: IndexVec<CounterId, Counter>,
    pub(crate) scopes: IndexVec<ScopeId, Scope>,
    pub(crate) keys: IndexVec<KeyId, Name>,
    /// For each distinct set of node rules and claims, the classes that pass them.
    admitted: Vec<IdSet<ClassId>>,
    group_of: IndexVec<PodId, GroupId>,
    growth: FxHashMap<PodId, Amounts>,
    devices: FixedBitSet,
    homes: IndexVec<PodId, Option<NodeId>>,
    node_by_name: HashMap<&'a str, NodeId>,
    cancel: CancellationToken,
}

impl<'a> Index<'a> {
    /// Only unbound pods, and the bound ones that `may_move` picks, can be put to the rules later. All work on
    /// the index and its snapshots obeys `cancel`.
    pub fn new(input: &'a Input, may_move: impl Fn(&Pod) -> bool, cancel: &CancellationToken) -> Self {
        let cluster = &input.cluster;
        let mut claims = ClaimIndex::new(input, &may_move);
        let mut dimensions = dimensions(input);
        let resources = dimensions.len();
        dimensions.extend(claims.supplies.dimensions());
        let node_by_name: HashMap<&str, NodeId> =
            cluster.nodes.iter_enumerated().map(|(id, node)| (&*node.name, id)).collect();
        let homes: IndexVec<PodId, _> =
            cluster.pods.iter().map(|pod| node_by_name.get(pod.node.as_deref()?).copied()).collect();
        let growth = growth(input, &dimensions, &homes, &may_move);
        let compiled = profiles::compile(input, (&dimensions, &growth), &mut claims, may_move, cancel);
        let keys: IndexVec<KeyId, Name> = compiled.counters.keys.iter().cloned().collect();
        let (machines, classes) = machines::compile(input, &dimensions[..resources], &compiled, &mut claims, &keys);
        claims.locate_free_volumes(input, &classes);
        let mut index = Self {
            input,
            resources,
            claims,
            admitted: compiled.node_rules.iter().map(|rules| classes::admitted(&classes, rules, cancel)).collect(),
            scopes: compiled.counters.scopes(&classes, cancel),
            counters: compiled.counters.counters(),
            zones: machines.iter().map(|machine| machine.zone.index() + 1).max().unwrap_or(0),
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
            cancel: cancel.clone(),
        };
        index.narrow_by_claims();
        index
    }

    /// Leaves each profile only the classes that its claims could be met on.
    fn narrow_by_claims(&mut self) {
        let by_needs = self.claims.admitted(self.classes.len(), |claim, class| suitability::suits(self, claim, class));
        let mut narrowed = HashMap::new();
        for profile in self.profiles.iter_mut().filter(|profile| profile.needs != 0) {
            profile.node_rules = *narrowed.entry((profile.node_rules, profile.needs)).or_insert_with(|| {
                self.admitted.push(self.admitted[profile.node_rules].intersection(&by_needs[profile.needs]));
                self.admitted.len() - 1
            });
        }
    }

    /// Unwinds if the work that the index was made for has been cancelled.
    pub(crate) fn checkpoint(&self) {
        self.cancel.checkpoint();
    }

    pub fn pod(&self, pod: PodId) -> &'a Pod {
        let cluster = &self.input.cluster;
        cluster.pods.by_id(pod).unwrap_or_else(|| &cluster.daemons[pod.index() - cluster.pods.len()])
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

    /// The machine of a node of the cluster.
    pub fn machine_of_node(&self, node: NodeId) -> &Machine {
        &self.machines[MachineId::of(node)]
    }

    /// The node of the cluster that a machine stands for. Absent for an offering.
    pub(crate) fn observed(&self, machine: MachineId) -> Option<&'a Node> {
        self.input.cluster.nodes.get(machine.index())
    }

    pub fn class(&self, machine: MachineId) -> &Class {
        &self.classes[self.machines[machine].class]
    }

    /// The node that a pod of the cluster is bound to in the input, if that node is in the input too.
    pub fn home(&self, pod: PodId) -> Option<NodeId> {
        self.homes[pod]
    }

    /// What the pod's group requests beyond what the pod holds on its present node.
    pub(crate) fn growth(&self, pod: PodId) -> Option<&Amounts> {
        self.growth.get(&pod)
    }

    /// Those of the claims that are on volumes.
    pub(crate) fn volumes(&self, ids: &[ClaimId]) -> impl Iterator<Item = (ClaimId, &'a Claim, &'a VolumeClaim)> {
        let claims = &self.input.cluster.claims.all;
        ids.iter().filter_map(|&id| Some((id, &claims[id], claims[id].volume()?)))
    }

    pub(crate) fn is_device(&self, dimension: usize) -> bool {
        self.devices.contains(dimension)
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.node_by_name.get(name).copied()
    }

    /// Every template in every zone where it is sold, in the constraint's order.
    pub fn offerings(&self) -> impl Iterator<Item = (MachineId, &Offering)> {
        let machines = self.machines.iter_enumerated().skip(self.input.cluster.nodes.len());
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
    pub(crate) fn admitted(&self, profile: &Profile) -> &IdSet<ClassId> {
        &self.admitted[profile.node_rules]
    }

    /// The numbered value of a topology key on a node of `machine`. A new node's hostname is its own.
    pub(crate) fn domain(&self, machine: MachineId, node: NodeId, key: KeyId) -> Option<DomainId> {
        let machine = &self.machines[machine];
        match key {
            HOSTNAME_KEY if machine.offering.is_some() => Some(DomainId::of_host(node)),
            HOSTNAME_KEY => machine.hostname,
            _ => self.classes[machine.class].domains[key],
        }
    }

    pub fn price(&self, machine: MachineId) -> Price {
        self.machines[machine]
            .offering
            .as_ref()
            .map_or_else(|| self.input.cluster.nodes[machine.index()].price, |offering| offering.price)
    }

    pub(crate) fn capacity_type(&self, machine: MachineId) -> CapacityType {
        match &self.machines[machine].offering {
            Some(Offering { place, .. }) => {
                self.input.constraint.pools[place.pool].templates[place.template].capacity_type
            }
            None => self.input.cluster.nodes[machine.index()].capacity_type,
        }
    }

    pub(crate) fn zone(&self, machine: MachineId) -> Option<&'a Name> {
        match &self.machines[machine].offering {
            Some(Offering { place, .. }) => Some(&self.input.constraint.pools[place.pool].zones[place.zone]),
            None => self.input.cluster.nodes[machine.index()].labels.get(ZONE_LABEL),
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
    homes: &IndexVec<PodId, Option<NodeId>>,
    may_move: impl Fn(&Pod) -> bool,
) -> FxHashMap<PodId, Amounts> {
    let of_pod = |(id, pod): (PodId, &Pod)| {
        let (successor, home) = (pod.eviction.successor_requests.as_ref()?, &input.cluster.nodes[homes[id]?]);
        let more = dimensions.iter().map(|name| (successor.get(name) - pod.requests.get(name)).max(0));
        let grows = may_move(pod) && !pod.is_expendable() && input.safeguards(home).has(Safeguard::TemplateSize);
        grows.then(|| (id, more.collect()))
    };
    input.cluster.pods.iter_enumerated().filter_map(of_pod).collect()
}

fn amounts(dimensions: &[Name], resources: &Resources) -> Amounts {
    dimensions.iter().map(|name| resources.get(name)).collect()
}
