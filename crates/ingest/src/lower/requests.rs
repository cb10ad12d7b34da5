//! What the scheduler charges a node for a pod.

use std::borrow::Cow;
use std::ops::Add;

use plimsoll_api::quantity::Quantity;
use plimsoll_api::wire::meta::ResourceList;
use plimsoll_api::wire::pod::{Container, PodSpec, PodStatus};
use plimsoll_engine::model::{AssumedRequests, CPU, MEMORY};

/// What scoring assumes for a container that does not mention the resource.
const ASSUMED: [(&str, Quantity); 2] = [(CPU, Quantity::from_millis(100)), (MEMORY, Quantity::from_whole(200 << 20))];

/// The requests of an admitted pod, and what scoring adds to them.
pub fn effective(spec: &PodSpec, status: &PodStatus) -> (ResourceList, AssumedRequests) {
    let mut requests = total(spec, status, &ResourceList::default());
    let is_stated = |container: &Container, resource: &str| container.resources.requests.get(resource).is_some();
    let is_assumed = |resource: &str| {
        let has_pod_level = spec.resources.requests.iter().any(|(resource, _)| is_pod_level(resource));
        !(spec.containers.iter().chain(&spec.init_containers).all(|container| is_stated(container, resource))
            || has_pod_level && requests.get(resource).is_some())
    };
    let defaults: ResourceList = ASSUMED.into_iter().filter(|(resource, _)| is_assumed(resource)).collect();
    let mut assumed = AssumedRequests::default();
    if !defaults.is_empty() {
        let scored = total(spec, status, &defaults);
        let extra = |resource| amount(&scored, resource) - amount(&requests, resource);
        assumed = AssumedRequests { millicores: extra(CPU), memory: extra(MEMORY) };
    }
    requests.retain(|_, quantity| !quantity.is_zero());
    (requests, assumed)
}

/// The CPU and memory of the [`effective`] requests that are left out when nodes are scored for how the pod fits.
pub fn unscored(spec: &PodSpec, status: &PodStatus, (requests, assumed): (&ResourceList, AssumedRequests)) -> [i64; 2] {
    if spec.resources.requests.is_empty() {
        return [0; 2];
    }
    let mut scored = of_running_containers(spec, status, &ASSUMED.into_iter().collect());
    scored.merge(&spec.overhead, Add::add);
    let beyond_containers = |resource: &str| amount(requests, resource) - amount(&scored, resource);
    [beyond_containers(CPU) + assumed.millicores, beyond_containers(MEMORY) + assumed.memory]
}

fn amount(list: &ResourceList, resource: &str) -> i64 {
    list.get(resource).unwrap_or_default().amount(resource)
}

/// What the containers alone ask for, by their spec.
pub fn of_containers(spec: &PodSpec) -> ResourceList {
    peak(spec, |container| Cow::Borrowed(&container.resources.requests))
}

fn is_pod_level(resource: &str) -> bool {
    resource == CPU || resource == MEMORY || resource.starts_with("hugepages-")
}

/// `defaults` stand in for what a container does not mention.
fn of_running_containers(spec: &PodSpec, status: &PodStatus, defaults: &ResourceList) -> ResourceList {
    peak(spec, |container| {
        let mut requests = during_resize(container, status);
        if !defaults.is_empty() {
            requests.to_mut().fill_from(defaults);
        }
        requests
    })
}

fn total(spec: &PodSpec, status: &PodStatus, defaults: &ResourceList) -> ResourceList {
    let mut total = of_running_containers(spec, status, defaults);
    for (resource, quantity) in spec.resources.requests.iter().filter(|(resource, _)| is_pod_level(resource)) {
        total.set(resource, quantity);
    }
    total.merge(&spec.overhead, Add::add);
    total
}

/// The most that is needed at one time: while an init container runs beside the sidecars before it, or after.
fn peak<'a>(spec: &'a PodSpec, requests_of: impl Fn(&'a Container) -> Cow<'a, ResourceList>) -> ResourceList {
    let (mut running, mut while_starting) = (ResourceList::default(), ResourceList::default());
    for container in &spec.init_containers {
        if container.is_sidecar() {
            running.merge(&requests_of(container), Add::add);
        } else {
            let mut at_once = running.clone();
            at_once.merge(&requests_of(container), Add::add);
            while_starting.merge(&at_once, Ord::max);
        }
    }
    for container in &spec.containers {
        running.merge(&requests_of(container), Add::add);
    }
    running.merge(&while_starting, Ord::max);
    running
}

/// A container holds the most of what it wants, was granted and has, unless its wish was found infeasible.
fn during_resize<'a>(container: &'a Container, status: &PodStatus) -> Cow<'a, ResourceList> {
    let sidecars = status.init_container_statuses.iter().filter(|_| container.is_sidecar());
    let own = status.container_statuses.iter().chain(sidecars).find(|own| own.name == container.name);
    let Some((own, actual)) = own.and_then(|own| Some((own, own.resources.as_ref()?))) else {
        return Cow::Borrowed(&container.resources.requests);
    };
    let mut held = actual.requests.clone();
    held.merge(&own.allocated_resources, Ord::max);
    let pending = status.conditions.iter().find(|condition| condition.r#type == "PodResizePending");
    if pending.is_none_or(|pending| pending.reason != "Infeasible") {
        held.merge(&container.resources.requests, Ord::max);
    }
    Cow::Owned(held)
}
