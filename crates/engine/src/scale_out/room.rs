//! Puts waiting pods on the nodes that are already there.

use rustc_hash::FxHashMap;

use crate::cancel::checkpoint;
use crate::draft::Draft;
use crate::index::{Amounts, ClassId, GroupId, PODS_DIMENSION, PodId};
use crate::rules::resources::fit;
use crate::scheduler::score::liking;
use crate::snapshot::{NodeId, Site};

/// About how many nodes that fit are compared, over all pods.
const COMPARISONS: usize = 400_000;

struct Vacancy {
    node: NodeId,
    class: ClassId,
    free: Amounts,
}

/// Places each nominated pod on its node, where the scheduler holds room for it.
pub(crate) fn seat_nominated(draft: &mut Draft) {
    let index = draft.index();
    let seat = |&pod: &PodId| Some((pod, index.node_named(index.pod(pod).nominated_node.as_ref()?)?));
    let seats = draft
        .waiting
        .iter()
        .filter_map(seat)
        .filter(|&(pod, node)| draft.snapshot.contains(node) && draft.may_use(pod, node));
    draft.place_all(seats.collect());
}

/// Best fit, largest pods first, with those that no purchase could help ahead of their priority's others.
pub(crate) fn fill(draft: &mut Draft) {
    let index = draft.index();
    let mut vacancies = vacancies(draft);
    if vacancies.is_empty() {
        return;
    }
    let scale = scale(draft, &vacancies);
    let window = (COMPARISONS / draft.waiting.len()).max(8);
    let waiting = draft.waiting.clone();
    let mut runs: Vec<&[PodId]> = waiting.chunk_by(|&a, &b| index.group_id(a) == index.group_id(b)).collect();
    runs.sort_by_cached_key(|run| {
        checkpoint();
        let can_buy = draft.affordable().any(|offer| draft.market.suits(offer, run[0]));
        (std::cmp::Reverse(index.group(run[0]).priority), can_buy)
    });

    let since = draft.placed.len();
    let mut cursors = FxHashMap::<GroupId, usize>::default();
    loop {
        let before = draft.placed.len();
        for run in &mut runs {
            let cursor = cursors.entry(index.group_id(run[0])).or_default();
            while let Some(at) =
                run.first().and_then(|&pod| tightest(draft, &vacancies, pod, &scale, (*cursor, window)))
            {
                let vacancy = &mut vacancies[at];
                draft.place(run[0], vacancy.node);
                vacancy.free.clone_from(&draft.snapshot.host(vacancy.node).free);
                (*cursor, *run) = (at, &run[1..]);
            }
        }
        // Only a spread or an affinity can come to allow what it refused.
        runs.retain(|run| run.first().is_some_and(|&pod| index.profile(pod).can_be_unblocked()));
        if runs.is_empty() || draft.placed.len() == before {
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
        .filter(|(_, host)| !host.draining && fit(&smallest, &host.free))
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

/// Of the first `window` vacancies from `start` that take the pod, the one that it likes best and then suits best.
fn tightest(
    draft: &Draft,
    vacancies: &[Vacancy],
    pod: PodId,
    scale: &[f32],
    (start, window): (usize, usize),
) -> Option<usize> {
    checkpoint();
    let index = draft.index();
    let (requests, admitted) = (&index.group(pod).requests, index.admitted(index.profile(pod)));
    let easygoing = draft.snapshot.is_easygoing(pod);
    let takes = |&at: &usize| {
        let vacancy = &vacancies[at];
        fit(requests, &vacancy.free)
            && admitted.contains(vacancy.class)
            && draft.may_use(pod, vacancy.node)
            && (easygoing || draft.snapshot.gets_along(pod, Site::Node(vacancy.node)))
    };
    let slack = |vacancy: &Vacancy| misfit(requests, &vacancy.free, scale);
    let merit = |&at: &usize| (-liking(index, pod, vacancies[at].class), slack(&vacancies[at]).to_bits());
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
