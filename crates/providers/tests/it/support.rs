//! Drives a provider as the operator does, with the chart's roles.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use plimsoll_api::Notice;
use plimsoll_cluster::Config;
use plimsoll_control::{Answer, Group, Offering, Operation};
use plimsoll_engine::model::Input;
use plimsoll_ingest::lower;
use plimsoll_objects::read::Reader;
use plimsoll_providers::{Inventory, Mapping, Provider, Settings};
use plimsoll_testbed::{ControlPlane, Result, chart, wait_for};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const NAMESPACE: &str = "scaling";

pub fn control_plane() -> Option<ControlPlane> {
    chart::is_installable().then(ControlPlane::for_test).flatten()
}

pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    wait_for(what, Duration::from_secs(120), attempt)
}

pub fn settings(flags: &[&str]) -> Result<Settings> {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        settings: Settings,
    }
    Ok(Command::try_parse_from(["operator"].iter().chain(flags))?.settings)
}

pub fn input(pools: &Value, nodes: &[Value]) -> Result<Input> {
    let constraint =
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingConstraint", "spec": {"nodePools": pools}});
    let mut reader = Reader::default();
    reader.read_bytes("input", json!([nodes, &[constraint]].concat()).to_string().into())?;
    Ok(lower::lower(&reader.finish()?, &Default::default(), &Default::default())?.input)
}

pub fn offering(pool: &str, template: &str, zone: &str) -> Offering {
    Offering { pool: pool.into(), template: template.into(), zone: zone.into() }
}

pub fn ready_node(name: &str, provider_id: &str, labels: Value) -> Value {
    let status = json!({
        "capacity": {"cpu": "2", "memory": "8Gi", "pods": "110"},
        "allocatable": {"cpu": "1900m", "memory": "7Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    let (metadata, spec) = (json!({"name": name, "labels": labels}), json!({"providerID": provider_id}));
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})
}

#[track_caller]
pub fn assert_notice(notices: &[Notice], words: &str) {
    assert!(notices.iter().any(|notice| notice.message.contains(words)), "no `{words}` in {notices:#?}");
}

#[track_caller]
pub fn assert_refused(answer: Answer, words: &str) {
    assert!(matches!(&answer, Answer::Refused(why) if why.contains(words)), "no `{words}` in {answer:?}");
}

/// Dropping it stops the provider at once, wherever it is.
pub struct Driver {
    provider: Arc<dyn Provider>,
    mapping: Mapping,
    runtime: Runtime,
}

impl Driver {
    pub fn connect(kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        let (runtime, settings) = (Runtime::new()?, settings(flags)?);
        let config = runtime.block_on(Config::load(Some(kubeconfig), None))?;
        let client = runtime.block_on(async { config.connect() })?;
        let provider = runtime.block_on(settings.connect(client, NAMESPACE, Arc::default()))?.ok_or("no provider")?;
        Ok(Self { provider, mapping: Mapping::default(), runtime })
    }

    pub fn inventory(&self) -> Result<Inventory> {
        Ok(self.runtime.block_on(self.provider.inventory())?)
    }

    /// Whether the provider asks for an inventory within this long.
    pub fn changes_within(&self, limit: Duration) -> bool {
        self.runtime.block_on(async { tokio::time::timeout(limit, self.provider.changed()).await.is_ok() })
    }

    /// With null for `pools`, to those that are discovered.
    pub fn map_to(&mut self, pools: &Value) -> Result<()> {
        let inventory = self.inventory()?;
        let pools = if pools.is_null() { &json!(inventory.pools()) } else { pools };
        self.mapping = inventory.map_to(&mut input(pools, &[])?);
        Ok(())
    }

    /// As it was when last mapped.
    pub fn group(&self, offering: &Offering) -> Result<&Group> {
        let group = self.mapping.groups.iter().find(|group| group.offering == *offering);
        Ok(group.ok_or_else(|| format!("no group for {offering} in {:#?}", self.mapping.groups))?)
    }

    pub fn resize(&self, offering: &Offering, from: u32, to: u32) -> Answer {
        self.perform(&Operation::Resize { offering: offering.clone(), from, to })
    }

    pub fn delete(&self, offering: &Offering, instance: &str) -> Answer {
        self.perform(&Operation::Delete { offering: offering.clone(), instance: instance.into(), node: None })
    }

    fn perform(&self, operation: &Operation) -> Answer {
        self.runtime.block_on(self.mapping.perform(&*self.provider, operation))
    }
}
