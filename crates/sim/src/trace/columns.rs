//! Finds a trace's columns. Alibaba's are other names for ours, with their units in the heading.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_api::text::{excerpt, some_of};
use plimsoll_api::{Error, Notice, Result};
use plimsoll_engine::model::Timestamp;
use plimsoll_objects::read::number::Numeral;
use plimsoll_objects::read::sheet::{Record, Sheet, is_blank, is_unknown};

use super::cells::{self, BYTES, Cell, MILLICORES, Moment, Parsed, SECONDS, Units};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    Name,
    Namespace,
    Arrival,
    Duration,
    End,
    /// When the pod got a node where the trace was recorded.
    Scheduled,
    Cpu,
    Memory,
    Gpus,
    /// Thousandths of one GPU.
    GpuShare,
    GpuModels,
    Count,
    Priority,
    NodeSelector,
    Tolerations,
    Evictable,
    Workload,
    Quality,
    Phase,
}

impl Column {
    /// What to write instead, if the cell stands for a missing value and the column's default would misstate the load.
    fn instead_of(self, cell: &str) -> Option<&'static str> {
        let is_placeholder = is_blank(cell) && !cell.is_empty();
        match self {
            Self::Cpu | Self::Memory if is_placeholder => Some("0 for a pod that requests none"),
            Self::Count if is_placeholder => Some("remove the line"),
            Self::Gpus if is_unknown(cell) => Some("0 for a pod that requests none"),
            Self::Duration | Self::End if is_unknown(cell) => Some("leave the cell empty for a pod that never ends"),
            Self::Evictable if is_unknown(cell) => Some("leave the cell empty for a pod that may be evicted"),
            _ => None,
        }
    }
}

/// Each column's headings, in lower case and without signs, and the units that may follow them.
const HEADINGS: &[(Column, &[&str], Units)] = &[
    (Column::Name, &["name", "pod", "podname"], &[]),
    (Column::Namespace, &["namespace"], &[]),
    (Column::Arrival, &["arrival", "arrivaltime", "at", "time", "start", "starttime", "creationtime"], SECONDS),
    (Column::Duration, &["duration", "runtime"], SECONDS),
    (Column::End, &["end", "endtime", "deletiontime"], SECONDS),
    (Column::Scheduled, &["scheduledtime"], SECONDS),
    (Column::Cpu, &["cpu", "cpus", "vcpu", "cores", "cpurequest"], MILLICORES),
    (Column::Memory, &["memory", "mem", "ram", "memoryrequest"], BYTES),
    (Column::Gpus, &["gpu", "gpus", "numgpu", "nvidiacomgpu"], &[]),
    (Column::GpuShare, &["gpumilli"], &[]),
    (Column::GpuModels, &["gpuspec"], &[]),
    (Column::Count, &["count", "replicas"], &[]),
    (Column::Priority, &["priority"], &[]),
    (Column::NodeSelector, &["nodeselector"], &[]),
    (Column::Tolerations, &["tolerations"], &[]),
    (Column::Evictable, &["evictable"], &[]),
    (Column::Workload, &["workload"], &[]),
    (Column::Quality, &["qos"], &[]),
    (Column::Phase, &["podphase"], &[]),
];

/// From 2000 to 2050.
const DAY_NUMBERS: std::ops::Range<f64> = 36_526.0..54_789.0;

const FORMS: &str = "a table of pods has the headings `arrival,duration,cpu,memory`, and one of replica changes \
                     `at,workload,replicas`";

/// The column that a heading names, and its unit.
fn recognise(heading: &str) -> Option<(Column, Option<f64>)> {
    let plain: String = heading.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    HEADINGS.iter().find_map(|&(column, names, units)| {
        let mut endings = names.iter().filter_map(|name| plain.strip_prefix(name));
        endings.find_map(|end| Some((column, if end.is_empty() { None } else { Some(cells::unit(units, end)?) })))
    })
}

pub(super) struct Table<'a> {
    name: &'a str,
    sheet: Sheet,
    /// Each one's position and unit.
    columns: BTreeMap<Column, (usize, Option<f64>)>,
    decimal_mark: Option<char>,
}

impl<'a> Table<'a> {
    pub fn find(name: &'a str, text: &str) -> Result<Self> {
        let known = |cells: &[String]| cells.iter().filter_map(|cell| recognise(cell)).count();
        let sheet = Sheet::find(text, known)
            .ok_or_else(|| Error::new("not a trace: no line names its columns").at(name).with_hint(FORMS))?;
        let mut columns = BTreeMap::new();
        for (position, heading) in sheet.header.iter().enumerate() {
            let Some((column, unit)) = recognise(heading) else { continue };
            if let Some((first, _)) = columns.insert(column, (position, unit)) {
                let message = format!("`{}` and `{}` are the same column", sheet.header[first], excerpt(heading));
                return Err(Error::new(message).at(name));
            }
        }
        let mut table = Self { name, sheet, columns, decimal_mark: None };
        table.require(&[Column::Arrival], "arrival")?;
        if table.sheet.records.is_empty() {
            return Err(Error::new("the trace has headings, and nothing under them").at(name));
        }
        table.decimal_mark = table.shown_decimal_mark();
        table.refuse_day_numbers()?;
        Ok(table)
    }

    /// A spreadsheet may save a date as the days since 1900, which would pass for seconds.
    fn refuse_day_numbers(&self) -> Result<()> {
        let Some(&(position, None)) = self.columns.get(&Column::Arrival) else { return Ok(()) };
        let value = |(_, cells): &Record| {
            let numeral = Numeral::parse(cells.get(position)?).filter(|numeral| numeral.unit.is_empty())?;
            numeral.value(self.decimal_mark?).filter(|days| DAY_NUMBERS.contains(days))
        };
        let values: Option<Vec<f64>> = self.sheet.records.iter().map(value).collect();
        if values.is_none_or(|values| values.iter().all(|days| days.fract() == 0.0)) {
            return Ok(());
        }
        let error = Error::new("the arrivals look like a spreadsheet's numbers for dates").at(self.name);
        Err(error.with_hint("save them like 2026-06-01 12:00:00, or if they are seconds call the column `arrival (s)`"))
    }

    fn shown_decimal_mark(&self) -> Option<char> {
        let numeric = self.columns.range(Column::Arrival..=Column::Memory);
        let cells = numeric.flat_map(|(_, (at, _))| self.sheet.records.iter().filter_map(|(_, cells)| cells.get(*at)));
        let marked = cells.filter(|cell| cell.contains(['.', ',']));
        let marks: BTreeSet<char> = marked.filter_map(|cell| Numeral::parse(cell)?.mark()).collect();
        match marks.len() {
            // A sheet whose decimal mark is a comma is saved with semicolons.
            0 => (self.sheet.delimiter != b';').then_some('.'),
            1 => marks.first().copied(),
            _ => None,
        }
    }

    pub fn has(&self, column: Column) -> bool {
        self.columns.contains_key(&column)
    }

    pub fn require(&self, any: &[Column], called: &str) -> Result<()> {
        if any.iter().any(|&column| self.has(column)) {
            return Ok(());
        }
        let headings: Vec<_> = self.sheet.header.iter().map(|heading| excerpt(heading)).collect();
        Err(Error::new(format!("no column `{called}` among {}", some_of(&headings, 12))).at(self.name).with_hint(FORMS))
    }

    pub fn notices(&self) -> Vec<Notice> {
        let is_unread = |heading: &&String| !heading.is_empty() && recognise(heading).is_none();
        let unread: Vec<_> = self.sheet.header.iter().filter(is_unread).map(|heading| excerpt(heading)).collect();
        let message = format!("{}: columns that are not read: {}", self.name, some_of(&unread, 5));
        let unread = (!unread.is_empty()).then(|| Notice::new("UnknownColumns", message).about(unread));
        let empty = self.columns.range(Column::Cpu..=Column::Memory).filter_map(|(_, &(position, _))| {
            let is_empty = |(_, cells): &&Record| cells.get(position).is_some_and(String::is_empty);
            let lines: Vec<u64> = self.sheet.records.iter().filter(is_empty).map(|(line, _)| *line).collect();
            let (heading, shown) = (excerpt(&self.sheet.header[position]), some_of(&lines, 5));
            let message =
                format!("{}: `{heading}` is empty, and read as no request, on these lines: {shown}", self.name);
            (!lines.is_empty()).then(|| Notice::new("EmptyRequests", message).about([heading]))
        });
        unread.into_iter().chain(empty).collect()
    }

    /// Calls `read` for each line, and puts the line's place in front of its error.
    pub fn each_line(&self, mut read: impl FnMut(&Line) -> Result<()>) -> Result<()> {
        self.sheet.records.iter().try_for_each(|record| {
            let line = Line { table: self, record };
            line.check_shape().and_then(|()| read(&line)).map_err(|error| error.at(line.place()))
        })
    }

    /// The first arrival, if arrivals are dates.
    pub fn origin(&self) -> Result<Option<Timestamp>> {
        let mut dates = Vec::new();
        self.each_line(|line| {
            if let Some(Moment::Date(date)) = line.get(Column::Arrival, Cell::moment)? {
                dates.push(date);
            }
            Ok(())
        })?;
        Ok(dates.into_iter().min())
    }
}

pub(super) struct Line<'a> {
    table: &'a Table<'a>,
    record: &'a Record,
}

impl<'a> Line<'a> {
    pub fn number(&self) -> u64 {
        self.record.0
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.table.name, self.number())
    }

    fn check_shape(&self) -> Result<()> {
        let (sheet, cells) = (&self.table.sheet, &self.record.1);
        let mut read = self.table.columns.values().filter_map(|(position, _)| cells.get(*position));
        if read.any(|cell| cell.contains('\n')) {
            return Err(Error::new("a quote is not closed on its line"));
        }
        let mut needed = self.table.columns.range(Column::Arrival..=Column::Memory);
        if needed.any(|(_, (position, _))| *position >= cells.len()) {
            let error = Error::new(format!("{} cells under {} headings", cells.len(), sheet.header.len()));
            return Err(error.with_hint("the file may have been cut short"));
        }
        if ["total", "totals", "sum", "grand total"].iter().any(|word| word.eq_ignore_ascii_case(&cells[0])) {
            return Err(
                Error::new(format!("`{}` looks like a line of sums", cells[0])).with_hint("remove it, or rename it")
            );
        }
        sheet.check_width(cells)
    }

    /// Absent if the cell is blank, or there is no such column.
    pub fn get<T>(&self, column: Column, parse: impl FnOnce(Cell<'a>) -> Parsed<T>) -> Result<Option<T>> {
        let Some(&(position, unit)) = self.table.columns.get(&column) else { return Ok(None) };
        let text = self.record.1.get(position).map_or("", String::as_str);
        let value = match column.instead_of(text) {
            Some(remedy) => Err(format!("not a value; write the value, or {remedy}")),
            None if is_blank(text) => return Ok(None),
            None => parse(Cell { text, unit, decimal_mark: self.table.decimal_mark }),
        };
        let heading = &self.table.sheet.header[position];
        value.map(Some).map_err(|what| Error::new(format!("`{}` is {what}", excerpt(text))).at(heading))
    }

    pub fn need<T>(&self, column: Column, value: Option<T>) -> Result<T> {
        let heading = self.table.columns.get(&column).map_or("", |(position, _)| &self.table.sheet.header[*position]);
        value.ok_or_else(|| Error::new("needs a value").at(heading))
    }

    /// A time, from the start of the trace.
    pub fn time(&self, column: Column, origin: Option<Timestamp>) -> Result<Option<Duration>> {
        self.get(column, |cell| match (cell.moment()?, origin) {
            (Moment::AfterStart(time), None) => Ok(time),
            (Moment::Date(date), Some(origin)) if date < origin => Err("before the first arrival".into()),
            (Moment::Date(date), Some(origin)) => cells::bounded(date.since(origin).as_secs_f64()),
            (Moment::AfterStart(_), Some(_)) => Err("not a date, and other times in the trace are".into()),
            (Moment::Date(_), None) => Err("a date, and the arrivals are not".into()),
        })
    }
}
