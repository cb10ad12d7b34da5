//! What the scheduler made of the advice. Every field here is a promise.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use plimsoll_api::Notice;
use plimsoll_api::text::{count, grouped, printable, some_of};
use plimsoll_report::grid::{Align, grid};
use serde::Serialize;

use super::setup::Setup;
use super::trial::Outcome;

const REFUSALS_SHOWN: usize = 10;

/// How many pods may be left pending beyond those that the advice owns up to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    Pods(usize),
    /// Of the pods that were placed, and of each resource that they request.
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
    /// Those that the advice has a node for, and of whose pods none was placed.
    stranded_workloads: Vec<String>,
    /// The resources of which more is pending than a tolerance in per cent allows, each with its own per cent.
    unmet_percent: BTreeMap<String, f64>,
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

impl Report {
    pub(super) fn new(setup: &Setup, mut outcomes: Vec<Outcome>, tolerance: Tolerance) -> Self {
        outcomes.sort_by_key(|outcome| outcome.order);
        let reports: Vec<Self> =
            outcomes.into_iter().map(|outcome| Self::of_order(setup, outcome, tolerance)).collect();
        let pending_by_order = reports.iter().map(|report| report.pending).collect();
        let worst = reports.into_iter().rev().max_by_key(|report| (!report.holds, report.pending));
        Self { pending_by_order, ..worst.unwrap_or_else(|| Self::of_order(setup, Outcome::default(), tolerance)) }
    }

    fn of_order(setup: &Setup, outcome: Outcome, tolerance: Tolerance) -> Self {
        let daemons: HashSet<String> = setup.daemons.iter().map(|pod| pod.qualified_name()).collect();
        let waiting: Vec<&String> = outcome.refusals.values().flatten().collect();
        let (placed, pending) = (outcome.placed.iter().filter(|pod| !daemons.contains(*pod)).count(), waiting.len());
        let stranded_workloads = setup.demand.stranded(&outcome.placed, &waiting);
        // The pods that find no room are the large ones, so a few in a hundred can stand for a fifth of the nodes.
        let (tolerance, unmet_percent) = match tolerance {
            Tolerance::Pods(pods) => (pods, BTreeMap::new()),
            Tolerance::Percent(share) => {
                let unmet = setup.demand.unmet_percent(&outcome.placed, &waiting, setup.expected.expected_leftover);
                let beyond = unmet.into_iter().filter(|(_, percent)| *percent > share);
                let shown = beyond.map(|(resource, percent)| (resource.to_string(), (percent * 10.0).ceil() / 10.0));
                ((placed as f64 * share / 100.0) as usize, shown.collect())
            }
        };
        let (unsatisfied, expected_leftover) = (setup.expected.unsatisfied, setup.expected.expected_leftover);
        let total = unsatisfied + expected_leftover + tolerance;
        let mut refusals: Vec<_> =
            outcome.refusals.into_iter().map(|(message, objects)| Refusal { message, objects }).collect();
        refusals.sort_by_key(|refusal| std::cmp::Reverse(refusal.objects.len()));
        Self {
            holds: pending <= total && stranded_workloads.is_empty() && unmet_percent.is_empty(),
            nodes_added: setup.expected.nodes_added,
            nodes_awaited: setup.expected.nodes_awaited,
            nodes_removed: setup.expected.nodes_removed,
            placed,
            pending,
            allowed: Allowance { unsatisfied, expected_leftover, tolerance, total },
            stranded_workloads,
            unmet_percent,
            refusals,
            preempted_pod_names: outcome.preempted,
            pending_by_order: Vec::new(),
            warnings: setup.warnings.clone(),
        }
    }

    /// Such as "5 pods left pending, of 3 allowed".
    pub fn verdict(&self) -> String {
        let (pending, allowed) = (count(self.pending, "pod"), grouped(self.allowed.total as u64));
        let mut verdict = format!("{pending} left pending, of {allowed} allowed");
        if !self.stranded_workloads.is_empty() {
            verdict += &format!("; no pod was placed of {}", printable(&some_of(&self.stranded_workloads, 3)));
        }
        let unmet = self.unmet_percent.iter().max_by(|a, b| a.1.total_cmp(b.1));
        if let Some((resource, percent)) = unmet.filter(|_| self.pending <= self.allowed.total) {
            verdict += &format!("; they need {percent}% more {} than was placed", printable(resource));
        }
        verdict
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
