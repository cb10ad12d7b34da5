//! The flags that say what to read, shared by every command that plans.

use std::path::PathBuf;

use plimsoll_formats::lower::{self, Scenario, Settings};
use plimsoll_formats::prices::{PriceList, Rates};
use plimsoll_formats::read::Reader;
use plimsoll_formats::time::Time;
use plimsoll_formats::{Error, Objects};

use super::{Failure, terminal};

/// Where the objects come from.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Sources {
    /// A file, a folder or - for standard input, with any mix of cluster objects, constraint and feedback
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
}

impl Sources {
    pub fn read(&self) -> Result<Objects, Failure> {
        let mut reader = Reader::default();
        self.files.iter().try_for_each(|path| reader.read_path(path))?;
        Ok(reader.finish()?)
    }
}

/// Objects, prices and the time.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Inputs {
    #[command(flatten)]
    pub sources: Sources,

    /// A price list: a JSON array of {instanceType, region, hourlyPrice}, a CSV file, or a provider's own list
    #[arg(long, value_name = "PATH")]
    prices: Vec<PathBuf>,

    #[command(flatten)]
    terms: super::prices::Terms,

    /// Hourly rates from which missing prices are estimated
    #[arg(long, value_name = "RATES", default_value_t)]
    rates: Rates,

    /// The time to plan at, such as 2026-06-01T12:00:00Z [default: the clock's]
    #[arg(long, value_name = "RFC3339")]
    now: Option<Time>,
}

impl Inputs {
    pub fn prices(&self) -> Result<PriceList, Failure> {
        if self.sources.files.iter().chain(&self.prices).filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err(Error::new("standard input can be read only once, and `-` is given twice").into());
        }
        let mut list = PriceList::default();
        list.rates = self.rates;
        let mut collector = self.terms.collector(None);
        self.prices.iter().try_for_each(|path| collector.read_path(path))?;
        list.absorb(collector.finish()?)?;
        Ok(list)
    }

    pub fn settings(&self) -> Settings {
        Settings { now: self.now.unwrap_or_else(Time::now).0 }
    }

    pub fn scenario(&self) -> Result<Scenario, Failure> {
        let read = || {
            let (prices, objects) = (self.prices()?, self.sources.read()?);
            let scenario = lower::lower(&objects, &prices, &self.settings())?;
            // Giving a large dump's text back to the system takes a while, and need not hold up planning.
            rayon::spawn(move || drop(objects));
            Ok(scenario)
        };
        terminal::with_progress("Reading", || None, read)
    }
}
