//! `plimsoll serve`: advice over HTTP, with nothing kept between requests.
//!
//! [`routes`] takes a request in, and [`admission`] holds it until it may run. [`work`] then answers it on threads of
//! its own, so that no request can hold up the tasks that serve the others.

mod access;
mod admission;
mod metrics;
pub mod openapi;
mod problem;
mod protocol;
mod routes;
mod server;
mod traces;
mod work;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::quantity::Quantity;
use plimsoll_api::time::Span;
use tokio::sync::watch;

use self::access::Access;
use self::admission::Gate;
use self::metrics::Metrics;
use self::traces::Traces;
use super::Failure;
use super::inputs::Pricing;
use super::logging::Logging;
use crate::{Advisor, Options};

const EXAMPLES: &str = "\
Examples:
  plimsoll serve --prices prices.json
  jq '{snapshot: .}' cluster.json | curl --json @- http://127.0.0.1:8080/v1/advice
  plimsoll serve --listen 0.0.0.0:8443 --token-file token --tls-cert tls.crt --tls-key tls.key";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address to listen on. Port 0 takes a free one, which the log names
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    pricing: Pricing,

    /// Let pods move to another CPU architecture than they run on today: all images suit both
    #[arg(long)]
    any_architecture: bool,

    /// Advise removals even if a snapshot shows signs of covering only part of its cluster
    #[arg(long)]
    assume_complete: bool,

    #[command(flatten)]
    limits: Limits,

    #[command(flatten)]
    keeping: Keeping,

    #[command(flatten)]
    logging: Logging,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// The largest body, both as it is sent and once it is unpacked
    #[arg(long, value_name = "BYTES", default_value = "64Mi", value_parser = bytes)]
    max_body: usize,

    /// The most requests that are planned at once [default: one for each thread]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_parallel: Option<u16>,

    /// The most further requests that are read or wait their turn
    #[arg(long, value_name = "N", default_value_t = 32)]
    max_queue: u16,

    /// Give up on a request after this long. It can ask for less with ?timeout=
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Span,

    /// When told to stop, first go on serving this long while /readyz fails
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    stop_delay: Span,

    /// Then give the requests under way this long to finish
    #[arg(long, value_name = "DURATION", default_value = "25s")]
    stop_timeout: Span,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
struct Keeping {
    /// Keep a trace log here for each request that enables diagnostics
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,

    /// The most that all trace logs may take. The oldest go first
    #[arg(long, value_name = "BYTES", default_value = "256Mi", value_parser = bytes, requires = "log_dir")]
    log_max_size: usize,

    /// How long a trace log is kept
    #[arg(long, value_name = "DURATION", default_value = "24h", requires = "log_dir")]
    log_max_age: Span,
}

fn bytes(text: &str) -> Result<usize, String> {
    match text.parse::<Quantity>()?.whole() {
        ..1024 => Err("it must be at least 1Ki".into()),
        bytes => Ok(bytes.try_into().unwrap_or(usize::MAX)),
    }
}

/// What all requests share.
struct Service {
    advisor: Advisor,
    callers: access::Callers,
    max_body: usize,
    timeout: Duration,
    gate: Gate,
    metrics: Metrics,
    traces: Option<Traces>,
    phase: watch::Sender<Phase>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// Not ready, and finishing what it has.
    Draining,
    /// Cancelling what is left.
    Stopping,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let Args { limits, keeping, any_architecture, assume_complete, .. } = args;
    let (callers, tls) = (args.access.callers(args.listen)?, args.access.tls()?);
    let threads = rayon::current_num_threads();
    let options =
        Options { any_architecture: *any_architecture, assume_complete: *assume_complete, ..Options::default() };
    let open = |folder| Traces::open(folder, keeping.log_max_size, keeping.log_max_age.0);
    let service = Service {
        advisor: Advisor { prices: Arc::new(args.pricing.read()?), options, threads, ..Advisor::default() },
        callers,
        max_body: limits.max_body,
        timeout: limits.timeout.0,
        gate: Gate::new(limits.max_parallel.map_or(threads, usize::from), limits.max_queue.into()),
        metrics: Metrics::new(),
        traces: keeping.log_dir.as_deref().map(open).transpose()?,
        phase: watch::Sender::new(Phase::Serving),
    };
    args.logging.start();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads.min(4)).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::other(format!("cannot start threads: {error}")))?;
    runtime.block_on(server::serve(args, Arc::new(service), tls))
}
