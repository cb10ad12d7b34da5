//! Services and a fleet, as the objects that an API server would list.

use serde_json::{Value, json};

use super::machines::{POOL, REGION, Size, ZONES, quantities};
use super::placement::{Fleet, Node};
use super::services::{Kind, Rule, Service};

pub const DAEMONS: [(&str, Size); 3] = [("kube-proxy", [100, 64]), ("network", [50, 64]), ("logs", [100, 192])];

const NAMESPACES: usize = 8;
const CREATED: &str = "2026-01-01T00:00:00Z";
const MEASURED: &str = "2026-01-02T00:00:00Z";
const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const REVISION: &str = "5d4f7c9b6";

/// With no fleet, every pod is pending.
pub fn cluster(services: &[Service], fleet: Option<&Fleet>) -> Vec<Value> {
    let nodes = fleet.map_or(&[][..], |fleet| &fleet.nodes);
    let namespaces = (0..NAMESPACES).map(namespace).chain(["kube-system".into()]);
    let mut items: Vec<Value> = namespaces.map(|name| object("v1", "Namespace", "", &name, json!({}))).collect();
    items.extend(nodes.iter().enumerate().map(node));
    for (name, requests) in DAEMONS {
        let mut template = template(name, requests);
        template["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        let set = controller("DaemonSet", "kube-system", name, &template, None);
        items.extend((0..nodes.len()).map(|host| pod(&set, &format!("{name}-{host}"), Some(host))));
        items.push(set);
    }
    for service in services {
        add_service(service, fleet, &mut items);
    }
    items
}

fn add_service(service: &Service, fleet: Option<&Fleet>, items: &mut Vec<Value>) {
    // Pairs are in one namespace, as affinity goes no further by default.
    let (name, namespace) = (Service::name(service.number), namespace(service.number / 2 % NAMESPACES));
    let (mut template, replicas) = (template(&name, service.requests), Some(service.replicas));
    add_rule(&mut template["spec"], service.rule, &name);
    let owner = match service.kind {
        Kind::Deployment => {
            let deployment = controller("Deployment", &namespace, &name, &template, replicas);
            template["metadata"]["labels"]["pod-template-hash"] = REVISION.into();
            let mut set = controller("ReplicaSet", &namespace, &format!("{name}-{REVISION}"), &template, replicas);
            set["metadata"]["ownerReferences"] = reference_to(&deployment);
            items.push(deployment);
            set
        }
        Kind::StatefulSet => controller("StatefulSet", &namespace, &name, &template, replicas),
        Kind::Job => {
            template["spec"]["restartPolicy"] = "Never".into();
            object("batch/v1", "Job", &namespace, &name, json!({"spec": {"template": template}}))
        }
    };
    for replica in 0..service.replicas {
        let host = fleet.map(|fleet| fleet.hosts[service.number][replica]);
        let pod_name = format!("{}-{replica}", owner["metadata"]["name"].as_str().unwrap_or(&name));
        let mut pod = pod(&owner, &pod_name, host);
        if let Some((fleet, host)) = fleet.zip(host).filter(|_| service.kind == Kind::StatefulSet) {
            let claim = format!("data-{pod_name}");
            pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
            items.extend(volume(&namespace, &claim, ZONES[fleet.nodes[host].zone]));
        }
        items.push(pod);
        items.extend(service.memory_in_use.map(|memory| metrics(&namespace, &pod_name, [service.requests[0], memory])));
    }
    items.extend(service.has_budget.then(|| budget(&namespace, &name, service.replicas)));
    items.push(owner);
}

fn namespace(number: usize) -> String {
    format!("team{number}")
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, mut content: Value) -> Value {
    (content["apiVersion"], content["kind"]) = (api_version.into(), kind.into());
    let metadata = &mut content["metadata"];
    (metadata["name"], metadata["creationTimestamp"]) = (name.into(), CREATED.into());
    metadata["uid"] = format!("{kind}-{namespace}-{name}").into();
    if !namespace.is_empty() {
        metadata["namespace"] = namespace.into();
    }
    content
}

fn ready() -> Value {
    json!([{"type": "Ready", "status": "True", "lastTransitionTime": CREATED}])
}

fn node((number, Node { machine, zone, .. }): (usize, &Node)) -> Value {
    let name = format!("node-{number}");
    let labels = json!({
        HOST: name,
        ZONE: ZONES[*zone],
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": machine.name,
        "plimsoll.dev/pool": POOL,
        "topology.kubernetes.io/region": REGION,
    });
    let mut allocatable = quantities(machine.room());
    allocatable["pods"] = machine.pods().to_string().into();
    let status = json!({"capacity": machine.capacity(), "allocatable": allocatable, "conditions": ready()});
    object("v1", "Node", "", &name, json!({"metadata": {"labels": labels}, "spec": {}, "status": status}))
}

fn template(name: &str, requests: Size) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"requests": quantities(requests)}});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

fn add_rule(spec: &mut Value, rule: Rule, name: &str) {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let term = |name: &str, key: &str| json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}});
    match rule {
        Rule::None => {}
        Rule::SpreadOverZones | Rule::PreferZones => {
            let mut spread = term(name, ZONE);
            let otherwise = if rule == Rule::PreferZones { "ScheduleAnyway" } else { "DoNotSchedule" };
            (spread["maxSkew"], spread["whenUnsatisfiable"]) = (1.into(), otherwise.into());
            spec["topologySpreadConstraints"] = json!([spread]);
        }
        Rule::OnePerNode => spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([term(name, HOST)]),
        Rule::PreferNodes => {
            spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"weight": 100, "podAffinityTerm": term(name, HOST)}]);
        }
        Rule::Beside(partner) => {
            add_rule(spec, Rule::OnePerNode, name);
            spec["affinity"]["podAffinity"][REQUIRED] = json!([term(&Service::name(partner), HOST)]);
        }
    }
}

fn controller(kind: &str, namespace: &str, name: &str, template: &Value, replicas: Option<usize>) -> Value {
    let mut spec = json!({"selector": {"matchLabels": template["metadata"]["labels"]}, "template": template});
    replicas.into_iter().for_each(|replicas| spec["replicas"] = replicas.into());
    object("apps/v1", kind, namespace, name, json!({"spec": spec}))
}

fn reference_to(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

fn pod(owner: &Value, name: &str, host: Option<usize>) -> Value {
    let mut pod = owner["spec"]["template"].clone();
    pod["metadata"]["ownerReferences"] = reference_to(owner);
    pod["status"] = json!({"phase": "Pending"});
    if let Some(host) = host {
        pod["spec"]["nodeName"] = format!("node-{host}").into();
        pod["status"] = json!({"phase": "Running", "startTime": CREATED, "conditions": ready()});
    }
    object("v1", "Pod", owner["metadata"]["namespace"].as_str().unwrap_or(""), name, pod)
}

/// A bound claim and its volume.
fn volume(namespace: &str, claim: &str, zone: &str) -> [Value; 2] {
    let (name, modes, size) = (format!("{namespace}-{claim}"), ["ReadWriteOnce"], json!({"storage": "20Gi"}));
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
    let volume = json!({
        "accessModes": modes,
        "capacity": size,
        "claimRef": {"namespace": namespace, "name": claim},
        "csi": {"driver": "disks.example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let bound = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
        "status": {"phase": "Bound"},
    });
    [
        object("v1", "PersistentVolume", "", &name, json!({"spec": volume, "status": {"phase": "Bound"}})),
        object("v1", "PersistentVolumeClaim", namespace, claim, bound),
    ]
}

fn metrics(namespace: &str, name: &str, usage: Size) -> Value {
    json!({
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"namespace": namespace, "name": name},
        "timestamp": MEASURED,
        "containers": [{"name": "main", "usage": quantities(usage)}],
    })
}

/// A quarter of the replicas may be down.
fn budget(namespace: &str, name: &str, replicas: usize) -> Value {
    let allowed = replicas.div_ceil(4);
    let status = json!({
        "disruptionsAllowed": allowed,
        "currentHealthy": replicas,
        "desiredHealthy": replicas - allowed,
        "expectedPods": replicas,
    });
    let spec = json!({"maxUnavailable": allowed, "selector": {"matchLabels": {"app": name}}});
    object("policy/v1", "PodDisruptionBudget", namespace, name, json!({"spec": spec, "status": status}))
}
