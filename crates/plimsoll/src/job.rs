//! One request's work: on threads of its own, within a time limit, and open to being cancelled.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use plimsoll_engine::cancel::{CancellationToken, Cancelled};
use plimsoll_engine::monitor::Monitor;

use crate::{Error, ErrorKind};

/// That of a main thread, on which the command line reads the same input.
const STACK_BYTES: usize = 8 << 20;

/// Cancels one request, from any thread.
#[derive(Debug, Clone)]
pub struct Canceller {
    pub(crate) monitor: Arc<Monitor>,
}

impl Canceller {
    /// Stops the work, and returns at once. Unless the last answer is there already, the answers end with an error of
    /// the kind [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.token().cancel();
        // Where panics abort, threads cannot be unwound, and this makes them finish early.
        self.monitor.stop();
    }

    pub(crate) fn new() -> Self {
        Self { monitor: Arc::default() }
    }

    pub(crate) fn token(&self) -> &CancellationToken {
        self.monitor.cancellation()
    }

    /// Starts `work` on a new pool of so many threads, or for zero one for each core.
    ///
    /// In a shared pool a thread that waits takes up another request's work, and could not stop until that is done.
    pub(crate) fn spawn(&self, threads: usize, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|_| "plimsoll".into())
            // Without one, a panic outside `attempt` would abort the process. It has been printed already.
            .panic_handler(drop)
            .build()
            .map_err(|error| Error::new(ErrorKind::Internal, format!("cannot start threads: {error}")))?;
        pool.spawn(work);
        Ok(())
    }

    /// Runs `work`, and turns cancellation and panics into errors.
    pub(crate) fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        // Whatever the work changes is its own, and is dropped with it.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            self.token().checkpoint();
            work()
        }));
        match outcome {
            Err(payload) if !payload.is::<Cancelled>() => Err(panicked(&*payload)),
            Ok(result) if !self.token().is_cancelled() => result,
            _ => Err(Error::cancelled()),
        }
    }
}

fn panicked(payload: &dyn Any) -> Error {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    Error::new(ErrorKind::Internal, format!("planning panicked: {}", text.unwrap_or("no message")))
}

/// Runs `work`, and tells the monitor to stop searching once the limit has passed.
pub(crate) fn within<T>(limit: Duration, monitor: &Monitor, work: impl FnOnce() -> T) -> T {
    if limit.is_zero() {
        monitor.stop();
    }
    let (done, is_done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if is_done.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                monitor.stop();
            }
        });
        let _signal_on_drop = done;
        work()
    })
}
