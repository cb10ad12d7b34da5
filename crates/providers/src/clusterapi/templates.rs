//! What a group's annotations and templates say its nodes will be like.

use std::collections::BTreeMap;

use plimsoll_api::Notice;
use plimsoll_api::wire::constraint::Pool;
use plimsoll_import::pools::{Cloud, import};
use plimsoll_import::price_list::PriceList;
use plimsoll_objects::nodes::ObservedNode;
use plimsoll_objects::read::Reader;
use serde_json::{Value, json};

use super::objects::{Cluster, GroupKind, MIN_SIZE, Reference, Scalable};
use crate::api::{self, Api};

/// Fetches the objects that groups refer to, each once.
pub struct Referents<'a> {
    api: &'a Api,
    /// The path of Cluster API's own kinds.
    root: &'a str,
    fetched: BTreeMap<String, Value>,
    /// About objects that we may not read.
    pub notices: Vec<Notice>,
}

impl<'a> Referents<'a> {
    pub fn new(api: &'a Api, root: &'a str) -> Self {
        Self { api, root, fetched: BTreeMap::new(), notices: Vec::new() }
    }

    /// Null if it is not there, or not ours to read.
    async fn get(&mut self, path: String) -> api::Result<Value> {
        if let Some(object) = self.fetched.get(&path) {
            return Ok(object.clone());
        }
        let object: Value = match api::unless(404, self.api.get(&path).await) {
            Err(failure) if failure.status == Some(403) => {
                self.notices.push(Notice::new("PoolAssumption", format!("planning without an object: {failure}")));
                Value::Null
            }
            outcome => outcome?.unwrap_or_default(),
        };
        self.fetched.insert(path, object.clone());
        Ok(object)
    }

    /// Finds the plural of the reference's kind, and a version that serves it.
    async fn follow(&mut self, reference: &Reference, namespace: &str) -> api::Result<Value> {
        let group = reference.api_version.split_once('/').map_or(&*reference.api_group, |(group, _)| group);
        if group.is_empty() || reference.name.is_empty() {
            return Ok(Value::Null);
        }
        let root = format!("/apis/{}", api::escaped(group));
        for version in self.get(root.clone()).await?["versions"].as_array().into_iter().flatten() {
            let root = format!("{root}/{}", version["version"].as_str().unwrap_or_default());
            let served = self.get(root.clone()).await?;
            let of_kind =
                served["resources"].as_array().into_iter().flatten().filter(|it| it["kind"] == *reference.kind);
            let plural = of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/'));
            if let Some(plural) = plural {
                return self
                    .get(format!("{root}/namespaces/{namespace}/{plural}/{}", api::escaped(&reference.name)))
                    .await;
            }
        }
        Ok(Value::Null)
    }

    pub async fn cluster(&mut self, group: &Scalable) -> api::Result<Cluster> {
        let (namespace, name) = (&group.metadata.namespace, api::escaped(&group.spec.cluster_name));
        let object = self.get(format!("{}/namespaces/{namespace}/clusters/{name}", self.root)).await?;
        if object.is_null() { Ok(Cluster::default()) } else { api::parse(&object.to_string()) }
    }

    /// The group and all that describes its machines, as the importer of pools expects them.
    pub async fn bundle(&mut self, group: &Scalable, cluster: &Cluster) -> api::Result<Vec<Value>> {
        let (namespace, machine) = (&group.metadata.namespace, &group.spec.template.spec);
        let mut itself: Value = api::parse(&group.text)?;
        // A MachineSet describes its machines as a MachineDeployment does.
        itself["kind"] =
            if group.kind == GroupKind::Pool { GroupKind::Pool } else { GroupKind::Deployment }.name().into();
        if !group.metadata.annotations.contains_key(MIN_SIZE) {
            itself["metadata"]["annotations"][MIN_SIZE] = "0".into();
        }
        let mut objects = vec![itself, self.follow(&machine.infrastructure_ref, namespace).await?];
        if machine.bootstrap.config_ref.kind == "KubeadmConfigTemplate" {
            objects.push(self.follow(&machine.bootstrap.config_ref, namespace).await?);
        }
        let mut cloud = self.follow(&cluster.spec.infrastructure_ref, namespace).await?;
        if cloud["metadata"].is_object() {
            cloud["metadata"]["name"] = json!(group.spec.cluster_name);
            objects.push(cloud);
        }
        objects.retain(|object| !object.is_null());
        Ok(objects)
    }
}

/// The pool that the importer makes of a bundle, or why it makes none. Its guesses matter only until a node runs.
pub fn stated_pool(
    (name, bundle): (&str, &[Value]),
    running: &[&ObservedNode],
    prices: &PriceList,
    notices: &mut Vec<Notice>,
) -> Result<Pool, String> {
    let nodes: Vec<_> =
        running.iter().map(|&node| ObservedNode { listed_in: Some(name.into()), ..node.clone() }).collect();
    let (mut reader, mut remarks) = (Reader::default(), Vec::new());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": bundle});
    let imported = reader
        .read_bytes("Cluster API", list.to_string().into())
        .and_then(|()| reader.finish())
        .and_then(|objects| import(&objects, &Cloud::new(prices, &nodes), &mut remarks));
    notices.extend(remarks.into_iter().filter(|remark| running.is_empty() || remark.code == "PoolSettingIgnored"));
    let pool = imported.map_err(|error| error.to_string())?.and_then(|(_, mut spec)| spec.node_pools.pop());
    pool.ok_or_else(|| "its templates cannot be read".into())
}
