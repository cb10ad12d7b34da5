//! What the plan does for the pods that only stand in for room, told by their owners.

use std::collections::{BTreeMap, HashMap};

use plimsoll_api::advice::{Reservation, Room, Terms};
use plimsoll_api::text::{count, grouped, some_of};
use plimsoll_engine::lifecycle;
use plimsoll_engine::model::{self, Ids, Input, PodId};
use plimsoll_engine::plan::{self, Plan, Target};

use crate::advice::unsatisfied;

pub(super) fn build(input: &Input, plan: &Plan) -> Vec<Reservation> {
    let pods = &input.cluster.pods;
    let is_stand_in = |pod: PodId| pods[pod].stand_in.is_some();
    let targets: HashMap<PodId, Target> =
        plan.assignments.iter().filter(|it| is_stand_in(it.pod)).map(|it| (it.pod, it.node)).collect();
    let left = plan.unsatisfied.iter().flat_map(|entry| entry.pods.iter().map(move |&pod| (pod, entry)));
    let left: HashMap<PodId, &plan::Unsatisfied> = left.filter(|&(pod, _)| is_stand_in(pod)).collect();

    let mut owners = BTreeMap::<_, (Reservation, Option<&plan::Unsatisfied>)>::new();
    for (id, pod, owner) in pods.iter_enumerated().filter_map(|(id, pod)| Some((id, pod, pod.stand_in.as_ref()?))) {
        let (entry, refusal) = owners.entry((&owner.kind, &pod.namespace, &owner.name)).or_insert_with(|| {
            let (kind, name) = (owner.kind.to_string(), format!("{}/{}", pod.namespace, owner.name));
            (Reservation { kind, name, terms: terms(owner.terms), ..Reservation::default() }, None)
        });
        entry.pods += 1;
        match targets.get(&id) {
            Some(&Target::Existing(node)) if lifecycle::once_started(input, &input.cluster.nodes[node]).is_none() => {
                entry.on_existing_nodes += 1;
            }
            Some(Target::Existing(_) | Target::Awaited(_)) => entry.on_awaited_nodes += 1,
            Some(Target::New(_)) => entry.on_new_nodes += 1,
            None => *refusal = refusal.or(left.get(&id).copied()),
        }
    }
    owners.into_values().map(|(entry, refusal)| concluded(input, entry, refusal)).collect()
}

fn terms(terms: model::Terms) -> Terms {
    match terms {
        model::Terms::BestEffort => Terms::BestEffort,
        model::Terms::AllOrNone => Terms::AllOrNone,
        model::Terms::AllOrNoneUnbought => Terms::CheckOnly,
        model::Terms::Booked => Terms::Booked,
    }
}

fn concluded(input: &Input, entry: Reservation, refusal: Option<&plan::Unsatisfied>) -> Reservation {
    let places = [
        (entry.on_existing_nodes, "existing nodes"),
        (entry.on_awaited_nodes, "nodes on their way"),
        (entry.on_new_nodes, "new nodes"),
    ];
    let placed: usize = places.iter().map(|(pods, _)| pods).sum();
    let number = |pods: usize| grouped(pods as u64);
    let shares: Vec<String> = places
        .iter()
        .filter(|(pods, _)| *pods > 0)
        .map(|(pods, place)| format!("{} on {place}", number(*pods)))
        .collect();
    let (wanted, shares) = (count(entry.pods, "pod"), some_of(&shares, 3));
    let (code, mut message) = match (placed, refusal.map_or(0, |it| it.would_fit as usize)) {
        _ if entry.on_existing_nodes == entry.pods => {
            (Room::Available, format!("existing nodes have room for {wanted}"))
        }
        _ if placed == entry.pods => (Room::Planned, format!("room for {wanted}: {shares}")),
        (0, 0) => (Room::Unmet, format!("no room for {wanted}")),
        (0, some) => (Room::Unmet, format!("only {} of {wanted} would get room, so none does", number(some))),
        _ => (Room::Partial, format!("room for only {} of {wanted}: {shares}", number(placed))),
    };
    if placed < entry.pods {
        let entry = refusal.map(|refusal| unsatisfied(input, refusal));
        let reasons: Vec<String> =
            entry.iter().flat_map(|it| it.reasons()).map(|(subject, reason)| format!("{subject}: {reason}")).collect();
        message += &match (refusal, reasons.is_empty()) {
            (None, _) => ". Scale-out was not planned".into(),
            (_, true) => ". No node is ready".into(),
            (_, false) => format!(". {}", reasons.join("; ")),
        };
    }
    Reservation { code, message, ..entry }
}
