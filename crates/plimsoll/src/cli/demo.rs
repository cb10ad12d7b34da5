//! `plimsoll demo`: the whole job on files that are built in.

use plimsoll_formats::lower::{self, Settings};
use plimsoll_formats::prices::PriceList;
use plimsoll_formats::read::{Reader, Source};
use plimsoll_formats::time::Time;

use super::advise::{self, Format, Output};
use super::planning::Planning;
use super::{Failure, terminal};

const OBJECTS: [(&str, &str); 2] = [
    ("cluster.yaml", include_str!("../../demo/cluster.yaml")),
    ("constraint.yaml", include_str!("../../demo/constraint.yaml")),
];
const PRICES: &str = include_str!("../../demo/prices.json");

const INTRODUCTION: &str = "A made-up shop rolls out a release. Which nodes should it buy, and which can go?\n\n";
const NEXT_STEP: &str = "\nFor your own cluster, run `plimsoll advise`. It only reads.\n";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let (mut reader, mut prices) = (Reader::default(), PriceList::default());
    for (name, text) in OBJECTS {
        reader.read_bytes(name, text.into())?;
    }
    prices.read(&Source::from_bytes("prices.json", PRICES.into())?)?;
    let scenario = lower::lower(&reader.finish()?, &prices, &Settings { now: Time::now().0, ..Settings::default() })?;

    let narrate = |text| if args.output.format == Format::Table { terminal::print(text) } else { Ok(()) };
    narrate(INTRODUCTION)?;
    advise::advise(&scenario, &args.planning, &args.output)?;
    Ok(narrate(NEXT_STEP)?)
}
