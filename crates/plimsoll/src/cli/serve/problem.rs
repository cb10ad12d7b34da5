//! Refusals, as problem documents (RFC 9457).

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why there is no advice.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Problem {
    /// The phrase of the status.
    title: &'static str,
    /// The HTTP status that goes with it.
    status: u16,
    /// For a person. Its wording may change.
    pub detail: String,
    /// The member of the request that is at fault, such as `options.timeLimit` or `snapshot`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { title, status: status.as_u16(), detail: detail.into(), field: None, hint: None }
    }

    pub fn too_large(limit: usize) -> Self {
        let limit = plimsoll_api::quantity::Quantity::from_whole(limit as u64);
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body holds more than {limit} bytes, which is the limit"))
            .with_hint(Some("send what `plimsoll snapshot` prints, or raise --max-body"))
    }

    pub fn with_field(self, field: Option<String>) -> Self {
        Self { field, ..self }
    }

    pub fn with_hint(self, hint: Option<&str>) -> Self {
        Self { hint: hint.map(Into::into), ..self }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], axum::Json(self)).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::UNSUPPORTED_MEDIA_TYPE => (header::ACCEPT_ENCODING, "gzip"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
