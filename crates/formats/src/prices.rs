//! Price lists, and estimates for what they leave out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use plimsoll_engine::model::{CPU, MEMORY, Money, Resources, is_gpu};
use serde::{Deserialize, Deserializer, Serialize};

use crate::json::Mode;
use crate::quantity::Quantity;
use crate::read::Source;
use crate::wire::Text;
use crate::wire::constraint::CapacityType;
use crate::wire::meta::ResourceList;
use crate::{Error, Result};

const GIB: f64 = (1u64 << 30) as f64;
/// Keeps the cost of thousands of nodes within the engine's integers.
const MAX_HOURLY: f64 = 1e6;

/// One entry of a price list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub instance_type: Text,
    pub region: Text,
    pub hourly_price: f64,
    #[serde(default, rename = "VCPU")]
    pub vcpu: f64,
    /// Bytes, or GiB if under 1,048,576.
    #[serde(default)]
    pub memory: f64,
    #[serde(default, rename = "GPU")]
    pub gpu: f64,
    #[serde(default, rename = "GPUMemory")]
    pub gpu_memory: f64,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub os: Text,
    #[serde(default, deserialize_with = "any_capacity_word", skip_serializing_if = "Option::is_none")]
    pub capacity_type: Option<CapacityType>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub availability_zone: Text,
}

fn any_capacity_word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<CapacityType>, D::Error> {
    let word = Text::deserialize(deserializer)?;
    let unknown = || serde::de::Error::unknown_variant(&word, &["on-demand", "spot", "reserved"]);
    if word.is_empty() { Ok(None) } else { CapacityType::from_word(&word).map(Some).ok_or_else(unknown) }
}

impl Row {
    /// Absent unless the row gives both CPU and memory.
    pub fn capacity(&self) -> Option<ResourceList> {
        let bytes = if self.memory < 1_048_576.0 { self.memory * GIB } else { self.memory };
        let amounts = [
            (CPU, Quantity::from_millis((self.vcpu * 1000.0).round() as u64)),
            (MEMORY, Quantity::from_whole(bytes as u64)),
            ("nvidia.com/gpu", Quantity::from_whole(self.gpu as u64)),
        ];
        let is_known = self.vcpu > 0.0 && self.memory > 0.0;
        is_known.then(|| amounts.into_iter().filter(|(_, amount)| !amount.is_zero()).collect())
    }

    fn is_for_os(&self, os: &str) -> bool {
        os.eq_ignore_ascii_case(if self.os.is_empty() { "linux" } else { &self.os })
    }

    fn sells_the_same_as(&self, other: &Self) -> bool {
        (&self.region, &self.availability_zone) == (&other.region, &other.availability_zone)
            && self.capacity_type.unwrap_or_default() == other.capacity_type.unwrap_or_default()
            && self.is_for_os(if other.os.is_empty() { "linux" } else { &other.os })
    }
}

/// What a price is asked for. An empty region or zone is one that is not known.
#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    pub instance_type: &'a str,
    pub region: &'a str,
    pub zone: &'a str,
    pub capacity_type: CapacityType,
    pub os: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quote {
    Listed(Money),
    /// Nothing is listed for that capacity type, and this is the on-demand price.
    OnDemandInstead(Money),
    /// Listed zone by zone, and not for this one.
    NotSoldInZone,
    Missing,
}

#[derive(Debug, Clone, Default)]
pub struct PriceList {
    by_type: BTreeMap<Text, Vec<Row>>,
    /// For what the list leaves out.
    pub rates: Rates,
}

impl PriceList {
    /// Adds the rows of a price file.
    pub fn read(&mut self, source: &Source) -> Result<()> {
        let hint = "a price list is a JSON array of {instanceType, region, hourlyPrice}";
        let hinted = |error: Error| if error.hint().is_some() { error } else { error.with_hint(hint) };
        let rows: Vec<Row> = source.parse::<Vec<Row>>(Mode { any_case: true }).map_err(hinted)?.concat();
        if rows.is_empty() {
            return Err(Error::new("no prices").at(source.name()).with_hint(hint));
        }
        rows.into_iter().try_for_each(|row| self.add(row)).map_err(|error| error.at(source.name()))
    }

    /// A row may repeat an earlier one, but not contradict it.
    pub fn add(&mut self, row: Row) -> Result<()> {
        let complain = |what: String| Error::new(what).at(format_args!("{} in {}", row.instance_type, row.region));
        if !(0.0..=MAX_HOURLY).contains(&row.hourly_price) {
            return Err(complain(format!("hourlyPrice {} is not between 0 and {MAX_HOURLY}", row.hourly_price)));
        }
        for (field, size, most) in [("VCPU", row.vcpu, 1e9), ("memory", row.memory, 1e18), ("GPU", row.gpu, 1e9)] {
            if !(0.0..=most).contains(&size) {
                return Err(complain(format!("{field} {size} is not between 0 and {most:e}")));
            }
        }
        let rows = self.by_type.entry(row.instance_type.clone()).or_default();
        match rows.iter().find(|earlier| earlier.sells_the_same_as(&row)) {
            Some(earlier) if earlier.hourly_price != row.hourly_price => {
                let error = complain(format!("priced at both {} and {}", earlier.hourly_price, row.hourly_price));
                return Err(error.with_hint("keep one, or tell them apart by os, capacityType or availabilityZone"));
            }
            Some(earlier) if earlier.capacity() == row.capacity() => {}
            _ => rows.push(row),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.by_type.is_empty()
    }

    /// By instance type.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.by_type.values().flatten()
    }

    pub fn rows_of(&self, instance_type: &str) -> &[Row] {
        self.by_type.get(instance_type).map_or(&[], Vec::as_slice)
    }

    /// The regions in which a type has a price.
    pub fn regions_of(&self, instance_type: &str) -> BTreeSet<&str> {
        self.rows_of(instance_type).iter().map(|row| &*row.region).collect()
    }

    /// The size of a type. Should rows differ, the smallest.
    pub fn capacity_of(&self, instance_type: &str) -> Option<ResourceList> {
        self.rows_of(instance_type).iter().filter_map(Row::capacity).min()
    }

    pub fn quote(&self, query: Query<'_>) -> Quote {
        let any_region = query.region.is_empty() && self.regions_of(query.instance_type).len() == 1;
        let rows = self.rows_of(query.instance_type).iter().filter(|row| {
            (any_region || row.region.eq_ignore_ascii_case(query.region))
                && row.is_for_os(query.os)
                && row.capacity_type.unwrap_or_default() == query.capacity_type
        });
        let in_zone = |zone: &str| rows.clone().find(|row| row.availability_zone == zone);
        let dearest = rows.clone().max_by(|a, b| a.hourly_price.total_cmp(&b.hourly_price));
        match in_zone(query.zone).or_else(|| in_zone("")).or(dearest.filter(|_| query.zone.is_empty())) {
            Some(row) => Quote::Listed(Money::from_units(row.hourly_price)),
            None if dearest.is_some() => Quote::NotSoldInZone,
            None if query.capacity_type == CapacityType::OnDemand => Quote::Missing,
            None => match self.quote(Query { capacity_type: CapacityType::OnDemand, ..query }) {
                Quote::Listed(price) => Quote::OnDemandInstead(price),
                other => other,
            },
        }
    }
}

/// Hourly rates from which a node's price is estimated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rates {
    pub core: f64,
    pub gibibyte: f64,
    pub gpu: f64,
}

/// In US dollars, near the large clouds' on-demand prices for general-purpose machines and mid-range GPUs.
impl Default for Rates {
    fn default() -> Self {
        Self { core: 0.033, gibibyte: 0.0045, gpu: 1.0 }
    }
}

impl Rates {
    /// Never zero, or an unpriced node would look free.
    pub fn estimate(&self, capacity: &Resources) -> Money {
        let gpus: f64 = capacity.iter().filter(|(name, _)| is_gpu(name)).map(|(_, amount)| amount as f64).sum();
        let (cores, gibibytes) = (capacity.get(CPU) as f64 / 1000.0, capacity.get(MEMORY) as f64 / GIB);
        Money::from_units((cores * self.core + gibibytes * self.gibibyte + gpus * self.gpu).clamp(0.001, MAX_HOURLY))
    }

    /// Reads `core=0.03,gib=0.004,gpu=1`. What is left out stays as it is.
    pub fn updated(mut self, text: &str) -> Result<Self, String> {
        for part in text.split(',') {
            let (name, number) = part.split_once('=').unwrap_or((part, ""));
            let field = match &*name.trim().to_lowercase() {
                "core" | "cpu" => &mut self.core,
                "gib" | "memory" => &mut self.gibibyte,
                "gpu" => &mut self.gpu,
                _ => return Err(format!("`{name}` is none of core, gib and gpu; write as in `core=6,gib=1,gpu=20`")),
            };
            let number = number.trim().parse().ok().filter(|number| (0.0..=MAX_HOURLY).contains(number));
            *field = number.ok_or_else(|| format!("`{part}` needs a number from 0 to {MAX_HOURLY}"))?;
        }
        Ok(self)
    }
}

impl FromStr for Rates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::default().updated(text)
    }
}

impl fmt::Display for Rates {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "core={},gib={},gpu={}", self.core, self.gibibyte, self.gpu)
    }
}
