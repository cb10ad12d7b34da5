//! How a caller watches a running planner, and stops it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::cancel::CancellationToken;

/// Shared with a running planner, to watch it and to cut it short.
#[derive(Debug, Default)]
pub struct Monitor {
    stop: AtomicBool,
    obeyed: AtomicBool,
    permille: AtomicU32,
    cancel: CancellationToken,
}

impl Monitor {
    /// For a planner that unwinds once the token is cancelled.
    pub fn new(cancel: CancellationToken) -> Self {
        Self { cancel, ..Self::default() }
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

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
        self.cancel.checkpoint();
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
