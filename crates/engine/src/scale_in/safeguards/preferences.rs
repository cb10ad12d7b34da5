//! A pod's own wishes: a preferred anti-affinity or a soft spread that is met stays met, and a hard spread counts the
//! domains that the pools offer, though the scheduler forgets a domain with its last node.

use std::collections::BTreeSet;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::index::{ClassId, CounterId, DomainId, HOSTNAME_KEY, Index};
use crate::market::Market;
use crate::model::{Ids, NodeId, PodId};
use crate::scale_in::blockers::is_evicted;
use crate::scale_in::layout::Layout;
use crate::scale_in::problem::Problem;
use crate::snapshot::{Site, Snapshot};

/// By the counter that each wish is about.
pub(super) struct Preferences(FxHashMap<CounterId, Wish>);

#[derive(Default)]
struct Wish {
    /// The pods that the counter counts, less those that go with their node or are promised none.
    counted: Vec<PodId>,
    /// The pods that prefer to be away from those, and are. Sorted.
    apart: Vec<PodId>,
    /// The tightest skew of the soft spreads that are met.
    soft_skew: Option<u32>,
    /// Those of a spread's domains that are not hosts: where nodes are, and for a hard one where they can be bought.
    domains: BTreeSet<DomainId>,
    offered_domains: BTreeSet<DomainId>,
    /// The most counted pods that any domain starts with.
    most: u32,
}

impl Preferences {
    pub fn new(start: &Snapshot, market: &Market, origins: &IndexVec<PodId, Option<NodeId>>) -> Self {
        let index = start.index();
        let pods = index.input.cluster.pods.iter_enumerated().zip(origins);
        let placed = pods.filter(|((_, pod), _)| is_evicted(pod) && !pod.is_expendable());
        let placed: Vec<(PodId, NodeId)> = placed.filter_map(|((id, _), node)| Some((id, (*node)?))).collect();
        let present: BTreeSet<ClassId> = start.nodes().map(|(node, _)| start.machine(node).class).collect();
        let offered: BTreeSet<ClassId> = market.offers.iter().map(|offer| offer.class).collect();

        let (mut wishes, mut seen) = (FxHashMap::<CounterId, Wish>::default(), FxHashSet::default());
        for &(pod, node) in &placed {
            let profile = index.profile(pod);
            for counter in shunned(index, pod) {
                if start.count_near(counter, Site::Node(node)).unwrap_or(0) <= u32::from(profile.is_counted_by(counter))
                {
                    wishes.entry(counter).or_default().apart.push(pod);
                }
            }
            if !seen.insert(index.group(pod).profile) {
                continue;
            }
            for spread in profile.soft_spread.iter().filter(|_| !profile.soft_spread_is_built_in) {
                let (least, most) = extremes(start, spread.counter);
                if most - least <= spread.max_skew {
                    let wish = wishes.entry(spread.counter).or_default();
                    wish.soft_skew = Some(wish.soft_skew.map_or(spread.max_skew, |skew| skew.min(spread.max_skew)));
                    (wish.domains, wish.most) = (domains(index, spread.counter, present.iter()), most);
                }
            }
            for rule in profile.spread.iter().filter(|rule| index.counters[rule.counter].key != HOSTNAME_KEY) {
                let wish = wishes.entry(rule.counter).or_default();
                let open = offered.iter().filter(|&&class| index.admitted(profile).contains(class));
                wish.offered_domains.extend(domains(index, rule.counter, open.chain(&present)));
            }
        }
        for &(pod, _) in &placed {
            for counter in &index.profile(pod).counted_by {
                wishes.get_mut(counter).into_iter().for_each(|wish| wish.counted.push(pod));
            }
        }
        Self(wishes)
    }

    /// The counters of the pod's preferred anti-affinities that are met.
    pub fn met_by(&self, index: &Index, pod: PodId) -> impl Iterator<Item = CounterId> {
        shunned(index, pod)
            .filter(move |counter| self.0.get(counter).is_some_and(|it| it.apart.binary_search(&pod).is_ok()))
    }

    pub fn breaks(&self, problem: &Problem, layout: &Layout, pod: PodId, node: NodeId) -> bool {
        let profile = problem.index.profile(pod);
        let view = |counter: CounterId| Some(View { problem, layout, pod, node, counter, wish: self.0.get(&counter)? });
        let mut hard = profile.spread.iter().filter_map(|rule| Some((view(rule.counter)?, rule.max_skew)));
        self.met_by(problem.index, pod).filter_map(view).any(|view| view.beside(&view.wish.counted) > 0)
            || (profile.counted_by.iter().copied().filter_map(view))
                .any(|view| view.beside(&view.wish.apart) > 0 || view.breaks_soft_spread())
            || hard.any(|(view, skew)| view.breaks_hard_spread(skew))
    }
}

/// One wish, as seen from a pod that is taken to be on a node.
struct View<'v, 'a> {
    problem: &'v Problem<'a>,
    layout: &'v Layout<'v>,
    pod: PodId,
    node: NodeId,
    counter: CounterId,
    wish: &'v Wish,
}

impl View<'_, '_> {
    /// Absent if the node lacks the key, or takes no part in the spread.
    fn domain(&self, snapshot: &Snapshot, node: NodeId) -> Option<DomainId> {
        let (index, counter) = (self.problem.index, self.problem.index.counters[self.counter]);
        let takes_part = counter.scope.is_none_or(|it| index.scopes[it].classes.contains(snapshot.machine(node).class));
        snapshot.domain(node, counter.key).filter(|_| takes_part)
    }

    fn domain_of(&self, pod: PodId) -> Option<DomainId> {
        let node = if pod == self.pod { self.node } else { self.layout.node_of(self.problem, pod)? };
        self.domain(&self.layout.snapshot, node)
    }

    /// How many others of these pods share the pod's domain.
    fn beside(&self, pods: &[PodId]) -> u32 {
        let Some(own) = self.domain_of(self.pod) else { return 0 };
        pods.iter().filter(|&&other| other != self.pod && self.domain_of(other) == Some(own)).count() as u32
    }

    /// Whether the pod is in the domain that it started in, and has not been sent elsewhere since.
    fn stays(&self) -> bool {
        let home = self.domain(&self.problem.start, self.problem.source(self.pod));
        let now = self.layout.node_of(self.problem, self.pod).and_then(|it| self.domain(&self.layout.snapshot, it));
        home == now && home == self.domain_of(self.pod)
    }

    fn counts(&self, domains: &BTreeSet<DomainId>) -> SmallVec<[(DomainId, u32); 8]> {
        let mut counts: SmallVec<[(DomainId, u32); 8]> = domains.iter().map(|&domain| (domain, 0)).collect();
        for domain in self.wish.counted.iter().filter_map(|&pod| self.domain_of(pod)) {
            match counts.iter_mut().find(|(known, _)| *known == domain) {
                Some((_, count)) => *count += 1,
                None => counts.push((domain, 1)),
            }
        }
        counts
    }

    fn breaks_soft_spread(&self) -> bool {
        let Some(skew) = self.wish.soft_skew else { return false };
        if self.problem.index.counters[self.counter].key == HOSTNAME_KEY {
            // Hosts come and go, so skew is measured from an empty one, or else no host gets more than any had.
            return self.beside(&self.wish.counted) >= skew.max(self.wish.most);
        }
        !self.stays() && {
            let counts = self.counts(&self.wish.domains).into_iter().map(|(_, count)| count);
            counts.clone().max().unwrap_or(0) - counts.min().unwrap_or(0) > skew
        }
    }

    fn breaks_hard_spread(&self, skew: u32) -> bool {
        !self.wish.offered_domains.is_empty() && !self.stays() && {
            let (counts, own) = (self.counts(&self.wish.offered_domains), self.domain_of(self.pod));
            let least = counts.iter().map(|&(_, count)| count).min().unwrap_or(0);
            counts.iter().any(|&(domain, count)| Some(domain) == own && count - least > skew)
        }
    }
}

/// The counters of the pod's own preferred anti-affinity.
fn shunned<'i>(index: &'i Index, pod: PodId) -> impl Iterator<Item = CounterId> + use<'i> {
    let own = index.profile(pod).pulls.iter().take(index.pod(pod).rules.preferences.pods.len());
    own.filter(|&&(_, weight)| weight < 0).map(|&(counter, _)| counter)
}

/// The fewest and the most pods in a domain of a spread.
fn extremes(snapshot: &Snapshot, counter: CounterId) -> (u32, u32) {
    let Some(tally) = snapshot.tally(counter) else { return (0, 0) };
    let nodes = snapshot.index().counters[counter].scope.and_then(|scope| snapshot.scope_nodes(scope));
    let all_occupied = nodes.is_some_and(|nodes| nodes.occupied() <= tally.occupied());
    (tally.least().filter(|_| all_occupied).unwrap_or(0), tally.most())
}

fn domains<'c>(index: &Index, counter: CounterId, classes: impl Iterator<Item = &'c ClassId>) -> BTreeSet<DomainId> {
    let counter = index.counters[counter];
    let taking_part = classes.filter(|&&class| counter.scope.is_none_or(|it| index.scopes[it].classes.contains(class)));
    taking_part.filter_map(|&class| index.classes[class].domains[counter.key]).collect()
}
