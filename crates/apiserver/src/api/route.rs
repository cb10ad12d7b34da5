//! From a path to what answers it.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::Method;
use http::header::AUTHORIZATION;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::request::{Address, Request, header, respond, success};
use super::{BASE_VIEW, ServerState, discovery, read, watch, write};
use crate::resource::{PODS, Resource};
use crate::status::{Result, StatusError};
use crate::store::View;

pub async fn answer(State(server): State<Arc<ServerState>>, request: axum::extract::Request) -> Response {
    route(&server, request).await.unwrap_or_else(|error| respond(error.code, error.status().to_string()))
}

async fn route(server: &ServerState, request: axum::extract::Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let token = header(&parts, AUTHORIZATION).strip_prefix("Bearer ").unwrap_or("");
    if !bool::from(token.as_bytes().ct_eq(server.token.as_bytes())) {
        return Err(StatusError::new(401, "Unauthorized", "the sandbox needs the token of its kubeconfig"));
    }
    let request = Request::read(&parts, body).await?;
    let segments: Vec<String> = parts.uri.path().split('/').filter(|it| !it.is_empty()).map(unescaped).collect();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    match segments[..] {
        ["views"] if request.method == Method::GET => {
            Ok(respond(200, json!({"views": server.views().keys().collect::<Vec<_>>()}).to_string()))
        }
        ["views", name] => manage(server, name, &request),
        ["views", name, ref path @ ..] => within(&server.view(name)?, path, &request),
        ref path => within(&server.view(BASE_VIEW)?, path, &request),
    }
}

fn unescaped(segment: &str) -> String {
    percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into()
}

fn manage(server: &ServerState, name: &str, request: &Request) -> Result<Response> {
    let kubeconfig = |code| respond(code, format!("{:#}\n", server.kubeconfig(name)));
    match request.method {
        Method::GET => server.view(name).map(|_| kubeconfig(200)),
        Method::POST => {
            server.fork(name, request.options.from.as_deref().unwrap_or(BASE_VIEW)).map(|_| kubeconfig(201))
        }
        Method::DELETE => server.discard(name).map(|()| respond(200, success(200).to_string())),
        _ => Err(StatusError::not_allowed(&request.method)),
    }
}

fn within(view: &View, path: &[&str], request: &Request) -> Result<Response> {
    let Some(address) = address(path) else {
        return match path {
            _ if request.method != Method::GET => Err(StatusError::no_such_path()),
            ["healthz" | "livez" | "readyz"] => Ok("ok".into_response()),
            _ => Ok(respond(200, discovery::document(path).ok_or_else(StatusError::no_such_path)?.to_string())),
        };
    };
    match (&request.method, address.subresource) {
        (&Method::GET, "binding" | "eviction") => Err(StatusError::not_allowed(&request.method)),
        (&Method::GET, _) if matches!(&*request.options.watch, "true" | "1") => watch::start(view, address, request),
        (&Method::GET, _) if address.name.is_empty() => read::list(view, address, request),
        (&Method::GET, _) => read::get(view, address, request),
        _ => write::perform(view, address, request),
    }
}

fn address<'a>(path: &[&'a str]) -> Option<Address<'a>> {
    let (api_version, rest) = match path {
        ["api", version, rest @ ..] => ((*version).to_owned(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
        _ => ("", rest),
    };
    let part = |position: usize| rest.get(position).copied().unwrap_or("");
    let (resource, name, subresource) = (Resource::at(&api_version, part(0))?, part(1), part(2));
    let is_in_scope =
        if resource.is_namespaced { !namespace.is_empty() || name.is_empty() } else { namespace.is_empty() };
    let has_subresource = match subresource {
        "" => true,
        "status" => resource.has_status,
        "binding" | "eviction" => resource == PODS,
        _ => false,
    };
    (is_in_scope && has_subresource && rest.len() <= 3).then_some(Address { resource, namespace, name, subresource })
}
