//! Made-up clusters for the load benchmark, written as the three files that the other benchmarks use.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::Result;

const ZONES: [&str; 3] = ["a", "b", "c"];
/// Each with its GiB and its price, for one core.
const FAMILIES: [(&str, usize, f64); 3] = [("c", 2, 0.043), ("m", 4, 0.048), ("r", 8, 0.063)];
const CORES: [usize; 6] = [2, 4, 8, 16, 32, 48];
const REPLICAS: usize = 10;

/// A number below `limit` that looks random, and is the same for the same `key`.
pub fn scatter(key: usize, limit: usize) -> usize {
    let mixed = (key as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as usize % limit
}

/// Each node runs ten more pods, and is about half empty.
pub fn write(folder: &Path, seed: usize, pending: usize, nodes: usize) -> Result<()> {
    let types =
        || FAMILIES.iter().flat_map(|family| CORES.map(|cores| (format!("{}{cores}", family.0), cores, family)));
    let prices = types().map(|(name, cores, (_, gib, price))| {
        let hourly = price * cores as f64;
        json!({"instanceType": name, "region": "r", "hourlyPrice": hourly, "VCPU": cores, "memory": gib * cores})
    });
    let reserved = json!({"cpu": "100m", "memory": "1Gi"});
    let templates =
        Vec::from_iter(types().map(|(name, ..)| json!({"instanceType": name, "kubeReservedCapacity": reserved})));
    let pool = json!({"name": "general", "region": "r", "availabilityZones": ZONES, "nodeTemplates": templates});
    let constraint =
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingConstraint", "spec": {"nodePools": [pool]}});
    let running = nodes * REPLICAS;
    let pods = (0..running + pending).map(|number| pod(seed, number, (number < running).then(|| number % nodes)));
    let cluster =
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..nodes).map(node).chain(pods))});

    fs::create_dir_all(folder)?;
    for (name, content) in [("cluster", cluster), ("constraint", constraint), ("prices", prices.collect())] {
        fs::write(folder.join(name).with_extension("json"), content.to_string())?;
    }
    Ok(())
}

fn node(number: usize) -> Value {
    let name = format!("node-{number}");
    let labels = json!({
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": "m32",
        "plimsoll.dev/pool": "general",
        "topology.kubernetes.io/region": "r",
        "topology.kubernetes.io/zone": ZONES[number % ZONES.len()],
    });
    let status = json!({"capacity": {"cpu": 32, "memory": "128Gi", "pods": 110}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

fn pod(seed: usize, number: usize, node: Option<usize>) -> Value {
    let set = number / REPLICAS;
    let draw = |trait_: usize, limit| scatter(seed * 1_000_003 + set * 3 + trait_, limit);
    let (app, cpu, memory) = (format!("app-{set}"), 100 * (1 + draw(0, 25)), 256 * (1 + draw(1, 32)));
    let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
    let mut spec = json!({"containers": [{"name": "app", "resources": {"requests": requests}}]});
    spec["nodeName"] = node.map(|node| format!("node-{node}")).into();
    if draw(2, 4) == 0 {
        spec["topologySpreadConstraints"] = json!([{
            "maxSkew": 1,
            "topologyKey": "topology.kubernetes.io/zone",
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": app}},
        }]);
    }
    let owners = json!([{"kind": "ReplicaSet", "name": app, "controller": true}]);
    let metadata = json!({"name": format!("{app}-{number}"), "labels": {"app": app}, "ownerReferences": owners});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}
