//! `plimsoll init`.

use plimsoll_report::init;

use super::inputs::Inputs;
use super::{Failure, terminal};

const EXAMPLES: &str = "\
Examples:
  plimsoll init > constraint.yaml                    From the current cluster's nodes
  plimsoll init -f cluster.json > constraint.yaml    From a dump";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut scenario = args.inputs.scenario()?;
    // These are about the advice, or say to run this very command.
    scenario
        .notices
        .retain(|notice| !["PoolsInferred", "PriceEstimated", "PriceIsOnDemand", "WhatIf"].contains(&&*notice.code));
    terminal::warnings(&scenario.notices);
    Ok(terminal::print(init::render(&scenario.constraint_ref, &scenario.constraint_spec)?)?)
}
