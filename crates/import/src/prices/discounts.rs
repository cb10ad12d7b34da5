//! What the user pays, where it is not the list price.

use std::str::FromStr;

use plimsoll_api::text::excerpt;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::CapacityType;
use plimsoll_api::wire::price::Row;
use plimsoll_api::{Error, Notice, Result};

use super::Settings;
use crate::machine;

/// Written `[CAPACITY_TYPE:]PATTERN=PERCENT%`.
#[derive(Debug, Clone, PartialEq)]
pub struct Discount {
    capacity_type: CapacityType,
    pattern: Text,
    percent: f64,
}

impl FromStr for Discount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (subject, percent) = text.rsplit_once('=')?;
            let (word, pattern) = subject.split_once(':').unwrap_or(("on-demand", subject));
            // Without the sign, 0.2 could mean a fifth.
            let percent = percent.trim().strip_suffix('%')?.trim().parse().ok()?;
            let discount =
                Self { capacity_type: CapacityType::from_word(word)?, pattern: pattern.trim().into(), percent };
            (0.0..100.0).contains(&percent).then_some(discount)
        };
        parse()
            .ok_or_else(|| format!("`{}` is not a discount under 100% like 'm5.*=20%' or 'spot:*=5%'", excerpt(text)))
    }
}

/// Written `INSTANCE_TYPE=COUNT[@HOURLY_PRICE]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Prepaid {
    instance_type: Text,
    count: u32,
    /// Absent for the list's reserved price.
    hourly_price: Option<f64>,
}

impl FromStr for Prepaid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (instance_type, amount) = text.split_once('=')?;
            let (count, hourly_price) = match amount.split_once('@') {
                Some((count, price)) => (count, Some(price.parse().ok().filter(|price| (0.0..1e6).contains(price))?)),
                None => (amount, None),
            };
            Some(Self { instance_type: instance_type.trim().into(), count: count.trim().parse().ok()?, hourly_price })
        };
        parse()
            .ok_or_else(|| format!("`{}` is not a count of nodes like m5.large=10 or m5.large=10@0.06", excerpt(text)))
    }
}

pub(super) fn apply(settings: &Settings, rows: &mut Vec<Row>, notices: &mut Vec<Notice>) -> Result<()> {
    let applies = |discount: &Discount, row: &Row| {
        discount.capacity_type == row.capacity_type && machine::matches(&discount.pattern, &row.instance_type)
    };
    for idle in settings.discounts.iter().filter(|discount| !rows.iter().any(|row| applies(discount, row))) {
        let message = format!("the discount on `{}` matches no {} price", idle.pattern, idle.capacity_type.word());
        notices.push(Notice::new("DiscountUnused", message).about([&idle.pattern]));
    }
    for row in rows.iter_mut() {
        if let Some(discount) = settings.discounts.iter().rev().find(|discount| applies(discount, row)) {
            row.hourly_price = rounded(row.hourly_price * (100.0 - discount.percent) / 100.0);
            row.source = format!("{}, less {}%", row.source, discount.percent).into();
        }
    }
    settings.prepaid.iter().try_for_each(|prepaid| add_prepaid(prepaid, rows))
}

fn add_prepaid(prepaid: &Prepaid, rows: &mut Vec<Row>) -> Result<()> {
    let name = &prepaid.instance_type;
    let is_subject = |row: &Row| row.instance_type == *name && row.os() == "linux";
    let Some(any) = rows.iter().find(|row| is_subject(row)).cloned() else {
        let known: Vec<&str> = rows.iter().map(|row| &*row.instance_type).collect();
        return Err(Error::new(format!("prepaid type `{name}` is not in the prices")).suggesting(name, known));
    };
    if rows.iter().any(|row| is_subject(row) && row.region != any.region) {
        return Err(Error::new(format!("prepaid type `{name}` has prices in several regions"))
            .with_hint("keep one with `plimsoll prices import --region`"));
    }
    let is_reserved = |row: &Row| is_subject(row) && row.capacity_type == CapacityType::Reserved;
    let listed = rows.iter().find(|row| is_reserved(row)).map(|row| row.hourly_price);
    let hourly_price = prepaid.hourly_price.or(listed).ok_or_else(|| {
        Error::new(format!("prepaid type `{name}` has no reserved price"))
            .with_hint(format!("give what a node costs an hour, as in {name}={}@0", prepaid.count))
    })?;
    rows.retain(|row| !is_reserved(row));
    let (capacity_type, availability_zone) = (CapacityType::Reserved, Text::default());
    rows.push(Row { capacity_type, availability_zone, hourly_price, count: Some(prepaid.count), ..any });
    Ok(())
}

/// To billionths, which is as fine as the planner counts.
pub(super) fn rounded(price: f64) -> f64 {
    (price * 1e9).round() / 1e9
}
