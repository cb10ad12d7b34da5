//! The values that a trace's cells hold. An error is the end of a sentence that starts with the cell.

use std::time::Duration;

use plimsoll_api::quantity::Quantity;
use plimsoll_api::time::{Span, Time};
use plimsoll_engine::model::Timestamp;
use plimsoll_objects::read::number::Numeral;

use super::LONGEST;

pub(super) type Parsed<T> = Result<T, String>;
pub(super) type Units = &'static [(&'static [&'static str], f64)];

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;
/// 2001-09-09. No trace is that long, so a larger number of seconds is a date.
const EARLIEST_UNIX_TIME: f64 = 1e9;
const LATEST_UNIX_TIME: f64 = 1e10;

pub(super) const SECONDS: Units = &[
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["ms", "millis", "milliseconds"], 0.001),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86_400.0),
];
pub(super) const MILLICORES: Units =
    &[(&["core", "cores", "cpu", "cpus", "vcpu", "vcpus"], 1000.0), (&["m", "milli", "millis", "millicores"], 1.0)];
pub(super) const BYTES: Units = &[
    (&["b", "bytes"], 1.0),
    (&["ki", "kib"], KIB),
    (&["mi", "mib"], MIB),
    (&["gi", "gib"], MIB * KIB),
    (&["ti", "tib"], MIB * MIB),
    (&["k", "kb"], 1e3),
    (&["m", "mb"], 1e6),
    (&["g", "gb"], 1e9),
    (&["t", "tb"], 1e12),
];

pub(super) fn unit(units: Units, word: &str) -> Option<f64> {
    units.iter().find(|(words, _)| words.contains(&word)).map(|&(_, size)| size)
}

/// A time in a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    AfterStart(Duration),
    Date(Timestamp),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    /// That of its heading.
    pub unit: Option<f64>,
    /// Absent if the table does not show it.
    pub decimal_mark: Option<char>,
}

impl<'a> Cell<'a> {
    pub fn plain(text: &'a str) -> Self {
        Self { text, unit: None, decimal_mark: Some('.') }
    }

    /// Absent if it is not a number with one of these units.
    fn amount(self, units: Units, usual: f64) -> Parsed<Option<f64>> {
        let Some(numeral) = Numeral::parse(self.text) else { return Ok(None) };
        if numeral.is_negative() {
            return Err("negative".into());
        }
        if numeral.doubtful_mark().is_some_and(|mark| self.decimal_mark != Some(mark)) {
            return Err("ambiguous: its mark could be a decimal one or could group thousands; write it without \
                        grouping, or with a fourth decimal"
                .into());
        }
        let size = if numeral.unit.is_empty() { self.unit.or(Some(usual)) } else { unit(units, &numeral.unit) };
        Ok(numeral.value(self.decimal_mark.unwrap_or('.')).zip(size).map(|(value, size)| value * size))
    }

    fn seconds(self) -> Parsed<Option<f64>> {
        Ok(self.amount(SECONDS, 1.0)?.or_else(|| Some(self.text.parse::<Span>().ok()?.0.as_secs_f64())))
    }

    pub fn duration(self) -> Parsed<Duration> {
        bounded(self.seconds()?.ok_or("not a duration like 90, 30s, 1h30m or 2d")?)
    }

    /// A date with no offset is in UTC.
    pub fn moment(self) -> Parsed<Moment> {
        let date = || ["", "Z", "T00:00Z"].iter().find_map(|end| format!("{}{end}", self.text).parse::<Time>().ok());
        match self.seconds()? {
            Some(unix @ EARLIEST_UNIX_TIME..LATEST_UNIX_TIME) => Ok(Moment::Date(Timestamp(unix as i64))),
            Some(seconds) => bounded(seconds).map(Moment::AfterStart),
            None => Ok(Moment::Date(date().ok_or("not a time like 90, 1h30m or 2026-06-01T12:00:00Z")?.0)),
        }
    }

    pub fn millicores(self) -> Parsed<i64> {
        let amount = self.amount(MILLICORES, 1000.0)?.filter(|&amount| amount < 1e12);
        // The product of two floats can be a hair over the whole number that it stands for.
        amount.map(|amount| (amount - 1e-6).ceil() as i64).ok_or("not an amount of CPU like 2, 0.5 or 500m".into())
    }

    pub fn bytes(self) -> Parsed<i64> {
        let has_suffix = self.text.ends_with(char::is_alphabetic);
        let exact = self.text.parse::<Quantity>().ok().filter(|_| has_suffix).map(Quantity::whole);
        let loose = || Parsed::Ok(self.amount(BYTES, 1.0)?.map(|amount| amount.round() as i64));
        match exact.map_or_else(loose, |bytes| Ok(Some(bytes)))? {
            Some(1..1_000_000) => Err("less than a megabyte; give its unit, as in 512Mi or 4Gi".into()),
            Some(bytes @ ..0x1000_0000_0000_0000) => Ok(bytes),
            _ => Err("not an amount of memory like 512Mi or 4Gi".into()),
        }
    }

    pub fn whole(self) -> Parsed<u32> {
        let amount = self.amount(&[], 1.0)?.filter(|&amount| amount.fract() == 0.0 && amount <= u32::MAX.into());
        amount.map(|amount| amount as u32).ok_or("not a whole number".into())
    }

    pub fn signed(self) -> Parsed<i32> {
        let malformed = |_| "not a whole number like 100 or -5";
        let digits = self.text.strip_prefix(['-', '\u{2212}']);
        let size = i64::from(Self { text: digits.unwrap_or(self.text), ..self }.whole().map_err(malformed)?);
        i32::try_from(if digits.is_some() { -size } else { size }).map_err(|_| "too large".into())
    }

    pub fn truth(self) -> Parsed<bool> {
        match &*self.text.to_lowercase() {
            "true" | "yes" | "y" | "1" => Ok(true),
            "false" | "no" | "n" | "0" => Ok(false),
            _ => Err("neither true nor false".into()),
        }
    }

    pub fn list(self) -> impl Iterator<Item = &'a str> {
        self.text.split([',', ';', '|', ' ']).filter(|item| !item.is_empty())
    }
}

pub(super) fn bounded(seconds: f64) -> Parsed<Duration> {
    if seconds > LONGEST.as_secs_f64() {
        return Err("more than ten years, which is the limit".into());
    }
    Ok(Duration::from_secs(seconds.round() as u64))
}
