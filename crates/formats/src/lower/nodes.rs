//! Existing nodes, and the pool, template and price of each.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::{CPU, Constraint, MEMORY, Node, POOL_LABEL, Pool, Price, Template, is_gpu};

use super::interner::Interner;
use super::node_labels::{self, POOL_LABELS, TEMPLATE_LABELS};
use super::pricing::Pricing;
use crate::kind::Kind;
use crate::prices::Query;
use crate::quantity::Quantity;
use crate::text::{count, some_of};
use crate::wire::constraint::{CapacityType, ConstraintSpec};
use crate::wire::meta::{DatedCondition, ResourceList};
use crate::wire::node::{self as wire, Taint};
use crate::wire::{StringMap, Text};
use crate::{Error, Notice, Objects, Result};

/// A kubelet reports its first conditions as it registers, by a clock of its own.
const FIRST_REPORT: Duration = Duration::from_secs(15);

/// A node as the input has it.
#[derive(Debug, Clone)]
pub struct SeenNode {
    pub name: Text,
    pub node: wire::Node,
    /// The pool that lists it by name.
    pub listed_in: Option<Text>,
}

impl SeenNode {
    pub fn labels(&self) -> &StringMap {
        &self.node.metadata.labels
    }

    /// The names that its pool may go by. Our own label overrules the vendors'.
    pub fn pool_names(&self) -> impl Iterator<Item = &Text> {
        let labelled = POOL_LABELS.iter().filter_map(|key| self.labels().get(*key));
        let most = if self.labels().contains_key(POOL_LABEL) { 1 } else { usize::MAX };
        self.listed_in.iter().chain(labelled.chain(&self.node.metadata.annotations.machine_owner).take(most))
    }

    /// Whether it stands for Fargate or a virtual kubelet, which bill by the pod.
    pub fn is_virtual(&self) -> bool {
        self.has_label("type", "virtual-kubelet")
            || self.has_label("eks.amazonaws.com/compute-type", "fargate")
            || self.node.spec.taints.iter().any(|taint| taint.key == "virtual-kubelet.io/provider")
    }

    /// Whether it is in a system pool of AKS. Karpenter's surge nodes have the same mode, but may all go.
    fn is_in_system_pool(&self) -> bool {
        self.labels().get("kubernetes.azure.com/mode").is_some_and(|mode| mode.eq_ignore_ascii_case("system"))
            && !self.labels().contains_key("karpenter.sh/nodepool")
    }

    fn has_label(&self, key: &str, value: &str) -> bool {
        self.labels().get(key).is_some_and(|own| own == value)
    }

    /// Capacity less allocatable.
    pub fn reserved(&self) -> ResourceList {
        let wire::NodeStatus { capacity, allocatable, .. } = &self.node.status;
        let taken = |(resource, all): (_, Quantity)| Some((resource, all.checked_sub(allocatable.get(resource)?)?));
        capacity.iter().filter_map(taken).filter(|(_, quantity)| !quantity.is_zero()).collect()
    }

    pub fn is_ready(&self) -> bool {
        // A real node has an age, and one that has reported nothing yet is starting. A sketch of one has neither.
        self.readiness().map_or(self.node.metadata.creation_timestamp.is_none(), DatedCondition::is_true)
    }

    fn was_never_ready(&self) -> bool {
        let since = self.readiness().and_then(|condition| condition.last_transition_time);
        let times = since.zip(self.node.metadata.creation_timestamp);
        !self.is_ready() && times.is_some_and(|(since, created)| since.0 <= created.0 + FIRST_REPORT)
    }

    fn readiness(&self) -> Option<&DatedCondition> {
        self.node.status.conditions.iter().find(|condition| condition.r#type == "Ready")
    }
}

pub fn read(objects: &Objects) -> Result<Vec<SeenNode>> {
    let mut nodes = Vec::new();
    for (object, mut node) in objects.parse_all::<wire::Node>(Kind::Node)? {
        if object.name.is_empty() {
            return Err(object.blame(Error::new("metadata.name is required")));
        }
        let status = &mut node.status;
        if status.allocatable.is_empty() {
            status.allocatable = status.capacity.clone();
        }
        status.capacity.fill_from(&status.allocatable);
        nodes.push(SeenNode { name: object.name.clone(), node, listed_in: None });
    }
    Ok(nodes)
}

/// Tells nodes, which are sorted by name, of the pools that list them.
pub fn enlist(nodes: &mut [SeenNode], spec: &ConstraintSpec) {
    for pool in &spec.node_pools {
        for name in &pool.node_names {
            if let Ok(position) = nodes.binary_search_by(|node| node.name.cmp(name)) {
                nodes[position].listed_in.get_or_insert_with(|| pool.name.clone());
            }
        }
    }
}

/// AKS does not let a system pool go below one node, whatever a constraint says.
pub fn keep_system_pools(nodes: &[SeenNode], spec: &mut ConstraintSpec) {
    for node in nodes.iter().filter(|node| node.is_in_system_pool()) {
        if let Some(at) = node.pool_names().find_map(|name| spec.node_pools.iter().position(|it| it.name == *name)) {
            spec.node_pools[at].min_nodes = spec.node_pools[at].min_nodes.max(1);
        }
    }
}

pub fn lower(
    seen: &[SeenNode],
    constraint: &Constraint,
    pricing: &mut Pricing<'_>,
    notices: &mut Vec<Notice>,
) -> Vec<Node> {
    let positions: BTreeMap<&str, usize> =
        constraint.pools.iter().zip(0..).map(|(pool, at)| (&*pool.name, at)).collect();
    let mut interner = Interner::default();
    let lower_node = |seen: &SeenNode| {
        let (labels, wire::Node { metadata, spec, status }) = (seen.labels(), &seen.node);
        let is_virtual = seen.is_virtual();
        let pool_at = seen.pool_names().find_map(|name| positions.get(&**name).copied()).filter(|_| !is_virtual);
        let pool = pool_at.map(|at| &constraint.pools[at]);
        let template_at = pool.and_then(|pool| template_of(seen, pool));
        let template = pool.zip(template_at).map(|(pool, at)| &pool.templates[at]);
        let of_template = template.map(|template| CapacityType::from(template.capacity_type));
        let capacity_type = node_labels::capacity_type(labels).or(of_template).unwrap_or_default();

        let capacity = interner.resources(status.capacity.clone());
        let query = Query {
            instance_type: template.map_or(node_labels::instance_type(labels), |template| &template.instance_type),
            region: match node_labels::region(labels) {
                "" => pool.map_or("", |pool| &pool.region),
                region => region,
            },
            zone: node_labels::zone(labels),
            capacity_type,
            os: node_labels::os(labels),
        };
        Node {
            name: (*seen.name).into(),
            labels: labels.iter().map(|(key, value)| (interner.name(key), interner.name(value))).collect(),
            taints: spec.taints.iter().map(Taint::lower).collect(),
            unschedulable: spec.unschedulable,
            allocatable: interner.resources(status.allocatable.clone()),
            ready: seen.is_ready(),
            was_never_ready: seen.was_never_ready(),
            deleting: metadata.deletion_timestamp.is_some(),
            created: metadata.creation_timestamp.map(|time| time.0),
            protection: super::scale_in::eviction::of_node(&metadata.annotations),
            pool: pool_at,
            template: template_at,
            capacity_type: capacity_type.lower(),
            // The size of a virtual node is a placeholder, so no price follows from it.
            price: if is_virtual {
                Price::default()
            } else {
                pricing.of_node(query, template.map_or(&capacity, |template| &template.capacity))
            },
            is_virtual,
            capacity,
            ..Node::default()
        }
    };
    let nodes: Vec<Node> = seen.iter().map(lower_node).collect();

    let strays: Vec<_> =
        nodes.iter().filter(|node| node.pool.is_none() && node.labels.get(POOL_LABEL).is_some()).collect();
    if !strays.is_empty() {
        let names: Vec<_> = strays.iter().map(|node| &node.name).collect();
        let message = format!(
            "the label {POOL_LABEL} names no pool of the constraint on {} ({}); such nodes take pods and are never removed",
            count(names.len(), "node"),
            some_of(&names, 3)
        );
        notices.push(Notice::new("UnknownPool", message).about(names));
    }
    nodes
}

/// Of the templates of the node's instance type, the one that agrees with it most.
fn template_of(seen: &SeenNode, pool: &Pool) -> Option<usize> {
    let labels = seen.labels();
    let (instance_type, named) = (node_labels::instance_type(labels), node_labels::first_of(labels, &TEMPLATE_LABELS));
    let capacity_type = node_labels::capacity_type(labels).map(CapacityType::lower);
    let has_size_of = |template: &Template| {
        let own = |resource| seen.node.status.capacity.get(resource).unwrap_or_default().amount(resource);
        // The kernel keeps a few percent of a machine's memory, and not always the same amount.
        let is_near = own(MEMORY).abs_diff(template.capacity.get(MEMORY)) <= own(MEMORY).unsigned_abs() / 10;
        own(CPU) == template.capacity.get(CPU) && is_near
    };
    let gpus = seen.node.status.capacity.iter().filter(|(name, _)| is_gpu(name)).map(|(_, gpus)| gpus.whole());
    let gpus = gpus.max().unwrap_or(0);
    let is_candidate = |template: &Template| match instance_type {
        "" => *template.name == *named || has_size_of(template),
        _ => *template.instance_type == *instance_type,
    };
    let disagreement = |template: &Template| {
        let has = |key: &str, value: &str| labels.get(key).is_some_and(|own| own == value);
        let shared = template.labels.iter().filter(|(key, value)| has(key, value)).count();
        (
            *template.name != *named,
            capacity_type.is_some_and(|own| own != template.capacity_type),
            template.labels.iter().count() - shared,
            std::cmp::Reverse(shared),
            !has_size_of(template),
            template
                .capacity
                .iter()
                .filter(|(name, _)| is_gpu(name))
                .map(|(_, gpus)| gpus)
                .max()
                .unwrap_or(0)
                .abs_diff(gpus),
            *template.architecture != *node_labels::architecture(labels),
            template.capacity_type,
        )
    };
    let candidates = pool.templates.iter().enumerate().filter(|(_, template)| is_candidate(template));
    candidates.min_by_key(|(_, template)| disagreement(template)).map(|(position, _)| position)
}
