//! Lowers text as the command would, for the importers' tests.

use plimsoll_api::Result;
use plimsoll_api::advice::Advice;
use plimsoll_engine::model::{Pool, Template};
use plimsoll_engine::monitor::Monitor;
use plimsoll_engine::options::Options;
use plimsoll_import::price_list::PriceList;
use plimsoll_import::prices::Collector;
use plimsoll_ingest::lower::{Scenario, Settings, lower};
use plimsoll_objects::read::Reader;
use plimsoll_report::advice::{self, Detail};

/// `prices` is CSV, or empty.
pub fn try_scenario(objects: &str, prices: &str) -> Result<Scenario> {
    let (mut reader, mut collector, mut list) = (Reader::default(), Collector::default(), PriceList::default());
    reader.read_bytes("input.yaml", objects.into())?;
    if !prices.is_empty() {
        collector.read_bytes("prices.csv", prices.into())?;
    }
    list.absorb(collector.finish()?)?;
    lower(&reader.finish()?, &list, &Settings::default())
}

pub fn scenario(objects: &str, prices: &str) -> Scenario {
    try_scenario(objects, prices).unwrap_or_else(|error| panic!("{error}"))
}

pub fn advise(scenario: &Scenario) -> Advice {
    let plan = plimsoll_engine::advise(&scenario.input, &Options::default(), &Monitor::default());
    advice::build(scenario, &plan, Detail::default())
}

pub fn pool<'a>(scenario: &'a Scenario, name: &str) -> &'a Pool {
    scenario.input.constraint.pools.iter().find(|pool| &*pool.name == name).expect("a pool of that name")
}

pub fn names(templates: &[Template]) -> Vec<&str> {
    templates.iter().map(|template| &*template.name).collect()
}

pub fn is_noted(scenario: &Scenario, code: &str, words: &str) -> bool {
    scenario.notices.iter().any(|notice| notice.code == code && notice.message.contains(words))
}
