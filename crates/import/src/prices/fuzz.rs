//! The reader of price sheets, on seeded damage.

use plimsoll_objects::read::Source;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{Collector, to_json};
use crate::price_list::PriceList;

#[rustfmt::skip]
const CELL_PIECES: &[&str] = &[
    "0", "1", "96", "000", "99999999999999999999", ".", ",", "e", "E-", "e308", " ", "\u{a0}", "'", "\"", "$", "€", "-", "(",
    "Gi", "TB", "/h", "/month", "=", "n/a", "spot", "arm64", "İ", "2026-01-01", "\n", ";",
];
const HEADINGS: [&str; 10] = [
    "Instance type",
    "Region",
    "Price",
    "Spot price ($/month)",
    "vCPUs",
    "Memory",
    "GPUs",
    "GPU memory (GB)",
    "Count",
    "Date",
];
const CELLS: [&str; 10] = ["m", "r", "0.5", "73", "2", "8 GiB", "1", "16", "", "2026-01-01"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_sheet_is_refused_or_gives_a_price_list(
        delimiter in select(&[",", ";", "\t"][..]),
        damage in prop::collection::vec((any::<Index>(), prop::collection::vec(select(CELL_PIECES), 0..5)), 1..3),
    ) {
        let mut cells = CELLS.map(String::from);
        damage.into_iter().for_each(|(position, pieces)| *position.get_mut(&mut cells) = pieces.concat());
        let text = format!("{}\n{}\n", HEADINGS.join(delimiter), cells.join(delimiter));
        let mut collector = Collector::default();
        match collector.read_bytes("sheet.csv", text.into()).and_then(|()| collector.finish()) {
            Ok(collected) => {
                let written = to_json(&collected.rows).unwrap();
                let read = Source::from_bytes("prices.json", written.clone().into()).and_then(|it| PriceList::default().read(&it));
                prop_assert_eq!(read, Ok(()), "{}", written);
            }
            Err(error) => prop_assert!(error.to_string().starts_with("sheet.csv"), "{}", error),
        }
    }
}
