//! The `clusterapi` provider: MachineDeployments, MachineSets and MachinePools, with Cluster Autoscaler's annotations.

mod members;
mod objects;
mod operations;
mod templates;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kube::config::{KubeConfigOptions, Kubeconfig};
use members::Members;
use objects::{GROUP, GroupKind, Machine, Scalable};
use plimsoll_api::text::some_of;
use plimsoll_api::{Error, Result};
use plimsoll_control::Answer;
use plimsoll_import::price_list::PriceList;
use serde_json::Value;
use templates::Referents;
use tokio::sync::Mutex;

use crate::api::{self, Api};
use crate::mirror::Mirror;
use crate::settings::HEADING;
use crate::shape::{self, ClusterNode, Nodes};
use crate::{NodeGroup, Place, Provider, Survey, skipped};

#[derive(Debug, Clone, clap::Args)]
#[group(id = "clusterapi-settings")]
pub struct Settings {
    /// The kubeconfig of the cluster that Cluster API runs in [default: the cluster that is scaled]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    clusterapi_kubeconfig: Option<PathBuf>,

    /// Scale only groups in this namespace
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    clusterapi_namespace: Option<String>,

    /// Scale only groups of this Cluster. Required if there are groups of several
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    clusterapi_cluster: Option<String>,

    /// Scale only groups with these labels, as in `team=shop`
    #[arg(long, value_name = "SELECTOR", help_heading = HEADING)]
    clusterapi_selector: Option<String>,
}

impl Settings {
    pub fn are_given(&self) -> bool {
        let texts = [&self.clusterapi_namespace, &self.clusterapi_cluster, &self.clusterapi_selector];
        self.clusterapi_kubeconfig.is_some() || texts.iter().any(|text| text.is_some())
    }
}

pub struct ClusterApi {
    management: Api,
    /// The path of Cluster API's kinds, in the version that the server prefers.
    root: String,
    settings: Settings,
    nodes: Mirror<ClusterNode>,
    prices: Arc<PriceList>,
    interval: Duration,
    /// Held throughout each survey and operation, so that none sees another half done.
    turn: Mutex<()>,
}

impl ClusterApi {
    pub async fn connect(
        cluster: Api,
        settings: &Settings,
        prices: Arc<PriceList>,
        interval: Duration,
    ) -> Result<Self> {
        let management = match &settings.clusterapi_kubeconfig {
            Some(path) => sign_in(path).await.map_err(|error| error.at(path.display()))?,
            None => cluster.clone(),
        };
        let served: Option<Value> = api::unless(404, management.get(&format!("/apis/{GROUP}")).await)?;
        let version = served.as_ref().and_then(|it| it["preferredVersion"]["version"].as_str()).ok_or_else(|| {
            Error::new(format!("the cluster does not serve {GROUP}"))
                .with_hint("give the management cluster with --clusterapi-kubeconfig")
        })?;
        let (root, nodes) = (format!("/apis/{GROUP}/{version}"), shape::mirror(cluster).await?);
        Ok(Self { management, root, settings: settings.clone(), nodes, prices, interval, turn: Mutex::default() })
    }

    fn nodes(&self) -> Nodes {
        Nodes::new(&self.nodes, members::provider_id_key)
    }

    fn collection(&self, namespace: Option<&str>, plural: &str) -> String {
        let within = namespace.map(|name| format!("/namespaces/{}", api::escaped(name))).unwrap_or_default();
        format!("{}{within}/{plural}", self.root)
    }

    /// MachinePools are optional, and so is any other kind.
    async fn list(&self, kind: GroupKind, namespace: Option<&str>, selector: &str) -> api::Result<Vec<Scalable>> {
        let path = format!("{}?labelSelector={}", self.collection(namespace, &kind.plural()), api::escaped(selector));
        let mut found = Vec::new();
        let keep = |text: &str| api::parse(text).map(|it| found.push(Scalable { kind, text: text.into(), ..it }));
        api::unless(404, self.management.list(&path, keep).await)?;
        Ok(found)
    }

    /// The MachineSets and Machines of the Cluster that this group is in.
    async fn neighbours(&self, group: &Scalable) -> api::Result<(Vec<Scalable>, Vec<Machine>)> {
        let (namespace, selector) =
            (Some(&*group.metadata.namespace), format!("{GROUP}/cluster-name={}", group.spec.cluster_name));
        let path = format!("{}?labelSelector={}", self.collection(namespace, "machines"), api::escaped(&selector));
        let mut machines = Vec::new();
        self.management.list(&path, |text| api::parse(text).map(|machine| machines.push(machine))).await?;
        Ok((self.list(GroupKind::Set, namespace, &selector).await?, machines))
    }

    /// They are all of one Cluster, and sorted by id.
    async fn offered(&self) -> Result<Vec<Scalable>> {
        let Settings { clusterapi_namespace: namespace, clusterapi_cluster, clusterapi_selector, .. } = &self.settings;
        let mut groups = Vec::new();
        for kind in GroupKind::ALL {
            groups.extend(self.list(kind, namespace.as_deref(), clusterapi_selector.as_deref().unwrap_or("")).await?);
        }
        groups.retain(|it| {
            it.is_offered() && clusterapi_cluster.as_ref().is_none_or(|name| *name == it.spec.cluster_name)
        });
        groups.sort_by_key(Scalable::id);
        let clusters: BTreeSet<_> =
            groups.iter().map(|it| format!("{}/{}", it.metadata.namespace, it.spec.cluster_name)).collect();
        if clusters.len() > 1 {
            let clusters = some_of(&Vec::from_iter(clusters), 3);
            return Err(Error::new(format!("there are groups of several clusters: {clusters}"))
                .with_hint("choose one with --clusterapi-cluster and --clusterapi-namespace"));
        }
        Ok(groups)
    }
}

async fn sign_in(path: &Path) -> Result<Api> {
    let unusable = |cause: &dyn std::error::Error| Error::new(api::root_cause(cause));
    let kubeconfig = Kubeconfig::read_from(path).map_err(|error| unusable(&error))?;
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    kube::Client::try_from(config.map_err(|error| unusable(&error))?).map(Api).map_err(|error| unusable(&error))
}

#[async_trait]
impl Provider for ClusterApi {
    async fn survey(&self) -> Result<Survey> {
        let _turn = self.turn.lock().await;
        let (offered, mut survey) = (self.offered().await?, Survey::default());
        let Some(first) = offered.first() else { return Ok(survey) };
        let mut referents = Referents::new(&self.management, &self.root);
        let (cluster, (sets, machines)) = (referents.cluster(first).await?, self.neighbours(first).await?);
        let nodes = self.nodes();
        for group in &offered {
            let (id, name) = (group.id(), &group.metadata.name);
            let bounds = match if cluster.spec.paused { Err("its Cluster is paused".into()) } else { group.bounds() } {
                Ok(bounds) => bounds,
                Err(why) => {
                    survey.notices.push(skipped(&id, &why));
                    continue;
                }
            };
            let (members, bundle) = (Members::of(group, &sets, &machines), referents.bundle(group, &cluster).await?);
            let instances = members.instances(&nodes);
            let running = nodes.running(&instances);
            let stated = templates::stated_pool((name, &bundle), &running, &self.prices, &mut survey.notices);
            survey.groups.push(NodeGroup {
                id: id.into(),
                name: name.clone(),
                min: bounds.min,
                max: Some(bounds.max),
                target: group.spec.replicas,
                shape: shape::of(stated, &running),
                instances,
                hourly: None,
                pinned: members.pinned(),
            });
        }
        survey.notices.append(&mut referents.notices);
        Ok(survey)
    }

    async fn changed(&self) {
        self.nodes.membership_changed(self.interval).await;
    }

    async fn resize(&self, place: &Place, from: u32, to: u32) -> Answer {
        let _turn = self.turn.lock().await;
        operations::persist(|| self.try_resize(&place.group, from, to)).await
    }

    async fn delete(&self, place: &Place, instance: &str) -> Answer {
        let _turn = self.turn.lock().await;
        operations::persist(|| self.try_delete(&place.group, instance)).await
    }
}
