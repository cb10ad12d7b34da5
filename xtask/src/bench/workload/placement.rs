//! A fleet as months of growth leave it: machines of mixed types, with pods scattered over them within their rules.

use rand::Rng;

use super::machines::{Machine, Size, ZONES};
use super::objects::DAEMONS;
use super::services::{Rule, Service};

/// How many of a zone's newest nodes a pod may go to. The older ones have filled up.
const OPEN_NODES: usize = 12;
/// The cores of the machines that such a fleet is made of.
const USUAL_CORES: std::ops::RangeInclusive<u32> = 8..=32;

#[derive(Debug)]
pub struct Node<'a> {
    pub machine: &'a Machine,
    pub zone: usize,
    /// The share of it that pods may take.
    fill: f64,
    used: Size,
    pods: u32,
}

impl Node<'_> {
    fn takes(&self, need: Size, fill: f64) -> bool {
        let fits = |at: usize| f64::from(self.used[at] + need[at]) <= fill * f64::from(self.machine.room()[at]);
        fits(0) && fits(1) && self.pods < self.machine.pods()
    }

    fn add(&mut self, need: Size) {
        (self.used, self.pods) = ([self.used[0] + need[0], self.used[1] + need[1]], self.pods + 1);
    }
}

#[derive(Debug)]
pub struct Fleet<'a> {
    pub nodes: Vec<Node<'a>>,
    /// By service and replica, the position of the pod's node.
    pub hosts: Vec<Vec<usize>>,
}

pub fn place<'a>(services: &[Service], machines: &'a [Machine], fill: f64, random: &mut impl Rng) -> Fleet<'a> {
    let mut fleet = Fleet { nodes: Vec::new(), hosts: Vec::new() };
    let mut by_zone: [Vec<usize>; ZONES.len()] = Default::default();
    for service in services {
        let (need, first_zone, mut hosts) = (service.need(), random.random_range(0..ZONES.len()), Vec::new());
        for replica in 0..service.replicas {
            let zone = match service.rule {
                Rule::SpreadOverZones | Rule::PreferZones => (first_zone + replica) % ZONES.len(),
                _ => random.random_range(0..ZONES.len()),
            };
            let shares_nodes = !matches!(service.rule, Rule::OnePerNode | Rule::PreferNodes);
            let is_free = |at: &usize| {
                let node = &fleet.nodes[*at];
                node.takes(need, node.fill) && (shares_nodes || !hosts.contains(at))
            };
            let open: Vec<usize> = by_zone[zone].iter().rev().take(OPEN_NODES).copied().filter(is_free).collect();
            let host = if open.is_empty() {
                by_zone[zone].push(fleet.nodes.len());
                fleet.nodes.push(new_node(machines, zone, need, fill, random));
                fleet.nodes.len() - 1
            } else {
                open[random.random_range(0..open.len())]
            };
            fleet.nodes[host].add(need);
            hosts.push(host);
        }
        fleet.hosts.push(hosts);
    }
    fleet
}

fn new_node<'a>(machines: &'a [Machine], zone: usize, need: Size, fill: f64, random: &mut impl Rng) -> Node<'a> {
    // A node is full once either resource is, so it must be allowed more than the mean.
    let fill = fill * random.random_range(0.6..1.8);
    let empty = |machine| {
        let mut node = Node { machine, zone, fill, used: [0; 2], pods: 0 };
        DAEMONS.iter().for_each(|(_, requests)| node.add(*requests));
        node
    };
    let usual = machines.iter().filter(|machine| USUAL_CORES.contains(&machine.cores));
    let mut suitable: Vec<Node> = usual.map(empty).filter(|node| node.takes(need, 1.0)).collect();
    suitable.swap_remove(random.random_range(0..suitable.len()))
}
