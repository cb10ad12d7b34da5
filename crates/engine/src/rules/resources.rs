//! Requests against what is free.

use crate::index::Index;
use crate::refusal::Refusal;

/// A resource that a pod does not request never refuses it, even on an overcommitted node.
pub(crate) fn fit(requests: &[i64], free: &[i64]) -> bool {
    requests.iter().zip(free).all(|(&requested, &free)| requested <= free || requested == 0)
}

/// Names the resource that falls shortest.
pub(crate) fn refusal(index: &Index, requests: &[i64], free: &[i64]) -> Option<Refusal> {
    let covered = |&dimension: &usize| free[dimension].max(0) as f64 / requests[dimension] as f64;
    let short = (0..requests.len()).filter(|&dimension| !fit(&[requests[dimension]], &[free[dimension]]));
    let dimension = short.min_by(|a, b| covered(a).total_cmp(&covered(b)))?;
    let (requested, free) = (requests[dimension], free[dimension].max(0));
    Some(match dimension.checked_sub(index.resources) {
        None => Refusal::Insufficient { resource: index.dimensions[dimension].clone(), requested, free },
        Some(supply) => index.claims.supplies.refusal(supply, requested, free),
    })
}
