//! One observation, with the look-ups that every part of the loop needs.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use index_vec::{IndexVec, index_vec};
use plimsoll_engine::lifecycle;
use plimsoll_engine::model::{
    ControlPolicy, Ids, Input, Name, Node, NodeId, OfferingRef, Pod, PodId, Role, ZONE_LABEL,
};

use crate::services::{self, Replicas};
use crate::{Group, Instance, Offering, PodName, ServiceName};

pub(crate) struct View<'a> {
    pub input: &'a Input,
    pub policy: &'a ControlPolicy,
    /// There is a provider.
    pub is_acting: bool,
    pub groups: &'a [Group],
    /// The pods that ask for a node, stand-ins included.
    pub pending: BTreeMap<PodName, &'a Pod>,
    positions: HashMap<&'a str, NodeId>,
    owners: HashMap<&'a str, (&'a Group, &'a Instance)>,
    residents: OnceCell<IndexVec<NodeId, Vec<PodId>>>,
    services: OnceCell<HashMap<ServiceName, Replicas<'a>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Condition {
    Usable,
    Starting,
    /// It is past its time to start, and is not Ready or lacks something that its template promises.
    Unusable,
}

impl<'a> View<'a> {
    pub fn new(input: &'a Input, groups: Option<&'a [Group]>) -> Self {
        let instances =
            groups.into_iter().flatten().flat_map(|group| group.instances.iter().map(move |it| (group, it)));
        let pending = input.cluster.pods.iter().filter(|pod| pod.asks_for_node());
        Self {
            input,
            policy: &input.constraint.control,
            is_acting: groups.is_some(),
            groups: groups.unwrap_or_default(),
            pending: pending.map(|pod| (PodName::of(pod), pod)).collect(),
            positions: input.cluster.nodes.iter_enumerated().map(|(id, node)| (&*node.name, id)).collect(),
            owners: instances.filter_map(|owner| Some((owner.1.node.as_deref()?, owner))).collect(),
            residents: OnceCell::new(),
            services: OnceCell::new(),
        }
    }

    pub fn position(&self, node: &str) -> Option<NodeId> {
        self.positions.get(node).copied()
    }

    pub fn node(&self, name: &str) -> Option<&'a Node> {
        self.position(name).map(|node| &self.input.cluster.nodes[node])
    }

    pub fn owner(&self, node: &str) -> Option<(&'a Group, &'a Instance)> {
        self.owners.get(node).copied()
    }

    /// Whether the provider has a live machine behind the node. No other node is ever touched.
    pub fn is_managed(&self, node: &Node) -> bool {
        !node.deleting && self.owner(&node.name).is_some_and(|(_, instance)| instance.is_alive())
    }

    pub fn target(&self, offering: &Offering) -> u32 {
        self.groups.iter().find(|group| group.offering == *offering).map_or(0, |group| group.target)
    }

    /// The offering that a node looks like, whoever made it.
    pub fn likeness(&self, node: &Node) -> Option<Offering> {
        let (pool, template) = (node.pool?, node.template?);
        let label = node.labels.get(ZONE_LABEL);
        let zones = &self.input.constraint.pools[pool].zones;
        let zone = zones.iter().position(|zone| zone.is_empty() || Some(zone) == label)?;
        Some(Offering::named(&self.input.constraint, OfferingRef { pool, template, zone }))
    }

    pub fn condition(&self, node: &Node) -> Condition {
        if node.ready && lifecycle::once_usable(self.input, node).is_none() {
            Condition::Usable
        } else if lifecycle::once_started(self.input, node).is_some() {
            Condition::Starting
        } else {
            Condition::Unusable
        }
    }

    pub fn services(&self) -> &HashMap<ServiceName, Replicas<'a>> {
        self.services.get_or_init(|| services::by_name(self.input))
    }

    pub fn replicas(&self, service: &ServiceName) -> Option<&Replicas<'a>> {
        self.services().get(service)
    }

    pub fn service_of(&self, pod: &Pod) -> Option<(ServiceName, &Replicas<'a>)> {
        let service = ServiceName::of(pod)?;
        self.replicas(&service).map(|replicas| (service, replicas))
    }

    /// The pods that are bound to a node, with their positions.
    pub fn residents(&self, node: &Name) -> impl Iterator<Item = (PodId, &'a Pod)> + use<'a, '_> {
        let pods = &self.input.cluster.pods;
        let all = self.residents.get_or_init(|| {
            let mut residents = index_vec![Vec::new(); self.input.cluster.nodes.len()];
            let homes = pods.iter_enumerated().filter_map(|(id, pod)| Some((id, self.position(pod.node.as_ref()?)?)));
            homes.for_each(|(pod, node)| residents[node].push(pod));
            residents
        });
        self.position(node).into_iter().flat_map(|node| &all[node]).map(|&pod| (pod, &pods[pod]))
    }

    /// The pods that a drain of the node would have to evict.
    pub fn work(&self, node: &Name) -> impl Iterator<Item = (PodId, &'a Pod)> + use<'a, '_> {
        self.residents(node).filter(|(_, pod)| pod.role == Role::Workload && !pod.terminating)
    }
}

pub(crate) fn has_taint(node: &Node, key: &str) -> bool {
    node.taints.iter().any(|taint| &*taint.key == key)
}
