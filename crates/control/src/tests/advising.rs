use plimsoll_engine::advise;
use plimsoll_engine::monitor::Monitor;

use super::stage::*;

fn latest(stage: &Stage) -> (usize, usize) {
    let plan = &stage.decisions.last().unwrap().plan;
    (plan.new_nodes.len(), plan.scale_in.steps.len())
}

#[test]
fn with_no_provider_the_advice_follows_the_cluster_and_nothing_is_done() {
    let mut stage = Stage::with_nodes(1, 0);
    stage.groups = None;
    stage.run(60);
    assert_eq!(latest(&stage), (0, 0));
    stage.run(20 * 60);
    assert_eq!(latest(&stage), (0, 1));

    stage.add_pod("web-0", 8, None);
    stage.run(2);
    assert_eq!(latest(&stage), (1, 0));
    stage.input.cluster.pods.clear();
    stage.run(10);
    assert_eq!(latest(&stage), (0, 0), "scale-in waits after a scale-out");
    stage.run(10 * 60);
    assert_eq!(latest(&stage), (0, 1));
    assert!(stage.operations().is_empty());
}

#[test]
fn a_quiet_cluster_is_not_planned_for_again() {
    let mut stage = Stage::with_nodes(1, 0);
    stage.add_pod("web-0", 4, Some("n0"));
    stage.run(3600);
    let plans = stage.decisions.len();
    stage.run(7 * 24 * 3600);
    assert_eq!(stage.decisions.len(), plans);
}

#[test]
fn a_decision_has_all_that_its_plan_was_made_from() {
    let mut stage = Stage::new();
    for number in 0..3 {
        stage.add_pod(&format!("web-{number}"), 3, None);
        stage.run(120);
    }
    assert!(stage.decisions.iter().any(|decision| !decision.input.feedback.promises.is_empty()));
    for decision in &stage.decisions {
        assert_eq!(advise(&decision.input, &decision.options, &Monitor::default()), decision.plan);
        plimsoll_engine::check::scale_out(&decision.input, &decision.plan).unwrap();
    }
}
