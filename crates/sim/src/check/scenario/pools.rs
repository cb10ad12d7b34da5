//! A scenario's constraint, and the nodes that it starts with.

use plimsoll_engine::check::new_node;
use plimsoll_engine::model::{
    BackoffPolicy, CPU, CapacityType, Constraint, ControlPolicy, Input, Limits, Money, Name, Node, OfferingRef, PODS,
    Pool, Portion, Price, Replace, Resources, STEERING_TAINT, ScaleInMode, ScaleInPolicy, Taint, TaintEffect, Template,
    Timestamp, Window,
};

use super::{Dice, amounts};

/// On the pool of that name.
pub(super) const BATCH_TAINT: &str = "batch";

pub(super) fn constraint(dice: &mut Dice, steering: bool) -> Constraint {
    let zones: Vec<Name> = ["a", "b", "c"].into_iter().take(dice.among(1..=3) as usize).map(Name::from).collect();
    let mut pools = vec![pool(dice, "general", CapacityType::OnDemand, &zones)];
    pools.extend(
        dice.maybe(40, |dice| Pool { priority: dice.pick(&[0, 1]), ..pool(dice, "spot", CapacityType::Spot, &zones) }),
    );
    pools.extend(dice.maybe(25, |dice| Pool {
        taints: vec![taint(BATCH_TAINT)],
        ..pool(dice, BATCH_TAINT, CapacityType::OnDemand, &zones[..1])
    }));
    pools.iter_mut().for_each(|pool| pool.startup_taints.extend(steering.then(|| taint(STEERING_TAINT))));
    let limits = Limits {
        max_nodes: dice.maybe(20, |dice| dice.among(4..=10)),
        max: cores(dice.maybe(10, |dice| dice.among(24..=48))),
        ..Limits::default()
    };
    Constraint { limits, pools, control: control(dice), ..Constraint::default() }
}

fn taint(key: &str) -> Taint {
    Taint { key: key.into(), value: Name::default(), effect: TaintEffect::NoSchedule }
}

fn cores(most: Option<u32>) -> Resources {
    most.map(|most| (CPU, 1000 * i64::from(most))).into_iter().collect()
}

fn pool(dice: &mut Dice, name: &str, capacity_type: CapacityType, zones: &[Name]) -> Pool {
    let sizes = dice.pick::<&[i64]>(&[&[4], &[2, 4], &[4, 8], &[2, 8], &[2, 4, 8]]);
    let modes = [
        [ScaleInMode::Consolidate; 4],
        [ScaleInMode::Consolidate, ScaleInMode::WhenIdle, ScaleInMode::WhenIdle, ScaleInMode::Never],
    ];
    Pool {
        name: name.into(),
        region: "north".into(),
        zones: zones.to_vec(),
        min_nodes: dice.maybe(20, |dice| dice.among(1..=2)).unwrap_or(0),
        max_nodes: dice.maybe(25, |dice| dice.among(2..=6)),
        quota: cores(dice.maybe(10, |dice| dice.among(16..=32))),
        startup_taints: Vec::from_iter(dice.maybe(20, |_| taint("example.com/agent-not-ready"))),
        backoff: BackoffPolicy { initial: dice.seconds(60..=300), max: dice.seconds(600..=1800) },
        scale_in: ScaleInPolicy {
            mode: dice.pick(modes.as_flattened()),
            hold: dice.seconds(30..=600),
            min_node_age: dice.seconds(0..=600),
            node_budget: dice.pick(&[Portion::Percent(10), Portion::Percent(50), Portion::Count(3)]),
            replace: dice.pick(&[Replace::Never, Replace::OnDemand, Replace::OnDemand, Replace::OnDemandAndSpot]),
            ..ScaleInPolicy::default()
        },
        templates: sizes.iter().map(|&cores| template(dice, cores, capacity_type, zones.len())).collect(),
        ..Pool::default()
    }
}

fn template(dice: &mut Dice, cores: i64, capacity_type: CapacityType, zones: usize) -> Template {
    let with_slots =
        |own: Resources| own.iter().map(|(name, amount)| (name.clone(), amount)).chain([(PODS.into(), 110)]).collect();
    let rate = if capacity_type == CapacityType::Spot { 0.0002 } else { 0.0005 };
    let hourly = Money::from_units(rate * cores as f64 * f64::from(dice.among(85..=115)));
    let name = Name::from(format!("m{cores}"));
    Template {
        instance_type: name.clone(),
        name,
        architecture: "amd64".into(),
        capacity_type,
        capacity: with_slots(amounts(1000 * cores, 4096 * cores)),
        allocatable: with_slots(amounts(1000 * cores - 100, 4096 * cores - 512)),
        max_nodes: dice.maybe(5, |dice| dice.among(2..=4)),
        prices: vec![Some(Price { hourly, estimated: false }); zones],
        ..Template::default()
    }
}

fn control(dice: &mut Dice) -> ControlPolicy {
    let window = |dice: &mut Dice| Window {
        days: [true; 7],
        opens: dice.among(10..=110) as u16,
        closes: 23 * 60,
        time_zone: "UTC".into(),
    };
    ControlPolicy {
        provisioning_timeout: dice.seconds(400..=900),
        delay_after_scale_out: dice.seconds(60..=600),
        drain_timeout: dice.seconds(180..=600),
        maintenance_windows: Vec::from_iter(dice.maybe(10, window)),
        ..ControlPolicy::default()
    }
}

/// No more than any maximum allows.
pub(super) fn first_nodes(dice: &mut Dice, input: &Input) -> Vec<Node> {
    let pool = &input.constraint.pools[0];
    let node = |number| {
        let mut any = |length: usize| dice.among(0..=length as u32 - 1) as usize;
        let place = OfferingRef { pool: 0, template: any(pool.templates.len()), zone: any(pool.zones.len()) };
        let mut node = new_node(input, place, format!("first-{number}").into());
        node.created = Some(Timestamp(input.now.0 - 86_400));
        node.protection = dice.maybe(15, |_| "karpenter.sh/do-not-disrupt=true".into());
        if dice.chance(15) {
            (node.pool, node.template) = (None, None);
        }
        node
    };
    let mut nodes: Vec<Node> = (0..2).map(node).collect();
    nodes.truncate(dice.among(0..=2) as usize);
    nodes
}
