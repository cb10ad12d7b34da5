//! When the next plans are due.
//!
//! A *purchase* plans scale-out alone, and is quick. A *review* plans both directions.

use std::time::Duration;

use plimsoll_engine::model::{Constraint, Feedback, Input, Timestamp};

#[derive(Debug, Clone, Default)]
pub(crate) struct Cadence {
    revision: Option<u64>,
    constraint: Constraint,
    feedback: Feedback,
    buy: Timer,
    review: Timer,
}

#[derive(Debug, Clone, Default)]
struct Timer {
    last: Option<Timestamp>,
    /// Something has changed since then.
    is_stale: bool,
    /// It is due then even if nothing changes.
    deadline: Option<Timestamp>,
}

impl Timer {
    fn due(&self, period: Option<Duration>) -> Option<Timestamp> {
        let on_change =
            period.filter(|_| self.is_stale).map(|period| self.last.map_or(Timestamp(0), |last| last + period));
        on_change.into_iter().chain(self.deadline).min()
    }

    fn set_by(&mut self, time: Timestamp) {
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
    }
}

impl Cadence {
    pub fn is_new(&self) -> bool {
        self.revision.is_none()
    }

    /// Returns whether the constraint has changed.
    pub fn observe(&mut self, input: &Input, revision: u64) -> bool {
        let earlier = self.revision.replace(revision);
        if earlier == Some(revision) {
            return false;
        }
        self.mark_stale();
        let has_changed = self.constraint != input.constraint;
        if has_changed {
            self.constraint.clone_from(&input.constraint);
        }
        if (has_changed || self.feedback != input.feedback) && earlier.is_some() {
            self.buy_by(input.now);
        }
        self.feedback.clone_from(&input.feedback);
        has_changed
    }

    /// Notes a change that the last plans did not know of.
    pub fn mark_stale(&mut self) {
        (self.buy.is_stale, self.review.is_stale) = (true, true);
    }

    pub fn mark_review_stale(&mut self) {
        self.review.is_stale = true;
    }

    pub fn buy_by(&mut self, time: Timestamp) {
        self.buy.set_by(time);
    }

    pub fn review_by(&mut self, time: Timestamp) {
        self.review.set_by(time);
    }

    /// With a `period`, a change makes it due that long after the last one.
    pub fn buy_due(&self, period: Option<Duration>) -> Option<Timestamp> {
        self.buy.due(period)
    }

    pub fn review_due(&self, period: Duration) -> Option<Timestamp> {
        self.review.due(Some(period))
    }

    /// Whether a review is due whatever has changed.
    pub fn is_review_set_by(&self, now: Timestamp) -> bool {
        self.review.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// Notes that what has changed since the last review does not matter to it.
    pub fn confirm_review(&mut self) {
        self.review.is_stale = false;
    }

    pub fn has_bought(&self) -> bool {
        self.buy.last.is_some()
    }

    pub fn bought(&mut self, now: Timestamp) {
        self.buy = Timer { last: Some(now), ..Timer::default() };
    }

    pub fn reviewed(&mut self, now: Timestamp) {
        self.review = Timer { last: Some(now), ..Timer::default() };
    }
}
