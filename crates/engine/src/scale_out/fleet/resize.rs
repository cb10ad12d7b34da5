//! Proposes fleets: vacates some of a plan's new nodes, and covers their load with others as if pods were a liquid.
//!
//! The scheduler leaves part of a pod's worth unused on every node, so few large nodes waste less than many small ones.

use indexmap::IndexMap;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::amounts::{Amounts, fit};
use crate::draft::Draft;
use crate::index::{CounterId, HOSTNAME_KEY, MEMORY_DIMENSION, MachineId, PODS_DIMENSION};
use crate::market::Offer;
use crate::model::{Money, PodId};
use crate::packing::Mix;
use crate::tuning::{STRANDED_PER_NODE, UNSCORED_SLACK};
use crate::work::Work;

/// The nodes of one resizing cost from some least price up to this many times as much.
const BAND: f64 = 4.0;
/// How often a variant is drawn before the move is given up.
const DRAWS: usize = 8;

/// A template, with an offer for each zone where it can be had.
type Type<'a> = Vec<&'a Offer<'a>>;

/// The types of one pool and priority group that admit the same pods, by rising price. None beats another.
struct Section<'a> {
    types: Vec<Type<'a>>,
}

pub(super) struct Resizer<'a> {
    sections: Vec<Section<'a>>,
    /// By pool and template.
    section_of: FxHashMap<(usize, usize), usize>,
}

/// What a plan has in one section. Loads and rooms have one more dimension, which counts hosts.
#[derive(Default)]
struct Part {
    /// Each node, with the most that any one of its pods requests.
    nodes: Vec<(MachineId, Amounts)>,
    load: Vec<f64>,
    /// The size of the pod that a random unit of the load belongs to.
    typical: Vec<f64>,
}

struct Resizing {
    /// The least price of a node, but for the last few.
    least: f64,
    /// The share of a typical pod that each node is taken to waste.
    stranded: f64,
    /// The room to end with, along each dimension.
    wanted: Vec<f64>,
    /// Whether the zones get equal shares, or keep theirs.
    is_even: bool,
}

impl<'a> Resizer<'a> {
    pub fn new(plan: &Draft<'a>) -> Self {
        let index = plan.index();
        let pods = plan.placed.iter().map(|&(pod, _)| pod).chain(plan.waiting.iter().copied());
        let mut admissions: Vec<_> = pods.map(|pod| index.admitted(index.profile(pod))).collect();
        admissions.sort_by_key(|&admitted| std::ptr::from_ref(admitted));
        admissions.dedup_by_key(|admitted| std::ptr::from_ref(*admitted));
        let mut types = IndexMap::<_, Type, FxBuildHasher>::default();
        for offer in &plan.market.offers {
            types.entry((offer.place.pool, offer.place.template)).or_default().push(offer);
        }
        let (mut sections, mut section_of) = (IndexMap::<_, Section, FxBuildHasher>::default(), FxHashMap::default());
        for (template, offers) in types {
            let admits = admissions.iter().map(|admitted| offers.iter().any(|offer| admitted.contains(offer.class)));
            let entry = sections.entry((template.0, offers[0].tier, admits.collect::<Vec<_>>()));
            section_of.insert(template, entry.index());
            let types = &mut entry.or_insert(Section { types: Vec::new() }).types;
            if !types.iter().any(|cheaper| cheaper.len() >= offers.len() && fit(offers[0].room, cheaper[0].room)) {
                types.push(offers);
            }
        }
        Self { sections: sections.into_values().collect(), section_of }
    }

    /// Whole fleets, one for each size of node, from what `cost` could buy down to well below the plan's own.
    pub fn ladder(&self, plan: &Draft, cost: Money, stranded: f64) -> Vec<Vec<MachineId>> {
        let parts = self.parts(plan);
        let prices = self.sections.iter().flat_map(|section| &section.types).map(|offers| offers[0].cost);
        let dearest =
            prices.filter(|&price| price <= cost || !plan.waiting.is_empty()).max().unwrap_or_default().units();
        let cheapest = plan.cost().units() / plan.bought.len().max(1) as f64 / 2.0;
        let fleet = |least: f64| {
            let resized =
                self.sections.iter().zip(&parts).filter(|(_, part)| !part.nodes.is_empty()).map(|(section, part)| {
                    let resizing = Resizing { least, stranded, wanted: part.padded(stranded > 0.0), is_even: true };
                    section.resize(plan, part, |_| true, &resizing, &Work::default())
                });
            Some(resized.collect::<Option<Vec<_>>>()?.concat())
        };
        let sizes = std::iter::successors(Some(dearest), |least| Some(least / 1.5));
        sizes.take_while(|&least| 1.5 * least > cheapest.max(1e-6)).filter_map(fleet).collect()
    }

    /// Fleets that differ from the plan's in one section: in a few nodes and a little slack, or altogether.
    pub fn variants(&self, plan: &Draft, seed: u64, work: &Work) -> impl Iterator<Item = Vec<MachineId>> {
        let (parts, mut random) = (self.parts(plan), Pcg64Mcg::seed_from_u64(seed));
        work.spend(50 * plan.placed.len());
        let mut own = plan.bought.clone();
        own.sort_unstable();
        let variant = move |_| {
            let price = |machine: MachineId| plan.index().price(machine).hourly.units();
            let &model = plan.bought.choose_weighted(&mut random, |&machine| price(machine) + 1e-9).ok()?;
            let at = self.section(plan, model);
            let part = &parts[at];
            let least = price(model) * 2f64.powf(random.random_range(-2.0..1.0));
            let (resizing, share) = if random.random_bool(0.25) {
                let stranded = STRANDED_PER_NODE * 2f64.powf(random.random_range(-1.0..1.0));
                (Resizing { least, stranded, wanted: part.padded(true), is_even: random.random() }, 1.0)
            } else {
                // Where a few nodes hold the pods to the brim, no slack at all can be best.
                let kept = f64::from(random.random_bool(0.85));
                let vary = |(dimension, &load): (usize, &f64)| {
                    let room: f64 = part.nodes.iter().map(|&(machine, _)| room(plan, machine, dimension)).sum();
                    load + kept * (room - load).max(0.0) * 2f64.powf(random.random_range(-0.8..0.5))
                };
                let wanted = part.load.iter().enumerate().map(vary).collect();
                let share = (part.nodes.len() as f64).powf(-random.random::<f64>());
                (Resizing { least, stranded: 0.0, wanted, is_even: random.random() }, share)
            };
            let mut fleet = self.sections[at].resize(plan, part, |_| random.random_bool(share), &resizing, work)?;
            fleet.extend(plan.bought.iter().filter(|&&machine| self.section(plan, machine) != at));
            fleet.sort_unstable();
            (fleet != own).then_some(fleet)
        };
        (0..DRAWS).filter_map(variant)
    }

    fn section(&self, plan: &Draft, machine: MachineId) -> usize {
        let place = plan.index().offering(machine).place;
        self.section_of[&(place.pool, place.template)]
    }

    /// A pod that still waits counts towards the first section that has nodes and suits it.
    fn parts(&self, plan: &Draft) -> Vec<Part> {
        let (index, dimensions) = (plan.index(), plan.index().dimensions.len());
        let mut parts: Vec<(Part, Vec<PodId>)> = self.sections.iter().map(|_| Default::default()).collect();
        for (pods, &machine) in plan.pods_by_new_node().into_iter().zip(&plan.bought) {
            let most = |dimension| pods.iter().map(|&pod| index.group(pod).requests[dimension]).max().unwrap_or(0);
            let (part, all) = &mut parts[self.section(plan, machine)];
            part.nodes.push((machine, (0..dimensions).map(most).collect()));
            all.extend(pods);
        }
        for &pod in &plan.waiting {
            let suits = |section: &Section| section.types.iter().flatten().any(|offer| plan.market.suits(offer, pod));
            let mut used = self.sections.iter().zip(&mut parts).filter(|(_, (part, _))| !part.nodes.is_empty());
            used.find(|(section, _)| suits(section)).into_iter().for_each(|(_, (_, pods))| pods.push(pod));
        }
        let measure = |(mut part, pods): (Part, Vec<PodId>)| {
            (part.load, part.typical) = (vec![0.0; dimensions + 1], vec![0.0; dimensions + 1]);
            let mut apart = FxHashMap::<CounterId, f64>::default();
            for pod in pods {
                for (dimension, &amount) in index.group(pod).requests.iter().enumerate() {
                    part.load[dimension] += amount as f64;
                    part.typical[dimension] += (amount as f64).powi(2);
                }
                let profile = index.profile(pod);
                let by_host = |&&counter: &&CounterId| {
                    index.counters[counter].key == HOSTNAME_KEY && profile.is_counted_by(counter)
                };
                profile.avoids.iter().filter(by_host).for_each(|&counter| *apart.entry(counter).or_default() += 1.0);
            }
            part.typical.iter_mut().zip(&part.load).for_each(|(squares, load)| *squares /= load.max(1.0));
            part.load[dimensions] = apart.into_values().fold(0.0, f64::max);
            part
        };
        parts.into_iter().map(measure).collect()
    }
}

fn room(plan: &Draft, machine: MachineId, dimension: usize) -> f64 {
    plan.index().offering(machine).room.get(dimension).map_or(1.0, |&room| room as f64)
}

impl Part {
    /// The load, with or without slack in pod slots and hosts.
    fn padded(&self, has_slack: bool) -> Vec<f64> {
        let mut wanted = self.load.clone();
        for dimension in [PODS_DIMENSION, wanted.len() - 1].into_iter().filter(|_| has_slack) {
            wanted[dimension] = (wanted[dimension] * (1.0 + UNSCORED_SLACK)).floor();
        }
        wanted
    }
}

impl Section<'_> {
    /// The section's nodes once those that `vacates` picks are replaced.
    fn resize(
        &self,
        plan: &Draft,
        part: &Part,
        mut vacates: impl FnMut(MachineId) -> bool,
        resizing: &Resizing,
        work: &Work,
    ) -> Option<Vec<MachineId>> {
        let usable = |machine: MachineId| -> Amounts {
            let wasted = |dimension| {
                if dimension <= MEMORY_DIMENSION { resizing.stranded * part.typical[dimension] } else { 0.0 }
            };
            (0..part.load.len())
                .map(|dimension| (room(plan, machine, dimension) - wasted(dimension)).max(0.0) as i64)
                .collect()
        };
        let kinds: Vec<(f64, Amounts)> =
            self.types.iter().map(|offers| (offers[0].cost.units(), usable(offers[0].machine))).collect();
        let least = resizing.least.min(kinds.last()?.0);
        let first = kinds.partition_point(|kind| kind.0 < least);
        let band = first..kinds.partition_point(|kind| kind.0 <= BAND * kinds[first].0);

        // A node stays if it is there for a minimum, or for a pod that the types in the best mix are too small for.
        let ideal = Mix::cheapest(&resizing.wanted, kinds[band.clone()].iter().map(|(cost, room)| (*cost, &room[..])));
        let is_replaceable = |largest: &Amounts| {
            largest[PODS_DIMENSION] > 0
                && ideal.counts.iter().any(|&(at, _)| fit(largest, self.types[first + at][0].room))
        };
        let (mut fleet, mut missing, mut owed) = (Vec::new(), resizing.wanted.clone(), IndexMap::<usize, f64>::new());
        for (machine, largest) in &part.nodes {
            let offering = plan.index().offering(*machine);
            let (owed, price) = (owed.entry(offering.place.zone).or_default(), offering.price.hourly.units());
            if is_replaceable(largest) && vacates(*machine) {
                *owed += if resizing.is_even { 0.0 } else { price };
            } else {
                *owed -= if resizing.is_even { price } else { 0.0 };
                missing.iter_mut().zip(usable(*machine)).for_each(|(missing, room)| *missing -= room as f64);
                fleet.push(*machine);
            }
        }
        let mut chosen = cover(&kinds, band, missing, resizing.wanted[PODS_DIMENSION], work)?;
        chosen.sort_unstable_by(|a, b| b.cmp(a));
        for at in chosen {
            let claim = |offer: &Offer| owed.get(&offer.place.zone).copied().unwrap_or(f64::MIN);
            let offer = self.types[at].iter().rev().max_by(|a, b| claim(a).total_cmp(&claim(b)))?;
            owed.entry(offer.place.zone).and_modify(|owed| *owed -= offer.cost.units());
            fleet.push(offer.machine);
        }
        Some(fleet)
    }
}

/// Whole nodes that have the `missing` room: from the band while they fill, then ever smaller ones, and a last for the rest.
fn cover(
    kinds: &[(f64, Amounts)],
    mut band: std::ops::Range<usize>,
    mut missing: Vec<f64>,
    most_nodes: f64,
    work: &Work,
) -> Option<Vec<usize>> {
    let (mut chosen, mut cost, mut best) = (Vec::new(), 0.0, None::<(f64, Vec<usize>)>);
    loop {
        let is_covered = missing.iter().all(|&missing| missing <= 0.0);
        let covers =
            |(_, room): &(f64, Amounts)| room.iter().zip(&missing).all(|(&room, &missing)| room as f64 >= missing);
        let last = kinds.iter().position(covers).filter(|_| !is_covered);
        let total = cost + last.map_or(0.0, |last| kinds[last].0);
        if (is_covered || last.is_some()) && best.as_ref().is_none_or(|best| total < best.0) {
            best = Some((total, chosen.iter().copied().chain(last).collect()));
        }
        work.spend(2_000 + 400 * band.len());
        let mix = Mix::cheapest(&missing, kinds[band.clone()].iter().map(|(cost, room)| (*cost, &room[..])));
        let most =
            mix.counts.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|most| !is_covered && most.1 <= most_nodes);
        let Some(&(at, count)) = most else { return best.map(|(_, chosen)| chosen) };
        let (at, count) = (band.start + at, if best.is_none() { count.max(1.0) } else { count } as usize);
        if count == 0 {
            band = 0..kinds.partition_point(|kind| kind.0 < mix.cost).min(at);
        }
        missing.iter_mut().zip(&kinds[at].1).for_each(|(missing, &room)| *missing -= room as f64 * count as f64);
        chosen.extend(std::iter::repeat_n(at, count));
        cost += kinds[at].0 * count as f64;
    }
}
