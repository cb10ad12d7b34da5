//! Each parser against a plainer account of the same grammar, on seeded text.

use std::sync::LazyLock;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regex_lite::Regex;

use crate::labels::{is_label_key, is_label_value};
use crate::quantity::Quantity;
use crate::time::{Span, Time};

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).unwrap()
}

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const DOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
static VALUE: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({NAME})?")));
static KEY: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({DOMAIN}/)?{NAME}")));
static QUANTITY: LazyLock<Regex> =
    LazyLock::new(|| whole(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?"));

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_quantity_is_read_if_the_grammar_has_it(
        text in "[-+]?[0-9]{0,22}[.,]?[0-9]{0,40}([KMGTPEk]i?|[numé.]|[eE][-+]?[0-9]{0,9})?",
    ) {
        let is_quantity = QUANTITY.is_match(&text);
        match text.parse::<Quantity>() {
            Ok(quantity) => prop_assert!(is_quantity && quantity.to_string().parse() == Ok(quantity)),
            Err(why) => prop_assert_eq!(why.contains("not a quantity"), !is_quantity, "{}", why),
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
    fn a_duration_is_the_sum_of_its_parts(amounts in prop::array::uniform6(prop::option::of(0u64..5000))) {
        let units = [("h", 3_600_000_000_000), ("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];
        let parts: Vec<_> = amounts.iter().zip(units).filter_map(|(amount, unit)| Some(((*amount)?, unit))).collect();
        let text: String = parts.iter().map(|(amount, (unit, _))| format!("{amount}{unit}")).collect();
        let sum = Duration::from_nanos(parts.iter().map(|(amount, (_, nanoseconds))| amount * nanoseconds).sum());
        prop_assert_eq!(text.parse().ok(), (!text.is_empty()).then_some(Span(sum)));
    }

    #[test]
    fn a_duration_or_a_time_reads_back_as_it_is_shown(
        span in "[-+]?([0-9]{1,19}(\\.[0-9]{0,9})?(h|m|s|ms|us|µs|ns|d| )){1,3}",
        time in "(-00)?[09][09]{3}-(01|12|13)-(01|30|31)[T ](00|23):59:[056][09](\\.9{1,12})?(Z|[-+](00|25):59)?",
    ) {
        if let Ok(span) = span.parse::<Span>() {
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }
        if let Ok(time) = time.parse::<Time>() {
            prop_assert_eq!(time.to_string().parse(), Ok(time));
        }
    }

    #[test]
    fn labels_are_checked_as_in_kubernetes(text in "([-aZ0._/é]{0,4}|a{60,64}){1,3}") {
        prop_assert_eq!(is_label_value(&text), VALUE.is_match(&text));
        prop_assert_eq!(is_label_key(&text), KEY.is_match(&text));
    }
}
