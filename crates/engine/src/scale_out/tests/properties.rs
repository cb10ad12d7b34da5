use super::*;
use crate::model::{Ids, Promise, Promised};
use crate::plan::{Target, Warning};
use crate::refusal::Obstacle;
use crate::testing::*;

const LARGE: Size = Size { pools: 3, templates: 4, nodes: 8, workloads: 16, replicas: 60 };

#[test]
fn optimal_never_costs_more_than_a_greedy_strategy() {
    let (mut compared, mut cheaper, mut most_pods) = (0, 0, 0);
    let inputs = (0..seeds(200))
        .map(|seed| (seed, random_input(seed)))
        .chain((0..seeds(12)).map(|seed| (seed, sized_input(seed, LARGE))));
    for (seed, input) in inputs {
        let waiting = input.cluster.pods.iter().filter(|pod| pod.asks_for_node()).count();
        if waiting > 500 {
            continue;
        }
        let optimal = checked(&input, &exact(Strategy::Optimal), seed);
        for strategy in [Strategy::LeastCost, Strategy::LeastWaste] {
            let greedy = checked(&input, &exact(strategy), seed);
            if placed(&greedy) == placed(&optimal) && greedy.warnings == optimal.warnings {
                assert!(cost(&optimal) <= cost(&greedy), "seed {seed}, {waiting} pods, {strategy:?}");
                compared += 1;
                cheaper += usize::from(cost(&optimal) < cost(&greedy));
                most_pods = most_pods.max(waiting);
            }
        }
    }
    assert!(
        compared > 200 && cheaper > 20 && most_pods > 200,
        "{compared} compared, {cheaper} cheaper, up to {most_pods} pods"
    );
}

#[test]
fn nothing_is_bought_again_for_pods_that_were_promised_room() {
    let mut repeated = 0;
    for seed in 0..seeds(150) {
        let mut input = random_input(seed);
        let first = checked(&input, &exact(Strategy::Optimal), seed);
        if !first.unsatisfied.is_empty() || !first.preempted.is_empty() || first.new_nodes.is_empty() {
            continue;
        }
        let promise = |(target, node): (Target, Promised)| {
            let pods = first.assignments.iter().filter(|it| it.node == target).map(|it| &input.cluster.pods[it.pod]);
            Promise { node, pods: pods.map(|pod| (pod.namespace.clone(), pod.name.clone())).collect() }
        };
        let awaited = first.awaited_nodes.iter().enumerate().map(|(at, node)| (Target::Awaited(at), node.offering));
        let bought = first.new_nodes.iter().enumerate().map(|(at, node)| (Target::New(at), node.offering));
        let ordered = awaited.chain(bought).map(|(target, place)| (target, Promised::Ordered(place)));
        let nodes = input.cluster.nodes.iter_enumerated();
        let there = nodes.map(|(at, node)| (Target::Existing(at), Promised::Registered(node.name.clone())));
        input.feedback.promises = ordered.chain(there).map(promise).collect();
        input.feedback.ordered.clear();
        assert_eq!(checked(&input, &exact(Strategy::Optimal), seed).new_nodes, [], "seed {seed}");
        repeated += 1;
    }
    assert!(repeated > 15, "{repeated}");
}

#[test]
fn the_plan_does_not_depend_on_the_number_of_threads() {
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (one, four) = (on(1), on(4));
    for seed in 0..seeds(40) {
        let (input, options) = (random_input(seed), Options::default());
        let plan = || crate::advise(&input, &options, &Monitor::default());
        assert_eq!(one.install(plan), four.install(plan), "seed {seed}");
    }
}

#[test]
fn a_search_that_is_stopped_at_once_still_gives_a_valid_plan() {
    let mut cut_short = 0;
    for seed in 0..seeds(100) {
        for strategy in [Strategy::Optimal, Strategy::LeastCost] {
            let (input, monitor) = (random_input(seed), Monitor::default());
            monitor.stop();
            let plan = crate::advise(&input, &Options { placement: Placement::Scheduler, ..exact(strategy) }, &monitor);
            assert_eq!(crate::check::scale_out(&input, &plan).err(), None, "seed {seed}");
            cut_short += usize::from(plan.warnings.contains(&Warning::CutShort) && !plan.new_nodes.is_empty());
        }
    }
    assert!(cut_short > 50);
}

#[test]
fn a_pod_is_rarely_left_waiting_for_the_sake_of_other_pods_spread() {
    let (mut groups, mut sacrificed) = (0, 0);
    for seed in 0..seeds(300) {
        for group in checked(&random_input(seed), &exact(Strategy::Optimal), seed).unsatisfied {
            assert!(group.pools.iter().all(|pool| pool.obstacle != Obstacle::OutOfTime), "seed {seed}");
            groups += 1;
            if group.pools.iter().any(|pool| pool.obstacle == Obstacle::BreaksSpread) {
                println!("seed {seed}: pods {:?}", group.pods);
                sacrificed += 1;
            }
        }
    }
    assert!(groups > 100 && sacrificed * 50 <= groups, "{sacrificed} of {groups}");
}

#[test]
fn plans_that_require_preferences_obey_the_original_rules() {
    for seed in 0..seeds(100) {
        let input = random_input(seed);
        let plain = checked(&input, &exact(Strategy::Optimal), seed);
        let strict = checked(&input, &Options { require_preferences: true, ..exact(Strategy::Optimal) }, seed);
        assert!(strict.assignments.len() >= plain.assignments.len(), "seed {seed}");
    }
}
