//! What a caller that plans again and again depends on.

use super::*;

fn with_headroom(mut input: Input, millicores: i64, pods: u32) -> Input {
    input.constraint.headroom.push(Headroom { shape: pod("spare", millicores, 1), size: HeadroomSize::Pods(pods) });
    crate::headroom::add_stand_ins(&mut input);
    input
}

#[test]
fn the_marks_on_candidates_do_not_change_the_plan() {
    for seed in 0..6 {
        let (mut input, options) = (sprawling_input(seed, 6), Options::default());
        let first = checked(&input, &options, seed);
        for node in removed(&first).concat() {
            let mark = Taint { effect: TaintEffect::PreferNoSchedule, ..taint(CANDIDATE_TAINT) };
            input.cluster.nodes[node].taints.push(mark);
        }
        assert_eq!(checked(&input, &options, seed), first);
    }
}

#[test]
fn headroom_keeps_no_empty_node_while_another_has_the_room() {
    let input = with_headroom(fleet(vec![medium()], &[0, 0], vec![pod("web", 2000, 1).owned().on("n0")]), 500, 2);
    assert_eq!(removed(&plan(&input)), [[1]]);
}

#[test]
fn headroom_prefers_the_nodes_that_a_minimum_keeps_anyway() {
    let mut input = fleet(vec![medium(), template("large", 16_000, 64, 0.8)], &[0, 1], Vec::new());
    let mut other = input.constraint.pools[0].clone();
    other.name = "other".into();
    input.constraint.pools[0].min_nodes = 1;
    input.constraint.pools.push(other);
    input.cluster.nodes[1].pool = Some(1);
    assert_eq!(removed(&plan(&with_headroom(input, 500, 2))), [[1]]);
}

#[test]
fn no_pod_is_evicted_that_the_scheduler_would_put_into_the_headroom() {
    let pods = vec![pod("a", 1700, 1).owned().on("n0"), pod("b", 1700, 1).owned().on("n1")];
    let input = with_headroom(fleet(vec![medium()], &[0, 0, 0], pods), 3000, 1);
    assert_eq!(removed(&checked(&input, &options(Placement::Exact), "steered")).len(), 1);
    assert!(removed(&checked(&input, &options(Placement::Scheduler), "unsteered")).is_empty());
}

#[test]
fn nor_is_an_expendable_one() {
    let pods = vec![Pod { priority: -100, ..pod("filler", 3000, 1).owned().on("n0") }];
    let input = with_headroom(fleet(vec![medium()], &[0, 0], pods), 3000, 1);
    assert!(removed(&checked(&input, &options(Placement::Scheduler), "unsteered")).is_empty());
}
