//! The cluster as the watches show it.

mod usage;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kube::Client;
use plimsoll_api::kind::Kind;
use plimsoll_objects::store::{Entry, Store};
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;

/// They matter only to manifests and what-if questions.
const UNWATCHED: [Kind; 3] = [Kind::Job, Kind::CronJob, Kind::HorizontalPodAutoscaler];

#[derive(Debug, Clone, Default)]
pub struct Pulse {
    /// Grows whenever the store changes.
    pub revision: u64,
    /// Grows whenever a pod with no node is added.
    pub arrivals: u64,
    /// The kinds that are not being followed, and why.
    pub behind: BTreeMap<Kind, String>,
}

pub struct Mirror {
    store: Mutex<Store>,
    pulse: Sender<Pulse>,
}

impl Mirror {
    /// The watches run for as long as `tasks` is kept.
    pub fn start(client: &Client, namespace: &str, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let kinds: Vec<Kind> = Kind::of_a_cluster().filter(|kind| !UNWATCHED.contains(kind)).collect();
        let behind = kinds.iter().map(|kind| (*kind, "not listed yet".into())).collect();
        let mirror =
            Arc::new(Self { store: Mutex::default(), pulse: Sender::new(Pulse { behind, ..Pulse::default() }) });
        for kind in kinds {
            tasks.spawn(watch::Watch::new(Arc::clone(&mirror), client.clone(), kind, namespace).run());
        }
        tasks.spawn(usage::poll(Arc::clone(&mirror), client.clone()));
        mirror
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pulse(&self) -> Receiver<Pulse> {
        self.pulse.subscribe()
    }

    /// Returns once every watch is in step with the API server.
    pub async fn synced(&self) {
        // It fails only without the sender, which is ours.
        let _ = self.pulse().wait_for(|pulse| pulse.behind.is_empty()).await;
    }

    fn put(&self, entry: Entry) {
        let (mut store, object) = (self.store(), &entry.object);
        let has_arrived = entry.is_unbound && store.get(object.kind, &object.namespace, &object.name).is_none();
        self.note(store.put(entry), has_arrived);
    }

    fn remove(&self, entry: &Entry) {
        self.note(self.store().remove(entry), false);
    }

    fn replace(&self, kind: Kind, entries: Vec<Entry>) {
        self.note(self.store().replace(kind, entries), false);
    }

    fn note(&self, has_changed: bool, has_arrived: bool) {
        self.pulse.send_if_modified(|pulse| {
            pulse.revision += u64::from(has_changed);
            pulse.arrivals += u64::from(has_arrived);
            has_changed
        });
    }

    fn is_behind_because(&self, cause: &str) -> bool {
        self.pulse.borrow().behind.values().any(|known| known == cause)
    }

    fn set_behind(&self, kind: Kind, cause: Option<&str>) {
        self.pulse.send_if_modified(|pulse| match cause {
            Some(cause) => pulse.behind.insert(kind, cause.into()).as_deref() != Some(cause),
            None => pulse.behind.remove(&kind).is_some(),
        });
    }
}
