//! Sizes and room, as one number for each dimension.

use smallvec::SmallVec;

/// One amount for each of the index's dimensions.
pub type Amounts = SmallVec<[i64; 4]>;

/// A resource that a pod does not request never refuses it, even on an overcommitted node.
pub(crate) fn fit(requests: &[i64], free: &[i64]) -> bool {
    requests.iter().zip(free).all(|(&requested, &free)| requested <= free || requested == 0)
}
