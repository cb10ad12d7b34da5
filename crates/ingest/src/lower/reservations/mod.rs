//! ProvisioningRequests and CapacityBuffers, as pods that stand in for the room that they ask for.

mod buffers;
mod requests;

use std::sync::Arc;

use plimsoll_api::kind::Kind;
use plimsoll_api::text::grouped;
use plimsoll_api::wire::pod as wire;
use plimsoll_api::wire::reservation::PodTemplate;
use plimsoll_api::{Notice, Result};
use plimsoll_engine::model::{Controller, Eviction, Pod, Role, StandIn, Terms, Timestamp};
use plimsoll_objects::{Object, Objects};

use super::pods::{self, Context, Lowerer, Remarks};
use crate::expand::{MAX_PODS, WhatIf};
use crate::lower::admission::Origin;

pub use requests::{BOOKING, PATIENCE};

/// A request or a buffer that is ours to answer, and where it stands.
#[derive(Debug, Clone)]
pub struct Reservation {
    pub object: Object,
    pub phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Phase {
    /// A request that waits for room, with so many stand-ins.
    Waiting { pods: usize },
    /// A request whose room is kept for it.
    Booked { until: Timestamp },
    /// A booking whose pods are all on nodes.
    Consumed,
    /// A booking whose time is up.
    Lapsed,
    /// A request that has waited too long.
    Expired,
    /// A buffer of so many pods, with the generation of its PodTemplate if it names one.
    Buffering { pods: usize, template_generation: Option<i64> },
    /// Its pods cannot be made, for this reason.
    Unusable(String),
}

/// Appends the stand-ins to `pods`, which are the cluster's.
pub(super) fn lower(
    objects: &Objects,
    (now, what_if): (Timestamp, &WhatIf),
    context: &Context,
    (pods, remarks): (&mut Vec<Pod>, &mut Remarks),
    notices: &mut Vec<Notice>,
) -> Result<Vec<Reservation>> {
    let mut builder =
        StandInBuilder { objects, now, what_if, context, lowerer: Lowerer::new(context), made: Vec::new(), notices };
    let mut reservations = requests::lower(&mut builder, pods)?;
    reservations.extend(buffers::lower(&mut builder, pods)?);
    for Reservation { object, phase } in &reservations {
        if let Phase::Unusable(why) = phase {
            builder.warn("ReservationUnusable", object, why);
        }
    }
    pods.extend(builder.made);
    remarks.absorb(builder.lowerer.remarks);
    Ok(reservations)
}

/// What one pod of a set looks like.
struct Prototype {
    pod: wire::Pod,
    origin: Origin,
}

/// Why a request or a buffer is [`Phase::Unusable`]. That is no error, since what it names may be on its way.
type Usable<T> = std::result::Result<T, String>;

struct StandInBuilder<'a> {
    objects: &'a Objects,
    now: Timestamp,
    what_if: &'a WhatIf,
    context: &'a Context,
    lowerer: Lowerer<'a>,
    made: Vec<Pod>,
    notices: &'a mut Vec<Notice>,
}

impl StandInBuilder<'_> {
    fn warn(&mut self, code: &str, owner: &Object, why: &str) {
        self.notices.push(Notice::new(code, format!("no room is planned for {owner}: {why}")).about([owner.key()]));
    }

    /// With its generation.
    fn template(&self, owner: &Object, name: &str) -> Result<Usable<(Prototype, i64)>> {
        let Some(object) = self.objects.get(Kind::PodTemplate, &owner.namespace, name) else {
            return Ok(Err(format!("there is no PodTemplate {}/{name}", owner.namespace)));
        };
        let PodTemplate { metadata, template } = object.parse()?;
        pods::check(object, &template)?;
        Ok(Ok((Prototype { pod: template, origin: Origin::Manifest }, metadata.generation)))
    }

    /// A pod of the shape that is no part of the cluster.
    fn sample(&self, owner: &Object, prototype: &Prototype) -> Pod {
        Lowerer::new(self.context).lower(&owner.namespace, &owner.name, prototype.pod.clone(), prototype.origin)
    }

    fn has_room_for(&self, count: u64) -> Usable<()> {
        let is_too_many = self.made.len() as u64 + count > MAX_PODS as u64;
        let limit = grouped(MAX_PODS as u64);
        if is_too_many { Err(format!("its pods pass the limit of {limit} for all reservations")) } else { Ok(()) }
    }

    /// Makes a pod for each of `numbers`, and lets `finish` set its priority and the like.
    fn make(
        &mut self,
        (owner, terms): (&Object, Terms),
        prototype: &Prototype,
        numbers: impl Iterator<Item = String>,
        finish: impl Fn(&mut Pod),
    ) {
        let stand_in = Arc::new(StandIn { kind: owner.kind.name().into(), name: (*owner.name).into(), terms });
        let controller = Controller { kind: stand_in.kind.clone(), name: stand_in.name.clone() };
        let prefix = if owner.kind == Kind::CapacityBuffer { "buffer" } else { "request" };
        let mut template = wire::Pod { status: wire::PodStatus::default(), ..prototype.pod.clone() };
        template.spec.node_name.clear();
        for number in numbers {
            // No real pod can have a colon in its name.
            let name = format!("{prefix}:{}:{number}", owner.name);
            let mut pod = Pod {
                role: Role::Workload,
                controller: Some(controller.clone()),
                gated: false,
                terminating: false,
                created: None,
                eviction: Eviction::default(),
                stand_in: Some(stand_in.clone()),
                ..self.lowerer.lower(&owner.namespace, &name, template.clone(), prototype.origin)
            };
            finish(&mut pod);
            self.made.push(pod);
        }
    }
}
