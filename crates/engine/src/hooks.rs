//! Code of the caller's that the planner calls, from any of its threads.

use std::fmt;

use crate::model::{Money, OfferingRef, PodId, Resources};
use crate::options::Weights;
use crate::plan::Plan;

type Hook<'h, In, Out> = Option<&'h (dyn Fn(&In) -> Out + Sync + 'h)>;

/// All but the last steer the greedy strategies' purchases for pending pods, and nothing else.
#[derive(Clone, Copy, Default)]
pub struct Hooks<'h> {
    /// The weights of an instance type, where they are not those of the options.
    pub weights: Hook<'h, str, Option<Weights>>,
    /// Replaces a candidate's score.
    pub scorer: Hook<'h, Candidate, f64>,
    /// Gets the candidates of a pass, the best first, and gives the position of the one to buy.
    pub winner: Hook<'h, [Candidate], usize>,
    /// Called once, as soon as the new nodes of step 0 are final. The rest of the plan may not be.
    pub on_step_zero: Hook<'h, Plan, ()>,
}

/// One more node that a pass could buy.
#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub offering: OfferingRef,
    pub hourly: Money,
    /// Pods placed on the node, and those that it unblocks elsewhere.
    pub placed: Vec<PodId>,
    /// What its DaemonSets leave, of the resources that some pod asks for.
    pub room: Resources,
    /// What its pods then leave.
    pub free: Resources,
    /// Higher is better.
    pub score: f64,
}

impl Hooks<'_> {
    /// Whether the caller may favour a node for reasons that the planner cannot see.
    pub(crate) fn have_a_say(&self) -> bool {
        self.weights.is_some() || self.scorer.is_some() || self.winner.is_some()
    }

    pub(crate) fn announce(&self, plan: &Plan) {
        self.on_step_zero.inspect(|listener| listener(plan));
    }
}

impl fmt::Debug for Hooks<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Hooks").finish_non_exhaustive()
    }
}
