//! The units of a price table: what a price is for, and what memory is counted in.

use plimsoll_api::quantity::{GIB, MIB};
use plimsoll_objects::read::number;

const PERIODS: [(&[&str], f64); 7] = [
    (&["sec", "second", "seconds"], 1.0 / 3600.0),
    (&["minute", "minutes"], 1.0 / 60.0),
    (&["h", "hr", "hrs", "hour", "hours", "hourly"], 1.0),
    (&["day", "days", "daily"], 24.0),
    (&["week", "weeks", "weekly"], 168.0),
    (&["mo", "month", "months", "monthly"], 730.0),
    (&["yr", "year", "years", "yearly", "annual", "annually"], 8760.0),
];

/// Machines have from 0.25 to about 120 GiB for each CPU, so any of them in MiB is above this.
pub(super) const MOST_MEMORY_PER_CPU: f64 = 200.0 * GIB as f64;
pub(super) const MOST_MEMORY_PER_GPU: f64 = 900.0 * GIB as f64;
const MOST_MEMORY: f64 = 32_768.0 * GIB as f64;
const LEAST_MEMORY: f64 = 256.0 * MIB as f64;

/// In hours.
pub(super) fn period(word: &str) -> Option<f64> {
    PERIODS.iter().find(|(words, _)| words.contains(&word)).map(|(_, hours)| *hours)
}

/// Providers write GB for what they sell in GiB.
pub(super) fn bytes_in(word: &str) -> Option<f64> {
    let units = [
        (&["b", "bytes"][..], 1),
        (&["ki", "kib", "kb"], 1 << 10),
        (&["mi", "mib", "mb"], MIB),
        (&["gi", "gib", "gb"], GIB),
        (&["ti", "tib", "tb"], GIB << 10),
    ];
    units.iter().find(|(words, _)| words.contains(&word)).map(|(_, bytes)| *bytes as f64)
}

/// The words of a heading in any style, such as `hourlyPrice` or `PRICE ($/h)`.
pub(super) fn words(heading: &str) -> Vec<String> {
    let mut spaced = heading.to_lowercase();
    for word in
        ["price", "cost", "spot", "reserved", "hourly", "monthly", "per", "gib", "mib", "usd", "eur", "$", "€", "£"]
    {
        if word != "per" || spaced.contains("price") || spaced.contains("cost") {
            spaced = spaced.replace(word, &format!(" {word} "));
        }
    }
    spaced
        .split(|c: char| !c.is_alphanumeric() && !"$€£".contains(c))
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

/// What a cell such as `month`, `USD per hour` or `100 Hours` says of a price.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PriceUnit {
    pub hours: Option<f64>,
    pub currency: Option<&'static str>,
}

impl PriceUnit {
    pub fn parse(cell: &str) -> Option<Self> {
        let (mut unit, mut times) = (Self::default(), None);
        for word in words(cell).iter().filter(|word| !["per", "a", "instance", "node"].contains(&&***word)) {
            match (period(word), number::currency(word)) {
                (Some(hours), _) if unit.hours.is_none() => unit.hours = Some(hours * times.take().unwrap_or(1.0)),
                (_, Some(code)) => unit.currency = Some(code),
                _ if times.is_none() => times = Some(f64::from(word.parse::<u16>().ok().filter(|&it| it > 0)?)),
                _ => return None,
            }
        }
        times.is_none().then_some(unit)
    }
}

/// Whether a title such as `Monthly prices` or `USD per year` says that prices are for another period than an hour.
pub(super) fn names_a_period(title: &str) -> bool {
    let is_money = |word: &str| ["per", "price", "cost", "rates"].contains(&word) || number::currency(word).is_some();
    let is_other = |word: &str| period(word).is_some_and(|hours| hours != 1.0);
    words(title).array_windows().any(|[a, b]| (is_money(a) && is_other(b)) || (is_other(a) && is_money(b)))
}

/// The bytes in the one unit under which a column's bare numbers are all sizes of real machines. Each number comes with
/// the most that its machine could have, if that is known.
pub(super) fn memory_unit(amounts: &[(f64, Option<f64>)]) -> Option<f64> {
    let is_likely = |unit: &f64| {
        amounts.iter().all(|(amount, most)| (LEAST_MEMORY..=most.unwrap_or(MOST_MEMORY)).contains(&(amount * unit)))
    };
    let mut likely = [GIB, MIB, 1 << 10, 1].into_iter().map(|unit| unit as f64).filter(is_likely);
    let largest = likely.next()?;
    // A known limit also says how much is usual, and the next unit would make that a thousand times less.
    (likely.next().is_none() || amounts.iter().any(|(_, most)| most.is_some())).then_some(largest)
}
