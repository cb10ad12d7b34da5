//! Volumes and devices: what pods claim, and what nodes and templates have to give.
//!
//! Claims join many objects, so they are resolved once all pods and nodes are lowered. If no pod has one, none of
//! those objects is parsed.

mod attach_limits;
mod binding;
mod cel;
mod devices;
mod inventory;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::devices::{ClassSpec, PodClaim};
use plimsoll_api::wire::meta::WithSpec;
use plimsoll_api::wire::pod::{PodSpec, PodStatus, Volume};
use plimsoll_engine::model::{
    Claim, ClaimId, Claims, Cluster, Constraint, Hindrance, Name, NodeSelector, NodeTerm, Operator, Pod, PodRules,
    Requirement, Selector, Wants,
};
use plimsoll_objects::Objects;

use super::pools::Declared;

pub use attach_limits::MIGRATED;
pub use inventory::check_declared_devices;

/// Names a DeviceClass as if it were a resource.
const CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// What a pod's spec says about its claims.
#[derive(Debug)]
pub struct Claimant {
    namespace: Name,
    name: Name,
    is_daemon_set: bool,
    volumes: Vec<Volume>,
    devices: Vec<PodClaim>,
    /// The claims that were made from the templates in `devices`.
    generated: Vec<PodClaim>,
}

impl Claimant {
    /// Absent if the pod has no claims.
    pub fn of(pod: &Pod, spec: PodSpec, status: PodStatus) -> Option<Self> {
        let volumes: Vec<Volume> = spec.volumes.iter().filter(|it| volumes::is_claimed(it)).cloned().collect();
        (!volumes.is_empty() || !spec.resource_claims.is_empty()).then(|| Self {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            is_daemon_set: pod.controller.as_ref().is_some_and(|it| &*it.kind == "DaemonSet" && it.name == pod.name),
            volumes,
            devices: spec.resource_claims,
            generated: status.resource_claim_statuses,
        })
    }
}

/// A claimant, and what resolving its claims has found so far.
struct Consumer<'a> {
    claimant: &'a Claimant,
    node: Option<Name>,
    claims: Vec<ClaimId>,
    unmodelled: Vec<Name>,
}

impl Consumer<'_> {
    fn add(&mut self, claim: ClaimId) {
        if !self.claims.contains(&claim) {
            self.claims.push(claim);
        }
    }

    /// As messages name an object of the pod's namespace.
    fn qualify(&self, name: &str) -> Name {
        format!("{}/{name}", self.claimant.namespace).into()
    }
}

pub fn lower(
    objects: &Objects,
    claimants: &[Claimant],
    declared: &Declared<'_>,
    cluster: &mut Cluster,
    constraint: &mut Constraint,
) -> Result<()> {
    let mut unmodelled = UnmodelledRules::default();
    report_extended_resources(objects, &mut cluster.pods, &mut unmodelled)?;
    if claimants.is_empty() {
        return Ok(());
    }
    let by_name: HashMap<_, _> =
        claimants.iter().map(|it| ((&*it.namespace, &*it.name, it.is_daemon_set), it)).collect();
    let Cluster { pods, daemons, nodes, claims, .. } = cluster;
    let all = pods.iter_mut().map(|pod| (pod, false)).chain(daemons.iter_mut().map(|pod| (pod, true)));
    let (mut pods, mut consumers): (Vec<&mut Pod>, Vec<Consumer>) = all
        .filter_map(|(pod, is_daemon_set)| {
            let claimant = *by_name.get(&(&*pod.namespace, &*pod.name, is_daemon_set))?;
            let consumer = Consumer { claimant, node: pod.node.clone(), claims: Vec::new(), unmodelled: Vec::new() };
            Some((pod, consumer))
        })
        .unzip();

    if consumers.iter().any(|consumer| !consumer.claimant.volumes.is_empty()) {
        let storage = binding::Storage::read(objects)?;
        volumes::lower(objects, &storage, &mut consumers, claims)?;
        attach_limits::set_limits(objects, &storage, declared, (&consumers, claims), nodes, constraint)?;
    }
    if consumers.iter().any(|consumer| !consumer.claimant.devices.is_empty()) {
        cel::with_deep_stack(|| devices::lower(objects, declared, &mut consumers, claims, nodes, constraint))?;
    }
    for (pod, consumer) in pods.iter_mut().zip(consumers) {
        pod.claims = consumer.claims;
        unmodelled.add(pod, consumer.unmodelled);
    }
    Ok(())
}

/// Adds to pods' unmodelled rules, and keeps replicas on one allocation.
#[derive(Default)]
struct UnmodelledRules(HashMap<(usize, Vec<Name>), [Arc<PodRules>; 2]>);

impl UnmodelledRules {
    fn add(&mut self, pod: &mut Pod, mut phrases: Vec<Name>) {
        if phrases.is_empty() {
            return;
        }
        phrases.sort();
        phrases.dedup();
        // The old rules are kept, so that no others can come to have their address.
        let [_, noted] = self.0.entry((Arc::as_ptr(&pod.rules).addr(), phrases)).or_insert_with_key(|(_, phrases)| {
            let unmodelled = [&pod.rules.unmodelled[..], phrases].concat();
            [pod.rules.clone(), Arc::new(PodRules { unmodelled, ..(*pod.rules).clone() })]
        });
        pod.rules = noted.clone();
    }
}

fn report_extended_resources(objects: &Objects, pods: &mut [Pod], unmodelled: &mut UnmodelledRules) -> Result<()> {
    let classes = objects.parse_all::<WithSpec<ClassSpec>>(Kind::DeviceClass)?;
    let names: Vec<Text> = classes.into_iter().map(|(_, class)| class.spec.extended_resource_name).collect();
    let is_class = |name: &str| name.starts_with(CLASS_RESOURCE_PREFIX) || names.iter().any(|listed| listed == name);
    for pod in pods.iter_mut().filter(|pod| pod.node.is_none()) {
        let classes = pod.requests.iter().filter(|(name, _)| is_class(name));
        let phrases = classes.map(|(name, _)| format!("a DeviceClass as the resource {name}").into()).collect();
        unmodelled.add(pod, phrases);
    }
    Ok(())
}

fn push(claims: &mut Claims, claim: Claim) -> ClaimId {
    claims.all.push(claim);
    ClaimId::new(claims.all.len() - 1)
}

fn plain_claim(name: Name, wants: Wants) -> Claim {
    Claim { name, per_pod: false, most_users: None, hindrance: None, wants }
}

fn missing(kind: Kind, name: &str) -> Option<Hindrance> {
    Some(Hindrance::Missing { kind: kind.name(), name: name.into() })
}

/// Unlike an empty term, this holds on every node if there are no requirements.
fn term(mut requirements: Vec<Requirement>) -> NodeTerm {
    if requirements.is_empty() {
        requirements.push(Requirement { key: Name::default(), operator: Operator::DoesNotExist });
    }
    NodeTerm { labels: Selector(requirements), name: Vec::new() }
}

fn only_node(name: &str) -> NodeSelector {
    NodeSelector(vec![NodeTerm { name: vec![Operator::In(vec![name.into()])], ..NodeTerm::default() }])
}
