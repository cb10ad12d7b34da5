//! Cheaper fleets that a step could buy instead of its own. Only a rehearsal can tell which of them will do.

use super::ground::{Ground, add};
use crate::index::{Amounts, MachineId};
use crate::market::{Market, Offer};
use crate::model::Money;
use crate::rules::resources::fit;

/// So many of a fleet's nodes are exchanged, for at most as many.
const EXCHANGED: usize = 3;
/// The scheduler wastes more of a small node, so none is tried that costs under this share of the dearest one.
const SMALLEST: f64 = 0.3;
const MOST_TYPES: usize = 20;

#[derive(Clone)]
struct Choice {
    machines: Vec<MachineId>,
    cost: Money,
    room: Amounts,
}

/// Fleets with at least the `missing` room, by rising cost. Each has more CPU or memory, or fewer nodes, than
/// every cheaper one.
pub(super) fn cheaper_fleets(
    ground: &Ground,
    market: &Market,
    fleet: &[MachineId],
    missing: &[i64],
) -> Vec<Vec<MachineId>> {
    let offer = |machine: MachineId| market.offers.iter().find(|offer| offer.machine == machine);
    let Some(dearest) = fleet.iter().filter_map(|&machine| offer(machine)).max_by_key(|offer| offer.cost) else {
        return Vec::new();
    };
    let is_kin = |offer: &Offer| (offer.class, offer.tier) == (dearest.class, dearest.tier);
    let (mut own, mut kept): (Vec<MachineId>, Vec<MachineId>) =
        fleet.iter().partition(|&&machine| offer(machine).is_some_and(is_kin));
    own.sort_by_key(|&machine| ground.price(machine));
    kept.extend(own.drain(own.len().min(EXCHANGED)..));

    let is_large = |offer: &Offer| offer.cost.units() >= SMALLEST * dearest.cost.units();
    let mut types =
        crate::market::undominated(market.offers.iter().filter(|offer| is_kin(offer) && is_large(offer)), |_| ());
    types.truncate(MOST_TYPES);

    let budget = ground.total_price(fleet);
    let mut base = Choice { cost: ground.total_price(&kept), room: ground.demand([]), machines: kept };
    base.machines.iter().for_each(|&machine| add(&mut base.room, &ground.index.offering(machine).room));
    let mut choices = Vec::new();
    extend(&base, &types, EXCHANGED, budget, &mut choices);
    choices.retain(|choice| fit(missing, &choice.room));
    choices.sort_by_key(|choice| (choice.cost, choice.machines.len()));

    let mut best: Vec<Choice> = Vec::new();
    for choice in choices {
        let beats =
            |other: &Choice| other.machines.len() <= choice.machines.len() && fit(&choice.room[..2], &other.room[..2]);
        if !best.iter().any(beats) {
            best.push(choice);
        }
    }
    best.into_iter().map(|choice| choice.machines).collect()
}

/// Collects `base` with each set of up to `most` more nodes that keeps it under the budget.
fn extend(base: &Choice, types: &[&Offer], most: usize, budget: Money, choices: &mut Vec<Choice>) {
    choices.push(base.clone());
    for (at, offer) in types.iter().enumerate().filter(|(_, offer)| most > 0 && base.cost + offer.cost < budget) {
        let mut larger = base.clone();
        larger.machines.push(offer.machine);
        larger.cost += offer.cost;
        add(&mut larger.room, offer.room);
        extend(&larger, &types[..=at], most - 1, budget, choices);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Index;
    use crate::options::{Monitor, Options};
    use crate::plan::Plan;
    use crate::snapshot::Snapshot;
    use crate::testing::*;

    #[test]
    fn only_cheaper_fleets_of_large_nodes_with_enough_room_are_proposed() {
        let templates = vec![
            template("tiny", 4000, 16, 0.1),
            template("medium", 6000, 24, 0.3),
            template("large", 12_000, 48, 0.55),
            template("huge", 16_000, 64, 0.9),
        ];
        let input = fleet(templates, &[], vec![pod("web", 11_000, 1)]);
        let (index, options, monitor) = (Index::new(&input, |_| true), Options::default(), Monitor::default());
        let market = Market::new(&index);
        let ground = Ground::new(&market, (&Plan::default(), Snapshot::new(&index)), &options, &monitor);
        let huge = market.offers.iter().max_by_key(|offer| offer.cost).expect("there are offers").machine;

        let fleets = cheaper_fleets(&ground, &market, &[huge], &ground.demand(&[0]));
        let prices = |fleet: &Vec<MachineId>| fleet.iter().map(|&it| ground.price(it).units()).collect::<Vec<_>>();
        // Two medium nodes have no more room than the large one, and cost more.
        assert_eq!(fleets.iter().map(prices).collect::<Vec<_>>(), [vec![0.55], vec![0.55, 0.3]]);
    }
}
