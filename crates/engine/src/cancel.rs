//! Abandons work whose result nobody wants any more.
//!
//! Stopping a [`Monitor`](crate::monitor::Monitor) makes the planner finish early, and finishing takes time. Here
//! nothing is finished: each thread unwinds from its next checkpoint, as in rust-analyzer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// What a cancelled thread unwinds with.
#[derive(Debug)]
pub struct Cancelled;

/// Clones share their state. Pass a new one for work that nobody can cancel.
#[derive(Debug, Clone, Default)]
pub struct CancellationToken(Arc<AtomicBool>);

impl CancellationToken {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    /// Any loop that can run for milliseconds must pass one. Where a panic would abort the process, it does nothing.
    #[inline]
    pub fn checkpoint(&self) {
        if cfg!(panic = "unwind") && self.is_cancelled() {
            unwind();
        }
    }
}

/// Unlike `panic!`, this prints nothing.
#[cold]
fn unwind() -> ! {
    std::panic::resume_unwind(Box::new(Cancelled))
}
