//! What can be measured of a plan.

use Figure::*;

/// What must be at hand. Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    Tools,
    Referee,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    /// Per cent of the services that end on one node, or that end in one zone, and did not start so: whichever is more.
    Gathered,
    Blackouts,
    JobsEvicted,
    /// Nodes that receive a pod and end with more memory in use than they have.
    OverUsed,
}

impl Harm {
    fn heading(self) -> (&'static str, usize) {
        match self {
            Self::Gathered => ("services gathered, %", 2),
            Self::Blackouts => ("blackouts", 0),
            Self::JobsEvicted => ("Jobs evicted", 0),
            Self::OverUsed => ("nodes over their memory", 0),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    /// The cluster's cost after the plan, over the floor.
    CostOverFloor,
    /// The same, over the floor for the row's limit on evictions, or with none for as many as the plan makes.
    CostOverEvictionFloor,
    /// The same, over the plan's own bound for the cluster.
    CostOverClusterBound,
    /// The same, in per cent of the cost before.
    CostLeft,
    /// The plan's own bound for the cluster, over the floor for as many evictions as it makes.
    ClusterBoundOverFloor,
    /// The plan's own bound, for step 0 or with removals for the cluster, over the cost that it bounds. Above one, it is wrong.
    BoundOverCost,
    /// Per cent of the saving that would reach the floor.
    SavingTaken,
    /// Per cent of the running pods.
    Evicted,
    EvictionsOverLimit,
    /// Counted from the plan's assignments.
    Planned(Harm),
    /// Counted by the referee, from where the real scheduler puts the pods.
    Judged(Harm),
    Seconds,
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
    pub fn needs(self) -> Needs {
        match self {
            CostOverBound | CostOverClusterBound | CostLeft | BoundOverCost | SecondPassSaving => Needs::Nothing,
            Evicted | EvictionsOverLimit | Planned(_) | Seconds => Needs::Nothing,
            CostOverFloor | CostOverEvictionFloor | ClusterBoundOverFloor | SavingTaken => Needs::Tools,
            Yardsticks | PeakMib => Needs::Tools,
            Judged(_) | Faults | Retried | LeftOver | LeftOverError | Rounds | SettledOverFloor => Needs::Referee,
            OperatedOverFloor | ResponseSeconds | WatchingMib => Needs::Referee,
            VerifyError | VerifyTime | VerifyMisses => Needs::Referee,
        }
    }

    /// Its name and its number of decimals.
    pub fn heading(self) -> (String, usize) {
        let (heading, decimals) = match self {
            Planned(harm) => harm.heading(),
            Judged(harm) => return (format!("{}, by the referee", harm.heading().0), harm.heading().1),
            CostOverEvictionFloor => ("cost / floor for its evictions", 4),
            CostOverClusterBound => ("cost / own bound for the cluster", 4),
            CostLeft => ("cost after / before, %", 1),
            ClusterBoundOverFloor => ("own bound for the cluster / floor", 4),
            BoundOverCost => ("own bound / cost", 4),
            SavingTaken => ("share of the possible saving, %", 1),
            Evicted => ("pods evicted, %", 1),
            EvictionsOverLimit => ("evictions / limit", 3),
            Seconds => ("time, seconds", 2),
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
        };
        (heading.into(), decimals)
    }
}
