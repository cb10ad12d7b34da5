//! Input past each limit with little memory, and output that cannot be written.

use std::fs::File;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{command, finish, under_ulimit};

const GIBIBYTE_OF_MEMORY: &str = "-v 1048576";

/// `head`, then so many copies of about a mebibyte of `piece`, then `tail`.
fn gzip(head: &str, piece: &str, mebibytes: usize, tail: &str) -> Vec<u8> {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    [member(head), member(&piece.repeat((1 << 20) / piece.len())).repeat(mebibytes), member(tail)].concat()
}

fn many(count: usize, make: impl Fn(String) -> Value) -> Vec<Value> {
    (0..count).map(|number| make(format!("n{number}"))).collect()
}

fn workload(kind: &str, name: &str, containers: usize, mut spec: Value) -> Value {
    spec["template"] = json!({"spec": {"containers": many(containers, |name| json!({"name": name}))}});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn pool(name: &str, templates: usize, mut pool: Value) -> Value {
    pool["name"] = name.into();
    pool["nodeTemplates"] = many(templates, |name| json!({"instanceType": name, "capacity": {"cpu": 1}})).into();
    pool
}

fn own(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

/// Each with words of its refusal.
fn texts_past_limits() -> Vec<(Vec<u8>, &'static str)> {
    let doubling =
        |form: fn(usize) -> String| (1..60).map(form).fold("a0: &a0 {x: y}\n".to_owned(), |all, it| all + &it);
    vec![
        ("[".repeat(1_000_000).into(), "200 levels"),
        ("- ".repeat(1_000_000).into(), "limit"),
        (doubling(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).into(), "aliases"),
        (doubling(|n| format!("a{n}: &a{n} {{<<: *a{0}, k{n}: *a{0}}}\n", n - 1)).into(), "aliases"),
        (gzip("", " ", 20_000, ""), "300 times"),
        (gzip("", "{}", 30, ""), "2,000,000 objects"),
        (gzip(r#"{"kind": "NodeList", "items": ["#, "{},", 30, "{}]}"), "2,000,000 objects"),
        (gzip(r#"{"kind": "Pod", "spec": {"containers": ["#, "{},", 5, "{}]}}"), "more than 4 MiB"),
    ]
}

fn objects_past_limits() -> Vec<(Value, &'static str)> {
    let constraint = |pools: Vec<Value>| own("ScalingConstraint", json!({"nodePools": pools}));
    let plain = || vec![pool("a", 1, json!({}))];
    let claims = many(200, |name| json!({"metadata": {"name": name}}));
    let nodes = many(3000, |name| json!({"kind": "Node", "metadata": {"name": name}}));
    let node = |capacity| json!({"kind": "Node", "metadata": {"name": "a"}, "status": {"capacity": capacity}});
    let order = json!({"poolName": "a", "templateName": "n0", "count": 2_000_000_000});
    let headroom = json!([{"pods": 2_000_000_000, "requests": {"cpu": 1}}]);
    vec![
        (workload("Deployment", "a", 1, json!({"replicas": 2_000_000_000})), "300,000 pods"),
        (workload("Deployment", "a", 2000, json!({"replicas": 299_999})), "4096 MiB"),
        (workload("StatefulSet", "a", 2000, json!({"replicas": 299_999})), "256 MiB"),
        (
            workload("StatefulSet", "a", 1, json!({"replicas": 299_999, "volumeClaimTemplates": claims})),
            "volume claims",
        ),
        (json!([nodes, many(3000, |name| workload("DaemonSet", &name, 1, json!({})))]), "DaemonSets' pods"),
        (constraint(many(300, |name| pool(&name, 1, json!({"minNodes": 100_000})))), "minNodes"),
        (constraint(vec![pool("a", 5000, json!({"availabilityZones": many(5000, Value::from)}))]), "times zones"),
        (own("ScalingConstraint", json!({"nodePools": plain(), "headroom": headroom})), "headroom"),
        (json!([constraint(plain()), own("ScalingFeedback", json!({"provisioning": [order]}))]), "provisioning"),
        (node(json!({"memory": "8Ei"})), "too large"),
        (node((0..1001).map(|number| (format!("a/r{number}"), 1)).collect()), "1000 resources"),
    ]
}

#[test]
fn input_past_a_limit_is_refused_within_a_gibibyte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    let objects = objects_past_limits().into_iter().map(|(object, words)| (object.to_string().into_bytes(), words));
    for (bytes, words) in texts_past_limits().into_iter().chain(objects) {
        std::fs::write(&path, bytes).unwrap();
        // Each thread reserves addresses, which the cap counts.
        let outcome = finish(&mut under_ulimit(GIBIBYTE_OF_MEMORY, command("advise --threads 2 -f").arg(&path)), "");
        let is_clear = outcome.stderr.contains("input") && outcome.stderr.contains(words);
        assert!(outcome.status == 2 && is_clear, "no `{words}` in {}", outcome.transcript());
    }
}

const PRINTING: [&str; 10] = [
    "--help",
    "crds",
    "completions bash",
    "prices import demo/prices.json",
    "advise -f tests/fixtures/shop.yaml",
    "advise -f tests/fixtures/shop.yaml -o html",
    "init -f tests/fixtures/shop.yaml",
    "snapshot -f tests/fixtures/shop.yaml",
    "compare demo/constraint.yaml -f tests/fixtures/running.yaml",
    "replay --trace ../sim/tests/fixtures/v1alpha1/pods.csv -f ../sim/tests/fixtures/cluster.yaml",
];

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let closed = || io::pipe().unwrap().1;
    for words in PRINTING {
        assert_eq!(finish(command(words).stdout(closed()).stderr(closed()), "").status, 0, "{words}");
    }
    assert_eq!(finish(command("advise -f absent").stderr(closed()), "").status, 2);
}

#[test]
fn a_full_disk_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for words in PRINTING {
        let mut limited = under_ulimit("-f 0", &command(words));
        let outcome = finish(limited.stdout(File::create(folder.path().join("output")).unwrap()), "");
        let is_clear = outcome.stderr.contains("error: cannot write the output");
        assert!(outcome.status == 1 && is_clear, "{words}: {}", outcome.transcript());
    }
}
