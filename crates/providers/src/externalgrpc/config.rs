//! The file that says how to reach a plug-in. It is Cluster Autoscaler's `--cloud-config`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::uri::Authority;
use plimsoll_api::time::Span;
use plimsoll_api::{Error, Result};
use plimsoll_cluster::root_cause;
use plimsoll_objects::json::Mode;
use plimsoll_objects::read::Source;
use serde::Deserialize;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    address: String,
    cert: String,
    key: String,
    cacert: String,
    grpc_timeout: Option<Span>,
}

#[derive(Debug, PartialEq)]
pub struct Config {
    pub address: Authority,
    pub timeout: Duration,
    /// Our certificate, our key, and the authority of the plug-in's certificate.
    tls: Option<[PathBuf; 3]>,
}

/// What the three files hold.
pub type Credentials = Option<[Vec<u8>; 3]>;

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::open(path)?;
        let file = <[File; 1]>::try_from(source.parse(Mode::default())?);
        let file = file.map_err(|_| Error::new("expected one document, such as `address: plug-in:8086`"));
        file.and_then(|[file]| Self::checked(file)).map_err(|error| error.at(source.name()))
    }

    fn checked(File { address, cert, key, cacert, grpc_timeout }: File) -> Result<Self> {
        let is_whole = |it: &Authority| it.port_u16().is_some() && !it.host().is_empty() && !it.as_str().contains('@');
        let parsed = address.parse().ok().filter(is_whole);
        let address = parsed.ok_or_else(|| Error::new(format!("address: `{address}` is not like host:port")))?;
        let files = [cert, key, cacert];
        let tls = match files.iter().filter(|path| !path.is_empty()).count() {
            0 => None,
            3 => Some(files.map(PathBuf::from)),
            _ => return Err(Error::new("give all of cert, key and cacert for mutual TLS, or none for plain text")),
        };
        let timeout = grpc_timeout.map_or(DEFAULT_TIMEOUT, |span| span.0);
        if timeout.is_zero() || timeout > Duration::from_hours(1) {
            return Err(Error::new("grpc_timeout: must be above 0 and at most 1h"));
        }
        Ok(Self { address, timeout, tls })
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let Some([cert, key, authority]) = &self.tls else { return Ok(None) };
        let read = |path: &PathBuf| match fs::read(path) {
            Ok(pem) if pem.windows(10).any(|start| start == b"-----BEGIN") => Ok(pem),
            Ok(_) => Err(Error::new("not in PEM form").at(path.display())),
            Err(cause) => Err(Error::new(format!("cannot read it: {cause}")).at(path.display())),
        };
        Ok(Some([read(cert)?, read(key)?, read(authority)?]))
    }

    /// It connects when it is first used, and again whenever it must.
    pub fn channel(&self, credentials: &Credentials) -> Result<Channel> {
        let unusable =
            |error| Error::new(format!("cannot set up a connection to {}: {}", self.address, root_cause(&error)));
        let scheme = if credentials.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{}", self.address)).map_err(unusable)?;
        if let Some([cert, key, authority]) = credentials {
            let tls = ClientTlsConfig::new()
                .domain_name(self.address.host().trim_matches(['[', ']']))
                .identity(Identity::from_pem(cert, key))
                .ca_certificate(Certificate::from_pem(authority));
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        }
        Ok(endpoint.connect_timeout(self.timeout).tcp_keepalive(Some(Duration::from_secs(30))).connect_lazy())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        Config::read(file.path())
    }

    #[test]
    fn a_file_reads_however_it_was_saved() {
        let plain = read(b"address: plug-in:8086\ngrpc_timeout: 9s\n").unwrap();
        assert_eq!((plain.address.as_str(), plain.timeout.as_secs(), &plain.tls), ("plug-in:8086", 9, &None));
        let saved = "\u{feff}---\r\naddress: \"plug-in:8086\"  # ours\r\ngrpc_timeout: 9s\r\ncert: ''";
        assert_eq!(read(saved.as_bytes()).unwrap(), plain);
        assert_eq!(read(&saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), plain);
        assert_eq!(read(br#"{"address": "[::1]:1"}"#).unwrap().timeout, DEFAULT_TIMEOUT);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("", "expected one document"),
            ("address: plug-in", "not like host:port"),
            ("address: https://plug-in:1", "not like host:port"),
            ("address: ':1'", "not like host:port"),
            ("adress: a:1", "adress"),
            ("address: a:1\ncacert: ca.crt", "all of cert, key and cacert"),
            ("address: a:1\ngrpc_timeout: 5", "not a duration"),
            ("address: a:1\ngrpc_timeout: 0s", "above 0"),
        ] {
            let error = read(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
