//! What pods use, from the metrics API. That cannot be watched, is an add-on, and is often down, so nothing waits for it.

use std::sync::Arc;
use std::time::Duration;

use kube::{Client, Error};
use plimsoll_api::kind::Kind;

use super::{Mirror, watch};
use crate::api::{self, Resource};

/// The longest that metrics-server lets its own readings age.
const PERIOD: Duration = Duration::from_secs(60);

pub async fn poll(mirror: Arc<Mirror>, client: Client) {
    let mut was_failing = false;
    loop {
        let outcome = refresh(&mirror, &client).await;
        if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
            tracing::warn!("cannot list pods' metrics, so the last ones stay in force: {}", api::root_cause(error));
        }
        was_failing = outcome.is_err();
        tokio::time::sleep(PERIOD).await;
    }
}

/// After a failure the last readings stay: they can only make a pod larger than its request.
async fn refresh(mirror: &Mirror, client: &Client) -> Result<(), Error> {
    let resource = Resource::from(Kind::PodMetrics);
    let entries = match api::in_time(watch::list(client, Kind::PodMetrics, &resource.path(""))).await {
        Ok((entries, _)) => entries,
        Err(error) if api::status(&error) == Some(404) => Vec::new(),
        Err(error) => return Err(error),
    };
    mirror.replace(Kind::PodMetrics, entries);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::client::Body;
    use serde_json::json;

    use super::*;

    fn answering(code: u16) -> Client {
        let server = tower::service_fn(move |request: http::Request<Body>| async move {
            assert_eq!(request.uri().path(), "/apis/metrics.k8s.io/v1beta1/pods");
            let usage = json!([{"name": "app", "usage": {"cpu": "1m", "memory": "3Gi"}}]);
            let body = match code {
                200 => json!({"items": [{"metadata": {"namespace": "shop", "name": "web"}, "containers": usage}]}),
                _ => json!({"kind": "Status", "status": "Failure", "code": code}),
            };
            Ok::<_, Infallible>(
                http::Response::builder().status(code).body(Body::from(body.to_string().into_bytes())).unwrap(),
            )
        });
        Client::new(server, "default")
    }

    #[tokio::test]
    async fn readings_outlast_an_outage_of_the_api_but_not_its_removal() {
        let mirror = Mirror { store: Default::default(), pulse: Default::default() };
        for (code, is_fine, is_measured) in
            [(404, true, false), (200, true, true), (503, false, true), (404, true, false)]
        {
            assert_eq!(refresh(&mirror, &answering(code)).await.is_ok(), is_fine, "{code}");
            let reading = mirror.store().get(Kind::PodMetrics, "shop", "web").map(|it| it.json().contains("3Gi"));
            assert_eq!(reading, is_measured.then_some(true), "{code}");
            assert!(mirror.pulse().borrow().behind.is_empty());
        }
    }
}
