//! The packing problem that the lower bound is proved on.
//!
//! It keeps only what every valid plan for the same pods must obey, so its optimum is no more than theirs.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::Items;
use super::bins::{Bins, Family, Source};
use super::tokens::TokenTable;
use crate::amounts::fit;
use crate::draft::Draft;
use crate::id_set::IdSet;
use crate::index::{CPU_DIMENSION, CounterId, DomainId, HOSTNAME_KEY, Index, KeyId, MEMORY_DIMENSION, SpreadRule};
use crate::model::{Money, NodeId, PodId};
use crate::packing::{self, Effort, Kind, MOST_EXISTING_BINS, Problem};
use crate::scale_out::minimums;
use crate::snapshot::{Coming, FutureDomains, Site, Snapshot};

/// Proves lower bounds, and remembers the last, since a better plan for the same pods seldom needs another proof.
pub(crate) struct Prover<'p> {
    /// The spread policy.
    future_domains: Arc<FutureDomains>,
    effort: Effort<'p>,
    last: Option<(Problem, Money)>,
}

impl<'p> Prover<'p> {
    pub fn new(future_domains: Arc<FutureDomains>, effort: Effort<'p>) -> Self {
        Self { future_domains, effort, last: None }
    }

    /// No purchase that places the pods which `plan` places costs less.
    pub fn lower_bound(&mut self, plan: &Draft) -> Money {
        if plan.bought.is_empty() {
            return Money::ZERO;
        }
        let mut start = plan.restarted();
        start.waiting.retain({
            let left: IdSet<PodId> = plan.waiting.iter().copied().collect();
            move |&pod| !left.contains(pod)
        });
        // Pods that never preempt were first offered the room that is free without it.
        start.cleared = Arc::default();

        let problem = relax(&start, plan, &self.future_domains);
        let known = self.last.take().filter(|(last, _)| *last == problem);
        let bound = known.map_or_else(|| prove(&problem, self.effort), |(_, bound)| bound);
        self.last = Some((problem, bound));
        bound.max(minimums::least_cost(plan))
    }
}

fn prove(whole: &Problem, effort: Effort) -> Money {
    let bound = |problem: &Problem| packing::lower_bound(problem, effort);
    let existing = whole.kinds.iter().filter(|kind| kind.existing).count();
    let bound = if existing <= MOST_EXISTING_BINS {
        bound(whole)
    } else {
        let (merged, homeless) = rayon::join(|| bound(&with_merged_nodes(whole)), || bound(&without_nodes(whole)));
        merged.max(homeless)
    };
    // Every purchase costs a multiple of what all prices have in common.
    let grain = whole.kinds.iter().fold(0, |grain, kind| gcd(grain, kind.cost.unsigned_abs())).max(1);
    Money((bound.unsigned_abs().div_ceil(grain) * grain) as i64)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn relax(start: &Draft, plan: &Draft, future_domains: &FutureDomains) -> Problem {
    let index = start.index();
    let runs: Vec<&[PodId]> = start.waiting.chunk_by(|&a, &b| index.group_id(a) == index.group_id(b)).collect();
    let mut counted = FxHashMap::<CounterId, Vec<&[PodId]>>::default();
    for run in &runs {
        index.profile(run[0]).counted_by.iter().for_each(|&counter| counted.entry(counter).or_default().push(run));
    }
    let facts = Facts { start, plan, future_domains, counted, nodes: plan.placed.iter().copied().collect() };
    let tokens = TokenTable::with_spread(index, &start.waiting, |rule| facts.most_beside(rule));
    let bins = Bins::new(start, &tokens);

    let mut worst_tier = FxHashMap::default();
    for (pods, (_, machine)) in plan.pods_by_new_node().iter().zip(plan.new_nodes()) {
        let tier = plan.market.offer(machine).map_or(usize::MAX, |offer| offer.tier);
        for &pod in pods {
            let worst = worst_tier.entry(index.group_id(pod)).or_insert(0);
            *worst = tier.max(*worst);
        }
    }

    let mut items = Items::default();
    for run in runs {
        let (pod, group) = (run[0], index.group(run[0]));
        let mut allowed = bins.reach(index, &[pod], &group.requests);
        bins.retain(&mut allowed, |family| facts.could_ever_join(pod, family));
        let last_tier =
            last_tier(start, &bins, &allowed, pod).max(worst_tier.get(&index.group_id(pod)).copied().unwrap_or(0));
        bins.retain(&mut allowed, |family| !matches!(family.source, Source::Tier(tier) if tier > last_tier));
        let mut left = run.len() as u32;
        for (key, domain, count) in facts.forced_domains(run) {
            let mut pinned = allowed.clone();
            bins.retain(&mut pinned, |family| index.classes[family.class].domains[key] == Some(domain));
            items.add(&group.requests, &pinned, tokens.of(index, &[pod]), 0, count);
            left -= count;
        }
        if left > 0 {
            items.add(&group.requests, &allowed, tokens.of(index, &[pod]), 0, left);
        }
    }
    items.into_problem(&bins)
}

/// The first priority group that is sure to take the pod, so that no lower one may. A minimum can put nodes of any
/// group at the pod's disposal.
fn last_tier(start: &Draft, bins: &Bins, allowed: &FixedBitSet, pod: PodId) -> usize {
    let (index, has_minimums) = (start.index(), start.index().input.constraint.has_minimums());
    let is_local = index.profile(pod).hard_counters().all(|counter| index.counters[counter].key == HOSTNAME_KEY);
    if has_minimums || !is_local || !index.profile(pod).affinity.is_empty() || index.profile(pod).has_contested_claims {
        return usize::MAX;
    }
    let is_sure =
        |&kind: &usize| bins.kinds[kind].uses.is_empty() && fit(&index.group(pod).requests, &bins.kinds[kind].room);
    let sure_tier = |family: &Family| match family.source {
        Source::Tier(tier) => family.kinds.iter().any(is_sure).then_some(tier),
        Source::Nodes { .. } => None,
    };
    allowed.ones().filter_map(|family| sure_tier(&bins.families[family])).min().unwrap_or(usize::MAX)
}

/// What can be deduced about the rules between pods, in whatever order they are placed.
struct Facts<'f> {
    start: &'f Draft<'f>,
    plan: &'f Draft<'f>,
    future_domains: &'f FutureDomains,
    /// The runs of waiting pods that each counter counts.
    counted: FxHashMap<CounterId, Vec<&'f [PodId]>>,
    /// Where the plan puts each pod.
    nodes: FxHashMap<PodId, NodeId>,
}

impl Facts<'_> {
    /// Counts only rise, so what an anti-affinity forbids now stays forbidden.
    fn could_ever_join(&self, pod: PodId, family: &Family) -> bool {
        let (index, snapshot) = (self.start.index(), &self.start.snapshot);
        let near = |counter: CounterId| snapshot.count_near(counter, Site::Fresh(family.machine));
        let is_wide = |counter: CounterId| index.counters[counter].key != HOSTNAME_KEY;
        let is_new = matches!(family.source, Source::Tier(_));
        let may_rise = |counter: CounterId| self.counted.contains_key(&counter) || counts_daemons(index, counter);
        let is_settled = |&counter: &CounterId| (is_new || is_wide(counter)) && !may_rise(counter);
        let profile = index.profile(pod);
        profile
            .exclusions()
            .filter(|&counter| is_new || is_settled(&counter))
            .all(|counter| near(counter).unwrap_or(0) == 0)
            && profile.affinity.iter().copied().filter(is_settled).all(|counter| near(counter).unwrap_or(0) > 0)
            && profile.spread.iter().all(|rule| near(rule.counter).is_some())
    }

    /// The counted pods, if all of them are held to this rule, so that the last to join a domain was too.
    fn bound_by(&self, rule: &SpreadRule) -> Option<&[&[PodId]]> {
        let runs = self.counted.get(&rule.counter)?;
        runs.iter().all(|run| self.start.index().profile(run[0]).spread.contains(rule)).then_some(runs)
    }

    /// The most counted pods that a host can hold before one more joins them.
    fn most_beside(&self, rule: &SpreadRule) -> Option<u32> {
        let runs = self.bound_by(rule)?;
        let least = if self.start.index().counters[rule.counter].key == HOSTNAME_KEY {
            least_ceiling(&self.start.snapshot, rule, runs.iter().map(|run| run[0]))?
        } else {
            water_level(&self.domains(rule)?, runs.iter().map(|run| run.len() as u32).sum())
        };
        let most = rule.most_beside(least);
        let index = self.start.index();
        let on_host =
            |pods: &[PodId]| pods.iter().filter(|&&pod| index.profile(pod).is_counted_by(rule.counter)).count();
        // The policy gives way where the maximums leave no other choice, and the bound with it.
        let is_kept =
            |&pod: &PodId| on_host(&self.plan.snapshot.host(self.nodes[&pod]).pods) as u32 <= most.saturating_add(1);
        (self.start.index().counters[rule.counter].key == HOSTNAME_KEY || runs.iter().copied().flatten().all(is_kept))
            .then_some(most)
    }

    /// Every domain that there is or that the policy counts on, with its pods so far.
    fn domains(&self, rule: &SpreadRule) -> Option<Vec<(DomainId, u32)>> {
        let (index, snapshot) = (self.start.index(), &self.start.snapshot);
        let Coming::Domains(coming) = self.future_domains.get(&rule.counter)? else { return None };
        let present =
            snapshot.scope_nodes(index.counters[rule.counter].scope?).into_iter().flat_map(|nodes| nodes.domains());
        let mut domains: Vec<DomainId> = present.chain(coming.iter().copied()).collect();
        domains.sort_unstable();
        domains.dedup();
        let counts = domains.into_iter().map(|domain| (domain, snapshot.count(rule.counter, domain)));
        (!counts_daemons(index, rule.counter)).then(|| counts.collect())
    }

    /// How many of a run's pods its first wide spread forces into each domain.
    fn forced_domains(&self, run: &[PodId]) -> Vec<(KeyId, DomainId, u32)> {
        let index = self.start.index();
        let forced = |rule: &SpreadRule| {
            let domains = self.domains(rule).filter(|_| self.bound_by(rule).is_some_and(|runs| runs.len() == 1))?;
            // With the emptiest domain at `least`, each of the others can rise to `least + max_skew`.
            let room_at = |least: u32| -> u64 {
                let room = domains
                    .iter()
                    .map(|&(_, count)| u64::from(least.saturating_add(rule.max_skew).saturating_sub(count)));
                room.sum::<u64>().saturating_sub(rule.max_skew.into())
            };
            let lowest = domains.iter().map(|&(_, count)| count).min()?;
            let least =
                (lowest..=water_level(&domains, run.len() as u32)).find(|&least| room_at(least) >= run.len() as u64)?;
            let is_kept = domains.iter().all(|&(domain, _)| self.plan.snapshot.count(rule.counter, domain) >= least);
            let short = domains.iter().filter(|&&(_, count)| count < least);
            is_kept.then(|| {
                short.map(|&(domain, count)| (index.counters[rule.counter].key, domain, least - count)).collect()
            })
        };
        index.profile(run[0]).spread.iter().find_map(forced).unwrap_or_default()
    }
}

fn counts_daemons(index: &Index, counter: CounterId) -> bool {
    let first = index.input.cluster.pods.len();
    (first..first + index.input.cluster.daemons.len())
        .map(PodId::new)
        .any(|daemon| index.profile(daemon).is_counted_by(counter))
}

/// The highest that the emptiest domain can be raised with so many more pods.
fn water_level(domains: &[(DomainId, u32)], pods: u32) -> u32 {
    let mut counts: Vec<u64> = domains.iter().map(|&(_, count)| count.into()).collect();
    counts.sort_unstable();
    let sums = counts.iter().scan(u64::from(pods), |sum, count| {
        *sum += count;
        Some(*sum)
    });
    sums.zip(1..).map(|(sum, filled)| sum / filled).min().unwrap_or(0) as u32
}

/// What the emptiest host of a spread can never rise above, because some node takes none of the `counted` pods.
fn least_ceiling(snapshot: &Snapshot, rule: &SpreadRule, counted: impl Iterator<Item = PodId> + Clone) -> Option<u32> {
    let index = snapshot.index();
    let scope = index.counters[rule.counter].scope?;
    let mut ceiling = None;
    for (node, host) in snapshot.nodes().filter(|&(node, _)| snapshot.in_scope(scope, node)) {
        let takes = |pod: PodId| {
            fit(&index.group(pod).requests, &host.free)
                && index.admitted(index.profile(pod)).contains(snapshot.machine(node).class)
        };
        let alone = snapshot
            .domain(node, HOSTNAME_KEY)
            .zip(snapshot.scope_nodes(scope))
            .is_some_and(|(host, nodes)| nodes.get(host) == 1);
        if alone && (host.is_draining() || !counted.clone().any(takes)) {
            ceiling = ceiling.into_iter().chain(snapshot.count_near(rule.counter, Site::Node(node))).min();
            if ceiling == Some(0) {
                break;
            }
        }
    }
    ceiling
}

/// Only the items that no node has room for.
fn without_nodes(problem: &Problem) -> Problem {
    let (nodes, kinds): (Vec<Kind>, Vec<Kind>) = problem.kinds.iter().cloned().partition(|kind| kind.existing);
    let mut problem = Problem { kinds, ..problem.clone() };
    problem.items.retain(|item| {
        !nodes.iter().any(|node| problem.sets[item.allowed].contains(node.family) && fit(&item.size, &node.room))
    });
    problem
}

/// Pools the nodes into a few kinds, alike in size and in how much memory they have to a core.
fn with_merged_nodes(problem: &Problem) -> Problem {
    const SIZES: usize = 3;
    let (mut nodes, kinds): (Vec<Kind>, Vec<Kind>) = problem.kinds.iter().cloned().partition(|kind| kind.existing);
    let mut merged = Problem { kinds, ..problem.clone() };
    let mut family = problem.sets.first().map_or(0, FixedBitSet::len);
    nodes.sort_by_key(|node| (node.room[MEMORY_DIMENSION] as f64 / node.room[CPU_DIMENSION].max(1) as f64).to_bits());
    let per_slice = nodes.len().div_ceil(MOST_EXISTING_BINS / SIZES);
    for slice in nodes.chunks_mut(per_slice) {
        slice.sort_by_key(|node| node.room[CPU_DIMENSION]);
        for cell in slice.chunks(slice.len().div_ceil(SIZES)) {
            for set in &mut merged.sets {
                set.grow(family + 1);
                set.set(family, cell.iter().any(|node| set.contains(node.family)));
            }
            let mean = |dimension: usize| {
                let total: u128 = cell.iter().map(|node| u128::from(node.room[dimension].unsigned_abs())).sum();
                total.div_ceil(cell.len() as u128) as i64
            };
            merged.kinds.push(Kind {
                room: (0..cell[0].room.len()).map(mean).collect(),
                widest: Some(packing::roomiest(cell.iter().map(|node| &node.room))),
                family,
                uses: smallvec![(merged.limits.len(), 1)],
                existing: true,
                ..Kind::default()
            });
            merged.limits.push(cell.len() as i64);
            family += 1;
        }
    }
    merged
}
