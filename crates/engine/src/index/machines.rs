//! The nodes that there are and the nodes that could be bought, in one table.

use std::collections::HashMap;

use super::classes::{Class, Classifier};
use super::profiles::Compiled;
use super::{Amounts, ClassId, amounts};
use crate::lifecycle;
use crate::model::{HOSTNAME_LABEL, Input, Name, OfferingRef, Price};
use crate::rules::node::NodeRules;

#[derive(Debug)]
pub struct Machine {
    pub class: ClassId,
    pub allocatable: Amounts,
    /// Absent for a node of the cluster.
    pub offering: Option<Offering>,
    /// A node of the cluster that is counted as what it will become.
    pub starting: bool,
    /// The first node with the same hostname label, which is nearly always this one.
    pub(super) hostname: Option<usize>,
}

/// A template in a zone.
#[derive(Debug)]
pub struct Offering {
    pub place: OfferingRef,
    pub price: Price,
    /// What its DaemonSet pods leave; negative where they do not fit.
    pub room: Amounts,
}

pub(super) fn compile(
    input: &Input,
    dimensions: &[Name],
    pods: &Compiled,
    keys: &[Name],
) -> (Vec<Machine>, Vec<Class>) {
    let mut classifier = Classifier::new(keys);
    pods.node_rules.iter().for_each(|rules| classifier.heed_rules(rules));
    input.cluster.daemons.iter().for_each(|daemon| classifier.heed_rules(&NodeRules::of(&daemon.rules)));
    let preferred = pods.profiles.iter().flat_map(|profile| &profile.preferred_nodes);
    preferred.for_each(|preferred| classifier.heed_term(&preferred.term));

    let mut machines = nodes(input, dimensions, &mut classifier);
    machines.extend(offerings(input, dimensions, &mut classifier));
    let classes = classifier.finish(keys, &input.cluster);

    for machine in &mut machines {
        let Some(offering) = &mut machine.offering else { continue };
        for &daemon in &classes[machine.class].daemons {
            for (room, amount) in offering.room.iter_mut().zip(&pods.groups[pods.group_of[daemon]].requests) {
                *room = room.saturating_sub(*amount);
            }
        }
    }
    (machines, classes)
}

fn nodes(input: &Input, dimensions: &[Name], classifier: &mut Classifier) -> Vec<Machine> {
    let mut hostnames = HashMap::new();
    let compile = |(id, observed)| {
        let started = lifecycle::once_started(input, observed);
        let node = started.as_ref().unwrap_or(observed);
        let state = (node.unschedulable, node.ready && !node.deleting);
        Machine {
            class: classifier.classify(
                Some(&node.name),
                |key| node.labels.get(key).cloned(),
                node.taints.clone(),
                state,
            ),
            allocatable: amounts(dimensions, &node.allocatable),
            offering: None,
            starting: started.is_some(),
            hostname: node.labels.get(HOSTNAME_LABEL).map(|name| *hostnames.entry(name.clone()).or_insert(id)),
        }
    };
    input.cluster.nodes.iter().enumerate().map(compile).collect()
}

fn offerings(input: &Input, dimensions: &[Name], classifier: &mut Classifier) -> Vec<Machine> {
    let mut machines = Vec::new();
    for (pool_id, pool) in input.constraint.pools.iter().enumerate() {
        for (template_id, template) in pool.templates.iter().enumerate() {
            let allocatable = amounts(dimensions, &template.allocatable);
            for ((zone_id, zone), price) in pool.zones.iter().enumerate().zip(&template.prices) {
                let Some(price) = *price else { continue };
                let label = |key: &str| lifecycle::label_when_new(pool, template, zone, key);
                let place = OfferingRef { pool: pool_id, template: template_id, zone: zone_id };
                machines.push(Machine {
                    class: classifier.classify(None, label, pool.taints.clone(), (false, true)),
                    allocatable: allocatable.clone(),
                    offering: Some(Offering { place, price, room: allocatable.clone() }),
                    starting: false,
                    hostname: None,
                });
            }
        }
    }
    machines
}
