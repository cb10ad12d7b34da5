//! Who may call, and TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::{HeaderMap, StatusCode, header};
use plimsoll_api::{Error, Result};
use plimsoll_objects::read::decode;
use plimsoll_operator::loopback;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;

use super::problem::Problem;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Access")]
pub struct Access {
    /// A file with the bearer token that callers must send. Any address but loopback needs one
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,

    /// Serve any caller with no token, on any address and under any name, as behind a proxy that checks callers
    #[arg(long, conflicts_with = "token_file")]
    allow_unauthenticated: bool,

    /// Serve HTTPS with this certificate chain, in PEM. It and its key are read again every minute
    #[arg(long, value_name = "PATH", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "PATH", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

/// Who may call.
pub enum Callers {
    /// Those that send this token.
    Bearers(String),
    /// Programs on this machine, but no web page that a browser on it shows.
    Local,
    Anyone,
}

impl Callers {
    /// A kubelet's probes carry no token.
    pub fn refusal(&self, headers: &HeaderMap, is_probe: bool) -> Option<Problem> {
        match self {
            Self::Bearers(token) if !is_probe && !is_sent(token, headers) => {
                Some(Problem::new(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"))
            }
            Self::Local if !loopback::is_local(headers) => Some(
                Problem::new(StatusCode::FORBIDDEN, "Host or Origin is not this machine")
                    .with_hint(Some("behind a proxy, start the server with --token-file or --allow-unauthenticated")),
            ),
            _ => None,
        }
    }
}

fn is_sent(token: &str, headers: &HeaderMap) -> bool {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    credentials.is_some_and(|(scheme, sent)| {
        scheme.eq_ignore_ascii_case("bearer") && sent.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

impl Access {
    /// It is an error to have no token where one is needed.
    pub fn callers(&self, address: SocketAddr) -> Result<Callers> {
        match &self.token_file {
            Some(path) => read_token(path).map(Callers::Bearers),
            None if self.allow_unauthenticated => Ok(Callers::Anyone),
            None if address.ip().to_canonical().is_loopback() => Ok(Callers::Local),
            None => Err(Error::new(format!("--listen {address} is open to other hosts, and there is no token"))
                .with_hint("give --token-file, or --allow-unauthenticated if something else checks callers")),
        }
    }

    pub fn tls(&self) -> Result<Option<Arc<ServerConfig>>> {
        let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        let lacks = |what: &str, path: &Path| Error::new(format!("no {what} in PEM")).at(path.display());
        let chain: Option<Vec<_>> =
            CertificateDer::pem_slice_iter(read_text(certificate)?.as_bytes()).map(Result::ok).collect();
        let chain = chain.filter(|chain| !chain.is_empty()).ok_or_else(|| lacks("certificate", certificate))?;
        let secret =
            PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes()).map_err(|_| lacks("private key", key))?;
        let unusable = |error| Error::new(format!("cannot be used with {}: {error}", certificate.display()));
        let provider = CryptoProvider::get_default().ok_or_else(|| Error::new("this build has no cryptography"))?;
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(|error| unusable(error).at(key.display()))?;
        Ok(Some(Arc::new(config)))
    }
}

fn read_text(path: &Path) -> Result<String> {
    decode::text(decode::read(path)?).map_err(|error| error.at(path.display()))
}

fn read_token(path: &Path) -> Result<String> {
    let token = read_text(path)?.trim().to_owned();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let error = Error::new("a token is one word of printable ASCII").at(path.display());
        return Err(error.with_hint("make one with `openssl rand -hex 32`"));
    }
    Ok(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_needs_neither_a_token_nor_the_opt_out() {
        let opted_out = Access { allow_unauthenticated: true, ..Access::default() };
        let addresses = [
            ("127.0.0.1:80", true),
            ("[::1]:80", true),
            ("[::ffff:127.0.0.1]:80", true),
            ("0.0.0.0:80", false),
            ("[::]:80", false),
        ];
        for (address, is_loopback) in addresses {
            assert_eq!(Access::default().callers(address.parse().unwrap()).is_ok(), is_loopback, "{address}");
            assert!(opted_out.callers(address.parse().unwrap()).is_ok());
        }
    }
}
