//! The HTTP server: TLS on loopback, a bearer token, and named views.

mod discovery;
mod read;
mod request;
mod route;
mod table;
mod watch;
mod write;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::status::{Result, StatusError};
use crate::store::View;

/// The name of the view that is served at the root.
pub const BASE_VIEW: &str = "base";
const MOST_VIEWS: usize = 1000;

/// Serves until it is dropped.
#[derive(Debug)]
pub struct Server {
    state: Arc<ServerState>,
    task: JoinHandle<io::Result<()>>,
}

#[derive(Debug)]
struct ServerState {
    url: String,
    token: String,
    /// In PEM.
    certificate: String,
    views: Mutex<BTreeMap<String, View>>,
}

impl Server {
    /// Must be called inside a Tokio runtime. Port 0 is any free one.
    ///
    /// It speaks TLS even on loopback, since client-go sends a token over nothing else.
    pub fn start(base: View, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).map_err(io::Error::other)?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let state = Arc::new(ServerState {
            url: format!("https://{}", listener.local_addr()?),
            token: format!("{:032x}", u128::from_le_bytes(secret)),
            certificate: identity.cert.pem(),
            views: Mutex::new([(BASE_VIEW.into(), base)].into()),
        });
        let tls = RustlsAcceptor::new(tls(&identity).map_err(io::Error::other)?).acceptor(NoDelayAcceptor::new());
        let router = Router::new().fallback(route::answer).with_state(state.clone());
        let task = tokio::spawn(axum_server::from_tcp(listener)?.acceptor(tls).serve(router.into_make_service()));
        Ok(Self { state, task })
    }

    /// Such as `https://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.state.url
    }

    /// Adds a view that starts as the base is now.
    pub fn fork(&self, name: &str) -> std::result::Result<View, String> {
        self.state.fork(name, BASE_VIEW).map_err(|error| error.message)
    }

    pub(crate) fn discard(&self, name: &str) {
        _ = self.state.discard(name);
    }

    /// Has a context for each view, and this one as the current.
    pub fn kubeconfig(&self, view: &str) -> String {
        format!("{:#}\n", self.state.kubeconfig(view))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        std::mem::take(&mut *self.state.views()).values().for_each(View::close);
    }
}

fn tls(identity: &rcgen::CertifiedKey<rcgen::KeyPair>) -> std::result::Result<RustlsConfig, rustls::Error> {
    #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    // A scheduler binds hundreds of pods at once, and over HTTP/1 would open a connection for each.
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(RustlsConfig::from_config(Arc::new(config)))
}

impl ServerState {
    fn views(&self) -> MutexGuard<'_, BTreeMap<String, View>> {
        self.views.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn view(&self, name: &str) -> Result<View> {
        self.views()
            .get(name)
            .cloned()
            .ok_or_else(|| StatusError::new(404, "NotFound", format!("there is no view {name}")))
    }

    fn fork(&self, name: &str, from: &str) -> Result<View> {
        let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-');
        if !(1..=63).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(StatusError::bad_request("a view's name is 1 to 63 small letters, digits and dashes"));
        }
        let view = self.view(from)?.fork();
        let mut views = self.views();
        if views.len() >= MOST_VIEWS {
            return Err(StatusError::forbidden(format!("there are {MOST_VIEWS} views, which is the limit")));
        }
        match views.entry(name.into()) {
            Entry::Vacant(entry) => Ok(entry.insert(view).clone()),
            Entry::Occupied(_) => {
                Err(StatusError::new(409, "AlreadyExists", format!("there is already a view {name}")))
            }
        }
    }

    fn discard(&self, name: &str) -> Result<()> {
        if name == BASE_VIEW {
            return Err(StatusError::forbidden("the base view cannot be deleted"));
        }
        self.view(name)?.close();
        self.views().remove(name);
        Ok(())
    }

    fn kubeconfig(&self, current: &str) -> Value {
        let (views, authority) = (self.views(), BASE64_STANDARD.encode(&self.certificate));
        let cluster = |name: &String| {
            let server = if name == BASE_VIEW { self.url.clone() } else { format!("{}/views/{name}", self.url) };
            json!({"name": name, "cluster": {"server": server, "certificate-authority-data": authority}})
        };
        let context = |name: &String| json!({"name": name, "context": {"cluster": name, "user": "sandbox"}});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": current,
            "clusters": views.keys().map(cluster).collect::<Value>(),
            "contexts": views.keys().map(context).collect::<Value>(),
            "users": [{"name": "sandbox", "user": {"token": self.token}}],
        })
    }
}

/// Writes a new file that only its owner can read. It is an error if there is one already.
pub fn write_private(path: &Path, content: &str) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)?.write_all(content.as_bytes())
}
