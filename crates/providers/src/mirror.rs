//! A local copy of the few objects, and the few fields, that a provider needs of a collection.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::core::WatchEvent;
use plimsoll_api::wire::Text;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::api::{self, Api, Metadata};

/// The server ends each watch after this long. One that lasts twice as long is on a dead connection.
const WATCH_TIME: Duration = Duration::from_secs(120);
/// Nodes come in crowds, and one survey does for all.
const GATHERING: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// By namespace and name.
pub type Items<T> = BTreeMap<(Text, Text), Arc<T>>;

/// Gives what is to be kept of an object, if anything.
pub type Digest<T> = fn(&str) -> api::Result<Option<T>>;

/// It follows the server until it is dropped.
pub struct Mirror<T> {
    items: watch::Receiver<Items<T>>,
    /// When [`membership_changed`](Self::membership_changed) last returned, and the keys then.
    last_told: Mutex<(Instant, Vec<(Text, Text)>)>,
    _task: JoinSet<()>,
}

impl<T: PartialEq + Send + Sync + 'static> Mirror<T> {
    /// Returns once the collection has been listed. `path` has a query, if only an empty one.
    pub async fn start(api: Api, path: String, digest: Digest<T>) -> api::Result<Self> {
        let (sender, items) = watch::channel(Items::new());
        let mut follower = Follower { api, path, digest, items: sender, version: None };
        follower.list().await?;
        let mut task = JoinSet::new();
        task.spawn(follower.run());
        let last_told = Mutex::new((Instant::now(), items.borrow().keys().cloned().collect()));
        Ok(Self { items, last_told, _task: task })
    }

    pub fn items(&self) -> Items<T> {
        self.items.borrow().clone()
    }

    /// Returns a moment after an object has come or gone since the last return, or after `limit`.
    pub async fn membership_changed(&self, limit: Duration) {
        let mut last = self.last_told.lock().await;
        let (time, names) = &*last;
        let mut items = self.items.clone();
        let change = async { _ = items.wait_for(|items| !items.keys().eq(names)).await };
        _ = tokio::time::timeout(limit.saturating_sub(time.elapsed()), change).await;
        tokio::time::sleep_until(*time + limit.min(GATHERING)).await;
        *last = (Instant::now(), self.items.borrow().keys().cloned().collect());
    }

    /// Tells of each change to the items.
    pub fn subscribe(&self) -> watch::Receiver<Items<T>> {
        self.items.clone()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identified {
    metadata: Metadata,
}

struct Follower<T> {
    api: Api,
    path: String,
    digest: Digest<T>,
    items: watch::Sender<Items<T>>,
    /// Absent if the server no longer has the changes since the last one seen.
    version: Option<Text>,
}

impl<T: PartialEq> Follower<T> {
    async fn run(mut self) {
        loop {
            let outcome = match self.version.clone() {
                None => self.list().await.map_err(|failure| failure.message),
                Some(version) => tokio::time::timeout(2 * WATCH_TIME, self.watch(&version)).await.unwrap_or(Ok(())),
            };
            if let Err(cause) = outcome {
                tracing::warn!("cannot follow {}: {cause}", self.path);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// One object that cannot be read must not hide the others.
    fn digested(&self, text: &str, metadata: &Metadata) -> Option<Arc<T>> {
        let kept = (self.digest)(text).inspect_err(|cause| tracing::warn!("cannot read {}: {cause}", metadata.name));
        kept.ok().flatten().map(Arc::new)
    }

    async fn list(&mut self) -> api::Result<()> {
        let mut items = Items::new();
        let keep = |text: &str| {
            let Identified { metadata } = api::parse(text)?;
            items.extend(self.digested(text, &metadata).map(|item| ((metadata.namespace, metadata.name), item)));
            Ok(())
        };
        self.version = Some(self.api.list(&self.path, keep).await?);
        self.items.send_replace(items);
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> Result<(), String> {
        let (version, seconds) = (api::escaped(version), WATCH_TIME.as_secs());
        let query = format!("watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}");
        let request = http::Request::get(format!("{}&{query}", self.path)).body(Vec::new());
        let request = request.map_err(|error| error.to_string())?;
        let events = self.api.0.request_events::<Box<RawValue>>(request).await.map_err(|error| self.failed(&error))?;
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            match event.map_err(|error| self.failed(&error))? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => self.apply(object.get(), true)?,
                WatchEvent::Deleted(object) => self.apply(object.get(), false)?,
                WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version.into()),
                WatchEvent::Error(_) => {
                    self.version = None;
                    break;
                }
            }
        }
        Ok(())
    }

    fn failed(&mut self, error: &kube::Error) -> String {
        if matches!(error, kube::Error::Api(_) | kube::Error::SerdeError(_)) {
            self.version = None;
        }
        api::root_cause(error)
    }

    fn apply(&mut self, text: &str, exists: bool) -> Result<(), String> {
        let Identified { metadata } = api::parse(text).map_err(|failure| failure.message)?;
        let item = exists.then(|| self.digested(text, &metadata)).flatten();
        let key = (metadata.namespace, metadata.name);
        self.items.send_if_modified(|items| match item {
            Some(item) => items.insert(key, item.clone()) != Some(item),
            None => items.remove(&key).is_some(),
        });
        self.version = Some(metadata.resource_version);
        Ok(())
    }
}
