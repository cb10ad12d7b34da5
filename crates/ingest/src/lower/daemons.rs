//! The pod that each DaemonSet would put on a new node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_api::kind::Kind;
use plimsoll_api::text::grouped;
use plimsoll_api::wire::meta::{OwnerReference, PartialObject};
use plimsoll_api::wire::pod::{PodSpec, Toleration};
use plimsoll_api::wire::workload::Workload;
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::{Node, NodeSelector, Pod, PodRules, Role, Taint, TaintEffect};
use plimsoll_objects::Objects;

use super::admission::Origin;
use super::pods::{self, Context, Lowerer, Remarks};
use crate::expand::MAX_PODS;

/// From the DaemonSet objects, and for sets that are not in the input from their newest pod.
pub fn lower(objects: &Objects, context: &Context, pods: &[Pod], remarks: &mut Remarks) -> Result<Vec<Pod>> {
    let mut newest: BTreeMap<(&str, &str), &Pod> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.role == Role::Daemon && !pod.terminating) {
        let Some(owner) = &pod.controller else { continue };
        let known = newest.entry((&pod.namespace, &owner.name)).or_insert(pod);
        if pod.created > known.created {
            *known = pod;
        }
    }
    newest.retain(|(namespace, name), _| objects.get(Kind::DaemonSet, namespace, name).is_none());
    let mut daemons: Vec<Pod> = newest.into_iter().map(|((_, name), pod)| detached(name, pod)).collect();

    let mut lowerer = Lowerer::new(context);
    for (object, set) in objects.parse_all::<Workload>(Kind::DaemonSet)? {
        let mut template = set.spec.template;
        // A template that names its node runs on no other.
        if set.metadata.deletion_timestamp.is_some() || !template.spec.node_name.is_empty() {
            continue;
        }
        pods::check(object, &template)?;
        let owner = OwnerReference { kind: Kind::DaemonSet.name().into(), name: object.name.clone(), controller: true };
        template.metadata.owner_references = vec![owner];
        add_tolerations(&mut template.spec);
        daemons.push(lowerer.lower(&object.namespace, &object.name, template, Origin::Manifest));
    }
    remarks.absorb(lowerer.remarks);
    daemons.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(daemons)
}

/// Puts the pod of each DaemonSet that is a manifest on the existing nodes that it selects.
///
/// A pod that the set already has there stays, with the larger of its own requests and the manifest's.
pub fn roll_out(objects: &Objects, daemons: &[Pod], nodes: &[Node], pods: &mut Vec<Pod>) -> Result<()> {
    let before = pods.len();
    for daemon in daemons {
        let Some(object) = objects.get(Kind::DaemonSet, &daemon.namespace, &daemon.name) else { continue };
        if object.observed || object.parse::<PartialObject>()?.metadata.creation_timestamp.is_some() {
            continue;
        }
        let mut served = BTreeSet::new();
        for pod in
            pods.iter_mut().filter(|pod| pod.controller == daemon.controller && pod.namespace == daemon.namespace)
        {
            let growth = daemon.requests.iter().map(|(name, amount)| (name, (amount - pod.requests.get(name)).max(0)));
            pod.requests = pod.requests.iter().chain(growth).map(|(name, amount)| (name.clone(), amount)).collect();
            served.extend(pod.node.clone());
        }
        for node in nodes.iter().filter(|node| !served.contains(&node.name) && selects(&daemon.rules, node)) {
            let name = format!("{}-{}", daemon.name, node.name).into();
            pods.push(Pod { name, node: Some(node.name.clone()), ..daemon.clone() });
        }
        if pods.len() - before > MAX_PODS {
            let most = grouped(MAX_PODS as u64);
            return Err(object.blame(Error::new(format!("DaemonSets' pods pass the limit of {most} in all"))));
        }
    }
    if pods.len() > before {
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    }
    Ok(())
}

/// Whether the DaemonSet controller makes a pod for the node.
pub fn selects(rules: &PodRules, node: &Node) -> bool {
    let is_tolerated = |taint: &Taint| {
        taint.effect == TaintEffect::PreferNoSchedule || rules.tolerations.iter().any(|own| own.tolerates(taint))
    };
    rules.node_selector.matches(&node.labels)
        && rules.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(&node.name, &node.labels))
        && node.taints.iter().all(is_tolerated)
}

/// The tolerations that the DaemonSet controller gives every pod.
fn add_tolerations(spec: &mut PodSpec) {
    let always = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let on_host_network = spec.host_network.then_some(("network-unavailable", "NoSchedule"));
    spec.tolerations.extend(always.into_iter().chain(on_host_network).map(|(condition, effect)| Toleration {
        key: format!("node.kubernetes.io/{condition}").into(),
        operator: "Exists".into(),
        effect: effect.into(),
        ..Toleration::default()
    }));
}

/// A daemon's pod without what ties it to one node.
fn detached(name: &str, pod: &Pod) -> Pod {
    let mut rules = (*pod.rules).clone();
    rules.node_affinity = rules.node_affinity.and_then(|NodeSelector(mut terms)| {
        terms.iter_mut().for_each(|term| term.name.clear());
        terms.iter().all(|term| !term.labels.0.is_empty()).then_some(NodeSelector(terms))
    });
    Pod { name: name.into(), rules: Arc::new(rules), node: None, nominated_node: None, created: None, ..pod.clone() }
}
