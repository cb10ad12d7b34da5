//! Selectors against a plainer account of their meaning.

use plimsoll_engine::model::Labels;
use plimsoll_ingest::lower::selectors::node_term;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

proptest! {
    #![proptest_config(super::config(1000))]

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
}
