//! `cargo xtask load`: many clients at once, some of them rude, and then one that hangs up at every stage.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::clusters::{self, scatter};
use super::{Call, PATIENCE, Server, resident_mib};
use crate::table::{Measurement, Table};
use crate::{Result, shell};

const NOW: &str = "2026-06-01T12:00:00Z";
const MAX_BODY: usize = 4 << 20;
/// How many times one request is sent into a full queue.
const TRIES: usize = 60;

#[derive(Debug, Parser)]
pub struct Args {
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=256))]
    clients: u16,

    /// How many requests each client sends
    #[arg(long, value_name = "N", default_value_t = 40)]
    requests: usize,

    /// At how many moments of a large request to hang up
    #[arg(long, value_name = "N", default_value_t = 30)]
    hang_ups: u32,

    /// A folder with cluster.json, constraint.json and prices.json to load with [default: 8 made-up ones of 200 pods]
    #[arg(long, value_name = "FOLDER")]
    small: Vec<PathBuf>,

    /// The same to hang up on [default: a made-up one of 1,000 nodes and 20,000 pods]
    #[arg(long, value_name = "FOLDER")]
    large: Option<PathBuf>,

    /// Measure this `plimsoll`, and build none
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["load"])
    }
}

pub fn run(args: &Args) -> Result<()> {
    let binary = args.binary.clone().map_or_else(shell::release_binary, Ok)?;
    let mut table = Table::start(&["MEASURED".into()]);
    table.show("service", measure(&binary, args)?);
    table.verdict()
}

pub fn measure(binary: &Path, args: &Args) -> Result<Vec<Measurement>> {
    let made_up = |seed: usize, pending, nodes| {
        let folder = shell::target_folder().join(format!("load/{seed}"));
        clusters::write(&folder, seed, pending, nodes).map(|()| folder)
    };
    let mut small = args.small.clone();
    if small.is_empty() {
        small = (1..=8).map(|seed| made_up(seed, 200, 0)).collect::<Result<_>>()?;
    }
    let large = args.large.clone().map_or_else(|| made_up(0, 10_000, 1_000), Ok)?;

    let mut measurements = under_load(binary, &small, args)?;
    measurements.extend(hang_ups(binary, &large, args.hang_ups)?);
    Ok(measurements)
}

fn body_of(folder: &Path) -> Result<Vec<u8>> {
    let read =
        |name| fs::read_to_string(folder.join(name)).map_err(|error| format!("{}: {name}: {error}", folder.display()));
    let (snapshot, constraint) = (read("cluster.json")?, read("constraint.json")?);
    let options = format!(r#"{{"now": "{NOW}", "assignments": true}}"#);
    Ok(format!(r#"{{"options": {options}, "constraint": {constraint}, "snapshot": {snapshot}}}"#).into())
}

/// A request, and what the command line answers for it.
struct Case {
    body: Vec<u8>,
    advice: Value,
}

impl Case {
    fn new(binary: &Path, folder: &Path, prices: &str) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(["advise", "--assignments", "-o=json", "--now", NOW, "--prices", prices]);
        command.arg("-f").arg(folder.join("cluster.json")).arg("-f").arg(folder.join("constraint.json"));
        Ok(Self { body: body_of(folder)?, advice: shell::json(&mut command)? })
    }
}

#[derive(Debug, PartialEq)]
enum Ending {
    Advised(Duration),
    Refused,
    Abandoned,
    Wrong(String),
}

struct Traffic<'a> {
    address: &'a str,
    cases: Vec<Case>,
    /// As it is, and packed to a size that passes.
    oversized: [Vec<u8>; 2],
}

impl Traffic<'_> {
    /// Seven in ten are good, and one each is malformed, oversized or abandoned.
    fn send(&self, number: usize) -> io::Result<Ending> {
        let draw = |trait_: usize, limit| scatter(number * 4 + trait_, limit);
        let Case { body, advice } = &self.cases[draw(0, self.cases.len())];
        let refusal = |body: &[u8], expected| {
            let (status, text) = self.call(body)?;
            Ok(if status == expected {
                Ending::Refused
            } else {
                Ending::Wrong(format!("{status} for {expected}: {text}"))
            })
        };
        match (draw(1, 10), draw(2, 2)) {
            (0, 0) => refusal(&body[..draw(3, body.len())], 400),
            (0, _) => {
                refusal(String::from_utf8_lossy(body).replace(r#""requests":"#, r#""requests":7,"x":"#).as_bytes(), 400)
            }
            (1, which) => refusal(&self.oversized[which], 413),
            (2, 0) => Call::start(self.address, body, draw(3, body.len())).map(|_| Ending::Abandoned),
            (2, _) => Call::start(self.address, body, body.len())?.wait_for_status().map(|()| Ending::Abandoned),
            _ => {
                let started = Instant::now();
                let (status, text) = self.call(body)?;
                let taken = started.elapsed();
                let is_same = serde_json::from_str::<Value>(&text).is_ok_and(|line| line["advice"] == *advice);
                Ok(if is_same { Ending::Advised(taken) } else { Ending::Wrong(format!("{status}: {text:.300}")) })
            }
        }
    }

    /// Waits out a full queue, as a client should.
    fn call(&self, body: &[u8]) -> io::Result<(u16, String)> {
        for _ in 0..TRIES {
            match Call::start(self.address, body, body.len())?.finish()? {
                (429, _) => thread::sleep(Duration::from_secs(1)),
                reply => return Ok(reply),
            }
        }
        Err(io::Error::other("the queue stays full"))
    }
}

fn under_load(binary: &Path, folders: &[PathBuf], args: &Args) -> Result<Vec<Measurement>> {
    let prices = folders[0].join("prices.json").display().to_string();
    let cases = folders.iter().map(|folder| Case::new(binary, folder, &prices)).collect::<Result<_>>()?;
    let server = Server::start(binary, &["--prices", &prices, "--timeout=10m", &format!("--max-body={MAX_BODY}")])?;
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&vec![b' '; 16 * MAX_BODY])?;
    let traffic = &Traffic { address: &server.address, cases, oversized: [vec![b' '; MAX_BODY + 1], packer.finish()?] };

    let (started, mut memory) = (Instant::now(), Vec::new());
    let client = |client: usize| {
        let send =
            |turn| traffic.send(client * args.requests + turn).unwrap_or_else(|error| Ending::Wrong(error.to_string()));
        (0..args.requests).map(send).collect::<Vec<_>>()
    };
    let endings: Vec<Ending> = thread::scope(|scope| {
        let clients = Vec::from_iter((0..args.clients).map(|number| scope.spawn(move || client(number.into()))));
        while !clients.iter().all(|client| client.is_finished()) {
            memory.extend(resident_mib(server.child.id()));
            thread::sleep(Duration::from_millis(20));
        }
        clients
            .into_iter()
            .flat_map(|client| client.join().unwrap_or_else(|_| vec![Ending::Wrong("panic".into())]))
            .collect()
    });
    Ok(summarise(&endings, started.elapsed(), &memory))
}

fn summarise(endings: &[Ending], taken: Duration, memory: &[f64]) -> Vec<Measurement> {
    let (mut times, mut wrong) = (Vec::new(), 0.0);
    for ending in endings {
        match ending {
            Ending::Advised(time) => times.push(1000.0 * time.as_secs_f64()),
            Ending::Wrong(reply) => {
                eprintln!("wrong: {reply}");
                wrong += 1.0;
            }
            Ending::Refused | Ending::Abandoned => {}
        }
    }
    let count = |wanted: Ending| endings.iter().filter(|ending| **ending == wanted).count() as f64;
    // The first quarter warms up.
    let quarter = |number: usize| percentile(&memory[(number - 1) * memory.len() / 4..number * memory.len() / 4], 50);
    vec![
        Measurement::new("requests advised", 0, times.len() as f64),
        Measurement::new("malformed or oversized, and refused", 0, count(Ending::Refused)),
        Measurement::new("abandoned", 0, count(Ending::Abandoned)),
        Measurement::new("replies unlike the command line's", 0, wrong).at_most(0.0),
        Measurement::new("advice a second", 1, times.len() as f64 / taken.as_secs_f64()),
        Measurement::new("latency with the wait in the queue, p50 ms", 0, percentile(&times, 50)),
        Measurement::new("latency with the wait in the queue, p99 ms", 0, percentile(&times, 99)),
        Measurement::new("peak memory, MiB", 0, percentile(memory, 100)),
        Measurement::new("median memory, last quarter over second", 2, quarter(4) / quarter(2)).at_most(1.1),
    ]
}

/// Not a number if there are no values.
fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// Measures from the close of the socket to the server's word that the work has ended and its memory is free.
fn hang_ups(binary: &Path, folder: &Path, moments: u32) -> Result<Vec<Measurement>> {
    let prices = folder.join("prices.json").display().to_string();
    let server = Server::start(binary, &["--prices", &prices, "--timeout=10m", "--max-body=1Gi"])?;
    let body = body_of(folder)?;
    let end_of_work = |patience| {
        let mut events = std::iter::from_fn(|| server.log.recv_timeout(patience).ok());
        events.find(|(_, event)| event["message"] == "request ended")
    };
    let call = Call::start(&server.address, &body, body.len())?;
    let sent = Instant::now();
    let ((status, text), whole) = (call.finish()?, sent.elapsed());
    if status != 200 || end_of_work(PATIENCE).is_none() {
        return Err(format!("the large request got {status}: {text}").into());
    }
    let mut times = Vec::new();
    for moment in 1..=moments {
        let call = Call::start(&server.address, &body, body.len())?;
        // Reading takes a small share of the time, and has many stages, so the early moments are closer together.
        thread::sleep(Duration::from_millis(20) + whole.mul_f64((f64::from(moment) / f64::from(moments + 1)).powi(2)));
        drop(call);
        let closed = Instant::now();
        // A request that was still being received has no work to end. Any other ends by itself in about `whole`.
        if let Some((ended, _)) = end_of_work(3 * whole).filter(|(ended, _)| *ended > closed) {
            times.push(1000.0 * (ended - closed).as_secs_f64());
        }
    }
    Ok(vec![
        Measurement::new("large request, whole, ms", 0, 1000.0 * whole.as_secs_f64()),
        Measurement::new("hang-ups during its work", 0, times.len() as f64),
        Measurement::new("hang-up to end of work, p50 ms", 0, percentile(&times, 50)),
        Measurement::new("hang-up to end of work, most ms", 0, percentile(&times, 100)).at_most(100.0),
    ])
}
