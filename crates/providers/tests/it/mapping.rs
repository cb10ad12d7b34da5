//! Groups against a constraint, with no cluster.

use plimsoll_control::{Instance, InstanceState};
use plimsoll_engine::model::{Input, Money, Price};
use plimsoll_providers::{Inventory, Mapping, NodeGroup, Shape};
use plimsoll_testbed::Result;
use serde_json::{Value, json};

use crate::support::{assert_notice, input, offering, ready_node, settings};

fn template(instance_type: &str) -> Value {
    json!({"instanceType": instance_type, "capacity": {"cpu": "2", "memory": "8Gi"}})
}

/// `more` is written over a plain pool of `small` in zones a and b.
fn pool(name: &str, more: Value) -> Value {
    let mut pool = json!({"name": name, "availabilityZones": ["a", "b"], "nodeTemplates": [template("small")]});
    more.as_object().into_iter().flatten().for_each(|(field, value)| pool[field] = value.clone());
    pool
}

fn group(name: &str, zone: &str, more: Value) -> Result<NodeGroup> {
    let mut shape = pool("", more);
    shape["availabilityZones"] = json!(zone.split_terminator(',').collect::<Vec<_>>());
    Ok(NodeGroup {
        id: format!("id-{name}").into(),
        name: name.into(),
        min: 0,
        max: Some(10),
        target: 0,
        instances: Vec::new(),
        shape: Shape::Pool(serde_json::from_value(shape)?),
        hourly: None,
        pinned: None,
    })
}

fn with_nodes(group: NodeGroup, names: &[&str]) -> NodeGroup {
    let instance = |&name: &&str| Instance { id: name.into(), node: Some(name.into()), state: InstanceState::Alive };
    NodeGroup { target: names.len() as u32, instances: names.iter().map(instance).collect(), ..group }
}

fn map_to(groups: Vec<NodeGroup>, pools: Value, nodes: &[&str]) -> Result<(Mapping, Input)> {
    let mut input = input(&pools, &nodes.iter().map(|name| ready_node(name, "", json!({}))).collect::<Vec<_>>())?;
    Ok((Inventory { groups, ..Inventory::default() }.map_to(&mut input), input))
}

fn sold(input: &Input) -> Vec<bool> {
    input.constraint.pools[0].templates[0].prices.iter().map(Option::is_some).collect()
}

#[test]
fn a_group_finds_its_pool_by_name_label_or_likeness() -> Result<()> {
    let tainted = json!({"taints": [{"key": "batch", "effect": "NoSchedule"}]});
    let pools = json!([
        pool("plain", json!({"labels": {"kubernetes.io/os": "linux"}})),
        pool("shop", json!({"labels": {"kubernetes.io/os": "linux", "team": "shop"}})),
        pool("batch", tainted.clone()),
    ]);
    for (group, expected) in [
        (group("batch", "b", json!({}))?, offering("batch", "small", "b")),
        (group("x", "a", json!({"labels": {"plimsoll.dev/pool": "shop"}}))?, offering("shop", "small", "a")),
        (group("x", "a", json!({"labels": {"agentpool": "shop"}}))?, offering("shop", "small", "a")),
        (group("x", "b", json!({}))?, offering("plain", "small", "b")),
        (group("x", "a", json!({"labels": {"team": "shop"}}))?, offering("shop", "small", "a")),
        (group("x", "a", tainted)?, offering("batch", "small", "a")),
        (group("plain", "a", json!({"nodeTemplates": [template("unnamed")]}))?, offering("plain", "small", "a")),
    ] {
        assert_eq!(map_to(vec![group], pools.clone(), &[])?.0.groups[0].offering, expected);
    }
    Ok(())
}

#[test]
fn a_group_with_no_offering_is_left_alone_and_says_why() -> Result<()> {
    let pools = json!([pool("one", json!({})), pool("two", json!({}))]);
    let spot = json!({"nodeTemplates": [{"instanceType": "small", "capacityType": "spot"}]});
    for (group, why) in [
        (group("x", "a", json!({}))?, "fits both one and two"),
        (group("one", "c", json!({}))?, "pool one is not in c"),
        (group("one", "a", json!({"nodeTemplates": [{"instanceType": "huge"}]}))?, "no template for huge"),
        (group("x", "a", json!({"labels": {"plimsoll.dev/pool": "three"}}))?, "no pool three"),
        (group("x", "a", spot)?, "no pool has small"),
        (NodeGroup { shape: Shape::Unknown("nothing is known".into()), ..group("one", "a", json!({}))? }, "nothing is"),
    ] {
        let (mapping, input) = map_to(vec![with_nodes(group, &["n"])], pools.clone(), &["n"])?;
        assert_notice(&mapping.notices, why);
        assert_eq!((mapping.groups.len(), sold(&input), input.cluster.nodes[0].pool), (0, vec![false; 2], None));
    }
    Ok(())
}

#[test]
fn what_the_constraint_and_a_group_disagree_on_is_said() -> Result<()> {
    let own = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]});
    let groups = vec![group("shop", "a,b", own)?, group("twin", "a", json!({"labels": {"agentpool": "shop"}}))?];
    let (mapping, input) = map_to(groups, json!([pool("shop", json!({"labels": {"team": "shop"}}))]), &[])?;
    for words in [
        "lack the label team=shop",
        "have the taint gpu",
        "not tied to one zone",
        "id-twin is not scaled: group id-shop already delivers",
        "no group of the provider delivers small in b",
    ] {
        assert_notice(&mapping.notices, words);
    }
    assert_eq!(sold(&input), [true, false]);
    Ok(())
}

#[test]
fn each_zone_keeps_the_bounds_of_its_own_group() -> Result<()> {
    let full = NodeGroup { min: 1, max: Some(2), ..with_nodes(group("x", "a", json!({}))?, &["a1", "a2"]) };
    let other = NodeGroup { hourly: Some(Money(7)), pinned: Some("is busy"), ..group("y", "b", json!({}))? };
    let (groups, pools) = (vec![full, with_nodes(other, &["b1"])], json!([pool("shop", json!({}))]));

    let (_, input) = map_to(groups.clone(), pools.clone(), &["a1", "a2", "b1", "stray"])?;
    let (nodes, template) = (&input.cluster.nodes, &input.constraint.pools[0].templates[0]);
    let price = Price { hourly: Money(7), estimated: false };
    assert_eq!((template.max_nodes, &template.prices, nodes[2].price), (Some(12), &vec![None, Some(price)], price));
    let standing: Vec<_> = nodes.iter().map(|node| (node.pool, node.protection.as_deref())).collect();
    let (least, busy) = (Some("group id-x has a minimum of 1"), Some("group id-y is busy"));
    assert_eq!(standing, [(Some(0), least), (Some(0), None), (Some(0), busy), (None, None)]);

    // A full group stays open until its last node has come, or that node would be bought again elsewhere.
    assert_eq!(sold(&map_to(groups, pools, &["a1"])?.1), [true, true]);
    Ok(())
}

#[test]
fn discovered_pools_bind_to_the_groups_that_they_came_from() -> Result<()> {
    let namesake = NodeGroup { id: "other/x".into(), min: 2, ..group("x", "b", json!({}))? };
    let inventory = Inventory { groups: vec![group("x", "a", json!({}))?, namesake], ..Inventory::default() };
    let (mapping, input) = map_to(inventory.groups.clone(), json!(inventory.pools()), &[])?;
    let offerings: Vec<_> = mapping.groups.into_iter().map(|group| group.offering).collect();
    assert_eq!(offerings, [offering("id-x", "id-x", "a"), offering("other/x", "other/x", "b")]);
    assert_eq!((mapping.notices, input.constraint.pools[1].min_nodes), (Vec::new(), 2));
    Ok(())
}

#[test]
fn a_flag_of_another_provider_is_a_mistake() {
    for (flags, words) in [
        (&["--virtual-boot-time=1s"][..], "needs --provider virtual"),
        (&["--provider=virtual", "--clusterapi-cluster=a"], "needs --provider clusterapi"),
        (&["--provider=externalgrpc"], "--externalgrpc-config"),
        (&["--provider=externalgrpc", "--externalgrpc-config=absent.yaml"], "absent.yaml"),
        (&["--provider=clusterapi", "--provider-interval=0"], "at least 100ms"),
    ] {
        let error = settings(flags).and_then(|settings| Ok(settings.check()?)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
