//! Stand-ins on each of their terms.

use std::sync::Arc;

use crate::model::{Input, NodeId, Pod, StandIn, Terms, Timestamp};
use crate::monitor::Monitor;
use crate::options::{Direction, Options, Placement};
use crate::plan::Plan;
use crate::refusal::Obstacle;
use crate::testing::*;
use crate::{advise, check};

/// Each pod fills a node. Groups are as old as the first letters of their names say.
fn group(name: &str, terms: Terms, count: usize) -> Vec<Pod> {
    let stand_in = Some(Arc::new(StandIn { kind: "Request".into(), name: name.into(), terms }));
    let created = Some(Timestamp(name.as_bytes()[0].into()));
    replicas(&Pod { stand_in, created, priority: -1, ..pod(name, 4000, 1) }, count)
}

fn cluster(empty_nodes: usize, most_bought: u32, pods: &[Vec<Pod>]) -> Input {
    let mut pool = pool("general", &["east"], vec![template("one", 4000, 8, 1.0)]);
    pool.max_nodes = Some(most_bought);
    let nodes = (0..empty_nodes).map(|number| node(&format!("old-{number}"), "east", 4000, 8)).collect();
    input(vec![pool], nodes, pods.concat())
}

/// How many nodes are bought, and the owner of each pod that is placed.
fn outcome(input: &Input) -> (usize, String, Plan) {
    let plan = advise(input, &Options::default(), &Monitor::default());
    check::scale_out(input, &plan).unwrap();
    let mut owners: Vec<&str> = plan.assignments.iter().map(|it| &input.cluster.pods[it.pod].name[..1]).collect();
    owners.sort_unstable();
    (plan.new_nodes.len(), owners.concat(), plan)
}

#[test]
fn nothing_is_bought_for_a_group_that_fits_only_in_part() {
    let (bought, placed, _) = outcome(&cluster(1, 3, &[group("a", Terms::AllOrNone, 4)]));
    assert_eq!((bought, &*placed), (3, "aaaa"));
    let (bought, placed, plan) = outcome(&cluster(1, 3, &[group("a", Terms::AllOrNone, 5)]));
    assert_eq!((bought, &*placed), (0, ""));
    let [refusal] = &plan.unsatisfied[..] else { panic!("{:?}", plan.unsatisfied) };
    assert_eq!((refusal.pods.len(), refusal.would_fit), (5, 4));
    assert!(matches!(refusal.pools[0].obstacle, Obstacle::Limit { limit: 3, .. }));
    let (bought, placed, _) = outcome(&cluster(1, 3, &[group("a", Terms::BestEffort, 5)]));
    assert_eq!((bought, &*placed), (3, "aaaa"));
}

#[test]
fn groups_are_served_oldest_first_and_a_misfit_holds_up_none() {
    let sizes = [("d", 1), ("c", 3), ("b", 3), ("a", 9)];
    let mut pods = sizes.map(|(name, count)| group(name, Terms::AllOrNone, count)).to_vec();
    pods.push(vec![pod("real", 4000, 1)]);
    let (bought, placed, plan) = outcome(&cluster(0, 5, &pods));
    assert_eq!((bought, &*placed), (5, "bbbdr"));
    assert_eq!(plan.unsatisfied.iter().map(|it| (it.pods.len(), it.would_fit)).collect::<Vec<_>>(), [(9, 4), (3, 1)]);
}

#[test]
fn a_check_gets_only_room_that_is_there_and_that_nothing_else_wants() {
    let checks = [group("a", Terms::AllOrNoneUnbought, 3), group("b", Terms::AllOrNoneUnbought, 2)];
    let (bought, placed, plan) = outcome(&cluster(3, 9, &[checks.concat(), vec![pod("real", 4000, 1)]]));
    assert_eq!((bought, &*placed, plan.unsatisfied[0].would_fit), (0, "bbr", 2));

    let small = group("a", Terms::AllOrNoneUnbought, 1).remove(0);
    let small = Pod { requests: pod("small", 1, 0).requests, ..small };
    let (bought, placed, _) = outcome(&cluster(0, 9, &[vec![small, pod("real", 1000, 1)]]));
    assert_eq!((bought, &*placed), (1, "r"));
}

#[test]
fn booked_room_is_not_given_twice_and_is_not_bought_again() {
    let (bought, placed, _) = outcome(&cluster(2, 9, &[group("a", Terms::AllOrNone, 2), group("b", Terms::Booked, 3)]));
    assert_eq!((bought, &*placed), (2, "aabb"));
}

#[test]
fn a_group_that_cannot_be_whole_keeps_no_node() {
    for (pods, is_kept) in [(2, true), (3, false)] {
        let mut input = cluster(2, 2, &[group("a", Terms::AllOrNone, pods)]);
        input.cluster.nodes.iter_mut().for_each(|node| (node.pool, node.template) = (Some(0), Some(0)));
        input
            .cluster
            .nodes
            .iter_mut()
            .for_each(|node| node.price = input.constraint.pools[0].templates[0].prices[0].unwrap());
        for only in [None, Some(Direction::ScaleIn)] {
            let plan = advise(&input, &Options { only, ..Options::default() }, &Monitor::default());
            check::scale_in(&input, &plan).unwrap();
            assert_eq!(plan.scale_in.steps.is_empty(), is_kept, "{pods} pods, {only:?}");
        }
        assert_eq!(
            crate::recheck(&input, Options::default().scale_in(), &[NodeId::new(0)], &[]).is_err(),
            is_kept,
            "{pods} pods"
        );
    }
}

#[test]
fn in_random_clusters_no_group_is_split() {
    let (mut whole, mut refused) = (0, 0);
    for seed in 0..super::seeds(120) {
        let mut input = random_input(seed);
        let all_terms = [Terms::AllOrNone, Terms::AllOrNone, Terms::AllOrNoneUnbought, Terms::Booked];
        let asking = input.cluster.pods.iter_mut().filter(|pod| pod.asks_for_node());
        for (pod, (terms, number)) in asking.zip(all_terms.into_iter().zip(0..).cycle()).take(12) {
            pod.stand_in = Some(Arc::new(StandIn { kind: "Request".into(), name: format!("{number}").into(), terms }));
        }
        let placement = if seed % 2 == 0 { Placement::Exact } else { Placement::Scheduler };
        let plan = advise(&input, &Options { placement, ..Options::default() }, &Monitor::default());
        check::scale_in(&input, &plan).unwrap_or_else(|fault| panic!("seed {seed}: {fault:?}"));
        whole += plan.assignments.iter().filter(|it| input.cluster.pods[it.pod].stand_in.is_some()).count();
        refused += plan.unsatisfied.iter().filter(|it| it.would_fit > 0).count();
    }
    assert!(whole > 100 && refused > 10, "{whole} pods placed, {refused} groups refused");
}
