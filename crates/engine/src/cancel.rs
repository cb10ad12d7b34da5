//! Abandons work whose result nobody wants any more.
//!
//! A [`Monitor`](crate::options::Monitor) makes the planner finish early, and finishing takes time. Here nothing is
//! finished: at its next [`checkpoint`], each thread unwinds. The token belongs to the thread, so that code deep in a
//! reader or a rule needs no parameter for it.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static TOKEN: OnceCell<Token> = const { OnceCell::new() };
}

/// What a cancelled thread unwinds with.
#[derive(Debug)]
pub struct Cancelled;

/// Clones share their state.
#[derive(Debug, Clone, Default)]
pub struct Token(Arc<AtomicBool>);

impl Token {
    /// Makes the current thread obey this token for the rest of its life, unless it obeys another.
    pub fn govern_this_thread(&self) {
        TOKEN.with(|token| _ = token.set(self.clone()));
    }

    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Any loop that can run for milliseconds must pass one. Where a panic would abort the process, it does nothing.
#[inline]
pub fn checkpoint() {
    if cfg!(panic = "unwind") && TOKEN.with(|token| token.get().is_some_and(Token::is_cancelled)) {
        unwind();
    }
}

/// Unlike `panic!`, this prints nothing.
#[cold]
fn unwind() -> ! {
    std::panic::resume_unwind(Box::new(Cancelled))
}
