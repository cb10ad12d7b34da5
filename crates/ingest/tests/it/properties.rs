//! Seeded properties of the parsers.

use plimsoll_api::quantity::Quantity;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_objects::json::Mode;
use plimsoll_objects::read::Source;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::support::*;

const CLUSTER: &str = include_str!("../fixtures/cluster.yaml");

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[ -~é\n\t😀]{0,12}";
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    let value = scalar.prop_recursive(4, 40, 5, move |inner| {
        let members =
            prop::collection::btree_map(text, inner.clone(), 0..5).prop_map(|members| members.into_iter().collect());
        prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), members]
    });
    prop::collection::vec(value, 1..4).prop_map(Value::from)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_and_yaml_read_back_as_they_were_written(value in any_json()) {
        let texts = [value.to_string(), serde_json::to_string_pretty(&value).unwrap(), format!("# YAML\n{value}")];
        for text in texts {
            let source = Source::from_bytes("text", text.into()).unwrap();
            prop_assert_eq!(source.parse::<Value>(Mode::default()).unwrap(), std::slice::from_ref(&value));
        }
    }

    #[test]
    fn quantities_agree_with_plain_arithmetic(digits in 0u128..10_000_000, decimals in 0u32..8, unit in 0usize..8) {
        let (suffix, millis) = [("m", 1), ("", 1000), ("k", 1_000_000), ("e4", 10_000_000), ("G", 10u128.pow(12)), ("Ki", 1000 << 10), ("Mi", 1000 << 20), ("Gi", 1000 << 30)][unit];
        let scale = 10u128.pow(decimals);
        let fraction = if decimals == 0 { String::new() } else { format!("{:01$}", digits % scale, decimals as usize) };
        let quantity: Quantity = format!("{}.{fraction}{suffix}", digits / scale).parse().unwrap();
        prop_assert_eq!(quantity, format!("{}m", (digits * millis).div_ceil(scale)).parse().unwrap());
        prop_assert_eq!(quantity.whole() as u128, (digits * millis).div_ceil(scale * 1000));
        prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }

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
