//! Changes to the replica counts of the cluster's workloads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use plimsoll_api::kind::{Kind, OWN_API_VERSION};
use plimsoll_api::text::excerpt;
use plimsoll_api::wire::Text;
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::{Pod, Timestamp};
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::{Scale, WorkloadPods, expand};
use plimsoll_ingest::lower::{self, Settings};
use plimsoll_objects::Objects;
use plimsoll_objects::json::Mode;
use plimsoll_objects::read::Source;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::cells::{self, Cell, Parsed};
use super::columns::{Column, Table};
use super::{Load, MOST_PODS, too_many_pods};
use crate::setup::{End, Task};

const KIND: &str = "ReplicaScript";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Change {
    at: Duration,
    scale: Scale,
    place: std::sync::Arc<str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    #[serde(default)]
    api_version: Text,
    #[serde(default)]
    kind: Text,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata", default)]
    _metadata: IgnoredAny,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    changes: Vec<Entry>,
    repeat: Option<Repeat>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    at: Offset,
    workload: Workload,
    replicas: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Repeat {
    every: Offset,
    times: u32,
}

#[derive(Deserialize)]
#[serde(try_from = "Text")]
struct Offset(Duration);

impl TryFrom<Text> for Offset {
    type Error = String;

    fn try_from(text: Text) -> Parsed<Self> {
        Cell::plain(&text).duration().map(Self).map_err(|what| format!("`{}` is {what}", excerpt(&text)))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Text")]
struct Workload(Scale);

impl TryFrom<Text> for Workload {
    type Error = String;

    fn try_from(text: Text) -> Parsed<Self> {
        workload(Cell::plain(&text)).map(Self).map_err(|what| format!("`{}` is {what}", excerpt(&text)))
    }
}

fn workload(cell: Cell) -> Parsed<Scale> {
    format!("{}=0", cell.text).parse().map_err(|_| "not a workload like deploy/web or sts/shop/db".into())
}

/// Whether the text is YAML or JSON, as opposed to a table.
pub(super) fn is_document(text: &str) -> bool {
    let opens = |line: &str| ["apiVersion:", "kind:", "spec:"].iter().any(|key| line.trim_start().starts_with(key));
    text.trim_start().starts_with('{') || text.lines().take(1000).any(opens)
}

pub(super) fn from_document(name: &str, text: String) -> Result<Vec<Change>> {
    let source = Source::from_bytes(name, text.into())?;
    for Header { api_version, kind } in source.parse(Mode::default())? {
        if (&*api_version, &*kind) != (OWN_API_VERSION, KIND) {
            let found = format!("kind `{}` of `{}`", excerpt(&kind), excerpt(&api_version));
            let error = Error::new(format!("a trace in YAML or JSON is a {KIND} of {OWN_API_VERSION}, not {found}"));
            return Err(error.at(name).with_hint("workloads and pools go with -f"));
        }
    }
    let mut changes = Vec::new();
    for Document { spec, .. } in source.parse(Mode::default())? {
        let (every, times) = spec.repeat.map_or((Duration::ZERO, 1), |repeat| (repeat.every.0, repeat.times));
        let blame = |what: String| Error::new(what).at("spec.repeat").at(name);
        if times > 1 && spec.changes.iter().any(|entry| entry.at.0 >= every) {
            return Err(blame("`every` must be longer than the time of each change".into()));
        }
        cells::bounded(every.as_secs_f64() * f64::from(times)).map_err(|what| blame(format!("it lasts {what}")))?;
        if changes.len() + spec.changes.len() * times as usize > MOST_PODS {
            return Err(blame("it makes more changes than a trace may have pods".into()));
        }
        for (position, Entry { at, workload, replicas }) in spec.changes.into_iter().enumerate() {
            let place = format!("{name}: spec.changes[{position}]").into();
            let first = Change { at: at.0, scale: Scale { replicas, ..workload.0 }, place };
            changes.extend((0..times).map(|round| Change { at: first.at + every * round, ..first.clone() }));
        }
    }
    if changes.is_empty() { Err(Error::new("the script has no changes").at(name)) } else { Ok(changes) }
}

pub(super) fn from_table(table: &Table, origin: Option<Timestamp>) -> Result<Vec<Change>> {
    table.require(&[Column::Count], "replicas")?;
    let mut changes = Vec::new();
    table.each_line(|line| {
        let at = line.need(Column::Arrival, line.time(Column::Arrival, origin)?)?;
        let mut scale = line.need(Column::Workload, line.get(Column::Workload, workload)?)?;
        scale.replicas = line.need(Column::Count, line.get(Column::Count, Cell::whole)?)?;
        scale.namespace = scale.namespace.or(line.get(Column::Namespace, |cell| Ok(cell.text.into()))?);
        changes.push(Change { at, scale, place: line.place().into() });
        Ok(())
    })?;
    Ok(changes)
}

/// One workload's part of a script.
struct Part<'a> {
    /// With the most replicas that it ever has.
    peak: Scale,
    /// The pods that it starts with, as `namespace/name`.
    first: Vec<String>,
    changes: Vec<&'a Change>,
}

fn parts<'a>(changes: &'a [Change], objects: &Objects) -> Result<Vec<Part<'a>>> {
    let workloads = WorkloadPods::new(objects)?;
    let mut by_spelling = BTreeMap::<(Kind, &Option<Text>, &Text), Vec<&Change>>::new();
    for change @ Change { scale, .. } in changes {
        by_spelling.entry((scale.kind, &scale.namespace, &scale.name)).or_default().push(change);
    }
    let mut parts = BTreeMap::new();
    for ((kind, _, name), changes) in by_spelling {
        let (namespace, pods) = workloads.of(&changes[0].scale).map_err(|error| error.at(&changes[0].place))?;
        let part = parts.entry((kind, namespace.clone(), name)).or_insert_with(|| Part {
            peak: Scale { kind, namespace: Some(namespace), name: name.clone(), replicas: pods.len() as u32 },
            first: pods.iter().map(|pod| pod.key()).collect(),
            changes: Vec::new(),
        });
        part.peak.replicas = changes.iter().map(|change| change.scale.replicas).fold(part.peak.replicas, u32::max);
        part.changes.extend(changes);
        part.changes.sort_by_key(|change| change.at);
    }
    Ok(parts.into_values().collect())
}

/// Every workload is lowered at its peak, which gives each replica its pod and its claims.
pub(super) fn lower(changes: &[Change], objects: &Objects, prices: &PriceList, settings: &Settings) -> Result<Load> {
    let parts = parts(changes, &*expand(objects, &settings.what_if)?)?;
    let mut settings = settings.clone();
    settings.what_if.scale.extend(parts.iter().map(|part| part.peak.clone()));
    let at_peak = expand(objects, &settings.what_if)?;
    let workloads = WorkloadPods::new(&at_peak)?;
    let mut scenario = lower::lower(objects, prices, &settings)?;
    scenario.notices.retain(|notice| notice.code != "WhatIf");

    let by_key: HashMap<String, &Pod> = scenario.input.cluster.pods.iter().map(|pod| (pod.key(), pod)).collect();
    let (mut tasks, mut taken) = (Vec::new(), HashSet::new());
    for part in &parts {
        let mut keys: Vec<String> = workloads.of(&part.peak)?.1.iter().map(|pod| pod.key()).collect();
        // Shorter names have lower ordinals. The last replica is the first to go.
        let is_ranked_by_age = part.peak.kind != Kind::StatefulSet;
        let first: HashMap<&String, usize> = part.first.iter().zip(0..).filter(|_| is_ranked_by_age).collect();
        keys.sort_by_cached_key(|key| (first.get(key).copied().unwrap_or(usize::MAX), key.len(), key.clone()));
        let replicas: Vec<&Pod> = keys.iter().filter_map(|key| by_key.get(key).copied()).collect();
        play(part, &replicas, &mut tasks)?;
        taken.extend(keys);
    }
    scenario.input.cluster.pods.retain(|pod| !taken.contains(&pod.key()));
    Ok(Load::new(scenario, tasks))
}

/// Adds a task for each stretch of time in which a replica is wanted.
fn play(part: &Part, replicas: &[&Pod], tasks: &mut Vec<Task>) -> Result<()> {
    let counts = part.changes.iter().map(|change| (change.at, change.scale.replicas as usize));
    // Of changes at one time, the last holds.
    let counts: BTreeMap<Duration, usize> = [(Duration::ZERO, part.first.len())].into_iter().chain(counts).collect();
    let mut running: Vec<usize> = Vec::new();
    for (at, count) in counts {
        running.drain(count.min(running.len())..).for_each(|task| tasks[task].end = End::At(at));
        for &pod in replicas.iter().take(count).skip(running.len()) {
            running.push(tasks.len());
            let node = pod.node.clone().filter(|_| at.is_zero());
            tasks.push(Task::new(Pod { node, ..pod.clone() }, at, End::Never));
        }
        if tasks.len() > MOST_PODS {
            return Err(too_many_pods());
        }
    }
    Ok(())
}
