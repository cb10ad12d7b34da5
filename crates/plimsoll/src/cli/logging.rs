//! The structured log of a command that keeps running. It goes to standard error.

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// The least important events to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Importance,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    /// A line of words and key=value pairs
    Text,
    /// One JSON object to a line
    Json,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Importance {
    Error,
    Warn,
    Info,
    Debug,
}

impl Logging {
    /// From here on, `tracing`'s events are written.
    pub fn start(&self) {
        let level = match self.log_level {
            Importance::Error => Level::ERROR,
            Importance::Warn => Level::WARN,
            Importance::Info => Level::INFO,
            Importance::Debug => Level::DEBUG,
        };
        // Libraries log every request at the lower levels, some of them with its headers.
        let filter = Targets::new().with_target("plimsoll", level).with_default(level.min(Level::WARN));
        // They log each failed request, with no word of which. The operator says what failed.
        let filter = filter.with_targets(["kube_client", "kube_runtime"].map(|name| (name, LevelFilter::OFF)));
        // A failed write would otherwise be reported with `eprintln!`, which panics if standard error is closed.
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // It fails only if a log has been started already.
        let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    }
}
