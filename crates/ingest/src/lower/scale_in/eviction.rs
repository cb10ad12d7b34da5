//! What ties a pod to its node, or a node to the cluster: both peers' annotations, and local data.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::time::Span;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::meta::{Annotations, Condition, Metadata, WithSpec};
use plimsoll_api::wire::pod::{PodSpec, PodStatus, Present, Volume};
use plimsoll_engine::model::{Eviction, Labels, LocalData, Name, Pod, Protection};
use plimsoll_objects::{Object, Objects};
use serde::Deserialize;

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// What Karpenter had in its place before v1beta1, for pods and for nodes.
const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
const DO_NOT_CONSOLIDATE: &str = "karpenter.sh/do-not-consolidate";

/// The containers that service meshes inject. They fetch all that they keep on disk anew in each pod.
const MESH_CONTAINERS: [&str; 17] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "linkerd-network-validator",
    "consul-dataplane",
    "consul-connect-inject-init",
    "consul-sidecar",
    "kuma-sidecar",
    "kuma-init",
    "kuma-validation",
    "envoy",
    "envoy-sidecar",
    "proxyinit",
    "osm-init",
    "daprd",
];

/// A protection holds however it is capitalised, while a permission must be exact.
fn says(annotation: Option<&Text>, word: &str) -> bool {
    annotation.is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
}

pub fn of_node(annotations: &Annotations) -> Option<Name> {
    [
        (SCALE_DOWN_DISABLED, &annotations.scale_down_disabled),
        (DO_NOT_DISRUPT, &annotations.do_not_disrupt),
        (DO_NOT_CONSOLIDATE, &annotations.do_not_consolidate),
    ]
    .into_iter()
    .find(|(_, value)| says(value.as_ref(), "true"))
    .map(|(key, _)| format!("{key}=true").into())
}

/// What the pod's own object says. The rest depends on others: its metrics, its template, its volumes and the pools.
pub fn of_pod(metadata: &Metadata, spec: &PodSpec, status: &PodStatus) -> Eviction {
    let annotations = &metadata.annotations;
    // A real pod that has started has conditions. A sketch of one is taken to be well.
    let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
    let is_ready = ready.map_or(status.conditions.is_empty() && status.phase != "Pending", |ready| ready.is_true());
    let is_waived = |volume: &&Volume| {
        annotations.evictable_volumes.as_ref().is_some_and(|names| names.split(',').any(|name| name == volume.name))
            || is_mesh_scratch(volume, spec)
    };
    Eviction {
        unready: !spec.node_name.is_empty() && !is_ready,
        ready_since: ready.filter(|_| is_ready).and_then(Condition::since).map(|time| time.0),
        runs_to_completion: matches!(&*spec.restart_policy, "Never" | "OnFailure")
            || metadata.controller().is_some_and(|owner| owner.kind == "Job"),
        // The ReplicaSet controller also takes what is no number for zero.
        deletion_cost: annotations.deletion_cost.as_ref().and_then(|cost| cost.trim().parse().ok()).unwrap_or(0),
        safe_to_evict: annotations.safe_to_evict.as_deref() == Some("true"),
        protection: protection(annotations, status).map(Arc::new),
        local_data: spec.volumes.iter().filter(|volume| !is_waived(volume)).find_map(local_data).map(Arc::new),
        ends: metadata.deletion_timestamp.map(|time| time.0),
        ..Eviction::default()
    }
}

/// What these annotations forbid on a pod whose start time is not known.
pub fn protection_under(annotations: &Labels) -> Option<Protection> {
    let value = |key| annotations.get(key).map(|value| Text::from(&**value));
    let known = Annotations {
        safe_to_evict: value(SAFE_TO_EVICT),
        do_not_disrupt: value(DO_NOT_DISRUPT),
        do_not_evict: value(DO_NOT_EVICT),
        ..Annotations::default()
    };
    protection(&known, &PodStatus::default())
}

fn protection(annotations: &Annotations, status: &PodStatus) -> Option<Protection> {
    let by = |key: &str, value: &str, until| Protection { annotation: format!("{key}={value}").into(), until };
    if let Some(word) = ["false", "on-completion"].iter().find(|word| says(annotations.safe_to_evict.as_ref(), word)) {
        return Some(by(SAFE_TO_EVICT, word, None));
    }
    if says(annotations.do_not_evict.as_ref(), "true") {
        return Some(by(DO_NOT_EVICT, "true", None));
    }
    let value = annotations.do_not_disrupt.as_ref()?;
    if says(Some(value), "true") {
        return Some(by(DO_NOT_DISRUPT, "true", None));
    }
    let span = value.parse::<Span>().ok().filter(|span| !span.0.is_zero())?;
    Some(by(DO_NOT_DISRUPT, value, status.start_time.map(|start| start.0 + span.0)))
}

/// Whether it is an `emptyDir` that a mesh's containers mount, and no others.
fn is_mesh_scratch(volume: &Volume, spec: &PodSpec) -> bool {
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mut users = containers.filter(|it| it.volume_mounts.iter().any(|mount| mount.name == volume.name)).peekable();
    volume.empty_dir.is_some() && users.peek().is_some() && users.all(|it| MESH_CONTAINERS.contains(&&*it.name))
}

fn local_data(volume: &Volume) -> Option<LocalData> {
    match (&volume.empty_dir, &volume.host_path) {
        (Some(empty_dir), _) if empty_dir.medium != "Memory" => Some(LocalData::EmptyDir((*volume.name).into())),
        (_, Some(_)) => Some(LocalData::HostPath((*volume.name).into())),
        _ => None,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSource {
    local: Option<Present>,
    host_path: Option<Present>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Binding {
    volume_name: Text,
}

/// Marks the running pods that have a claim on a `local` or `hostPath` PersistentVolume.
pub fn mark_local_volumes(objects: &Objects, pods: &mut [Pod]) -> Result<()> {
    let mut volumes = BTreeSet::new();
    let might_be_local = |object: &&Object| object.json().contains("local") || object.json().contains("hostPath");
    for object in objects.of(Kind::PersistentVolume).iter().filter(might_be_local) {
        let source = object.parse::<WithSpec<VolumeSource>>()?.spec;
        volumes.extend(source.local.or(source.host_path).map(|_| &object.name));
    }
    if volumes.is_empty() {
        return Ok(());
    }
    let claims = objects.parse_all::<WithSpec<Binding>>(Kind::PersistentVolumeClaim)?;
    let local = claims.iter().filter(|(_, claim)| volumes.contains(&claim.spec.volume_name));
    let local: BTreeSet<(&str, &str)> = local.map(|(object, _)| (&*object.namespace, &*object.name)).collect();
    let namespaces: BTreeSet<&str> = local.iter().map(|&(namespace, _)| namespace).collect();
    for pod in pods.iter_mut().filter(|pod| pod.node.is_some() && namespaces.contains(&*pod.namespace)) {
        let Some(object) = objects.get(Kind::Pod, &pod.namespace, &pod.name) else { continue };
        // A generic ephemeral volume is made anew for each pod, so it holds nothing that would be missed.
        let volumes = object.parse::<WithSpec<PodSpec>>()?.spec.volumes;
        let mut claims =
            volumes.iter().filter_map(|volume| Some(&*volume.persistent_volume_claim.as_ref()?.claim_name));
        if let Some(claim) = claims.find(|&claim| local.contains(&(&*pod.namespace, claim))) {
            pod.eviction.local_data = Some(Arc::new(LocalData::Volume(claim.into())));
        }
    }
    Ok(())
}
