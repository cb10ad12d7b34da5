//! Tasks that start `plimsoll serve` on loopback and put it to the test.

mod clusters;
pub mod load;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use crate::{Result, shell};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
pub struct SchemathesisArgs {
    /// How many requests to generate for each operation
    #[arg(long, value_name = "N", default_value_t = 500)]
    examples: u32,

    /// Test this `plimsoll`, and build none
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

/// A request can fit the schema and still be bad input, and the readers take more than the schema promises, so the
/// checks that expect the two to be the same are left out.
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,unsupported_method";

pub fn schemathesis(args: &SchemathesisArgs) -> Result<()> {
    let binary = args.binary.clone().map_or_else(shell::debug_binary, Ok)?;
    let scratch = shell::target_folder().join("schemathesis");
    let server = Server::start(&binary, &["--timeout=5s", "--log-dir", &scratch.join("traces").to_string_lossy()])?;
    let mut command = Command::new("schemathesis");
    command.args(["run", &format!("http://{}/openapi.json", server.address), "--checks", CHECKS]);
    command.args([format!("--max-examples={}", args.examples), "--request-timeout=30".into()]);
    command.env("SCHEMATHESIS_HOOKS", shell::root().join("xtask/src/service/ndjson.py"));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    shell::run(command.current_dir(scratch).env("NO_PROXY", "127.0.0.1"))?;
    // A panic after the status has been sent shows only in the last line, and in the log.
    match server.log.try_iter().find(|(_, event)| event["outcome"] == "failed" || event.is_string()) {
        Some((_, event)) => Err(format!("the server logged a fault: {event}").into()),
        None => Ok(()),
    }
}

struct Server {
    child: Child,
    address: String,
    /// Each event with the time at which it came. A line that is not JSON is a string.
    log: Receiver<(Instant, Value)>,
}

impl Server {
    fn start(binary: &Path, flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(["serve", "--listen=127.0.0.1:0", "--log-format=json"]).args(flags).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| format!("cannot run {}: {error}", binary.display()))?;
        let ((sender, log), stderr) = (mpsc::channel(), child.stderr.take().ok_or("no log")?);
        thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(io::Result::ok) {
                _ = sender.send((Instant::now(), serde_json::from_str(&line).unwrap_or(Value::String(line))));
            }
        });
        let mut server = Self { child, address: String::new(), log };
        let (_, first) = server.log.recv_timeout(PATIENCE)?;
        let url = first["url"].as_str().ok_or_else(|| format!("the server did not start: {first}"))?;
        server.address = url.trim_start_matches("http://").into();
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn resident_mib(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    Ok(kib.ok_or("the server has ended")?.parse::<f64>()? / 1024.0)
}

/// A request on a connection of its own. To drop it is to hang up.
struct Call(TcpStream);

impl Call {
    /// Sends the first `sent` bytes of the body. In HTTP/1.0 the reply comes without chunks.
    fn start(address: &str, body: &[u8], sent: usize) -> io::Result<Self> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let encoding = if body.starts_with(&[0x1f, 0x8b]) { "gzip" } else { "identity" };
        let length = body.len();
        let head =
            format!("POST /v1/advice HTTP/1.0\r\nContent-Length: {length}\r\nContent-Encoding: {encoding}\r\n\r\n");
        stream.write_all(head.as_bytes())?;
        stream.write_all(&body[..sent])?;
        Ok(Self(stream))
    }

    /// Waits until the server has accepted or refused the request.
    fn wait_for_status(&self) -> io::Result<()> {
        self.0.peek(&mut [0]).map(drop)
    }

    /// The status and the body.
    fn finish(mut self) -> io::Result<(u16, String)> {
        let mut reply = String::new();
        self.0.read_to_string(&mut reply)?;
        let parts = reply.split_once("\r\n\r\n").and_then(|(head, body)| Some((head.get(9..12)?.parse().ok()?, body)));
        parts.map(|(status, body)| (status, body.into())).ok_or_else(|| io::Error::other("the reply is not HTTP"))
    }
}
