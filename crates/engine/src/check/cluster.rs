//! A cluster as a list of nodes, each with a list of pods.

use std::collections::HashMap;

use index_vec::IndexVec;

use super::claims::{self, Grant};
use super::{nodes, rules};
use crate::model::{Ids, Input, Node, NodeId, Operator, PODS, Pod, Role, Taint, TaintEffect};

/// Nodes are known by their position, which no later node takes over, and pods by their address in the input.
#[derive(Debug, Clone)]
pub struct PlainCluster<'a> {
    pub(super) input: &'a Input,
    nodes: IndexVec<NodeId, Option<PlainNode<'a>>>,
    pub(super) given: Vec<Grant>,
}

#[derive(Debug, Clone)]
pub struct PlainNode<'a> {
    pub node: Node,
    pub pods: Vec<&'a Pod>,
    /// Being emptied, so not even a pod that tolerates the cordon may be sent here.
    pub draining: bool,
}

impl PlainNode<'_> {
    /// What the node's pods leave of a resource; negative if they take more than there is.
    pub fn free(&self, resource: &str) -> i128 {
        let taken = |pod: &&Pod| i128::from(if resource == PODS { 1 } else { pod.requests.get(resource) });
        i128::from(self.node.allocatable.get(resource)) - self.pods.iter().map(taken).sum::<i128>()
    }

    pub fn is_overcommitted(&self) -> bool {
        let mut requested = self.pods.iter().flat_map(|pod| pod.requests.iter());
        self.free(PODS) < 0 || requested.any(|(resource, _)| self.free(resource) < 0)
    }
}

impl<'a> PlainCluster<'a> {
    /// The cluster as observed, with starting nodes as what they will become, and waiting DaemonSet pods on their
    /// nodes where they fit.
    pub fn new(input: &'a Input) -> Self {
        let all = &input.cluster.claims;
        let given = all.all.ids().filter_map(|claim| claims::observed(all, claim)).collect();
        let mut cluster = Self { input, nodes: IndexVec::new(), given };
        let mut starting = Vec::new();
        for (id, observed) in input.cluster.nodes.iter_enumerated() {
            let started = nodes::started(input, observed);
            starting.extend(started.is_some().then_some(id));
            let node = started.unwrap_or_else(|| observed.clone());
            cluster.nodes.push(Some(PlainNode { node, pods: Vec::new(), draining: false }));
        }
        let by_name: HashMap<_, _> = input.cluster.nodes.iter_enumerated().map(|(id, node)| (&node.name, id)).collect();
        for pod in &input.cluster.pods {
            if let Some(&node) = pod.node.as_ref().and_then(|name| by_name.get(name)) {
                cluster.bind(pod, node);
            }
        }
        for pod in &input.cluster.pods {
            if let Some(node) = awaited_on(pod).and_then(|name| cluster.node_named(name))
                && cluster.fits(pod, node).is_ok()
            {
                cluster.bind(pod, node);
            }
        }
        starting.into_iter().for_each(|node| cluster.add_daemons(node));
        cluster
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &PlainNode<'a>)> {
        self.nodes.iter_enumerated().filter_map(|(id, node)| Some((id, node.as_ref()?)))
    }

    /// # Panics
    /// If the node is not there; so do the other methods that take a node.
    pub fn node(&self, node: NodeId) -> &PlainNode<'a> {
        self.nodes[node].as_ref().expect("the node is in the cluster")
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.nodes().find(|(_, node)| &*node.node.name == name).map(|(id, _)| id)
    }

    /// The node that a pod is on now.
    pub fn home(&self, pod: &Pod) -> Option<NodeId> {
        self.nodes().find(|(_, node)| node.pods.iter().any(|&other| std::ptr::eq(other, pod))).map(|(id, _)| id)
    }

    /// The same, looking at only some nodes.
    pub fn home_among(&self, pod: &Pod, nodes: &[NodeId]) -> Option<NodeId> {
        nodes.iter().copied().find(|&node| self.node(node).pods.iter().any(|&other| std::ptr::eq(other, pod)))
    }

    /// Forgets pods, without giving back what they hold.
    pub(super) fn retain(&mut self, mut keep: impl FnMut(&'a Pod, NodeId) -> bool) {
        let nodes = self.nodes.iter_mut_enumerated().filter_map(|(id, node)| Some((id, node.as_mut()?)));
        nodes.for_each(|(id, node)| node.pods.retain(|pod| keep(pod, id)));
    }

    /// Every pod that has a node, with that node.
    pub fn placed(&self) -> impl Iterator<Item = (&'a Pod, &Node)> {
        self.nodes().flat_map(|(_, host)| host.pods.iter().map(move |&pod| (pod, &host.node)))
    }

    /// Adds a node with its DaemonSet pods, whether or not they fit.
    pub fn add_node(&mut self, node: Node) -> NodeId {
        let id = self.nodes.push(Some(PlainNode { node, pods: Vec::new(), draining: false }));
        self.add_daemons(id);
        id
    }

    /// Removes a node, and returns the pods that were on it.
    pub fn remove_node(&mut self, node: NodeId) -> Vec<&'a Pod> {
        let pods = self.node(node).pods.clone();
        pods.iter().for_each(|pod| self.unbind(pod, node));
        self.nodes[node] = None;
        pods
    }

    /// Cordons a node for a drain, with the taint that Kubernetes then adds.
    pub fn cordon(&mut self, node: NodeId) {
        let host = self.node_mut(node);
        host.draining = true;
        host.node.unschedulable = true;
        host.node.taints.push(cordon_taint());
    }

    /// Whether the scheduler would let a pod that is on no node onto this one.
    pub fn fits(&self, pod: &Pod, node: NodeId) -> Result<(), rules::Rule> {
        rules::judge(self, pod, self.node(node))
    }

    /// Puts a pod on a node, whether or not it fits.
    pub fn bind(&mut self, pod: &'a Pod, node: NodeId) {
        let host = &self.node(node).node;
        let gifts = if pod.node.as_ref() == Some(&host.name) {
            let lost = pod.claims.iter().filter(|&&claim| self.given.iter().all(|given| given.claim != claim));
            lost.filter_map(|&claim| claims::observed(&self.input.cluster.claims, claim)).collect()
        } else {
            let gifts = [claims::give_volumes(self, pod, host), claims::give_devices(self, pod, host)];
            gifts.into_iter().flatten().flatten().collect::<Vec<_>>()
        };
        self.given.extend(gifts);
        self.node_mut(node).pods.push(pod);
    }

    /// Takes a pod off a node. A claim that no other pod uses gives back what it was given.
    pub fn unbind(&mut self, pod: &Pod, node: NodeId) {
        self.node_mut(node).pods.retain(|&other| !std::ptr::eq(other, pod));
        let name = Some(self.node(node).node.name.clone());
        for &id in &pod.claims {
            let claim = &self.input.cluster.claims.all[id];
            let lasts = claim.devices().and_then(|it| it.allocation.as_ref()).is_some_and(|it| it.lasting);
            if claim.per_pod && self.is_daemon_set(pod) {
                self.given.retain(|given| given.claim != id || given.node != name);
            } else if !lasts && !self.placed().any(|(other, _)| other.claims.contains(&id)) {
                self.given.retain(|given| given.claim != id);
            }
        }
    }

    pub(super) fn is_daemon_set(&self, pod: &Pod) -> bool {
        self.input.cluster.daemons.iter().any(|set| std::ptr::eq(set, pod))
    }

    fn node_mut(&mut self, node: NodeId) -> &mut PlainNode<'a> {
        self.nodes[node].as_mut().expect("the node is in the cluster")
    }

    fn add_daemons(&mut self, node: NodeId) {
        for set in &self.input.cluster.daemons {
            let belongs = |pod: &&Pod| {
                pod.role == Role::Daemon
                    && pod.namespace == set.namespace
                    && pod.controller.as_ref().is_some_and(|owner| owner.name == set.name)
            };
            let host = self.node(node);
            if rules::node_admits(set, &host.node).is_ok() && !host.pods.iter().any(belongs) {
                self.bind(set, node);
            }
        }
    }
}

pub(super) fn cordon_taint() -> Taint {
    Taint { key: "node.kubernetes.io/unschedulable".into(), value: "".into(), effect: TaintEffect::NoSchedule }
}

/// The node that a DaemonSet's pending pod was made for: the controller writes its name into every term.
fn awaited_on(pod: &Pod) -> Option<&str> {
    if pod.role != Role::Daemon || pod.node.is_some() || pod.gated || pod.terminating {
        return None;
    }
    pod.rules.node_affinity.as_ref()?.0.first()?.name.iter().find_map(|operator| match operator {
        Operator::In(names) if names.len() == 1 => Some(&*names[0]),
        _ => None,
    })
}
