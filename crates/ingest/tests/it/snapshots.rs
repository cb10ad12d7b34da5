//! `plimsoll snapshot`.

use std::collections::BTreeSet;
use std::net::IpAddr;

use plimsoll_api::Gap;
use plimsoll_api::advice::Advice;
use plimsoll_api::kind::Kind;
use plimsoll_engine::model::{Clocks, Money, Price};
use plimsoll_engine::monitor::Monitor;
use plimsoll_engine::options::{Options, Placement};
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::snapshot;
use plimsoll_objects::read::Reader;
use plimsoll_report::advice::{self, Detail};

use crate::support::*;

/// Each private name has `acme` in it, and each secret `hunter2`.
const CLUSTER: &str = include_str!("../fixtures/cluster.yaml");
/// The same of a running cluster, with something of each kind that scale-in reads.
const RUNNING: &str = include_str!("../fixtures/running.yaml");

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

/// The costs, the removals and the reasons to keep nodes, with no names.
fn advice(text: &str) -> String {
    let scenario = scenario(&[text]);
    let options = Options { placement: Placement::Exact, ..Options::default() };
    let plan = plimsoll_engine::advise(&scenario.input, &options, &Monitor::default());
    let Advice { spec, status, .. } = advice::build(&scenario, &plan, Detail::default());
    let kept: Vec<_> = status.kept.iter().map(|kept| (&kept.code, kept.objects.len())).collect();
    let warnings: BTreeSet<_> = status.warnings.iter().map(|it| &it.code).filter(|code| *code != "WhatIf").collect();
    format!("{:?} {:?} {} {kept:?} {warnings:?}", status.cost, status.summary, spec.scale_in_plan.items.len())
}

/// The model with every text and address blanked: what is left is each number, flag, variant and position.
fn outline(text: &str) -> Vec<String> {
    let mut lines: Vec<String> =
        model(&scenario(&[text]).input).lines().map(|line| line.split('"').step_by(2).collect()).collect();
    lines.retain(|line| line.trim_matches([' ', ',']).parse::<IpAddr>().is_err());
    lines.sort();
    lines
}

#[test]
fn advice_on_a_snapshot_costs_the_same_as_on_its_source_and_no_name_or_secret_is_left() {
    for source in [CLUSTER, RUNNING] {
        let (objects, expected) = (objects(&[source]).unwrap(), advice(source));
        let [plain, anonymous] = [false, true].map(|anonymous| capture(&objects, anonymous));
        assert_eq!(model(&scenario(&[&plain]).input), model(&scenario(&[source]).input));
        assert_eq!(outline(&anonymous), outline(source), "{anonymous}");
        assert_eq!([advice(&plain), advice(&anonymous)], [expected.clone(), expected]);
        assert!(!plain.contains("hunter2"), "{plain}");
        for private in ["hunter2", "acme", "Acme", "10-42", "10.42", "2001:", "7654321"] {
            assert!(!anonymous.contains(private), "`{private}` is in {anonymous}");
        }
    }
}

#[test]
fn a_snapshot_comes_in_parts_of_bounded_size() {
    let spec = format!("{{nodeSelector: {{a: {}}}, {}}}", "b".repeat(1 << 16), cpu("1"));
    let deployment =
        format!("{{kind: Deployment, metadata: {{name: a}}, spec: {{replicas: 64, template: {{spec: {spec}}}}}}}");
    let objects = objects(&[deployment]).unwrap();
    let snapshot = snapshot::Snapshot::new(&objects, &PriceList::default(), &settings(WhatIf::default())).unwrap();
    let sizes: Vec<usize> = snapshot.parts().map(|part| part.unwrap().len()).collect();
    assert!(sizes.iter().sum::<usize>() > 4 << 20 && sizes.iter().all(|size| *size < 3 << 19), "{sizes:?}");
}

#[test]
fn a_snapshot_of_partial_input_is_still_partial() {
    let mut reader = Reader::default();
    reader.read_bytes("cluster", CLUSTER.into()).unwrap();
    reader.note_gap(Gap::Refused(Kind::PodDisruptionBudget));
    reader.note_gap(Gap::DebuggingSnapshot);
    reader.note_gap(Gap::NotPriced("Cluster default/0".into()));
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

    let decided = snapshot::DecisionRecord::new(objects.into(), &lowered, &planned, Default::default());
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
