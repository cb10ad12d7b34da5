//! Registers and removes Node objects as the ledger says, and keeps them alive.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::time::Time;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::node::NodeStatus;
use plimsoll_engine::model::HOSTNAME_LABEL;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::ledger::{Blueprint, Store};
use super::{PAUSE, RESYNC, all, now, pause_after, pods};
use crate::api::{self, Api, Metadata};
use crate::mirror::Mirror;

/// Its value is the namespace of the node's ledger.
const OWNER_LABEL: &str = "plimsoll.dev/virtual";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// The node controller gives a node up after 40 seconds or more.
const LEASE_SECONDS: u64 = 40;
const RENEWAL: Duration = Duration::from_secs(LEASE_SECONDS / 3);

#[derive(PartialEq)]
pub struct VirtualNode {
    uid: Text,
    /// The node controller has missed its heartbeats. A node that somebody set to not ready stays so.
    is_given_up: bool,
}

pub async fn mirror(store: &Store) -> api::Result<Mirror<VirtualNode>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Node {
        metadata: Metadata,
        status: NodeStatus,
    }
    let digest = |text: &str| {
        let Node { metadata, status } = api::parse(text)?;
        let is_given_up = status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "Unknown");
        Ok(Some(VirtualNode { uid: metadata.uid, is_given_up }))
    };
    let selector = api::escaped(&format!("{OWNER_LABEL}={}", store.namespace));
    Mirror::start(store.api.clone(), format!("/api/v1/nodes?labelSelector={selector}"), digest).await
}

pub async fn follow_ledger(store: Arc<Store>, nodes: Arc<Mirror<VirtualNode>>) {
    let mut changes = nodes.subscribe();
    loop {
        changes.mark_unchanged();
        match reconcile(&store, &nodes).await {
            Ok(next_boot) => {
                let news = async {
                    tokio::select! {
                        _ = changes.changed() => {}
                        () = store.for_nodes.notified() => {}
                    }
                };
                _ = timeout(next_boot.map_or(RESYNC, |wait| wait.min(RESYNC)), news).await;
                sleep(PAUSE).await;
            }
            Err(failure) => pause_after(failure).await,
        }
    }
}

/// Gives the time until the next machine boots.
async fn reconcile(store: &Store, nodes: &Mirror<VirtualNode>) -> api::Result<Option<Duration>> {
    // In this order, a node that the ledger lacks cannot be one that is newer than the ledger.
    let registered = nodes.items();
    let (ledger, now) = (store.load().await?, now());
    let mut unwanted: BTreeSet<Text> = registered.keys().map(|(_, name)| name.clone()).collect();
    let (mut due, mut lost) = (Vec::new(), Vec::new());
    for (group, machine) in ledger.machines() {
        if machine.deleting {
            unwanted.insert(machine.name.clone());
            continue;
        }
        unwanted.remove(&machine.name);
        match registered.get(&(Text::default(), machine.name.clone())) {
            None if machine.boots.is_some_and(|boots| boots <= now) => {
                due.push(register(store, &machine.name, &group.node));
            }
            Some(node) if node.is_given_up => lost.push(revive(&store.api, &machine.name)),
            _ => {}
        }
    }
    // One node that cannot be made must not hold up the removal of others.
    let (made, revived) = (all(due).await, all(lost).await);
    if !unwanted.is_empty() {
        all(unwanted.iter().map(|name| remove(&store.api, name)).collect()).await?;
        store.edit(|ledger| ledger.forget(&unwanted)).await?;
    }
    made.and(revived)?;
    let next_boot = ledger.machines().filter_map(|(_, machine)| machine.boots).filter(|&boots| boots > now).min();
    Ok(next_boot.map(|boots| Duration::from_millis(boots.abs_diff(now))))
}

fn conditions() -> Vec<Value> {
    let now = Time::now();
    let condition = |(kind, status)| {
        json!({"type": kind, "status": status, "reason": "Virtual", "message": "no machine is behind this node",
               "lastHeartbeatTime": now, "lastTransitionTime": now})
    };
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| (kind, "False"));
    pressures.into_iter().chain([("Ready", "True")]).map(condition).collect()
}

async fn register(store: &Store, name: &str, blueprint: &Blueprint) -> api::Result<()> {
    let mut labels = blueprint.labels.clone();
    labels.extend([(HOSTNAME_LABEL.into(), name.into()), (OWNER_LABEL.into(), (*store.namespace).into())]);
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": format!("virtual://{name}"), "taints": blueprint.taints},
        "status": {"capacity": blueprint.capacity, "allocatable": blueprint.allocatable, "conditions": conditions()},
    });
    api::unless(409, store.api.create("/api/v1/nodes", &node).await).map(drop)
}

async fn revive(api: &Api, name: &str) -> api::Result<()> {
    let patch = json!({"status": {"conditions": conditions()}});
    api::unless(404, api.patch(&format!("/api/v1/nodes/{name}/status"), api::STRATEGIC, &patch).await).map(drop)
}

async fn remove(api: &Api, name: &str) -> api::Result<()> {
    api.delete(&format!("/api/v1/nodes/{name}"), None).await?;
    pods::remove_all_on(api, name).await?;
    api.delete(&format!("{LEASES}/{name}"), None).await
}

pub async fn renew_leases(api: Api, nodes: Arc<Mirror<VirtualNode>>) {
    loop {
        let registered = nodes.items();
        match all(registered.iter().map(|((_, name), node)| renew(&api, name, node)).collect()).await {
            Ok(()) => sleep(RENEWAL).await,
            Err(failure) => pause_after(failure).await,
        }
    }
}

async fn renew(api: &Api, name: &str, node: &VirtualNode) -> api::Result<()> {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid});
    let time = format!("{:.6}", jiff::Timestamp::now());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": time},
    });
    api.patch(&format!("{LEASES}/{name}?fieldManager=plimsoll&force=true"), api::APPLY, &lease).await
}
