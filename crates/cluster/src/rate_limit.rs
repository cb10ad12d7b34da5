//! A client's rate limit.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Client;

/// So many requests a second, after a burst.
#[derive(Debug, Clone, Copy)]
pub struct Rate {
    pub per_second: u32,
    pub burst: u32,
}

/// Hands out turns in the order of asking.
struct Bucket {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    credit: Duration,
    /// When the next request would be due at the steady rate.
    due: Instant,
}

impl Bucket {
    fn new(rate: Rate, now: Instant) -> Self {
        let interval = Duration::from_secs(1) / rate.per_second.max(1);
        Self { interval, credit: interval * rate.burst.saturating_sub(1), due: now }
    }

    /// Takes a turn, and says how long it is until then.
    fn take(&mut self, now: Instant) -> Duration {
        let turn = self.due.max(now);
        self.due = turn + self.interval;
        (turn - now).saturating_sub(self.credit)
    }
}

impl Client {
    /// The result and its clones share one limit.
    #[must_use]
    pub fn rate_limited(&self, rate: Rate) -> Self {
        let bucket = Mutex::new(Bucket::new(rate, Instant::now()));
        self.layered(move |client, request| {
            let wait = bucket.lock().unwrap_or_else(PoisonError::into_inner).take(Instant::now());
            async move {
                if !wait.is_zero() {
                    tokio::time::sleep(wait).await;
                }
                client.send(request).await
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let start = Instant::now();
        let mut bucket = Bucket::new(Rate { per_second: 10, burst: 3 }, start);
        let mut waits = |now| [(); 5].map(|()| bucket.take(now).as_millis());
        assert_eq!(waits(start), [0, 0, 0, 100, 200]);
        assert_eq!(waits(start + Duration::from_secs(3600)), [0, 0, 0, 100, 200]);
    }
}
