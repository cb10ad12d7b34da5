//! Plimsoll's model of a cluster, the scheduler's rules, and the planner.
//!
//! This crate is internal and has no stable API. It does no I/O, reads no clock and knows no wire format.

pub mod check;
pub mod index;
pub mod lifecycle;
pub mod model;
pub mod options;
mod packing;
pub mod plan;
pub mod refusal;
mod rules;
pub mod snapshot;

#[cfg(test)]
mod testing;

use model::Input;
use options::{Monitor, Options};
use plan::Plan;

/// Plans for `input`, on the current rayon pool. The plan does not depend on the number of threads.
pub fn advise(_input: &Input, _options: &Options, _monitor: &Monitor) -> Plan {
    Plan::default()
}
