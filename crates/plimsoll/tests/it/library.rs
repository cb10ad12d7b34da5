//! The library, through its public API alone.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, SystemTime};

use plimsoll::{Advisor, Answer, Builder, ErrorKind, Mode, Options, Placement, Request, Strategy, Weights};

use crate::support::run;

/// Either type takes two of the four pods, and `large` has twice the memory.
const CLUSTER: &str = "
apiVersion: plimsoll.dev/v1alpha1
kind: ScalingConstraint
spec:
  nodePools:
    - name: general
      region: eu
      availabilityZones: [a, b]
      nodeTemplates:
        - {instanceType: small, capacity: {cpu: 4, memory: 8Gi}}
        - {instanceType: large, capacity: {cpu: 4, memory: 16Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {replicas: 4, template: {spec: {containers: [{resources: {requests: {cpu: 2, memory: 1Gi}}}]}}}
";
const PRICES: &str = "instanceType,region,hourlyPrice\nsmall,eu,0.2\nlarge,eu,0.3\n";

fn builder() -> Builder {
    Advisor::builder().price_list("prices.csv", PRICES)
}

fn request() -> Request {
    Request::new().input("cluster.yaml", CLUSTER)
}

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

#[track_caller]
fn answer(builder: Builder, request: Request) -> Answer {
    let answers: Vec<Answer> = builder.build().unwrap().advise(request).map(Result::unwrap).collect();
    let [answer] = answers.try_into().unwrap();
    assert!(answer.is_last());
    answer
}

/// Such as `2 small a`.
#[track_caller]
fn bought(builder: Builder) -> String {
    let answer = answer(builder, request());
    let words = answer.purchases().map(|it| format!("{} {} {}", it.count, it.offering.instance_type, it.offering.zone));
    words.collect::<Vec<_>>().join(", ")
}

#[test]
fn the_advice_is_that_of_the_command_line() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_780_315_200);
    let request = Request::new()
        .input("cluster.yaml", include_str!("../../demo/cluster.yaml"))
        .input("constraint.yaml", include_str!("../../demo/constraint.yaml"))
        .options(options(|it| (it.now, it.assignments, it.placement) = (Some(now), true, Placement::Exact)));
    let answer =
        answer(Advisor::builder().price_list("demo/prices.json", include_str!("../../demo/prices.json")), request);
    let files = "-f demo/cluster.yaml -f demo/constraint.yaml --prices demo/prices.json";
    let printed =
        run(&format!("advise {files} --now 2026-06-01T12:00:00Z --assignments --placement exact -o json"), "");
    assert_eq!(answer.to_json(), printed.stdout);
    let spec = &printed.json()["spec"];
    assert_eq!(answer.removals().next().unwrap().node, spec["scaleInPlan"]["items"][0]["nodeName"]);
    assert_eq!(serde_json::Value::from_iter(answer.unsatisfied_pods()), spec["scaleOutPlan"]["unsatisfiedPodNames"]);
}

#[test]
fn the_callers_prices_come_before_the_list() {
    assert_eq!(bought(builder()), "1 small a, 1 small b");
    let offer = |price| builder().price(move |it| (it.instance_type == "large" && it.zone == "b").then_some(price));
    assert_eq!(bought(offer(0.1)), "2 large b");
    for nonsense in [-1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(bought(offer(nonsense)), "1 small a, 1 small b");
    }
    let is_estimated = |builder| answer(builder, request()).warnings().any(|(code, _)| code == "PriceEstimated");
    assert!(is_estimated(Advisor::builder()) && !is_estimated(Advisor::builder().price(|_| Some(1.0))));
}

#[test]
fn weights_hold_for_their_own_instance_type() {
    let valued = |core| builder().weights(move |name| (name == "large").then(|| Weights::new(core, 1.0, 20.0)));
    // `small` places 26 units for 0.2, so `large` must place over 39 for 0.3.
    assert_eq!(bought(valued(9.0)), "2 small a");
    assert_eq!(bought(valued(9.5)), "2 large a");
}

#[test]
fn the_scorer_sees_each_candidate_and_decides() {
    type Sighting = (String, String, i64, i64, usize);
    static SEEN: Mutex<BTreeSet<Sighting>> = Mutex::new(BTreeSet::new());
    let roomy = builder().scorer(|node| {
        assert!(node.pods().all(|(namespace, name)| namespace == "shop" && name.starts_with("web-")));
        let (kind, zone) = (node.offering().instance_type.into(), node.offering().zone.into());
        SEEN.lock().unwrap().insert((kind, zone, node.room("cpu"), node.free("memory") >> 30, node.pods().len()));
        node.free("memory") as f64
    });
    assert_eq!(bought(roomy), "2 large a");
    let expected = [("large", "a", 14), ("large", "b", 14), ("small", "a", 6), ("small", "b", 6)];
    assert_eq!(
        *SEEN.lock().unwrap(),
        expected.map(|(kind, zone, free)| (kind.into(), zone.into(), 4000, free, 2)).into()
    );
}

#[test]
fn the_winner_is_bought_where_it_was_chosen() {
    let in_b = || {
        builder().winner(|nodes| {
            assert!(nodes.is_sorted_by(|a, b| a.score() >= b.score()));
            nodes.iter().find(|node| node.offering().zone == "b")
        })
    };
    assert_eq!(bought(in_b()), "2 small b");
    assert_eq!(bought(builder().winner(|_| None)), "2 small a");
    assert_eq!(bought(in_b().options(options(|it| it.strategy = Some(Strategy::Optimal)))), "1 small a, 1 small b");
}

#[test]
fn shares_come_before_the_last_answer_on_any_runtime() {
    let advisor = builder().options(options(|it| it.mode = Mode::Incremental)).build().unwrap();
    let mut answers = advisor.advise(request());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let all = std::iter::from_fn(|| runtime.block_on(answers.recv())).map(Result::unwrap);
    let all: Vec<_> =
        all.map(|answer| (answer.is_last(), answer.purchases().map(|it| it.count).sum::<u32>())).collect();
    assert_eq!(all, [(false, 2), (true, 0)]);
}

#[test]
fn cancelling_or_dropping_the_answers_stops_the_work() {
    for by_drop in [false, true] {
        let (passes, passed) = mpsc::channel();
        let gate = std::sync::Arc::new(Barrier::new(2));
        let (in_hook, once) = (gate.clone(), std::sync::Once::new());
        let advisor = builder().threads(1).winner(move |_| {
            passes.send(()).unwrap();
            once.call_once(|| _ = in_hook.wait());
            None
        });
        let answers = advisor.build().unwrap().advise(request());
        passed.recv().unwrap();
        let canceller = answers.canceller();
        let answers = if by_drop { Some(answers).and(None) } else { Some(answers).inspect(|_| canceller.cancel()) };
        gate.wait();
        // There is no second pass, and the hook has been freed.
        assert_eq!(passed.recv_timeout(Duration::from_secs(120)), Err(RecvTimeoutError::Disconnected));
        if let Some(answers) = answers {
            assert_eq!(answers.map(|answer| answer.unwrap_err().kind()).collect::<Vec<_>>(), [ErrorKind::Cancelled]);
        }
    }
}

#[test]
fn errors_say_whose_they_are_and_leave_the_advisor_usable() {
    let advisor =
        builder().scorer(|node| if node.pods().len() == 1 { panic!("too few") } else { 0.0 }).build().unwrap();
    let error = |cluster: String| advisor.advise(Request::new().input("c.yaml", cluster)).next().unwrap().unwrap_err();

    let bad = error(CLUSTER.replace("availabilityZones", "availabilityZone"));
    assert_eq!((bad.kind(), bad.hint()), (ErrorKind::Input, Some("did you mean `availabilityZones`?")));
    assert!(bad.to_string().starts_with("c.yaml:8: "), "{bad}");
    let panicked = error(CLUSTER.replace("replicas: 4", "replicas: 1"));
    assert_eq!((panicked.kind(), &*panicked.to_string()), (ErrorKind::Internal, "planning panicked: too few"));
    assert_eq!(advisor.advise(request()).next().unwrap().unwrap().message(), "Add 2 nodes.");

    let contradiction = builder().price_list("other.csv", PRICES.replace("0.2", "0.5")).build().unwrap_err();
    assert_eq!(contradiction.kind(), ErrorKind::Input);
}

#[test]
fn an_eviction_cost_that_is_no_money_is_refused() {
    for cost in [-1.0, f64::NAN, f64::INFINITY] {
        let request = request().options(options(|it| it.eviction_cost = Some(cost)));
        let error = builder().build().unwrap().advise(request).next().unwrap().unwrap_err();
        assert_eq!((error.kind(), error.to_string().contains("eviction_cost")), (ErrorKind::Input, true));
    }
}
