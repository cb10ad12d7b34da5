use std::sync::mpsc;

use plimsoll_engine::model::{Budget, BudgetRule, Portion};
use plimsoll_ingest::lower::SAFE_TO_EVICT;

use super::*;

const ENDS: Timestamp = Timestamp(30);

fn name(name: &str) -> PodName {
    PodName { namespace: "shop".into(), name: name.into() }
}

fn running(name: &str) -> Pod {
    Pod { namespace: "shop".into(), name: name.into(), node: Some("n".into()), ..Pod::default() }
}

fn cluster(pods: &[&str], budgets: usize) -> Cluster {
    let rule = Some(BudgetRule::MaxUnavailable(Portion::Count(1)));
    let objects = model::Cluster {
        nodes: vec![Node { name: "n".into(), ..Node::default() }],
        pods: pods.iter().map(|name| running(name)).collect(),
        budgets: vec![Budget { namespace: "shop".into(), name: "all".into(), rule, ..Budget::default() }; budgets],
        ..model::Cluster::default()
    };
    Cluster::new("one".into(), "tests".into(), objects)
}

#[test]
fn handlers_hear_of_each_change_in_order() {
    let (mut cluster, (log, heard)) = (cluster(&[], 0), mpsc::channel());
    for handler in ["first", "second"] {
        let log = log.clone();
        cluster.on_pod_event(move |event| {
            let what = match event {
                PodEvent::Added(_) => "added",
                PodEvent::Changed { .. } => "changed",
                PodEvent::Deleted(_) => "deleted",
            };
            log.send(format!("{handler} {what}")).unwrap();
        });
    }
    cluster.on_cluster_event(move |event| {
        log.send(if matches!(event, ClusterEvent::NodeRemoved(_)) { "node" } else { "report" }.into()).unwrap();
    });
    cluster.submit(running("a")).unwrap();
    assert_eq!(cluster.submit(running("a")), Err(Refusal::AlreadyExists));
    cluster.update_pod(&name("a"), |_| ()).unwrap();
    cluster.report(Event::NotHelped, Subject::Cluster, String::new());
    cluster.evict(&name("a"), &"n".into(), ENDS).unwrap();
    cluster.remove_node(&"n".into()).unwrap();
    assert_eq!(
        heard.try_iter().collect::<Vec<String>>().join(", "),
        "first added, second added, report, first changed, second changed, node, first deleted, second deleted"
    );
    assert_eq!((&**cluster.id(), &**cluster.pool(), cluster.revision()), ("one", "tests", 4));
}

#[test]
fn a_read_is_a_copy() {
    let mut cluster = cluster(&["a"], 0);
    let mut before = cluster.read();
    before.nodes[0].unschedulable = true;
    cluster.evict(&name("a"), &"n".into(), ENDS).unwrap();
    assert!(!before.pods[0].terminating && !cluster.nodes()[0].unschedulable);
}

#[test]
fn a_budget_refills_once_the_successor_is_ready() {
    let (mut cluster, node) = (cluster(&["a", "b"], 1), Name::from("n"));
    assert_eq!(cluster.evict(&name("a"), &"other".into(), ENDS), Err(Refusal::ConditionFailed));
    cluster.evict(&name("a"), &node, ENDS).unwrap();
    cluster.submit(Pod { node: None, ..running("c") }).unwrap();
    assert_eq!(cluster.evict(&name("a"), &node, ENDS), Ok(()));
    assert_eq!(cluster.evict(&name("b"), &node, ENDS), Err(Refusal::Budget("all".into())));
    cluster.update_pod(&name("c"), |pod| pod.node = Some("n".into())).unwrap();
    assert_eq!(cluster.read().budgets[0].status.unwrap().allowed, 1);
    assert_eq!(cluster.evict(&name("b"), &node, ENDS), Ok(()));
}

#[test]
fn a_pod_under_two_budgets_can_only_be_deleted() {
    let mut cluster = cluster(&["a"], 2);
    assert_eq!(cluster.evict(&name("a"), &"n".into(), ENDS), Err(Refusal::SeveralBudgets));
    assert_eq!(cluster.delete_pod_if(&name("a"), |pod| pod.terminating), Err(Refusal::ConditionFailed));
    assert_eq!(cluster.delete_pod_if(&name("a"), |pod| !pod.terminating), Ok(()));
    assert_eq!(cluster.delete_pod_if(&name("a"), |_| true), Err(Refusal::NotFound));
}

#[test]
fn an_annotation_protects_until_it_is_written_over() {
    let mut cluster = cluster(&["a"], 0);
    for (key, value, is_protected) in [(SAFE_TO_EVICT, "false", true), ("note", "x", true), (SAFE_TO_EVICT, "", false)]
    {
        cluster.annotate(&name("a"), key, value).unwrap();
        assert_eq!(cluster.pod(&name("a")).unwrap().eviction.protection.is_some(), is_protected);
    }
    assert_eq!(cluster.annotations(&name("a")).get("note").map(|value| &**value), Some("x"));
    assert_eq!(cluster.annotate(&name("b"), "note", "x"), Err(Refusal::NotFound));
}
