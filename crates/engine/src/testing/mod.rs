//! Builders for hand-written tests, and seeded random inputs for property tests.

mod claims;
mod random;
mod running;

use std::sync::Arc;

pub use claims::*;
pub use random::{Dice, Size, random_input, sized_input};
pub use running::*;

use crate::model::*;

pub const NOW: Timestamp = Timestamp(1_800_000_000);
pub const GPU: &str = "nvidia.com/gpu";
pub const GIB: i64 = 1 << 30;

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

pub fn resources(amounts: &[(&str, i64)]) -> Resources {
    amounts.iter().copied().collect()
}

fn machine(millicores: i64, gibibytes: i64) -> Resources {
    resources(&[(CPU, millicores), (MEMORY, gibibytes * GIB), (PODS, 110)])
}

/// A pending pod of the namespace `default`, labelled `app` with its name up to the first dash.
pub fn pod(name: &str, millicores: i64, gibibytes: i64) -> Pod {
    Pod {
        namespace: "default".into(),
        name: name.into(),
        labels: labels(&[("app", name.split('-').next().unwrap_or(name))]),
        requests: resources(&[(CPU, millicores), (MEMORY, gibibytes * GIB)]),
        ..Pod::default()
    }
}

/// So many copies of a pod, numbered.
pub fn replicas(pod: &Pod, count: usize) -> Vec<Pod> {
    (0..count).map(|number| Pod { name: format!("{}-{number}", pod.name).into(), ..pod.clone() }).collect()
}

impl Pod {
    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut PodRules)) -> Self {
        change(Arc::make_mut(&mut self.rules));
        self
    }
}

/// A Ready node of no pool.
pub fn node(name: &str, zone: &str, millicores: i64, gibibytes: i64) -> Node {
    Node {
        name: name.into(),
        labels: labels(&[(HOSTNAME_LABEL, name), (ZONE_LABEL, zone)]),
        capacity: machine(millicores, gibibytes),
        allocatable: machine(millicores, gibibytes),
        ready: true,
        ..Node::default()
    }
}

/// [`pool`] repeats the price for each of its zones.
pub fn template(name: &str, millicores: i64, gibibytes: i64, hourly: f64) -> Template {
    Template {
        name: name.into(),
        instance_type: name.into(),
        architecture: "amd64".into(),
        capacity: machine(millicores, gibibytes),
        allocatable: machine(millicores, gibibytes),
        prices: vec![Some(Price { hourly: Money::from_units(hourly), estimated: false })],
        ..Template::default()
    }
}

pub fn pool(name: &str, zones: &[&str], mut templates: Vec<Template>) -> Pool {
    templates.iter_mut().for_each(|template| template.prices.resize(zones.len(), template.prices[0]));
    let zones = zones.iter().map(|&zone| zone.into()).collect();
    Pool { name: name.into(), region: "north".into(), zones, templates, ..Pool::default() }
}

pub fn input(pools: Vec<Pool>, nodes: Vec<Node>, pods: Vec<Pod>) -> Input {
    let namespaces = pods.iter().map(|pod| (pod.namespace.clone(), Labels::default())).collect();
    Input {
        cluster: Cluster { nodes, pods, namespaces, ..Cluster::default() },
        constraint: Constraint { pools, ..Constraint::default() },
        now: NOW,
        ..Input::default()
    }
}

pub fn selector(key: &str, value: &str) -> Selector {
    Selector(vec![Requirement::equals(key, value)])
}

/// Selects an app of the namespace `default`.
pub fn term(app: &str, topology_key: &str) -> PodTerm {
    let namespaces = vec!["default".into()];
    PodTerm { selector: selector("app", app), namespaces, namespace_selector: None, topology_key: topology_key.into() }
}

pub fn spread(app: &str, topology_key: &str, max_skew: u32) -> Spread {
    Spread {
        topology_key: topology_key.into(),
        max_skew,
        min_domains: 1,
        selector: selector("app", app),
        honours_node_affinity: true,
        honours_taints: false,
    }
}

pub fn taint(key: &str) -> Taint {
    Taint { key: key.into(), value: "".into(), effect: TaintEffect::NoSchedule }
}

pub fn toleration(key: &str) -> Toleration {
    Toleration { key: Some(key.into()), ..Toleration::default() }
}

pub fn host_port(port: u16) -> HostPort {
    HostPort { port, protocol: Protocol::Tcp, address: None }
}

/// The affinity that the DaemonSet controller gives a pod.
pub fn pinned_to(node: &str) -> NodeSelector {
    NodeSelector(vec![NodeTerm { name: vec![Operator::In(vec![node.into()])], ..NodeTerm::default() }])
}
