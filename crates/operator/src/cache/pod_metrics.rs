//! What pods use, from the metrics API. That cannot be watched, is an add-on, and is often down, so nothing waits for it.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::kind::Kind;
use plimsoll_cluster::{Client, Error, Result};

use super::{Cache, entry};

/// The longest that metrics-server lets its own readings age.
const PERIOD: Duration = Duration::from_secs(60);

pub async fn poll(cache: Arc<Cache>, client: Client) {
    let mut was_failing = false;
    loop {
        let outcome = refresh(&cache, &client).await;
        if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
            tracing::warn!("cannot list pods' metrics, so the last ones stay in force: {}", error.message());
        }
        was_failing = outcome.is_err();
        tokio::time::sleep(PERIOD).await;
    }
}

/// After a failure the last readings stay: they can only make a pod larger than its request.
async fn refresh(cache: &Cache, client: &Client) -> Result<()> {
    let api = client.api(Kind::PodMetrics);
    let pages = api.if_served(|| api.pages()).await?.unwrap_or_default();
    // metrics-server sends all pods in one page, which is too long to read on a thread that renews the lease.
    let read = move || {
        let items = pages.iter().map(|page| page.items()).collect::<Result<Vec<_>>>()?;
        items.into_iter().flatten().map(|text| entry(Kind::PodMetrics, text)).collect::<Result<_>>()
    };
    cache.replace(Kind::PodMetrics, tokio::task::spawn_blocking(read).await.map_err(Error::invalid)??);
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
            assert!(request.uri().path().starts_with("/apis/metrics.k8s.io"));
            let pod_metrics = json!([{"name": "app", "usage": {"cpu": "1m", "memory": "3Gi"}}]);
            let body = match code {
                200 => {
                    json!({"items": [{"metadata": {"namespace": "shop", "name": "web"}, "containers": pod_metrics}]})
                }
                _ => json!({"kind": "Status", "status": "Failure", "code": code}),
            };
            Ok::<_, Infallible>(
                http::Response::builder().status(code).body(Body::from(body.to_string().into_bytes())).unwrap(),
            )
        });
        kube::Client::new(server, "default").into()
    }

    #[tokio::test]
    async fn readings_outlast_an_outage_of_the_api_but_not_its_removal() {
        let cache = Cache { store: Default::default(), status: Default::default() };
        for (code, is_fine, is_measured) in
            [(404, true, false), (200, true, true), (503, false, true), (404, true, false)]
        {
            assert_eq!(refresh(&cache, &answering(code)).await.is_ok(), is_fine, "{code}");
            let reading = cache.store().get(Kind::PodMetrics, "shop", "web").map(|it| it.json().contains("3Gi"));
            assert_eq!(reading, is_measured.then_some(true), "{code}");
            assert!(cache.status().borrow().behind.is_empty());
        }
    }
}
