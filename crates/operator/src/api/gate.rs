//! The one place that every write passes. It closes by itself before anyone else can take the lease.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Method, Request};
use kube::client::Body;
use kube::{Client, Error};

/// It serves one term of leadership, so work that outlives its term cannot write in the next.
#[derive(Debug, Clone)]
pub struct Gate {
    closes: Arc<Mutex<Instant>>,
}

impl Gate {
    pub fn open_until(closes: Instant) -> Self {
        Self { closes: Arc::new(Mutex::new(closes)) }
    }

    /// A gate that has closed stays so.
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

    /// Runs `work` for as long as the gate is open. It is never polled after that.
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

    /// A client that reads freely, and writes only through this gate.
    pub fn guard(&self, client: Client) -> Client {
        let (gate, namespace) = (self.clone(), client.default_namespace().to_owned());
        let send = move |request: Request<Body>| {
            let (gate, client) = (gate.clone(), client.clone());
            async move {
                if request.method() == Method::GET {
                    return client.send(request).await;
                }
                let lost = || Err(Error::Service("the lease may have been lost".into()));
                gate.pass(client.send(request)).await.unwrap_or_else(lost)
            }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    fn closes(&self) -> MutexGuard<'_, Instant> {
        self.closes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use serde_json::json;

    use super::*;
    use crate::api;

    #[tokio::test]
    async fn once_closed_it_lets_only_reads_through_and_never_opens_again() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let server = tower::service_fn(move |request: Request<Body>| {
            log.lock().unwrap().push(request.method().to_string());
            async { Ok::<_, Infallible>(http::Response::new(Body::from(b"{}".to_vec()))) }
        });
        let later = Instant::now() + Duration::from_secs(3600);
        let gate = Gate::open_until(later);
        let client = gate.guard(Client::new(server, "default"));

        api::post(&client, "/a", &json!({})).await.unwrap();
        gate.close();
        gate.extend(later);
        let error = api::patch(&client, "/a", &json!({})).await.unwrap_err();
        assert_eq!(api::root_cause(&error), "the lease may have been lost");
        api::get(&client, "/a").await.unwrap();
        assert_eq!(*seen.lock().unwrap(), ["POST", "GET"]);
    }

    #[tokio::test]
    async fn work_that_is_under_way_ends_when_time_runs_out() {
        let gate = Gate::open_until(Instant::now() + Duration::from_millis(20));
        assert_eq!(gate.pass(std::future::pending::<()>()).await, None);
    }
}
