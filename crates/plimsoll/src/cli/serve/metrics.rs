//! What `/metrics` tells. Every name and label here is a promise.

use std::time::Duration;

use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::admission::{Gate, Interruption};

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// How the work on a request ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Advised,
    BadInput,
    HungUp,
    TimedOut,
    Stopped,
    Failed,
}

impl Outcome {
    const ALL: [Self; 6] = [Self::Advised, Self::BadInput, Self::HungUp, Self::TimedOut, Self::Stopped, Self::Failed];

    pub fn of(interruption: Interruption) -> Self {
        match interruption {
            Interruption::HungUp => Self::HungUp,
            Interruption::TimedOut => Self::TimedOut,
            Interruption::Stopping => Self::Stopped,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Advised => "advised",
            Self::BadInput => "bad_input",
            Self::HungUp => "hung_up",
            Self::TimedOut => "timed_out",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
        }
    }
}

pub struct Metrics {
    registry: Registry,
    responses: Family<[(&'static str, String); 2], Counter>,
    outcomes: Family<[(&'static str, &'static str); 1], Counter>,
    durations: Histogram,
    stops: Histogram,
    running: Gauge,
    waiting: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("plimsoll"),
            responses: Family::default(),
            outcomes: Family::default(),
            durations: Histogram::new([0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0]),
            stops: Histogram::new([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0]),
            running: Gauge::default(),
            waiting: Gauge::default(),
        };
        let Self { registry, responses, outcomes, durations, stops, running, waiting } = &mut metrics;
        registry.register("http_responses", "Responses, by route and status", responses.clone());
        registry.register("simulations", "Requests that got a turn, by how they ended", outcomes.clone());
        registry.register("advice_duration_seconds", "From a request's arrival to its advice", durations.clone());
        registry.register("cancellation_duration_seconds", "From an interruption to the work's end", stops.clone());
        registry.register("simulations_running", "Requests that are being planned", running.clone());
        registry.register("simulations_waiting", "Requests that are being read or wait their turn", waiting.clone());
        // A series that starts at one has no rate for its first event.
        Outcome::ALL.iter().for_each(|outcome| _ = outcomes.get_or_create(&[("outcome", outcome.word())]));
        metrics
    }

    /// `route` is a pattern, so that no caller can add series.
    pub fn record_response(&self, route: &str, status: StatusCode) {
        self.responses.get_or_create(&[("route", route.into()), ("code", status.as_str().into())]).inc();
    }

    pub fn record_advice(&self, outcome: Outcome, taken: Duration, stopped_in: Option<Duration>) {
        self.outcomes.get_or_create(&[("outcome", outcome.word())]).inc();
        if outcome == Outcome::Advised {
            self.durations.observe(taken.as_secs_f64());
        }
        stopped_in.inspect(|time| self.stops.observe(time.as_secs_f64()));
    }

    pub fn render(&self, gate: &Gate) -> String {
        self.running.set(gate.running() as i64);
        self.waiting.set(gate.waiting() as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
