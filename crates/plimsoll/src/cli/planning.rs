//! The flags that steer the planner, and a run of it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use clap::ValueEnum;
use plimsoll_engine::model::Input;
use plimsoll_engine::options::{self, Monitor, Options, Weights};
use plimsoll_engine::plan::Plan;
use plimsoll_formats::prices::Rates;
use plimsoll_formats::time::Span;

use super::terminal;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Planning")]
pub struct Planning {
    /// Advise in one direction only
    #[arg(long, value_name = "DIRECTION")]
    only: Option<Direction>,

    /// Who will put the pods on the nodes
    #[arg(long, default_value = "scheduler")]
    placement: Placement,

    /// How nodes are chosen
    #[arg(long, default_value = "optimal")]
    strategy: Strategy,

    /// The units that least-cost and least-waste count for each resource [default: core=6,gib=1,gpu=20]
    #[arg(long, value_parser = weights)]
    weights: Option<Weights>,

    /// Treat preferred affinity, ScheduleAnyway spread and PreferNoSchedule as required wherever they can be met
    #[arg(long)]
    require_preferences: bool,

    /// List each pass of least-cost or least-waste, with its simulations and scores
    #[arg(long)]
    pub diagnostics: bool,

    /// Stop searching after this long, and give the best plan so far
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    time_limit: Span,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Direction {
    ScaleOut,
    ScaleIn,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Placement {
    /// The stock kube-scheduler, in an order that nobody knows
    Scheduler,
    /// Someone who steers each pod to the node that the plan assigns it
    Exact,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Strategy {
    /// Packing, types and zones together, with a proven lower bound
    Optimal,
    /// One node at a time: the most units placed for the price
    LeastCost,
    /// One node at a time: the fewest units left unused
    LeastWaste,
}

fn weights(text: &str) -> Result<Weights, String> {
    let Weights { core, gibibyte, gpu } = Weights::default();
    let Rates { core, gibibyte, gpu } = Rates { core, gibibyte, gpu }.updated(text)?;
    Ok(Weights { core, gibibyte, gpu })
}

impl Planning {
    pub fn options(&self) -> Options {
        Options {
            only: self.only.map(|only| match only {
                Direction::ScaleOut => options::Direction::ScaleOut,
                Direction::ScaleIn => options::Direction::ScaleIn,
            }),
            placement: match self.placement {
                Placement::Scheduler => options::Placement::Scheduler,
                Placement::Exact => options::Placement::Exact,
            },
            strategy: match self.strategy {
                Strategy::Optimal => options::Strategy::Optimal,
                Strategy::LeastCost => options::Strategy::LeastCost,
                Strategy::LeastWaste => options::Strategy::LeastWaste,
            },
            weights: self.weights.unwrap_or_default(),
            require_preferences: self.require_preferences,
            diagnostics: self.diagnostics,
            brisk: false,
        }
    }

    /// Plans within the time limit, with a progress bar.
    pub fn plan(&self, input: &Input) -> Plan {
        let (monitor, limit) = (&Monitor::default(), self.time_limit.0);
        if limit.is_zero() {
            monitor.stop();
        }
        let (done, is_done) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                if is_done.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                    monitor.stop();
                }
            });
            let _signal_on_drop = done;
            let plan = || plimsoll_engine::advise(input, &self.options(), monitor);
            terminal::with_progress("Planning", || Some(monitor.progress()), plan)
        })
    }
}
