//! The pod that each DaemonSet would put on a new node.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_engine::model::{NodeSelector, Pod, Role};

use super::pods::{self, Context, Lowerer, Remarks};
use crate::kind::Kind;
use crate::wire::meta::OwnerReference;
use crate::wire::pod::{PodSpec, Toleration};
use crate::wire::workload::Workload;
use crate::{Objects, Result};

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
        daemons.push(lowerer.lower(&object.namespace, &object.name, template, false));
    }
    remarks.absorb(lowerer.remarks);
    daemons.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(daemons)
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
