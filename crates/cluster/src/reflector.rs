//! A local copy of the few objects, and the few fields, that someone needs of a resource. It cannot be read stale.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::wire::Text;
use tokio::sync::watch::{self, Receiver, Sender};
use tokio::task::JoinSet;

use crate::{Api, Error, ErrorKind, Event, RawObject, Result};

/// A watch that has to list again is often back within this long.
const PATIENCE: Duration = Duration::from_secs(3);

/// By namespace and name.
pub type Items<T> = BTreeMap<(Text, Text), Arc<T>>;

enum State<T> {
    Starting,
    Synced(Items<T>),
    Broken(Error),
}

/// It follows the server until the last clone is dropped. Each clone has its own idea of what has been seen.
pub struct Reflector<T> {
    plural: Arc<str>,
    state: Receiver<State<T>>,
    task: Arc<JoinSet<()>>,
}

impl<T> Clone for Reflector<T> {
    fn clone(&self) -> Self {
        Self { plural: Arc::clone(&self.plural), state: self.state.clone(), task: Arc::clone(&self.task) }
    }
}

impl<T: PartialEq + Send + Sync + 'static> Reflector<T> {
    /// Fails if the first attempt to sync does. `transform` gives what is to be kept of an object, if anything.
    pub async fn start(api: Api, transform: fn(&str) -> Result<Option<T>>) -> Result<Self> {
        let ((sender, state), mut task) = (watch::channel(State::Starting), JoinSet::new());
        let plural: Arc<str> = Arc::from(&*api.resource.plural);
        task.spawn(async move {
            let plural = &api.resource.plural;
            // One object that cannot be read must not hide the others.
            let keep = |object: &RawObject| {
                let (key, kept) = (object.key(), transform(object.json()));
                let kept = kept.inspect_err(|cause| tracing::warn!("cannot read {plural}/{}: {cause}", key.1));
                Ok((key, kept.ok().flatten().map(Arc::new)))
            };
            api.watch(keep, |event| record(&sender, plural, event)).await;
        });
        let mut reflector = Self { plural, state, task: task.into() };
        drop(reflector.state.wait_for(|state| !matches!(state, State::Starting)).await);
        reflector.items_now().map(|_| reflector)
    }

    /// Fails if the watch is broken, and is not back in a moment.
    pub async fn items(&self) -> Result<Items<T>> {
        match tokio::time::timeout(PATIENCE, self.clone().synced()).await {
            Ok(items) => Ok(items),
            Err(_) => self.items_now(),
        }
    }

    /// Waits for as long as the watch is broken.
    pub async fn synced(&mut self) -> Items<T> {
        self.wait_for(|items| items.cloned()).await
    }

    /// Returns once anything has changed since this clone last waited, or the watch has broken.
    pub async fn changed(&mut self) {
        if self.state.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Waits until `look` finds something. While the watch is broken, it is shown no items.
    pub async fn wait_for<R>(&mut self, look: impl Fn(Option<&Items<T>>) -> Option<R>) -> R {
        loop {
            let has_ended = self.state.has_changed().is_err();
            let found = match &*self.state.borrow_and_update() {
                State::Synced(items) if !has_ended => look(Some(items)),
                _ => look(None),
            };
            match found {
                Some(found) => return found,
                None => self.changed().await,
            }
        }
    }

    fn items_now(&self) -> Result<Items<T>> {
        let has_ended = self.state.has_changed().is_err();
        let cause = match &*self.state.borrow() {
            State::Synced(items) if !has_ended => return Ok(items.clone()),
            State::Broken(error) => error.message().to_owned(),
            _ => "the watch has ended".into(),
        };
        // Whatever the server said, it has not refused what the caller is about to do.
        Err(Error::new(ErrorKind::NoAnswer, format_args!("cannot watch {}: {cause}", self.plural)))
    }
}

type Kept<T> = ((Text, Text), Option<Arc<T>>);

fn record<T: PartialEq>(sender: &Sender<State<T>>, plural: &str, event: Event<Kept<T>>) {
    sender.send_if_modified(|state| {
        *state = match (event, &mut *state) {
            (Event::Applied((key, Some(item))), State::Synced(items)) => {
                return items.insert(key, Arc::clone(&item)) != Some(item);
            }
            (Event::Applied((key, _)) | Event::Deleted((key, _)), State::Synced(items)) => {
                return items.remove(&key).is_some();
            }
            (Event::Applied(_) | Event::Deleted(_), _) => return false,
            (Event::NotServed, State::Synced(items)) if items.is_empty() => return false,
            (Event::NotServed, _) => State::Synced(Items::new()),
            (Event::Synced(all), _) => {
                State::Synced(all.into_iter().filter_map(|(key, it)| Some((key, it?))).collect())
            }
            (Event::Broken(error), before) => {
                if matches!(before, State::Synced(_)) && error.status() != Some(410) {
                    tracing::warn!("the watch of {plural} has broken: {}", error.message());
                }
                State::Broken(error)
            }
        };
        true
    });
}
