//! What the DaemonSets will take on nodes that are not there yet.

use std::collections::BTreeMap;

use plimsoll_engine::cancel::CancellationToken;
use plimsoll_engine::index::Index;
use plimsoll_engine::model::{Input, OfferingRef, Resources};
use plimsoll_engine::plan::Plan;

/// For each offering that the plan buys or awaits. Includes the count of `pods`.
pub(super) fn daemon_load(input: &Input, plan: &Plan) -> BTreeMap<OfferingRef, Resources> {
    let bought = plan.new_nodes.iter().map(|node| node.offering);
    let offerings = bought.chain(plan.awaited_nodes.iter().map(|node| node.offering));
    let mut loads: BTreeMap<_, _> = offerings.map(|offering| (offering, Resources::default())).collect();
    if loads.is_empty() || input.cluster.daemons.is_empty() {
        return loads;
    }
    let index = Index::new(input, |_| false, &CancellationToken::default());
    for (machine, offering) in index.offerings() {
        if let Some(load) = loads.get_mut(&offering.place) {
            let amounts = index.machines[machine].allocatable.iter().zip(&offering.room);
            *load = index.named(amounts.map(|(allocatable, room)| allocatable.saturating_sub(*room)));
        }
    }
    loads
}
