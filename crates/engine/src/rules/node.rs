//! The rules that look at a node alone: readiness, cordons, taints, node selectors and node affinity.

use crate::index::{Class, PodId};
use crate::model::{Labels, Name, Node, NodeSelector, PodRules, Requirement, Taint, TaintEffect, Toleration};
use crate::refusal::Refusal;
use crate::snapshot::{NodeId, Snapshot};

pub(crate) const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const NAME_FIELD: &str = "metadata.name";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NodeRules<'a> {
    pub selector: &'a [Requirement],
    /// The pod's own, and its scheduler profile's.
    pub affinities: [Option<&'a NodeSelector>; 2],
    pub tolerations: &'a [Toleration],
    pub heeds_soft_taints: bool,
}

pub(crate) struct NodeFacts<'a> {
    pub name: &'a Name,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    pub cordoned: bool,
    pub usable: bool,
}

pub(crate) enum Breach<'a> {
    NotReady,
    Cordoned,
    Taint(&'a Taint),
    Selector(&'a Requirement),
    Affinity(&'a NodeSelector),
}

impl<'a> NodeRules<'a> {
    pub const NONE: Self = Self { selector: &[], affinities: [None; 2], tolerations: &[], heeds_soft_taints: false };

    pub fn of(rules: &'a PodRules) -> Self {
        let affinities = [rules.node_affinity.as_ref(), rules.added_affinity.as_ref()];
        Self {
            selector: &rules.node_selector.0,
            affinities,
            tolerations: &rules.tolerations,
            heeds_soft_taints: rules.heeds_soft_taints,
        }
    }

    pub fn breach(&self, node: &NodeFacts<'a>) -> Option<Breach<'a>> {
        if !node.usable {
            return Some(Breach::NotReady);
        }
        if node.cordoned && !tolerates_cordon(self.tolerations) {
            return Some(Breach::Cordoned);
        }
        let unmet = |affinity: &&NodeSelector| !affinity.matches(node.name, node.labels);
        let soft = || disliked(node.taints, self.tolerations).next().filter(|_| self.heeds_soft_taints);
        (untolerated(node.taints, self.tolerations).or_else(soft).map(Breach::Taint))
            .or_else(|| self.selector.iter().find(|wanted| !wanted.matches(node.labels)).map(Breach::Selector))
            .or_else(|| self.affinities.into_iter().flatten().find(unmet).map(Breach::Affinity))
    }
}

/// The first taint that keeps out a pod with these tolerations.
pub(crate) fn untolerated<'t>(taints: &'t [Taint], tolerations: &[Toleration]) -> Option<&'t Taint> {
    let hard = |taint: &&Taint| taint.effect != TaintEffect::PreferNoSchedule;
    taints.iter().filter(hard).find(|taint| !tolerations.iter().any(|toleration| toleration.tolerates(taint)))
}

/// The `PreferNoSchedule` taints that a pod with these tolerations would rather avoid.
pub(crate) fn disliked<'t>(taints: &'t [Taint], tolerations: &[Toleration]) -> impl Iterator<Item = &'t Taint> {
    let soft = taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule);
    soft.filter(|taint| !tolerations.iter().any(|toleration| toleration.tolerates(taint)))
}

pub(crate) fn tolerates_cordon(tolerations: &[Toleration]) -> bool {
    let cordon = Taint { key: CORDON_TAINT.into(), value: Name::default(), effect: TaintEffect::NoSchedule };
    untolerated(&[cordon], tolerations).is_none()
}

pub(super) fn refusal(snapshot: &Snapshot, pod: PodId, node: NodeId) -> Option<Refusal> {
    let (index, host) = (snapshot.index(), snapshot.host(node));
    let class = index.class(host.machine);
    let observed = index.input.cluster.nodes.get(host.machine);
    if host.draining {
        return Some(Refusal::Cordoned);
    }
    Some(match NodeRules::of(&index.pod(pod).rules).breach(&class.facts())? {
        Breach::NotReady => Refusal::NotReady,
        Breach::Cordoned => Refusal::Cordoned,
        Breach::Taint(taint) => Refusal::Taint(taint.clone()),
        Breach::Selector(wanted) => {
            Refusal::NodeSelector { wanted: wanted.clone(), found: shown(&wanted.key, class, observed) }
        }
        Breach::Affinity(affinity) => {
            let (wanted, found) = first_miss(affinity, class, observed);
            Refusal::NodeAffinity { wanted, found }
        }
    })
}

/// The first requirement that fails, and the node's value for it.
pub(super) fn first_miss(
    selector: &NodeSelector,
    class: &Class,
    observed: Option<&Node>,
) -> (Option<Requirement>, Option<Name>) {
    let name = observed.map_or(&class.name, |node| &node.name);
    let miss = selector.0.iter().find_map(|term| {
        let label = term.labels.0.iter().find(|wanted| !wanted.matches(&class.labels));
        label.map(|wanted| (wanted.clone(), shown(&wanted.key, class, observed))).or_else(|| {
            let operator = term.name.iter().find(|operator| !operator.accepts(Some(name)))?.clone();
            Some((Requirement { key: NAME_FIELD.into(), operator }, Some(name.clone())))
        })
    });
    let (wanted, found) = miss.unzip();
    (wanted, found.flatten())
}

/// A class blurs the names that no rule mentions; a message should show the real ones.
fn shown(key: &str, class: &Class, observed: Option<&Node>) -> Option<Name> {
    observed.and_then(|node| node.labels.get(key)).or_else(|| class.labels.get(key)).cloned()
}
