//! `plimsoll operator`.

use std::net::SocketAddr;
use std::time::Duration;

use plimsoll_api::Error;
use plimsoll_api::time::Span;
use plimsoll_cluster::Rate;
use plimsoll_ingest::lower;
use plimsoll_operator::Settings;
use tokio::net::TcpListener;

use super::Failure;
use super::inputs::Pricing;
use super::live::Access;
use super::logging::Logging;
use super::planning::Planning;
use super::signals::Signals;

const EXAMPLES: &str = "\
Examples:
  plimsoll crds | kubectl apply -f -
  plimsoll operator --prices prices.json         Only advise; read it with `kubectl get scalingadvice -o yaml`
  plimsoll operator --provider virtual           Scale a throw-away cluster with made-up nodes

Batching, delays and timeouts are set in the constraint's controlPolicy.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("diagnostics", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    access: Access,

    /// Where the constraint, advice, feedback, status and Lease are [default: the context's or the pod's]
    #[arg(short, long, value_name = "NAME", env = "POD_NAMESPACE", value_parser = namespace)]
    namespace: Option<String>,

    /// The address of /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8085")]
    listen: SocketAddr,

    /// Serve the input of the last decision at /snapshotz, to anyone who can reach that address
    #[arg(long)]
    snapshotz: bool,

    /// Labels the advice and the metrics [default: the uid of the namespace kube-system]
    #[arg(long, value_name = "ID", value_parser = cluster_id)]
    cluster_id: Option<String>,

    /// How long a leader that has fallen silent keeps the lease
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,

    /// Requests a second to the API server, for each kind of work
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    kube_qps: u32,

    /// Requests that may be made at once before --kube-qps applies
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    kube_burst: u32,

    /// Nominate pending pods to the nodes that were bought for them, in pools with the start-up taint plimsoll.dev/starting
    #[arg(long, requires = "provider", conflicts_with = "placement")]
    steering: bool,

    /// Let pods move to another CPU architecture than they run on today: all images suit both
    #[arg(long)]
    any_architecture: bool,

    #[command(flatten)]
    provider: plimsoll_providers::Settings,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    logging: Logging,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_name = cluster_id(text).is_ok() && text.bytes().all(is_allowed);
    is_name.then(|| text.into()).ok_or("expected up to 63 small letters and digits, with `-` between them")
}

fn cluster_id(text: &str) -> Result<String, &'static str> {
    let is_label = !text.is_empty() && plimsoll_api::labels::is_label_value(text);
    is_label.then(|| text.into()).ok_or("expected up to 63 letters and digits, with `-`, `_` or `.` between them")
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let Span(duration) = text.parse()?;
    let allowed = Duration::from_secs(3)..=Duration::from_hours(1);
    allowed.contains(&duration).then_some(duration).ok_or_else(|| "expected between 3s and 1h".into())
}

pub fn run(args: &Args) -> Result<(), Failure> {
    if args.planning.diagnostics {
        let hint = "start it with --snapshotz, and give the snapshot to `plimsoll advise --diagnostics`";
        return Err(Error::new("the operator's advice has no room for --diagnostics").with_hint(hint).into());
    }
    args.provider.check()?;
    args.logging.start();
    // Planning has threads of its own. Two workers keep the lease renewed while one reads a watch.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::other(format!("cannot start the network runtime: {error}")))?;
    let outcome = runtime.block_on(operate(args));
    runtime.shutdown_background();
    outcome
}

async fn operate(args: &Args) -> Result<(), Failure> {
    let mut signals = Signals::new().map_err(|error| Failure::other(format!("cannot wait for signals: {error}")))?;
    let prices = args.pricing.read()?.into();
    let config = args.access.config("name a cluster with --kubeconfig, or run it in a pod").await?;
    let server = config.server();
    let client = config.connect().map_err(|error| Error::new(format!("cannot sign in at {server}: {error}")))?;
    let settings = Settings {
        namespace: args.namespace.clone().unwrap_or_else(|| client.default_namespace().into()),
        host: ["POD_NAME", "HOSTNAME"].iter().find_map(|name| std::env::var(name).ok()).unwrap_or("plimsoll".into()),
        cluster_id: args.cluster_id.clone(),
        lease_duration: args.lease_duration,
        rate: Rate { per_second: args.kube_qps, burst: args.kube_burst },
        provider: args.provider.clone(),
        prices,
        lowering: lower::Settings { any_architecture: args.any_architecture, ..lower::Settings::default() },
        control: plimsoll_control::Settings { options: args.planning.options(), steering: args.steering },
        time_limit: args.planning.time_limit.0,
        snapshots: args.snapshotz,
    };
    let cannot_listen = |error| Failure::other(format!("cannot listen on {}: {error}", args.listen));
    let listener = TcpListener::bind(args.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let mode = if args.provider.provider.is_some() { "scaling" } else { "advising" };
    tracing::info!(%server, namespace = %settings.namespace, mode = %mode, "listening on http://{address}");
    plimsoll_operator::run(client, listener, settings, signals.next()).await.map_err(Failure::Other)
}
