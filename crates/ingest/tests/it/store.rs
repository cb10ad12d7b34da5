//! The slim store lowers as the whole objects do.

use plimsoll_api::kind::Kind;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::lower::lower;
use plimsoll_objects::store::{Entry, Store};
use serde_json::{Value, json};

use crate::support::{model, objects, settings};

fn entry(kind: Kind, content: &Value) -> Entry {
    Entry::read(kind, &content.to_string()).unwrap()
}

#[test]
fn it_lowers_to_the_same_model_as_the_whole_objects() {
    let written = objects(&[include_str!("../fixtures/cluster.yaml")]).unwrap();
    let (mut whole, mut store) = (Vec::new(), Store::default());
    for object in Kind::of_a_cluster().flat_map(|kind| written.of(kind)) {
        let mut content = object.to_value().unwrap();
        content["metadata"]["uid"] = "u".into();
        assert!(store.put(entry(object.kind, &content)));
        whole.push(content.to_string());
    }
    let lowered = |objects| lower(&objects, &PriceList::default(), &settings(WhatIf::default())).unwrap().input;
    let mut listed = objects(&whole).unwrap();
    listed.is_listed = true;
    let expected = lowered(listed);
    assert!(!expected.cluster.pods.is_empty() && !expected.cluster.nodes.is_empty());
    assert_eq!(model(&lowered(store.objects())), model(&expected));
}

#[test]
fn an_object_that_lowering_refuses_is_set_aside_until_it_changes() {
    let budget = |spec: Value| entry(Kind::PodDisruptionBudget, &json!({"metadata": {"name": "b"}, "spec": spec}));
    let (mut store, both) = (Store::default(), json!({"minAvailable": 1, "maxUnavailable": 1}));
    store.put(budget(both.clone()));
    let objects = store.objects();
    let error = lower(&objects, &PriceList::default(), &settings(WhatIf::default())).unwrap_err();
    store.set_aside(objects.blamed_by(&error).unwrap(), error.clone());
    assert!(!store.put(budget(both)));
    assert!(store.objects().of(Kind::PodDisruptionBudget).is_empty());
    assert!(store.put(budget(json!({"minAvailable": 1}))));
    assert_eq!(store.objects().of(Kind::PodDisruptionBudget).len(), 1);
}
