//! Requests to a Kubernetes API server, in plain JSON.

use std::fmt::{self, Write};
use std::time::Duration;

use http::{Method, Request, header};
use plimsoll_api::wire::Text;
use plimsoll_control::Answer;
use plimsoll_objects::json::{self, Mode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

const TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;
/// Only a server that never ends its list gets there.
const MAX_PAGES: u32 = 10_000;

pub const MERGE: &str = "application/merge-patch+json";
pub const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub const APPLY: &str = "application/apply-patch+yaml";
const JSON: &str = "application/json";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub resource_version: Text,
    pub deletion_timestamp: Option<Text>,
}

#[derive(Debug, Clone)]
pub struct Failure {
    /// Absent if the server gave no answer.
    pub status: Option<u16>,
    /// The request was a write.
    pub may_have_landed: bool,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    /// Something that was read cannot be used.
    pub fn unusable(cause: impl fmt::Display) -> Self {
        Self { status: Some(422), may_have_landed: false, message: cause.to_string() }
    }

    pub fn answer(self) -> Answer {
        match self.status {
            Some(409 | 429) => Answer::NotNow,
            Some(400..500) => Answer::Refused(self.message),
            _ => {
                tracing::warn!("{self}");
                if self.may_have_landed { Answer::Unknown } else { Answer::NotNow }
            }
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl From<Failure> for plimsoll_api::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.message)
    }
}

/// Turns a failure with this status into nothing.
pub fn unless<T>(status: u16, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(failure) if failure.status == Some(status) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    json::parse(text, 0..text.len(), Mode::default()).map_err(|fault| Failure::unusable(fault.into_error()))
}

/// For a value in a query.
pub fn escaped(text: &str) -> String {
    text.bytes().fold(String::new(), |mut out, byte| {
        let is_plain = byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        _ = if is_plain { out.write_char(byte.into()) } else { write!(out, "%{byte:02X}") };
        out
    })
}

/// The outer errors of a network stack name its layers, and the innermost names the trouble.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[derive(Clone)]
pub struct Api(pub kube::Client);

impl Api {
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let text = self.send(Method::GET, path, JSON, None).await?;
        parse(&text).map_err(|cause| Failure::unusable(format_args!("{path}: {cause}")))
    }

    /// Shows the text of each item to `visit`, and gives the list's version. `path` has a query, if only an empty one.
    pub async fn list(&self, path: &str, mut visit: impl FnMut(&str) -> Result<()>) -> Result<Text> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PageMetadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct PageMetadata {
            resource_version: Text,
            r#continue: String,
        }
        let mut token = String::new();
        for _ in 0..MAX_PAGES {
            let page = format!("{path}&limit={PAGE_SIZE}&continue={}", escaped(&token));
            let text = self.send(Method::GET, &page, JSON, None).await?;
            let Page { metadata, items } = serde_json::from_str(&text).map_err(Failure::unusable)?;
            items.into_iter().flatten().try_for_each(|item| visit(item.get()))?;
            if metadata.r#continue.is_empty() {
                return Ok(metadata.resource_version);
            }
            token = metadata.r#continue;
        }
        Err(Failure::unusable(format_args!("{path} has more than {MAX_PAGES} pages, which is the limit")))
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.send(Method::POST, path, JSON, Some(object)).await.map(drop)
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<()> {
        self.send(Method::PUT, path, JSON, Some(object)).await.map(drop)
    }

    pub async fn patch(&self, path: &str, kind: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, path, kind, Some(patch)).await.map(drop)
    }

    /// It is no failure if the object is gone already.
    pub async fn delete(&self, path: &str, options: Option<&Value>) -> Result<()> {
        unless(404, self.send(Method::DELETE, path, JSON, options).await).map(drop)
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Option<&Value>) -> Result<String> {
        let failure = |status, cause: String| Failure {
            status,
            may_have_landed: method != Method::GET,
            message: format!("{method} {}: {cause}", path.split('?').next().unwrap_or(path)),
        };
        let request = Request::builder().method(&method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let request = request.map_err(|error| failure(Some(400), error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.0.request_text(request)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => Err(failure(Some(status.code), status.message.trim().into())),
            Ok(Err(error)) => Err(failure(None, root_cause(&error))),
            Err(_) => Err(failure(None, format!("no answer in {TIMEOUT:?}"))),
        }
    }
}
