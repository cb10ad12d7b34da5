//! The reasons to remove a node, one module each.
//!
//! A selector names nodes and says whether they must go or may. It can add blockers, and lift those that its reason
//! overrides. The search does the rest: nodes that must go are repacked together with those that may.

mod idle;
mod wasteful;

use super::problem::Problem;
use crate::model::{Clocks, NodeId};
use crate::removal::Reason;

/// `Clocks` are those to pass to the next plan.
type Selector = fn(&mut Problem, &mut Clocks) -> Vec<(NodeId, Selection)>;

/// The first to name a node gives its reason.
const SELECTORS: [Selector; 2] = [idle::select, wasteful::select];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Selection {
    pub urgency: Urgency,
    /// Absent for a saving, whose reason depends on what the step does.
    pub reason: Option<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// It goes if that is safe, whatever it saves. Its like may be bought, and it waits for no hold.
    Must,
    /// It goes if that pays for its evictions.
    May,
}

pub(super) fn select(problem: &mut Problem, clocks: &mut Clocks) {
    for selector in SELECTORS {
        for (node, selection) in selector(problem, clocks) {
            problem.selections[node].get_or_insert(selection);
        }
    }
}
