//! Registers and removes Node objects as the ledger says, and keeps them alive.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::kind::Kind;
use plimsoll_api::time::Time;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::node::NodeStatus;
use plimsoll_cluster::{Api, Client, Items, Metadata, PatchType, Reflector, Resource, Result, ignoring, parse};
use plimsoll_engine::model::HOSTNAME_LABEL;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::ledger::{NodeTemplate, Store};
use super::{PAUSE, RESYNC, all, kubelet, now, pause_after};

/// Its value is the namespace of the node's ledger.
const OWNER_LABEL: &str = "plimsoll.dev/virtual";
/// The node controller gives a node up after 40 seconds or more.
const LEASE_SECONDS: u64 = 40;
const RENEWAL: Duration = Duration::from_secs(LEASE_SECONDS / 3);

#[derive(PartialEq)]
pub struct VirtualNode {
    uid: Text,
    /// The node controller has missed its heartbeats. A node that somebody set to not ready stays so.
    is_given_up: bool,
}

pub async fn watch(store: &Store) -> Result<Reflector<VirtualNode>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Node {
        metadata: Metadata,
        status: NodeStatus,
    }
    let read = |text: &str| {
        let Node { metadata, status } = parse(text)?;
        let is_given_up = status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "Unknown");
        Ok(Some(VirtualNode { uid: metadata.uid, is_given_up }))
    };
    let own = store.client.api(Kind::Node).with_labels(format!("{OWNER_LABEL}={}", store.namespace));
    Reflector::start(own, read).await
}

pub async fn follow_ledger(store: Arc<Store>, mut nodes: Reflector<VirtualNode>) {
    loop {
        match reconcile(&store, &nodes.synced().await).await {
            Ok(next_boot) => {
                let news = async {
                    tokio::select! {
                        () = nodes.changed() => {}
                        () = store.for_nodes.notified() => {}
                    }
                };
                _ = timeout(next_boot.map_or(RESYNC, |wait| wait.min(RESYNC)), news).await;
                sleep(PAUSE).await;
            }
            Err(error) => pause_after(error).await,
        }
    }
}

/// Gives the time until the next machine boots.
async fn reconcile(store: &Store, registered: &Items<VirtualNode>) -> Result<Option<Duration>> {
    // It is read after the nodes, so a node that it lacks cannot be one that is newer.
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
            Some(node) if node.is_given_up => lost.push(revive(&store.client, &machine.name)),
            _ => {}
        }
    }
    // One node that cannot be made must not hold up the removal of others.
    let (made, revived) = (all(due).await, all(lost).await);
    if !unwanted.is_empty() {
        all(unwanted.iter().map(|name| remove(&store.client, name)).collect()).await?;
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

async fn register(store: &Store, name: &str, template: &NodeTemplate) -> Result<()> {
    let mut labels = template.labels.clone();
    labels.extend([(HOSTNAME_LABEL.into(), name.into()), (OWNER_LABEL.into(), (*store.namespace).into())]);
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": format!("virtual://{name}"), "taints": template.taints},
        "status": {"capacity": template.capacity, "allocatable": template.allocatable, "conditions": conditions()},
    });
    ignoring(409, store.client.api(Kind::Node).create(&node).await).map(drop)
}

async fn revive(client: &Client, name: &str) -> Result<()> {
    let patch = json!({"status": {"conditions": conditions()}});
    ignoring(404, client.api(Kind::Node).patch_subresource(name, "status", PatchType::Strategic, &patch).await)
        .map(drop)
}

async fn remove(client: &Client, name: &str) -> Result<()> {
    client.api(Kind::Node).delete(name).await?;
    kubelet::remove_all_on(client, name).await?;
    leases(client).delete(name).await
}

fn leases(client: &Client) -> Api {
    client.api(Resource::LEASES).within("kube-node-lease")
}

pub async fn renew_leases(client: Client, mut nodes: Reflector<VirtualNode>) {
    let leases = leases(&client);
    loop {
        let registered = nodes.synced().await;
        match all(registered.iter().map(|((_, name), node)| renew(&leases, name, node)).collect()).await {
            Ok(()) => sleep(RENEWAL).await,
            Err(error) => pause_after(error).await,
        }
    }
}

async fn renew(leases: &Api, name: &str, node: &VirtualNode) -> Result<()> {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid});
    let time = format!("{:.6}", jiff::Timestamp::now());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": time},
    });
    leases.apply(name, &lease).await
}
