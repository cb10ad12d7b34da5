//! Proposes fleets with about the capacity that a plan uses, in other sizes.
//!
//! The scheduler leaves every node about equally full, so only large nodes end with gaps that a large pod still fits.
//! A blend has some very large nodes for that, and cheap ones for the bulk. Simulation says which blend is good.

use std::collections::BTreeSet;

use indexmap::IndexMap;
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
const LEAST_SLACK: f64 = 0.008;

/// Up to `wanted` distinct fleets. `shortfall` is what the plan's leftover pods cost, as a share of the plan.
pub(super) fn blends(plan: &Draft, shortfall: f64, wanted: usize) -> Vec<Vec<MachineId>> {
    let sections = if wanted > 0 { sections(plan) } else { Vec::new() };
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let most_slack = (1.6 * shortfall).clamp(3.0 * LEAST_SLACK, 1.0);
    let mut fleets = BTreeSet::new();
    for _ in 0..3 * wanted {
        let slack = LEAST_SLACK * (most_slack / LEAST_SLACK).powf(random.random());
        let fleet: Option<Vec<Vec<MachineId>>> =
            sections.iter().map(|section| section.blend(plan, slack, &mut random)).collect();
        let cost =
            |fleet: &Vec<MachineId>| fleet.iter().map(|&machine| plan.index().price(machine).hourly).sum::<Money>();
        // A fleet that costs more than the plan does once it has settled can hardly win.
        let is_hopeful = |fleet: &Vec<MachineId>| {
            cost(fleet) >= plan.cost() && cost(fleet).units() <= plan.cost().units() * (1.0 + 2.0 * shortfall + 0.01)
        };
        fleets.extend(fleet.map(|parts| parts.concat()).filter(is_hopeful));
        if fleets.len() == wanted {
            break;
        }
    }
    fleets.into_iter().collect()
}

/// The price of the node at which the cheapest nodes of a fleet reach the given share of its cost.
pub(super) fn price_at(plan: &Draft, fleet: &[MachineId], share: f64) -> Money {
    let mut prices: Vec<Money> = fleet.iter().map(|&machine| plan.index().price(machine).hourly).collect();
    prices.sort_unstable();
    let mut left = prices.iter().copied().sum::<Money>().units() * share;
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
        let ideal = self.mix(first, &missing);

        // Nodes that are there for a pod which the bulk types are too small for, or for a minimum, stay as they are.
        let bulk =
            ideal.counts.iter().filter(|&&(_, count)| count > 0.0).map(|&(at, _)| self.types[first + at][0].room);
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
        let anchors: Vec<usize> = (first..self.types.len()).filter(is_efficient).collect();
        for _ in 0..random.random_range(0..=2) + usize::from(random.random_bool(0.5)) {
            let Ok(&at) = anchors.choose_weighted(random, |&at| price(at).powi(2)) else { break };
            let room =
                self.types[at][0].room.iter().zip(&missing).filter(|&(&room, &missing)| room > 0 && missing > 0.0);
            let most = room.map(|(&room, missing)| missing / room as f64).reduce(f64::min).unwrap_or(0.0);
            take(at, (most * random.random_range(0.1..0.6)).round() as usize, &mut missing);
        }
        while missing.iter().any(|&missing| missing > 0.0) {
            let mix = self.mix(first, &missing);
            let &(at, count) = mix.counts.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let covers = |at: &usize| {
                self.types[*at][0].room.iter().zip(&missing).all(|(&room, &missing)| room as f64 >= missing)
            };
            match (0..self.types.len()).find(covers).filter(|&last| count < 1.0 || price(last) <= 1.02 * mix.cost) {
                Some(last) => take(last, 1, &mut missing),
                None => take(first + at, (count as usize).max(1), &mut missing),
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

    fn mix(&self, first: usize, totals: &[f64]) -> Mix {
        Mix::cheapest(totals, self.types[first..].iter().map(|offers| (offers[0].cost.units(), &offers[0].room[..])))
    }

    /// Gives each zone the share of the cost that it has in the plan.
    fn spread_over_zones(&self, plan: &Draft, types: &[usize], fleet: &mut Vec<MachineId>) {
        let index = plan.index();
        let mut owed = IndexMap::<usize, Money>::new();
        for &(machine, ..) in &self.nodes {
            *owed.entry(index.offering(machine).place.zone).or_default() += index.price(machine).hourly;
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
