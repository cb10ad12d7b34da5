//! Talking to the API server, in plain JSON.

pub mod gate;
pub mod list;
pub mod throttle;

use std::time::Duration;

use http::{Method, Request, header};
use kube::{Client, Error};
use plimsoll_api::kind::Kind;
pub use plimsoll_providers::{escaped, root_cause};
use serde_json::Value;

/// For one whole request that is not a watch, its wait for the rate limit included.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A collection's address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Resource {
    pub api_version: &'static str,
    pub plural: &'static str,
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Self { api_version: kind.api_version(), plural: kind.plural() }
    }
}

impl Resource {
    pub fn group_path(self) -> String {
        format!("/{}/{}", if self.api_version.contains('/') { "apis" } else { "api" }, self.api_version)
    }

    /// An empty namespace stands for the whole cluster.
    pub fn path(self, namespace: &str) -> String {
        let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escaped(namespace)) };
        format!("{}{within}/{}", self.group_path(), self.plural)
    }

    pub fn path_of(self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.path(namespace), escaped(name))
    }
}

/// The HTTP status, if the server answered.
pub fn status(error: &Error) -> Option<u16> {
    if let Error::Api(status) = error { Some(status.code) } else { None }
}

pub async fn get_text(client: &Client, path: &str) -> Result<String, Error> {
    client.request_text(Request::get(path).body(Vec::new()).map_err(Error::HttpError)?).await
}

/// Absent if there is no such object.
pub async fn get(client: &Client, path: &str) -> Result<Option<Value>, Error> {
    match call(client, Method::GET, path, "application/json", Vec::new()).await {
        Err(error) if status(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

pub async fn post(client: &Client, path: &str, body: &Value) -> Result<Value, Error> {
    call(client, Method::POST, path, "application/json", body.to_string().into()).await
}

pub async fn put(client: &Client, path: &str, body: &Value) -> Result<Value, Error> {
    call(client, Method::PUT, path, "application/json", body.to_string().into()).await
}

/// A list is a JSON patch, and an object a merge patch.
pub async fn patch(client: &Client, path: &str, body: &Value) -> Result<Value, Error> {
    let media_type = if body.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
    call(client, Method::PATCH, path, media_type, body.to_string().into()).await
}

async fn call(client: &Client, method: Method, path: &str, media_type: &str, body: Vec<u8>) -> Result<Value, Error> {
    let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, media_type).body(body);
    in_time(client.request(request.map_err(Error::HttpError)?)).await
}

pub async fn in_time<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::Service(format!("no answer within {TIMEOUT:?}").into());
    tokio::time::timeout(TIMEOUT, request).await.map_err(late)?
}
