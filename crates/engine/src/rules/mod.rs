//! The scheduler's hard rules, one module each.
//!
//! A rule reports a breach as a small value that costs nothing to drop; only [`Rules::check`] turns it into a
//! [`Refusal`].

mod affinity;
mod claims;

mod node;
mod ports;
mod resources;
mod spread;
#[cfg(test)]
mod tests;
mod volumes;

use crate::amounts::fit;
use crate::index::{CounterId, HOSTNAME_KEY};
use crate::model::{NodeId, PodId};
use crate::refusal::Refusal;
use crate::snapshot::{Site, Snapshot};

/// What the scheduler would say to a pod in a snapshot.
pub trait Rules {
    /// Whether the scheduler would let an unbound pod onto a node.
    fn fits(&self, pod: PodId, node: NodeId) -> bool;

    /// The rules that depend on the pods already placed, resources aside.
    fn passes_pod_rules(&self, pod: PodId, site: Site) -> bool;

    /// Whether [`passes_pod_rules`](Self::passes_pod_rules) holds on every node, whatever is placed.
    fn has_no_pod_rules(&self, pod: PodId) -> bool;

    /// Whether [`passes_pod_rules`](Self::passes_pod_rules) can differ between two nodes of one class.
    fn tells_hosts_apart(&self, pod: PodId) -> bool;

    /// As [`fits`](Self::fits), with the first rule that refuses, in the scheduler's order.
    fn check(&self, pod: PodId, node: NodeId) -> Result<(), Refusal>;
}

impl Rules for Snapshot<'_> {
    fn fits(&self, pod: PodId, node: NodeId) -> bool {
        let (index, host) = (self.index(), self.host(node));
        fit(&index.group(pod).requests, &host.free)
            && !host.is_draining()
            && index.admitted(index.profile(pod)).contains(index.machines[host.machine].class)
            && self.passes_pod_rules(pod, Site::Node(node))
    }

    fn passes_pod_rules(&self, pod: PodId, site: Site) -> bool {
        let profile = self.index().profile(pod);
        ports::breach(self, profile, site).is_none()
            && spread::breach(self, profile, site).is_none()
            && affinity::breach(self, profile, site).is_none()
            && (!profile.has_contested_claims || claims::can_be_met(self, pod, site))
    }

    fn has_no_pod_rules(&self, pod: PodId) -> bool {
        let profile = self.index().profile(pod);
        profile.ports.is_empty() && !profile.has_contested_claims && profile.hard_counters().next().is_none()
    }

    fn tells_hosts_apart(&self, pod: PodId) -> bool {
        let (index, profile) = (self.index(), self.index().profile(pod));
        let by_host = |counter: CounterId| index.counters[counter].key == HOSTNAME_KEY;
        !profile.ports.is_empty() || profile.has_contested_claims || profile.hard_counters().any(by_host)
    }

    fn check(&self, pod: PodId, node: NodeId) -> Result<(), Refusal> {
        let (index, profile, site) = (self.index(), self.index().profile(pod), Site::Node(node));
        let refusal = claims::unusable(self, pod)
            .or_else(|| node::refusal(self, pod, node))
            .or_else(|| ports::breach(self, profile, site).map(Refusal::HostPort))
            .or_else(|| resources::refusal(index, &index.group(pod).requests[..index.resources], &self.host(node).free))
            .or_else(|| claims::refusal(self, pod, node))
            .or_else(|| spread::breach(self, profile, site).map(|breach| breach.refusal(index)))
            .or_else(|| affinity::breach(self, profile, site).map(|breach| breach.refusal(index)));
        refusal.map_or(Ok(()), Err)
    }
}
