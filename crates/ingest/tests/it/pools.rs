//! The constraint, feedback and prices.

use std::time::Duration;

use plimsoll_engine::model::{CapacityType, Money, OfferingRef, Price};
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::lower::Scenario;

use crate::support::*;

const PRICES: &str = r#"[
  {"instanceType": "m", "region": "r", "hourlyPrice": 1.0, "VCPU": 4, "memory": 16},
  {"instanceType": "m", "region": "r", "hourlyPrice": 1.5, "availabilityZone": "b"},
  {"instanceType": "m", "region": "r", "hourlyPrice": 0.3, "availabilityZone": "a", "capacityType": "spot"},
  {"instanceType": "m", "region": "r", "hourlyPrice": 2.0, "os": "Windows"},
  {"instanceType": "m", "region": "elsewhere", "hourlyPrice": 9.0}
]"#;

fn priced(files: &[&str]) -> Scenario {
    try_scenario(files, &prices(PRICES).unwrap(), WhatIf::default()).unwrap()
}

fn listed(units: f64) -> Price {
    Price { hourly: Money::from_units(units), estimated: false }
}

fn zonal(templates: &str) -> String {
    constraint(&format!("region: r, availabilityZones: [a, b], nodeTemplates: [{templates}]"))
}

#[test]
fn a_template_is_priced_by_zone_capacity_type_and_os() {
    let scenario = priced(&[&zonal(
        "{instanceType: m}, {name: s, instanceType: m, capacityType: spot}, \
         {name: w, instanceType: m, labels: {kubernetes.io/os: windows}}, {instanceType: rare, capacity: {cpu: 2, memory: 8Gi}}",
    )]);
    let templates = &scenario.input.constraint.pools[0].templates;
    let estimate = Some(Price { hourly: Money::from_units(2.0 * 0.033 + 8.0 * 0.0045), estimated: true });
    let expected =
        [[Some(listed(1.0)), Some(listed(1.5))], [Some(listed(0.3)), None], [Some(listed(2.0)); 2], [estimate; 2]];
    assert_eq!(templates.iter().map(|template| template.prices.clone()).collect::<Vec<_>>(), expected);
    assert_eq!(["cpu", "memory", "pods"].map(|name| templates[0].allocatable.get(name)), [4000, 16 * GIB, 110]);
    assert_has(&said(&scenario, "PriceEstimated"), &["no price for rare:", "0.033"]);
}

#[test]
fn allocatable_is_capacity_less_both_reservations() {
    let template = "{instanceType: m, capacity: {cpu: 2, memory: 8Gi, pods: 20}, kubeReservedCapacity: {cpu: 80m, pid: 20k}, systemReservedCapacity: {cpu: 20m}}";
    let scenario = priced(&[&zonal(template)]);
    let allocatable = &scenario.input.constraint.pools[0].templates[0].allocatable;
    assert_eq!(*allocatable, [("cpu", 1900), ("memory", 8 * GIB), ("pods", 20)].into_iter().collect());
}

#[test]
fn a_node_finds_its_pool_template_and_price() {
    let of_type = |name, labels: &str| node(name, &format!("node.kubernetes.io/instance-type: m, {labels}"), "");
    let scenario = priced(&[
        &zonal("{instanceType: m}, {name: s, instanceType: m, capacityType: spot}"),
        &of_type("1", "plimsoll.dev/pool: general, topology.kubernetes.io/zone: b"),
        &of_type(
            "2",
            "eks.amazonaws.com/nodegroup: general, eks.amazonaws.com/capacityType: SPOT, topology.kubernetes.io/zone: a",
        ),
        &of_type(
            "3",
            "plimsoll.dev/pool: gone, karpenter.sh/nodepool: general, topology.kubernetes.io/region: elsewhere",
        ),
    ]);
    let found: Vec<_> = scenario
        .input
        .cluster
        .nodes
        .iter()
        .map(|node| (node.pool, node.template, node.capacity_type, node.price))
        .collect();
    let expected = [
        (Some(0), Some(0), CapacityType::OnDemand, listed(1.5)),
        (Some(0), Some(1), CapacityType::Spot, listed(0.3)),
        (None, None, CapacityType::OnDemand, listed(9.0)),
    ];
    assert_eq!(found, expected);
    assert_has(&said(&scenario, "UnknownPool"), &["1 node (3)"]);
}

#[test]
fn what_a_pool_leaves_out_comes_from_its_nodes() {
    let labels = "plimsoll.dev/pool: general, node.kubernetes.io/instance-type: own, kubernetes.io/arch: arm64, \
                  topology.kubernetes.io/region: r, topology.kubernetes.io/zone: b";
    let scenario = scenario(&[constraint("nodeTemplates: [{instanceType: own}]"), node("n", labels, "")]);
    let pool = &scenario.input.constraint.pools[0];
    assert_eq!((&*pool.region, &pool.zones[..]), ("r", &["b".into()][..]));
    assert_eq!((&*pool.templates[0].architecture, pool.templates[0].allocatable.get("cpu")), ("arm64", 3900));
}

#[test]
fn feedback_is_matched_to_offerings() {
    let feedback = "
kind: ScalingFeedback
spec:
  constraintRef: {name: shop}
  scaleOutErrorInfos: [{instanceType: m, availabilityZone: a, failCount: 2, errorType: ResourceExhaustedError}]
  scaleInErrorInfo: {nodeNames: [stuck]}
  provisioning:
    - {poolName: general, templateName: m, availabilityZone: b, count: 3}
    - {poolName: general, templateName: gone, availabilityZone: b, count: 1}
";
    let constraint = zonal("{instanceType: m}").replace("region", "defaultBackoffPolicy: {initialBackoff: 1h}, region");
    let scenario = priced(&[&constraint, feedback]);
    let input = &scenario.input;
    assert_eq!(input.feedback.ordered, [(OfferingRef { pool: 0, template: 0, zone: 1 }, 3)]);
    assert_eq!((input.feedback.failures[0].count, input.feedback.failures[0].time), (2, input.now));
    assert_eq!(input.feedback.undeletable, ["stuck".into()]);
    assert_eq!(input.constraint.pools[0].backoff.after(1), Duration::from_hours(1));
    assert_has(&said(&scenario, "FeedbackIgnored"), &["template gone"]);

    let foreign = priced(&[&constraint, &feedback.replace("shop", "bank")]);
    assert!(foreign.input.feedback.failures.is_empty());
    assert_has(&said(&foreign, "FeedbackIgnored"), &["bank"]);
}
