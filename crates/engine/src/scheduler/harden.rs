//! Turns a packing that fits into a purchase that stays cheap when the scheduler places the pods.
//!
//! The scheduler spreads: small pods take the big nodes, and big pods are left for a further round. Many fleets are
//! proposed and raced against each other in simulated arrival orders, the weaker dropping out after a few.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::blend::{blends, cost, neighbours, price_at};
use super::simulate::{sample_size, simulate_in_order};
use super::{Outcome, simulate};
use crate::draft::Draft;
use crate::index::{HOSTNAME_KEY, MachineId, PodId};
use crate::market::{Market, Offer};
use crate::model::Money;
use crate::packing::share;
use crate::rules::spread::Outlook;
use crate::scale_out::minimums::Margins;
use crate::scale_out::outlook;
use crate::scale_out::search::{Depth, Search};

/// About how many nodes all simulations together may look at.
const VISITS: usize = 160_000_000;
/// Beyond this many pods luck evens out within one run, and fewer runs do.
const MANY_PODS: f64 = 3_000.0;
/// What placing a pod costs besides looking at nodes, in visits.
const VISITS_PER_POD: usize = 30;
/// What one look at a node counts as for a pod with rules by host, and for one with claims to bind.
const VISITS_BY_HOST: usize = 3;
const VISITS_WITH_CLAIMS: usize = 25;
const MOST_SIMULATIONS: usize = 1_750;
const HEATS: usize = 7;
/// Waiting is a cost too: each e-fold of leftover pods counts as this share of the cluster's cost,
const DELAY: f64 = 0.02;
/// but as no more than this share of the plan's.
const MOST_DELAY: f64 = 0.12;
/// The e-folds are counted from this share of the pods.
const NEGLIGIBLE: f64 = 0.001;

/// Where a race cannot be afforded, one attempt to mend the plan is not worth its time for this share of the pods.
const TOLERATED_WITHOUT_RACE: f64 = 0.005;

/// The draft to advise, and how many pods the scheduler is expected to leave on it.
///
/// The greedy strategies promise their own nodes, so those are only rated.
pub(crate) fn harden<'a>(exact: &Draft<'a>, search: &Search) -> (Draft<'a>, u32) {
    let exact = search.prefer(exact);
    let race = Race::new(&exact, search);
    let mut incumbent = Entrant::of(exact.clone());
    let first = race.simulate(&exact.bought, 0);
    incumbent.record(0, &first.leftover, &mut FollowUp::new(exact.market));
    race.run(std::slice::from_mut(&mut incumbent), (race.simulations / 32).clamp(1, 32) - 1);
    let tolerated =
        if race.simulations < HEATS { (TOLERATED_WITHOUT_RACE * race.pods.len() as f64) as usize } else { 0 };
    let may_change = search.goal.is_none() && incumbent.leftover > tolerated && !search.monitor.should_stop();
    let winner = if may_change { race.winner(incumbent, &first) } else { incumbent };
    let leftover = winner.mean_leftover().round() as u32;
    (winner.draft.unwrap_or(exact), leftover)
}

/// A fleet, and how it has done so far.
#[derive(Clone)]
struct Entrant<'a> {
    fleet: Vec<MachineId>,
    /// A placement of all the pods on it, once one is known.
    draft: Option<Draft<'a>>,
    runs: usize,
    leftover: usize,
    /// What further rounds would buy, summed over the runs.
    follow_up: f64,
    /// A run that left no pod.
    clean_run: Option<usize>,
}

impl<'a> Entrant<'a> {
    fn new(fleet: Vec<MachineId>) -> Self {
        Self { fleet, draft: None, runs: 0, leftover: 0, follow_up: 0.0, clean_run: None }
    }

    fn of(draft: Draft<'a>) -> Self {
        let unrated = Self::new(draft.bought.clone());
        Self { draft: Some(draft), ..unrated }
    }

    fn record(&mut self, run: usize, leftover: &[PodId], costs: &mut FollowUp) {
        self.runs += 1;
        self.leftover += leftover.len();
        self.follow_up += costs.of(leftover);
        self.clean_run = self.clean_run.or(leftover.is_empty().then_some(run));
    }

    fn mean_leftover(&self) -> f64 {
        self.leftover as f64 / self.runs.max(1) as f64
    }
}

struct Race<'r, 'a> {
    exact: &'r Draft<'a>,
    search: Search<'r>,
    /// The pods that the exact plan places.
    pods: Vec<PodId>,
    simulations: usize,
    /// What an e-fold of leftover pods counts as.
    delay: f64,
}

impl<'r, 'a> Race<'r, 'a> {
    fn new(exact: &'r Draft<'a>, search: &Search<'r>) -> Self {
        let index = exact.index();
        let pods: Vec<PodId> = exact.placed.iter().map(|&(pod, _)| pod).collect();
        let (mut nodes, mut cluster_cost) = (0, Money::ZERO);
        for (_, host) in exact.snapshot.nodes() {
            nodes += 1;
            cluster_cost += index.price(host.machine).hourly;
        }
        let weight = |&pod: &PodId| match exact.snapshot.tells_hosts_apart(pod) {
            true if index.profile(pod).has_contested_claims => VISITS_WITH_CLAIMS,
            true => VISITS_BY_HOST,
            false => 1,
        };
        let visits = pods.iter().map(weight).sum::<usize>() * (sample_size(nodes, 0).min(nodes) + VISITS_PER_POD)
            + nodes * VISITS_PER_POD;
        let budget = VISITS as f64 / (pods.len() as f64 / MANY_PODS).sqrt().max(1.0);
        let simulations = (budget as usize / visits.max(1)).min(MOST_SIMULATIONS);
        Self {
            exact,
            search: Search { depth: Depth::Quick, diagnostics: false, ..*search },
            pods,
            simulations: if search.depth == Depth::Quick { simulations / 10 } else { simulations },
            delay: f64::min(DELAY * cluster_cost.units(), MOST_DELAY * exact.cost().units()),
        }
    }

    fn winner(&self, incumbent: Entrant<'a>, first: &Outcome) -> Entrant<'a> {
        let mut field = self.entrants(&incumbent, first);
        let per_heat = self.simulations / HEATS;
        for heat in 0..HEATS {
            if self.search.monitor.should_stop() {
                break;
            }
            // Twice, once the leaders have shown more than luck, their neighbours join.
            if heat == 2 || heat == 4 {
                let leaders: Vec<&[MachineId]> =
                    field.iter().take(if heat == 2 { 6 } else { 2 }).map(|entrant| &entrant.fleet[..]).collect();
                let newcomers = neighbours(self.exact, &leaders, per_heat / 3);
                field.extend(newcomers.into_iter().map(Entrant::new));
            }
            let runs = (per_heat / field.len().max(1)).clamp(1, 64);
            self.run(&mut field, runs);
            field.sort_by(|a, b| self.demerit(a).total_cmp(&self.demerit(b)));
            field.truncate(field.len().div_ceil(5).max(3).min(per_heat.max(1)));
            if per_heat < 3 {
                break;
            }
        }
        let finalists =
            field.into_iter().take(3).map_while(|entrant| (!self.search.monitor.should_stop()).then_some(entrant));
        finalists.fold(incumbent, |best, entrant| {
            let is_better = |entrant: &Entrant| self.demerit(entrant) < self.demerit(&best);
            Some(entrant).filter(is_better).and_then(|entrant| self.realise(entrant)).filter(is_better).unwrap_or(best)
        })
    }

    fn entrants(&self, incumbent: &Entrant<'a>, first: &Outcome) -> Vec<Entrant<'a>> {
        let places = self.simulations / HEATS;
        let repack = |way: usize| match way {
            0 => self.mended(first),
            1 => self.with_larger_nodes(0.3),
            2 => self.with_larger_nodes(0.6),
            _ => self.with_larger_nodes(0.1),
        };
        let ways = if self.exact.bought.is_empty() { 0 } else { (places / 4).clamp(1, 4) };
        let mut field: Vec<Entrant> = (0..ways).into_par_iter().filter_map(repack).map(Entrant::of).collect();
        let shortfall = incumbent.follow_up / incumbent.runs as f64 / self.exact.cost().units().max(1e-9);
        field.extend(blends(self.exact, shortfall, places.saturating_sub(field.len())).into_iter().map(Entrant::new));
        field
    }

    /// Simulates each entrant in so many more orders. All get the same ones, so that luck cancels out.
    ///
    /// Order 0 is the exact plan's alone. It would flatter the entrant that is mended from it.
    fn run(&self, field: &mut [Entrant<'a>], runs: usize) {
        let trials: Vec<(usize, usize)> = field
            .iter()
            .enumerate()
            .flat_map(|(at, entrant)| (entrant.runs + 1..=entrant.runs + runs).map(move |run| (at, run)))
            .collect();
        let leftover = |&(at, run): &(usize, usize)| {
            let is_needed = run == 1 && field.len() == 1;
            (is_needed || !self.search.monitor.should_stop()).then(|| self.simulate(&field[at].fleet, run).leftover)
        };
        let leftovers: Vec<Option<Vec<PodId>>> = trials.par_iter().map(leftover).collect();
        let mut costs = FollowUp::new(self.exact.market);
        for ((at, run), pods) in trials.into_iter().zip(leftovers) {
            pods.into_iter().for_each(|pods| field[at].record(run, &pods, &mut costs));
        }
    }

    fn simulate(&self, fleet: &[MachineId], run: usize) -> Outcome {
        let mut nodes = self.exact.base.fork();
        for &machine in fleet {
            nodes.add_node(machine);
        }
        simulate(&nodes, &self.pods, run as u64, &self.exact.cleared)
    }

    /// The cost once the cluster has settled, and that of the wait.
    fn demerit(&self, entrant: &Entrant) -> f64 {
        let negligible = f64::max(NEGLIGIBLE * self.pods.len() as f64, 0.2);
        cost(self.exact, &entrant.fleet).units()
            + entrant.follow_up / entrant.runs.max(1) as f64
            + self.delay * (entrant.mean_leftover() / negligible).hypot(1.0).ln()
    }

    /// Finds a place for every pod on an entrant's fleet, buying more if it must.
    fn realise(&self, mut entrant: Entrant<'a>) -> Option<Entrant<'a>> {
        if entrant.draft.is_none() {
            let mut draft = self.with_fleet(&entrant.fleet)?;
            // With the largest pods first, the scheduler's way of spreading packs well.
            let largest_first = || simulate_in_order(&draft.snapshot, &draft.waiting, &draft.cleared);
            let outcome = entrant.clean_run.map_or_else(largest_first, |run| self.simulate(&entrant.fleet, run));
            draft.place_all(outcome.placed);
            entrant.draft = Some(self.completed(&draft)?);
        }
        if entrant.runs == 0 || entrant.draft.as_ref().is_some_and(|draft| draft.bought != entrant.fleet) {
            let runs = entrant.runs.clamp(1, 16);
            entrant = Entrant::of(entrant.draft?);
            self.run(std::slice::from_mut(&mut entrant), runs);
        }
        Some(entrant)
    }

    /// What the scheduler made of the exact plan in one order, with nodes bought for the pods that it left.
    fn mended(&self, outcome: &Outcome) -> Option<Draft<'a>> {
        let mut draft = self.with_fleet(&self.exact.bought)?;
        draft.place_all(outcome.placed.clone());
        self.completed(&draft)
    }

    /// Packs again, without the small types that make up the given share of the exact plan's cost where it can.
    fn with_larger_nodes(&self, share: f64) -> Option<Draft<'a>> {
        let least = price_at(self.exact, &self.exact.bought, share);
        let market = self.exact.market.favouring(|offer| offer.cost >= least);
        self.adopt(&[&self.search.run(&self.start(&market)).draft])
    }

    /// A draft with nothing bought, in which only the pods of the exact plan wait.
    fn start<'m>(&self, market: &'m Market<'m>) -> Draft<'m>
    where
        'a: 'm,
    {
        Draft { cleared: self.exact.cleared.clone(), ..Draft::new(market, self.exact.base.fork(), self.pods.clone()) }
    }

    /// Absent if the maximums do not allow the fleet.
    fn with_fleet(&self, fleet: &[MachineId]) -> Option<Draft<'a>> {
        let mut draft = self.start(self.exact.market);
        let policy: Outlook = outlook::without_hosts(&outlook::outlook(&draft));
        draft.snapshot.assume(Arc::new(policy));
        fleet.iter().all(|&machine| draft.try_buy(machine)).then_some(draft)
    }

    fn completed(&self, draft: &Draft<'a>) -> Option<Draft<'a>> {
        let mut rest = draft.continued();
        rest.base.assume(Arc::default());
        self.adopt(&[draft, &self.search.run(&rest).draft])
    }

    /// The purchases and placements of some drafts as one, if it serves all that the exact plan serves.
    fn adopt(&self, parts: &[&Draft]) -> Option<Draft<'a>> {
        let mut whole = self.exact.restarted();
        for &machine in parts.iter().flat_map(|part| &part.bought) {
            whole.buy(machine);
        }
        whole.place_all(parts.iter().flat_map(|part| part.placed.iter().copied()).collect());
        // A fleet cheaper than the exact plan gets there by luck, or by ignoring a policy that the scheduler does not know.
        let is_sound = whole.placed.len() == self.pods.len()
            && whole.cost() >= self.exact.cost()
            && Margins::of(&whole).deficit() <= Margins::of(self.exact).deficit();
        is_sound.then_some(whole)
    }
}

/// Estimates what a further round would buy for leftover pods.
struct FollowUp<'f> {
    market: &'f Market<'f>,
    /// The least that a pod's share of a node costs, and the least that a node for it does.
    by_group: FxHashMap<usize, (f64, f64)>,
}

impl<'f> FollowUp<'f> {
    fn new(market: &'f Market<'f>) -> Self {
        Self { market, by_group: FxHashMap::default() }
    }

    /// Each pod's share of a node, but at least one whole node, or one each for like pods that keep apart.
    fn of(&mut self, pods: &[PodId]) -> f64 {
        let (market, index) = (self.market, self.market.index);
        let (mut shares, mut whole) = (0.0, 0.0f64);
        let mut apart = FxHashMap::<usize, f64>::default();
        for &pod in pods {
            let (part, alone) = *self.by_group.entry(index.group_id(pod)).or_insert_with(|| {
                let mut suited = market.offers.iter().filter(|offer| market.suits(offer, pod)).peekable();
                let Some(&cheapest) = suited.peek() else { return (0.0, 0.0) };
                let part = |offer: &Offer| offer.cost.units() * share(&index.group(pod).requests, offer.room);
                (
                    suited.take_while(|offer| offer.tier == cheapest.tier).map(part).fold(f64::INFINITY, f64::min),
                    cheapest.cost.units(),
                )
            });
            shares += part;
            let profile = index.profile(pod);
            let by_host =
                |counter: usize| index.counters[counter].key == HOSTNAME_KEY && profile.is_counted_by(counter);
            let nodes = apart.entry(index.group_id(pod)).or_default();
            *nodes = if profile.hard_counters().any(by_host) { *nodes + 1.0 } else { 1.0 };
            whole = whole.max(alone * *nodes);
        }
        whole.max(shares)
    }
}
