//! The cluster as the watches show it.

mod pod_metrics;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_api::kind::{Kind, OWN_API_VERSION};
use plimsoll_cluster::{Client, Error, Event, Result};
use plimsoll_objects::store::{Entry, Store};
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;

/// They matter only to manifests and what-if questions.
const UNWATCHED: [Kind; 3] = [Kind::Job, Kind::CronJob, Kind::HorizontalPodAutoscaler];

#[derive(Debug, Clone, Default)]
pub struct CacheStatus {
    /// Grows whenever the store changes.
    pub revision: u64,
    /// Grows whenever a pod with no node is added.
    pub arrivals: u64,
    /// The kinds that are not being followed, and why.
    pub behind: BTreeMap<Kind, String>,
}

pub struct Cache {
    store: Mutex<Store>,
    status: Sender<CacheStatus>,
}

impl Cache {
    /// The watches run for as long as `tasks` is kept.
    pub fn start(client: &Client, namespace: &str, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let kinds: Vec<Kind> = Kind::of_a_cluster().filter(|kind| !UNWATCHED.contains(kind)).collect();
        let behind = kinds.iter().map(|kind| (*kind, "not listed yet".into())).collect();
        let cache = Arc::new(Self {
            store: Mutex::default(),
            status: Sender::new(CacheStatus { behind, ..CacheStatus::default() }),
        });
        for kind in kinds {
            let (cache, api) =
                (Arc::clone(&cache), client.api(kind).within(if is_ours(kind) { namespace } else { "" }));
            tasks.spawn(async move {
                api.watch(|object| entry(kind, object.json()), |event| cache.record(kind, event)).await;
            });
        }
        tasks.spawn(pod_metrics::poll(Arc::clone(&cache), client.clone()));
        cache
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self) -> Receiver<CacheStatus> {
        self.status.subscribe()
    }

    /// Returns once every watch is in step with the API server.
    pub async fn synced(&self) {
        // It fails only without the sender, which is ours.
        let _ = self.status().wait_for(|status| status.behind.is_empty()).await;
    }

    pub fn is_synced(&self) -> bool {
        self.status.borrow().behind.is_empty()
    }

    fn record(&self, kind: Kind, event: Event<Entry>) {
        match event {
            Event::Applied(entry) => self.put(entry),
            Event::Deleted(entry) => self.note(self.store().remove(&entry), false),
            Event::Synced(entries) => {
                self.replace(kind, entries);
                self.set_behind(kind, None);
            }
            Event::NotServed if is_ours(kind) => {
                self.fall_behind(kind, "there is no such kind; run `plimsoll crds | kubectl apply -f -`");
            }
            Event::NotServed => self.record(kind, Event::Synced(Vec::new())),
            Event::Broken(error) if error.status() == Some(410) => self.set_behind(kind, Some("listing again")),
            Event::Broken(error) => self.fall_behind(kind, error.message()),
        }
    }

    fn put(&self, entry: Entry) {
        let (mut store, object) = (self.store(), &entry.object);
        let has_arrived = entry.is_unbound && store.get(object.kind, &object.namespace, &object.name).is_none();
        self.note(store.put(entry), has_arrived);
    }

    fn replace(&self, kind: Kind, entries: Vec<Entry>) {
        self.note(self.store().replace(kind, entries), false);
    }

    fn note(&self, has_changed: bool, has_arrived: bool) {
        self.status.send_if_modified(|status| {
            status.revision += u64::from(has_changed);
            status.arrivals += u64::from(has_arrived);
            has_changed
        });
    }

    fn fall_behind(&self, kind: Kind, cause: &str) {
        // An outage breaks every watch in the same way, and is told once.
        if !self.status.borrow().behind.values().any(|known| known == cause) {
            tracing::warn!("cannot watch {}, so nothing is done: {cause}", kind.plural());
        }
        self.set_behind(kind, Some(cause));
    }

    fn set_behind(&self, kind: Kind, cause: Option<&str>) {
        self.status.send_if_modified(|status| match cause {
            Some(cause) => status.behind.insert(kind, cause.into()).as_deref() != Some(cause),
            None => status.behind.remove(&kind).is_some(),
        });
    }
}

fn is_ours(kind: Kind) -> bool {
    kind.api_version() == OWN_API_VERSION
}

fn entry(kind: Kind, text: &str) -> Result<Entry> {
    Entry::read(kind, text).map_err(Error::invalid)
}
