//! A server of a few lines, for the unit tests.

use http::{Request, Response};
use kube::client::Body;
use serde_json::{Value, json};

use crate::Client;

/// `answer` gives the status and the body.
pub fn server(answer: impl Fn(&Request<Body>) -> (u16, Value) + Send + 'static) -> Client {
    let service = tower::service_fn(move |request| {
        let (status, body) = answer(&request);
        std::future::ready(Response::builder().status(status).body(Body::from(body.to_string().into_bytes())))
    });
    kube::Client::new(service, "default").into()
}

pub fn failure(status: u16) -> (u16, Value) {
    (status, json!({"kind": "Status", "status": "Failure", "code": status}))
}
