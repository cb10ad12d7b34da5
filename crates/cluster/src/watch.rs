//! Follows a resource for ever, with kube-runtime's watcher, and says whenever it has lost track.
//!
//! After an error that watcher would go on from its last version, and nothing would say when it had caught up. So here
//! a new one starts, with a new list.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBuilder;
use futures_util::stream::{BoxStream, Peekable};
use futures_util::{StreamExt, TryStreamExt};
use kube::runtime::utils::ResetTimerBackoff;
use kube::runtime::watcher::{self, ExponentialBackoff};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::list::{self, MAX_PAGES, PAGE_SIZE};
use crate::{Api, Error, ErrorKind, Rate, RawObject, Result};

/// The server ends each watch after this long, and the next goes on from there.
pub(crate) const WATCH_SECONDS: u32 = 120;
/// Keeps a server that ends each watch at once from being asked without pause.
const RENEWALS: Rate = Rate { per_second: 1, burst: 2 };
/// Shorter than kube's, since nothing is scaled while a watch waits. Jitter can double each.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// After this long without an error, the pauses start again from the first.
const RECOVERY: Duration = Duration::from_secs(60);
/// How often to look for a kind that the server does not have.
const UNSERVED_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub enum Event<T> {
    /// All the objects that there are. From now on every change is told.
    Synced(Vec<T>),
    /// It was added or modified.
    Applied(T),
    Deleted(T),
    /// What was told so far is stale until the next `Synced` or `NotServed`. A 410 is routine.
    Broken(Error),
    /// The server has no such kind at any version. It is looked for again.
    NotServed,
}

type Watcher = Peekable<BoxStream<'static, Result<watcher::Event<RawObject>>>>;

impl Api {
    /// Never returns. `transform` cuts each object down as it arrives, and an error of it breaks the watch.
    pub async fn watch<T>(&self, transform: impl Fn(&RawObject) -> Result<T>, handle: impl Fn(Event<T>)) -> Infallible {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let pauses = ExponentialBackoff::from(pauses.with_jitter().without_max_times());
        let mut backoff = ResetTimerBackoff::new(pauses, RECOVERY);
        loop {
            let pause = match self.if_served(|| self.list_and_watch(&transform, &handle)).await {
                Ok(None) => {
                    handle(Event::NotServed);
                    UNSERVED_PAUSE
                }
                Ok(Some(())) => backoff.next().unwrap_or(LONGEST_PAUSE),
                Err(error) => {
                    handle(Event::Broken(error));
                    backoff.next().unwrap_or(LONGEST_PAUSE)
                }
            };
            sleep(pause).await;
        }
    }

    /// Fails if it cannot sync. Otherwise it returns when the watch has broken, and has said so.
    async fn list_and_watch<T>(
        &self,
        transform: &impl Fn(&RawObject) -> Result<T>,
        handle: &impl Fn(Event<T>),
    ) -> Result<()> {
        let opened = Arc::new(Notify::new());
        let mut watcher = self.watcher(Arc::clone(&opened));
        let mut listed = Vec::new();
        while let Some(event) = watcher.try_next().await? {
            match event {
                watcher::Event::InitApply(_) if listed.len() >= MAX_PAGES * PAGE_SIZE as usize => {
                    return Err(list::endless());
                }
                watcher::Event::InitApply(object) => listed.push(transform(&object)?),
                watcher::Event::InitDone => break,
                _ => {}
            }
            // A page is all there at once, and must not hold up the renewal of a lease.
            tokio::task::coop::consume_budget().await;
        }
        // A list alone is not enough: a role may allow that and no watch.
        tokio::select! {
            biased;
            Some(Err(error)) = std::pin::Pin::new(&mut watcher).peek() => return Err(error.clone()),
            () = opened.notified() => {}
        }
        handle(Event::Synced(listed));

        let follow = async {
            while let Some(event) = watcher.try_next().await? {
                match event {
                    watcher::Event::Apply(object) => handle(Event::Applied(transform(&object)?)),
                    watcher::Event::Delete(object) => handle(Event::Deleted(transform(&object)?)),
                    // It lists again only after an error.
                    _ => break,
                }
            }
            Err::<Infallible, _>(Error::new(ErrorKind::NoAnswer, "the watch has ended"))
        };
        let Err(error) = follow.await;
        handle(Event::Broken(error));
        Ok(())
    }

    /// kube's watcher has no event for the server's having accepted the watch, so `opened` is told of that.
    fn watcher(&self, opened: Arc<Notify>) -> Watcher {
        let paced = self.client.rate_limited(RENEWALS).kube;
        let client = self.client.layered(move |plain, request| {
            let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true"));
            let (client, opened) = (if is_watch { paced.clone() } else { plain }, Arc::clone(&opened));
            async move {
                let response = client.send(request).await?;
                if is_watch && response.status().is_success() {
                    opened.notify_one();
                }
                Ok(response)
            }
        });
        let api = match &self.namespace {
            Some(namespace) => kube::Api::namespaced_with(client.kube, namespace, &self.served()),
            None => kube::Api::all_with(client.kube, &self.served()),
        };
        let config = watcher::Config {
            label_selector: self.label_selector.clone(),
            field_selector: self.field_selector.clone(),
            ..watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE)
        };
        watcher::watcher(api, config).map_err(cause).boxed().peekable()
    }
}

fn cause(error: watcher::Error) -> Error {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => kube::Error::Api(status).into(),
        NoResourceVersion => Error::invalid(error),
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::Mutex;

    use futures_util::stream;
    use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
    use kube::client::Body;
    use serde_json::{Value, json};
    use tokio::sync::mpsc;

    use super::*;
    use crate::timeouts::Timeouts;
    use crate::{Client, Resource};

    #[derive(Clone, Copy)]
    enum End {
        Clean,
        Cut,
        Silent,
    }

    fn object(version: u32) -> Value {
        json!({"metadata": {"name": "a", "resourceVersion": version.to_string()}})
    }

    fn list(version: u32) -> (&'static str, u16, String, End) {
        let list = json!({"metadata": {"resourceVersion": version.to_string()}, "items": [object(version)]});
        ("limit=500", 200, list.to_string(), End::Clean)
    }

    fn change(r#type: &str, object: &Value) -> String {
        format!("{{\"type\":\"{type}\",\"object\":{object}}}\n")
    }

    #[tokio::test]
    async fn every_break_is_told_and_only_an_open_watch_ends_it() {
        let refusal = |code: u16| json!({"code": code, "message": format!("status {code}")});
        // The end of each request's query, and the answer to it.
        let script = [
            list(1),
            ("resourceVersion=1", 200, change("MODIFIED", &object(2)), End::Clean),
            ("resourceVersion=2", 200, change("DELETED", &object(3)), End::Cut),
            list(4),
            ("resourceVersion=4", 500, refusal(500).to_string(), End::Clean),
            list(5),
            ("resourceVersion=5", 200, change("ERROR", &refusal(410)), End::Clean),
            list(6),
            ("resourceVersion=6", 200, String::new(), End::Silent),
        ];
        let script = Mutex::new(script.into_iter());
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let (query, status, text, end) = script.lock().unwrap().next().unwrap();
            assert!(request.uri().query().unwrap().ends_with(query), "{request:?}");
            let end = match end {
                End::Clean => stream::empty().boxed(),
                End::Cut => stream::iter([Err(io::Error::from(io::ErrorKind::UnexpectedEof))]).boxed(),
                End::Silent => stream::pending().boxed(),
            };
            let text = BodyStream::new(Full::from(text).map_err(io::Error::other));
            std::future::ready(http::Response::builder().status(status).body(StreamBody::new(text.chain(end))))
        });
        let timeouts = Timeouts { silence: Duration::from_secs(1), ..Timeouts::DEFAULT };
        let api = Client::from(timeouts.apply(kube::Client::new(server, "default"))).api(Resource::EVENTS);

        let (sender, mut events) = mpsc::unbounded_channel();
        let version = |object: &RawObject| Ok(kube::ResourceExt::resource_version(object).unwrap());
        let _watch = tokio::spawn(async move { api.watch(version, |event| sender.send(event).unwrap()).await });
        let synced = |version: &str| Event::Synced(vec![version.to_owned()]);
        let broken = |kind, message| Event::Broken(Error::new(kind, message));
        for expected in [
            synced("1"),
            Event::Applied("2".into()),
            Event::Deleted("3".into()),
            broken(ErrorKind::NoAnswer, "the connection was cut"),
            broken(ErrorKind::Status(500), "status 500"),
            broken(ErrorKind::Status(410), "status 410"),
            synced("6"),
            broken(ErrorKind::NoAnswer, "the connection has gone silent"),
        ] {
            assert_eq!(tokio::time::timeout(RECOVERY, events.recv()).await, Ok(Some(expected)));
        }
    }
}
