use std::sync::Mutex;

use plimsoll_control::{Action, Answer, Event, InstanceState, Observation, Operation, Outcome, State};
use plimsoll_engine::model::CapacityType;

use super::*;
use crate::testing::{NOW, WORKLOADS, load};

const HOUR: Duration = Duration::from_hours(1);

fn setup(trace: &str, objects: &str) -> Setup {
    let load = load(trace, objects);
    Setup::new(load.scenario.input, load.tasks)
}

fn one_pod() -> Setup {
    setup("name,arrival,duration,cpu\na,60,,1", "")
}

fn with_fault(setup: Setup, fault: Fault, minutes: std::ops::Range<u64>, pick: u64) -> Setup {
    let (from, until) = (Duration::from_mins(minutes.start), Duration::from_mins(minutes.end));
    Setup { episodes: vec![Episode { fault, from, until, pick }], ..setup }
}

fn run<'a>(setup: &'a Setup, step: Step<'a>, length: Duration) -> World<'a> {
    let mut world = World::new(setup, step);
    world.run_until(length, &mut ());
    world
}

/// In seconds, when each pod was made, bound and ended.
fn lives(world: &World) -> Vec<(i64, Option<i64>, Option<i64>)> {
    let second = |time: Timestamp| time.0 - NOW.0;
    world
        .history()
        .lives
        .iter()
        .map(|life| (second(life.created), life.bound.map(second), life.ended.map(second)))
        .collect()
}

/// In place of the loop, does each operation at its second and notes what it is shown.
fn scripted<'a>(
    operations: &'a [(i64, Operation)],
    seen: &'a Mutex<Vec<Observation>>,
) -> impl Fn(&mut State, Observation, Timestamp) -> Outcome + Sync + 'a {
    move |_, observation, now| {
        seen.lock().unwrap().push(observation);
        let due = operations.iter().filter(|(second, _)| NOW.0 + second == now.0);
        Outcome {
            actions: due.map(|(_, operation)| Action { operation: operation.clone(), reason: String::new() }).collect(),
            wake: operations.iter().map(|(second, _)| Timestamp(NOW.0 + second)).find(|&time| time > now),
            ..Outcome::default()
        }
    }
}

fn answers(seen: &Mutex<Vec<Observation>>) -> Vec<Answer> {
    seen.lock().unwrap().iter().flat_map(|seen| &seen.replies).map(|reply| reply.answer.clone()).collect()
}

fn large() -> Offering {
    Offering { pool: "general".into(), template: "large".into(), zone: "a".into() }
}

fn resize(from: u32, to: u32) -> Operation {
    Operation::Resize { offering: large(), from, to }
}

fn evict(namespace: &str, name: &str) -> Operation {
    Operation::Evict { pod: PodName { namespace: namespace.into(), name: name.into() }, node: "general-1".into() }
}

#[test]
fn a_year_of_idle_time_takes_no_steps() {
    let setup = setup("arrival,duration,cpu\n0,10m,1\n365d,10m,1", "");
    let world = run(&setup, &the_loop, 366 * 24 * HOUR);
    assert!(world.history().steps < 100, "{}", world.history().steps);
    assert_eq!(
        world.history().billing_periods.iter().filter(|billing_period| billing_period.until.is_some()).count(),
        2
    );
}

#[test]
fn an_order_holds_only_from_its_target_and_a_launched_machine_cannot_be_cancelled() {
    let (setup, seen) = (one_pod(), Mutex::default());
    let operations = [(0, resize(0, 2)), (1, resize(0, 2)), (1, resize(1, 3)), (2, resize(2, 1)), (10, resize(1, 0))];
    let step = scripted(&operations, &seen);
    let world = run(&setup, &step, HOUR);
    assert_eq!(answers(&seen), [Answer::Done, Answer::Done, Answer::NotNow, Answer::Done, Answer::NotNow]);
    assert_eq!((world.cluster().nodes().len(), lives(&world)), (1, vec![(60, Some(90), None)]));
}

#[test]
fn an_evicted_job_comes_back_and_runs_for_the_rest_of_its_time() {
    let (setup, seen) = (setup("name,arrival,duration,cpu\na,100,1000,8", ""), Mutex::default());
    let operations = [(0, resize(0, 1)), (500, evict("default", "a"))];
    let step = scripted(&operations, &seen);
    // The successor waits for the room, which the first pod holds through its grace period.
    assert_eq!(lives(&run(&setup, &step, HOUR)), [(100, Some(100), Some(500)), (500, Some(530), Some(1130))]);
}

#[test]
fn a_stateful_pod_comes_back_under_its_name_once_that_is_free_and_daemons_follow_nodes() {
    let daemon = "{kind: DaemonSet, apiVersion: apps/v1, metadata: {name: logs}, spec: {template: {spec: {containers: [{name: c}]}}}}";
    let setup = setup("at,workload,replicas\n0,deploy/web,0", &format!("{WORKLOADS}\n---\n{daemon}"));
    let (operations, seen) = ([(0, resize(0, 1)), (500, evict("shop", "db-0"))], Mutex::default());
    let step = scripted(&operations, &seen);
    let world = run(&setup, &step, HOUR);
    assert_eq!(lives(&world), [(0, Some(90), Some(500)), (530, Some(530), None)]);
    let names: Vec<String> = world.cluster().pods(|_| true).iter().map(model::Pod::key).collect();
    assert_eq!(names, ["default/logs-general-1", "shop/db-0"]);
}

#[test]
fn a_pod_is_ready_after_its_probes_delay_or_only_when_a_fault_ends() {
    let slow = "{kind: Deployment, apiVersion: apps/v1, metadata: {name: slow}, spec: {template: {spec: {containers: [
        {name: c, readinessProbe: {initialDelaySeconds: 200}, startupProbe: {initialDelaySeconds: 50}}]}}}}";
    let load = load("at,workload,replicas\n0,deploy/slow,1", slow);
    let setup = Setup { start_delays: load.start_delays, ..Setup::new(load.scenario.input, load.tasks) };
    let (operations, seen) = ([(0, resize(0, 1))], Mutex::default());
    let step = scripted(&operations, &seen);
    let ready_after = |pick| {
        let setup = with_fault(setup.clone(), Fault::NeverReady, 0..30, pick);
        run(&setup, &step, HOUR).cluster().pods(|_| true)[0].eviction.ready_since.unwrap().0 - NOW.0
    };
    assert_eq!(std::collections::BTreeSet::from_iter((0..8).map(ready_after)), [90 + 10 + 200, 1800].into());
}

#[test]
fn a_stock_out_is_refused_fails_or_goes_unanswered() {
    let (mut manners, operations) = (std::collections::BTreeSet::new(), [(100, resize(0, 1))]);
    for pick in (0..24).map(|number| number << 32) {
        let (setup, seen) = (with_fault(one_pod(), Fault::StockOut, 0..60, pick), Mutex::default());
        let step = scripted(&operations, &seen);
        let world = run(&setup, &step, HOUR / 2);
        let state = world.provider().machines().next().map(|(_, machine)| machine.state.clone());
        manners.insert(match (&answers(&seen)[0], state) {
            (Answer::Refused(_), _) => "refused",
            (_, None) => "silent",
            (_, Some(InstanceState::Failed(_))) => "failed",
            (_, Some(_)) => "sold",
        });
    }
    assert_eq!(Vec::from_iter(manners), ["failed", "refused", "silent", "sold"]);
}

#[test]
fn machines_boot_slowly_or_never_join() {
    let (operations, seen) = ([(0, resize(0, 40))], Mutex::default());
    let step = scripted(&operations, &seen);
    let count = |fault, length| {
        let setup = with_fault(one_pod(), fault, 0..1, 0);
        let nodes = run(&setup, &step, length).cluster().nodes();
        (nodes.len(), nodes.iter().filter(|node| node.ready).count())
    };
    assert_eq!((count(Fault::SlowBoot, Duration::from_secs(179)).1, count(Fault::SlowBoot, HOUR)), (0, (40, 40)));
    let (registered, ready) = count(Fault::NeverJoin, HOUR);
    assert!(0 < ready && ready < registered && registered < 40, "{ready} {registered}");
}

#[test]
fn the_provider_replaces_the_spot_machines_that_it_takes() {
    let mut setup = with_fault(setup("arrival,duration,cpu,count\n0,,8,10", ""), Fault::SpotInterruption, 10..11, 0);
    setup.input.constraint.pools[0].templates[1].capacity_type = CapacityType::Spot;
    let (operations, seen) = ([(0, resize(0, 10))], Mutex::default());
    let step = scripted(&operations, &seen);
    let world = run(&setup, &step, HOUR);
    let taken = world.history().billing_periods.len() - 10;
    assert!(taken > 0 && world.history().losses == taken as u64);
    assert_eq!(world.cluster().pods(|pod| pod.node.is_some()).len(), 10);
}

#[test]
fn pods_leave_a_lost_zone_after_five_minutes_and_its_nodes_return() {
    let (setup, seen) = (with_fault(one_pod(), Fault::ZoneOutage, 10..30, 0), Mutex::default());
    let operations = [(0, resize(0, 1))];
    let step = scripted(&operations, &seen);
    assert_eq!(lives(&run(&setup, &step, HOUR)), [(60, Some(90), Some(900)), (900, Some(1800), None)]);
}

#[test]
fn evictions_fail_and_replies_are_lost_only_during_their_faults() {
    let operations: Vec<_> = (1..=60).map(|minute| (60 * minute, evict("default", "gone"))).collect();
    for fault in [Fault::FailedEviction, Fault::LostReply] {
        let (setup, seen) = (with_fault(one_pod(), fault, 0..40, 0), Mutex::default());
        run(&setup, &scripted(&operations, &seen), 2 * HOUR);
        let answers = answers(&seen);
        assert_eq!(answers.len() < operations.len(), fault == Fault::LostReply);
        assert!(answers.iter().any(|answer| *answer != Answer::Done), "{fault}");
        assert!(answers.iter().rev().take(15).all(|answer| *answer == Answer::Done), "{fault}");
    }
}

#[test]
fn a_stale_view_lags_and_then_catches_up() {
    let trace = (0..30).fold("arrival,duration,cpu".to_owned(), |trace, step| format!("{trace}\n{},,1", 20 * step));
    let operations: Vec<_> = (0..30).map(|step| (20 * step, resize(9, 9))).collect();
    let (setup, seen) = (with_fault(setup(&trace, ""), Fault::StaleObservation, 0..10, 0), Mutex::default());
    run(&setup, &scripted(&operations, &seen), HOUR);
    let counts: Vec<usize> = seen.lock().unwrap().iter().map(|seen| seen.input.cluster.pods.len()).collect();
    assert!(counts.is_sorted() && counts.array_windows().any(|[before, after]| after - before > 1));
    assert_eq!(counts.last(), Some(&30));
}

#[test]
fn a_crash_cuts_the_operations_short() {
    let operations: Vec<_> = (1..30)
        .flat_map(|step| {
            vec![
                (100 * step, Operation::Report { event: Event::NotHelped, about: plimsoll_control::Subject::Cluster });
                5
            ]
        })
        .collect();
    let (setup, seen) = (with_fault(one_pod(), Fault::Crash, 0..60, 0), Mutex::default());
    let step = scripted(&operations, &seen);
    let done = run(&setup, &step, HOUR).history().reports[&Event::NotHelped].0;
    assert!((50..operations.len() as u64).contains(&done), "{done}");
}
