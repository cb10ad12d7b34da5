//! Lists one kind, then follows its changes, for ever.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use kube::{Client, Error};
use plimsoll_api::kind::{Kind, OWN_API_VERSION};
use plimsoll_objects::json::{Cursor, Fault};
use plimsoll_objects::store::{Entry, raw};
use tokio::time::{sleep, timeout};

use super::Mirror;
use crate::api::{self, Resource, list};

/// The server ends a watch after this long. One that outlasts it is on a connection that has died in silence.
const WATCH_SECONDS: u64 = 240;
const WATCH_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 20);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often to look for a kind that the cluster does not serve.
const UNSERVED_PAUSE: Duration = Duration::from_secs(30);

pub struct Watch {
    mirror: Arc<Mirror>,
    client: Client,
    kind: Kind,
    path: String,
    /// Where to go on from. Absent if it has to be listed.
    version: Option<String>,
    pause: Duration,
}

impl Watch {
    pub fn new(mirror: Arc<Mirror>, client: Client, kind: Kind, own_namespace: &str) -> Self {
        let path = Resource::from(kind).path(if is_ours(kind) { own_namespace } else { "" });
        Self { mirror, client, kind, path, version: None, pause: FIRST_PAUSE }
    }

    pub async fn run(mut self) {
        loop {
            match self.follow().await {
                Ok(()) => sleep(FIRST_PAUSE).await,
                Err(error) => self.recover(&error).await,
            }
        }
    }

    /// Only a new list says when the store has caught up again, so one follows every error.
    async fn recover(&mut self, error: &Error) {
        let was_watching = self.version.take().is_some();
        let cause = match api::status(error) {
            Some(404) if is_ours(self.kind) => "there is no such kind; run `plimsoll crds | kubectl apply -f -`".into(),
            Some(404) => return self.await_serving().await,
            // A server refuses a kind that it does not have, too.
            Some(403) if !is_ours(self.kind) && !list::is_served(&self.client, self.kind.into()).await => {
                return self.await_serving().await;
            }
            // The version is too old, which is routine.
            Some(410) if was_watching => {
                self.mirror.set_behind(self.kind, Some("listing again"));
                return;
            }
            _ => api::root_cause(error),
        };
        // An outage breaks every watch in the same way, and is told once.
        if !self.mirror.is_behind_because(&cause) {
            tracing::warn!("cannot watch {}, so nothing is done: {cause}", self.kind.plural());
        }
        self.mirror.set_behind(self.kind, Some(&cause));
        sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    async fn await_serving(&mut self) {
        self.mirror.replace(self.kind, Vec::new());
        self.mirror.set_behind(self.kind, None);
        sleep(UNSERVED_PAUSE).await;
    }

    /// Returns when the server ends the watch.
    async fn follow(&mut self) -> Result<(), Error> {
        if self.version.is_none() {
            self.version = Some(timeout(WATCH_LIMIT, self.list()).await.map_err(|_| broken("the list is too slow"))??);
        }
        timeout(WATCH_LIMIT, self.watch()).await.map_err(|_| broken("the watch has gone silent"))?
    }

    async fn list(&self) -> Result<String, Error> {
        let (entries, version) = list(&self.client, self.kind, &self.path).await?;
        self.mirror.replace(self.kind, entries);
        Ok(version)
    }

    async fn watch(&mut self) -> Result<(), Error> {
        let from = api::escaped(self.version.as_deref().unwrap_or_default());
        let query =
            format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={from}");
        let request = http::Request::get(format!("{}?{query}", self.path)).body(Vec::new().into());
        let response = api::in_time(self.client.send(request.map_err(Error::HttpError)?)).await?;
        let (code, mut body) = (response.status(), response.into_body());
        if !code.is_success() {
            return Err(refusal(code.as_u16(), &String::from_utf8_lossy(&body.collect_bytes().await?)));
        }
        self.mirror.set_behind(self.kind, None);
        let mut line = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame?.into_data() else { continue };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.apply(&String::from_utf8_lossy(&line))?;
                    self.pause = FIRST_PAUSE;
                    line.clear();
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, event: &str) -> Result<(), Error> {
        let (mut change, mut object) = ("", "");
        let read = Cursor::new(event, 0).members(|cursor, key| match key {
            "type" => raw(cursor).map(|text| change = text.trim_matches('"')),
            "object" => raw(cursor).map(|text| object = text),
            _ => cursor.skip(),
        });
        if change == "ERROR" {
            return Err(refusal(500, object));
        }
        let (entry, version) =
            read.map_err(Fault::into_error).and_then(|()| Entry::read(self.kind, object)).map_err(broken)?;
        match change {
            "ADDED" | "MODIFIED" => self.mirror.put(entry),
            "DELETED" => self.mirror.remove(&entry),
            _ => {}
        }
        self.version = Some(version.into());
        Ok(())
    }
}

/// All objects at `path`, and the resource version of the whole.
pub(super) async fn list(client: &Client, kind: Kind, path: &str) -> Result<(Vec<Entry>, String), Error> {
    let digest = |page: String| async move {
        tokio::task::spawn_blocking(move || entries(kind, &page)).await.map_err(broken)?.map_err(broken)
    };
    let (pages, version) = list::pages(client, path, digest).await?;
    Ok((pages.into_iter().flatten().collect(), version))
}

fn is_ours(kind: Kind) -> bool {
    kind.api_version() == OWN_API_VERSION
}

fn entries(kind: Kind, page: &str) -> Result<Vec<Entry>, Fault> {
    let mut entries = Vec::new();
    Cursor::new(page, 0).members(|cursor, key| match (key, cursor.peek()) {
        ("items", Some(b'[')) => cursor.elements(|cursor| {
            entries.push(Entry::read(kind, raw(cursor)?)?.0);
            Ok(())
        }),
        _ => cursor.skip(),
    })?;
    Ok(entries)
}

fn broken(cause: impl ToString) -> Error {
    Error::Service(cause.to_string().into())
}

/// `text` should be a Status. If it is not, the error has `code`.
fn refusal(code: u16, text: &str) -> Error {
    let plain = |_| kube::core::Status::failure(text.trim(), "").with_code(code);
    Error::Api(serde_json::from_str(text).unwrap_or_else(plain).into())
}
