//! How a caller steers the planner.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::model::Money;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Options {
    /// Absent for both directions.
    pub only: Option<Direction>,
    pub placement: Placement,
    pub strategy: Strategy,
    pub weights: Weights,
    /// Treat preferences as required wherever they can be met.
    pub require_preferences: bool,
    /// What an eviction must save an hour, in place of every pool's own price.
    pub eviction_cost: Option<Money>,
    /// In place of the constraint's limit on the whole plan.
    pub max_evictions: Option<u32>,
    /// Record the greedy strategies' simulations.
    pub diagnostics: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ScaleOut,
    ScaleIn,
}

/// Who will put the pods on the nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Placement {
    /// The stock scheduler, in an order that nobody knows.
    #[default]
    Scheduler,
    /// Someone who follows the plan's assignments.
    Exact,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Optimal,
    /// One node at a time: the most units placed for the price.
    LeastCost,
    /// One node at a time: the fewest units left unused.
    LeastWaste,
}

/// How many units the greedy strategies count for each resource.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Weights {
    pub core: f64,
    pub gibibyte: f64,
    pub gpu: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Self { core: 6.0, gibibyte: 1.0, gpu: 20.0 }
    }
}

/// Shared with a running planner, to watch it and to cut it short.
#[derive(Debug, Default)]
pub struct Monitor {
    stop: AtomicBool,
    obeyed: AtomicBool,
    permille: AtomicU32,
}

impl Monitor {
    /// Asks the planner to stop searching and to finish with a valid plan.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// How far the planner has come, from 0 to 1. It never goes back.
    pub fn progress(&self) -> f64 {
        f64::from(self.permille.load(Ordering::Relaxed)) / 1000.0
    }

    /// Whether a search really ended early, which a request that came too late does not cause.
    pub fn cut_short(&self) -> bool {
        self.obeyed.load(Ordering::Relaxed)
    }

    /// Call only where a `true` skips work, since it marks the plan as cut short.
    pub(crate) fn should_stop(&self) -> bool {
        crate::cancel::checkpoint();
        let stop = self.stop.load(Ordering::Relaxed);
        if stop {
            self.obeyed.store(true, Ordering::Relaxed);
        }
        stop
    }

    pub(crate) fn reach(&self, progress: f64) {
        self.permille.fetch_max((progress * 1000.0) as u32, Ordering::Relaxed);
    }
}
