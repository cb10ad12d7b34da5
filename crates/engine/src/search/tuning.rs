//! Every value that trades the planner's time against its cost, or its cost against risk.

// The budget of work

/// A gap to the bound that is not worth another move: list prices are not this exact.
pub(crate) const CLOSE_ENOUGH: f64 = 0.002;
/// From this gap up, the whole budget is worth spending.
pub(crate) const WIDE_GAP: f64 = 0.04;

// Buying

/// A stage's steps for each pair of waiting pods, since the ways to rearrange pods grow with their pairs. A plan for
/// three pods then takes a fraction of a millisecond.
pub(crate) const STEPS_PER_PAIR: u64 = 30_000;
/// The most steps of a stage, so that all stages together answer before a user starts to wait.
pub(crate) const MOST_STAGE_STEPS: u64 = 100_000_000;
/// More moves at once keep more threads busy, but only the best of them is kept.
pub(crate) const MOVES_AT_ONCE: usize = 4;
/// A random search ends after this many moves in vain for each node that it could change.
pub(crate) const FAILURES_PER_NODE: u64 = 12;
/// How near the packer's linear programme comes to its optimum: at first, and once it has overrun its steps.
pub(crate) const LP_TOLERANCE: std::ops::RangeInclusive<f64> = 0.002..=0.03;
/// How far the packer searches for a better way to fill a node with large pods, where rounding finds none.
pub(crate) const PRICING_BRANCHES: u32 = 400;
/// The most nodes that one move of the packer vacates. Larger moves succeed no more often, and cost more.
pub(crate) const MOST_VACATED_NODES: usize = 12;
/// The most kinds of pod that one such move frees, so that its linear programme is solved in a moment.
pub(crate) const MOST_VACATED_KINDS: usize = 60;
/// About how many nodes best fit compares, over all pods. Past that, a wider choice saves next to nothing.
pub(crate) const BEST_FIT_COMPARISONS: usize = 400_000;
/// The share of a typical pod's CPU and memory that the scheduler leaves unused on each node.
pub(crate) const STRANDED_PER_NODE: f64 = 0.55;
/// The slack in pod slots and in hosts that a fleet starts with. The scheduler's scores do not balance those.
pub(crate) const UNSCORED_SLACK: f64 = 0.2;
/// The most arrival orders that rate one fleet. Fewer let a lucky fleet win; more leave too few fleets tried.
pub(crate) const FORECAST_ORDERS: u64 = 16;
/// Waiting is a cost too: each e-fold of leftover pods counts as this share of the cluster's cost.
pub(crate) const PRICE_OF_WAITING: f64 = 0.012;
/// It counts as no more than this share of the plan's, or a large cluster would pay anything for a few pods.
pub(crate) const MOST_PRICE_OF_WAITING: f64 = 0.12;
/// The e-folds are counted from this share of the pods, which is about what luck alone leaves.
pub(crate) const NEGLIGIBLE_LEFTOVER: f64 = 0.001;

// Removing
