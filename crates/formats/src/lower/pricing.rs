//! Prices for templates and nodes, with a record of those that had to be guessed.

use std::collections::BTreeSet;

use plimsoll_engine::model::{Price, Resources};

use crate::Notice;
use crate::prices::{PriceList, Query, Quote};
use crate::text::some_of;

pub struct Pricing<'a> {
    pub list: &'a PriceList,
    /// Each as the instance type, and how to speak of it.
    estimated: BTreeSet<(String, String)>,
    on_demand_instead: BTreeSet<(String, String)>,
}

impl<'a> Pricing<'a> {
    pub fn new(list: &'a PriceList) -> Self {
        Self { list, estimated: BTreeSet::new(), on_demand_instead: BTreeSet::new() }
    }

    /// Absent where the type is not sold.
    pub fn of_offering(&mut self, query: Query<'_>, capacity: &Resources) -> Option<Price> {
        let name = if query.instance_type.is_empty() { "nodes of no instance type" } else { query.instance_type };
        match self.list.quote(query) {
            Quote::Listed(hourly) => Some(Price { hourly, estimated: false }),
            Quote::OnDemandInstead(hourly) => {
                self.on_demand_instead.insert((name.into(), format!("{} {name}", query.capacity_type.word())));
                Some(Price { hourly, estimated: false })
            }
            Quote::NotSoldInZone => None,
            Quote::Missing => {
                // Where the type is listed, say what did not match.
                let phrase = match (self.list.rows_of(name), query.region) {
                    ([], _) => name.into(),
                    (_, "") => format!("{name} in an unknown region"),
                    (_, region) => format!("{name} ({} {} in {region})", query.capacity_type.word(), query.os),
                };
                self.estimated.insert((name.into(), phrase));
                Some(Price { hourly: self.list.rates.estimate(capacity), estimated: true })
            }
        }
    }

    /// A node that exists has a price even in a zone where its type is no longer sold.
    pub fn of_node(&mut self, query: Query<'_>, capacity: &Resources) -> Price {
        let anywhere = Query { zone: "", ..query };
        self.of_offering(query, capacity).or_else(|| self.of_offering(anywhere, capacity)).unwrap_or_default()
    }

    pub fn notices(self) -> impl Iterator<Item = Notice> {
        let rates = self.list.rates;
        let advice = if self.list.is_empty() { "Give --prices for real figures" } else { "Such types are bought last" };
        let estimated = format!(
            "estimated at {} a core, {} a GiB and {} a GPU each hour. {advice}",
            rates.core, rates.gibibyte, rates.gpu
        );
        let kinds = [
            ("PriceEstimated", self.estimated, estimated),
            ("PriceIsOnDemand", self.on_demand_instead, "the on-demand price is used".into()),
        ];
        kinds.into_iter().filter(|(_, types, _)| !types.is_empty()).map(|(code, types, outcome)| {
            let (names, phrases): (BTreeSet<_>, Vec<_>) = types.into_iter().unzip();
            Notice::new(code, format!("no price for {}: {outcome}", some_of(&phrases, 5))).about(names)
        })
    }
}
