//! What a group's next node will be like: like its running ones, or failing that as its provider says.

use plimsoll_api::labels::{is_label_key, is_label_value};
use plimsoll_api::wire::constraint::{Pool, Template};
use plimsoll_api::wire::{self, Text};
use plimsoll_engine::model::{CPU, MEMORY, POOL_LABEL};
use plimsoll_ingest::lower::pool_like;
use plimsoll_objects::nodes::ObservedNode;

use crate::Shape;

pub fn has_size(node: &wire::node::Node) -> bool {
    [CPU, MEMORY].iter().all(|resource| node.status.capacity.get(resource).is_some_and(|amount| !amount.is_zero()))
}

/// A pool of nodes like a provider's example of one.
pub fn like_example(example: &ObservedNode) -> Result<Pool, String> {
    if has_size(&example.node) { Ok(like(&[example])) } else { Err("its template node has no cpu or no memory".into()) }
}

fn like(nodes: &[&ObservedNode]) -> Pool {
    let mut pool = pool_like(Text::default(), nodes);
    let mut named = nodes.iter().map(|node| node.labels().get(POOL_LABEL));
    if let Some(name) = named.next().flatten().filter(|first| named.all(|own| own == Some(first))) {
        pool.labels.insert(POOL_LABEL.into(), name.clone());
    }
    pool
}

/// `stated` is the provider's word, or why it gives none.
pub fn of(stated: Result<Pool, String>, running: &[&ObservedNode]) -> Shape {
    let template = stated.as_ref().ok().and_then(|pool| pool.node_templates.first());
    // Nodes of another size date from before the group was changed.
    let is_current =
        |node: &&ObservedNode| template.is_none_or(|it| it.capacity.get(CPU) == node.node.status.capacity.get(CPU));
    let current: Vec<&ObservedNode> = running.iter().copied().filter(is_current).collect();
    let mut pool = match stated {
        Err(why) if current.is_empty() => return Shape::Unknown(format!("it has no Ready node, and {why}")),
        Ok(pool) if current.is_empty() => pool,
        stated => completed(like(&current), stated.unwrap_or_default()),
    };
    // One label that no node can have would spoil the whole constraint.
    for labels in pool.node_templates.iter_mut().map(|template| &mut template.labels).chain([&mut pool.labels]) {
        labels.retain(|key, value| is_label_key(key) && is_label_value(value));
    }
    Shape::Pool(pool.into())
}

/// Adds what running nodes do not show, and keeps one template: the stated type, else the smallest.
fn completed(mut seen: Pool, stated: Pool) -> Pool {
    let promised = stated.node_templates.into_iter().next().unwrap_or_default();
    let rank =
        |it: &Template| (it.instance_type != promised.instance_type, it.capacity.get(CPU), it.capacity.get(MEMORY));
    seen.node_templates.sort_by_key(rank);
    seen.node_templates.truncate(1);
    for template in &mut seen.node_templates {
        // A node is Ready before it advertises its devices.
        template.capacity.fill_from(&promised.capacity.iter().filter(|(name, _)| name.contains('/')).collect());
        template.capacity_type = template.capacity_type.max(promised.capacity_type);
        template.max_volumes = promised.max_volumes;
    }
    if seen.availability_zones.is_empty() || stated.availability_zones.len() > 1 {
        seen.availability_zones = stated.availability_zones;
    }
    if seen.region.is_empty() {
        seen.region = stated.region;
    }
    Pool { scale_in_policy: stated.scale_in_policy, ..seen }
}
