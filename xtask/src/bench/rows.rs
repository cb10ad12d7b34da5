//! Each benchmark of a plan, and the targets for its figures.

use super::figure::Figure::{self, *};
use super::figure::Harm::*;
use super::figure::Needs;
use super::workload::Shape;
use crate::table::Target::{self, AtLeast, AtMost, MeanAndWorst};

type Targets = &'static [(Figure, Target)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evictions {
    /// Scale-out only.
    None,
    /// At the price that the planner derives.
    Priced,
    Free,
    Limited(u32),
}

#[derive(Debug)]
pub struct Row {
    /// One of our own, or of the tools'.
    pub workload: &'static str,
    pub pods: u32,
    /// Or `operator`, or `steering` for the operator with that.
    pub placement: &'static str,
    pub evictions: Evictions,
    /// It measures `plimsoll verify` on the plan, and not the plan.
    pub verifies: bool,
    pub targets: &'static [Targets],
}

impl Row {
    pub fn name(&self) -> String {
        let kind = if self.verifies { "verify" } else { self.placement };
        let evictions = match self.evictions {
            Evictions::None => String::new(),
            Evictions::Priced => "-both".into(),
            Evictions::Free => "-free".into(),
            Evictions::Limited(most) => format!("-max{most}"),
        };
        format!("{}-{}-{kind}{evictions}", self.workload, self.pods)
    }

    pub fn needs(&self) -> Needs {
        if Shape::named(self.workload).is_some() { Needs::Nothing } else { Needs::Tools }
    }

    const fn with(self, evictions: Evictions) -> Self {
        Self { evictions, ..self }
    }
}

const fn exact(workload: &'static str, pods: u32, targets: &'static [Targets]) -> Row {
    Row { workload, pods, placement: "exact", evictions: Evictions::None, verifies: false, targets }
}

const fn scheduler(workload: &'static str, pods: u32, targets: &'static [Targets]) -> Row {
    Row { placement: "scheduler", ..exact(workload, pods, targets) }
}

const fn operator(workload: &'static str, pods: u32, targets: &'static [Targets]) -> Row {
    Row { placement: "operator", ..exact(workload, pods, targets) }
}

const fn steering(row: Row) -> Row {
    Row { placement: "steering", ..row }
}

const fn verify(workload: &'static str, pods: u32) -> Row {
    const TARGETS: Targets = &[(VerifyError, AtMost(3.0)), (VerifyTime, AtMost(1.0)), (VerifyMisses, AtMost(0.0))];
    Row { verifies: true, ..scheduler(workload, pods, &[TARGETS]) }
}

/// Measured, with no target.
const SHOWN: Target = Target::None;
const ZERO: Target = AtMost(0.0);

const FITS: Targets = &[(Faults, ZERO), (Retried, AtMost(1.0))];
const SOUND_BOUND: Targets = &[(BoundOverCost, AtMost(1.0))];
const TIGHT_BOUND: Targets = &[(BoundOverCost, AtMost(1.0)), (ClusterBoundOverFloor, AtLeast(0.9))];
const PURCHASE: Targets = &[(CostOverBound, SHOWN), (BoundOverCost, AtMost(1.0)), (Seconds, SHOWN)];
const SAVING: Targets = &[(CostLeft, SHOWN), (CostOverClusterBound, SHOWN), (Evicted, SHOWN), (Seconds, SHOWN)];
const WITHIN_LIMIT: Targets = &[(EvictionsOverLimit, AtMost(1.0))];
const AT_THE_KNEE: Targets = &[(Evicted, AtMost(65.0)), (SavingTaken, AtLeast(80.0))];

/// Where the plan itself puts the pods, under either placement.
const HARMLESS: Targets =
    &[(Planned(Gathered), ZERO), (Planned(Blackouts), ZERO), (Planned(JobsEvicted), ZERO), (Planned(OverUsed), ZERO)];
const HARMLESS_IF_STEERED: Targets = &[
    (Faults, ZERO),
    (Judged(Gathered), ZERO),
    (Judged(Blackouts), ZERO),
    (Judged(JobsEvicted), ZERO),
    (Judged(OverUsed), ZERO),
];
const HARMLESS_UNSTEERED: Targets = &[
    (LeftOver, ZERO),
    (Judged(Gathered), AtMost(2.0)),
    (Judged(Blackouts), ZERO),
    (Judged(JobsEvicted), ZERO),
    (Judged(OverUsed), AtMost(1.0)),
];

const IN_TWO_ROUNDS: Targets = &[(LeftOver, AtMost(0.2)), (Rounds, AtMost(2.0)), (LeftOverError, AtMost(3.0))];
const AT_THE_LIMIT: Targets = &[(CostOverFloor, SHOWN), (Yardsticks, AtMost(1.5)), (PeakMib, AtMost(600.0))];

#[rustfmt::skip]
pub const ROWS: &[Row] = {
    use Evictions::{Free, Limited, Priced};
    &[
        // Our own workloads, judged by the plan's own bounds.
        exact("pending", 2000, &[PURCHASE]),
        exact("pending", 20_000, &[PURCHASE]),
        exact("pairs", 1200, &[PURCHASE]),
        scheduler("pending", 2000, &[PURCHASE]),
        scheduler("pending", 20_000, &[PURCHASE]),
        exact("underused", 2000, &[SAVING, SOUND_BOUND, HARMLESS, &[(SecondPassSaving, AtMost(2.0))]]).with(Free),
        scheduler("underused", 2000, &[SAVING, SOUND_BOUND, HARMLESS]).with(Free),
        exact("production", 2000, &[SAVING, SOUND_BOUND, HARMLESS]).with(Priced),
        exact("production", 2000, &[SAVING, SOUND_BOUND, HARMLESS, WITHIN_LIMIT]).with(Limited(500)),
        scheduler("production", 2000, &[SAVING, SOUND_BOUND, HARMLESS]).with(Priced),
        scheduler("production", 2000, &[SAVING, SOUND_BOUND, HARMLESS, WITHIN_LIMIT]).with(Limited(500)),
        scheduler("production", 20_000, &[SAVING, SOUND_BOUND, HARMLESS]).with(Priced),

        // Scale-out.
        exact("web", 2000, &[&[(CostOverFloor, AtMost(1.02)), (CostOverBound, AtMost(1.02))], FITS]),
        exact("unique", 2000, &[&[(CostOverFloor, AtMost(1.03)), (CostOverBound, AtMost(1.05))], FITS]),
        exact("trace", 1000, &[&[(CostOverFloor, AtMost(1.11)), (CostOverBound, AtMost(1.03))]]),
        exact("trace", 2000, &[FITS]),
        exact("knots", 2000, &[&[(CostOverFloor, SHOWN)], FITS]),
        exact("limit", 2000, &[FITS]),
        exact("web", 20_000, &[&[(CostOverFloor, AtMost(1.015)), (CostOverBound, AtMost(1.02)), (Yardsticks, AtMost(2.0))]]),
        exact("knots", 20_000, &[&[(Yardsticks, AtMost(1.5))]]),
        exact("unique", 20_000, &[&[(CostOverBound, AtMost(1.05)), (Yardsticks, AtMost(5.0))]]),
        exact("limit", 133_000, &[&[(Yardsticks, AtMost(0.7)), (PeakMib, AtMost(600.0))]]),
        scheduler("web", 2000, &[&[(SettledOverFloor, MeanAndWorst(1.035, 1.05))], IN_TWO_ROUNDS]),
        scheduler("unique", 2000, &[&[(SettledOverFloor, AtMost(1.04))], IN_TWO_ROUNDS]),
        scheduler("trace", 1000, &[
            &[(SettledOverFloor, MeanAndWorst(1.2, 1.25)), (LeftOver, AtMost(10.0))],
            &[(Rounds, AtMost(3.0)), (LeftOverError, AtMost(3.0))],
        ]),
        scheduler("knots", 2000, &[&[(SettledOverFloor, MeanAndWorst(1.08, 1.1)), (LeftOver, AtMost(2.0))]]),
        scheduler("web", 20_000, &[&[(Yardsticks, AtMost(4.0))]]),
        scheduler("limit", 133_000, &[&[(Yardsticks, AtMost(1.2))]]),
        verify("web", 2000),
        verify("trace", 1000),

        // Both directions.
        exact("estate", 600, &[&[(CostLeft, AtMost(65.0))], HARMLESS, HARMLESS_IF_STEERED]).with(Priced),
        scheduler("estate", 600, &[&[(CostLeft, AtMost(70.0))], HARMLESS, HARMLESS_UNSTEERED]).with(Priced),
        exact("estate", 2000, &[
            &[(CostLeft, AtMost(65.0)), (CostOverEvictionFloor, AtMost(1.09))],
            AT_THE_KNEE, TIGHT_BOUND, HARMLESS, HARMLESS_IF_STEERED,
        ]).with(Priced),
        scheduler("estate", 2000, &[
            &[(CostLeft, AtMost(70.0)), (CostOverEvictionFloor, AtMost(1.13))],
            AT_THE_KNEE, TIGHT_BOUND, HARMLESS, HARMLESS_UNSTEERED,
        ]).with(Priced),
        exact("estate", 2000, &[
            &[(CostOverEvictionFloor, AtMost(1.02))], WITHIN_LIMIT, TIGHT_BOUND, HARMLESS, HARMLESS_IF_STEERED,
        ]).with(Limited(500)),
        scheduler("estate", 2000, &[
            &[(CostOverEvictionFloor, AtMost(1.04))], WITHIN_LIMIT, TIGHT_BOUND, HARMLESS, HARMLESS_UNSTEERED,
        ]).with(Limited(500)),
        exact("estate", 2000, &[
            &[(CostOverEvictionFloor, AtMost(1.06))], WITHIN_LIMIT, TIGHT_BOUND, HARMLESS, HARMLESS_IF_STEERED,
        ]).with(Limited(1000)),
        scheduler("estate", 2000, &[
            &[(CostOverEvictionFloor, AtMost(1.1))], WITHIN_LIMIT, TIGHT_BOUND, HARMLESS, HARMLESS_UNSTEERED,
        ]).with(Limited(1000)),
        exact("sprawl", 2000, &[&[(CostOverFloor, AtMost(1.05)), (SecondPassSaving, AtMost(2.0)), (Faults, ZERO)]]).with(Free),
        scheduler("sprawl", 2000, &[&[(CostOverFloor, AtMost(1.12)), (LeftOver, AtMost(0.2))]]).with(Free),
        scheduler("sprawl", 20_000, &[&[(CostOverFloor, AtMost(1.25)), (Yardsticks, AtMost(6.0))]]).with(Free),
        exact("limit", 133_000, &[AT_THE_LIMIT]).with(Priced),
        scheduler("limit", 133_000, &[AT_THE_LIMIT]).with(Priced),
        scheduler("limit", 133_000, &[
            &[(CostOverFloor, AtMost(1.25)), (Yardsticks, AtMost(3.0)), (PeakMib, AtMost(1024.0))],
        ]).with(Free),

        operator("web", 500, &[&[(OperatedOverFloor, AtMost(1.2))]]),
        steering(operator("trace", 1000, &[&[(OperatedOverFloor, AtMost(1.15))]])),
        operator("limit", 68_000, &[&[(ResponseSeconds, AtMost(1.0)), (WatchingMib, AtMost(300.0))]]),
    ]
};
