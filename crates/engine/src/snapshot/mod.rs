//! Which pods are on which nodes, in a form that is cheap to fork.

mod holdings;
mod tally;
#[cfg(test)]
mod tests;
pub(crate) mod trie;

use std::sync::Arc;

pub(crate) use holdings::{Grant, Holdings};
pub(crate) use tally::{Change, Tally};
use trie::Trie;

use crate::cancel::checkpoint;
use crate::index::{
    Amounts, CounterId, HOSTNAME_KEY, Index, KeyId, Machine, MachineId, PODS_DIMENSION, PodId, ScopeId,
};
use crate::model::{AssumedRequests, ClaimId, HostPort, Role};
use crate::rules::claims;
use crate::rules::spread::Outlook;

/// A node's place in a snapshot. The input's nodes keep their positions, and no place is used twice.
pub type NodeId = usize;

/// Far more pod slots than any node has.
const SEAL: i64 = 1 << 48;

/// Where a pod might go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Site {
    Node(NodeId),
    /// A node of this machine's class that holds only its DaemonSet pods. Asking costs less than adding one.
    Fresh(MachineId),
}

/// A cluster's changing state, over an [`Index`] of all that does not change.
///
/// [`fork`](Self::fork) is O(1). To revert, drop the fork; to commit, [`commit`](Self::commit) it. Either frees
/// only what the fork changed. Forks nest, and any number of threads can fork one base.
#[derive(Debug, Clone)]
pub struct Snapshot<'a> {
    index: &'a Index<'a>,
    hosts: Trie<Option<Arc<Host>>>,
    next_node: NodeId,
    /// For each counter, its pods by domain.
    pod_counts: Trie<Tally>,
    /// For each scope, its nodes by domain.
    node_counts: Trie<Tally>,
    with_affinity: Tally,
    with_anti_affinity: Tally,
    holdings: Arc<Holdings>,
    outlook: Arc<Outlook>,
}

/// A node and what is on it.
#[derive(Debug, Clone, PartialEq)]
pub struct Host {
    pub machine: MachineId,
    /// Negative where the node is overcommitted.
    pub free: Amounts,
    pub assumed: AssumedRequests,
    pub pods: Vec<PodId>,
    pub ports: Vec<HostPort>,
    /// Cordoned in this snapshot, as opposed to in the input.
    pub draining: bool,
}

impl<'a> Snapshot<'a> {
    /// The cluster as it was observed, with starting nodes as what they will become and waiting DaemonSet pods
    /// on their nodes where they fit.
    pub fn new(index: &'a Index<'a>) -> Self {
        let mut snapshot = Self {
            index,
            hosts: Trie::default(),
            next_node: 0,
            pod_counts: Trie::default(),
            node_counts: Trie::default(),
            with_affinity: Tally::default(),
            with_anti_affinity: Tally::default(),
            holdings: Arc::new(Holdings::new(index)),
            outlook: Arc::default(),
        };
        let cluster = &index.input.cluster;
        for machine in 0..cluster.nodes.len() {
            snapshot.add_bare_node(machine);
        }
        for pod in 0..cluster.pods.len() {
            if let Some(node) = index.home(pod) {
                snapshot.bind(pod, node);
                // It is charged as what will replace it, and is not that yet.
                if let Some(growth) = index.growth(pod) {
                    snapshot.withhold(node, &growth.iter().map(|more| -more).collect::<Amounts>());
                }
            }
        }
        for (id, pod) in cluster.pods.iter().enumerate() {
            if pod.role == Role::Daemon && pod.node.is_none() && !pod.gated && !pod.terminating {
                let pinned = pod.rules.node_affinity.as_ref().and_then(|affinity| affinity.only_node());
                if let Some(node) = pinned.and_then(|name| index.node_named(name)).filter(|&n| snapshot.fits(id, n)) {
                    snapshot.bind(id, node);
                }
            }
        }
        for node in (0..cluster.nodes.len()).filter(|&node| index.machines[node].starting) {
            snapshot.add_missing_daemons(node);
        }
        snapshot
    }

    pub fn index(&self) -> &'a Index<'a> {
        self.index
    }

    pub fn fork(&self) -> Self {
        checkpoint();
        self.clone()
    }

    /// Takes over the changes made to `fork`, in place of any made here since it was forked.
    pub fn commit(&mut self, fork: Self) {
        *self = fork;
    }

    /// The nodes that are there, by rising id.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Host)> {
        self.hosts.iter().filter_map(|(node, host)| Some((node, host.as_deref()?)))
    }

    /// The id that the next node will get.
    pub fn next_node(&self) -> NodeId {
        self.next_node
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.hosts.get(node).is_some_and(Option::is_some)
    }

    /// # Panics
    /// If the node is not there.
    pub fn host(&self, node: NodeId) -> &Host {
        self.hosts.get(node).and_then(Option::as_deref).expect("the node is in the snapshot")
    }

    pub fn machine(&self, node: NodeId) -> &'a Machine {
        &self.index.machines[self.host(node).machine]
    }

    /// Nodes with a pod that has affinity or anti-affinity to other pods, required or preferred.
    pub fn nodes_with_affinity(&self) -> impl Iterator<Item = NodeId> {
        self.with_affinity.domains()
    }

    pub fn nodes_with_required_anti_affinity(&self) -> impl Iterator<Item = NodeId> {
        self.with_anti_affinity.domains()
    }

    /// The claims that some pod on a node has, by rising id.
    pub fn claims_in_use(&self) -> impl Iterator<Item = ClaimId> {
        self.holdings.in_use()
    }

    /// Adds a node of an offering's machine, with its DaemonSet pods.
    pub fn add_node(&mut self, machine: MachineId) -> NodeId {
        let node = self.add_bare_node(machine);
        for &daemon in &self.index.class(machine).daemons {
            self.bind(daemon, node);
        }
        node
    }

    /// Removes a node, and returns the pods that were on it.
    pub fn remove_node(&mut self, node: NodeId) -> Vec<PodId> {
        let pods = self.host(node).pods.clone();
        for &pod in pods.iter().rev() {
            self.unbind(pod, node);
        }
        self.count_node(node, Change::Remove);
        *self.hosts.entry(node) = None;
        pods
    }

    /// Cordons a node for a drain. It takes no more pods, but is still a spread domain to those that ignore taints.
    pub fn cordon(&mut self, node: NodeId) {
        let pods = self.host(node).pods.clone();
        self.count_node(node, Change::Remove);
        pods.iter().for_each(|&pod| self.count_pod(pod, node, Change::Remove));
        self.host_mut(node).draining = true;
        self.count_node(node, Change::Add);
        pods.iter().for_each(|&pod| self.count_pod(pod, node, Change::Add));
    }

    /// Sets room on a node aside for a pod that the snapshot does not place.
    pub(crate) fn withhold(&mut self, node: NodeId, amounts: &[i64]) {
        self.host_mut(node)
            .free
            .iter_mut()
            .zip(amounts)
            .for_each(|(free, amount)| *free = free.saturating_sub(*amount));
    }

    /// Withholds all of a node's pod slots. It takes no more pods, and unlike a cordoned node counts in every rule.
    pub(crate) fn seal(&mut self, node: NodeId) {
        if !self.is_sealed(node) {
            let slots = &mut self.host_mut(node).free[PODS_DIMENSION];
            *slots = (*slots).min(SEAL / 4) - SEAL;
        }
    }

    pub(crate) fn unseal(&mut self, node: NodeId) {
        if self.is_sealed(node) {
            self.host_mut(node).free[PODS_DIMENSION] += SEAL;
        }
    }

    pub(crate) fn is_sealed(&self, node: NodeId) -> bool {
        self.host(node).free[PODS_DIMENSION] < -SEAL / 2
    }

    /// Puts a pod on a node, whether or not the rules allow it.
    pub fn bind(&mut self, pod: PodId, node: NodeId) {
        let ports = &self.index.profile(pod).ports;
        let host = self.charge(pod, node, Change::Add);
        host.pods.push(pod);
        host.ports.extend(ports);
        self.count_pod(pod, node, Change::Add);
        self.hold_claims(pod, node);
    }

    /// # Panics
    /// If the pod is not on the node.
    pub fn unbind(&mut self, pod: PodId, node: NodeId) {
        let ports = &self.index.profile(pod).ports;
        let host = self.charge(pod, node, Change::Remove);
        remove_one(&mut host.pods, &pod);
        ports.iter().for_each(|port| remove_one(&mut host.ports, port));
        self.count_pod(pod, node, Change::Remove);
        for &claim in &self.index.pod(pod).claims {
            Arc::make_mut(&mut self.holdings).remove_user(self.index, claim, node);
        }
    }

    /// Makes spread constraints reckon with domains that are not there yet.
    pub(crate) fn assume(&mut self, outlook: Arc<Outlook>) {
        self.outlook = outlook;
    }

    pub(crate) fn outlook(&self) -> &Outlook {
        &self.outlook
    }

    pub(crate) fn holdings(&self) -> &Holdings {
        &self.holdings
    }

    /// The node's value of a topology key, numbered; absent if it lacks the label.
    pub(crate) fn domain(&self, node: NodeId, key: KeyId) -> Option<usize> {
        self.index.domain(self.host(node).machine, node, key)
    }

    pub(crate) fn tally(&self, counter: CounterId) -> Option<&Tally> {
        self.pod_counts.get(counter)
    }

    pub(crate) fn count(&self, counter: CounterId, domain: usize) -> u32 {
        self.tally(counter).map_or(0, |tally| tally.get(domain))
    }

    /// How many of a counter's pods share the site's domain; absent if the site lacks the counter's key.
    pub(crate) fn count_near(&self, counter: CounterId, site: Site) -> Option<u32> {
        let key = self.index.counters[counter].key;
        match site {
            Site::Node(node) => self.domain(node, key).map(|domain| self.count(counter, domain)),
            Site::Fresh(machine) => {
                let class = self.index.class(machine);
                let elsewhere = if key == HOSTNAME_KEY { 0 } else { self.count(counter, class.domains[key]?) };
                let daemons = class.daemons.iter().filter(|&&daemon| self.index.profile(daemon).is_counted_by(counter));
                Some(elsewhere + daemons.count() as u32)
            }
        }
    }

    /// The nodes that a scope takes in, by domain.
    pub(crate) fn scope_nodes(&self, scope: ScopeId) -> Option<&Tally> {
        self.node_counts.get(scope)
    }

    pub(crate) fn in_scope(&self, scope: ScopeId, node: NodeId) -> bool {
        let (scope, host) = (&self.index.scopes[scope], self.host(node));
        scope.classes.contains(self.index.machines[host.machine].class) && !(host.draining && scope.shuns_cordoned)
    }

    fn host_mut(&mut self, node: NodeId) -> &mut Host {
        Arc::make_mut(self.hosts.entry(node).as_mut().expect("the node is in the snapshot"))
    }

    fn add_bare_node(&mut self, machine: MachineId) -> NodeId {
        let node = self.next_node;
        self.next_node += 1;
        *self.hosts.entry(node) = Some(Arc::new(Host {
            machine,
            free: self.index.machines[machine].allocatable.clone(),
            assumed: AssumedRequests::default(),
            pods: Vec::new(),
            ports: Vec::new(),
            draining: false,
        }));
        self.count_node(node, Change::Add);
        node
    }

    fn add_missing_daemons(&mut self, node: NodeId) {
        let index = self.index;
        for &daemon in &index.class(node).daemons {
            let set = index.pod(daemon);
            let is_of_set = |&pod: &PodId| {
                let pod = index.pod(pod);
                pod.role == Role::Daemon
                    && pod.namespace == set.namespace
                    && pod.controller.as_ref().is_some_and(|owner| owner.name == set.name)
            };
            if !self.host(node).pods.iter().any(is_of_set) {
                self.bind(daemon, node);
            }
        }
    }

    /// On the node that it was observed on, a pod holds what it was observed to hold.
    fn hold_claims(&mut self, pod: PodId, node: NodeId) {
        let (index, ids) = (self.index, &self.index.pod(pod).claims);
        if ids.is_empty() {
            return;
        }
        let is_home = pod < index.input.cluster.pods.len() && index.home(pod) == Some(node);
        let grants = if is_home { Vec::new() } else { claims::grants(self, pod, node) };
        let holdings = Arc::make_mut(&mut self.holdings);
        grants.into_iter().for_each(|(claim, grant)| holdings.grant(index, claim, node, grant));
        for &claim in ids {
            holdings.add_user(index, claim, node);
            if is_home {
                holdings.restore(index, claim);
            }
        }
    }

    fn charge(&mut self, pod: PodId, node: NodeId, change: Change) -> &mut Host {
        checkpoint();
        let group = self.index.group(pod);
        let host = self.host_mut(node);
        for (free, amount) in host.free.iter_mut().zip(&group.requests) {
            *free = free.saturating_sub(change.sign() * amount);
        }
        host.assumed.millicores += change.sign() * group.assumed.millicores;
        host.assumed.memory += change.sign() * group.assumed.memory;
        host
    }

    fn count_node(&mut self, node: NodeId, change: Change) {
        checkpoint();
        for (id, scope) in self.index.scopes.iter().enumerate() {
            if let Some(domain) = self.domain(node, scope.key).filter(|_| self.in_scope(id, node)) {
                self.node_counts.entry(id).apply(domain, change);
            }
        }
    }

    fn count_pod(&mut self, pod: PodId, node: NodeId, change: Change) {
        let profile = self.index.profile(pod);
        for &id in &profile.counted_by {
            let counter = &self.index.counters[id];
            if counter.scope.is_none_or(|scope| self.in_scope(scope, node))
                && let Some(domain) = self.domain(node, counter.key)
            {
                self.pod_counts.entry(id).apply(domain, change);
            }
        }
        if profile.has_affinity {
            self.with_affinity.apply(node, change);
        }
        if profile.has_required_anti_affinity {
            self.with_anti_affinity.apply(node, change);
        }
    }
}

fn remove_one<T: PartialEq>(values: &mut Vec<T>, value: &T) {
    let at = values.iter().rposition(|other| other == value).expect("the pod is on the node");
    values.remove(at);
}
