//! Load over time: a table of pods, or a script of replica changes.

mod cells;
mod columns;
mod pods;
mod probes;
mod script;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use columns::{Column, Table};
use plimsoll_api::text::{excerpt, grouped};
use plimsoll_api::{Error, Notice, Result};
use plimsoll_control::ServiceName;
use plimsoll_engine::model::Timestamp;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::lower::{Scenario, Settings};
use plimsoll_objects::Objects;
use plimsoll_objects::read::decode;

use crate::setup::Task;

const MOST_PODS: usize = 2_000_000;
/// No time in a trace is further from its start.
pub const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);
/// A comment that starts like this states a table's version.
const VERSION_MARK: &str = "plimsoll.dev/";

#[derive(Debug, PartialEq)]
pub struct Trace {
    name: String,
    content: Content,
    /// Present if its times are dates.
    start: Option<Timestamp>,
    notices: Vec<Notice>,
}

#[derive(Debug, PartialEq)]
enum Content {
    Pods(pods::Pods),
    Script(Vec<script::Change>),
}

/// A trace, and the cluster that it is to run on.
#[derive(Debug, Clone)]
pub struct Load {
    /// Without the pods of `tasks`.
    pub scenario: Scenario,
    pub tasks: Vec<Task>,
    /// How long the probes of each service's pods keep them from being Ready.
    pub start_delays: BTreeMap<ServiceName, Duration>,
}

impl Trace {
    /// Reads a file, or for `-` standard input.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_bytes(&decode::name_of(path), decode::read(path)?)
    }

    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let text = decode::exact_text(name, decode::decompress(bytes).map_err(|error| error.at(name))?)?;
        // Lines are counted by their line feeds.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (content, start, notices) = if script::is_document(&text) {
            (Content::Script(script::from_document(name, text)?), None, Vec::new())
        } else {
            check_version(name, &text)?;
            let table = Table::find(name, &text)?;
            let (origin, mut notices) = (table.origin()?, table.notices());
            let content = if table.has(Column::Workload) {
                Content::Script(script::from_table(&table, origin)?)
            } else {
                Content::Pods(pods::Pods::read(&table, origin, &mut notices)?)
            };
            (content, origin, notices)
        };
        Ok(Self { name: name.into(), content, start, notices })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The trace's pods take the same lowering as the cluster's, so admission and scheduler profiles apply to them.
    pub fn lower(&self, objects: &Objects, prices: &PriceList, settings: &Settings) -> Result<Load> {
        let mut load = match &self.content {
            Content::Pods(pods) => pods.lower(&self.name, objects, prices, settings)?,
            Content::Script(changes) => script::lower(changes, objects, prices, settings)?,
        };
        load.scenario.notices.extend_from_slice(&self.notices);
        load.start_delays = probes::start_delays(objects)?;
        if let Some(start) = self.start {
            load.move_to(start);
        }
        Ok(load)
    }
}

impl Load {
    fn new(scenario: Scenario, tasks: Vec<Task>) -> Self {
        Self { scenario, tasks, start_delays: BTreeMap::new() }
    }

    /// Each node and pod is as old at `start` as it is now.
    fn move_to(&mut self, start: Timestamp) {
        let input = &mut self.scenario.input;
        let shift = start.0 - std::mem::replace(&mut input.now, start).0;
        let pods = input.cluster.pods.iter_mut().chain(self.tasks.iter_mut().map(|task| &mut task.pod));
        let births =
            input.cluster.nodes.iter_mut().map(|node| &mut node.created).chain(pods.map(|pod| &mut pod.created));
        births.flatten().for_each(|time| time.0 += shift);
    }
}

fn check_version(name: &str, text: &str) -> Result<()> {
    let own = plimsoll_api::kind::OWN_API_VERSION;
    let comments = text.lines().take(50).filter_map(|line| line.trim_start_matches('"').strip_prefix('#'));
    let mut words = comments.flat_map(|comment| comment.split([' ', '\t', ',', ';', '"']));
    match words.find(|word| word.starts_with(VERSION_MARK) && *word != own) {
        Some(other) => Err(Error::new(format!("this Plimsoll reads traces of {own}, not {}", excerpt(other))).at(name)),
        None => Ok(()),
    }
}

fn too_many_pods() -> Error {
    Error::new(format!("the trace makes more than {} pods, which is the limit", grouped(MOST_PODS as u64)))
}
