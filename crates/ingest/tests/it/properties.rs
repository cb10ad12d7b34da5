//! Seeded properties of lowering.

use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_objects::read::Source;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::support::*;

const CLUSTER: &str = include_str!("../fixtures/cluster.yaml");

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_order_of_the_input_does_not_matter(documents in Just(CLUSTER.split("---\n").collect::<Vec<_>>()).prop_shuffle()) {
        let (shuffled, plain) = (scenario(&documents), scenario(&[CLUSTER]));
        prop_assert_eq!((model(&shuffled.input), shuffled.notices), (model(&plain.input), plain.notices));
    }

    #[test]
    fn damaged_input_is_read_or_refused_by_name(as_json: bool, at: Index, length in 0usize..40, junk in "[-\\]\\[{}:,\"\\\\&*0-9a-eé \n]{0,4}") {
        let source = Source::from_bytes("cluster", CLUSTER.into()).unwrap();
        let mut bytes = if as_json { source.json() } else { CLUSTER }.as_bytes().to_vec();
        let start = at.index(bytes.len());
        bytes.splice(start..bytes.len().min(start + length), junk.bytes());
        if let Err(error) = try_scenario(&[bytes], &PriceList::default(), WhatIf::default()) {
            prop_assert!(error.to_string().starts_with("1.yaml"), "{error}");
        }
    }
}
