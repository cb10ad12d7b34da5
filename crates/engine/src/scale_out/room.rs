//! Puts waiting pods on the nodes that are already there.

use super::bundles::{self, Run, Tie, Ties};
use crate::amounts::{Amounts, fit};
use crate::draft::Draft;
use crate::index::{ClassId, PODS_DIMENSION};
use crate::model::{NodeId, PodId};
use crate::rules::Rules;
use crate::scheduler::score::node_preference;
use crate::snapshot::Site;
use crate::tuning::BEST_FIT_COMPARISONS;

/// The fewest nodes that are compared for a pod, and the most for a bundle, which is dear to ask about.
const NARROW_WINDOW: usize = 8;

struct Vacancy {
    node: NodeId,
    class: ClassId,
    free: Amounts,
}

/// Places each nominated pod on its node, where the scheduler holds room for it.
pub(crate) fn place_nominated(draft: &mut Draft) {
    let index = draft.index();
    let placement = |&pod: &PodId| Some((pod, index.node_named(index.pod(pod).nominated_node.as_ref()?)?));
    let placements = draft
        .waiting
        .iter()
        .filter_map(placement)
        .filter(|&(pod, node)| draft.snapshot.contains(node) && draft.may_use(pod, node));
    draft.place_all(placements.collect());
}

/// Best fit, largest pods first. Pods that must share a host go together where they can.
pub(crate) fn fill(draft: &mut Draft) {
    fill_with(draft, Ties::Kept);
    if has_ties(draft) {
        fill_with(draft, Ties::Cut);
    }
}

pub(super) fn has_ties(draft: &Draft) -> bool {
    draft.waiting.iter().any(|&pod| bundles::tie_of(draft.index(), pod).is_some())
}

pub(super) fn fill_with(draft: &mut Draft, ties: Ties) {
    let mut vacancies = vacancies(draft);
    if vacancies.is_empty() {
        return;
    }
    // A pod that has its anchor on a node already needs no other.
    let is_anchored = |draft: &Draft, run: &Run| match bundles::tie_of(draft.index(), run.pods[0]) {
        Some(Tie::Affinity(counter)) => draft.snapshot.tally(counter).is_some_and(|pods| pods.occupied() > 0),
        _ => false,
    };
    if ties == Ties::Kept && has_ties(draft) {
        let anchored = bundles::runs(draft, Ties::Cut).into_iter().filter(|run| is_anchored(draft, run)).collect();
        best_fit(draft, &mut vacancies, anchored);
    }
    best_fit(draft, &mut vacancies, bundles::runs(draft, ties));
}

/// The pods that no purchase could help go ahead of their priority's others.
fn best_fit(draft: &mut Draft, vacancies: &mut [Vacancy], mut runs: Vec<Run>) {
    let (index, scale) = (draft.index(), scale(draft, vacancies));
    let window = (BEST_FIT_COMPARISONS / draft.waiting.len().max(1)).max(NARROW_WINDOW);
    runs.sort_by_cached_key(|run| {
        index.checkpoint();
        let can_buy = draft.affordable().any(|offer| draft.market.suits(offer, run.pods[0]));
        (std::cmp::Reverse(bundles::priority(index, run.first())), can_buy)
    });

    let since = draft.placed.len();
    let mut open: Vec<_> = runs.iter().map(|run| (run, run.bundles().peekable(), 0)).collect();
    loop {
        let before = draft.placed.len();
        for (run, left, cursor) in &mut open {
            let window = if run.each == 1 { window } else { NARROW_WINDOW };
            while let Some(&bundle) = left.peek()
                && let Some(at) = tightest(draft, vacancies, (bundle, &run.requests), &scale, (*cursor, window))
            {
                let vacancy = &mut vacancies[at];
                bundle.iter().for_each(|&pod| draft.place(pod, vacancy.node));
                vacancy.free.clone_from(&draft.snapshot.host(vacancy.node).free);
                *cursor = at;
                left.next();
            }
        }
        // Only a spread or an affinity can come to allow what it refused.
        let may_open = |run: &Run| run.first().iter().any(|&pod| index.profile(pod).can_be_unblocked());
        open.retain(|(run, left, _)| left.len() > 0 && may_open(run));
        if open.is_empty() || draft.placed.len() == before {
            return draft.strike_placed(since);
        }
    }
}

/// The nodes that might take some waiting pod.
pub(crate) fn roomy_nodes(draft: &Draft) -> Vec<NodeId> {
    let requests = draft.waiting.iter().map(|&pod| &draft.index().group(pod).requests);
    let mut smallest: Option<Amounts> = None;
    for requests in requests {
        let smallest = smallest.get_or_insert_with(|| requests.clone());
        smallest.iter_mut().zip(requests).for_each(|(least, &amount)| *least = amount.min(*least));
    }
    let Some(smallest) = smallest else { return Vec::new() };
    draft
        .snapshot
        .nodes()
        .filter(|(_, host)| !host.is_draining() && fit(&smallest, &host.free))
        .map(|(node, _)| node)
        .collect()
}

fn vacancies(draft: &Draft) -> Vec<Vacancy> {
    let vacancy = |node: NodeId| Vacancy {
        node,
        class: draft.snapshot.machine(node).class,
        free: draft.snapshot.host(node).free.clone(),
    };
    roomy_nodes(draft).into_iter().map(vacancy).collect()
}

/// Of the first `window` vacancies from `start` that take the bundle, the one that it likes best and then suits best.
fn tightest(
    draft: &Draft,
    vacancies: &[Vacancy],
    (bundle, requests): (&[PodId], &Amounts),
    scale: &[f32],
    (start, window): (usize, usize),
) -> Option<usize> {
    draft.index().checkpoint();
    let (index, pod) = (draft.index(), bundle[0]);
    let (admitted, has_no_pod_rules) = (index.admitted(index.profile(pod)), draft.snapshot.has_no_pod_rules(pod));
    let takes_the_rest = |vacancy: &Vacancy| {
        bundles::admitted(index, bundle, vacancy.class)
            && bundle.iter().all(|&pod| draft.may_use(pod, vacancy.node))
            && bundles::bound(&draft.snapshot, bundle, vacancy.node).is_some()
    };
    let takes = |&at: &usize| {
        let vacancy = &vacancies[at];
        fit(requests, &vacancy.free)
            && admitted.contains(vacancy.class)
            && draft.may_use(pod, vacancy.node)
            && (has_no_pod_rules || draft.snapshot.passes_pod_rules(pod, Site::Node(vacancy.node)))
            && (bundle.len() == 1 || takes_the_rest(vacancy))
    };
    let slack = |vacancy: &Vacancy| misfit(requests, &vacancy.free, scale);
    let merit = |&at: &usize| (-node_preference(index, pod, vacancies[at].class), slack(&vacancies[at]).to_bits());
    (start..vacancies.len()).chain(0..start).filter(takes).take(window).min_by_key(merit)
}

/// One over the mean allocatable amount of each resource, on the nodes that have it. Pod slots are left out.
fn scale(draft: &Draft, vacancies: &[Vacancy]) -> Vec<f32> {
    let scale = |dimension: usize| {
        let amounts = vacancies
            .iter()
            .map(|vacancy| draft.snapshot.machine(vacancy.node).allocatable[dimension])
            .filter(|&amount| amount > 0);
        let (nodes, total) = amounts.fold((0.0, 0.0), |(nodes, total), amount| (nodes + 1.0, total + amount as f32));
        if dimension == PODS_DIMENSION { 0.0 } else { nodes / f32::max(total, 1.0) }
    };
    (0..draft.index().resources).map(scale).collect()
}

/// Low where the free room has the shape of the request, so that neither CPU nor memory is stranded, and is small.
fn misfit(requests: &[i64], free: &[i64], scale: &[f32]) -> f32 {
    let (mut product, mut request_squares, mut free_squares) = (0.0, 0.0, 0.0);
    for ((&request, &free), scale) in requests.iter().zip(free).zip(scale) {
        let (request, free) = (request as f32 * scale, free.max(0) as f32 * scale);
        product += request * free;
        request_squares += request * request;
        free_squares += free * free;
    }
    let cosine = product / f32::sqrt(request_squares * free_squares).max(f32::MIN_POSITIVE);
    2.0 - cosine + 0.1 * free_squares.sqrt()
}
