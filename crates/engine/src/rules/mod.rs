//! The scheduler's hard rules, one module each.
//!
//! A rule reports a breach as a small value that costs nothing to drop; only [`Snapshot::check`] turns it into a
//! [`Refusal`].

mod affinity;
pub(crate) mod claims;
mod devices;
pub(crate) mod node;
mod ports;
pub(crate) mod resources;
pub(crate) mod spread;
#[cfg(test)]
mod tests;
mod volumes;

use crate::index::{HOSTNAME_KEY, PodId};
use crate::refusal::Refusal;
use crate::snapshot::{NodeId, Site, Snapshot};

impl Snapshot<'_> {
    /// Whether the scheduler would let an unbound pod onto a node.
    pub fn fits(&self, pod: PodId, node: NodeId) -> bool {
        let (index, host) = (self.index(), self.host(node));
        resources::fit(&index.group(pod).requests, &host.free)
            && !host.draining
            && index.admitted(index.profile(pod)).contains(index.machines[host.machine].class)
            && self.gets_along(pod, Site::Node(node))
    }

    /// The rules that depend on the pods already placed, resources aside.
    pub(crate) fn gets_along(&self, pod: PodId, site: Site) -> bool {
        let profile = self.index().profile(pod);
        ports::breach(self, profile, site).is_none()
            && spread::breach(self, profile, site).is_none()
            && affinity::breach(self, profile, site).is_none()
            && (!profile.has_contested_claims || claims::can_be_met(self, pod, site))
    }

    /// Whether [`gets_along`](Self::gets_along) holds on every node, whatever is placed.
    pub(crate) fn is_easygoing(&self, pod: PodId) -> bool {
        let profile = self.index().profile(pod);
        profile.ports.is_empty() && !profile.has_contested_claims && profile.hard_counters().next().is_none()
    }

    /// Whether [`gets_along`](Self::gets_along) can differ between two nodes of one class.
    pub(crate) fn tells_hosts_apart(&self, pod: PodId) -> bool {
        let (index, profile) = (self.index(), self.index().profile(pod));
        let by_host = |counter: usize| index.counters[counter].key == HOSTNAME_KEY;
        !profile.ports.is_empty() || profile.has_contested_claims || profile.hard_counters().any(by_host)
    }

    /// As [`fits`](Self::fits), with the first rule that refuses, in the scheduler's order.
    pub fn check(&self, pod: PodId, node: NodeId) -> Result<(), Refusal> {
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
