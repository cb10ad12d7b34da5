//! A second opinion on advice: its nodes are added and removed in a view, and a real kube-scheduler places the pods.

mod configuration;
mod demand;
mod nodes;
mod purchases;
mod report;
mod scheduler;
mod setup;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use plimsoll_api::{Error, Result};
pub use report::{Report, Tolerance};
pub use scheduler::find as find_scheduler;
pub use setup::Setup;
use tokio::sync::watch;

use crate::Server;

#[derive(Debug, Clone)]
pub struct Settings {
    /// The kube-scheduler binary.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Each overrides that of the scheduler's configuration.
    pub qps: Option<u32>,
    pub burst: Option<u32>,
    /// How many orders of arrival are tried, each on a view and a scheduler of its own.
    pub orders: u32,
    pub most_schedulers: usize,
    /// For each scheduler.
    pub timeout: Duration,
    pub tolerance: Tolerance,
}

/// No scheduler and no file is left when this returns, be it because `interruption` has come.
pub async fn run(setup: &Setup, settings: &Settings, interruption: impl Future<Output = ()>) -> Result<Report> {
    let server = Server::start(setup.view.clone(), 0);
    let server = &server.map_err(|error| Error::new(format!("cannot start the sandbox: {error}")))?;
    let (stop, stopped) = watch::channel(false);
    let (stop, stopped) = (&stop, &stopped);
    let attempt = |order| async move {
        let outcome = trial::run(server, setup, settings, order, stopped.clone()).await;
        stop.send_if_modified(|stop| outcome.is_err() && !std::mem::replace(stop, true));
        outcome
    };
    let trials = stream::iter(1..=settings.orders).map(attempt).buffer_unordered(settings.most_schedulers);
    let mut trials = std::pin::pin!(trials.collect::<Vec<_>>());
    tokio::select! {
        biased;
        () = interruption => {
            stop.send_replace(true);
            trials.await;
            Err(Error::new("interrupted"))
        }
        outcomes = &mut trials => {
            let outcomes = outcomes.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
            Ok(Report::new(setup, outcomes, settings.tolerance))
        }
    }
}
