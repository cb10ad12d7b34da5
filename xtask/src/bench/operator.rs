//! The operator on a real control plane: what the cluster costs once it has settled, and how fast advice comes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use plimsoll_testbed::{Binaries, Client, ControlPlane, Process, chart, wait_for};
use serde_json::{Value, json};

use super::rig::read;
use super::start_up;
use crate::Result;

const NAMESPACE: &str = "default";
const ADVICE: &str = "/apis/plimsoll.dev/v1alpha1/namespaces/default/scalingadvices/plimsoll";
const PATIENCE: Duration = Duration::from_mins(20);
const WRITERS: usize = 8;
/// How many new pods are timed.
const PROBES: usize = 9;
/// Of the large cluster.
const NODES: usize = 2000;
const PODS: usize = 50_000;

/// Scales with the virtual provider until every pod of the workload is bound, and gives `hourlyAfter`.
pub fn settle(binary: &Path, folder: &Path, steering: bool) -> Result<Value> {
    let mut plane = ControlPlane::start(Binaries::find()?, &start_up::API_FLAGS)?;
    let kubeconfig = chart::install(&plane, NAMESPACE, &["provider=virtual", &format!("steering={steering}")])?;
    start_up::taint_new_nodes(plane.client())?;
    let mut constraint = read(folder, "constraint")?;
    let keys = [start_up::TAINT].into_iter().chain(steering.then_some("plimsoll.dev/starting"));
    constraint["spec"]["nodePools"][0]["startupTaints"] =
        keys.map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
    plane.client().create(&constraint)?;
    load(plane.client(), &objects(folder)?)?;
    plane.start_scheduler(json!({}))?;
    plane.start_controllers(&["daemonset-controller"])?;

    let flags: &[&str] = if steering { &["--provider=virtual", "--steering"] } else { &["--provider=virtual"] };
    let mut operator = start(binary, folder, &kubeconfig, flags)?;
    let client = plane.client();
    wait_for("every pod to be bound and every order to have come", PATIENCE, || {
        operator.check()?;
        start_up::open_started_nodes(client)?;
        let status = client.get("/api/v1/namespaces/default/configmaps/plimsoll-status").unwrap_or_default();
        let is_calm = status["data"]["status"].as_str().is_some_and(|text| !text.contains("InProgress"));
        Ok((is_calm && client.list("/api/v1/pods?fieldSelector=spec.nodeName%3D&limit=1")?.is_empty()).then_some(()))
    })?;

    let prices = read(folder, "prices")?;
    let price = |node: &Value| {
        let instance_type = &node["metadata"]["labels"]["node.kubernetes.io/instance-type"];
        prices.as_array()?.iter().find(|row| row["instanceType"] == *instance_type)?["hourlyPrice"].as_f64()
    };
    let hourly: Option<f64> = client.list("/api/v1/nodes")?.iter().map(price).sum();
    Ok(json!({"hourlyAfter": hourly.ok_or("a node has no price")?}))
}

/// Advises on a large cluster. Gives the median `seconds` from a new pod to its advice, and `peakMiB`.
///
/// Batches close at once, so the time includes the watch, and the writing of the advice.
pub fn respond(binary: &Path, folder: &Path) -> Result<Value> {
    let plane = ControlPlane::start(Binaries::find()?, &[])?;
    let (client, kubeconfig) = (plane.client(), chart::install(&plane, NAMESPACE, &[])?);
    let mut constraint = read(folder, "constraint")?;
    constraint["spec"]["controlPolicy"] = json!({"batchIdle": "0s"});
    // No node that is there has this label, so each new pod needs a new one.
    constraint["spec"]["nodePools"][0]["labels"] = json!({"probe": "true"});
    client.create(&constraint)?;
    load(client, &cut_to_size(objects(folder)?)?)?;

    let mut operator = start(binary, folder, &kubeconfig, &[])?;
    let mut until = |what: &str, holds: &dyn Fn(&Value) -> bool| {
        let began = Instant::now();
        while !holds(&client.get(ADVICE).unwrap_or_default()) {
            operator.check()?;
            if began.elapsed() > PATIENCE {
                return Result::Err(format!("waited {PATIENCE:?} for {what}").into());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    };
    // The first advice looks for nodes to remove, which takes the most memory.
    until("the first advice", &|advice| advice["status"]["summary"]["runningPods"] == PODS)?;
    let mut seconds = Vec::new();
    for number in 1..=PROBES {
        let container = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}});
        let spec = json!({"containers": [container], "nodeSelector": {"probe": "true"}});
        let began = Instant::now();
        client.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("probe-{number}")}, "spec": spec}),
        )?;
        until("advice for a new pod", &|advice| advice["status"]["summary"]["onNewNodes"] == number)?;
        seconds.push(began.elapsed().as_secs_f64());
        std::thread::sleep(Duration::from_secs(1));
    }
    seconds.sort_by(f64::total_cmp);
    Ok(json!({"seconds": seconds[PROBES / 2], "peakMiB": peak_mib(&operator)?}))
}

fn start(binary: &Path, folder: &Path, kubeconfig: &Path, more: &[&str]) -> Result<Process> {
    let mut flags = vec!["operator".into(), "--listen=127.0.0.1:0".into(), format!("--namespace={NAMESPACE}")];
    flags.extend([
        format!("--kubeconfig={}", kubeconfig.display()),
        format!("--prices={}/prices.json", folder.display()),
    ]);
    flags.extend(more.iter().map(ToString::to_string));
    Process::start_logging(binary, &flags, folder.join("operator.log"))
}

fn peak_mib(process: &Process) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    Ok(kib.ok_or("the system does not tell a process's peak memory")? / 1024.0)
}

fn objects(folder: &Path) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(read(folder, "cluster")?["items"].take())?)
}

/// The first nodes, and the first of the pods on those.
fn cut_to_size(objects: Vec<Value>) -> Result<Vec<Value>> {
    let (nodes, rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object["kind"] == "Node");
    let (mut pods, mut kept): (Vec<_>, Vec<_>) = rest.into_iter().partition(|object| object["kind"] == "Pod");
    let nodes = nodes.get(..NODES).ok_or("the workload has too few nodes")?;
    let names: BTreeSet<_> = nodes.iter().filter_map(|node| node["metadata"]["name"].as_str()).collect();
    pods.retain(|pod| pod["spec"]["nodeName"].as_str().is_some_and(|node| names.contains(node)));
    kept.extend_from_slice(nodes);
    kept.extend_from_slice(pods.get(..PODS).ok_or("the workload has too few pods")?);
    Ok(kept)
}

fn load(client: &Client, objects: &[Value]) -> Result<()> {
    let namespaces: BTreeSet<_> =
        objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str()).collect();
    for name in namespaces.into_iter().filter(|name| !["default", "kube-system"].contains(name)) {
        client.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))?;
    }
    let create = |object: &Value| match object["status"]["phase"].as_str() {
        Some("Pending") => client.create(object).map(drop),
        _ => client.create_with_status(object).map(drop),
    };
    std::thread::scope(|scope| {
        let share = |writer| scope.spawn(move || objects.iter().skip(writer).step_by(WRITERS).try_for_each(create));
        let writers: Vec<_> = (0..WRITERS).map(share).collect();
        writers.into_iter().try_for_each(|writer| writer.join().map_err(|_| "a writer has panicked")?)
    })
}
