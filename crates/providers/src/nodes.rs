//! The cluster's nodes, for a provider that has to find those of its machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::kind::Kind;
use plimsoll_api::wire::Text;
use plimsoll_cluster::{Client, Items, Metadata, Reflector, Result, parse};
use plimsoll_control::{Instance, InstanceState};
use plimsoll_objects::nodes::ObservedNode;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::shape::has_size;

/// Nodes come in crowds, and one inventory does for all.
const GATHERING: Duration = Duration::from_secs(1);

/// Gives the part of a provider id on which its spellings agree.
pub type IdKey = fn(&str) -> String;

/// The keys of the nodes. Absent while the watch is broken.
type Membership = Option<Vec<(Text, Text)>>;

struct ClusterNode {
    seen: ObservedNode,
    provider_id: Text,
    version: Text,
}

impl PartialEq for ClusterNode {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl ClusterNode {
    fn read(text: &str) -> Result<Option<Self>> {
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
        let Identity { metadata, spec } = parse(text)?;
        let seen = ObservedNode { name: metadata.name, node: parse(text)?, listed_in: None };
        Ok(Some(Self { seen, provider_id: spec.provider_id, version: metadata.resource_version }))
    }
}

pub struct NodeWatch {
    reflector: Reflector<ClusterNode>,
    key: IdKey,
    /// When [`membership_changed`](Self::membership_changed) last returned, and what it found then.
    last_told: Mutex<(Instant, Membership)>,
}

impl NodeWatch {
    pub async fn start(client: &Client, key: IdKey) -> Result<Self> {
        let reflector = Reflector::start(client.api(Kind::Node), ClusterNode::read).await?;
        Ok(Self { last_told: Mutex::new((Instant::now(), membership(&reflector).await)), reflector, key })
    }

    /// Fails while the watch is broken.
    pub async fn nodes(&self) -> Result<Nodes> {
        let (by_name, key, mut by_provider_id) = (self.reflector.items().await?, self.key, BTreeMap::new());
        for node in by_name.values().filter(|node| !node.provider_id.is_empty()) {
            by_provider_id.entry(key(&node.provider_id)).and_modify(|it| *it = None).or_insert(Some(node.clone()));
        }
        Ok(Nodes { by_name, by_provider_id, key })
    }

    /// Returns a moment after a node has come or gone, or the watch has broken or come back, or after `limit`.
    pub async fn membership_changed(&self, limit: Duration) {
        let mut last = self.last_told.lock().await;
        let ((time, told), mut reflector) = (&*last, self.reflector.clone());
        let change = reflector.wait_for(|items| match (items, told) {
            (Some(items), Some(told)) if items.keys().eq(told) => None,
            (None, None) => None,
            _ => Some(()),
        });
        _ = timeout(limit.saturating_sub(time.elapsed()), change).await;
        sleep_until(*time + limit.min(GATHERING)).await;
        *last = (Instant::now(), membership(&self.reflector).await);
    }
}

async fn membership(reflector: &Reflector<ClusterNode>) -> Membership {
    reflector.clone().wait_for(|items| Some(items.map(|items| items.keys().cloned().collect()))).await
}

/// The cluster's nodes at one time.
pub struct Nodes {
    by_name: Items<ClusterNode>,
    /// Absent where two nodes have the same key.
    by_provider_id: BTreeMap<String, Option<Arc<ClusterNode>>>,
    key: IdKey,
}

impl Nodes {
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
