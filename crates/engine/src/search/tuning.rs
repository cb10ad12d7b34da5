//! Every value that trades the planner's time against its cost, or its cost against risk.

// The budget of work

/// A gap to the bound that is not worth another move: list prices are not this exact.
pub(crate) const CLOSE_ENOUGH: f64 = 0.002;
/// From this gap up, the whole budget is worth spending.
pub(crate) const WIDE_GAP: f64 = 0.04;

// Buying

// Removing
