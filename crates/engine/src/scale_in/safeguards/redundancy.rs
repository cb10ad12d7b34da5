//! Redundancy and presence: a service stays on several nodes and in several zones, and never loses all its replicas.

use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::index::Index;
use crate::model::{Ids, NodeId, PodId};
use crate::scale_in::blockers::is_evicted;
use crate::scale_in::footprint::Quota;
use crate::scale_in::layout::Layout;
use crate::scale_in::problem::Problem;
use crate::snapshot::Snapshot;

pub(super) struct Services {
    /// For each pod of the cluster.
    of: IndexVec<PodId, Option<u32>>,
    all: Vec<Replicas>,
}

/// The pods of a service that have a node and are promised one.
#[derive(Default)]
struct Replicas {
    pods: Vec<PodId>,
    span: Span,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Span {
    #[default]
    OneNode,
    SeveralNodes,
    SeveralZones,
}

impl Services {
    pub fn new(index: &Index, start: &Snapshot, origins: &IndexVec<PodId, Option<NodeId>>) -> Self {
        let mut services = Self { of: index_vec![None; origins.len()], all: Vec::new() };
        let (mut names, mut by_address) = (IndexSet::with_hasher(FxBuildHasher), FxHashMap::default());
        for (id, pod) in index.input.cluster.pods.iter_enumerated() {
            let Some(service) = pod.service.as_ref().filter(|_| is_evicted(pod) && !pod.is_expendable()) else {
                continue;
            };
            let Some(node) = origins[id] else { continue };
            let number = *by_address
                .entry((Arc::as_ptr(service), pod.namespace.as_ptr()))
                .or_insert_with(|| names.insert_full((&pod.namespace, &service.kind, &service.name)).0);
            services.all.resize_with(names.len(), Replicas::default);
            let replicas = &mut services.all[number];
            if let Some(first) = replicas.pods.first().and_then(|&first| origins[first]).filter(|&first| first != node)
            {
                let is_same_zone = start.machine(first).zone == start.machine(node).zone;
                replicas.span = replicas.span.max(if is_same_zone { Span::SeveralNodes } else { Span::SeveralZones });
            }
            replicas.pods.push(id);
            services.of[id] = Some(number as u32);
        }
        services
    }

    pub fn of(&self, pod: PodId) -> Option<usize> {
        self.of[pod].map(|service| service as usize)
    }

    pub fn replicas(&self, pod: PodId) -> &[PodId] {
        self.of(pod).map_or(&[], |service| &self.all[service].pods)
    }

    pub fn redundant(&self) -> usize {
        self.all.iter().filter(|replicas| replicas.span != Span::OneNode).count()
    }

    pub fn is_on_one_node(&self, pod: PodId) -> bool {
        self.of(pod).is_some_and(|service| self.all[service].span == Span::OneNode)
    }

    pub fn presence_quota(&self, pod: PodId) -> Option<Quota> {
        let service = self.of(pod).filter(|&service| self.all[service].span != Span::OneNode)?;
        Some(Quota::Presence { service, replicas: self.all[service].pods.len() as u32 })
    }

    /// Whether the pod on this node would leave its service in one zone fewer, although nodes are on sale in that zone.
    pub fn loses_a_zone(&self, problem: &Problem, layout: &Layout, pod: PodId, node: NodeId) -> bool {
        let (machines, zone) = (&problem.index.machines, |node: NodeId| layout.snapshot.machine(node).zone);
        let (home, target) = (problem.index.machine_of_node(problem.source(pod)).zone, zone(node));
        let Some(replicas) = self.of(pod).filter(|_| home != target).map(|service| &self.all[service]) else {
            return false;
        };
        let others = replicas.pods.iter().filter(|&&other| other != pod);
        let mut zones = others.filter_map(|&other| layout.node_of(problem, other)).map(zone);
        zones.clone().all(|other| other != home)
            && zones.any(|other| other == target)
            && problem.offers.all.iter().any(|offer| machines[offer.machine].zone == home)
    }

    /// Whether the pod on this node would leave its service on one node, or in one zone, where it had several.
    pub fn gathers(&self, problem: &Problem, layout: &Layout, pod: PodId, node: NodeId) -> bool {
        let Some(replicas) = self.of(pod).map(|service| &self.all[service]) else { return false };
        let others = replicas.pods.iter().filter(|&&other| other != pod);
        let mut hosts = others.filter_map(|&other| layout.node_of(problem, other));
        let zone = |node: NodeId| layout.snapshot.machine(node).zone;
        match replicas.span {
            Span::SeveralZones => hosts.all(|host| zone(host) == zone(node)),
            Span::SeveralNodes => hosts.all(|host| host == node),
            Span::OneNode => false,
        }
    }
}
