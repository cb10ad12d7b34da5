//! Buys one node at a time: each pass simulates one more node of every offer, and keeps the best.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::bundles::{self, Ties};
use super::{custom_scoring, room};
use crate::amounts::{Amounts, fit};
use crate::draft::Draft;
use crate::hooks::Hooks;
use crate::index::{CPU_DIMENSION, Index, MEMORY_DIMENSION};
use crate::market::Offer;
use crate::model::{NodeId, PodId, is_gpu};
use crate::monitor::Monitor;
use crate::options::Weights;
use crate::plan::{Pass, Simulation};
use crate::rules::Rules;
use crate::snapshot::{Site, Snapshot};

/// Which simulation wins a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// The most units placed for the price, then the larger node.
    LeastCost,
    /// The fewest units unused, then the cheaper node.
    LeastWaste,
}

pub(super) struct Greedy<'g> {
    pub goal: Goal,
    pub weights: Weights,
    pub hooks: Hooks<'g>,
    pub monitor: &'g Monitor,
    /// Where to record every simulation.
    pub passes: Option<&'g mut Vec<Pass>>,
}

/// A run of bundles, as a pass sees it.
struct Run {
    bundles: bundles::Run,
    units: f64,
    /// Neither asks about other pods nor is asked about, so a simulation need not bind it.
    plain: bool,
    /// The nodes with room for it, where only its spread or affinity keeps it out.
    blocked_on: Vec<NodeId>,
}

pub(super) struct Outcome<'a> {
    pub offer: &'a Offer<'a>,
    pub placed: Vec<(PodId, NodeId)>,
    pub free: Amounts,
    /// Larger is better.
    pub merit: (f64, f64),
}

impl Greedy<'_> {
    /// Stops when no node helps, or when the monitor says so.
    pub fn buy(&mut self, draft: &mut Draft, ties: Ties) {
        if draft.waiting.is_empty() {
            return;
        }
        let units = Units::new(draft.index(), self.weights);
        // Of offers that no pod and no maximum can tell apart, the first would win every tie.
        let mut seen = FxHashSet::default();
        let is_distinct = |offer: &&Offer| {
            self.tries_every_offer()
                || seen.insert((offer.tier, offer.class, offer.cost, offer.room.clone(), offer.uses.clone()))
        };
        let offers: Vec<&Offer> = draft.market.offers.iter().filter(is_distinct).collect();
        while !draft.waiting.is_empty() {
            let (waiting, runs) = (draft.waiting.len(), runs(draft, ties, &units));
            let can_help = |offer: &&Offer| {
                draft.allowance.covers(&offer.uses)
                    && runs.iter().any(|run| draft.market.suits(offer, run.bundles.pods[0]))
            };
            let mut tiers = offers.chunk_by(|a, b| a.tier == b.tier).map(|tier| {
                let tier: Vec<&Offer> = tier.iter().copied().filter(can_help).collect();
                if tier.is_empty() || self.monitor.should_stop() {
                    Vec::new()
                } else {
                    self.simulate_tier(draft, tier, &runs, &units)
                }
            });
            let Some(mut outcomes) = tiers.find(|outcomes| !outcomes.is_empty()) else { return };
            let winner = self.winner(draft, &mut outcomes);
            let is_waste = self.goal == Goal::LeastWaste && self.hooks.scorer.is_none();
            if let Some(passes) = &mut self.passes {
                passes.push(Pass {
                    simulations: outcomes.iter().map(|outcome| record(outcome, is_waste, waiting)).collect(),
                    winner,
                });
            }
            draft.buy(outcomes[winner].offer.machine);
            let since = draft.placed.len();
            outcomes[winner].placed.iter().for_each(|&(pod, node)| draft.place(pod, node));
            draft.strike_placed(since);
        }
    }

    /// Even those that cannot win on their own merit.
    fn tries_every_offer(&self) -> bool {
        self.passes.is_some() || self.hooks.have_a_say()
    }

    fn winner(&self, draft: &Draft, outcomes: &mut [Outcome]) -> usize {
        if self.hooks.have_a_say() {
            return custom_scoring::winner(draft, self.goal, self.hooks, outcomes);
        }
        let better = |best: usize, next: usize| if outcomes[next].merit > outcomes[best].merit { next } else { best };
        (0..outcomes.len()).fold(0, better)
    }

    /// The outcomes that place something, in the offers' order.
    fn simulate_tier<'a>(
        &self,
        draft: &Draft,
        offers: Vec<&'a Offer<'a>>,
        runs: &[Run],
        units: &Units,
    ) -> Vec<Outcome<'a>> {
        let goal = self.goal;
        let simulate = |offer: &'a Offer<'a>| simulate(draft, offer, runs, units, goal);
        let offers = if goal == Goal::LeastCost && !self.tries_every_offer() {
            contenders(offers, runs, units, simulate)
        } else {
            offers
        };
        offers.into_par_iter().with_min_len(16).filter_map(simulate).collect()
    }
}

/// Leaves out the offers that would lose a least-cost pass even if they were filled to the brim.
fn contenders<'a>(
    mut offers: Vec<&'a Offer<'a>>,
    runs: &[Run],
    units: &Units,
    simulate: impl Fn(&'a Offer<'a>) -> Option<Outcome<'a>>,
) -> Vec<&'a Offer<'a>> {
    let all = |run: &Run| run.units * run.bundles.bundles().len() as f64;
    let (waiting, elsewhere): (f64, f64) =
        (runs.iter().map(all).sum(), runs.iter().filter(|run| !run.blocked_on.is_empty()).map(all).sum());
    let at_best = |offer: &Offer| per_price((units.of(offer.room) + elsewhere).min(waiting), offer);
    let sample = offers.iter().step_by(offers.len().div_ceil(24)).filter_map(|offer| simulate(offer));
    let to_beat = sample.map(|outcome| outcome.merit.0).fold(0.0, f64::max);
    offers.retain(|offer| at_best(offer) * (1.0 + 1e-6) >= to_beat);
    offers
}

fn runs(draft: &Draft, ties: Ties, units: &Units) -> Vec<Run> {
    let (index, snapshot) = (draft.index(), &draft.snapshot);
    let roomy = room::roomy_nodes(draft);
    let run = |bundles: bundles::Run| {
        index.checkpoint();
        let (pod, profile, is_alone) = (bundles.pods[0], index.profile(bundles.pods[0]), bundles.each == 1);
        let has_room = |&node: &NodeId| {
            fit(&bundles.requests, &snapshot.host(node).free)
                && index.admitted(profile).contains(snapshot.machine(node).class)
                && draft.may_use(pod, node)
        };
        let is_blocked = is_alone && profile.can_be_unblocked();
        Run {
            units: units.of(&bundles.requests),
            plain: is_alone && snapshot.has_no_pod_rules(pod) && profile.counted_by.is_empty(),
            blocked_on: if is_blocked { roomy.iter().copied().filter(has_room).collect() } else { Vec::new() },
            bundles,
        }
    };
    bundles::runs(draft, ties).into_iter().map(run).collect()
}

fn simulate<'a>(draft: &Draft, offer: &'a Offer<'a>, runs: &[Run], units: &Units, goal: Goal) -> Option<Outcome<'a>> {
    draft.index().checkpoint();
    let (index, node) = (draft.index(), draft.snapshot.next_node());
    let mut fork: Option<Snapshot> = None;
    let (mut free, mut placed, mut placed_units) = (offer.room.clone(), Vec::new(), 0.0);
    let mut open: Vec<(&Run, &[PodId])> = runs.iter().map(|run| (run, &run.bundles.pods[..])).collect();
    loop {
        let before = placed.len();
        for (run, pods) in &mut open {
            let (requests, admitted) =
                (&run.bundles.requests, bundles::admitted(index, run.bundles.first(), offer.class));
            while let Some((bundle, rest)) = pods.split_at_checked(run.bundles.each) {
                let has_room = admitted && fit(requests, &free);
                let target = if run.plain || (!has_room && run.blocked_on.is_empty()) {
                    has_room.then_some(node)
                } else {
                    let fork = fork.get_or_insert_with(|| {
                        let mut fork = draft.snapshot.fork();
                        fork.add_node(offer.machine);
                        fork
                    });
                    // Room that is paid for comes first, once this node's pods have opened it.
                    let is_open = |&other: &NodeId| !placed.is_empty() && fork.fits(bundle[0], other);
                    let is_allowed = || {
                        fork.passes_pod_rules(bundle[0], Site::Node(node))
                            && (bundle.len() == 1 || bundles::bound(fork, bundle, node).is_some())
                    };
                    let elsewhere = run.blocked_on.iter().copied().find(is_open);
                    let target = elsewhere.or_else(|| (has_room && is_allowed()).then_some(node));
                    target.inspect(|&target| bundle.iter().for_each(|&pod| fork.bind(pod, target)))
                };
                let Some(target) = target else { break };
                if target == node {
                    free.iter_mut().zip(requests).for_each(|(free, amount)| *free -= amount);
                }
                placed.extend(bundle.iter().map(|&pod| (pod, target)));
                placed_units += run.units;
                *pods = rest;
            }
        }
        open.retain(|(_, pods)| pods.first().is_some_and(|&pod| index.profile(pod).can_be_unblocked()));
        if placed.len() == before {
            break;
        }
    }
    (!placed.is_empty()).then(|| Outcome { offer, merit: merit(goal, offer, units, placed_units, &free), placed, free })
}

pub(super) fn merit(goal: Goal, offer: &Offer, units: &Units, placed_units: f64, free: &[i64]) -> (f64, f64) {
    let merit = match goal {
        Goal::LeastCost => (per_price(placed_units, offer), units.of(offer.room)),
        Goal::LeastWaste => (-units.of(free), -offer.cost.units()),
    };
    // Pods that request nothing are worth no units, and then the cheapest node is the right one.
    let merit = if goal == Goal::LeastCost && placed_units == 0.0 { (0.0, -offer.cost.units()) } else { merit };
    (rounded(merit.0), merit.1)
}

fn per_price(units: f64, offer: &Offer) -> f64 {
    units / offer.cost.units().max(1e-9)
}

/// Drops the last bits, so that scores which differ only by rounding tie.
fn rounded(score: f64) -> f64 {
    f64::from(score as f32)
}

fn record(outcome: &Outcome, is_waste: bool, waiting: usize) -> Simulation {
    Simulation {
        offering: outcome.offer.place,
        placed: outcome.placed.iter().map(|&(pod, _)| pod).collect(),
        left_pending: (waiting - outcome.placed.len()) as u32,
        score: if is_waste { outcome.merit.0.abs() } else { outcome.merit.0 },
    }
}

/// The units in one of each dimension.
pub(super) struct Units(Vec<f64>);

impl Units {
    pub fn new(index: &Index, weights: Weights) -> Self {
        let weight = |(dimension, name): (usize, &crate::model::Name)| match dimension {
            CPU_DIMENSION => weights.core / 1000.0,
            MEMORY_DIMENSION => weights.gibibyte / f64::from(1 << 30),
            _ if is_gpu(name) => weights.gpu,
            _ => 0.0,
        };
        Self(index.dimensions.iter().enumerate().map(weight).collect())
    }

    pub fn of(&self, amounts: &[i64]) -> f64 {
        self.0.iter().zip(amounts).map(|(weight, &amount)| weight * amount as f64).sum()
    }
}
