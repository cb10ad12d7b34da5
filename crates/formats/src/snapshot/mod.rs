//! A copy of the input with only what planning reads, to keep or to attach to a bug report.
//!
//! There is no list of fields to keep in step with the wire types. The input is lowered while the parser notes which
//! values it is asked for, and those are kept. Environment values, commands and images are never asked for.

mod anonymize;
mod decided;
mod pseudonyms;

use rayon::prelude::*;
use serde_json::{Map, Value, json};

pub use decided::Decided;

use crate::expand::{WhatIf, expand};
use crate::import::pools;
use crate::json::{self, Cursor, Fault, Reads};
use crate::kind::{Kind, OWN_API_VERSION};
use crate::lower::{Scenario, Settings, lower};
use crate::prices::PriceList;
use crate::time::Time;
use crate::wire::Text;
use crate::wire::capture::CaptureSpec;
use crate::wire::workload::{Autoscaler, Workload};
use crate::{Error, Notice, Object, Objects, Result};

/// A v1 List with one object on each line, and the warnings about the input.
pub fn capture(
    objects: &Objects,
    prices: &PriceList,
    settings: &Settings,
    anonymous: bool,
) -> Result<(String, Vec<Notice>)> {
    capture_with(objects, prices, settings, anonymous, Vec::new())
}

fn capture_with(
    objects: &Objects,
    prices: &PriceList,
    settings: &Settings,
    anonymous: bool,
    flags: Vec<Text>,
) -> Result<(String, Vec<Notice>)> {
    if !settings.what_if.without_zones.is_empty() {
        return Err(Error::new("a snapshot cannot hold --without-zone")
            .with_hint("give it to `plimsoll advise` with the snapshot"));
    }
    let objects = &*expand(objects, &settings.what_if)?;
    let of_pools = pools::all_kinds();
    let all: Vec<&Object> =
        Kind::ALL.iter().filter(|kind| !of_pools.contains(kind)).flat_map(|kind| objects.of(*kind)).collect();
    all.iter().for_each(|object| object.source.note_reads());
    let scenario = lower(objects, prices, &Settings { what_if: WhatIf::default(), ..settings.clone() })?;
    // What later what-if questions need. Old ReplicaSets are many, and their templates of no use.
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::ReplicationController, Kind::Job, Kind::CronJob] {
        objects.parse_all::<Workload>(kind)?;
    }
    objects.parse_all::<Autoscaler>(Kind::HorizontalPodAutoscaler)?;

    let lines: Vec<Result<String>> = all.par_iter().map(|object| Ok(reduced(object)?.to_string())).collect();
    let head = head(objects, &scenario, flags).into_iter().map(|object| Ok(object.to_string()));
    let mut lines: Vec<String> = head.chain(lines).collect::<Result<_>>()?;
    if anonymous {
        anonymize::rewrite(&mut lines).map_err(|error| Error::new(format!("cannot anonymize: {error}")))?;
    }
    let list = format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}\n]}}\n", lines.join(",\n"));
    Ok((list, objects.notices.clone()))
}

/// The record of the capture and, unless they can be inferred again, the pools as one constraint of our own kind.
fn head(objects: &Objects, scenario: &Scenario, flags: Vec<Text>) -> Vec<Value> {
    let Scenario { constraint_ref: reference, constraint_spec: spec, .. } = scenario;
    let mut record = CaptureSpec::new(Time(scenario.input.now), &objects.gaps);
    (record.supply, record.flags) = (objects.supply.clone(), flags);
    record.listed = objects.is_listed;
    if scenario.is_catalogue {
        record.catalogue_pools = spec.node_pools.iter().map(|pool| pool.name.clone()).collect();
    }
    let own = |kind: Kind, spec: Value| json!({"apiVersion": OWN_API_VERSION, "kind": kind.name(), "spec": spec});
    let mut head = vec![own(Kind::Capture, json!(record))];
    if pools::are_in(objects) || !objects.of(Kind::PriorityExpander).is_empty() {
        let mut constraint = own(Kind::ScalingConstraint, json!(spec));
        constraint["metadata"] = json!(reference);
        head.push(constraint);
    }
    head
}

fn reduced(object: &Object) -> Result<Value> {
    let mut cursor = Cursor::new(object.source.json(), object.span.start);
    let content = match object.source.reads() {
        Some(reads) => read_part(&mut cursor, reads).map_err(|fault| object.blame(fault.into_error()))?,
        None => json!({}),
    };
    let mut content = object.identified(content);
    if let Some(annotations) = content.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        // It repeats the whole manifest, and would come along if all annotations were read to match a selector.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    // That there is a uid tells an observed object from a manifest.
    if object.observed && content["metadata"].is_object() && content["metadata"]["uid"].is_null() {
        content["metadata"]["uid"] = "observed".into();
    }
    Ok(content)
}

/// Consumes a value, and keeps those of its members, at any depth, that have been read.
fn read_part(cursor: &mut Cursor<'_>, reads: &Reads) -> Result<Value, Fault> {
    match cursor.peek() {
        Some(b'{') => {
            let mut members = Map::new();
            cursor.members(|cursor, key| {
                cursor.peek();
                if !reads.contains(cursor.offset()) {
                    return cursor.skip();
                }
                members.insert(key.into(), read_part(cursor, reads)?);
                Ok(())
            })?;
            Ok(members.into())
        }
        Some(b'[') => {
            let mut elements = Vec::new();
            cursor.elements(|cursor| read_part(cursor, reads).map(|element| elements.push(element)))?;
            Ok(elements.into())
        }
        _ => json::value(cursor),
    }
}
