//! The loss of nodes: their pods are created again, if they have a controller to do it.

use std::collections::BTreeSet;

use plimsoll_api::kind::Kind;
use plimsoll_api::text::{count, some_of};
use plimsoll_api::wire::meta::PartialObject;
use plimsoll_api::wire::workload::PodOutline;
use plimsoll_api::{Error, Notice, Result, node_labels};
use plimsoll_objects::Objects;

use super::{Edits, WhatIf, unbind};

pub(super) fn edits(objects: &Objects, what_if: &WhatIf) -> Result<Edits> {
    let mut edits = Edits::default();
    if what_if.without_nodes.is_empty() && what_if.without_zones.is_empty() {
        return Ok(edits);
    }
    if let Some(unknown) = what_if.without_nodes.iter().find(|name| objects.get(Kind::Node, "", name).is_none()) {
        let known = objects.of(Kind::Node).iter().map(|node| &*node.name);
        return Err(Error::new(format!("--without-node: no node {unknown} in the input")).suggesting(unknown, known));
    }
    let mut lost = BTreeSet::new();
    for (object, node) in objects.parse_all::<PartialObject>(Kind::Node)? {
        let zone = node_labels::zone(&node.metadata.labels);
        if what_if.without_nodes.contains(&object.name) || what_if.without_zones.iter().any(|lost| lost == zone) {
            edits.remove(object);
            lost.insert(&object.name);
        }
    }

    let (mut recreated, mut orphans) = (0, Vec::new());
    for (object, pod) in objects.parse_all::<PodOutline>(Kind::Pod)? {
        if !lost.contains(&pod.spec.node_name) {
            continue;
        }
        let controller = pod.metadata.controller().map(|owner| &*owner.kind);
        if !pod.is_live() || pod.metadata.annotations.mirror.is_some() || controller == Some("DaemonSet") {
            edits.remove(object);
        } else if controller.is_none() {
            edits.remove(object);
            orphans.push(object.key());
        } else {
            edits.change(object, unbind)?;
            recreated += 1;
        }
    }
    let message = format!("what if: without {}, {} must move", count(lost.len(), "node"), count(recreated, "pod"));
    edits.notices.push(Notice::new("WhatIf", message).about(lost));
    if !orphans.is_empty() {
        let message =
            format!("no controller would recreate {} ({})", count(orphans.len(), "pod"), some_of(&orphans, 3));
        edits.notices.push(Notice::new("PodsLost", message).about(orphans));
    }
    Ok(edits)
}
