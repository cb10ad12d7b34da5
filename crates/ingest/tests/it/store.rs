//! The slim store lowers as the whole objects do.

use plimsoll_api::Gap;
use plimsoll_api::kind::Kind;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::lower::lower;
use plimsoll_objects::store::{self, Entry, Store};
use serde_json::{Value, json};

use crate::support::{assert_has, model, objects, settings};

fn entry(kind: Kind, content: &Value) -> Entry {
    Entry::read(kind, &content.to_string()).unwrap().0
}

fn pod(name: &str, node: &str, cpu: &str) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "shop", "uid": "u1", "resourceVersion": "1",
            "annotations": {"team": "a\"b", "blob": "x".repeat(5000)}, "managedFields": [{"manager": "kubectl"}]},
        "spec": {"nodeName": node, "containers": [
            {"name": "app", "env": [{"name": "KEY", "value": "hunter2"}], "resources": {"requests": {"cpu": cpu}}}]},
    })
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
fn a_pod_keeps_its_uid_and_short_annotations_and_no_secrets() {
    let kept = entry(Kind::Pod, &pod("a", "n", "1")).object;
    assert_eq!(store::uid(&kept), "u1");
    assert_eq!(
        kept.to_value().unwrap()["metadata"]["annotations"],
        json!({"team": "a\"b", "blob": "(too long to keep)"})
    );
    assert!(!kept.json().contains("hunter2") && !kept.json().contains("kubectl"), "{}", kept.json());
}

#[test]
fn only_a_change_to_what_is_read_is_a_change() {
    let (mut store, mut content) = (Store::default(), pod("a", "", "1"));
    assert!(store.put(entry(Kind::Pod, &content)));
    (content["metadata"]["resourceVersion"], content["spec"]["hostname"]) = ("2".into(), "other".into());
    assert!(!store.put(entry(Kind::Pod, &content)));
    assert!(!store.replace(Kind::Pod, vec![entry(Kind::Pod, &content)]));
    assert!(store.put(entry(Kind::Pod, &pod("a", "n", "1"))));
    assert!(store.replace(Kind::Pod, vec![entry(Kind::Pod, &pod("b", "n", "1"))]));
    assert!(!store.remove(&entry(Kind::Pod, &content)));
    assert!(store.replace(Kind::Pod, Vec::new()));
}

#[test]
fn an_unreadable_pod_is_left_out_and_is_a_gap_once_it_holds_room() {
    let mut store = Store::default();
    store.put(entry(Kind::Pod, &pod("huge", "", "1e30")));
    let objects = store.objects();
    assert!(objects.of(Kind::Pod).is_empty() && objects.gaps.is_empty());
    assert_has(&objects.notices[0].message, &["Pod shop/huge: spec.containers[0]"]);
    assert!(store.put(entry(Kind::Pod, &pod("huge", "n", "1e30"))));
    assert!(store.objects().gaps.contains(&Gap::LeftOut));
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
