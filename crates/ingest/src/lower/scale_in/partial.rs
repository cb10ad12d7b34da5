//! Evidence that pods or budgets are missing from the input, which would make busy nodes look empty.

use std::collections::HashMap;

use plimsoll_api::basis::Caveats;
use plimsoll_api::kind::Kind;
use plimsoll_api::text::{count, some_of};
use plimsoll_api::wire::workload::PodOutline;
use plimsoll_api::{Gap, Notice, Result};
use plimsoll_engine::model::{Cluster, Controller, Name, Pod, Timestamp};
use plimsoll_objects::{Object, Objects};
use serde::Deserialize;

use super::absences;
use super::owners::Owners;
use crate::lower::pods::role;
use crate::lower::selectors;

const CAPTURE: &str = "kubectl get nodes,namespaces,pods,daemonsets,poddisruptionbudgets,pv,pvc -A -o json";

/// Without any of these, a removal could be unsafe and not look it.
const NEEDED: [Kind; 9] = [
    Kind::Pod,
    Kind::PodDisruptionBudget,
    Kind::Node,
    Kind::Namespace,
    Kind::DaemonSet,
    Kind::PersistentVolume,
    Kind::PersistentVolumeClaim,
    Kind::CsiNode,
    Kind::ResourceClaim,
];

/// Jobs are left out, since their pods can finish between two lists.
const CONTROLLERS: [Kind; 5] =
    [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController, Kind::DaemonSet];

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithReadyReplicas {
    status: Ready,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ready {
    ready_replicas: usize,
    number_ready: usize,
}

/// `lowered` are the objects' pods, if they are at hand.
pub fn caveats(
    objects: &Objects,
    lowered: Option<&[Pod]>,
    cluster: &Cluster,
    now: Timestamp,
    assume_complete: bool,
) -> Result<Caveats> {
    let sketches = if lowered.is_none() { sketches(objects)? } else { Vec::new() };
    let pods = lowered.unwrap_or(&sketches);
    let mut caveats = Caveats::default();
    let mut signs: Vec<String> = objects.gaps.iter().filter_map(sign).collect();
    if !objects.is_listed && signs.is_empty() {
        signs.extend(absences::find(objects, pods, cluster, now));
    }
    let (bereft, missing) = bereft_controllers(objects, pods)?;
    if !bereft.is_empty() {
        let report = if bereft.len() == 1 { "reports" } else { "report" };
        signs.push(format!("{} {report} {} that the input lacks", some_of(&bereft, 3), count(missing, "running pod")));
    }
    let signs = signs.join("; ");
    if !signs.is_empty() && assume_complete {
        let message = format!("nodes are removed as if the input were complete, although {signs}");
        caveats.on_removal.push(Notice::new("AssumedComplete", message).about(&bereft));
    } else if !signs.is_empty() {
        let message = format!(
            "no node is removed, because the input is partial: {signs}. Capture the whole cluster with `{CAPTURE}`, \
             or pass --assume-complete"
        );
        caveats.withheld = Some(Notice::new("PartialInput", message).about(&bereft));
    }

    for (kind, code, risk) in [
        (Kind::PodDisruptionBudget, "NoBudgets", "if the cluster has any, the steps may break them"),
        (Kind::Namespace, "NoNamespaces", "if it covers only some namespaces, busy nodes look empty"),
    ] {
        if objects.of(kind).is_empty() {
            caveats.on_removal.push(Notice::new(code, format!("the input has no {}; {risk}", kind.plural())));
        }
    }
    Ok(caveats)
}

fn sign(gap: &Gap) -> Option<String> {
    match gap {
        // Only `--all-namespaces` lists these two, which have no pods.
        Gap::ClusterInfoDump { namespaces }
            if namespaces.contains("kube-public") && namespaces.contains("kube-node-lease") =>
        {
            None
        }
        Gap::ClusterInfoDump { .. } => Some("it is a `cluster-info dump`, which covers only some namespaces".into()),
        Gap::Refused(kind) => NEEDED.contains(kind).then(|| format!("the list of {} was refused", kind.plural())),
        Gap::LeftOut => Some("objects that could not be read were left out".into()),
        Gap::CutShort => Some("a list is cut short".into()),
        Gap::DebuggingSnapshot | Gap::NotPriced(_) => None,
    }
}

/// The controllers that report many more Ready pods than the input has of theirs, and how many more in all.
fn bereft_controllers(objects: &Objects, pods: &[Pod]) -> Result<(Vec<String>, usize)> {
    let mut reports = Vec::new();
    for kind in CONTROLLERS {
        let parsed = objects.parse_all::<WithReadyReplicas>(kind)?.into_iter();
        let ready = parsed.map(|(object, it)| (object, it.status.ready_replicas.max(it.status.number_ready)));
        reports.extend(ready.filter(|&(_, ready)| ready > 0));
    }
    if reports.is_empty() {
        return Ok((Vec::new(), 0));
    }
    let mut direct = HashMap::<(&Name, &Controller), (&Pod, usize)>::new();
    for (pod, controller) in pods.iter().filter_map(|pod| Some((pod, pod.controller.as_ref()?))) {
        direct.entry((&pod.namespace, controller)).or_insert((pod, 0)).1 += 1;
    }
    let (mut present, mut owners) = (HashMap::<(Name, Controller), usize>::new(), Owners::new(objects));
    let mut direct: Vec<_> = direct.into_values().collect();
    direct.sort_by_key(|(pod, _)| (&pod.namespace, &pod.name));
    for (pod, number) in direct {
        for owner in pod.controller.clone().into_iter().chain(owners.above(pod)?) {
            *present.entry((pod.namespace.clone(), owner)).or_default() += number;
        }
    }
    let (mut bereft, mut missing) = (Vec::new(), [0; 2]);
    for (object, ready) in reports {
        let owner = Controller { kind: object.kind.name().into(), name: (*object.name).into() };
        let absent = ready.saturating_sub(present.get(&((*object.namespace).into(), owner)).copied().unwrap_or(0));
        // Lists are taken one after another, so a large workload is often a pod or two out.
        if absent > ready / 10 {
            bereft.push(object.to_string());
            let sum: &mut usize = &mut missing[usize::from(object.kind == Kind::Deployment)];
            *sum = sum.saturating_add(absent);
        }
    }
    // A Deployment's pods are its ReplicaSets' too.
    Ok((bereft, missing[0].max(missing[1])))
}

/// Just enough of each unfinished pod to tell whose it is and where it runs.
fn sketches(objects: &Objects) -> Result<Vec<Pod>> {
    let sketch = |(object, PodOutline { metadata, spec, .. }): (&Object, PodOutline)| Pod {
        namespace: (*object.namespace).into(),
        name: (*object.name).into(),
        labels: selectors::labels(&metadata.labels),
        role: role(&metadata),
        controller: (metadata.controller())
            .map(|owner| Controller { kind: (*owner.kind).into(), name: (*owner.name).into() }),
        node: (!spec.node_name.is_empty()).then(|| (*spec.node_name).into()),
        created: metadata.creation_timestamp.map(|time| time.0),
        ..Pod::default()
    };
    let outlines = objects.parse_all::<PodOutline>(Kind::Pod)?.into_iter();
    Ok(outlines.filter(|(_, pod)| !pod.status.is_finished()).map(sketch).collect())
}
