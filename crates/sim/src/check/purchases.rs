//! An order is a second purchase if machines are on their way, and it would place no pod that they would not.
//!
//! It is judged by what the loop was shown, since a stale view can show pods that have long had a node.

use std::collections::BTreeMap;

use plimsoll_control::{Action, Deed, InstanceState, Offering};
use plimsoll_engine::check::new_node;
use plimsoll_engine::model::{Cluster, Node, Pod, Timestamp, ZONE_LABEL};

use super::aftermath::headroom_pods;
use super::{Finding, Rule, is_serving, limits};
use crate::world::World;

/// How many orders of the pods are tried. One in which the purchase helps is enough to justify it.
const SHUFFLES: u64 = 32;

#[derive(Debug, Default)]
pub(super) struct Purchases {
    /// By instance type and zone, the last sign that it cannot be had. Its orders need not be counted on for a while.
    troubles: BTreeMap<Offering, Timestamp>,
    /// The orders of the last step that gave any, with the targets that they asked for.
    asked: BTreeMap<Offering, u32>,
}

fn kind_of(offering: &Offering) -> Offering {
    Offering { pool: "".into(), ..offering.clone() }
}

impl Purchases {
    pub fn judge(&mut self, world: &World, actions: &[Action]) -> Option<Finding> {
        let unmet = self.note_troubles(world);
        let mut bought = Vec::new();
        for action in actions {
            if let Deed::Resize { offering, from, to } = &action.deed {
                self.asked.extend((to > from).then(|| (offering.clone(), *to)));
                bought.extend(std::iter::repeat_n(offering, to.saturating_sub(*from) as usize));
            }
        }
        let pools = &world.setup().input.constraint.pools;
        let is_for_minimum = |offering: &&Offering| {
            pools.iter().any(|pool| pool.name == offering.pool && limits::size_of(world, pool) < pool.min_nodes)
        };
        bought.retain(|offering| !unmet.contains(offering));
        if bought.is_empty() || bought.iter().any(is_for_minimum) {
            return None;
        }
        let (coming, doubtful) = self.coming(world);
        if coming.is_empty() || doubtful > 0 {
            return None;
        }
        let without = foreseen(world, coming.iter().copied());
        let with = foreseen(world, coming.iter().chain(&bought).copied());
        if opens_a_zone_for_spread(&without, &with)
            || (0..SHUFFLES).any(|seed| placed(&with, seed) > placed(&without, seed))
        {
            return None;
        }
        let message = format!("{} is ordered, although {} on the way would do as much", bought[0], coming.len());
        Some((Rule::BoughtTwice, message))
    }

    /// Also gives the offerings whose last order did not get through. Asking again is no second purchase.
    fn note_troubles(&mut self, world: &World) -> Vec<Offering> {
        let (provider, now) = (world.provider(), world.now());
        self.asked.retain(|offering, target| provider.target(offering) < *target);
        let timeout = world.setup().input.constraint.control.provisioning_timeout;
        let unready =
            provider.machines().map(|(_, machine)| machine).filter(|machine| !is_seen_serving(world, &machine.node));
        let is_late = |ordered: Timestamp| now.since(ordered) >= timeout;
        let failed =
            unready.filter(|machine| matches!(machine.state, InstanceState::Failed(_)) || is_late(machine.ordered));
        let late = provider.orders().filter(|&(_, ordered)| is_late(ordered)).map(|(offering, _)| offering);
        let troubled = failed.map(|machine| &machine.offering).chain(late);
        self.troubles.extend(troubled.map(|offering| (kind_of(offering), now)));
        self.asked.keys().cloned().collect()
    }

    /// The offering of each machine that can be expected, and how many more may or may not come.
    fn coming<'a>(&self, world: &'a World) -> (Vec<&'a Offering>, usize) {
        let (provider, view) = (world.provider(), world.view());
        let backoff =
            world.setup().input.constraint.pools.iter().map(|pool| pool.backoff.max).max().unwrap_or_default();
        let alive =
            provider.machines().map(|(_, machine)| machine).filter(|machine| machine.state == InstanceState::Alive);
        let starting = alive.filter(|machine| {
            let is_unready = view.cluster.nodes.iter().any(|node| node.name == machine.node && !node.ready);
            let has_gone_down = is_unready && machine.up_since.is_some_and(|up| up <= view.time);
            !is_seen_serving(world, &machine.node) && !has_gone_down
        });
        let all = starting.map(|machine| &machine.offering).chain(provider.orders().map(|(offering, _)| offering));
        let is_trusted = |offering: &&Offering| {
            self.troubles.get(&kind_of(offering)).is_none_or(|&time| world.now().since(time) > backoff)
        };
        let (trusted, doubtful): (Vec<_>, Vec<_>) = all.partition(is_trusted);
        (trusted, doubtful.len())
    }
}

fn is_seen_serving(world: &World, name: &str) -> bool {
    world.view().cluster.nodes.iter().any(|node| *node.name == *name && is_serving(node))
}

/// The cluster as it was shown, with a fresh node for each offering in place of those that do not serve.
fn foreseen<'a>(world: &World, offerings: impl Iterator<Item = &'a Offering>) -> Cluster {
    let (input, mut cluster) = (&world.setup().input, world.view().cluster.clone());
    let is_staying = |node: &Node| {
        let mut machines = world.provider().machines().map(|(_, machine)| machine);
        node.pool.is_none()
            || machines.any(|machine| machine.node == node.name && machine.state == InstanceState::Alive)
    };
    cluster.nodes.iter_mut().for_each(|node| node.ready &= is_serving(node) && is_staying(node));
    for (place, number) in offerings.filter_map(|offering| offering.find(&input.constraint)).zip(0..) {
        let node = new_node(input, place, format!("foreseen-{number}").into());
        cluster.pods.extend(world.daemon_pods(&node));
        cluster.nodes.push(node);
    }
    cluster.pods.retain(|pod| !pod.is_expendable());
    cluster.pods.extend(headroom_pods(world));
    cluster.pods.iter_mut().for_each(|pod| (pod.created, pod.nominated_node, pod.never_preempts) = (None, None, true));
    cluster
}

fn placed(cluster: &Cluster, seed: u64) -> usize {
    plimsoll_engine::schedule(cluster.clone(), seed).len()
}

/// Pods that spread over zones are planned for as if every zone had nodes.
fn opens_a_zone_for_spread(without: &Cluster, with: &Cluster) -> bool {
    let spreads = |pod: &Pod| pod.asks_for_node() && !pod.rules.spread.is_empty();
    let has_zone_of =
        |new: &Node| without.nodes.iter().any(|node| node.labels.get(ZONE_LABEL) == new.labels.get(ZONE_LABEL));
    without.pods.iter().any(spreads) && !with.nodes.iter().all(has_zone_of)
}
