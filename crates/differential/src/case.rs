//! A cluster to compare on, and a disagreement about it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use plimsoll_engine::refusal::Refusal;
use plimsoll_testbed::Result;
use serde_json::{Value, json};

use crate::ours::Verdicts;

/// A pod's `namespace/name`, and a node's name.
pub type Pair = (String, String);

/// Manifests in the order of creation, the scheduler's configuration among them. Saved, it is input for `advise -f`.
#[derive(Debug, Clone)]
pub struct Case(pub Vec<Value>);

impl Case {
    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn to_list(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "List", "items": self.0})
    }

    pub fn save(&self, path: &Path) -> Result<PathBuf> {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, format!("{:#}\n", self.to_list()))?;
        Ok(path.into())
    }

    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let mut list: Value = serde_json::from_slice(&fs::read(path)?)?;
            Ok(Self(serde_json::from_value(list.get_mut("items").ok_or("not a List")?.take())?))
        };
        read().map_err(|error| format!("{}: {error}", path.display()).into())
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn key(object: &Value) -> String {
    format!("{}/{}", object["metadata"]["namespace"].as_str().unwrap_or_default(), name(object))
}

#[derive(Debug, Clone)]
pub struct Mismatch {
    pub pair: Pair,
    /// The scheduler said the opposite.
    pub ours: std::result::Result<(), Refusal>,
    /// What Plimsoll had read.
    pub source: &'static str,
}

impl Mismatch {
    pub fn between(ours: &Verdicts, feasible: &BTreeSet<Pair>, source: &'static str) -> Vec<Self> {
        let unjudged =
            feasible.iter().filter(|pair| !ours.contains_key(pair)).map(|pair| (pair, &Err(Refusal::NotReady)));
        let differing =
            ours.iter().filter(|(pair, verdict)| verdict.is_ok() != feasible.contains(pair)).chain(unjudged);
        differing.map(|(pair, verdict)| Self { pair: pair.clone(), ours: verdict.clone(), source }).collect()
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { pair: (pod, node), source, .. } = self;
        match &self.ours {
            Ok(()) => write!(f, "the scheduler refuses {pod} on {node}, but from the {source} we accept it"),
            Err(why) => write!(f, "the scheduler accepts {pod} on {node}, but from the {source} we find {why:?}"),
        }
    }
}
