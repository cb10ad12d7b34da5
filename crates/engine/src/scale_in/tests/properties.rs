use std::collections::BTreeSet;

use super::*;
use crate::model::{Safeguard, Safeguards};
use crate::options::Direction;
use crate::plan::NewNode;

const MEDIUM: Size = Size { pools: 3, templates: 4, nodes: 10, workloads: 10, replicas: 10 };

/// `PLIMSOLL_SEEDS` multiplies the number of seeds, for a longer run.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("PLIMSOLL_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}

fn obstructed(seed: u64) -> Input {
    let mut input = match seed % 4 {
        0 => sized_input(seed, MEDIUM),
        1 => sprawling_input(seed, 3 + seed as usize % 5),
        _ => thinned_input(seed, MEDIUM),
    };
    add_obstacles(&mut input, seed);
    input
}

#[test]
fn every_plan_is_safe() {
    let (mut seen, mut steps, mut replacements) = (BTreeSet::new(), 0, 0);
    for seed in seeds(160) {
        let input = obstructed(seed);
        let only = (seed % 5 == 0).then_some(Direction::ScaleIn);
        for placement in [Placement::Exact, Placement::Scheduler] {
            let plan = checked(
                &input,
                &Options { only, max_evictions: (seed % 7 == 0).then_some(3), ..options(placement) },
                seed,
            );
            let names = plan.scale_in.kept.iter().flat_map(|kept| &kept.blockers).map(|it| format!("{it:?}"));
            seen.extend(names.filter_map(|name| name.split([' ', '(']).next().map(str::to_owned)));
            steps += plan.scale_in.steps.len();
            replacements += plan.new_nodes.iter().filter(|node| node.step > 0).count();
        }
    }
    assert!(steps > 100 && replacements > 25 && seen.len() > 20, "{steps} steps, {replacements} bought, {seen:?}");
}

#[test]
fn plans_for_pods_with_volumes_and_devices_are_safe() {
    let mut moved = 0;
    for seed in seeds(120) {
        let input = thinned_input(seed, MEDIUM);
        let plan = checked(&input, &options([Placement::Exact, Placement::Scheduler][seed as usize % 2]), seed);
        let moves = plan.scale_in.steps.iter().flat_map(|step| &step.moves);
        moved += moves.filter(|it| !input.cluster.pods[it.pod].claims.is_empty()).count();
    }
    assert!(moved > 5, "{moved}");
}

#[test]
fn a_first_step_passes_its_second_look_while_nothing_changes() {
    let mut looked = 0;
    for seed in seeds(120) {
        let mut input = obstructed(seed);
        input.cluster.pods.retain(|pod| pod.node.is_some());
        let options = Options { only: Some(Direction::ScaleIn), ..Options::default() };
        let plan = checked(&input, &options, seed);
        let Some(step) = plan.scale_in.steps.first().filter(|_| plan.new_nodes.iter().all(|it| it.step != 1)) else {
            continue;
        };
        let nodes: Vec<NodeId> = step.removals.iter().map(|removal| removal.node).collect();
        let moves: Vec<_> =
            step.moves.iter().map(|it| (it.pod, crate::check::position(&input, &plan, it.node))).collect();
        let evicted = crate::recheck(&input, options.scale_in(), &nodes, &moves).map(|pods| pods.len());
        assert_eq!(evicted, Ok(step.moves.len() + step.dropped.len()), "seed {seed}");
        looked += usize::from(!moves.is_empty());
    }
    assert!(looked > 5, "{looked}");
}

#[test]
fn a_larger_cluster_is_halved_within_its_budgets() {
    for (seed, placement) in [(1, Placement::Exact), (2, Placement::Scheduler)] {
        let input = sprawling_input(seed, 60);
        let plan = checked(&input, &Options { eviction_cost: Some(Money::ZERO), ..options(placement) }, seed);
        let cost: Money = input.cluster.nodes.iter().map(|node| node.price.hourly).sum();
        assert!(
            saving(&input, &plan).units() > 0.45 * cost.units(),
            "{placement:?}: {:?} of {cost:?}",
            saving(&input, &plan)
        );
        assert!(plan.scale_in.steps.iter().all(|step| !step.indivisible));
    }
}

#[test]
fn planning_again_finds_only_what_the_rule_against_churn_barred() {
    let mut unsettled = Vec::new();
    for seed in seeds(24) {
        let mut input = sprawling_input(seed, 2 + 3 * seed as usize % 19);
        // It speaks of the zones that pods start in, which the first plan changes.
        input.constraint.pools[0].scale_in.safeguards = Safeguards::default().without(Safeguard::Zones);
        let first = checked(&input, &options(Placement::Exact), seed);
        let result = observed(&input, &crate::check::scale_in(&input, &first).unwrap());
        let second = checked(&result, &options(Placement::Exact), seed);
        assert!(!first.scale_in.steps.is_empty(), "seed {seed}");
        let was_removed = |new: &NewNode| {
            removed(&first).concat().iter().any(|&old| input.cluster.nodes[old].template == Some(new.offering.template))
        };
        if !(second.scale_in.steps.is_empty() || second.new_nodes.iter().any(was_removed)) {
            unsettled.push((
                seed,
                saving(&result, &second).units(),
                removed(&second),
                bought(&result, &second).join(" "),
            ));
        }
    }
    assert_eq!(unsettled, []);
}

#[test]
fn the_plan_does_not_depend_on_the_number_of_threads() {
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (one, four) = (on(1), on(4));
    for seed in seeds(4) {
        let (input, placement) =
            (sprawling_input(seed, 7), [Placement::Exact, Placement::Scheduler][seed as usize % 2]);
        let plan = || crate::advise(&input, &options(placement), &Monitor::default());
        assert_eq!(one.install(plan), four.install(plan), "seed {seed}");
    }
}

#[test]
fn a_search_that_is_stopped_at_once_still_gives_a_safe_plan() {
    for seed in seeds(40) {
        let (input, monitor) = (obstructed(seed), Monitor::default());
        monitor.stop();
        let plan = crate::advise(&input, &Options::default(), &monitor);
        assert_eq!(crate::check::scale_in(&input, &plan).err(), None, "seed {seed}");
    }
}
