//! A request, taken apart, and the forms of an answer.

use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderName, Method, StatusCode};
use plimsoll_objects::json::{self as lenient, Cursor};
use plimsoll_objects::read::Source;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::resource::Resource;
use crate::selector::Filter;
use crate::status::{Result, StatusError};
use crate::{json, schema};

/// As in Kubernetes.
const MOST_BODY_BYTES: usize = 3 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub label_selector: String,
    pub field_selector: String,
    pub resource_version: String,
    pub resource_version_match: String,
    pub limit: usize,
    pub r#continue: String,
    pub watch: String,
    pub timeout_seconds: u32,
    pub allow_watch_bookmarks: bool,
    pub send_initial_events: Option<bool>,
    pub include_object: String,
    pub dry_run: String,
    pub field_validation: String,
    /// The view that a new one is forked from.
    pub from: Option<String>,
}

#[derive(Debug)]
pub struct Request {
    pub method: Method,
    pub options: Options,
    pub accept: String,
    pub media_type: String,
    body: Bytes,
}

/// What a path names. Parts that it leaves out are empty.
#[derive(Debug, Clone, Copy)]
pub struct Address<'a> {
    pub resource: &'static Resource,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
}

pub fn header(parts: &Parts, name: HeaderName) -> &str {
    parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
}

impl Request {
    pub async fn read(parts: &Parts, body: Body) -> Result<Self> {
        let Query(options) =
            Query::try_from_uri(&parts.uri).map_err(|error| StatusError::bad_request(error.body_text()))?;
        let too_large =
            |_| StatusError::new(413, "RequestEntityTooLarge", "the body is cut short or larger than 3 MiB");
        Ok(Self {
            method: parts.method.clone(),
            options,
            accept: header(parts, ACCEPT).into(),
            media_type: header(parts, CONTENT_TYPE).split(';').next().unwrap_or("").trim().into(),
            body: axum::body::to_bytes(body, MOST_BODY_BYTES).await.map_err(too_large)?,
        })
    }

    /// An empty body is an empty object.
    pub fn content(&self) -> Result<Value> {
        let unreadable =
            |form: &str, why: &dyn std::fmt::Display| StatusError::bad_request(format!("bad {form}: {why}"));
        if self.body.is_empty() {
            Ok(json!({}))
        } else if self.media_type == "application/vnd.kubernetes.protobuf" {
            schema::decode(&self.body).ok_or_else(|| unreadable("protobuf", &"damaged, or not of a built-in kind"))
        } else if self.media_type.ends_with("yaml") {
            let source = Source::from_bytes("body", self.body.to_vec()).map_err(|why| unreadable("YAML", &why))?;
            lenient::value(&mut Cursor::new(source.json(), 0)).map_err(|why| unreadable("YAML", &why))
        } else {
            json::parse(&self.body).map_err(|why| unreadable("JSON", &why))
        }
    }

    pub fn filter(&self, address: Address<'_>) -> Result<Filter> {
        let Options { label_selector, field_selector, .. } = &self.options;
        let filter = Filter::new(address.resource, address.namespace, label_selector, field_selector)?;
        Ok(if address.name.is_empty() { filter } else { filter.named(address.name) })
    }

    /// Absent for any version, which is what `0` asks for.
    pub fn version(&self) -> Result<Option<u64>> {
        match &*self.options.resource_version {
            "" | "0" => Ok(None),
            stated => stated.parse().map(Some).map_err(|_| StatusError::bad_request("resourceVersion: not a number")),
        }
    }
}

pub fn respond(code: u16, json: impl Into<Body>) -> Response {
    let code = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (code, [(CONTENT_TYPE, "application/json")], json.into()).into_response()
}

pub fn success(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "code": code})
}
