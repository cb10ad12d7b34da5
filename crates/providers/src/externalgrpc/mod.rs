//! The `externalgrpc` provider: a client of the protocol that Cluster Autoscaler's out-of-tree plug-ins serve.

mod config;
mod memory;
mod plugin;
mod profile;
mod wire {
    tonic::include_proto!("clusterautoscaler.cloudprovider.v1.externalgrpc");
}

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use memory::Memory;
use plimsoll_api::wire::disruption::ScaleInPolicy;
use plimsoll_api::{Notice, Result};
use plimsoll_control::{Answer, Instance, InstanceState};
use plugin::{Fault, Plugin, call};
use profile::Profile;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::api::{self, Api, Failure};
use crate::mirror::Mirror;
use crate::shape::{self, ClusterNode, Nodes};
use crate::size::{Bounds, Change};
use crate::{NodeGroup, Place, Provider, Shape, Survey, skipped};

const PROFILE_LIFETIME: Duration = Duration::from_mins(5);
const GROUPS_AT_ONCE: usize = 8;
/// Plug-ins expect it on a node that stands for an instance which has none.
const FAKE_NODE_REASON: &str = "k8s.io/cluster-autoscaler/fake-node-reason";

pub struct ExternalGrpc {
    plugin: Plugin,
    cluster: Api,
    nodes: Mirror<ClusterNode>,
    interval: Duration,
    /// By group. It is held throughout each survey and operation.
    known: Mutex<BTreeMap<String, Known>>,
}

#[derive(Default)]
struct Known {
    memory: Memory,
    profile: Option<(Instant, Profile)>,
}

/// A group as it is just now.
struct Standing {
    bounds: Bounds,
    target: u32,
    instances: Vec<Instance>,
}

impl ExternalGrpc {
    pub fn check(config: &Path) -> Result<()> {
        config::Config::read(config)?.credentials().map(drop)
    }

    pub async fn connect(cluster: Api, config: &Path, interval: Duration) -> Result<Self> {
        let plugin = Plugin::new(config::Config::read(config)?)?;
        Ok(Self { plugin, nodes: shape::mirror(cluster.clone()).await?, cluster, interval, known: Mutex::default() })
    }

    fn nodes(&self) -> Nodes {
        // Azure spells resource groups in either case.
        Nodes::new(&self.nodes, str::to_lowercase)
    }

    async fn groups(&self) -> Result<BTreeMap<String, wire::Group>, Fault> {
        call!(self.plugin, "Refresh", refresh, wire::Nothing {})?;
        let listed = call!(self.plugin, "NodeGroups", node_groups, wire::Nothing {})?.groups;
        Ok(listed.into_iter().filter(|group| !group.id.is_empty()).map(|group| (group.id.clone(), group)).collect())
    }

    async fn standing(&self, id: &str, bounds: Bounds, memory: &mut Memory, nodes: &Nodes) -> Result<Standing, Fault> {
        let group = || wire::GroupId { id: id.into() };
        let target = call!(self.plugin, "NodeGroupTargetSize", node_group_target_size, group())?.target;
        let listed = call!(self.plugin, "NodeGroupNodes", node_group_nodes, group())?.instances;
        let (target, mut instances) = (target.max(0).unsigned_abs(), instances(listed, nodes));
        memory.review(target, &mut instances, Instant::now());
        Ok(Standing { bounds, target, instances })
    }

    /// While a profile cannot be had, the last one stays.
    async fn profile(&self, id: &str, kept: &mut Option<(Instant, Profile)>) -> Result<Profile, Fault> {
        let fresh = match kept {
            Some((time, profile)) if time.elapsed() < PROFILE_LIFETIME => return Ok(profile.clone()),
            _ => profile::fetch(&self.plugin, id).await,
        };
        let profile = fresh.or_else(|fault| kept.take().map(|(_, last)| last).ok_or(fault))?;
        Ok(kept.insert((Instant::now(), profile)).1.clone())
    }

    async fn describe(&self, group: &wire::Group, known: &mut Known, nodes: &Nodes) -> Result<Survey, Fault> {
        let id = &group.id;
        let left_out = |why: &str| Ok(Survey { notices: vec![skipped(id, why)], ..Survey::default() });
        let bounds = match Bounds::new(group.min.into(), group.max.into()) {
            Ok(bounds) => bounds,
            Err(why) => return left_out(&why),
        };
        let profile = self.profile(id, &mut known.profile).await?;
        if profile.is_all_or_none {
            return left_out("it must be empty or full, which is not supported");
        }
        let Standing { target, instances, .. } = self.standing(id, bounds, &mut known.memory, nodes).await?;
        let mut shape = shape::of(profile.template, &nodes.running(&instances));
        if let (Shape::Pool(pool), hold @ Some(_)) = (&mut shape, profile.hold) {
            pool.scale_in_policy = Some(ScaleInPolicy { hold, ..ScaleInPolicy::default() });
        }
        let ignored = |what| Notice::new("PoolSettingIgnored", format!("group {id}: not followed: {what}")).about([id]);
        let group = NodeGroup {
            id: (**id).into(),
            name: id.rsplit('/').find(|part| !part.is_empty()).unwrap_or(id).into(),
            min: bounds.min,
            max: Some(bounds.max),
            target,
            instances,
            shape,
            hourly: profile.hourly,
            pinned: None,
        };
        Ok(Survey { groups: vec![group], notices: profile.ignored.iter().map(ignored).collect(), makes_groups: false })
    }

    async fn before_operation(&self, id: &str, memory: &mut Memory) -> Result<Standing, Answer> {
        let groups = self.groups().await.map_err(Fault::delay)?;
        let group = groups.get(id).ok_or_else(|| Answer::Refused(format!("the plug-in no longer has group {id}")))?;
        let bounds = Bounds::new(group.min.into(), group.max.into()).map_err(Answer::Refused)?;
        let standing = self.standing(id, bounds, memory, &self.nodes()).await.map_err(Fault::delay)?;
        if memory.is_waiting() { Err(Answer::NotNow) } else { Ok(standing) }
    }

    async fn try_resize(&self, id: &str, from: u32, to: u32, memory: &mut Memory) -> Result<Answer, Answer> {
        let Standing { bounds, target, instances } = self.before_operation(id, memory).await?;
        let Change { size, answer } = bounds.resize(target, &instances, from, to)?;
        // Both sizes came from 32-bit integers that are not negative.
        let change = wire::SizeChange { id: id.into(), delta: size as i32 - target as i32 };
        memory.note_call(target, None, Instant::now());
        let outcome = if size > target {
            call!(self.plugin, "NodeGroupIncreaseSize", node_group_increase_size, change)
        } else {
            call!(self.plugin, "NodeGroupDecreaseTargetSize", node_group_decrease_target_size, change)
        };
        let outcome = outcome.map_or_else(Fault::answer, |_| Answer::Done);
        memory.note_answer(&outcome);
        Ok(if outcome == Answer::Done { answer } else { outcome })
    }

    async fn try_delete(&self, id: &str, instance: &str, memory: &mut Memory) -> Result<Answer, Answer> {
        let Standing { bounds, target, instances } = self.before_operation(id, memory).await?;
        let instance = bounds.delete(target, &instances, instance)?;
        let deletion =
            wire::Deletion { id: id.into(), nodes: vec![self.node_of(instance).await.map_err(Failure::answer)?] };
        memory.note_call(target, Some(instance.id.clone()), Instant::now());
        let outcome = call!(self.plugin, "NodeGroupDeleteNodes", node_group_delete_nodes, deletion);
        let answer = outcome.map_or_else(Fault::answer, |_| Answer::Done);
        memory.note_answer(&answer);
        Ok(answer)
    }

    /// Plug-ins find a node by any of its id, name, labels and annotations.
    async fn node_of(&self, instance: &Instance) -> api::Result<wire::NodeName> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Node {
            metadata: Metadata,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            name: String,
            labels: BTreeMap<String, String>,
            annotations: BTreeMap<String, String>,
        }
        let node: Option<Node> = match &instance.node {
            Some(name) => api::unless(404, self.cluster.get(&format!("/api/v1/nodes/{name}")).await)?,
            None => None,
        };
        let Metadata { name, labels, annotations } = node.map(|node| node.metadata).unwrap_or_else(|| {
            let reason = if instance.state == InstanceState::Alive { "unregistered" } else { "create-error" };
            let annotations = [(FAKE_NODE_REASON.into(), reason.into())].into();
            Metadata { name: instance.id.to_string(), annotations, ..Metadata::default() }
        });
        Ok(wire::NodeName { provider_id: instance.id.to_string(), name, labels, annotations })
    }
}

/// An instance that has no id of its own yet counts as an order that is not filled.
fn instances(listed: Vec<wire::Instance>, nodes: &Nodes) -> Vec<Instance> {
    let mut ids = BTreeSet::new();
    let has_id = |it: &wire::Instance| !it.id.is_empty() && !it.id.ends_with('/') && ids.insert(it.id.clone());
    let instance = |wire::Instance { id, status }| {
        let status: wire::instance::Status = status.unwrap_or_default();
        let state = match (status.state(), &status.fault) {
            (wire::instance::State::Deleting, _) => InstanceState::Deleting,
            (wire::instance::State::Creating, Some(fault)) if !fault.code.is_empty() => {
                InstanceState::Failed(format!("{}: {}", fault.code, fault.message))
            }
            _ => InstanceState::Alive,
        };
        Instance { node: nodes.name_of(&id).map(Into::into), id: id.into(), state }
    };
    listed.into_iter().filter(has_id).map(instance).collect()
}

#[async_trait]
impl Provider for ExternalGrpc {
    async fn survey(&self) -> Result<Survey> {
        let mut known = self.known.lock().await;
        self.plugin.renew_credentials();
        let (groups, nodes) = (self.groups().await?, self.nodes());
        known.retain(|id, _| groups.contains_key(id));
        groups.keys().for_each(|id| _ = known.entry(id.clone()).or_default());
        let jobs: Vec<_> =
            groups.values().zip(known.values_mut()).map(|(group, known)| self.describe(group, known, &nodes)).collect();
        let parts: Vec<Survey> = stream::iter(jobs).buffered(GROUPS_AT_ONCE).try_collect().await?;
        let (groups, notices): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.groups, part.notices)).unzip();
        Ok(Survey { groups: groups.concat(), notices: notices.concat(), makes_groups: false })
    }

    async fn changed(&self) {
        self.nodes.membership_changed(self.interval).await;
    }

    async fn resize(&self, place: &Place, from: u32, to: u32) -> Answer {
        let mut known = self.known.lock().await;
        let memory = &mut known.entry(place.group.to_string()).or_default().memory;
        self.try_resize(&place.group, from, to, memory).await.unwrap_or_else(|answer| answer)
    }

    async fn delete(&self, place: &Place, instance: &str) -> Answer {
        let mut known = self.known.lock().await;
        let memory = &mut known.entry(place.group.to_string()).or_default().memory;
        self.try_delete(&place.group, instance, memory).await.unwrap_or_else(|answer| answer)
    }
}
