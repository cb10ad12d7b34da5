//! What the scheduler made of the advice. Every field here is a promise.

use std::collections::HashSet;
use std::str::FromStr;

use plimsoll_formats::Notice;
use plimsoll_formats::advice::grid::{Align, grid};
use plimsoll_formats::text::{count, grouped, printable, some_of};
use serde::Serialize;

use super::stage::Stage;
use super::trial::Outcome;

const REFUSALS_SHOWN: usize = 10;

/// How many pods may be left pending beyond those that the advice owns up to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    Pods(usize),
    /// Of the pods that were placed.
    Percent(f64),
}

impl FromStr for Tolerance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.trim().strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.trim().parse::<u32>().ok().map(|pods| Self::Pods(pods as usize)),
        };
        parsed.ok_or("write a number of pods, such as 10, or a share of the pods placed, such as 3%")
    }
}

/// The counts are those of the order that went worst. DaemonSets' pods on new nodes count only if they are pending.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub holds: bool,
    nodes_added: usize,
    nodes_awaited: usize,
    nodes_removed: usize,
    placed: usize,
    pending: usize,
    allowed: Allowance,
    refusals: Vec<Refusal>,
    preempted_pod_names: Vec<String>,
    pending_by_order: Vec<usize>,
    pub warnings: Vec<Notice>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Allowance {
    unsatisfied: usize,
    expected_leftover: usize,
    tolerance: usize,
    total: usize,
}

#[derive(Debug, Serialize)]
struct Refusal {
    /// In the scheduler's words.
    message: String,
    objects: Vec<String>,
}

fn pending(outcome: &Outcome) -> usize {
    outcome.refusals.values().map(Vec::len).sum()
}

impl Report {
    pub(super) fn new(stage: &Stage, mut outcomes: Vec<Outcome>, tolerance: Tolerance) -> Self {
        outcomes.sort_by_key(|outcome| outcome.order);
        let pending_by_order = outcomes.iter().map(pending).collect();
        let worst = outcomes.into_iter().rev().max_by_key(pending).unwrap_or_default();

        let daemons: HashSet<String> = stage.daemons.iter().map(|pod| pod.qualified_name()).collect();
        let daemons_pending = worst.refusals.values().flatten().filter(|name| daemons.contains(*name)).count();
        let (placed, pending) = (worst.placed - (daemons.len() - daemons_pending), pending(&worst));
        let tolerance = match tolerance {
            Tolerance::Pods(pods) => pods,
            Tolerance::Percent(share) => (placed as f64 * share / 100.0) as usize,
        };
        let (unsatisfied, expected_leftover) = (stage.claims.unsatisfied, stage.claims.expected_leftover);
        let total = unsatisfied + expected_leftover + tolerance;
        let mut refusals: Vec<_> =
            worst.refusals.into_iter().map(|(message, objects)| Refusal { message, objects }).collect();
        refusals.sort_by_key(|refusal| std::cmp::Reverse(refusal.objects.len()));
        Self {
            holds: pending <= total,
            nodes_added: stage.claims.nodes_added,
            nodes_awaited: stage.claims.nodes_awaited,
            nodes_removed: stage.claims.nodes_removed,
            placed,
            pending,
            allowed: Allowance { unsatisfied, expected_leftover, tolerance, total },
            refusals,
            preempted_pod_names: worst.preempted,
            pending_by_order,
            warnings: stage.warnings.clone(),
        }
    }

    /// Such as "5 pods left pending, of 3 allowed".
    pub fn verdict(&self) -> String {
        format!("{} left pending, of {} allowed", count(self.pending, "pod"), grouped(self.allowed.total as u64))
    }

    pub fn table(&self) -> String {
        let Allowance { unsatisfied, expected_leftover, tolerance, total } = self.allowed;
        let number = |number: usize| grouped(number as u64);
        let row = |title: &str, amount: usize, note: String| vec![title.to_owned(), number(amount), note];
        let by_order = self.pending_by_order.iter().map(|pending| number(*pending)).collect::<Vec<_>>();
        let by_order = if by_order.len() > 1 { format!("by order: {}", by_order.join(", ")) } else { String::new() };
        let (unsatisfied, leftover, tolerance) = (number(unsatisfied), number(expected_leftover), number(tolerance));
        let preempted = &self.preempted_pod_names;
        let rows = [
            Some(row("Nodes added", self.nodes_added, String::new())),
            (self.nodes_awaited > 0).then(|| row("Nodes on order", self.nodes_awaited, String::new())),
            Some(row("Nodes removed", self.nodes_removed, String::new())),
            Some(row("Pods placed", self.placed, String::new())),
            (!preempted.is_empty()).then(|| row("Pods preempted", preempted.len(), some_of(preempted, 3))),
            Some(row("Pods pending", self.pending, by_order)),
            Some(row(
                "Allowed",
                total,
                format!("{unsatisfied} unsatisfied + {leftover} expected + {tolerance} tolerated"),
            )),
        ];
        let rows: Vec<_> = rows.into_iter().flatten().collect();
        let mut out =
            format!("The plan {}: {}.\n\n", if self.holds { "holds" } else { "does not hold" }, self.verdict());
        out += &grid(&[("", Align::Left), ("", Align::Right), ("", Align::Left)], &rows);
        for Refusal { message, objects } in self.refusals.iter().take(REFUSALS_SHOWN) {
            let pods = format!("{} ({})", count(objects.len(), "pod"), some_of(objects, 3));
            out += &format!("\nPending: {}\n  {}\n", printable(&pods), printable(message));
        }
        if self.refusals.len() > REFUSALS_SHOWN {
            out += &format!("\n`-o json` lists {} more.\n", count(self.refusals.len() - REFUSALS_SHOWN, "reason"));
        }
        out
    }
}
