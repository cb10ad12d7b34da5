//! Each parser against a plainer account of the same grammar.

use std::sync::LazyLock;
use std::time::Duration;

use plimsoll_api::labels::{is_label_key, is_label_value};
use plimsoll_api::quantity::Quantity;
use plimsoll_api::time::{Span, Time};
use plimsoll_engine::model::Labels;
use plimsoll_import::prices::{Collector, to_json};
use plimsoll_ingest::lower::selectors::node_term;
use plimsoll_objects::json::Mode;
use plimsoll_objects::read::Source;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::support::{objects, prices};

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).unwrap()
}

fn spliced(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const DOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
static VALUE: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({NAME})?")));
static KEY: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({DOMAIN}/)?{NAME}")));
static QUANTITY: LazyLock<Regex> =
    LazyLock::new(|| whole(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?"));

#[rustfmt::skip]
const DOCUMENT_PIECES: &[&str] = &[
    "{", "}", "[", "]", ",", ":", ": ", "\"", "'", "\\", "\\u", "\\ud83d", "\n", "\r\n", "\r", "  ", "\t", "- ", "? ", "#",
    "---\n", "...\n", "&a ", "*a ", "<<: ", "!!str ", "|\n", ">-\n", "%YAML 1.2\n", "\u{feff}", "é", "\0", "null", "1e9",
    "kind", "kind: Pod\n", "\"kind\":\"List\"", "\"items\":[", "items:\n", "metadata: {name: a}\n", "{\"kind\":\"Node\"}",
    "==== START logs for container a of pod b/c ====\n", "==== END logs for container a of pod b/c ====\n",
];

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
    #![proptest_config(super::config(1000))]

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

    #[test]
    fn a_selector_means_what_it_says(
        operator in select(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "in", ""][..]),
        values in prop::collection::vec("[0-9]|0[0-9]|9{19}|a", 0..3),
        own in prop::option::of("[0-9]|0[0-9]|9{19}|a"),
    ) {
        let number = |text: &String| text.parse::<i64>().ok();
        let (is_listed, own_number) = (own.as_ref().is_some_and(|own| values.contains(own)), own.as_ref().and_then(number));
        let expected = match (operator, &values[..]) {
            ("In", [_, ..]) => Some(is_listed),
            ("NotIn", [_, ..]) => Some(!is_listed),
            ("Exists", []) => Some(own.is_some()),
            ("DoesNotExist", []) => Some(own.is_none()),
            ("Gt", [limit]) => number(limit).map(|limit| own_number.is_some_and(|own| own > limit)),
            ("Lt", [limit]) => number(limit).map(|limit| own_number.is_some_and(|own| own < limit)),
            _ => None,
        };
        let term = json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]});
        let labels: Labels = own.iter().map(|own| ("k", &**own)).collect();
        prop_assert_eq!(node_term(&serde_json::from_value(term).unwrap()).ok().map(|it| it.matches("n", &labels)), expected);
    }

    #[test]
    fn documents_are_split_where_they_end(
        texts in prop::collection::vec(spliced(DOCUMENT_PIECES, 4), 1..4),
        separator in select(&["", " ", "\n", "\r\n", "\n---\n", "\r\n--- # next\r\n", "\n...\n---\n---\n"][..]),
    ) {
        let documents: Vec<Value> = texts.iter().map(|text| json!({"note": text})).collect();
        let file = documents.iter().map(Value::to_string).collect::<Vec<_>>().join(separator);
        let read = Source::from_bytes("file", file.into()).and_then(|source| source.parse::<Value>(Mode::default()));
        prop_assert_eq!(read, Ok(documents));
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_place(text in spliced(DOCUMENT_PIECES, 14)) {
        let read = Source::from_bytes("1.yaml", text.clone().into()).and_then(|source| source.parse::<Value>(Mode::default()));
        for error in [read.err(), objects(&[&text]).err()].into_iter().flatten().map(|error| error.to_string()) {
            prop_assert!(error.starts_with("1.yaml") || error.contains("no usable object"), "{}", error);
        }
    }

    #[test]
    fn a_damaged_sheet_is_refused_or_gives_a_price_list(
        delimiter in select(&[",", ";", "\t"][..]),
        damage in prop::collection::vec((any::<Index>(), spliced(CELL_PIECES, 5)), 1..3),
    ) {
        let mut cells = CELLS.map(String::from);
        damage.into_iter().for_each(|(position, cell)| *position.get_mut(&mut cells) = cell);
        let text = format!("{}\n{}\n", HEADINGS.join(delimiter), cells.join(delimiter));
        let mut collector = Collector::default();
        match collector.read_bytes("sheet.csv", text.into()).and_then(|()| collector.finish()) {
            Ok(collected) => {
                let written = to_json(&collected.rows).unwrap();
                prop_assert!(prices(&written).is_ok(), "{:?} in {}", prices(&written).err(), written);
            }
            Err(error) => prop_assert!(error.to_string().starts_with("sheet.csv"), "{}", error),
        }
    }
}
