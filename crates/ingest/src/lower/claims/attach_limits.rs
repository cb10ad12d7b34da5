//! Which volumes take a slot of which CSI driver, and how many slots nodes and templates have.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::meta::WithSpec;
use plimsoll_api::wire::storage::{AttachmentSpec, CsiNodeSpec, Disk, VolumeSpec};
use plimsoll_engine::model::{Attachment, Claims, Constraint, INSTANCE_TYPE_LABEL, Name, Node};
use plimsoll_objects::Objects;

use super::Consumer;
use super::binding::{NO_PROVISIONER, Storage, by_name};
use crate::lower::pools::Declared;

/// In-tree provisioners whose volumes count against a CSI driver.
pub const MIGRATED: [(&str, &str); 5] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

/// The sources are in the order of [`MIGRATED`].
pub fn migrated(sources: [&Option<Box<Disk>>; 5]) -> Option<Attachment> {
    sources.into_iter().zip(MIGRATED).find_map(|(disk, (_, driver))| {
        let id = &disk.as_ref()?.id;
        let handle = id.strip_prefix("aws://").and_then(|path| path.rsplit('/').next()).unwrap_or(id);
        Some(Attachment { driver: driver.into(), handle: handle.into() })
    })
}

pub fn of_volume(spec: &VolumeSpec) -> Option<Attachment> {
    let VolumeSpec { aws_elastic_block_store, gce_persistent_disk, azure_disk, cinder, portworx_volume, .. } = spec;
    let csi =
        spec.csi.as_ref().map(|csi| Attachment { driver: (*csi.driver).into(), handle: (*csi.volume_handle).into() });
    csi.or_else(|| migrated([aws_elastic_block_store, gce_persistent_disk, azure_disk, cinder, portworx_volume]))
}

pub fn to_be_made(provisioner: &str, claim: &str) -> Option<Attachment> {
    let driver = MIGRATED.iter().find(|(in_tree, _)| *in_tree == provisioner).map_or(provisioner, |(_, driver)| driver);
    (driver != NO_PROVISIONER).then(|| Attachment { driver: driver.into(), handle: format!("claim {claim}").into() })
}

/// A node's limits are its CSINode's, and for drivers that have not registered there its template's. A template's
/// are its `maxVolumes`, or else the lowest of the nodes of its type.
pub fn set_limits(
    objects: &Objects,
    storage: &Storage<'_>,
    declared: &Declared<'_>,
    (consumers, claims): (&[Consumer<'_>], &Claims),
    nodes: &mut [Node],
    constraint: &mut Constraint,
) -> Result<()> {
    let registered: BTreeMap<_, WithSpec<CsiNodeSpec>> = by_name(objects, Kind::CsiNode)?;
    let reports = |node: &Node| registered.get(&*node.name).map_or(&[][..], |it| &it.spec.drivers);
    let mut by_type = HashMap::<(&str, &str), u32>::new();
    let (mut limited, mut unlimited) = (HashSet::new(), HashSet::new());
    for (node, report) in nodes.iter().flat_map(|node| reports(node).iter().map(move |report| (node, report))) {
        if report.allocatable.count.is_some() { &mut limited } else { &mut unlimited }.insert(&*report.name);
        if let Some((instance_type, count)) = node.labels.get(INSTANCE_TYPE_LABEL).zip(report.allocatable.count) {
            by_type.entry((instance_type, &report.name)).and_modify(|it| *it = count.min(*it)).or_insert(count);
        }
    }

    let attachments = claims.all.iter().filter_map(|claim| claim.volume()?.attachment.as_ref());
    let drivers: BTreeSet<&Name> = attachments.map(|attachment| &attachment.driver).collect();
    let attaches = |driver: &str| {
        let is_mounted_only = storage.drivers.get(driver).is_some_and(|it| it.spec.attach_required == Some(false));
        limited.contains(driver) || !(is_mounted_only || unlimited.contains(driver))
    };
    for (pool, stated) in constraint.pools.iter_mut().zip(&declared.spec.node_pools) {
        for (template, stated) in pool.templates.iter_mut().zip(&stated.node_templates) {
            let limit = |driver: &str| {
                let stated = Some(stated.max_volumes).filter(|&most| most > 0 && attaches(driver));
                stated.or_else(|| by_type.get(&(&*template.instance_type, driver)).copied())
            };
            template.volume_limits = drivers.iter().filter_map(|&it| Some((it.clone(), limit(it)?.into()))).collect();
        }
    }

    let lingering = lingering(objects, storage, consumers, claims)?;
    for node in nodes {
        let template = node.pool.zip(node.template).map(|(pool, it)| &constraint.pools[pool].templates[it]);
        let limit = |driver: &Name| {
            let slots = match reports(node).iter().find(|report| report.name == **driver) {
                Some(report) => report.allocatable.count?.into(),
                None => template?.volume_limits.iter().find(|&(name, _)| name == driver)?.1,
            };
            let taken = lingering.get(&(node.name.clone(), driver.clone())).copied().unwrap_or(0);
            Some((driver.clone(), i64::max(slots - taken, 0)))
        };
        node.volume_limits = drivers.iter().copied().filter_map(limit).collect();
    }
    Ok(())
}

/// By node and driver, how many volumes are still attached although no pod there uses them.
fn lingering(
    objects: &Objects,
    storage: &Storage<'_>,
    consumers: &[Consumer<'_>],
    claims: &Claims,
) -> Result<HashMap<(Name, Name), i64>> {
    let mut counted = HashSet::new();
    for consumer in consumers {
        let attachments = consumer.claims.iter().filter_map(|&claim| claims.all[claim].volume()?.attachment.clone());
        counted.extend(attachments.filter_map(|attachment| Some((consumer.node.clone()?, attachment))));
    }
    let mut lingering = HashMap::new();
    for (_, WithSpec::<AttachmentSpec> { spec }) in objects.parse_all(Kind::VolumeAttachment)? {
        let volume = storage.volumes.get(&*spec.source.persistent_volume_name);
        let Some(csi) = volume.and_then(|volume| volume.spec.csi.as_ref()) else { continue };
        let (node, driver) = (Name::from(&*spec.node_name), Name::from(&*spec.attacher));
        if counted.insert((node.clone(), Attachment { driver: driver.clone(), handle: (*csi.volume_handle).into() })) {
            *lingering.entry((node, driver)).or_default() += 1;
        }
    }
    Ok(lingering)
}
