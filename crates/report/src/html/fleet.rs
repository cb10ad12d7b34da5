//! Every node, with the pods that it ends with, or for one that goes with those that it has now.

use std::collections::{BTreeMap, HashMap, HashSet};

use plimsoll_api::advice::Advice;
use plimsoll_engine::model::{
    CPU, INSTANCE_TYPE_LABEL, Ids, Input, Name, OfferingRef, Pod, PodId, Price, Resources, Role, ZONE_LABEL,
};
use plimsoll_engine::plan::{Plan, Target};

use crate::daemon_load::daemon_load;

/// As many namespaces as colours can be told apart. The others share one.
pub(super) const COLOURS: usize = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Goes { step: u32 },
    Bought { step: u32 },
    Awaited,
    Stays,
}

impl Action {
    /// Nodes that no step touches come last.
    fn step(self) -> u32 {
        match self {
            Self::Goes { step } | Self::Bought { step } => step,
            Self::Awaited | Self::Stays => u32::MAX,
        }
    }
}

pub(super) struct NodeView<'a> {
    pub name: &'a str,
    pub instance_type: &'a str,
    pub zone: &'a str,
    pub price: Price,
    pub action: Action,
    /// Why it goes or stays.
    pub reason: &'a str,
    pub allocatable: &'a Resources,
    /// Each with whether the plan brings it here.
    pub pods: Vec<(&'a Pod, bool)>,
    /// What DaemonSets will request on a node that is not there yet. They are not among its `pods`.
    pub daemons: Resources,
}

pub(super) struct Fleet<'a> {
    /// Nodes of no pool are under the empty name.
    pub pools: BTreeMap<&'a str, Vec<NodeView<'a>>>,
    /// Those that request the most CPU, the largest first.
    pub namespaces: Vec<&'a Name>,
    pub pod_count: usize,
}

impl<'a> Fleet<'a> {
    pub fn new(input: &'a Input, plan: &'a Plan, advice: &'a Advice) -> Self {
        let mut hosts = hosts(input, plan, advice);
        let (nodes, pods) = (&input.cluster.nodes, &input.cluster.pods);
        let positions: HashMap<&Name, usize> = nodes.iter().map(|node| &node.name).zip(0..).collect();
        let preempted: HashSet<&PodId> = plan.preempted.iter().collect();
        for (_, pod) in pods.iter_enumerated().filter(|(id, _)| !preempted.contains(id)) {
            if let Some(&home) = pod.node.as_ref().and_then(|name| positions.get(name)) {
                hosts[home].1.pods.push((pod, false));
            }
        }
        for assignment in plan.all_assignments() {
            let position = match assignment.node {
                Target::Existing(node) => node.index(),
                Target::New(node) => nodes.len() + node,
                Target::Awaited(node) => nodes.len() + plan.new_nodes.len() + node,
            };
            hosts[position].1.pods.push((&pods[assignment.pod], true));
        }
        let mut pools: BTreeMap<_, Vec<NodeView<'_>>> = BTreeMap::new();
        hosts.into_iter().for_each(|(pool, host)| pools.entry(pool).or_default().push(host));
        pools.values_mut().for_each(|hosts| {
            hosts.sort_by_key(|host| (host.action.step(), host.action, std::cmp::Reverse(host.price.hourly)))
        });

        let mut cpu: BTreeMap<&Name, i64> = BTreeMap::new();
        for pod in pods.iter().filter(|pod| pod.role == Role::Workload) {
            let sum = cpu.entry(&pod.namespace).or_default();
            *sum = sum.saturating_add(pod.requests.get(CPU));
        }
        let mut namespaces = Vec::from_iter(cpu.keys().copied());
        namespaces.sort_by_key(|name| std::cmp::Reverse(cpu[name]));
        Self { pools, namespaces, pod_count: pods.len() }
    }
}

/// Existing, then new, then awaited nodes, each with its pool and with no pods yet.
fn hosts<'a>(input: &'a Input, plan: &'a Plan, advice: &'a Advice) -> Vec<(&'a str, NodeView<'a>)> {
    let removed = advice
        .spec
        .scale_in_plan
        .items
        .iter()
        .map(|item| (&*item.node_name, (Action::Goes { step: item.step }, &*item.reason)));
    let fates: HashMap<_, _> = removed
        .chain(advice.status.kept.iter().map(|kept| (&*kept.node_name, (Action::Stays, &*kept.message))))
        .collect();
    let existing = input.cluster.nodes.iter().map(|node| {
        let (action, reason) = fates.get(&*node.name).copied().unwrap_or((Action::Stays, ""));
        let [instance_type, zone] =
            [INSTANCE_TYPE_LABEL, ZONE_LABEL].map(|key| node.labels.get(key).map_or("", |value| &**value));
        let (price, allocatable) = (node.price, &node.allocatable);
        let host = NodeView {
            name: &node.name,
            instance_type,
            zone,
            price,
            action,
            reason,
            allocatable,
            pods: Vec::new(),
            daemons: Resources::default(),
        };
        (node.pool.map_or("", |pool| &*input.constraint.pools[pool].name), host)
    });
    let loads = daemon_load(input, plan);
    let planned = |name: &'a str, at: OfferingRef, action| {
        let daemons = loads[&at].clone();
        let pool = &input.constraint.pools[at.pool];
        let template = &pool.templates[at.template];
        let (instance_type, zone, allocatable) =
            (&*template.instance_type, &*pool.zones[at.zone], &template.allocatable);
        let price = template.prices[at.zone].unwrap_or_default();
        (
            &*pool.name,
            NodeView { name, instance_type, zone, price, action, reason: "", allocatable, pods: Vec::new(), daemons },
        )
    };
    let bought =
        plan.new_nodes.iter().map(|node| planned(&node.name, node.offering, Action::Bought { step: node.step }));
    let awaited = plan.awaited_nodes.iter().map(|node| planned(&node.name, node.offering, Action::Awaited));
    existing.chain(bought).chain(awaited).collect()
}
