//! Azure: the Retail Prices API, and the sizes that `az vm list-sizes` and `az vm list-skus` print.

use plimsoll_api::Result;
use plimsoll_api::quantity::{GIB, MIB};
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::CapacityType;
use plimsoll_api::wire::price::Row;
use plimsoll_objects::read::Source;
use serde::Deserialize;

use super::discounts::rounded;
use super::{ANY_CASE, Collector, HOURS_A_YEAR, day};
use crate::machine::{self, Specs};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    items: Vec<Item>,
    #[serde(default)]
    next_page_link: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    arm_sku_name: Text,
    arm_region_name: Text,
    retail_price: f64,
    currency_code: Text,
    service_name: Text,
    product_name: Text,
    meter_name: Text,
    sku_name: Text,
    r#type: Text,
    unit_of_measure: Text,
    reservation_term: Text,
    effective_start_date: Text,
    effective_end_date: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSize {
    name: Text,
    number_of_cores: Option<u32>,
    memory_in_m_b: Option<u32>,
    resource_type: Text,
    capabilities: Vec<Capability>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capability {
    name: Text,
    value: Text,
}

/// Gives the address of the page after the last.
pub(super) fn read_pages(collector: &mut Collector, source: &Source) -> Result<Option<String>> {
    let mut next = String::new();
    for page in source.parse::<Page>(ANY_CASE)? {
        page.items.into_iter().for_each(|item| add_item(collector, item));
        next = page.next_page_link;
    }
    collector.lacking.extend(collector.quoted.is_empty().then_some("Azure's list has no virtual machine for sale"));
    Ok(Some(next).filter(|next| !next.is_empty()))
}

pub(super) fn read_items(collector: &mut Collector, source: &Source) -> Result<()> {
    source.parse::<Vec<Item>>(ANY_CASE)?.into_iter().flatten().for_each(|item| add_item(collector, item));
    Ok(())
}

impl Item {
    /// How it is bought and for how many hours the price is, or why this is not the price of an ordinary node.
    fn terms(&self, years: u8) -> Result<(CapacityType, f64), &'static str> {
        let is_marked = |mark: &str| self.meter_name.ends_with(mark) || self.sku_name.ends_with(mark);
        let product = self.product_name.replace(' ', "");
        let is_machine = self.service_name == "Virtual Machines"
            && !["CloudServices", "DedicatedHost"].iter().any(|other| product.contains(other))
            && !self.arm_sku_name.is_empty()
            && self.unit_of_measure == "1 Hour";
        match &*self.r#type {
            _ if !is_machine => Err("that are not virtual machines"),
            _ if is_marked("Low Priority") => Err("of low priority, which only Batch sells"),
            "Consumption" if is_marked("Spot") => Ok((CapacityType::Spot, 1.0)),
            "Consumption" => Ok((CapacityType::OnDemand, 1.0)),
            // Whatever the unit says, a reservation's price is that of its whole term.
            "Reservation" if self.reservation_term.starts_with(&format!("{years} Year")) => {
                Ok((CapacityType::Reserved, f64::from(years) * HOURS_A_YEAR))
            }
            "Reservation" => Err("reservations of another term"),
            _ => Err("for Dev/Test subscriptions"),
        }
    }
}

fn add_item(collector: &mut Collector, item: Item) {
    let (capacity_type, hours) = match item.terms(collector.settings.commitment.years()) {
        Ok(terms) => terms,
        Err(reason) => return collector.leave_out(reason),
    };
    let is_windows = item.product_name.split(' ').any(|word| word == "Windows" || word == "Win");
    let row = Row {
        instance_type: item.arm_sku_name,
        region: item.arm_region_name,
        hourly_price: rounded(item.retail_price / hours),
        os: if is_windows { "Windows" } else { "Linux" }.into(),
        capacity_type,
        currency: item.currency_code,
        source: "Azure Retail Prices".into(),
        date: day(&item.effective_start_date),
        ..Row::default()
    };
    collector.quote((item.effective_end_date.is_empty().into(), item.effective_start_date), row);
}

pub(super) fn read_sizes(collector: &mut Collector, source: &Source) -> Result<()> {
    collector.lacking.insert("Azure's list of sizes has no prices; add Retail Prices");
    let sizes = source.parse::<Vec<MachineSize>>(ANY_CASE)?.into_iter().flatten();
    for size in sizes.filter(|size| size.resource_type.is_empty() || size.resource_type == "virtualMachines") {
        let value = |name: &str| size.capabilities.iter().find(|known| known.name == name).map(|known| &known.value);
        let whole = |name: &str| value(name).and_then(|value| value.parse().ok());
        let memory = value("MemoryGB").and_then(|value| value.parse::<f64>().ok()).map(|gib| (gib * GIB as f64) as u64);
        let specs = Specs {
            vcpu: whole("vCPUsAvailable").or(whole("vCPUs")).or(size.number_of_cores),
            memory: memory.or(size.memory_in_m_b.map(|mebibytes| u64::from(mebibytes) * MIB)),
            gpu: whole("GPUs"),
            architecture: value("CpuArchitectureType")
                .and_then(|word| machine::architecture_called(word))
                .map(Text::from),
            ..Specs::default()
        };
        collector.describe(size.name.clone(), &specs);
    }
    Ok(())
}
