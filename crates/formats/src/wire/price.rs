//! An entry of a price file.

use plimsoll_engine::model::{CPU, MEMORY};
use serde::{Deserialize, Deserializer, Serialize};

use super::Text;
use super::constraint::CapacityType;
use super::meta::ResourceList;
use crate::machine::{self, GIB, MIB};
use crate::quantity::Quantity;
use crate::{Error, Result};

/// Keeps the cost of thousands of nodes within the engine's integers.
pub const MAX_HOURLY: f64 = 1e6;
const MAX_BYTES: u64 = 10u64.pow(18);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub instance_type: Text,
    /// Empty for a price that holds in any region.
    pub region: Text,
    pub hourly_price: f64,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub os: Text,
    #[serde(default, deserialize_with = "any_capacity_word", skip_serializing_if = "is_on_demand")]
    pub capacity_type: CapacityType,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub availability_zone: Text,
    /// Zones of the region that do not offer the type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_sold_in: Vec<Text>,
    /// How many nodes are prepaid at this reserved price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    #[serde(rename = "VCPU", skip_serializing_if = "Option::is_none")]
    pub vcpu: Option<u32>,
    #[serde(default, deserialize_with = "bytes", skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    #[serde(default, rename = "GPU", deserialize_with = "whole_gpus", skip_serializing_if = "Option::is_none")]
    pub gpu: Option<u32>,
    #[serde(default, rename = "GPUMemory", deserialize_with = "bytes", skip_serializing_if = "Option::is_none")]
    pub gpu_memory: Option<u64>,
    #[serde(rename = "GPUVendor", skip_serializing_if = "Option::is_none")]
    pub gpu_vendor: Option<Text>,
    #[serde(rename = "GPUModel", skip_serializing_if = "Option::is_none")]
    pub gpu_model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_pods: Option<u32>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub currency: Text,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub source: Text,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub date: Text,
}

fn is_on_demand(capacity_type: &CapacityType) -> bool {
    *capacity_type == CapacityType::OnDemand
}

fn any_capacity_word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CapacityType, D::Error> {
    let word = Text::deserialize(deserializer)?;
    let unknown = || serde::de::Error::unknown_variant(&word, &["on-demand", "spot", "reserved"]);
    if word.is_empty() { Ok(CapacityType::OnDemand) } else { CapacityType::from_word(&word).ok_or_else(unknown) }
}

fn up_to<'de, D: Deserializer<'de>>(most: f64, deserializer: D) -> Result<f64, D::Error> {
    let number = f64::deserialize(deserializer)?;
    let outside = || serde::de::Error::custom(format!("{number} is not between 0 and {most:e}"));
    (0.0..=most).contains(&number).then_some(number).ok_or_else(outside)
}

/// Older files give GiB.
fn bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let amount = up_to(MAX_BYTES as f64, deserializer)?;
    Ok(Some(if amount < MIB as f64 { amount * GIB as f64 } else { amount } as u64))
}

/// A share of a GPU is not one that a pod can ask for.
fn whole_gpus<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    Ok(Some(up_to(1e6, deserializer)? as u32))
}

/// Declares [`Specs`] with the fields that it shares with [`Row`], and the code that goes over all of them.
macro_rules! specs {
    ($($field:ident: $type:ty),*) => {
        /// What an instance type is, wherever and however it is sold.
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct Specs { $(pub $field: Option<$type>),* }

        impl Specs {
            /// Takes from `other` what is not known.
            pub fn fill_from(&mut self, other: &Self) {
                $(if self.$field.is_none() { self.$field.clone_from(&other.$field) })*
            }
        }

        impl Row {
            pub fn specs(&self) -> Specs {
                let mut specs = Specs::default();
                $(specs.$field.clone_from(&self.$field);)*
                // Gardener's files write zero for a size that they do not know.
                Specs { vcpu: specs.vcpu.filter(|cpus| *cpus > 0), memory: specs.memory.filter(|bytes| *bytes > 0), ..specs }
            }

            pub fn set_specs(&mut self, specs: Specs) {
                $(self.$field = specs.$field;)*
            }
        }
    };
}

specs!(vcpu: u32, memory: u64, gpu: u32, gpu_memory: u64, gpu_vendor: Text, gpu_model: Text, architecture: Text, max_pods: u32);

impl Specs {
    /// What a provider's name for a type says about it.
    pub fn from_name(instance_type: &str) -> Self {
        let (size, gpu) = (machine::size(instance_type), machine::gpu(instance_type));
        Self {
            vcpu: size.map(|size| size.cpus),
            memory: size.map(|size| size.memory),
            gpu: size.map(|size| size.gpus),
            gpu_vendor: gpu.map(|(vendor, _)| vendor.into()),
            gpu_model: gpu.map(|(_, model)| model.into()),
            architecture: machine::architecture(instance_type).map(Text::from),
            ..Self::default()
        }
    }

    /// Absent unless both CPU and memory are known.
    pub fn size(&self) -> Option<machine::Size> {
        Some(machine::Size { cpus: self.vcpu?, memory: self.memory?, gpus: self.gpu.unwrap_or(0) })
    }

    /// What pods call its GPUs.
    pub fn gpu_resource(&self) -> &'static str {
        match self.gpu_vendor.as_deref() {
            Some("amd") => "amd.com/gpu",
            Some("habana") => "habana.ai/gaudi",
            _ => "nvidia.com/gpu",
        }
    }

    /// As advertised.
    pub fn capacity(&self) -> Option<ResourceList> {
        let size = self.size()?;
        let amounts = [(CPU, size.cpus.into()), (MEMORY, size.memory), (self.gpu_resource(), size.gpus.into())];
        let present = amounts.into_iter().filter(|(_, amount)| *amount > 0);
        Some(present.map(|(resource, amount)| (resource, Quantity::from_whole(amount))).collect())
    }
}

impl Row {
    /// In lower case.
    pub fn os(&self) -> Text {
        if self.os.is_empty() { Text::const_new("linux") } else { self.os.to_lowercase() }
    }

    pub fn check(&self) -> Result<()> {
        let complaint = if self.instance_type.is_empty() {
            return Err(Error::new("instanceType is empty"));
        } else if !(0.0..=MAX_HOURLY).contains(&self.hourly_price) {
            format!("hourlyPrice {} is not between 0 and {MAX_HOURLY}", self.hourly_price)
        } else if self.memory.max(self.gpu_memory) > Some(MAX_BYTES) || self.vcpu.max(self.gpu) > Some(1_000_000) {
            "its size is beyond that of any machine".into()
        } else if self.count.is_some() && self.capacity_type != CapacityType::Reserved {
            "only a reserved price can have a count".into()
        } else {
            return Ok(());
        };
        Err(Error::new(complaint).at(&self.instance_type))
    }
}
