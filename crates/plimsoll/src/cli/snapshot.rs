//! `plimsoll snapshot`.

use plimsoll_formats::snapshot;

use super::inputs::Inputs;
use super::{Failure, terminal};

const EXAMPLES: &str = "\
Examples:
  plimsoll snapshot > cluster.json
  plimsoll snapshot --live -f constraint.yaml --anonymize | gzip > report.json.gz

A snapshot holds no environment values, commands, images or secrets. `plimsoll advise -f` reads it.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Replace names and labels, consistently. Instance types, zones and the vendors' own labels stay
    #[arg(long)]
    anonymize: bool,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let inputs = &args.inputs;
    let capture = || {
        let (prices, objects) = (inputs.prices()?, inputs.sources.read()?);
        Ok::<_, Failure>(snapshot::capture(&objects, &prices, &inputs.settings(), args.anonymize)?)
    };
    let (list, notices) = terminal::with_progress("Reading", || None, capture)?;
    terminal::warnings(&notices);
    Ok(terminal::print(list)?)
}
