//! Which cluster, and how to sign in to it.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use http::Uri;
use kube::config::{KubeConfigOptions, Kubeconfig};
use plimsoll_api::Error;

use crate::Client;
use crate::timeouts::Timeouts;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Config(kube::Config);

impl Config {
    /// As kubectl does: that file, else `$KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    pub async fn load(path: Option<&Path>, context: Option<&str>) -> Result<Self, Error> {
        let config = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(kubeconfig) => of_context(kubeconfig, context).await?,
            Err(error) if path.is_none() && context.is_none() => {
                kube::Config::incluster().map_err(|_| unusable(&error))?
            }
            Err(error) => return Err(unusable(&error)),
        };
        Ok(Self(config).with_retries(false))
    }

    /// Whether a request is sent again if the server is busy. Only for a client that writes nothing: the 429 of an
    /// eviction is its answer, and a late retry could outlast a lease.
    #[must_use]
    pub fn with_retries(mut self, retries: bool) -> Self {
        self.0.default_retry = retries;
        self
    }

    pub fn server(&self) -> String {
        self.0.cluster_url.to_string()
    }

    /// Must be called inside a Tokio runtime. It runs the kubeconfig's credential plug-in, and sends no request.
    pub fn connect(mut self) -> crate::Result<Client> {
        self.0.connect_timeout = Some(CONNECT_TIMEOUT);
        Ok(Timeouts::DEFAULT.apply(kube::Client::try_from(self.0)?).into())
    }
}

async fn of_context(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<kube::Config, Error> {
    let contexts = kubeconfig.contexts.iter().map(|context| &*context.name);
    if let Some(unknown) = context.filter(|wanted| !contexts.clone().any(|name| name == *wanted)) {
        let error = Error::new(format!("--context: the kubeconfig has no context {unknown}"));
        return Err(error.suggesting(unknown, contexts));
    }
    let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let proxies: Vec<Uri> = clusters.filter_map(|cluster| cluster.proxy_url.as_ref()?.parse().ok()).collect();
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|it| unusable(&it))?;
    // As with kubectl, `$HTTPS_PROXY` is not for a server on this machine, though `proxy-url` is.
    if config.cluster_url.host().is_some_and(is_loopback) {
        config.proxy_url.take_if(|proxy| !proxies.contains(proxy));
    }
    Ok(config)
}

/// Whether the host of a URL is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

fn unusable(cause: &dyn std::error::Error) -> Error {
    Error::new(format!("no cluster to read: {cause}"))
}
