mod brute_force;
mod claims;
mod examples;
mod gangs;
mod hooks;
mod properties;

use crate::model::{Input, Money, PodId};
use crate::monitor::Monitor;
use crate::options::{Direction, Options, Placement, Strategy};
use crate::plan::Plan;

fn exact(strategy: Strategy) -> Options {
    Options { only: Some(Direction::ScaleOut), placement: Placement::Exact, strategy, ..Options::default() }
}

/// A plan that has passed the checker.
#[track_caller]
fn checked(input: &Input, options: &Options, context: impl std::fmt::Display) -> Plan {
    let plan = crate::advise(input, options, &Monitor::default());
    if let Err(fault) = crate::check::scale_out(input, &plan) {
        panic!("{context}, {:?}, {:?}: {fault:?}", options.strategy, options.placement);
    }
    plan
}

fn cost(plan: &Plan) -> Money {
    plan.new_nodes.iter().map(|node| node.price.hourly).sum()
}

fn placed(plan: &Plan) -> Vec<PodId> {
    let mut pods: Vec<PodId> = plan.assignments.iter().map(|assignment| assignment.pod).collect();
    pods.sort_unstable();
    pods
}

/// `PLIMSOLL_SEEDS` multiplies the number of seeds, for a longer run.
fn seeds(usual: u64) -> u64 {
    usual * std::env::var("PLIMSOLL_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}
