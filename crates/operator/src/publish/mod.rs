//! What the operator tells the cluster. Each thing has a writer of its own, so none holds up the loop or another.

mod advice;
pub mod events;
mod fit;
pub mod reservations;
pub mod status_map;

use std::sync::Arc;
use std::time::Duration;

use kube::{Client, Error};
use plimsoll_api::advice::Advice;
use plimsoll_api::time::Time;
use plimsoll_api::wire::status::{Condition, ConditionStatus};
use plimsoll_control::Event;
use serde_json::{Value, json};
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::api::{self, Resource};
use crate::metrics::Metrics;
use crate::overview::Overview;

/// The least time between two writes of one thing.
const PAUSE: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// How often to see whether someone has changed or deleted what was written.
const RESYNC: Duration = Duration::from_secs(60);
/// Of a condition's message, in bytes.
const MAX_MESSAGE: usize = 4096;

/// A condition, but for its type and time.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        fit::shorten(&mut message, MAX_MESSAGE);
        Self { holds: true, reason, message }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds: false, ..Self::yes(reason, message) }
    }

    pub fn condition(&self, r#type: &str, generation: i64, stored: &[Condition], now: Time) -> Condition {
        let status = if self.holds { ConditionStatus::True } else { ConditionStatus::False };
        let unchanged = stored.iter().find(|condition| condition.r#type == r#type && condition.status == status);
        Condition {
            r#type: r#type.into(),
            status,
            reason: self.reason.into(),
            message: self.message.clone(),
            last_transition_time: unchanged.map_or(now, |condition| condition.last_transition_time),
            observed_generation: Some(generation),
        }
    }
}

/// A merge patch for the status of an object that is not ours to create.
#[derive(Debug, Clone, PartialEq)]
pub struct StatusPatch {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
    /// It must not reach a later object of the same name.
    pub uid: String,
    pub status: Value,
}

/// Where the writers write.
#[derive(Clone)]
pub struct Desk {
    pub client: Client,
    pub namespace: String,
    pub cluster_id: String,
    pub metrics: Arc<Metrics>,
}

/// Something that the cluster should show.
trait Wanted: Clone + Default + PartialEq + Send + Sync + 'static {
    const WHAT: &str;

    /// Writes only what differs.
    fn write(&self, desk: &Desk) -> impl Future<Output = Result<(), Error>> + Send;
}

impl Wanted for Vec<StatusPatch> {
    const WHAT: &str = "a status";

    async fn write(&self, desk: &Desk) -> Result<(), Error> {
        let mut outcome = Ok(());
        for StatusPatch { resource, namespace, name, uid, status } in self {
            let path = resource.path_of(namespace, name) + "/status";
            match api::patch(&desk.client, &path, &json!({"metadata": {"uid": uid}, "status": status})).await {
                Err(error) if api::status(&error) != Some(404) => outcome = Err(error),
                _ => {}
            }
        }
        outcome
    }
}

/// The writers stop when it is dropped.
pub struct Publisher {
    advice: Sender<advice::Published>,
    status_map: Sender<status_map::Published>,
    statuses: Sender<Vec<StatusPatch>>,
    reservations: Sender<Vec<StatusPatch>>,
    writers: JoinSet<()>,
}

impl Publisher {
    pub fn start(desk: &Desk) -> Self {
        let mut writers = JoinSet::new();
        Self {
            advice: keep(desk, &mut writers),
            status_map: keep(desk, &mut writers),
            statuses: keep(desk, &mut writers),
            reservations: keep(desk, &mut writers),
            writers,
        }
    }

    pub fn advice(&self, advice: Advice, observed: Time) {
        let advice = Arc::new(fit::to_an_object(advice));
        self.advice.send_if_modified(|wanted| {
            wanted.observed = Some(observed);
            change(&mut wanted.advice, Some(advice))
        });
    }

    /// Says whether the advice answers the cluster as it is, and tells whether that is news.
    pub fn currency(&self, verdict: &Verdict) -> bool {
        self.status_map
            .send_if_modified(|wanted| change(&mut wanted.trouble, Some(verdict.clone()).filter(|it| !it.holds)));
        self.advice.send_if_modified(|wanted| change(&mut wanted.currency, Some(verdict.clone())))
    }

    /// Returns once the last of everything has been written, or has failed to be.
    pub async fn hand_over(self) {
        let Self { advice, status_map, statuses, reservations, writers } = self;
        drop((advice, status_map, statuses, reservations));
        writers.join_all().await;
    }

    pub fn overview(&self, overview: &Overview) {
        let why = overview.status.scale_in_paused.clone().unwrap_or_default();
        let stop = match overview.status.scale_in_stopped {
            None => Verdict::no("Healthy", ""),
            Some(Event::SuccessorsNotReady) => Verdict::yes("SuccessorsNotReady", why),
            Some(_) => Verdict::yes("ClusterUnhealthy", why),
        };
        self.advice.send_if_modified(|wanted| change(&mut wanted.stop, Some(stop)));
        self.status_map.send_if_modified(|wanted| change(&mut wanted.overview, Some(overview.clone())));
    }

    pub fn last_valid_constraint(&self, manifest: Option<&Value>) {
        self.status_map.send_if_modified(|wanted| change(&mut wanted.constraint, Some(manifest.cloned())));
    }

    /// All that differ from what is stored.
    pub fn statuses(&self, patches: Vec<StatusPatch>) {
        self.statuses.send_if_modified(|wanted| change(wanted, patches));
    }

    /// Likewise, of requests and buffers.
    pub fn reservations(&self, patches: Vec<StatusPatch>) {
        self.reservations.send_if_modified(|wanted| change(wanted, patches));
    }
}

fn change<T: PartialEq>(place: &mut T, value: T) -> bool {
    let differs = *place != value;
    *place = value;
    differs
}

/// Starts a writer that keeps the cluster in step with the latest value that is sent.
fn keep<T: Wanted>(desk: &Desk, writers: &mut JoinSet<()>) -> Sender<T> {
    let (desk, (sender, mut latest)) = (desk.clone(), tokio::sync::watch::channel(T::default()));
    writers.spawn(async move {
        let mut patience = Duration::MAX;
        while !matches!(timeout(patience, latest.changed()).await, Ok(Err(_))) {
            let (wanted, mut pause) = (latest.borrow_and_update().clone(), PAUSE);
            patience = RESYNC;
            if let Err(error) = wanted.write(&desk).await {
                tracing::warn!("cannot write {}: {}", T::WHAT, api::root_cause(&error));
                desk.metrics.count_error(crate::metrics::API_ERROR);
                (pause, patience) = (AFTER_FAILURE, Duration::ZERO);
            }
            sleep(pause).await;
        }
    });
    sender
}
