use std::fs;

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::*;
use crate::support::run;

#[test]
fn over_tls_all_but_the_probes_need_the_token() {
    let folder = tempfile::tempdir().unwrap();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let files = [("crt", issued.cert.pem()), ("key", issued.signing_key.serialize_pem()), ("token", "s3cret\n".into())];
    for (name, text) in files {
        fs::write(folder.path().join(name), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    let at = folder.path().display();
    let mut server = Server::start(&format!("--token-file {at}/token --tls-cert {at}/crt --tls-key {at}/key"));
    assert!(server.url.starts_with("https://"));
    let roots = RootCerts::new_with_certs(&[Certificate::from_der(issued.cert.der()).to_owned()]);
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(plimsoll_testbed::crypto()).root_certs(roots);
    server.agent = agent(tls.build());

    let post = |value| server.call("POST", "/v1/advice", &[("authorization", value)], request().to_string().as_bytes());
    assert_eq!(post("bearer s3cret").lines().len(), 1);
    for wrong in ["Bearer s3cre", "Bearer s3cret2", "Bearer ", "Basic s3cret", "s3cret"] {
        post(wrong).problem(401);
    }
    for path in ["/metrics", "/openapi.json", "/v1/traces/any", "/other"] {
        let reply = server.get(path);
        assert_eq!((reply.status, reply.header("www-authenticate")), (401, "Bearer"), "{path}");
    }
    assert_eq!([server.get("/healthz").status, server.get("/readyz").status], [200, 200]);
}

#[test]
fn with_no_token_a_foreign_host_or_origin_is_refused_unless_a_proxy_checks_callers() {
    let (server, proxied) = (Server::start(""), Server::start("--allow-unauthenticated"));
    for header in [("host", "example.com:8080"), ("origin", "https://example.com"), ("origin", "null")] {
        server.call("POST", "/v1/advice", &[header], request().to_string().as_bytes()).problem(403);
        let statuses = [&server, &proxied].map(|server| server.call("GET", "/metrics", &[header], b"").status);
        assert_eq!(statuses, [403, 200], "{header:?}");
    }
    assert_eq!(server.call("GET", "/metrics", &[("host", "localhost"), ("origin", &server.url)], b"").status, 200);
}

#[test]
fn it_does_not_start_with_settings_that_cannot_work() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    for (name, text) in [("crt", one.cert.pem()), ("key", other.signing_key.serialize_pem()), ("blank", "\n".into())] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let at = folder.path().display();
    let cases = [
        (format!("--token-file {at}/blank"), "blank: a token is one word"),
        (format!("--token-file {at}/none"), "none: cannot read"),
        (format!("--tls-cert {at}/key --tls-key {at}/key"), "no certificate"),
        (format!("--tls-cert {at}/crt --tls-key {at}/crt"), "no private key"),
        (format!("--tls-cert {at}/crt --tls-key {at}/key"), "key: cannot be used with"),
        (format!("--log-dir {at}/blank"), "cannot keep trace logs"),
    ];
    for (flags, complaint) in cases {
        let outcome = run(&format!("serve --listen 127.0.0.1:0 {flags}"), "");
        assert!(outcome.status == 2 && outcome.stderr.contains(complaint), "{flags}: {}", outcome.transcript());
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let outcome = run(&format!("serve --listen {}", taken.local_addr().unwrap()), "");
    assert!(outcome.status == 1 && outcome.stderr.contains("cannot listen on"), "{}", outcome.transcript());
}
