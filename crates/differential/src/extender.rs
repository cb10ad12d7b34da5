//! A scheduler extender that notes the nodes which passed the real filters, and lets none of them through.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use plimsoll_testbed::Result;
use serde_json::{Value, json};

use crate::case::key;

/// A pod's `namespace/name`, and the nodes that it fits.
type Sighting = (String, Vec<String>);

/// Serves one run of the scheduler, so that no answer can be taken for one of another run.
pub struct Extender {
    port: u16,
    pub sightings: Receiver<Sighting>,
}

impl Extender {
    pub fn start() -> Result<Self> {
        let (listener, (sender, sightings)) = (TcpListener::bind("127.0.0.1:0")?, channel());
        let port = listener.local_addr()?.port();
        // The scheduler asks about one pod at a time, and stays on one connection.
        thread::spawn(move || listener.incoming().map_while(std::io::Result::ok).any(|it| serve(it, &sender).is_ok()));
        Ok(Self { port, sightings })
    }

    pub fn configuration(&self) -> Value {
        let url = format!("http://127.0.0.1:{}", self.port);
        json!({"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"})
    }
}

impl Drop for Extender {
    /// A connection that asks nothing ends the thread.
    fn drop(&mut self) {
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Answers until the connection ends, which is `Ok` only if nothing was asked on it.
fn serve(stream: TcpStream, sightings: &Sender<Sighting>) -> Result<()> {
    const NONE: &str = r#"{"NodeNames":[]}"#;
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(&stream);
    if reader.fill_buf()?.is_empty() {
        return Ok(());
    }
    loop {
        let head = reader.by_ref().lines().map_while(std::io::Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
        let mut body = vec![0; length.ok_or("the connection has ended")?];
        reader.read_exact(&mut body)?;
        let mut asked: Value = serde_json::from_slice(&body)?;
        sightings.send((key(&asked["Pod"]), serde_json::from_value(asked["NodeNames"].take())?))?;
        (&stream).write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{NONE}", NONE.len()).as_bytes())?;
    }
}
