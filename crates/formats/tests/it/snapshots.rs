//! `plimsoll snapshot`.

use plimsoll_engine::model::{Clocks, Money, Price};
use plimsoll_engine::options::{Monitor, Options};
use plimsoll_formats::expand::WhatIf;
use plimsoll_formats::kind::Kind;
use plimsoll_formats::prices::PriceList;
use plimsoll_formats::read::Reader;
use plimsoll_formats::{Gap, Objects, snapshot};

use crate::support::*;

/// Each private name has `acme` in it, and each secret `hunter2`.
const CLUSTER: &str = include_str!("../fixtures/cluster.yaml");

fn capture(objects: &Objects, anonymous: bool) -> String {
    snapshot::capture(objects, &PriceList::default(), &settings(WhatIf::default()), anonymous).unwrap().0
}

/// Plans name pods, nodes and pools by position, so equal plans are the same but for names.
fn plan(text: &str) -> String {
    let plan = plimsoll_engine::advise(&scenario(&[text]).input, &Options::default(), &Monitor::default());
    let bought: Vec<_> = plan.new_nodes.iter().map(|node| (node.offering, node.price, node.step)).collect();
    let unsatisfied: Vec<_> = plan.unsatisfied.iter().map(|group| &group.pods).collect();
    assert!(!bought.is_empty() && !unsatisfied.is_empty());
    format!("{bought:?} {:?} {unsatisfied:?} {:?}", plan.assignments, plan.lower_bound)
}

#[test]
fn a_snapshot_has_the_same_model_and_no_secret() {
    let captured = capture(&objects(&[CLUSTER]).unwrap(), false);
    assert!(CLUSTER.contains("hunter2") && !captured.contains("hunter2"), "{captured}");
    assert_eq!(model(&scenario(&[&captured]).input), model(&scenario(&[CLUSTER]).input));
}

#[test]
fn an_anonymous_snapshot_has_the_same_plan_and_no_name() {
    let captured = capture(&objects(&[CLUSTER]).unwrap(), true);
    assert!(!captured.contains("acme") && !captured.contains("123456789012"), "{captured}");
    assert_has(&captured, &["m5.xlarge", "eu-west-1a", "topology.kubernetes.io/zone"]);
    assert_eq!(plan(&captured), plan(CLUSTER));
}

#[test]
fn a_snapshot_of_partial_input_is_still_partial() {
    let mut reader = Reader::default();
    reader.read_bytes("cluster", CLUSTER.into()).unwrap();
    reader.note_gap(Gap::Refused(Kind::PodDisruptionBudget));
    reader.note_gap(Gap::DebuggingSnapshot);
    let partial = reader.finish().unwrap();
    for anonymous in [false, true] {
        assert_eq!(objects(&[capture(&partial, anonymous)]).unwrap().gaps, partial.gaps);
    }
}

#[test]
fn stored_files_of_the_first_format_still_open() {
    let input = scenario(&[include_str!("../fixtures/v1alpha1/snapshot.json")]).input;
    assert_eq!((input.cluster.nodes.len(), input.cluster.pods.len(), input.constraint.pools.len()), (2, 12, 1));

    let input = scenario(&[include_str!("../fixtures/v1alpha1/constraint.yaml")]).input;
    assert_eq!(
        (input.constraint.limits.max_nodes, input.constraint.pools[0].templates[0].allocatable.get("cpu")),
        (Some(500), 1900)
    );
    assert_eq!((input.feedback.ordered.len(), input.feedback.failures.len()), (1, 1));
}

#[test]
fn a_decision_keeps_what_the_provider_and_the_loop_added() {
    let pool = format!("availabilityZones: [a, b], {ONE_TEMPLATE}");
    let files = [constraint(&pool), node("n", "", "")];
    let (objects, lowered) = (objects(&files).unwrap(), scenario(&files).input);
    let (mut planned, price) = (lowered.clone(), Price { hourly: Money(123_456_789), estimated: false });
    let (pool, node) = (&mut planned.constraint.pools[0], &mut planned.cluster.nodes[0]);
    (pool.min_nodes, pool.templates[0].max_nodes, pool.templates[0].prices) = (1, Some(3), vec![None, Some(price)]);
    (node.pool, node.template, node.price, node.protection) = (Some(0), Some(0), price, Some("it is pinned".into()));
    planned.clocks = Some(Clocks([("n".into(), planned.now)].into()));

    let decided = snapshot::Decided::new(objects.into(), &lowered, &planned, Default::default());
    let list = decided.capture(&Default::default(), &Default::default()).unwrap();
    assert!(list.contains(r#""flags":["--now=2026-06-01T12:00:00Z"]"#), "{list}");
    assert_eq!(model(&scenario(&[list]).input), model(&planned));

    let stored = scenario(&[include_str!("../fixtures/v1alpha1/decision.json")]).input;
    assert_eq!(stored.constraint.pools, planned.constraint.pools);
    assert_eq!(
        (stored.cluster.nodes[0].pool, stored.cluster.nodes[0].price, stored.cluster.partial),
        (Some(0), price, true)
    );
}
