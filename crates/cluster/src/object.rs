//! An object as the server sent it.

use std::borrow::Cow;
use std::sync::OnceLock;

use kube::core::{DynamicResourceScope, ObjectMeta};
use plimsoll_api::wire::Text;
use plimsoll_objects::json::{self, Mode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{Error, Resource, Result};

/// Reads only the fields that `T` has, as leniently as from a file.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    json::parse(text, 0..text.len(), Mode::default()).map_err(|fault| Error::invalid(fault.into_error()))
}

/// What tells an object, and a version of it, from any other.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub resource_version: Text,
    pub deletion_timestamp: Option<Text>,
}

/// What kube's watcher hands on. It is text, since a tree of values takes ten times the memory and time.
#[derive(Debug, Clone)]
pub struct RawObject {
    json: Box<RawValue>,
    /// Read on demand: the watcher does not ask for those of a list's items.
    meta: OnceLock<ObjectMeta>,
}

impl RawObject {
    pub fn json(&self) -> &str {
        self.json.get()
    }

    /// Its namespace and name.
    pub(crate) fn key(&self) -> (Text, Text) {
        let ObjectMeta { namespace, name, .. } = kube::Resource::meta(self);
        (namespace.as_deref().unwrap_or_default().into(), name.as_deref().unwrap_or_default().into())
    }

    /// Empty if it cannot be read, which the watcher reports.
    fn read_meta(&self) -> ObjectMeta {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Head {
            metadata: Metadata,
        }
        let Head { metadata } = parse(self.json()).unwrap_or_default();
        let [name, namespace, resource_version] =
            [metadata.name, metadata.namespace, metadata.resource_version].map(|text| Some(text.into()));
        ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { json: Box::deserialize(deserializer)?, meta: OnceLock::new() })
    }
}

impl kube::Resource for RawObject {
    type DynamicType = Resource;
    type Scope = DynamicResourceScope;

    /// No request depends on it.
    fn kind(_: &Resource) -> Cow<'_, str> {
        Cow::default()
    }

    fn group(resource: &Resource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.group)
    }

    fn version(resource: &Resource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.version)
    }

    fn plural(resource: &Resource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        self.meta.get_or_init(|| self.read_meta())
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.meta.get_mut().expect("it has just been read")
    }
}
