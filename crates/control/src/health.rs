//! Counts the machines of each pool and of the cluster by their condition.

use plimsoll_engine::model::{ControlPolicy, DRAINING_TAINT, Node};

use crate::upcoming_nodes::UpcomingNodes;
use crate::view::{Condition, View, has_taint};
use crate::{Health, Status};

pub(crate) fn survey(view: &View, upcoming_nodes: &UpcomingNodes) -> Status {
    let (input, pools) = (view.input, &view.input.constraint.pools);
    let (mut cluster, mut by_pool) = (Health::default(), vec![Health::default(); pools.len()]);
    let mut count = |pool: Option<usize>, field: fn(&mut Health) -> &mut u32, machines: u32| {
        for health in [Some(&mut cluster), pool.map(|pool| &mut by_pool[pool])].into_iter().flatten() {
            *field(health) = field(health).saturating_add(machines);
        }
    };
    input.cluster.nodes.iter().for_each(|node| count(node.pool, field_for(view, node), 1));
    if view.is_acting {
        for upcoming in upcoming_nodes.0.iter().filter(|upcoming| upcoming.node().is_none()) {
            count(pools.iter().position(|pool| pool.name == upcoming.offering.pool), |it| &mut it.unregistered, 1);
        }
    } else {
        input.feedback.ordered.iter().for_each(|&(at, nodes)| count(Some(at.pool), |it| &mut it.unregistered, nodes));
    }
    Status {
        cluster: judged(cluster, view.policy),
        pools: pools
            .iter()
            .zip(by_pool)
            .map(|(pool, health)| (pool.name.clone(), judged(health, view.policy)))
            .collect(),
        pending_pods: view.pending.values().filter(|pod| pod.stand_in.is_none()).count() as u32,
        ..Status::default()
    }
}

fn field_for(view: &View, node: &Node) -> fn(&mut Health) -> &mut u32 {
    let is_going = view.owner(&node.name).map_or(has_taint(node, DRAINING_TAINT), |(_, instance)| !instance.is_alive());
    match view.condition(node) {
        _ if node.deleting || is_going => |health| &mut health.deleting,
        Condition::Starting => |health| &mut health.starting,
        _ if node.ready => |health| &mut health.ready,
        _ => |health| &mut health.unready,
    }
}

fn judged(health: Health, policy: &ControlPolicy) -> Health {
    let nodes = f64::from(health.ready) + f64::from(health.starting) + f64::from(health.unready);
    let is_unhealthy =
        health.unready > policy.tolerated_unready && f64::from(health.unready) > nodes * policy.max_unready_share;
    Health { is_unhealthy, ..health }
}
