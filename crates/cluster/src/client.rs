//! A connection to one API server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::{Request, Response};
use kube::client::Body;

use crate::{Api, Error, Resource, Result};

/// A request as kube builds it, with its names checked and escaped.
pub(crate) type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

/// Clones, and clients that are derived from it, share its connections and what it has discovered.
#[derive(Clone)]
pub struct Client {
    pub(crate) kube: kube::Client,
    /// For a resource that was not found at the version that we ask for first, where it was found.
    discovered: Arc<Mutex<BTreeMap<Resource, Resource>>>,
}

impl From<kube::Client> for Client {
    fn from(kube: kube::Client) -> Self {
        Self { kube, discovered: Arc::default() }
    }
}

impl Client {
    /// All objects of a resource, in every namespace.
    pub fn api(&self, resource: impl Into<Resource>) -> Api {
        Api::new(self.clone(), resource.into())
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    pub(crate) fn discovered(&self) -> MutexGuard<'_, BTreeMap<Resource, Resource>> {
        self.discovered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A client that hands each request to `layer`, with the means to send it.
    pub(crate) fn layered<F>(&self, layer: impl Fn(kube::Client, Request<Body>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = kube::Result<Response<Body>>> + Send + 'static,
    {
        let inner = self.kube.clone();
        let service = tower::service_fn(move |request| layer(inner.clone(), request));
        Self { kube: kube::Client::new(service, self.default_namespace()), discovered: Arc::clone(&self.discovered) }
    }

    /// Gives what `read` makes of the answer's text. Any error names the request.
    pub(crate) async fn request<T>(&self, request: Built, read: impl FnOnce(String) -> Result<T>) -> Result<T> {
        let request = request.map_err(Error::invalid)?;
        let (method, path) = (request.method().clone(), request.uri().path().to_owned());
        let text = self.kube.request_text(request).await.map_err(Error::from);
        text.and_then(read).map_err(|error| error.in_request(method, path))
    }
}
