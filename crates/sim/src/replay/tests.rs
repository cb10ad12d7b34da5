use plimsoll_engine::model::ScaleInMode;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::testing::load;

fn policy(name: &str, trace: &str, objects: &str) -> Policy {
    Policy { name: name.into(), load: load(trace, objects), settings: Settings::default() }
}

fn replayed(policies: &[Policy], conditions: &Conditions) -> Replay {
    replay("trace", policies, conditions, &Progress::default())
}

#[test]
fn one_pod_costs_its_node_from_launch_to_shutdown() {
    let replay = replayed(&[policy("a", "arrival,duration,cpu\n0,10h,2", "")], &Conditions::default());
    let run = &replay.runs[0];
    // The batch closes after 2 s, and the node boots in 90 s.
    assert_eq!((run.pods_placed, run.pending_seconds_p50, run.pending_seconds_p99), (1, 92, 92));
    assert_eq!((run.nodes_added, run.nodes_removed, run.peak_nodes, run.evictions), (1, 1, 1, 0));
    assert_eq!((run.lower_bound_cost, replay.seconds), (10.0, 11 * 3600 + 92));
    // It is held for 10 minutes, and the rest is boot, review and shutdown.
    assert!((10.0 + 11.5 / 60.0..10.0 + 14.0 / 60.0).contains(&run.cost), "{}", run.cost);
    let charted = run.series.cost_hourly.iter().sum::<f64>() * run.series.step_seconds as f64 / 3600.0;
    assert!((charted - run.cost).abs() < 1e-3);
}

#[test]
fn runs_end_together_once_the_slowest_has_worked_off_its_queue() {
    let trace = "arrival,duration,cpu,count\n0,2h,8,3";
    let (mut capped, mut lavish) = (policy("capped", trace, ""), policy("lavish", trace, ""));
    capped.load.scenario.input.constraint.limits.max_nodes = Some(1);
    lavish.load.scenario.input.constraint.pools[0].scale_in.mode = ScaleInMode::Never;
    let replay = replayed(&[lavish, capped], &Conditions::default());
    let [lavish, capped] = &replay.runs[..] else { panic!("two runs") };
    assert_eq!((replay.seconds, &*replay.best), (7 * 3600 + 92, "capped"));
    assert_eq!((capped.pods_placed, capped.pending_seconds_max), (3, 4 * 3600 + 92));
    assert!((lavish.cost - 9.0 * 7.0).abs() < 0.3 && lavish.nodes_removed == 0);
}

#[test]
fn a_pod_that_fits_nothing_is_named_and_does_not_hold_up_the_end() {
    let replay =
        replayed(&[policy("a", "name,arrival,duration,cpu\nhuge,0,1h,99\nfine,0,1h,1", "")], &Conditions::default());
    let run = &replay.runs[0];
    assert_eq!((run.pods_read, run.pods_placed, replay.seconds), (2, 1, 2 * 3600 + 92));
    assert_eq!((&*run.warnings[0].code, &run.warnings[0].objects[..]), ("PodsNotPlaced", &["default/huge".into()][..]));
}

#[test]
fn the_bound_knows_a_node_that_is_cheaper_than_any_on_sale() {
    let node = "{kind: Node, apiVersion: v1, status: {allocatable: {cpu: 64, memory: 64Gi, pods: 110}},
        metadata: {name: old, labels: {node.kubernetes.io/instance-type: small, topology.kubernetes.io/region: north}}}";
    let run = &replayed(&[policy("a", "arrival,duration,cpu,count\n0,10h,2,30", node)], &Conditions::default()).runs[0];
    assert_eq!((run.cost, run.lower_bound_cost, run.nodes_added), (11.0, 10.0, 0));
}

#[test]
fn the_bound_is_under_the_cost_and_counts_short_pods() {
    for seed in 0..4 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (mut trace, mut core_hours) = ("arrival,duration,cpu_milli".to_owned(), 0.0);
        for _ in 0..if seed == 0 { 300 } else { 16 } {
            let (arrival, length) =
                (random.random_range(0..7200), random.random_range(1..if seed == 0 { 20 } else { 5000 }));
            let millicores = random.random_range(1..=8) * 400;
            trace += &format!("\n{arrival},{length},{millicores}");
            core_hours += f64::from(length * millicores) / 3.6e6;
        }
        let conditions = Conditions { faults: Fault::ALL[..seed as usize * 3].into(), seed, ..Conditions::default() };
        let policies = [policy("a", &trace, "")];
        let replay = replayed(&policies, &conditions);
        let run = &replay.runs[0];
        assert!(core_hours * 3.0 / 8.0 <= run.lower_bound_cost + 1e-6 && run.lower_bound_cost < run.cost, "{run:?}");
        assert_eq!(replay, replayed(&policies, &conditions), "a replay repeats");
    }
}
