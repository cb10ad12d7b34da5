//! Stand-ins that nothing is bought for. Bookings get room before any pod, and checks get what the plan leaves.

use super::{explain, room};
use crate::draft::Draft;
use crate::groups;
use crate::index::PodId;
use crate::market::Market;
use crate::model::{Pod, Terms};
use crate::plan::Unsatisfied;
use crate::snapshot::{NodeId, Snapshot};

pub(super) fn is_one(pod: &Pod) -> bool {
    pod.stand_in.as_ref().is_some_and(|owner| matches!(owner.terms, Terms::Booked | Terms::AllOrNoneUnbought))
}

/// Seats as many booked pods as fit `base`, and explains the others.
pub(super) fn seat_bookings<'a>(
    market: &'a Market<'a>,
    base: &mut Snapshot<'a>,
) -> (Vec<(PodId, NodeId)>, Vec<Unsatisfied>) {
    let booked = groups::on_terms(&market.index.input.cluster.pods, Terms::Booked).concat();
    if booked.is_empty() {
        return Default::default();
    }
    let mut draft = Draft::new(market, base.fork(), booked);
    room::fill(&mut draft);
    let unsatisfied = without_pools(&draft);
    *base = draft.snapshot;
    (draft.placed, unsatisfied)
}

/// Seats on `plan` each group that fits whole on nodes that are up now, and explains the others.
pub(super) fn seat_checks(plan: &mut Draft) -> Vec<Unsatisfied> {
    let index = plan.index();
    let is_up = |node: NodeId| node < index.input.cluster.nodes.len() && !index.machines[node].starting;
    let mut unsatisfied = Vec::new();
    for group in groups::on_terms(&index.input.cluster.pods, Terms::AllOrNoneUnbought) {
        let mut trial = plan.continued();
        trial.waiting.clear();
        trial.wait_for(group.iter().copied());
        (0..trial.snapshot.next_node()).filter(|&node| !is_up(node)).for_each(|node| trial.snapshot.seal(node));
        room::fill(&mut trial);
        if trial.waiting.is_empty() {
            trial.placed.iter().for_each(|&(pod, node)| plan.place(pod, node));
        } else {
            trial.base = Snapshot::new(index);
            (0..trial.snapshot.next_node()).for_each(|node| trial.snapshot.unseal(node));
            let culprits = trial.waiting.iter().copied().collect();
            unsatisfied.push(groups::refusal(&group, trial.placed.len(), &without_pools(&trial), &culprits));
        }
    }
    unsatisfied
}

/// What a pool could offer is beside the point.
fn without_pools(draft: &Draft) -> Vec<Unsatisfied> {
    explain::unsatisfied(draft, false).into_iter().map(|entry| Unsatisfied { pools: Vec::new(), ..entry }).collect()
}
