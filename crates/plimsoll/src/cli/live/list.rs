//! Lists one kind, as far as is allowed.

use std::time::Duration;

use kube::{Client, Error};
use plimsoll_api::kind::{Kind, Scope};
use plimsoll_operator::api::list::{self, is_served};
use plimsoll_operator::api::{Resource, status};

/// The API server waits a long time for a metrics server that is down, and advice can do without.
const METRICS_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Listing {
    /// Each a list in JSON.
    pub pages: Vec<String>,
    /// Not allowed in the whole cluster. The pages, if any, are those of the context's namespace.
    pub refused: bool,
}

pub async fn all(client: Client, kind: Kind) -> Result<Listing, Error> {
    if kind != Kind::PodMetrics {
        return allowed(client, kind).await;
    }
    let listing = tokio::time::timeout(METRICS_TIMEOUT, allowed(client, kind)).await.ok().and_then(Result::ok);
    Ok(listing.unwrap_or(Listing { pages: Vec::new(), refused: true }))
}

async fn allowed(client: Client, kind: Kind) -> Result<Listing, Error> {
    match pages(&client, kind, "").await {
        Ok(pages) => Ok(Listing { pages, refused: false }),
        Err(error) if status(&error) == Some(404) => Ok(Listing::default()),
        // A server refuses a kind that it does not have, too.
        Err(error) if status(&error) == Some(403) && !is_served(&client, kind.into()).await => Ok(Listing::default()),
        Err(error) if status(&error) == Some(403) => {
            let own = match kind.scope() {
                Scope::Namespaced => pages(&client, kind, client.default_namespace()).await,
                Scope::Cluster | Scope::File => Ok(Vec::new()),
            };
            let pages = own.or_else(|error| if status(&error) == Some(403) { Ok(Vec::new()) } else { Err(error) })?;
            Ok(Listing { pages, refused: true })
        }
        Err(error) => Err(error),
    }
}

async fn pages(client: &Client, kind: Kind, namespace: &str) -> Result<Vec<String>, Error> {
    Ok(list::pages(client, &Resource::from(kind).path(namespace), |page| async { Ok(page) }).await?.0)
}
