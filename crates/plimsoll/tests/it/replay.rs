//! `plimsoll replay`.

use serde_json::{Value, json};

use crate::report::evaluate_page;
use crate::support::run;

const REPLAY: &str = "replay --trace - -f demo/constraint.yaml --prices demo/prices.json --now 2026-06-01T00:00:00Z";
/// The long pod is left alone on a node that was bought for all four.
const TRACE: &str = "name,arrival,duration,cpu,memory,count,evictable\nlong,0,10h,1,1Gi,1,true\nshort,0,1h,2,4Gi,3,\n";

fn column(replay: &Value, field: &str) -> Vec<Value> {
    replay["runs"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

#[test]
fn table() {
    let words = format!("{REPLAY} --policy name=replacing --policy replace=Never");
    insta::assert_snapshot!(run(&words, &format!("{TRACE}huge,0,1h,99,1Gi,1,")).transcript());
}

#[test]
fn a_job_is_evicted_only_if_the_trace_allows_it() {
    let evictions = |trace: &str| column(&run(&format!("{REPLAY} -o json"), trace).json(), "evictions");
    assert_eq!([evictions(TRACE), evictions(&TRACE.replace("true", ""))], [[1], [0]]);
}

#[test]
fn json_has_every_field_of_v1alpha1() {
    let (replay, first) =
        (run(&format!("{REPLAY} -o json"), TRACE).json(), include_str!("../fixtures/v1alpha1/replay.json"));
    let first: Value = serde_json::from_str(first).unwrap();
    for pointer in ["", "/runs/0", "/runs/0/series"] {
        for (field, old) in first.pointer(pointer).unwrap().as_object().unwrap() {
            let new = &replay.pointer(pointer).unwrap()[field];
            assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{pointer}/{field}");
        }
    }
    assert_eq!([column(&replay, "podsRead"), column(&replay, "podsPlaced")], [[4], [4]]);
}

#[test]
fn each_policy_runs_under_each_strategy_unless_it_names_its_own() {
    let policies = "--policy hold=1h --policy name=own,strategy=least-cost,mode=never,steering=true";
    let replay = run(&format!("{REPLAY} --strategy optimal,least-waste {policies} -o json"), TRACE).json();
    assert_eq!(column(&replay, "name"), ["hold=1h optimal", "hold=1h least-waste", "own"]);
    assert_eq!((&column(&replay, "nodesRemoved")[2], column(&replay, "podsPlaced")), (&json!(0), vec![json!(4); 3]));
}

#[test]
fn a_policy_can_bring_its_own_pools_and_faults_repeat_with_their_seed() {
    let pools = "--policy name=demo --policy pools=../sim/tests/fixtures/cluster.yaml";
    let faulty = |seed| run(&format!("{REPLAY} {pools} --faults all --seed {seed} -o json"), TRACE).json();
    let replay = faulty(1);
    assert_eq!(column(&replay, "estimated"), [false, true]);
    assert_eq!(replay, faulty(1));
    assert_ne!(replay["runs"], faulty(2)["runs"]);
}

#[test]
fn mistakes_exit_with_2() {
    for (words, trace, expected) in [
        ("", "arrival,duration,cpu\n0,x,1", "standard input:2: duration: `x` is not a duration"),
        ("--policy mode=often", TRACE, "`often` is none of Consolidate, WhenIdle and Never"),
        ("--policy hold=1m --policy hold=1m", TRACE, "two runs are called `hold=1m`"),
        ("--boot-time 0", TRACE, "from one second to ten years"),
        ("-f -", TRACE, "standard input can be read only once"),
    ] {
        let outcome = run(&format!("{REPLAY} {words}"), trace);
        assert!(outcome.status == 2 && outcome.stderr.contains(expected), "{}", outcome.transcript());
    }
}

#[test]
fn the_demo_replays_two_policies() {
    let replay = run("demo --replay -o json", "").json();
    assert_eq!((&replay["best"], column(&replay, "podsPlaced")), (&json!("optimal"), column(&replay, "podsRead")));
}

#[test]
fn the_page_draws_a_line_for_each_run_and_keeps_names_as_text() {
    let expression = "{
        lines: all('.chart').map((chart) => chart.querySelectorAll('path:not(.rule)').length),
        fits: all('.chart path:not(.rule)').map((path) => path.getBBox()).every((box) => box.width == 1000 && box.y >= 0),
        names: all('#figures th.number').map((cell) => cell.textContent),
        marks: all('marquee').length,
    }";
    let words = format!("{REPLAY} --policy name=<marquee> --policy replace=Never");
    let Some(page) = evaluate_page(&words, TRACE, false, expression) else { return };
    assert_eq!(page, json!({"lines": [3, 2, 2], "fits": true, "names": ["<marquee>", "replace=Never"], "marks": 0}));
}
