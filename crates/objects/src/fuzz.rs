//! The readers of JSON and YAML, on seeded text.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::json::Mode;
use crate::read::Source;
use crate::testing::objects;

#[rustfmt::skip]
const DOCUMENT_PIECES: &[&str] = &[
    "{", "}", "[", "]", ",", ":", ": ", "\"", "'", "\\", "\\u", "\\ud83d", "\n", "\r\n", "\r", "  ", "\t", "- ", "? ", "#",
    "---\n", "...\n", "&a ", "*a ", "<<: ", "!!str ", "|\n", ">-\n", "%YAML 1.2\n", "\u{feff}", "é", "\0", "null", "1e9",
    "kind", "kind: Pod\n", "\"kind\":\"List\"", "\"items\":[", "items:\n", "metadata: {name: a}\n", "{\"kind\":\"Node\"}",
    "==== START logs for container a of pod b/c ====\n", "==== END logs for container a of pod b/c ====\n",
];

fn spliced(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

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
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_and_yaml_read_back_as_they_were_written(value in any_json()) {
        let texts = [value.to_string(), serde_json::to_string_pretty(&value).unwrap(), format!("# YAML\n{value}")];
        for text in texts {
            let source = Source::from_bytes("text", text.into()).unwrap();
            prop_assert_eq!(source.parse::<Value>(Mode::default()).unwrap(), std::slice::from_ref(&value));
        }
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
}
