//! Decides a greedy pass with the caller's weights, scorer and choice of winner.

use super::greedy::{Goal, Outcome, Units, merit};
use crate::draft::Draft;
use crate::hooks::{Candidate, Hooks};

/// Scores the outcomes afresh, and gives the position of the winner.
pub(super) fn winner(draft: &Draft, goal: Goal, hooks: Hooks, outcomes: &mut [Outcome]) -> usize {
    let mut ranked: Vec<(usize, Candidate)> =
        outcomes.iter_mut().map(|outcome| rescore(draft, goal, hooks, outcome)).enumerate().collect();
    // The sort is stable, so the first of equals wins, as it does without hooks.
    ranked.sort_by(|(a, _), (b, _)| {
        outcomes[*b].merit.partial_cmp(&outcomes[*a].merit).unwrap_or(std::cmp::Ordering::Equal)
    });
    let (positions, candidates): (Vec<usize>, Vec<Candidate>) = ranked.into_iter().unzip();
    positions[hooks.winner.map_or(0, |winner| winner(&candidates))]
}

fn rescore(draft: &Draft, goal: Goal, hooks: Hooks, outcome: &mut Outcome) -> Candidate {
    let (index, offer) = (draft.index(), outcome.offer);
    let template = &index.input.constraint.pools[offer.place.pool].templates[offer.place.template];
    if let Some(weights) = hooks.weights.and_then(|weights| weights(&template.instance_type)) {
        let units = Units::new(index, weights);
        let placed = outcome.placed.iter().map(|&(pod, _)| units.of(&index.group(pod).requests)).sum();
        outcome.merit = merit(goal, offer, &units, placed, &outcome.free);
    }
    let mut candidate = Candidate {
        offering: offer.place,
        hourly: offer.cost,
        placed: outcome.placed.iter().map(|&(pod, _)| pod).collect(),
        room: index.named(offer.room.iter().copied()),
        free: index.named(outcome.free.iter().copied()),
        score: outcome.merit.0,
    };
    if let Some(scorer) = hooks.scorer {
        let score = scorer(&candidate);
        candidate.score = if score.is_nan() { f64::MIN } else { score.clamp(f64::MIN, f64::MAX) };
        outcome.merit = (candidate.score, -offer.cost.units());
    }
    candidate
}
