//! Keeps web pages out of a server that trusts whoever can reach it on loopback.
//!
//! A page can make its browser call a port on loopback, and can read the reply by pointing its own name there. Either
//! way the browser names the page, in `Origin` or in `Host`.

use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Uri, header};
use plimsoll_cluster::is_loopback;

/// Whether the request was addressed to this machine, by no page or by one of this machine's.
pub fn is_local(headers: &HeaderMap) -> bool {
    let host = |value: &HeaderValue| Authority::try_from(value.as_bytes()).ok();
    let origin = |value: &HeaderValue| Uri::try_from(value.as_bytes()).ok()?.into_parts().authority;
    let hosts = headers.get_all(header::HOST).iter().map(host);
    hosts
        .chain(headers.get_all(header::ORIGIN).iter().map(origin))
        .all(|it| it.is_some_and(|it| is_loopback(it.host())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_loopback_are_local() {
        let is_local = |name, value| is_local(&HeaderMap::from_iter([(name, HeaderValue::from_static(value))]));
        for host in ["localhost", "LocalHost:8080", "127.0.0.1:80", "127.1.2.3", "[::1]:8080"] {
            assert!(is_local(header::HOST, host), "{host}");
        }
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:80", "localhost@example.com", ""] {
            assert!(!is_local(header::HOST, host), "{host}");
        }
        let origins = ["http://localhost:8080", "https://example.com", "null"];
        assert_eq!(origins.map(|origin| is_local(header::ORIGIN, origin)), [true, false, false]);
    }
}
