//! ProvisioningRequests, and the real pods that come to use their room.

use std::collections::HashMap;
use std::time::Duration;

use plimsoll_api::kind::Kind;
use plimsoll_api::text::{count, excerpt, some_of};
use plimsoll_api::wire::Text;
use plimsoll_api::wire::meta::PartialObject;
use plimsoll_api::wire::reservation::{
    ATOMIC_SCALE_UP, BOOKING_EXPIRED, CAPACITY_REVOKED, CHECK_CAPACITY, FAILED, PROVISIONED, Request,
};
use plimsoll_api::{Error, Notice, Result};
use plimsoll_engine::model::{EXPENDABLE_BELOW, Pod, Terms};
use plimsoll_objects::{Object, Objects};

use super::{Phase, Prototype, Reservation, StandInBuilder, Usable};

/// How long room is kept for a request, once it has been found.
pub const BOOKING: Duration = Duration::from_mins(10);
/// How long a request may wait for room.
pub const PATIENCE: Duration = Duration::from_hours(7 * 24);

/// Positions of pods, by the namespace and name of the request that they consume.
type Consumers<'a> = HashMap<(&'a str, Text), Vec<usize>>;

pub(super) fn lower(builder: &mut StandInBuilder<'_>, pods: &mut [Pod]) -> Result<Vec<Reservation>> {
    let requests = builder.objects.parse_all::<Request>(Kind::ProvisioningRequest)?;
    let mut consumers = if requests.is_empty() { Consumers::new() } else { consumers(builder.objects, pods)? };
    let mut reservations = Vec::new();
    for (object, request) in requests.iter().filter(|(_, request)| request.metadata.deletion_timestamp.is_none()) {
        let Some(terms) = terms(builder, object, request)? else { continue };
        let consumers = consumers.remove(&(&*object.namespace, object.name.clone())).unwrap_or_default();
        let is = |condition| request.status.affirmed(condition).is_some();
        let is_over = [FAILED, BOOKING_EXPIRED, CAPACITY_REVOKED].into_iter().any(is);
        if !is_over {
            let consumers: Vec<&Pod> = consumers.iter().map(|&at| &pods[at]).collect();
            let phase = stand_in(builder, (object, request), terms, &consumers)?;
            reservations.push(Reservation { object: (*object).clone(), phase });
        }
        if is(FAILED) || !is(PROVISIONED) {
            hold_back(object, &consumers, pods, builder.notices);
        }
    }
    Ok(reservations)
}

fn consumers<'a>(objects: &'a Objects, pods: &[Pod]) -> Result<Consumers<'a>> {
    let mut consumers = Consumers::new();
    for (at, pod) in pods.iter().enumerate().filter(|(_, pod)| pod.node.is_some() || pod.asks_for_node()) {
        let object = objects.get(Kind::Pod, &pod.namespace, &pod.name);
        let Some(object) = object.filter(|it| !pod.terminating && it.json().contains("consume-provisioning")) else {
            continue;
        };
        let annotations = object.parse::<PartialObject>()?.metadata.annotations;
        if let Some(request) = annotations.consumes.or(annotations.consumes_in_beta) {
            consumers.entry((&object.namespace, request)).or_default().push(at);
        }
    }
    Ok(consumers)
}

/// Absent if the request is another autoscaler's to answer.
fn terms(builder: &mut StandInBuilder<'_>, object: &Object, Request { spec, .. }: &Request) -> Result<Option<Terms>> {
    let instance = &spec.parameters.processor_instance;
    let why = match &*spec.provisioning_class_name {
        "" => {
            let error = Error::new("spec.provisioningClassName is required");
            return Err(object.blame(error.with_hint(format!("write {CHECK_CAPACITY} or {ATOMIC_SCALE_UP}"))));
        }
        ATOMIC_SCALE_UP => return Ok(Some(Terms::AllOrNone)),
        CHECK_CAPACITY if instance.is_empty() => return Ok(Some(Terms::AllOrNoneUnbought)),
        CHECK_CAPACITY => format!("it is for the processorInstance {}", excerpt(instance)),
        other => format!("its class {} is neither {CHECK_CAPACITY} nor {ATOMIC_SCALE_UP}", excerpt(other)),
    };
    builder.warn("ReservationIgnored", object, &why);
    Ok(None)
}

/// Makes the stand-ins of a request that is not over.
fn stand_in(
    builder: &mut StandInBuilder<'_>,
    (object, request): (&Object, &Request),
    terms: Terms,
    consumers: &[&Pod],
) -> Result<Phase> {
    let (now, created) = (builder.now, request.metadata.creation_timestamp.map(|time| time.0));
    let total: u64 = request.spec.pod_sets.iter().map(|set| u64::from(set.count)).sum();
    let booked = request.status.affirmed(PROVISIONED).map(|it| it.last_transition_time.map_or(now, |time| time.0));
    match booked {
        Some(_) if consumers.iter().filter(|pod| pod.node.is_some()).count() as u64 >= total => {
            return Ok(Phase::Consumed);
        }
        Some(since) if now >= since + BOOKING => return Ok(Phase::Lapsed),
        None if created.is_some_and(|created| now >= created + PATIENCE) => {
            builder.warn("ReservationExpired", object, "it has waited for over seven days");
            return Ok(Phase::Expired);
        }
        _ => {}
    }
    let mut sets = match (builder.has_room_for(total).and(sets(builder, object, request)?), booked) {
        (Ok(sets), _) => sets,
        // Its template may well be deleted once the request is granted, and that must not fail it.
        (Err(_), Some(since)) => return Ok(Phase::Booked { until: since + BOOKING }),
        (Err(why), None) => return Ok(Phase::Unusable(why)),
    };
    // Until the request is granted its pending consumers are held back, so they still need their stand-ins.
    let samples: Vec<Pod> = sets.iter().map(|(prototype, _)| builder.sample(object, prototype)).collect();
    for consumer in consumers.iter().filter(|pod| pod.node.is_some() || booked.is_some()) {
        let unfilled = sets.iter_mut().zip(&samples).filter(|((_, left), _)| *left > 0);
        let likest = unfilled.min_by_key(|(_, sample)| sample.requests != consumer.requests);
        likest.into_iter().for_each(|((_, left), _)| *left -= 1);
    }

    let terms = if booked.is_some() { Terms::Booked } else { terms };
    for (set, (prototype, left)) in sets.iter().enumerate() {
        builder.make((object, terms), prototype, (0..*left).map(|number| format!("{set}-{number}")), |pod| {
            // Under a maximum, pods that exist come before those of the same priority that do not.
            pod.priority = pod.priority.saturating_sub(1).max(EXPENDABLE_BELOW);
            pod.never_preempts |= terms != Terms::AllOrNone;
            pod.created = created;
        });
    }
    let pods = sets.iter().map(|(_, left)| *left as usize).sum();
    Ok(booked.map_or(Phase::Waiting { pods }, |since| Phase::Booked { until: since + BOOKING }))
}

fn sets(builder: &StandInBuilder<'_>, object: &Object, request: &Request) -> Result<Usable<Vec<(Prototype, u32)>>> {
    let stated = &request.spec.pod_sets;
    if stated.is_empty() {
        return Err(object.blame(Error::new("spec.podSets is required")));
    }
    if let Some(position) = stated.iter().position(|set| set.count == 0 || set.pod_template_ref.name.is_empty()) {
        let error = Error::new("needs a podTemplateRef.name, and a count of 1 or more");
        return Err(object.blame(error.at(format_args!("spec.podSets[{position}]"))));
    }
    let sets =
        stated.iter().map(|set| Ok(builder.template(object, &set.pod_template_ref.name)?.map(|it| (it.0, set.count))));
    Ok(sets.collect::<Result<Vec<_>>>()?.into_iter().collect())
}

/// Nodes for some of a request's pods are just what it is meant to prevent.
fn hold_back(request: &Object, consumers: &[usize], pods: &mut [Pod], notices: &mut Vec<Notice>) {
    let mut names = Vec::new();
    for &at in consumers {
        if pods[at].node.is_none() {
            pods[at].gated = true;
            names.push(pods[at].key());
        }
    }
    if !names.is_empty() {
        let pods = format!("{} ({})", count(names.len(), "pod"), some_of(&names, 3));
        let message = format!("{request} is not provisioned, and only it can cause a purchase for {pods}");
        notices.push(Notice::new("AwaitsRequest", message).about(names));
    }
}
