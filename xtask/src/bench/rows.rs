//! Each benchmark, and the most that each of its figures may be.

use Figure::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    /// The cluster's cost after the plan, over the floor.
    CostOverFloor,
    /// The cost of step 0, over the plan's own lower bound.
    CostOverBound,
    Yardsticks,
    PeakMib,
    /// Per cent of the cost that planning again on the result saves.
    SecondPassSaving,
    /// Faults and unsatisfied pods, with the real scheduler held to the assignments.
    Faults,
    /// Per cent of pods that the real scheduler accepted only after their turn.
    Retried,
    /// Per cent of pods that the real scheduler, left to itself, leaves pending after one round.
    LeftOver,
    /// How far `expectedLeftover` is from that, in per cent of the pods.
    LeftOverError,
    Rounds,
    /// The cost once the real scheduler has placed every pod, over the floor.
    SettledOverFloor,
    /// The same, with the operator buying virtual nodes.
    OperatedOverFloor,
    /// From the creation of a pod to the operator's advice for it, with 2,000 nodes and 50,000 pods watched.
    ResponseSeconds,
    /// Of that operator.
    WatchingMib,
    /// How far the pods that `plimsoll verify` leaves pending are from the referee's, in per cent of the pods.
    VerifyError,
    /// The time of `plimsoll verify` over the referee's.
    VerifyTime,
    /// One if `plimsoll verify` passes the plan with a fifth of its nodes taken out.
    VerifyMisses,
}

impl Figure {
    pub fn needs_referee(self) -> bool {
        matches!(self, Faults | Retried | LeftOver | LeftOverError | Rounds | SettledOverFloor)
            || matches!(self, OperatedOverFloor | ResponseSeconds | WatchingMib)
            || matches!(self, VerifyError | VerifyTime | VerifyMisses)
    }

    /// Its name and its number of decimals.
    pub fn heading(self) -> (&'static str, usize) {
        match self {
            CostOverFloor => ("cost / floor", 4),
            CostOverBound => ("cost / own bound", 4),
            Yardsticks => ("time, yardsticks", 2),
            PeakMib | WatchingMib => ("peak memory, MiB", 0),
            ResponseSeconds => ("new pod to advice, s", 2),
            SecondPassSaving => ("second pass saves, %", 2),
            Faults => ("faults", 0),
            Retried => ("retried, %", 2),
            LeftOver => ("left after round one, %", 2),
            LeftOverError => ("expectedLeftover off by, %", 2),
            Rounds => ("rounds", 0),
            SettledOverFloor | OperatedOverFloor => ("settled cost / floor", 4),
            VerifyError => ("verify off referee by, %", 2),
            VerifyTime => ("verify time / referee's", 2),
            VerifyMisses => ("short plans that it passes", 0),
        }
    }
}

#[derive(Debug)]
pub struct Row {
    pub workload: &'static str,
    pub pods: u32,
    /// Or `operator`, or `steering` for the operator with that.
    pub placement: &'static str,
    /// Otherwise scale-out only.
    pub both_ways: bool,
    /// It measures `plimsoll verify` on the plan, and not the plan.
    pub verifies: bool,
    pub targets: &'static [(Figure, f64)],
}

impl Row {
    pub fn name(&self) -> String {
        let kind = if self.verifies { "verify" } else { self.placement };
        format!("{}-{}-{kind}{}", self.workload, self.pods, if self.both_ways { "-both" } else { "" })
    }
}

const fn exact(workload: &'static str, pods: u32, targets: &'static [(Figure, f64)]) -> Row {
    Row { workload, pods, placement: "exact", both_ways: false, verifies: false, targets }
}

const fn scheduler(workload: &'static str, pods: u32, targets: &'static [(Figure, f64)]) -> Row {
    Row { placement: "scheduler", ..exact(workload, pods, targets) }
}

const fn operator(workload: &'static str, pods: u32, targets: &'static [(Figure, f64)]) -> Row {
    Row { placement: "operator", ..exact(workload, pods, targets) }
}

const fn steering(row: Row) -> Row {
    Row { placement: "steering", ..row }
}

const fn both_ways(row: Row) -> Row {
    Row { both_ways: true, ..row }
}

const fn verify(workload: &'static str, pods: u32) -> Row {
    Row { verifies: true, ..scheduler(workload, pods, &[(VerifyError, 3.0), (VerifyTime, 1.0), (VerifyMisses, 0.0)]) }
}

const SETTLES: &[(Figure, f64)] = &[(LeftOver, 0.2), (Rounds, 2.0), (SettledOverFloor, 1.04), (LeftOverError, 3.0)];
const FITS: &[(Figure, f64)] = &[(Faults, 0.0), (Retried, 1.0)];

pub const ROWS: &[Row] = &[
    exact("web", 2000, &[(CostOverFloor, 1.02), (CostOverBound, 1.02), (Faults, 0.0), (Retried, 1.0)]),
    exact("unique", 2000, &[(CostOverFloor, 1.03), (CostOverBound, 1.05), (Faults, 0.0), (Retried, 1.0)]),
    exact("trace", 1000, &[(CostOverFloor, 1.11), (CostOverBound, 1.03)]),
    exact("trace", 2000, FITS),
    exact("knots", 2000, FITS),
    exact("limit", 2000, FITS),
    exact("web", 20_000, &[(CostOverFloor, 1.015), (CostOverBound, 1.02), (Yardsticks, 2.0)]),
    exact("knots", 20_000, &[(Yardsticks, 1.5)]),
    exact("unique", 20_000, &[(CostOverBound, 1.05), (Yardsticks, 5.0)]),
    exact("limit", 133_000, &[(Yardsticks, 0.7), (PeakMib, 600.0)]),
    scheduler("web", 2000, SETTLES),
    scheduler("unique", 2000, SETTLES),
    scheduler("trace", 1000, &[(Rounds, 3.0), (SettledOverFloor, 1.35), (LeftOverError, 3.0)]),
    scheduler("web", 20_000, &[(Yardsticks, 4.0)]),
    scheduler("limit", 133_000, &[(Yardsticks, 1.2)]),
    verify("web", 2000),
    verify("trace", 1000),
    both_ways(exact("sprawl", 2000, &[(CostOverFloor, 1.10), (SecondPassSaving, 2.0), (Faults, 0.0)])),
    both_ways(scheduler("sprawl", 2000, &[(CostOverFloor, 1.15), (LeftOver, 0.2)])),
    both_ways(scheduler("sprawl", 20_000, &[(CostOverFloor, 1.25), (Yardsticks, 6.0)])),
    both_ways(scheduler("limit", 133_000, &[(CostOverFloor, 1.25), (Yardsticks, 3.0), (PeakMib, 1024.0)])),
    operator("web", 500, &[(OperatedOverFloor, 1.2)]),
    steering(operator("trace", 1000, &[(OperatedOverFloor, 1.15)])),
    operator("limit", 68_000, &[(ResponseSeconds, 1.0), (WatchingMib, 300.0)]),
];
