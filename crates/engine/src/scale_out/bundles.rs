//! Pods that must share a host, tied into bundles that are placed whole.
//!
//! Placed alone, a pod that others need beside them takes the last room on a node, and they wait for ever.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::amounts::{Amounts, fit};
use crate::draft::Draft;
use crate::id_set::IdSet;
use crate::index::{ClassId, CounterId, GroupId, HOSTNAME_KEY, Index};
use crate::model::{ClaimId, NodeId, PodId};
use crate::rules::Rules;
use crate::snapshot::Snapshot;

/// Interchangeable bundles. Most are of one pod.
pub(super) struct Run {
    /// Bundle after bundle, each in an order that schedules.
    pub pods: Vec<PodId>,
    /// The pods in one bundle, and what they request together.
    pub each: usize,
    pub requests: Amounts,
}

impl Run {
    pub fn first(&self) -> &[PodId] {
        &self.pods[..self.each]
    }

    pub fn bundles(&self) -> std::slice::Chunks<'_, PodId> {
        self.pods.chunks(self.each)
    }
}

/// Whether pods that must share a host are placed together, or take what they can get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ties {
    Kept,
    Cut,
}

/// The waiting pods by falling priority, and within a priority the bundles first.
pub(super) fn runs(draft: &Draft, ties: Ties) -> Vec<Run> {
    let index = draft.index();
    let bundles = if ties == Ties::Kept { tie(draft) } else { Vec::new() };
    let bundled: IdSet<PodId> = bundles.iter().flatten().copied().collect();
    let mut alike = IndexMap::<Vec<GroupId>, Run, FxBuildHasher>::default();
    for bundle in bundles {
        let run = || Run { pods: Vec::new(), each: bundle.len(), requests: total(index, &bundle) };
        alike.entry(bundle.iter().map(|&pod| index.group_id(pod)).collect()).or_insert_with(run).pods.extend(&bundle);
    }
    let singles = draft.waiting.chunk_by(|&a, &b| index.group_id(a) == index.group_id(b)).map(|pods| Run {
        pods: pods.iter().copied().filter(|&pod| !bundled.contains(pod)).collect(),
        each: 1,
        requests: index.group(pods[0]).requests.clone(),
    });
    let mut runs: Vec<Run> = alike.into_values().chain(singles).filter(|run| !run.pods.is_empty()).collect();
    runs.sort_by_key(|run| std::cmp::Reverse(priority(index, run.first())));
    runs
}

pub(super) fn priority(index: &Index, bundle: &[PodId]) -> i32 {
    bundle.iter().map(|&pod| index.group(pod).priority).max().unwrap_or(0)
}

pub(super) fn admitted(index: &Index, bundle: &[PodId], class: ClassId) -> bool {
    bundle.iter().all(|&pod| index.admitted(index.profile(pod)).contains(class))
}

pub(super) fn total(index: &Index, pods: &[PodId]) -> Amounts {
    let along = |dimension| pods.iter().map(|&pod| index.group(pod).requests[dimension]).fold(0, i64::saturating_add);
    (0..index.dimensions.len()).map(along).collect()
}

/// The snapshot with the bundle on a node, if the rules allow that. Room is the caller's concern.
pub(super) fn bound<'a>(snapshot: &Snapshot<'a>, bundle: &[PodId], node: NodeId) -> Option<Snapshot<'a>> {
    let mut fork = snapshot.fork();
    for &pod in bundle {
        fork.passes_pod_rules(pod, crate::snapshot::Site::Node(node)).then(|| fork.bind(pod, node))?;
    }
    Some(fork)
}

/// What draws a pod to the host of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Tie {
    Affinity(CounterId),
    Claim(ClaimId),
}

/// All of a pod's affinity terms count the same pods, so one stands for them.
pub(super) fn tie_of(index: &Index, pod: PodId) -> Option<Tie> {
    let by_host = index.profile(pod).affinity.iter().find(|&&counter| index.counters[counter].key == HOSTNAME_KEY);
    by_host.map(|&counter| Tie::Affinity(counter)).or_else(|| shared_claims(index, pod).next())
}

fn shared_claims(index: &Index, pod: PodId) -> impl Iterator<Item = Tie> {
    let claims = if index.profile(pod).has_contested_claims { &index.pod(pod).claims[..] } else { &[] };
    claims.iter().filter(|&&claim| index.claims.draws_together(index.input, claim)).map(|&claim| Tie::Claim(claim))
}

/// Deals each tied pod to the next bundle that has a pod it needs, so that bundles stay as small as they can be.
fn tie(draft: &Draft) -> Vec<Vec<PodId>> {
    let index = draft.index();
    let mut tied: Vec<(PodId, Tie)> =
        draft.waiting.iter().filter_map(|&pod| Some((pod, tie_of(index, pod)?))).collect();
    if tied.is_empty() {
        return Vec::new();
    }
    let nodes = draft.snapshot.nodes().map(|(node, host)| (draft.snapshot.machine(node).class, &host.free));
    let mut bundler = Bundler {
        index,
        rooms: draft.best_affordable().map(|offer| (offer.class, offer.room)).chain(nodes).collect(),
        bundles: Vec::new(),
        anchors: tied.iter().map(|&(_, tie)| (tie, Default::default())).collect(),
    };
    draft.waiting.iter().filter(|&&pod| tie_of(index, pod).is_none()).for_each(|&pod| bundler.open(pod));
    // A pod that has joined a bundle can be the one that the next needs.
    loop {
        let (before, mut refused) = (tied.len(), None);
        tied.retain(|&(pod, tie)| {
            let waits = refused == Some((index.group_id(pod), tie)) || !bundler.join(pod, tie);
            refused = waits.then_some((index.group_id(pod), tie));
            waits
        });
        if tied.len() == before {
            return bundler.bundles.into_iter().filter(|bundle| bundle.len() > 1).collect();
        }
    }
}

struct Bundler<'b> {
    index: &'b Index<'b>,
    /// Of every node that there is or could be.
    rooms: Vec<(ClassId, &'b Amounts)>,
    bundles: Vec<Vec<PodId>>,
    /// For each tie, the bundles with a pod that meets it, and whose turn it is.
    anchors: FxHashMap<Tie, (Vec<usize>, usize)>,
}

impl Bundler<'_> {
    fn open(&mut self, pod: PodId) {
        self.bundles.push(Vec::new());
        self.add(pod, self.bundles.len() - 1);
    }

    fn add(&mut self, pod: PodId, bundle: usize) {
        self.bundles[bundle].push(pod);
        let counters = self.index.profile(pod).counted_by.iter().map(|&counter| Tie::Affinity(counter));
        for tie in counters.chain(shared_claims(self.index, pod)) {
            if let Some((anchors, _)) =
                self.anchors.get_mut(&tie).filter(|(anchors, _)| anchors.last() != Some(&bundle))
            {
                anchors.push(bundle);
            }
        }
    }

    fn join(&mut self, pod: PodId, tie: Tie) -> bool {
        self.index.checkpoint();
        let (anchors, turn) = &self.anchors[&tie];
        let mut in_turn = (*turn..turn + anchors.len()).map(|turn| (turn, anchors[turn % anchors.len()]));
        if let Some((turn, bundle)) = in_turn.find(|&(_, bundle)| self.can_share(&self.bundles[bundle], pod)) {
            self.anchors.entry(tie).or_default().1 = turn + 1;
            self.add(pod, bundle);
            return true;
        }
        let meets_it_alone = !matches!(tie, Tie::Affinity(counter) if !self.index.profile(pod).is_counted_by(counter));
        let is_first = anchors.is_empty() && meets_it_alone;
        if is_first {
            self.open(pod);
        }
        is_first
    }

    fn can_share(&self, bundle: &[PodId], pod: PodId) -> bool {
        let (index, profile) = (self.index, self.index.profile(pod));
        let others = || bundle.iter().map(|&other| index.profile(other));
        let counted = |counter: CounterId| others().filter(|other| other.is_counted_by(counter)).count() as u32;
        let all: SmallVec<[PodId; 4]> = bundle.iter().copied().chain([pod]).collect();
        let requests = total(index, &all);
        profile.exclusions().all(|counter| counted(counter) == 0)
            && profile.spread.iter().all(|rule| counted(rule.counter) <= rule.most_beside(0))
            && !others().flat_map(|it| &it.ports).any(|port| profile.ports.iter().any(|own| own.collides_with(port)))
            && self.rooms.iter().any(|&(class, room)| fit(&requests, room) && admitted(index, &all, class))
    }
}
