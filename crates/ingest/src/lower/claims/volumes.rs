//! A pod's volumes as claims: named ones, ephemeral ones, and disks that the pod names itself.

use std::collections::HashMap;

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::quantity::Quantity;
use plimsoll_api::wire::pod::Volume;
use plimsoll_api::wire::storage::{self as wire, BindingMode};
use plimsoll_engine::model::{Claim, ClaimId, Claims, DiskLock, Hindrance, Reach, VolumeClaim, Wants};
use plimsoll_objects::Objects;

use super::binding::{Matcher, Storage};
use super::{Consumer, attach_limits, missing, only_node, plain_claim, push};

/// Whether a volume can decide where its pod goes.
pub fn is_claimed(volume: &Volume) -> bool {
    volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some() || inline(volume).is_some()
}

fn inline(volume: &Volume) -> Option<VolumeClaim> {
    let Volume { aws_elastic_block_store: ebs, gce_persistent_disk: gce, iscsi, rbd, .. } = volume;
    let attachment = attach_limits::migrated([ebs, gce, &volume.azure_disk, &volume.cinder, &volume.portworx_volume]);
    let sources = [("awsElasticBlockStore", ebs), ("gcePersistentDisk", gce), ("iscsi", iscsi), ("rbd", rbd)];
    let lock = sources.into_iter().find_map(|(plugin, disk)| {
        let wire::Disk { id, pool, read_only } = disk.as_deref()?;
        let pool = if pool.is_empty() || pool == "rbd" { String::new() } else { format!("{pool}/") };
        // An EBS volume cannot be shared even for reading.
        Some(DiskLock { disk: format!("{plugin} {pool}{id}").into(), read_only: *read_only && ebs.is_none() })
    });
    (attachment.is_some() || lock.is_some()).then(|| VolumeClaim { attachment, lock, ..VolumeClaim::default() })
}

pub fn lower(
    objects: &Objects,
    storage: &Storage<'_>,
    consumers: &mut [Consumer<'_>],
    claims: &mut Claims,
) -> Result<()> {
    let parsed = objects.parse_all::<wire::Claim>(Kind::PersistentVolumeClaim)?;
    let stated: HashMap<_, _> =
        parsed.iter().map(|(object, claim)| ((&*object.namespace, &*object.name), claim)).collect();
    let mut matcher = Matcher::new(storage, parsed.iter().map(|(_, claim)| &*claim.spec.volume_name), claims);
    let mut named = HashMap::<(&str, &str), ClaimId>::new();
    for consumer in consumers {
        let (claimant, mut found) = (consumer.claimant, Vec::new());
        let namespace = &*claimant.namespace;
        for volume in &claimant.volumes {
            if let Some(source) = &volume.persistent_volume_claim {
                let key = (namespace, &*source.claim_name);
                let claim = *named.entry(key).or_insert_with(|| {
                    push(claims, lower_claim(&mut matcher, consumer, key.1, stated.get(&key).copied(), true))
                });
                found.push((stated.get(&key).and_then(|claim| size(claim)), claim));
            } else if let Some(source) = &volume.ephemeral {
                let (name, template) = (format!("{}-{}", claimant.name, volume.name), &source.volume_claim_template);
                let made = stated.get(&(namespace, &*name)).copied().filter(|_| !claimant.is_daemon_set);
                let claim = ephemeral(&mut matcher, consumer, &name, template, made);
                found.push((size(made.unwrap_or(template)), push(claims, claim)));
            } else if let Some(disk) = inline(volume) {
                let name = consumer.qualify(&format!("{}/{}", claimant.name, volume.name));
                found.push((None, push(claims, plain_claim(name, Wants::Volume(disk)))));
            }
        }
        found.sort_by_key(|&(size, _)| size);
        // A DaemonSet stands for pods on many nodes, so it may not settle where one shared volume is.
        let settles = |claim: &Claim| claim.volume().is_some_and(|volume| volume.unbound.is_some());
        found.retain(|&(_, claim)| !(claimant.is_daemon_set && settles(&claims.all[claim])));
        if found.iter().any(|&(_, claim)| matcher.unforeseeable.contains(&claims.all[claim].name)) {
            consumer
                .unmodelled
                .push("the zone of a volume still to be made by a class that does not wait for pods".into());
        }
        found.into_iter().for_each(|(_, claim)| consumer.add(claim));
    }
    Ok(())
}

pub fn size(claim: &wire::Claim) -> Option<Quantity> {
    claim.spec.resources.requests.get("storage")
}

fn ephemeral(
    matcher: &mut Matcher<'_>,
    consumer: &Consumer<'_>,
    name: &str,
    template: &wire::Claim,
    made: Option<&wire::Claim>,
) -> Claim {
    let mut claim = lower_claim(matcher, consumer, name, made.or(Some(template)), false);
    if consumer.node.is_some() {
        // If the pod leaves its node, its successor gets a new volume. Until then this one takes a slot.
        let attachment = claim.volume().and_then(|volume| volume.attachment.clone());
        claim = lower_claim(matcher, consumer, name, Some(template), false);
        if let Wants::Volume(volume) = &mut claim.wants {
            volume.attachment = attachment;
        }
    } else if made.is_some_and(|made| !made.metadata.is_controlled_by_pod(&consumer.claimant.name)) {
        claim.hindrance = Some(Hindrance::NotOwned);
    }
    if let Wants::Volume(volume) = &mut claim.wants
        && consumer.claimant.is_daemon_set
    {
        volume.unbound = None;
    }
    Claim { per_pod: true, ..claim }
}

/// The scheduler looks at a volume's zone labels only where the pod has named its claim.
fn lower_claim(
    matcher: &mut Matcher<'_>,
    consumer: &Consumer<'_>,
    name: &str,
    claim: Option<&wire::Claim>,
    heeds_zone_labels: bool,
) -> Claim {
    let (storage, shown) = (matcher.storage, consumer.qualify(name));
    let Some(claim @ wire::Claim { metadata, spec, status }) = claim else {
        let hindrance = missing(Kind::PersistentVolumeClaim, &shown);
        return Claim { hindrance, ..plain_claim(shown, Wants::Volume(VolumeClaim::default())) };
    };
    let (class_name, bound_to) = (storage.class_name(claim), storage.volumes.get(&*spec.volume_name));
    let class = storage.classes.get(class_name);
    let mut volume = VolumeClaim {
        attachment: match bound_to {
            Some(bound_to) => attach_limits::of_volume(&bound_to.spec),
            None => class.and_then(|class| attach_limits::to_be_made(&class.provisioner, &shown)),
        },
        ..VolumeClaim::default()
    };

    let hindrance = if !spec.volume_name.is_empty() {
        volume.reach = bound_to.map(|it| super::binding::reach(it, heeds_zone_labels)).unwrap_or_default();
        // A manifest has no phase. Applied, it would be bound to the volume that it names.
        let is_bound = metadata.annotations.bind_completed.is_some() || matches!(&*status.phase, "Bound" | "");
        match bound_to {
            None => missing(Kind::PersistentVolume, &spec.volume_name),
            Some(_) => (!is_bound).then_some(Hindrance::Unbound),
        }
    } else if let Some(class) = class.filter(|class| class.volume_binding_mode == BindingMode::WaitForFirstConsumer) {
        volume.reach = metadata.annotations.selected_node.iter().map(|node| only_node(node)).collect::<Reach>();
        volume.unbound = Some(matcher.unbound((&consumer.claimant.namespace, name), claim, class));
        None
    } else if status.phase.is_empty() && metadata.creation_timestamp.is_none() && consumer.node.is_none() {
        // The claim is yet to be created, and will then get a volume wherever its provisioner likes.
        let provisioning = class.and_then(|class| storage.provisioning(class_name, class, size(claim)));
        volume.reach = provisioning.map(|provisioning| provisioning.allowed).unwrap_or_default();
        matcher.unforeseeable.insert(shown.clone());
        None
    } else if class.is_none() && !class_name.is_empty() {
        missing(Kind::StorageClass, class_name)
    } else {
        Some(Hindrance::Unbound)
    };
    Claim {
        most_users: spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod").then_some(1),
        hindrance: (metadata.deletion_timestamp.map(|_| Hindrance::Deleting))
            .or((status.phase == "Lost").then_some(Hindrance::Lost))
            .or(hindrance),
        ..plain_claim(shown, Wants::Volume(volume))
    }
}
