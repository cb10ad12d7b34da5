//! `plimsoll serve`, on loopback.

mod access;
mod advice;
mod limits;
mod traces;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::command;

const PATIENCE: Duration = Duration::from_secs(180);

/// Two priority groups buy, one offering is backed off, one node goes, and one pod gets none.
fn request() -> Value {
    serde_json::from_str(include_str!("../../fixtures/priorities.json")).unwrap()
}

fn with(mut request: Value, pointer: &str, value: Value) -> Value {
    *pointer.split('/').fold(&mut request, |part, key| match key.parse::<usize>() {
        Ok(position) => &mut part[position],
        Err(_) => &mut part[key],
    }) = value;
    request
}

/// Quick to read, and far slower to plan: each node takes a pass over all the pods.
fn endless_request() -> Value {
    let request = with(request(), "options", json!({"strategy": "least-waste", "timeLimit": "1h"}));
    with(request, "snapshot/items/1/spec/replicas", json!(30_000))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

struct Server {
    child: Child,
    url: String,
    log: Receiver<Value>,
    agent: ureq::Agent,
}

struct Reply {
    status: u16,
    headers: http::HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    fn lines(&self) -> Vec<Value> {
        let text = String::from_utf8_lossy(&self.body);
        assert_eq!((self.status, self.header("content-type")), (200, "application/x-ndjson"), "{text}");
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn problem(&self, status: u16) -> Value {
        let text = String::from_utf8_lossy(&self.body);
        assert_eq!((self.status, self.header("content-type")), (status, "application/problem+json"), "{text}");
        serde_json::from_str(&text).unwrap()
    }
}

fn agent(tls: ureq::tls::TlsConfig) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).tls_config(tls);
    config.timeout_global(Some(PATIENCE)).build().into()
}

impl Server {
    fn start(flags: &str) -> Self {
        let words = format!("serve --listen 127.0.0.1:0 --log-format json --prices demo/prices.json {flags}");
        let mut child = command(&words).spawn().unwrap();
        let ((sender, log), stderr) = (mpsc::channel(), BufReader::new(child.stderr.take().unwrap()));
        std::thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                _ = sender
                    .send(serde_json::from_str(&line).unwrap_or_else(|_| panic!("not in the log's form: {line}")));
            }
        });
        let mut server = Self { child, url: String::new(), log, agent: agent(ureq::tls::TlsConfig::default()) };
        server.url = server.logged("listening")["url"].as_str().unwrap().into();
        server
    }

    /// Waits for the next event with this message.
    fn logged(&self, message: &str) -> Value {
        let mut events = std::iter::repeat_with(|| self.log.recv_timeout(PATIENCE).unwrap());
        events.find(|event| event["message"] == message).unwrap()
    }

    /// Returns once the headers are there.
    fn begin(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> http::Response<ureq::Body> {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.agent.run(request.body(body).unwrap()).unwrap()
    }

    fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        finish(self.begin(method, path, headers, body))
    }

    fn get(&self, path: &str) -> Reply {
        self.call("GET", path, &[], b"")
    }

    fn advise(&self, request: &Value) -> Reply {
        self.call("POST", "/v1/advice", &[], request.to_string().as_bytes())
    }

    /// Sends the start of a request, and reads nothing.
    fn open(&self, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "POST /v1/advice HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}").unwrap();
        stream
    }

    fn open_with(&self, request: &Value) -> TcpStream {
        let body = request.to_string();
        self.open(&format!("Content-Length: {}", body.len()), &body)
    }

    /// Waits until `/metrics` has this line.
    fn shows(&self, line: &str) {
        let has_it = || Ok(String::from_utf8(self.get("/metrics").body)?.lines().any(|own| own == line).then_some(()));
        plimsoll_testbed::wait_for(line, PATIENCE, has_it).unwrap();
    }

    fn signal(&self) {
        let kill = format!("kill -TERM {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn terminate(&self) {
        self.signal();
        self.logged("stopping");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn finish(response: http::Response<ureq::Body>) -> Reply {
    let (head, mut body) = response.into_parts();
    Reply { status: head.status.as_u16(), headers: head.headers, body: body.with_config().read_to_vec().unwrap() }
}

fn status_of(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}
