//! `POST /v1/advice`, up to the moment at which its work starts: limits, the queue, and what can interrupt it.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use plimsoll_api::time::Span;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::AbortHandle;

use super::problem::Problem;
use super::work::{Reply, Work};
use super::{Phase, Service, protocol};
use crate::Canceller;

/// A client that sends nothing for this long loses its place.
const STALL: Duration = Duration::from_secs(10);
/// How long the body of a refused request is read on.
const LINGER: Duration = Duration::from_secs(2);

/// Bounds how many requests hold memory, and how many of them run.
pub struct Gate {
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    parallel: usize,
    queue: usize,
}

/// A request's right to run. It is held until the work has really ended.
pub struct Turn {
    _turn: OwnedSemaphorePermit,
    _place: OwnedSemaphorePermit,
}

impl Gate {
    pub fn new(parallel: usize, queue: usize) -> Self {
        Self {
            places: Semaphore::new(parallel + queue).into(),
            turns: Semaphore::new(parallel).into(),
            parallel,
            queue,
        }
    }

    pub fn running(&self) -> usize {
        self.parallel - self.turns.available_permits()
    }

    pub fn waiting(&self) -> usize {
        (self.parallel + self.queue - self.places.available_permits()).saturating_sub(self.running())
    }

    fn enter(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let full = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "the queue is full");
        self.places.clone().try_acquire_owned().map_err(full)
    }

    /// First come, first served.
    async fn turn(&self, place: OwnedSemaphorePermit) -> Turn {
        let turn = self.turns.clone().acquire_owned().await.expect("the semaphore is never closed");
        Turn { _turn: turn, _place: place }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    HungUp,
    TimedOut,
    Stopping,
}

impl Interruption {
    pub fn problem(self) -> Problem {
        match self {
            Self::HungUp => Problem::new(StatusCode::REQUEST_TIMEOUT, "the client hung up"),
            Self::TimedOut => Problem::new(StatusCode::REQUEST_TIMEOUT, "the request's timeout has passed")
                .with_hint(Some("for the best plan that can be found in time, set a shorter options.timeLimit")),
            Self::Stopping => Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"),
        }
    }
}

/// Cancels a request's work, and remembers why and when.
#[derive(Clone)]
pub struct Brake {
    pub canceller: Canceller,
    pulled: Arc<OnceLock<(Interruption, Instant)>>,
}

impl Brake {
    fn pull(&self, why: Interruption) {
        _ = self.pulled.set((why, Instant::now()));
        self.canceller.cancel();
    }

    pub fn pulled(&self) -> Option<(Interruption, Instant)> {
        self.pulled.get().copied()
    }
}

/// Lives as long as the client listens: the server drops a handler, or its body, when the connection closes.
struct Listener {
    brake: Brake,
    watchdog: AbortHandle,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.brake.pull(Interruption::HungUp);
        self.watchdog.abort();
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    timeout: Option<Span>,
}

pub async fn advise(
    State(service): State<Arc<Service>>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    headers: HeaderMap,
    mut body: Body,
) -> Result<Response, Problem> {
    let arrived = Instant::now();
    let admitted = check(&service, parameters, &headers).and_then(|terms| Ok((terms, service.gate.enter()?)));
    let ((timeout, is_packed), place) = match admitted {
        Ok(admitted) => admitted,
        Err(problem) => return Err(refuse(problem, &headers, body).await),
    };
    let mut interruption = Box::pin(interruption(service.clone(), timeout));
    let wait = async { Ok((read(&mut body, service.max_body).await?, service.gate.turn(place).await)) };
    let waited = tokio::select! {
        waited = wait => waited,
        why = &mut interruption => return Err(why.problem()),
    };
    let (bytes, turn) = match waited {
        Ok(waited) => waited,
        Err(problem) => return Err(refuse(problem, &HeaderMap::new(), body).await),
    };

    let brake = Brake { canceller: Canceller::new(), pulled: Arc::default() };
    let watchdog = tokio::spawn({
        let brake = brake.clone();
        async move { brake.pull(interruption.await) }
    });
    let listener = Listener { brake: brake.clone(), watchdog: watchdog.abort_handle() };
    let ((verdict, is_accepted), (chunks, receiver)) = (oneshot::channel(), mpsc::unbounded_channel());
    let packs = accepts_gzip(&headers);
    Work { service, brake, arrived, turn, reply: Reply::new(verdict, chunks, packs) }.start(bytes, is_packed)?;
    is_accepted
        .await
        .map_err(|_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the work ended with no answer"))??;
    Ok(stream(receiver, listener, packs))
}

/// The request's timeout, and whether its body is gzipped.
fn check(
    service: &Service,
    parameters: Result<Query<Parameters>, QueryRejection>,
    headers: &HeaderMap,
) -> Result<(Duration, bool), Problem> {
    let Query(Parameters { timeout }) =
        parameters.map_err(|rejection| Problem::new(StatusCode::BAD_REQUEST, rejection.body_text()))?;
    let is_packed = match &*text_of(headers, header::CONTENT_ENCODING) {
        "" | "identity" => false,
        "gzip" | "x-gzip" => true,
        _ => return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding is gzip")),
    };
    if text_of(headers, header::CONTENT_LENGTH).parse().is_ok_and(|length: u64| length > service.max_body as u64) {
        return Err(Problem::too_large(service.max_body));
    }
    Ok((timeout.map_or(service.timeout, |timeout| timeout.0.min(service.timeout)), is_packed))
}

/// In lower case, and empty if it is absent.
fn text_of(headers: &HeaderMap, name: header::HeaderName) -> String {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase()).unwrap_or_default()
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    text_of(headers, header::ACCEPT_ENCODING).replace(' ', "").split(',').any(|coding| match coding.split_once(";q=") {
        Some((name, quality)) => name == "gzip" && quality.parse().is_ok_and(|quality: f32| quality > 0.0),
        None => coding == "gzip",
    })
}

/// Discards what the client is still sending. To close on it would reset the connection, and it would see no reply.
pub async fn refuse(problem: Problem, headers: &HeaderMap, mut body: Body) -> Problem {
    if text_of(headers, header::EXPECT) != "100-continue" {
        _ = tokio::time::timeout(LINGER, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    problem
}

async fn interruption(service: Arc<Service>, timeout: Duration) -> Interruption {
    let mut phase = service.phase.subscribe();
    tokio::select! {
        () = tokio::time::sleep(timeout) => Interruption::TimedOut,
        _ = phase.wait_for(|phase| *phase == Phase::Stopping) => Interruption::Stopping,
    }
}

async fn read(body: &mut Body, limit: usize) -> Result<Vec<u8>, Problem> {
    let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("no more of the body came in {}", Span(STALL)));
    let broken = |error| Problem::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"));
    let mut bytes = Vec::new();
    while let Some(frame) = tokio::time::timeout(STALL, body.frame()).await.map_err(stalled)? {
        let data = frame.map_err(broken)?.into_data().unwrap_or_default();
        if data.len() > limit - bytes.len() {
            return Err(Problem::too_large(limit));
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

fn stream(receiver: mpsc::UnboundedReceiver<Bytes>, listener: Listener, is_packed: bool) -> Response {
    let chunks = futures_util::stream::unfold((receiver, listener), |(mut receiver, listener)| async move {
        Some((Ok::<_, Infallible>(receiver.recv().await?), (receiver, listener)))
    });
    let headers = [(header::CONTENT_TYPE, protocol::MEDIA_TYPE), (header::VARY, "accept-encoding")];
    (headers, is_packed.then_some([(header::CONTENT_ENCODING, "gzip")]), Body::from_stream(chunks)).into_response()
}
