//! A table of prices, as a spreadsheet saves it.

use std::collections::BTreeSet;

use plimsoll_api::text::{excerpt, some_of};
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::CapacityType;
use plimsoll_api::wire::price::Row;
use plimsoll_api::{Error, Notice, Result};
use plimsoll_objects::read::number::{self, Numeral};
use plimsoll_objects::read::sheet::{Record, Sheet, is_blank};

use super::Collector;
use super::discounts::rounded;
use super::units::{self, PriceUnit, bytes_in, period, words};
use crate::machine::{self, Specs};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    InstanceType,
    Region,
    Zone,
    Zones,
    /// With the capacity type that its heading names.
    Price(Option<CapacityType>),
    PriceUnit,
    CapacityType,
    Os,
    Currency,
    Count,
    Date,
    Source,
    Cpus,
    Memory,
    Gpus,
    GpuMemory,
    GpuVendor,
    GpuModel,
    Architecture,
    MaxPods,
}

/// Each column's headings, in lower case, with no spaces, signs or units. Earlier ones are preferred.
const HEADINGS: &[(Column, &[&str])] = &[
    (
        Column::InstanceType,
        &[
            "instancetype",
            "apiname",
            "machinetype",
            "vmsize",
            "armskuname",
            "instance",
            "flavor",
            "sku",
            "type",
            "size",
            "name",
        ],
    ),
    (Column::Region, &["region", "regioncode", "location"]),
    (Column::Zone, &["availabilityzone", "zone", "az"]),
    (Column::Zones, &["zones", "availabilityzones"]),
    (Column::CapacityType, &["capacitytype", "lifecycle", "purchaseoption"]),
    (Column::Os, &["os", "operatingsystem"]),
    (Column::Currency, &["currency", "currencycode"]),
    (Column::Count, &["count", "prepaid", "prepaidnodes"]),
    (Column::Date, &["date"]),
    (Column::Source, &["source"]),
    (Column::Cpus, &["vcpu", "vcpus", "cpu", "cpus", "cores"]),
    (Column::Memory, &["memory", "ram", "mem", "instancememory"]),
    (Column::Gpus, &["gpu", "gpus", "gpucount"]),
    (Column::GpuMemory, &["gpumemory"]),
    (Column::GpuVendor, &["gpuvendor", "gpumanufacturer"]),
    (Column::GpuModel, &["gpumodel", "gpuname"]),
    (Column::Architecture, &["architecture", "arch"]),
    (Column::MaxPods, &["maxpods", "pods"]),
];

/// The headings, with no spaces or signs, of a column that says what the prices are for.
const PRICE_UNITS: [&str; 14] = [
    "unit",
    "units",
    "per",
    "period",
    "uom",
    "unitofmeasure",
    "timeunit",
    "priceunit",
    "pricingunit",
    "priceper",
    "priceperiod",
    "billingunit",
    "billingperiod",
    "billedper",
];

/// A column of the table that is read.
#[derive(Debug)]
struct Heading {
    column: Column,
    position: usize,
    /// Lower is better, among headings of one column.
    rank: usize,
    text: String,
    /// Bytes for memory, hours for a price.
    unit: Option<f64>,
    currency: Option<&'static str>,
}

impl Heading {
    fn parse(position: usize, text: &str) -> Option<Self> {
        let mut words = words(text);
        if PRICE_UNITS.contains(&&*words.concat()) {
            let column = Column::PriceUnit;
            return Some(Self { column, position, rank: 0, text: text.into(), unit: None, currency: None });
        }
        let currency = words.iter().find_map(|word| number::currency(word));
        let (hours, bytes) = (words.iter().find_map(|word| period(word)), words.iter().find_map(|word| bytes_in(word)));
        let is_money = currency.is_some() || words.iter().any(|word| matches!(&**word, "price" | "cost" | "rate"));
        let plain = ["price", "cost", "rate", "per", "linux", "list", "unit", "in"];
        words.retain(|word| {
            number::currency(word).or(period(word).or(bytes_in(word)).map(|_| "")).is_none()
                && !plain.contains(&&**word)
        });
        let name = words.concat();
        let (column, rank, unit) = match CapacityType::from_word(&name) {
            // Of several prices, the hourly one, else the one for the shortest time.
            capacity_type if capacity_type.is_some() || (name.is_empty() && (is_money || hours.is_some())) => (
                Column::Price(capacity_type),
                hours.map_or(1, |hours| if hours == 1.0 { 0 } else { 2 + (hours * 3600.0) as usize }),
                hours,
            ),
            _ if is_money => return None,
            _ => HEADINGS
                .iter()
                .find_map(|(column, names)| Some((*column, names.iter().position(|known| *known == name)?, bytes)))?,
        };
        Some(Self { column, position, rank, text: text.into(), unit, currency })
    }
}

struct Table {
    headings: Vec<Heading>,
    sheet: Sheet,
}

impl Table {
    fn find(text: &str) -> Option<Self> {
        let headings = |cells: &[String]| -> Vec<Heading> {
            cells.iter().enumerate().filter_map(|(position, text)| Heading::parse(position, text)).collect()
        };
        let sheet = Sheet::find(text, |cells| {
            let found = headings(cells);
            if found.iter().any(|heading| heading.column == Column::InstanceType) { found.len() } else { 0 }
        })?;
        let mut headings = headings(&sheet.header);
        headings.sort_by_key(|heading| (heading.column, heading.rank));
        Some(Self { headings, sheet })
    }

    fn heading(&self, column: Column) -> Option<&Heading> {
        self.headings.iter().find(|heading| heading.column == column)
    }

    fn prices(&self) -> impl Iterator<Item = (&Heading, Option<CapacityType>)> {
        let kinds = [None, Some(CapacityType::OnDemand), Some(CapacityType::Spot), Some(CapacityType::Reserved)];
        kinds.into_iter().filter_map(|kind| Some((self.heading(Column::Price(kind))?, kind)))
    }

    /// Prices that state no period are hourly, unless something else in the table hints at another.
    fn check_period(&self) -> Result<()> {
        let is_bare = |heading: &Heading| {
            let mut cells = self.cells(heading.position).filter_map(Numeral::parse);
            heading.unit.is_none() && cells.any(|cell| number::currency(&cell.unit).is_some() || cell.unit.is_empty())
        };
        let Some((price, _)) = self.prices().find(|(heading, _)| is_bare(heading)) else { return Ok(()) };
        let holds_periods = |position: usize| {
            let mut hours = self.cells(position).filter_map(|cell| PriceUnit::parse(cell)?.hours);
            !self.headings.iter().any(|heading| heading.position == position) && hours.any(|it| it != 1.0)
        };
        let column = self.sheet.header.iter().enumerate().find(|(position, _)| holds_periods(*position));
        let title = self.sheet.titles.iter().find(|title| units::names_a_period(title));
        let doubt = match (column, title) {
            _ if self.heading(Column::PriceUnit).is_some() => return Ok(()),
            (Some((_, heading)), _) => format!("the column `{}`", excerpt(heading)),
            (_, Some(title)) => format!("the title `{}`", excerpt(title)),
            _ => return Ok(()),
        };
        let error = Error::new(format!("names no period, and {doubt} suggests that it is not hourly")).at(&price.text);
        Err(error
            .with_hint("say it in the heading, as in `price per month` or `price per hour`, or in a column `unit`"))
    }

    fn cells(&self, position: usize) -> impl Iterator<Item = &str> {
        self.sheet.records.iter().filter_map(move |(_, cells)| Some(&**cells.get(position)?))
    }

    /// Gives a heading of memory that names no unit the one that its numbers are in.
    fn find_memory_unit(&mut self, column: Column, marks: &BTreeSet<char>) -> Result<()> {
        let at = self.headings.iter().position(|heading| heading.column == column);
        let Some(at) = at.filter(|&at| self.headings[at].unit.is_none()) else { return Ok(()) };
        // A cell that cannot be read is refused later, with its line.
        let amount = |(_, cells): &Record| {
            let line = Line { table: self, marks, cells };
            let amount = line.number(column, "", |value, unit, _| unit.is_empty().then_some(value)).ok()??;
            let by_name = || machine::size(&line.text(Column::InstanceType)?).map(|size| size.cpus);
            let most = if column == Column::Memory {
                let cpus = line.whole(Column::Cpus).ok()?.filter(|&cpus| cpus > 0).or_else(by_name);
                cpus.map(|cpus| f64::from(cpus) * units::MOST_MEMORY_PER_CPU)
            } else {
                Some(f64::from(line.whole(Column::Gpus).ok()?.unwrap_or(4).max(1)) * units::MOST_MEMORY_PER_GPU)
            };
            (amount > 0.0 && !line.is_remark()).then_some((amount, most))
        };
        let amounts: Vec<_> = self.sheet.records.iter().filter_map(amount).collect();
        let heading = &mut self.headings[at];
        heading.unit = units::memory_unit(&amounts);
        if heading.unit.is_none() && !amounts.is_empty() {
            let error =
                Error::new("names no unit, and its numbers do not tell GiB from MiB or bytes").at(&heading.text);
            return Err(error.with_hint(format!("say it in the heading, as in `{} (MiB)`", excerpt(&heading.text))));
        }
        Ok(())
    }

    /// The decimal marks that the table's numbers show.
    fn marks(&self) -> BTreeSet<char> {
        let numeric = self.headings.iter().filter(|heading| {
            matches!(heading.column, Column::Price(_) | Column::Memory | Column::GpuMemory | Column::Cpus)
        });
        numeric
            .flat_map(|heading| self.cells(heading.position))
            .filter_map(|cell| Numeral::parse(cell)?.mark())
            .collect()
    }
}

/// One line of a table.
struct Line<'a> {
    table: &'a Table,
    marks: &'a BTreeSet<char>,
    cells: &'a [String],
}

impl Line<'_> {
    fn cell(&self, heading: &Heading) -> Option<&str> {
        let cell = self.cells.get(heading.position)?;
        (!is_blank(cell)).then_some(cell)
    }

    fn text(&self, column: Column) -> Option<Text> {
        self.cell(self.table.heading(column)?).map(Text::from)
    }

    /// `convert` gets the number and what stood around it, and gives nothing if they are not `expected`.
    fn number<T>(
        &self,
        column: Column,
        expected: &str,
        convert: impl Fn(f64, &str, &Heading) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some((heading, cell)) = self.table.heading(column).and_then(|heading| Some((heading, self.cell(heading)?)))
        else {
            return Ok(None);
        };
        let complaint = |what: &str| Error::new(format!("`{}` is {what}", excerpt(cell))).at(&heading.text);
        let numeral = Numeral::parse(cell).filter(|numeral| !numeral.is_negative());
        let numeral = numeral.ok_or_else(|| complaint(&format!("not {expected}")))?;
        let mark = match (self.marks.first().filter(|_| self.marks.len() == 1), numeral.doubtful_mark()) {
            (Some(mark), _) => *mark,
            (None, None) => '.',
            // A sheet whose decimal mark is a comma is not saved with commas between its cells.
            (None, Some('.')) if self.marks.is_empty() && self.table.sheet.delimiter != b';' => '.',
            (None, Some(_)) => {
                let error = complaint("ambiguous: its mark could be a decimal one or could group thousands");
                return Err(error.with_hint("write it without grouping, or with a fourth decimal"));
            }
        };
        let value = numeral.value(mark).and_then(|value| convert(value, &numeral.unit, heading));
        value.map(Some).ok_or_else(|| complaint(&format!("not {expected}")))
    }

    fn whole(&self, column: Column) -> Result<Option<u32>> {
        self.number(column, "a whole number", |value, unit, _| {
            (value.fract() == 0.0 && value < 1e6 && (unit.is_empty() || unit.contains("pu"))).then_some(value as u32)
        })
    }

    fn bytes(&self, column: Column) -> Result<Option<u64>> {
        self.number(column, "an amount of memory like 8, 8 GiB or 512Mi", |value, unit, heading| {
            Some((value * if unit.is_empty() { heading.unit.unwrap_or(1.0) } else { bytes_in(unit)? }) as u64)
        })
    }

    /// What the line's cell in the column of units says of a price.
    fn price_unit(&self, price: Column) -> Result<PriceUnit> {
        let priced = self.table.heading(price).filter(|heading| self.cell(heading).is_some());
        let Some((heading, price)) = self.table.heading(Column::PriceUnit).zip(priced) else {
            return Ok(PriceUnit::default());
        };
        let cell = self.cell(heading).unwrap_or("");
        let complaint = match (PriceUnit::parse(cell), price.unit) {
            (Some(PriceUnit { hours: Some(own), .. }), Some(hours)) if own != hours => {
                format!("`{}` contradicts the heading `{}`", excerpt(cell), price.text)
            }
            (Some(_), None) if cell.is_empty() => "needs a period, such as hour or month".into(),
            (Some(unit), _) => return Ok(unit),
            (None, _) => format!("`{}` is not a period like hour or month", excerpt(cell)),
        };
        Err(Error::new(complaint).at(&heading.text))
    }

    /// Whether it is a caption or a line of sums.
    fn is_remark(&self) -> bool {
        let is_sum = |cell: &String| {
            ["total", "totals", "grand total", "sum", "average"].contains(&cell.to_lowercase().trim_end_matches(':'))
        };
        let filled: Vec<&String> = self.cells.iter().filter(|cell| !cell.is_empty()).collect();
        let is_caption = filled.len() == 1
            || (self.text(Column::InstanceType).is_none() && filled.iter().all(|cell| Numeral::parse(cell).is_none()));
        is_caption || filled.first().is_some_and(|cell| is_sum(cell))
    }

    /// The hourly price and its currency.
    fn price(&self, column: Column) -> Result<Option<(f64, Option<&'static str>)>> {
        let stated = self.price_unit(column)?;
        self.number(column, "a price", |value, unit, heading| {
            let mut hours = stated.hours.or(heading.unit);
            let mut currency = stated.currency.filter(|code| !code.is_empty()).or(heading.currency);
            let unit = unit.replace("per", "/").replace("hourly", "/h").replace("monthly", "/mo");
            for word in unit.split('/').filter(|word| !word.is_empty()) {
                match period(word) {
                    Some(own) => hours = Some(own),
                    None => {
                        currency =
                            Some(number::currency(word)?).filter(|code| !code.is_empty()).or(currency).or(Some("$"))
                    }
                }
            }
            Some((rounded(value / hours.unwrap_or(1.0)), currency))
        })
    }

    fn word<T>(&self, column: Column, known: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let unknown = |word: &Text| Error::new(format!("`{}` is not {known}", excerpt(word)));
        self.text(column).map(|word| read(&word).ok_or_else(|| unknown(&word))).transpose()
    }

    /// All but the price.
    fn row(&self, instance_type: Text) -> Result<Row> {
        let text = |column| self.text(column).unwrap_or_default();
        Ok(Row {
            instance_type,
            region: text(Column::Region),
            availability_zone: text(Column::Zone),
            os: text(Column::Os),
            capacity_type: self
                .word(Column::CapacityType, "on-demand, spot or reserved", CapacityType::from_word)?
                .unwrap_or_default(),
            currency: text(Column::Currency).to_uppercase(),
            count: self.whole(Column::Count)?,
            date: text(Column::Date),
            source: text(Column::Source),
            vcpu: self.whole(Column::Cpus)?,
            memory: self.bytes(Column::Memory)?,
            gpu: self.whole(Column::Gpus)?,
            gpu_memory: self.bytes(Column::GpuMemory)?,
            gpu_vendor: self.text(Column::GpuVendor).map(|word| word.to_lowercase()),
            gpu_model: self.text(Column::GpuModel).map(|word| word.to_lowercase()),
            architecture: self
                .word(Column::Architecture, "amd64 or arm64", machine::architecture_called)?
                .map(Text::from),
            max_pods: self.whole(Column::MaxPods)?,
            ..Row::default()
        })
    }
}

pub(super) fn read(collector: &mut Collector, name: &str, text: &str) -> Result<()> {
    let mut table = Table::find(text).ok_or_else(|| {
        Error::new("not a price list: no line names an instance type column")
            .at(name)
            .with_hint("start the table with headings such as `instanceType,region,hourlyPrice`")
    })?;
    if let Some([first, second]) =
        table.headings.array_windows().find(|[a, b]| (a.column, a.rank) == (b.column, b.rank))
    {
        let error = Error::new(format!("the columns `{}` and `{}` mean the same", first.text, second.text));
        return Err(error.at(name).with_hint("remove or rename one"));
    }
    let has_prices = table.prices().next().is_some();
    collector.lacking.insert(if has_prices {
        "the table has no row with a price"
    } else {
        "the table has no column such as `hourlyPrice`, so it can only add sizes and zones to a price list"
    });
    let (marks, mut unpriced, mut currencies) = (table.marks(), Vec::<&u64>::new(), BTreeSet::new());
    table.check_period().map_err(|error| error.at(name))?;
    for column in [Column::Memory, Column::GpuMemory] {
        table.find_memory_unit(column, &marks).map_err(|error| error.at(name))?;
    }
    for (number, cells) in &table.sheet.records {
        let line = Line { table: &table, marks: &marks, cells };
        let is_priced =
            read_line(collector, name, &line, &mut currencies).map_err(|error| error.at(format!("{name}:{number}")))?;
        unpriced.extend((has_prices && !is_priced).then_some(number));
    }
    if currencies.contains("$") && currencies.iter().any(|code| !["$", "", "USD", "CAD", "AUD", "NZD"].contains(code)) {
        return Err(Error::new("the prices mix dollars with another currency")
            .at(name)
            .with_hint("convert them to one"));
    }
    if !unpriced.is_empty() {
        let message = format!("{name}: passed over lines with no price: {}", some_of(&unpriced, 5));
        collector.notices.push(Notice::new("PricesIncomplete", message).about([name]));
    }
    Ok(())
}

/// Gives whether the line had a price.
fn read_line(collector: &mut Collector, name: &str, line: &Line<'_>, currencies: &mut BTreeSet<&str>) -> Result<bool> {
    line.table.sheet.check_width(line.cells)?;
    if line.is_remark() {
        return Ok(false);
    }
    let instance_type = line.text(Column::InstanceType).ok_or_else(|| Error::new("the instance type is missing"))?;
    let row = line.row(instance_type)?;
    match line.text(Column::Zones) {
        Some(zones) => zones.split([' ', ',', ';', '|']).filter(|zone| !zone.is_empty()).for_each(|zone| {
            collector.offered.entry(zone.into()).or_default().insert(row.instance_type.clone());
        }),
        None if line.table.heading(Column::Zones).is_some() => collector.unsurveyed.extend([row.instance_type.clone()]),
        None => {}
    }
    if line.table.prices().next().is_none() {
        collector.describe(row.instance_type.clone(), &Specs::of(&row));
    }
    let mut is_priced = false;
    for (heading, capacity_type) in line.table.prices() {
        let Some((hourly_price, currency)) = line.price(heading.column)? else { continue };
        let mut row = Row { hourly_price, capacity_type: capacity_type.unwrap_or(row.capacity_type), ..row.clone() };
        currencies.extend(currency);
        if let Some(code) = currency.filter(|code| code.len() == 3) {
            row.currency = code.into();
        }
        // In a table with a column for each capacity type, the count is that of the reserved nodes.
        row.count = row.count.filter(|_| row.capacity_type == CapacityType::Reserved);
        collector.state(row, name)?;
        is_priced = true;
    }
    Ok(is_priced)
}
