//! The routes, and what all of them share.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{StatusCode, header};

use super::problem::Problem;
use super::{Phase, Service, admission, metrics, openapi, protocol};

type Shared = State<Arc<Service>>;

const PROBES: [&str; 2] = ["/healthz", "/readyz"];

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/v1/advice", post(admission::advise))
        .route("/v1/traces/{name}", get(trace))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the Allow header"))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them"))
        .layer(middleware::from_fn_with_state(service.clone(), guard))
        .with_state(service)
}

/// Checks the caller, and counts and logs the response.
async fn guard(State(service): Shared, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method = request.method().clone();
    let response = match service.callers.refusal(request.headers(), PROBES.contains(&&*route)) {
        None => next.run(request).await,
        Some(problem) => {
            let (head, body) = request.into_parts();
            admission::refuse(problem, &head.headers, body).await.into_response()
        }
    };
    let status = response.status();
    service.metrics.record_response(&route, status);
    if status.is_success() {
        tracing::debug!(%method, route, status = status.as_u16(), "responded");
    } else {
        tracing::info!(%method, route, status = status.as_u16(), "refused");
    }
    response
}

async fn readiness(State(service): Shared) -> Result<&'static str, Problem> {
    let is_serving = *service.phase.borrow() == Phase::Serving;
    if is_serving { Ok("ok\n") } else { Err(admission::Interruption::Stopping.problem()) }
}

async fn metrics(State(service): Shared) -> Response {
    ([(header::CONTENT_TYPE, metrics::MEDIA_TYPE)], service.metrics.render(&service.gate)).into_response()
}

async fn trace(State(service): Shared, name: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    let read = tokio::task::spawn_blocking(move || service.traces.as_ref()?.read(&name.ok()?));
    let text = read.await.ok().flatten().ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, "no trace log has that name")
            .with_hint(Some("it may have expired, or be in the --log-dir of another replica"))
    })?;
    Ok(([(header::CONTENT_TYPE, protocol::MEDIA_TYPE)], text).into_response())
}
