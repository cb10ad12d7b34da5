//! CapacityBuffers: spare room for so many pods of a template, or for a share of a workload.

use std::collections::HashMap;

use plimsoll_api::kind::Kind;
use plimsoll_api::text::excerpt;
use plimsoll_api::wire::meta::PartialObject;
use plimsoll_api::wire::reservation::{ACTIVE_CAPACITY, Buffer, BufferSpec, ScalableRef};
use plimsoll_api::wire::workload::Workload;
use plimsoll_api::wire::{Text, pod as wire};
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::{EXPENDABLE_BELOW, Pod, Resources, Terms};
use plimsoll_objects::{Object, Objects};

use super::{Phase, Prototype, Reservation, StandInBuilder, Usable};
use crate::lower::admission::Origin;

pub(super) fn lower(builder: &mut StandInBuilder<'_>, pods: &[Pod]) -> Result<Vec<Reservation>> {
    let mut buffers = builder.objects.parse_all::<Buffer>(Kind::CapacityBuffer)?;
    buffers.retain(|(_, buffer)| buffer.metadata.deletion_timestamp.is_none());
    let follows_workloads = buffers.iter().any(|(_, buffer)| buffer.spec.scalable_ref.is_some());
    let members = if follows_workloads { members(builder.objects, pods)? } else { Members::new() };
    let mut reservations = Vec::new();
    for (object, Buffer { spec, .. }) in buffers {
        if matches!(&*spec.provisioning_strategy, "" | ACTIVE_CAPACITY) {
            let phase = stand_in(builder, object, &spec, &members)?.unwrap_or_else(Phase::Unusable);
            reservations.push(Reservation { object: object.clone(), phase });
        } else {
            let why = format!("its strategy {} is not {ACTIVE_CAPACITY}", excerpt(&spec.provisioning_strategy));
            builder.warn("ReservationIgnored", object, &why);
        }
    }
    Ok(reservations)
}

fn stand_in(
    builder: &mut StandInBuilder<'_>,
    object: &Object,
    spec: &BufferSpec,
    members: &Members<'_>,
) -> Result<Usable<Phase>> {
    let found = match (&spec.pod_template_ref, &spec.scalable_ref) {
        (Some(named), None) => {
            builder.template(object, &named.name)?.map(|(prototype, it)| (prototype, None, Some(it)))
        }
        (None, Some(target)) => {
            workload(builder, object, target, members)?.map(|(prototype, it)| (prototype, Some(it), None))
        }
        (None, None) => Err("it has neither a podTemplateRef nor a scalableRef".into()),
        _ => return Err(object.blame(Error::new("spec: give podTemplateRef or scalableRef, not both"))),
    };
    Ok(found.and_then(|(prototype, replicas, template_generation)| {
        let pods = size(spec, replicas, &builder.sample(object, &prototype).requests)?;
        builder.has_room_for(pods)?;
        builder.make((object, Terms::BestEffort), &prototype, (0..pods).map(|number| number.to_string()), |pod| {
            // The lowest that causes a purchase, so that all else comes first under a maximum.
            (pod.priority, pod.never_preempts, pod.eviction.baseline) = (EXPENDABLE_BELOW, true, true);
        });
        Ok(Phase::Buffering { pods: pods as usize, template_generation })
    }))
}

/// The larger of the count and the share, within the limits.
fn size(spec: &BufferSpec, of_workload: Option<u32>, requests: &Resources) -> Usable<u64> {
    let share =
        spec.percentage.zip(of_workload).map(|(part, whole)| (u64::from(part) * u64::from(whole)).div_ceil(100));
    let wanted = spec.replicas.map(u64::from).max(share);
    let Some(limits) = &spec.limits else {
        return wanted.ok_or_else(|| "it has no replicas, no limits and no percentage of a scalableRef".into());
    };
    let fitting = limits.iter().filter_map(|(name, limit)| limit.amount(name).checked_div(requests.get(name))).min();
    let most = fitting.ok_or("its pods request none of the resources that it limits")?.unsigned_abs();
    Ok(wanted.map_or(most, |wanted| wanted.min(most)))
}

/// The live pods of each controller and of each ReplicaSet's own, by namespace, kind and name.
type Members<'a> = HashMap<(&'a str, Text, Text), Vec<&'a Pod>>;

fn members<'a>(objects: &Objects, pods: &'a [Pod]) -> Result<Members<'a>> {
    let sets = objects.parse_all::<PartialObject>(Kind::ReplicaSet)?;
    let parents: HashMap<_, _> =
        sets.iter().filter_map(|(set, it)| Some(((&*set.namespace, &*set.name), it.metadata.controller()?))).collect();
    let mut members = Members::new();
    for (pod, owner) in pods.iter().filter(|pod| !pod.terminating).filter_map(|it| Some((it, it.controller.as_ref()?)))
    {
        let parent = parents.get(&(&*pod.namespace, &*owner.name)).filter(|_| &*owner.kind == "ReplicaSet");
        for (kind, name) in parent.map(|it| (&*it.kind, &*it.name)).into_iter().chain([(&*owner.kind, &*owner.name)]) {
            members.entry((&pod.namespace, kind.into(), name.into())).or_default().push(pod);
        }
    }
    Ok(members)
}

/// A workload's shape and replicas. Its newest pod has what webhooks add, so that is preferred to its template.
fn workload(
    builder: &StandInBuilder<'_>,
    buffer: &Object,
    target: &ScalableRef,
    members: &Members<'_>,
) -> Result<Usable<(Prototype, u32)>> {
    let ScalableRef { api_group, kind, name } = target;
    let pods = members.get(&(&*buffer.namespace, kind.clone(), name.clone())).map_or(&[][..], Vec::as_slice);
    let api_version = if api_group.is_empty() { String::new() } else { format!("{api_group}/any") };
    let object = Kind::find(&api_version, kind).and_then(|kind| builder.objects.get(kind, &buffer.namespace, name));
    let spec = object.map(Object::parse::<Workload>).transpose()?.map(|workload| workload.spec);

    // A what-if changes the pods and not the spec. Otherwise the spec is steadier, as during a rollout.
    let what_if = builder.what_if;
    let stated = spec.as_ref().filter(|_| what_if.scale.is_empty() && !what_if.autoscalers_at_max);
    let replicas = stated.and_then(|spec| spec.replicas.or(spec.parallelism)).unwrap_or(pods.len() as u32);
    let newest = pods.iter().max_by_key(|pod| pod.created);
    let prototype = match newest.and_then(|pod| builder.objects.get(Kind::Pod, &pod.namespace, &pod.name)) {
        Some(object) => {
            let mut pod: wire::Pod = object.parse()?;
            // A further replica would have volumes of its own.
            pod.spec.volumes.retain(|volume| kind != "StatefulSet" || volume.persistent_volume_claim.is_none());
            Some(Prototype { pod, origin: if object.observed { Origin::Stored } else { Origin::Manifest } })
        }
        None => spec.map(|spec| Prototype { pod: spec.template, origin: Origin::Manifest }),
    };
    let missing = || format!("there is no pod or template of {kind} {}/{name}", buffer.namespace);
    Ok(prototype
        .filter(|prototype| !prototype.pod.spec.containers.is_empty())
        .map(|prototype| (prototype, replicas))
        .ok_or_else(missing))
}
