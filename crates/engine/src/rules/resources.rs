//! Requests against what is free.

use crate::amounts::fit;
use crate::index::Index;
use crate::refusal::Refusal;

/// Names the resource that falls shortest.
pub(super) fn refusal(index: &Index, requests: &[i64], free: &[i64]) -> Option<Refusal> {
    let covered = |&dimension: &usize| free[dimension].max(0) as f64 / requests[dimension] as f64;
    let short = (0..requests.len()).filter(|&dimension| !fit(&[requests[dimension]], &[free[dimension]]));
    let dimension = short.min_by(|a, b| covered(a).total_cmp(&covered(b)))?;
    let (requested, free) = (requests[dimension], free[dimension].max(0));
    Some(match dimension.checked_sub(index.resources) {
        None => Refusal::Insufficient { resource: index.dimensions[dimension].clone(), requested, free },
        Some(supply) => index.claims.supplies.refusal(supply, requested, free),
    })
}
