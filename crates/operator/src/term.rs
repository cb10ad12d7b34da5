//! One term of leadership: when rounds run. Nothing that it remembers reaches the next term.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use plimsoll_api::Error;
use plimsoll_control::State;
use plimsoll_engine::model::Timestamp;
use plimsoll_providers::{Provider, ProviderKind, Survey};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Shared;
use crate::api::gate::Gate;
use crate::api::{self, throttle};
use crate::metrics::PROVIDER_ERROR;
use crate::mirror::Pulse;
use crate::observe::Observer;
use crate::publish::events::Recorder;
use crate::publish::status_map::{self, Handover};
use crate::publish::{Desk, Publisher, Verdict};
use crate::round::{Next, Rounds};

/// The least time between two rounds.
const BREATH: Duration = Duration::from_millis(50);
/// The loop rests for this many times what lowering took, or just that long if a pod has arrived.
const REST_FACTOR: u32 = 4;
/// The longest time between two rounds, so that `last_activity` shows that the loop is alive.
const HEARTBEAT: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Watches that are behind for less time than this do not make the advice stale.
const TOLERATED_LAG: Duration = Duration::from_secs(30);

/// Returns when the gate closes, or when the operator is stopping and its nodes are restored.
pub async fn serve(shared: Arc<Shared>, gate: Gate) {
    shared.metrics.set_leading(true);
    let term = async {
        if let Some(term) = shared.unless_stopping(Term::begin(&shared, &gate)).await {
            term.run().await;
        }
    };
    gate.pass(term).await;
}

struct Term {
    shared: Arc<Shared>,
    rounds: Rounds,
    supply: Option<Supply>,
}

/// A provider, and its last survey.
struct Supply {
    provider: Arc<dyn Provider>,
    /// Absent if it is out of date.
    survey: Option<Survey>,
    changed: Arc<Notify>,
    _listener: JoinSet<()>,
}

impl Supply {
    fn new(provider: Arc<dyn Provider>) -> Self {
        let (changed, mut listener) = (Arc::new(Notify::new()), JoinSet::new());
        let (source, signal) = (Arc::clone(&provider), Arc::clone(&changed));
        listener.spawn(async move {
            loop {
                source.changed().await;
                signal.notify_one();
                sleep(BREATH).await;
            }
        });
        Self { provider, survey: None, changed, _listener: listener }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        let has_changed = futures_util::FutureExt::now_or_never(self.changed.notified()).is_some();
        if self.survey.take_if(|_| has_changed).is_some() || self.survey.is_none() {
            self.survey = Some(self.provider.survey().await?);
        }
        Ok(())
    }
}

impl Term {
    /// Each kind of writing has a rate limit of its own, so that none starves another.
    async fn begin(shared: &Arc<Shared>, gate: &Gate) -> Self {
        let (settings, gated) = (&shared.settings, gate.guard(shared.client.clone()));
        let limited = || throttle::limited(gated.clone(), settings.rate);
        let desk = || Desk {
            client: limited(),
            namespace: settings.namespace.clone(),
            cluster_id: shared.cluster_id.get().cloned().unwrap_or_default(),
            metrics: Arc::clone(&shared.metrics),
        };
        let Handover { constraint, awaited } = loop {
            match status_map::handover(&desk()).await {
                Ok(handover) => break handover,
                Err(error) => tracing::warn!("cannot read the status ConfigMap: {}", api::root_cause(&error)),
            }
            sleep(AFTER_FAILURE).await;
        };
        let observer = Observer::new(shared, constraint);
        let rounds = Rounds::new(
            Arc::clone(shared),
            (observer, State::resuming(settings.control.clone(), awaited)),
            (limited(), gate.clone()),
            Publisher::start(&desk()),
            Recorder::start(&desk()),
        );
        // The virtual provider speaks for every kubelet.
        let client = if settings.provider.provider == Some(ProviderKind::Virtual) { gated.clone() } else { limited() };
        let supply = loop {
            match settings.provider.connect(client.clone(), &settings.namespace, Arc::clone(&settings.prices)).await {
                Ok(provider) => break provider.map(Supply::new),
                Err(error) => provider_failed(shared, &rounds, &error).await,
            }
        };
        Self { shared: Arc::clone(shared), rounds, supply }
    }

    /// A round's operations are never cut short: a cordon could land after its node has been restored.
    async fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        while shared.unless_stopping(self.await_watches()).await.is_some() {
            let began = Instant::now();
            shared.round_began.send_replace(Some(began));
            let next = self.round().await;
            shared.round_began.send_replace(None);
            match next {
                Ok(next) => {
                    shared.metrics.time("main", began.elapsed());
                    shared.unless_stopping(self.await_work(&next)).await
                }
                Err(error) => shared.unless_stopping(provider_failed(&shared, &self.rounds, &error)).await,
            };
        }
        self.rounds.wind_up().await;
    }

    async fn round(&mut self) -> Result<Next, Error> {
        let Some(supply) = &mut self.supply else { return Ok(self.rounds.play(None).await) };
        let Some(refreshed) = self.shared.unless_stopping(supply.refresh()).await else { return Ok(Next::default()) };
        refreshed?;
        let next = self.rounds.play(supply.survey.as_ref().map(|survey| (&*supply.provider, survey))).await;
        supply.survey.take_if(|_| next.used_provider);
        Ok(next)
    }

    async fn await_watches(&self) {
        while timeout(TOLERATED_LAG, self.shared.mirror.synced()).await.is_err() {
            let first = self.shared.mirror.pulse().borrow().behind.clone().pop_first();
            if let Some((kind, cause)) = first {
                self.rounds.declare(&Verdict::no("NotSynced", format!("cannot watch {}: {cause}", kind.plural())));
            }
        }
    }

    /// Replies and deadlines are seen to at once. Changes wait for a rest, or a busy cluster would keep the loop busy.
    async fn await_work(&mut self, next: &Next) {
        sleep(BREATH).await;
        if next.has_replies {
            return;
        }
        let (mut arrivals, mut changes) = (self.shared.mirror.pulse(), self.shared.mirror.pulse());
        let signal = self.supply.as_ref().map(|supply| Arc::clone(&supply.changed)).unwrap_or_default();
        let rested = async {
            sleep(next.lowering * REST_FACTOR).await;
            let is_news = |pulse: &Pulse| pulse.revision != next.seen.revision || !pulse.behind.is_empty();
            tokio::select! {
                () = async { drop(changes.wait_for(is_news).await) } => {}
                // The round has to hear of it too.
                () = signal.notified() => signal.notify_one(),
            }
        };
        let arrived = async {
            sleep(next.lowering).await;
            drop(arrivals.wait_for(|pulse| pulse.arrivals != next.seen.arrivals).await);
        };
        tokio::select! {
            () = rested => {}
            () = arrived => {}
            () = sleep(next.wake.map_or(HEARTBEAT, until).min(HEARTBEAT)) => {}
        }
    }
}

async fn provider_failed(shared: &Shared, rounds: &Rounds, error: &Error) {
    shared.metrics.count_error(PROVIDER_ERROR);
    let hint = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
    rounds.declare(&Verdict::no("ProviderFailed", format!("nothing is planned: {error}{hint}")));
    sleep(AFTER_FAILURE).await;
}

fn until(time: Timestamp) -> Duration {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    time.since(Timestamp(0)).saturating_sub(since_epoch)
}
