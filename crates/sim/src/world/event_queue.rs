//! The virtual clock. It jumps from one thing that is due to the next, so idle time costs nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::Timestamp;

#[derive(Debug)]
pub struct EventQueue<T> {
    now: Timestamp,
    /// By time, and then in the order of entry.
    entries: BTreeMap<(Timestamp, u64), T>,
    entered: u64,
}

impl<T> EventQueue<T> {
    pub fn new(now: Timestamp) -> Self {
        Self { now, entries: BTreeMap::new(), entered: 0 }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn after(&mut self, delay: Duration, entry: T) {
        self.entered += 1;
        self.entries.insert((self.now + delay, self.entered), entry);
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.entries.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn advance(&mut self, to: Timestamp) {
        self.now = self.now.max(to);
    }

    pub fn take_due(&mut self) -> Option<T> {
        Some(self.entries.first_entry().filter(|first| first.key().0 <= self.now)?.remove())
    }
}
