use plimsoll_api::time::{Span, Time};
use plimsoll_engine::model::{CPU, MEMORY};

use super::*;
use crate::setup::End;
use crate::testing::{NOW, WORKLOADS, load, try_load};

/// Each task as `name arrival end millicores mebibytes`.
fn outline(load: &Load) -> Vec<String> {
    let describe = |Task { pod, arrival, end, .. }: &Task| {
        let end = match *end {
            End::Never => "on".into(),
            End::At(end) => format!("until {}", Span(end)),
            End::AfterRunning(length) => format!("for {}", Span(length)),
        };
        format!("{} {} {end} {} {}", pod.key(), Span(*arrival), pod.requests.get(CPU), pod.requests.get(MEMORY) >> 20)
    };
    load.tasks.iter().map(describe).collect()
}

fn codes(load: &Load) -> Vec<&str> {
    load.scenario.notices.iter().map(|notice| &*notice.code).collect()
}

#[test]
fn a_table_of_pods_of_v1alpha1() {
    let load = load(include_str!("../../tests/fixtures/v1alpha1/pods.csv"), "");
    assert_eq!(
        outline(&load)[2..],
        ["shop/web-2 0s on 500 1024", "data/etl 1m30s for 1h30m 1500 6144", "data/train 2h for 24h 3000 12288"]
    );
    let (etl, train) = (&load.tasks[3].pod, &load.tasks[4].pod);
    assert_eq!((etl.priority, train.priority, train.requests.get("nvidia.com/gpu")), (100, -5, 1));
    assert_eq!(etl.rules.node_selector.0, [plimsoll_engine::model::Requirement::equals("team", "data")]);
    assert_eq!(
        [etl, train].map(|pod| pod.rules.tolerations[0].key.as_deref()),
        [Some("batch"), Some("nvidia.com/gpu")]
    );
    assert_eq!([etl, train].map(|pod| pod.eviction.protection.is_some()), [true, false]);
    assert!(load.scenario.input.cluster.pods.is_empty() && codes(&load).is_empty());
}

#[test]
fn alibabas_pods_run_for_as_long_as_they_had_a_node() {
    let text = include_str!("../../tests/fixtures/alibaba-2023.csv");
    let load = load(text, "");
    assert_eq!(outline(&load), ["default/made-up-0 0s for 2h 2500 8192", "default/made-up-1 10m for 5m 1000 2048"]);
    assert_eq!(codes(&load), ["GpuModelsIgnored", "GpuSharesRounded"]);

    let mut constraint = load.scenario.input.constraint;
    constraint.pools[1].labels = [("alibabacloud.com/gpu-card-model", "T4")].into_iter().collect();
    let Content::Pods(pods) = Trace::from_bytes("trace", text.into()).unwrap().content else { panic!("not pods") };
    let mut models = load.tasks.into_iter().map(|task| task.pod).collect::<Vec<_>>();
    assert_eq!(pods.select_gpu_models(&mut models, &constraint), None);
    let is_taken = |pool: usize| models[0].rules.node_selector.matches(&constraint.pools[pool].labels);
    assert_eq!([is_taken(0), is_taken(1)], [false, true]);
}

#[test]
fn a_pod_that_ends_by_itself_runs_to_completion_and_the_others_are_services() {
    let trace = "name,arrival,duration,cpu,count,evictable,pod_phase
        web,0,,1,2,,\netl,0,1h,1,1,,\nretry,0,1h,1,1,true,\nfailed,0,1h,1,1,,Failed\ndeleted,0,1h,1,1,,Running";
    let tasks = load(trace, "").tasks;
    let facts = tasks.iter().map(|Task { pod, .. }| {
        (
            pod.service.as_ref().map(|service| &*service.name),
            pod.eviction.runs_to_completion,
            pod.eviction.safe_to_evict,
        )
    });
    let (web, job) = ((Some("web"), false, false), (None, true, false));
    assert_eq!(Vec::from_iter(facts), [web, web, job, (None, true, true), job, (Some("deleted"), false, false)]);
}

#[test]
fn scripts_of_v1alpha1_take_away_the_newest_replicas() {
    let first_day = [
        "shop/web-0 0s on 1000 1024",
        "shop/web-1 0s until 2h 1000 1024",
        "shop/web-2 1h until 2h 1000 1024",
        "shop/web-3 1h until 2h 1000 1024",
        "shop/web-4 1h until 2h 1000 1024",
        "shop/db-0 0s on 1000 4096",
        "shop/db-1 3h on 1000 4096",
        "shop/db-2 3h on 1000 4096",
    ];
    let table = load(include_str!("../../tests/fixtures/v1alpha1/replicas.csv"), WORKLOADS);
    assert_eq!(outline(&table), first_day);
    assert!(table.scenario.input.cluster.pods.is_empty() && codes(&table).is_empty());

    let mut repeated = outline(&load(include_str!("../../tests/fixtures/v1alpha1/script.yaml"), WORKLOADS));
    repeated.retain(|task| !first_day.contains(&&**task));
    assert_eq!(repeated, [1, 2, 3, 4].map(|replica| format!("shop/web-{replica} 25h until 26h 1000 1024")));
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let plain = outline(&load("name,arrival,duration,cpu,memory\na,0,90m,0.5,1536Mi\nb,1h,2d,2,4Gi", ""));
    for text in [
        "\u{feff}Load in June\r\n\r\nName;Arrival;Duration;CPU;Memory\r\na;0;1,5 h;0,5;1,5 GiB\r\n;;;;\r\nb;3600;48h;2;4 Gi\r\n",
        "pod\tstart (min)\tduration_hours\tcpu_milli\tmemory_mib\na\t0\t1.5\t500\t1536\nb\t60\t48\t2000\t4096",
        "name,arrival,end,cpu,memory\na,2026-06-01 12:00:00,2026-06-01T15:30+02:00,500m,1.5Gi\nb,2026-06-01T13:00Z,1780491600,2,4Gi",
        "# plimsoll.dev/v1alpha1\rname,arrival,duration,cpu,memory\ra,0,90m,0.5,1536Mi\rb,1h,2d,2,4Gi",
        "memory,cpu,duration,arrival,name\n1610612736,.5,01:30:00,0,a\n4Gi,2.0,1d24h,\"3 600\",b",
    ] {
        assert_eq!(outline(&load(text, "")), plain, "{text}");
    }
}

#[test]
fn dates_set_the_start_and_keep_the_ages_of_nodes() {
    let node = format!("{{kind: Node, apiVersion: v1, metadata: {{name: n, creationTimestamp: {}}}}}", Time(NOW));
    let input = load("arrival,duration,cpu\n2020-02-02,1,1\n2020-02-01,1,1", &node).scenario.input;
    assert_eq!(Time(input.now).to_string(), "2020-02-01T00:00:00Z");
    assert_eq!(input.cluster.nodes[0].created, Some(input.now));
}

#[test]
fn admission_applies_to_a_traces_pods_and_unread_columns_are_named() {
    let range = "{kind: LimitRange, apiVersion: v1, metadata: {name: r}, spec: {limits: [{type: Container, defaultRequest: {memory: 2Gi}}]}}";
    let load = load("name,arrival,duration,cpu,memroy\na,0,1,1,4Gi", range);
    assert_eq!((outline(&load), codes(&load)), (vec!["default/a 0s for 1s 1000 2048".into()], vec!["UnknownColumns"]));
}

#[test]
fn an_empty_request_is_named() {
    let load = load("name,arrival,duration,cpu,memory,gpu\na,0,-,,1Gi,-", "");
    assert_eq!((outline(&load), codes(&load)), (vec!["default/a 0s on 0 1024".into()], vec!["EmptyRequests"]));
}

#[test]
fn mistakes_are_named_with_their_place() {
    let pods = |line: &str| format!("arrival,duration,cpu,memory,count\n0,1,1,1Gi\n{line}");
    let script = |spec: &str| format!("apiVersion: plimsoll.dev/v1alpha1\nkind: ReplicaScript\nspec: {spec}");
    for (text, expected) in [
        (String::new(), "trace: not a trace: no line names its columns"),
        ("arrival,duration,cpu\n".into(), "trace: the trace has headings, and nothing under them"),
        ("arrival,cpu\n0,1".into(), "trace: no column `duration` among arrival and cpu"),
        ("at,arrival,duration,cpu\n0,0,1,1".into(), "trace: `at` and `arrival` are the same column"),
        ("# plimsoll.dev/v2\narrival\n0".into(), "trace: this Plimsoll reads traces of plimsoll.dev/v1alpha1, not"),
        ("arrival,end,cpu\n5,4,1".into(), "trace:2: the pod ends before it starts"),
        ("arrival,end,cpu\n46186.5,46187,1".into(), "trace: the arrivals look like a spreadsheet's"),
        ("name,arrival,end,cpu\r\na,0,1,1\r\nTotal,0,1,1".into(), "trace:3: `Total` looks like a line of sums"),
        (pods(",1,1,1Gi"), "trace:3: arrival: needs a value"),
        (pods("-5,1,1,1Gi"), "trace:3: arrival: `-5` is negative"),
        (pods("01/02/2026,1,1,1Gi"), "trace:3: arrival: `01/02/2026` is not a time"),
        (pods("2026-06-01,1,1,1Gi"), "trace:2: arrival: `0` is not a date"),
        (pods("0,soon,1,1Gi"), "trace:3: duration: `soon` is not a duration"),
        (pods("0,1e30,1,1Gi"), "trace:3: duration: `1e30` is more than ten years"),
        (pods("0,\"1,234\",1,1Gi"), "trace:3: duration: `1,234` is ambiguous"),
        (pods("0,1,1,512"), "trace:3: memory: `512` is less than a megabyte"),
        (pods("0,1,1Gi,1Gi"), "trace:3: cpu: `1Gi` is not an amount of CPU"),
        (pods("0,1,n/a,1Gi"), "trace:3: cpu: `n/a` is not a value"),
        (pods("0,1,1,NULL"), "trace:3: memory: `NULL` is not a value"),
        (pods("0,#N/A,1,1Gi"), "trace:3: duration: `#N/A` is not a value"),
        (pods("0,1,1,1Gi,-"), "trace:3: count: `-` is not a value"),
        (pods("0,1"), "trace:3: 2 cells under 5 headings"),
        (pods("0,1,1,1Gi,1,1"), "trace:3: 6 cells under 5 headings"),
        (pods("0,1,1,\"1Gi\n0,1,1,1Gi"), "trace:3: a quote is not closed"),
        (pods("0,1,1,1Gi,3000000"), "trace:3: the trace makes more than 2,000,000 pods"),
        ("at,workload,replicas\n0,web,1".into(), "trace:2: workload: `web` is not a workload"),
        ("at,workload,replicas\n0,deploy/wab,1".into(), "trace:2: no Deployment wab in the input"),
        (WORKLOADS.into(), "trace: a trace in YAML or JSON is a ReplicaScript"),
        (script("{changes: []}"), "trace: the script has no changes"),
        (script("{changes: [{at: x, workload: deploy/web, replicas: 1}]}"), "trace:3: spec.changes[0].at: `x` is not"),
        (
            script("{changes: [{at: 2h, workload: deploy/web, replicas: 1}], repeat: {every: 1h, times: 2}}"),
            "trace: spec.repeat",
        ),
    ] {
        let error = try_load(&text, WORKLOADS).map(|_| ()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{text}\n{error}");
    }
}
