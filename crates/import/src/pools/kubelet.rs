//! The kubelet settings that decide how much of a node pods can have.

use std::collections::BTreeMap;

use plimsoll_api::quantity::Quantity;
use plimsoll_api::wire::meta::ResourceList;
use plimsoll_api::wire::{StringMap, Text};
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::{EPHEMERAL_STORAGE, MEMORY};
use serde::Deserialize;

/// What is left out stays as the distribution has it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Kubelet {
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    pub kube_reserved: ResourceList,
    pub system_reserved: ResourceList,
    /// Quantities or percentages, by signal.
    pub eviction_hard: StringMap,
}

impl Kubelet {
    /// Reads the kubelet's command-line flags, by name without the dashes.
    pub fn from_flags(flags: &StringMap) -> Result<Self> {
        let pairs = |flag: &str, mark: char| -> BTreeMap<Text, Text> {
            let list = flags.get(flag).map_or("", |list| list).split(',');
            list.filter_map(|pair| pair.split_once(mark))
                .map(|(key, value)| (key.trim().into(), value.trim().into()))
                .collect()
        };
        let resources = |flag: &str| -> Result<ResourceList> {
            let pairs = pairs(flag, '=');
            let parsed = pairs.iter().map(|(resource, amount)| Ok((&**resource, amount.parse()?)));
            parsed.collect::<Result<_, String>>().map_err(|cause| Error::new(cause).at(flag))
        };
        let number = |flag: &str| {
            let parse =
                |text: &Text| text.parse().map_err(|_| Error::new(format!("`{text}` is not a whole number")).at(flag));
            flags.get(flag).map(parse).transpose()
        };
        Ok(Self {
            max_pods: number("max-pods")?,
            pods_per_core: number("pods-per-core")?,
            kube_reserved: resources("kube-reserved")?,
            system_reserved: resources("system-reserved")?,
            eviction_hard: pairs("eviction-hard", '<'),
        })
    }

    /// These settings, and for the rest those of `general`.
    pub fn over(mut self, general: &Self) -> Self {
        self.max_pods = self.max_pods.or(general.max_pods);
        self.pods_per_core = self.pods_per_core.or(general.pods_per_core);
        self.kube_reserved.fill_from(&general.kube_reserved);
        self.system_reserved.fill_from(&general.system_reserved);
        self.eviction_hard = general.eviction_hard.clone().into_iter().chain(self.eviction_hard).collect();
        self
    }

    /// Writes the stated reservations over the usual ones. Gardener spells one resource its own way.
    pub fn reserve(stated: &ResourceList, usual: &mut ResourceList) {
        for (resource, amount) in stated.iter() {
            usual.set(if resource == "ephemeralStorage" { EPHEMERAL_STORAGE } else { resource }, amount);
        }
    }

    /// Writes the stated eviction thresholds over the usual ones.
    pub fn set_thresholds(&self, capacity: &ResourceList, thresholds: &mut ResourceList) -> Result<()> {
        for (signal, value) in &self.eviction_hard {
            let resource = match &**signal {
                "memory.available" | "memoryAvailable" => MEMORY,
                "nodefs.available" | "nodeFSAvailable" => EPHEMERAL_STORAGE,
                _ => continue,
            };
            let whole = capacity.get(resource).unwrap_or_default().whole() as f64;
            let amount = match value.strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok()) {
                // The kubelet takes 100% to mean that there is no threshold.
                Some(percent) => Quantity::from_whole((whole * (percent % 100.0) / 100.0).ceil() as u64),
                None => {
                    value.parse().map_err(|cause: String| Error::new(cause).at(format!("evictionHard.{signal}")))?
                }
            };
            thresholds.set(resource, amount);
        }
        Ok(())
    }
}
