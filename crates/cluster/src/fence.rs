//! Fencing: a leader's writes stop by themselves before anyone else can take the lease.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::Method;

use crate::Client;

/// It serves one term of leadership, so work that outlives its term cannot write in the next.
#[derive(Debug, Clone)]
pub struct Fence {
    closes: Arc<Mutex<Instant>>,
}

impl Fence {
    pub fn open_until(closes: Instant) -> Self {
        Self { closes: Arc::new(Mutex::new(closes)) }
    }

    /// A fence that has closed stays so.
    pub fn extend(&self, until: Instant) {
        let mut closes = self.closes();
        if Instant::now() < *closes {
            *closes = until;
        }
    }

    pub fn close(&self) {
        *self.closes() = Instant::now();
    }

    /// Zero once it is closed. It asks the clock, so it is right even just after the process was frozen.
    pub fn remaining(&self) -> Duration {
        self.closes().saturating_duration_since(Instant::now())
    }

    /// Runs `work` for as long as the fence is open. It is never polled after that.
    pub async fn pass<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let guarded = std::future::poll_fn(|context| {
            if self.remaining().is_zero() { None.into() } else { work.as_mut().poll(context).map(Some) }
        });
        tokio::select! {
            biased;
            outcome = guarded => outcome,
            () = self.closed() => None,
        }
    }

    async fn closed(&self) {
        while !self.remaining().is_zero() {
            tokio::time::sleep(self.remaining()).await;
        }
    }

    fn closes(&self) -> MutexGuard<'_, Instant> {
        self.closes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Client {
    /// A client that reads freely, and writes only while the fence is open.
    #[must_use]
    pub fn fenced(&self, fence: &Fence) -> Self {
        let fence = fence.clone();
        self.layered(move |client, request| {
            let fence = fence.clone();
            async move {
                if request.method() == Method::GET {
                    return client.send(request).await;
                }
                let lost = || Err(kube::Error::Service("the lease may have been lost".into()));
                fence.pass(client.send(request)).await.unwrap_or_else(lost)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::server;
    use crate::{PatchType, Resource};

    #[tokio::test]
    async fn once_closed_it_lets_only_reads_through_and_never_opens_again() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let client = server(move |request| {
            log.lock().unwrap().push(request.method().to_string());
            (200, json!({}))
        });
        let later = Instant::now() + Duration::from_secs(3600);
        let fence = Fence::open_until(later);
        let api = client.fenced(&fence).api(Resource::LEASES);

        api.create(&json!({})).await.unwrap();
        fence.close();
        fence.extend(later);
        let error = api.patch("a", PatchType::Merge, &json!({})).await.unwrap_err();
        assert_eq!(error.message(), "the lease may have been lost");
        api.get_json("a").await.unwrap();
        assert_eq!(*seen.lock().unwrap(), ["POST", "GET"]);
    }

    #[tokio::test]
    async fn work_that_is_under_way_ends_when_time_runs_out() {
        let fence = Fence::open_until(Instant::now() + Duration::from_millis(20));
        assert_eq!(fence.pass(std::future::pending::<()>()).await, None);
    }
}
