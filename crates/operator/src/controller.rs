//! One term of leadership: when rounds run. Nothing that it remembers reaches the next term.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use plimsoll_api::Error;
use plimsoll_cluster::Fence;
use plimsoll_control::State;
use plimsoll_engine::model::Timestamp;
use plimsoll_providers::{Inventory, Provider, ProviderKind};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Shared;
use crate::cache::CacheStatus;
use crate::metrics::ErrorType;
use crate::observe::Observer;
use crate::publish::config_map::{self, Handover};
use crate::publish::events::Recorder;
use crate::publish::{ConditionUpdate, Context, Publisher};
use crate::reconciler::{Reconciler, Requeue};

/// The least time between two rounds.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// The loop rests for this many times what lowering took, or just that long if a pod has arrived.
const REST_FACTOR: u32 = 4;
/// The longest time between two rounds, so that `last_activity` shows that the loop is alive.
const HEARTBEAT: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Watches that are behind for less time than this do not make the advice stale.
const TOLERATED_LAG: Duration = Duration::from_secs(30);

/// Returns when the fence closes, or when the operator is stopping and its nodes are restored.
pub async fn lead(shared: Arc<Shared>, fence: Fence) {
    shared.metrics.set_leading(true);
    let term = async {
        if let Some(controller) = shared.unless_stopping(Controller::begin(&shared, &fence)).await {
            controller.run().await;
        }
    };
    fence.pass(term).await;
}

struct Controller {
    shared: Arc<Shared>,
    reconciler: Reconciler,
    cached: Option<CachedProvider>,
}

/// A provider, and its last inventory.
struct CachedProvider {
    provider: Arc<dyn Provider>,
    /// Absent if it is out of date.
    inventory: Option<Inventory>,
    changed: Arc<Notify>,
    _listener: JoinSet<()>,
}

impl CachedProvider {
    fn new(provider: Arc<dyn Provider>) -> Self {
        let (changed, mut listener) = (Arc::new(Notify::new()), JoinSet::new());
        let (source, signal) = (Arc::clone(&provider), Arc::clone(&changed));
        listener.spawn(async move {
            loop {
                source.changed().await;
                signal.notify_one();
                sleep(LEAST_PAUSE).await;
            }
        });
        Self { provider, inventory: None, changed, _listener: listener }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        let has_changed = futures_util::FutureExt::now_or_never(self.changed.notified()).is_some();
        if self.inventory.take_if(|_| has_changed).is_some() || self.inventory.is_none() {
            self.inventory = Some(self.provider.inventory().await?);
        }
        Ok(())
    }
}

impl Controller {
    /// Each kind of writing has a rate limit of its own, so that none starves another.
    async fn begin(shared: &Arc<Shared>, fence: &Fence) -> Self {
        let (settings, fenced) = (&shared.settings, shared.client.fenced(fence));
        let limited = || fenced.rate_limited(settings.rate);
        let context = || Context {
            client: limited(),
            namespace: settings.namespace.clone(),
            cluster_id: shared.cluster_id.get().cloned().unwrap_or_default(),
            metrics: Arc::clone(&shared.metrics),
        };
        let Handover { constraint, awaited } = loop {
            match config_map::handover(&context()).await {
                Ok(handover) => break handover,
                Err(error) => tracing::warn!("cannot read the status ConfigMap: {}", error.message()),
            }
            sleep(AFTER_FAILURE).await;
        };
        let observer = Observer::new(
            Arc::clone(&shared.cache),
            settings.namespace.clone(),
            Arc::clone(&settings.prices),
            settings.lowering.clone(),
            constraint,
        );
        let reconciler = Reconciler::new(
            Arc::clone(shared),
            (observer, State::resuming(settings.control.clone(), awaited)),
            (limited(), fence.clone()),
            Publisher::start(&context()),
            Recorder::start(&context()),
        );
        // The virtual provider speaks for every kubelet.
        let client = if settings.provider.provider == Some(ProviderKind::Virtual) { fenced.clone() } else { limited() };
        let cached = loop {
            match settings.provider.connect(client.clone(), &settings.namespace, Arc::clone(&settings.prices)).await {
                Ok(provider) => break provider.map(CachedProvider::new),
                Err(error) => provider_failed(shared, &reconciler, &error).await,
            }
        };
        Self { shared: Arc::clone(shared), reconciler, cached }
    }

    /// A round's operations are never cut short: a cordon could land after its node has been restored.
    async fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        while shared.unless_stopping(self.await_watches()).await.is_some() {
            let began = Instant::now();
            shared.round_began.send_replace(Some(began));
            let requeue = self.round().await;
            shared.round_began.send_replace(None);
            match requeue {
                Ok(requeue) => {
                    shared.metrics.time("main", began.elapsed());
                    shared.unless_stopping(self.await_work(&requeue)).await
                }
                Err(error) => shared.unless_stopping(provider_failed(&shared, &self.reconciler, &error)).await,
            };
        }
        self.reconciler.wind_up().await;
    }

    async fn round(&mut self) -> Result<Requeue, Error> {
        let Some(cached) = &mut self.cached else { return Ok(self.reconciler.reconcile(None).await) };
        let Some(refreshed) = self.shared.unless_stopping(cached.refresh()).await else {
            return Ok(Requeue::default());
        };
        refreshed?;
        // A watch can break while the provider is being asked.
        if !self.shared.cache.is_synced() {
            return Ok(Requeue { is_due: true, ..Requeue::default() });
        }
        let requeue =
            self.reconciler.reconcile(cached.inventory.as_ref().map(|inventory| (&*cached.provider, inventory))).await;
        cached.inventory.take_if(|_| requeue.used_provider);
        Ok(requeue)
    }

    async fn await_watches(&self) {
        while timeout(TOLERATED_LAG, self.shared.cache.synced()).await.is_err() {
            let first = self.shared.cache.status().borrow().behind.clone().pop_first();
            if let Some((kind, cause)) = first {
                self.reconciler
                    .set_current(&ConditionUpdate::no("NotSynced", format!("cannot watch {}: {cause}", kind.plural())));
            }
        }
    }

    /// Replies and deadlines are seen to at once. Changes wait for a rest, or a busy cluster would keep the loop busy.
    async fn await_work(&mut self, requeue: &Requeue) {
        sleep(LEAST_PAUSE).await;
        if requeue.is_due {
            return;
        }
        let (mut arrivals, mut changes) = (self.shared.cache.status(), self.shared.cache.status());
        let signal = self.cached.as_ref().map(|cached| Arc::clone(&cached.changed)).unwrap_or_default();
        let rested = async {
            sleep(requeue.lowering * REST_FACTOR).await;
            let is_news = |status: &CacheStatus| status.revision != requeue.seen.revision || !status.behind.is_empty();
            tokio::select! {
                () = async { drop(changes.wait_for(is_news).await) } => {}
                // The round has to hear of it too.
                () = signal.notified() => signal.notify_one(),
            }
        };
        let arrived = async {
            sleep(requeue.lowering).await;
            drop(arrivals.wait_for(|status| status.arrivals != requeue.seen.arrivals).await);
        };
        tokio::select! {
            () = rested => {}
            () = arrived => {}
            () = sleep(requeue.wake.map_or(HEARTBEAT, until).min(HEARTBEAT)) => {}
        }
    }
}

async fn provider_failed(shared: &Shared, reconciler: &Reconciler, error: &Error) {
    shared.metrics.count_error(ErrorType::CloudProvider);
    let hint = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
    reconciler.set_current(&ConditionUpdate::no("ProviderFailed", format!("nothing is planned: {error}{hint}")));
    sleep(AFTER_FAILURE).await;
}

fn until(time: Timestamp) -> Duration {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    time.since(Timestamp(0)).saturating_sub(since_epoch)
}
