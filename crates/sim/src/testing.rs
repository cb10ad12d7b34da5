//! Loads for tests, on the pools of the fixtures: `small` has 2 cores for 1 an hour, and `large` 8 for 3.

use plimsoll_api::Result;
use plimsoll_engine::model::Timestamp;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::lower::Settings;
use plimsoll_objects::read::{Reader, Source};

use crate::trace::{Load, Trace};

pub const NOW: Timestamp = Timestamp(1_800_000_000);
pub const WORKLOADS: &str = include_str!("../tests/fixtures/workloads.yaml");

pub fn try_load(trace: &str, objects: &str) -> Result<Load> {
    let (mut reader, mut prices) = (Reader::default(), PriceList::default());
    reader.read_bytes(
        "cluster.yaml",
        format!("{}\n---\n{objects}", include_str!("../tests/fixtures/cluster.yaml")).into(),
    )?;
    prices.read(&Source::from_bytes("prices.json", include_str!("../tests/fixtures/prices.json").into())?)?;
    Trace::from_bytes("trace", trace.into())?.lower(
        &reader.finish()?,
        &prices,
        &Settings { now: NOW, ..Settings::default() },
    )
}

#[track_caller]
pub fn load(trace: &str, objects: &str) -> Load {
    try_load(trace, objects).unwrap()
}
