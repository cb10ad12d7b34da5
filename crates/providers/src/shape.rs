//! What a group's next node will be like: like its running ones, or failing that as its provider says.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_api::labels::{is_label_key, is_label_value};
use plimsoll_api::wire::constraint::{Pool, Template};
use plimsoll_api::wire::{self, Text};
use plimsoll_control::{Instance, InstanceState};
use plimsoll_engine::model::{CPU, MEMORY, POOL_LABEL};
use plimsoll_ingest::lower::pool_like;
use plimsoll_objects::nodes::ObservedNode;
use serde::Deserialize;

use crate::Shape;
use crate::api::{self, Api, Metadata};
use crate::mirror::{Items, Mirror};

pub struct ClusterNode {
    seen: ObservedNode,
    provider_id: Text,
    version: Text,
}

impl PartialEq for ClusterNode {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

pub async fn mirror(api: Api) -> api::Result<Mirror<ClusterNode>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Identity {
        metadata: Metadata,
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        #[serde(rename = "providerID")]
        provider_id: Text,
    }
    let digest = |text: &str| {
        let Identity { metadata, spec } = api::parse(text)?;
        let seen = ObservedNode { name: metadata.name, node: api::parse(text)?, listed_in: None };
        Ok(Some(ClusterNode { seen, provider_id: spec.provider_id, version: metadata.resource_version }))
    };
    Mirror::start(api, "/api/v1/nodes?".into(), digest).await
}

/// The cluster's nodes at one time.
pub struct Nodes {
    by_name: Items<ClusterNode>,
    /// Absent where two nodes have the same key.
    by_provider_id: BTreeMap<String, Option<Arc<ClusterNode>>>,
    key: fn(&str) -> String,
}

impl Nodes {
    /// `key` gives the part of a provider id on which its spellings agree.
    pub fn new(mirror: &Mirror<ClusterNode>, key: fn(&str) -> String) -> Self {
        let (by_name, mut by_provider_id) = (mirror.items(), BTreeMap::new());
        for node in by_name.values().filter(|node| !node.provider_id.is_empty()) {
            by_provider_id.entry(key(&node.provider_id)).and_modify(|it| *it = None).or_insert(Some(node.clone()));
        }
        Self { by_name, by_provider_id, key }
    }

    pub fn name_of(&self, provider_id: &str) -> Option<&str> {
        Some(&self.by_provider_id.get(&(self.key)(provider_id))?.as_ref()?.seen.name)
    }

    /// The Ready nodes of the instances that are to stay.
    pub fn running(&self, instances: &[Instance]) -> Vec<&ObservedNode> {
        let alive = instances.iter().filter(|instance| instance.state == InstanceState::Alive);
        let nodes = alive.filter_map(|instance| self.by_name.get(&(Text::default(), instance.node.as_deref()?.into())));
        nodes.map(|node| &node.seen).filter(|node| node.is_ready() && has_size(&node.node)).collect()
    }
}

fn has_size(node: &wire::node::Node) -> bool {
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
