//! The cluster as it would be: manifests turned into pods, and what-if questions applied.
//!
//! This works on objects, before lowering, so a pod that is made here goes through the same code as any other.

mod outage;
mod template;
mod what_if;
mod workloads;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::kind::Kind;
use plimsoll_api::wire::Text;
use plimsoll_api::{Error, Result};
use plimsoll_objects::read::Source;
use plimsoll_objects::{Object, Objects};
use serde_json::Value;

pub use what_if::{Scale, WhatIf};
pub use workloads::WorkloadPods;

/// Twice the pods that Kubernetes supports in one cluster.
pub const MAX_PODS: usize = 300_000;
const MAX_TEXT: usize = 256 << 20;
/// Copies of a pod share their text, but each is parsed.
const MAX_COPIED_TEXT: usize = 4 << 30;

/// Borrows the objects if there is nothing to do.
pub fn expand<'a>(objects: &'a Objects, what_if: &WhatIf) -> Result<Cow<'a, Objects>> {
    let mut objects = Cow::Borrowed(objects);
    for step in [workloads::edits, outage::edits] {
        let edits = step(&objects, what_if)?;
        if !edits.is_empty() {
            edits.apply(objects.to_mut());
        }
    }
    Ok(objects)
}

/// Changes to the objects.
#[derive(Debug, Default)]
struct Edits {
    /// By namespace and name.
    removed: BTreeMap<Kind, BTreeSet<(Text, Text)>>,
    added: Vec<Object>,
    text_size: usize,
    copied_size: usize,
    claims: usize,
    notices: Vec<plimsoll_api::Notice>,
}

impl Edits {
    fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty() && self.notices.is_empty()
    }

    fn remove(&mut self, object: &Object) {
        self.removed.entry(object.kind).or_default().insert((object.namespace.clone(), object.name.clone()));
    }

    /// A new object, not yet added. It has the namespace of `origin`, whose file errors will name.
    fn make(&mut self, kind: Kind, name: &str, content: &Value, origin: &Object) -> Result<Object> {
        let json = content.to_string();
        self.text_size += json.len();
        check_size(self.text_size, MAX_TEXT, origin)?;
        Ok(Object {
            kind,
            api_version: kind.api_version().into(),
            namespace: origin.namespace.clone(),
            name: name.into(),
            observed: content.pointer("/metadata/uid").is_some(),
            span: 0..json.len(),
            source: Source::made_from(origin, json).into(),
        })
    }

    /// Puts an edited copy in the place of an object.
    fn change(&mut self, object: &Object, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let mut content = object.to_value()?;
        edit(&mut content);
        let changed = self.make(object.kind, &object.name, &content, object)?;
        self.remove(object);
        self.added.push(changed);
        Ok(())
    }

    fn apply(self, objects: &mut Objects) {
        let is_removed = |object: &Object| {
            self.removed
                .get(&object.kind)
                .is_some_and(|names| names.contains(&(object.namespace.clone(), object.name.clone())))
        };
        objects.edit(is_removed, self.added);
        objects.notices.extend(self.notices);
    }
}

fn check_size(bytes: usize, most: usize, origin: &Object) -> Result<()> {
    let too_large = || origin.blame(Error::new(format!("expands to more than {} MiB, which is the limit", most >> 20)));
    if bytes > most { Err(too_large()) } else { Ok(()) }
}

/// Takes a member out of the object at `pointer`, if both are there.
fn take(content: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    content.pointer_mut(pointer)?.as_object_mut()?.remove(key)
}

/// Turns a pod into the one that its controller would create in its place.
fn unbind(pod: &mut Value) {
    for (pointer, key) in [("", "status"), ("/spec", "nodeName"), ("/metadata", "creationTimestamp")] {
        take(pod, pointer, key);
    }
}
