//! Proposes fleets with about the capacity that a plan uses, in other sizes.
//!
//! The scheduler leaves every node about equally full, so only large nodes end with gaps that a large pod still fits.
//! A blend has some very large nodes for that, and cheap ones for the bulk. Simulation says which blend is good.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::draft::Draft;
use crate::index::{Amounts, MachineId, PodId};
use crate::market::Offer;
use crate::model::Money;
use crate::packing::Mix;
use crate::rules::resources::fit;

/// A type can anchor a blend if its capacity is worth this share of its price.
const EFFICIENT: f64 = 0.95;
const LEAST_SLACK: f64 = 0.012;
/// In choosing which blends to simulate, half as many nodes make up for half this share of the cost.
const FEWER_NODES: f64 = 0.03;
/// A neighbour's cost differs by at most this share of the plan's.
const NEAR: f64 = 0.012;
const DRAWS_PER_BLEND: usize = 10;
const MOST_DRAWN_NODES: usize = 200_000;

/// Up to `wanted` distinct fleets. `shortfall` is what the plan's leftover pods cost, as a share of the plan.
pub(super) fn blends(plan: &Draft, shortfall: f64, wanted: usize) -> Vec<Vec<MachineId>> {
    if wanted == 0 || plan.cost() == Money::ZERO {
        return Vec::new();
    }
    let sections = sections(plan);
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let most_slack = (1.6 * shortfall).clamp(2.5 * LEAST_SLACK, 1.0);
    let mut fleets = BTreeMap::new();
    for _ in 0..(DRAWS_PER_BLEND * wanted).max(200).min(MOST_DRAWN_NODES / plan.bought.len().max(1)) {
        let slack = LEAST_SLACK * (most_slack / LEAST_SLACK).powf(random.random());
        let parts: Option<Vec<Vec<MachineId>>> =
            sections.iter().map(|section| section.blend(plan, slack, &mut random)).collect();
        let Some(fleet) = parts.map(|parts| parts.concat()) else { continue };
        let cost = cost(plan, &fleet).units() / plan.cost().units();
        // A fleet that costs far more than the plan does once it has settled can hardly win.
        if (1.0..=1.03 + 2.0 * shortfall).contains(&cost) {
            let promise = cost / (1.0 + slack) + FEWER_NODES * fleet.len() as f64 / plan.bought.len() as f64;
            fleets.insert(fleet, promise);
        }
    }
    let mut fleets: Vec<(Vec<MachineId>, f64)> = fleets.into_iter().collect();
    fleets.sort_by(|a, b| a.1.total_cmp(&b.1));
    fleets.into_iter().take(wanted).map(|(fleet, _)| fleet).collect()
}

/// Up to `wanted` fleets that differ from one of the `leaders` in a node or two, and cost about the same.
pub(super) fn neighbours(plan: &Draft, leaders: &[&[MachineId]], wanted: usize) -> Vec<Vec<MachineId>> {
    let (index, sections) = (plan.index(), sections(plan));
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let nodes = || sections.iter().flat_map(|section| &section.nodes);
    let needed =
        |dimension: usize| nodes().map(|(_, load, _)| load[dimension] as f64).sum::<f64>() * (1.0 + LEAST_SLACK);
    let needed: Vec<f64> = (0..index.dimensions.len()).map(needed).collect();
    let mut neighbour = || {
        let mut fleet = leaders.choose(&mut random)?.to_vec();
        let place = index.offering(*fleet.choose(&mut random)?).place;
        let is_own = |section: &&Section| {
            section
                .types
                .iter()
                .any(|offers| offers[0].place.pool == place.pool && offers[0].place.template == place.template)
        };
        let in_zone =
            sections.iter().find(is_own)?.types.iter().flatten().filter(|offer| offer.place.zone == place.zone);
        let offers: Vec<&&Offer> = in_zone.collect();
        let mut change = 0.0;
        for _ in 0..random.random_range(0..=3) {
            let at = random.random_range(0..fleet.len().max(1));
            if fleet.get(at).is_some_and(|&machine| {
                index.offering(machine).place.pool == place.pool && index.offering(machine).place.zone == place.zone
            }) {
                change -= index.price(fleet.swap_remove(at)).hourly.units();
            }
        }
        for _ in 0..random.random_range(1..=2) {
            let offer = offers.choose_weighted(&mut random, |offer| offer.cost.units().sqrt()).ok()?;
            fleet.push(offer.machine);
            change += offer.cost.units();
        }
        let room =
            |dimension: usize| fleet.iter().map(|&machine| index.offering(machine).room[dimension] as f64).sum::<f64>();
        let is_near = change.abs() <= NEAR * plan.cost().units()
            && needed.iter().enumerate().all(|(dimension, &needed)| room(dimension) >= needed);
        fleet.sort_unstable();
        is_near.then_some(fleet)
    };
    // Slack is a guess, so each leader is also tried without its cheapest node.
    let leaner = |leader: &&[MachineId]| {
        let cheapest = (0..leader.len()).min_by_key(|&at| index.price(leader[at]).hourly)?;
        Some([&leader[..cheapest], &leader[cheapest + 1..]].concat()).filter(|fleet| cost(plan, fleet) >= plan.cost())
    };
    let mut fleets: IndexSet<_> = leaders.iter().filter_map(leaner).take(wanted).collect();
    for _ in 0..(100 * wanted).min(10 * MOST_DRAWN_NODES / plan.bought.len().max(1)) {
        if fleets.len() < wanted {
            fleets.extend(neighbour());
        }
    }
    fleets.into_iter().collect()
}

pub(super) fn cost(plan: &Draft, fleet: &[MachineId]) -> Money {
    fleet.iter().map(|&machine| plan.index().price(machine).hourly).sum()
}

/// The price of the node at which the cheapest nodes of a fleet reach the given share of its cost.
pub(super) fn price_at(plan: &Draft, fleet: &[MachineId], share: f64) -> Money {
    let mut prices: Vec<Money> = fleet.iter().map(|&machine| plan.index().price(machine).hourly).collect();
    prices.sort_unstable();
    let mut left = cost(plan, fleet).units() * share;
    let reaches = |price: &Money| {
        left -= price.units();
        left <= 0.0
    };
    prices.into_iter().find(reaches).unwrap_or_default()
}

/// A template, with an offer for each zone where it can be had.
type Type<'a> = Vec<&'a Offer<'a>>;

/// New nodes of one pool and priority group whose types admit the same pods.
struct Section<'a> {
    /// Without those that another beats in price and room, by rising price.
    types: Vec<Type<'a>>,
    /// Each node's machine, what its pods request together, and the most that any one of them does.
    nodes: Vec<(MachineId, Amounts, Amounts)>,
}

fn sections<'a>(plan: &Draft<'a>) -> Vec<Section<'a>> {
    let index = plan.index();
    let mut admissions: Vec<_> = plan.placed.iter().map(|&(pod, _)| index.admitted(index.profile(pod))).collect();
    admissions.sort_by_key(|&admitted| std::ptr::from_ref(admitted));
    admissions.dedup_by_key(|admitted| std::ptr::from_ref(*admitted));
    let mut types = IndexMap::<_, Type>::new();
    plan.market
        .offers
        .iter()
        .for_each(|offer| types.entry((offer.place.pool, offer.place.template)).or_default().push(offer));
    let key = |offers: &Type| {
        let admits: Vec<bool> =
            admissions.iter().map(|admitted| offers.iter().any(|offer| admitted.contains(offer.class))).collect();
        (offers[0].place.pool, offers[0].tier, admits)
    };

    let mut sections = IndexMap::<_, Section>::new();
    for (pods, &machine) in plan.pods_by_new_node().iter().zip(&plan.bought) {
        let place = index.offering(machine).place;
        let Some(offers) = types.get(&(place.pool, place.template)) else { continue };
        let fold = |combine: fn(i64, i64) -> i64| -> Amounts {
            let along = |dimension: usize| {
                pods.iter().map(|&pod: &PodId| index.group(pod).requests[dimension]).fold(0, combine)
            };
            (0..index.dimensions.len()).map(along).collect()
        };
        let section = sections.entry(key(offers)).or_insert(Section { types: Vec::new(), nodes: Vec::new() });
        section.nodes.push((machine, fold(i64::saturating_add), fold(i64::max)));
    }
    for offers in types.into_values() {
        if let Some(section) = sections.get_mut(&key(&offers))
            && !section
                .types
                .iter()
                .any(|cheaper| cheaper.len() >= offers.len() && fit(offers[0].room, cheaper[0].room))
        {
            section.types.push(offers);
        }
    }
    sections.into_values().collect()
}

impl Section<'_> {
    fn blend(&self, plan: &Draft, slack: f64, random: &mut Pcg64Mcg) -> Option<Vec<MachineId>> {
        let machines: Vec<MachineId> = self.nodes.iter().map(|&(machine, ..)| machine).collect();
        let smallest = price_at(plan, &machines, random.random_range(0.2..0.9));
        let first =
            self.types.partition_point(|offers| offers[0].cost < smallest).min(self.types.len().checked_sub(1)?);
        let mut missing = self.load(self.nodes.iter(), slack);
        let large: Vec<usize> = (first..self.types.len()).collect();
        let ideal = self.mix(&large, &missing);

        // Nodes that are there for a pod which the bulk types are too small for, or for a minimum, stay as they are.
        let bulk = ideal.counts.iter().filter(|&&(_, count)| count > 0.0).map(|&(at, _)| self.types[large[at]][0].room);
        let is_special = |(_, load, largest): &&(MachineId, Amounts, Amounts)| {
            load.iter().all(|&amount| amount == 0) || !bulk.clone().any(|room| fit(largest, room))
        };
        let mut fleet: Vec<MachineId> = self.nodes.iter().filter(is_special).map(|&(machine, ..)| machine).collect();
        missing = self.load(self.nodes.iter().filter(|node| !is_special(node)), slack);

        let mut chosen = Vec::new();
        let mut take = |at: usize, count: usize, missing: &mut [f64]| {
            missing
                .iter_mut()
                .zip(self.types[at][0].room)
                .for_each(|(missing, &room)| *missing -= room as f64 * count as f64);
            chosen.extend(std::iter::repeat_n(at, count));
        };
        let price = |at: usize| self.types[at][0].cost.units();
        let is_efficient = |&at: &usize| ideal.worth(self.types[at][0].room) >= EFFICIENT * price(at);
        let anchors: Vec<usize> = large.iter().copied().filter(is_efficient).collect();
        let mut palette: Vec<usize> =
            ideal.counts.iter().map(|&(at, _)| large[at]).filter(|_| random.random_bool(0.6)).collect();
        for _ in 0..random.random_range(1..=3) {
            let Ok(&at) = anchors.choose_weighted(random, |&at| price(at).powi(2)) else { break };
            let room =
                self.types[at][0].room.iter().zip(&missing).filter(|&(&room, &missing)| room > 0 && missing > 0.0);
            let most = room.map(|(&room, missing)| missing / room as f64).reduce(f64::min).unwrap_or(0.0);
            take(at, (most * random.random_range(0.0..0.6)).round() as usize, &mut missing);
            palette.push(at);
        }
        while missing.iter().any(|&missing| missing > 0.0) {
            let mix = self.mix(&palette, &missing);
            let &(at, count) = mix.counts.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let covers = |at: &usize| {
                self.types[*at][0].room.iter().zip(&missing).all(|(&room, &missing)| room as f64 >= missing)
            };
            match (0..self.types.len()).find(covers).filter(|&last| count < 1.0 || price(last) <= 1.02 * mix.cost) {
                Some(last) => take(last, 1, &mut missing),
                None => take(palette[at], (count as usize).max(1), &mut missing),
            }
        }
        chosen.sort_unstable_by(|a, b| b.cmp(a));
        self.spread_over_zones(plan, &chosen, &mut fleet);
        Some(fleet)
    }

    fn load<'n>(&self, nodes: impl Iterator<Item = &'n (MachineId, Amounts, Amounts)>, slack: f64) -> Vec<f64> {
        let mut total = vec![0.0; self.nodes[0].1.len()];
        nodes.for_each(|(_, load, _)| {
            total.iter_mut().zip(load).for_each(|(total, &amount)| *total += amount as f64 * (1.0 + slack))
        });
        total
    }

    fn mix(&self, types: &[usize], totals: &[f64]) -> Mix {
        Mix::cheapest(totals, types.iter().map(|&at| (self.types[at][0].cost.units(), &self.types[at][0].room[..])))
    }

    /// Gives each zone the share of the cost that it has in the plan.
    fn spread_over_zones(&self, plan: &Draft, types: &[usize], fleet: &mut Vec<MachineId>) {
        let index = plan.index();
        let mut owed = IndexMap::<usize, Money>::new();
        for &(machine, ..) in &self.nodes {
            *owed.entry(index.offering(machine).place.zone).or_default() += index.price(machine).hourly;
        }
        // Shares this close are the packer's whim, and the scheduler does best with even ones.
        let (least, most) =
            (owed.values().min().copied().unwrap_or_default(), owed.values().max().copied().unwrap_or_default());
        if most <= least + least {
            owed.values_mut().for_each(|owed| *owed = most);
        }
        for &machine in fleet.iter() {
            owed.entry(index.offering(machine).place.zone)
                .and_modify(|owed| *owed = *owed - index.price(machine).hourly);
        }
        for &at in types {
            let Some(offer) = self.types[at].iter().rev().max_by_key(|offer| owed.get(&offer.place.zone).copied())
            else {
                continue;
            };
            owed.entry(offer.place.zone).and_modify(|owed| *owed = *owed - offer.cost);
            fleet.push(offer.machine);
        }
    }
}
