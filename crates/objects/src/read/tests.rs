//! Folders, archives, dumps and limits.

use std::fs;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use flate2::Compression;
use flate2::write::GzEncoder;
use plimsoll_api::kind::Kind;
use plimsoll_api::{Gap, Result};
use plimsoll_engine::cancel::{CancellationToken, Cancelled};

use super::Reader;
use crate::Objects;
use crate::testing::{assert_has, objects};

const POD: &str = r#"{"metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [{"name": "app"}]}}"#;
const NODE: &str = r#"{"metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "4"}}}"#;

fn typed_list(kind: &str, items: &str) -> String {
    format!(r#"{{"apiVersion": "v1", "items": [{items}], "kind": "{kind}List"}}"#)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The error and its hint, on one line.
fn complaint(files: &[impl AsRef<[u8]>]) -> String {
    let error = objects(files).unwrap_err();
    format!("{error} | {}", error.hint().unwrap_or(""))
}

fn read_folder(files: &[(&str, &str)]) -> Result<Objects> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mut reader = Reader::default();
    reader.read_path(folder.path())?;
    reader.finish()
}

#[test]
fn a_folder_may_hold_unrelated_files() {
    let objects = read_folder(&[
        ("cluster-resources/pods/shop.json", &format!("[{POD}]")),
        ("cluster-resources/services/shop.json", r#"[{"metadata": {"name": "web"}}]"#),
        ("cluster-resources/nodes-errors.json", r#"["nodes is forbidden"]"#),
        ("cluster-resources/pods-errors.json", "null"),
        ("README.md", "# Not YAML: ["),
        ("values.yaml", "replicas: 3"),
        ("tsconfig.json", "{ // comment\n ]"),
        (".git/config.yaml", &typed_list("Pod", &POD.replace("web", "hidden"))),
    ])
    .unwrap();
    assert_eq!([Kind::Pod, Kind::Service].map(|kind| objects.of(kind).len()), [1, 1]);
    assert_eq!(objects.gaps, [Gap::Refused(Kind::Node)].into());
    assert!(
        objects.notices.iter().any(|notice| notice.code == "FileSkipped" && notice.message.contains("tsconfig.json"))
    );
}

#[test]
fn a_truncated_file_in_a_folder_is_not_passed_over() {
    let list = typed_list("Pod", POD);
    let error = read_folder(&[("nodes.json", &typed_list("Node", NODE)), ("pods.json", &list[..90])]).unwrap_err();
    assert_has(&error.to_string(), &["pods.json:1", "ends"]);
}

#[test]
fn a_packed_support_bundle_reads_like_its_folder() {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in [("bundle/nodes.json", typed_list("Node", NODE)), ("bundle/app.log", "{ noise".into())] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, content.as_bytes()).unwrap();
    }
    assert_eq!(objects(&[gzip(&archive.into_inner().unwrap())]).unwrap().of(Kind::Node).len(), 1);
}

#[test]
fn a_compressed_member_of_an_archive_is_read_or_missed_aloud() {
    let read = |members: &[(&str, &[u8])]| {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, content) in [("nodes.json", typed_list("Node", NODE).as_bytes())].iter().chain(members) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, path, *content).unwrap();
        }
        objects(&[archive.into_inner().unwrap()])
    };
    let pods = gzip(typed_list("Pod", POD).as_bytes());
    for name in ["pods.json.gz", "pods.json"] {
        assert_eq!(read(&[(name, &pods)]).unwrap().of(Kind::Pod).len(), 1);
    }
    assert_has(&read(&[("pods.json.gz", &pods[..30])]).unwrap_err().to_string(), &["pods.json.gz", "cannot unpack"]);
    for member in [("pods.json.zst", &b"\x28\xb5\x2f\xfd"[..]), ("pods.json.gz", &gzip(&pods))] {
        let objects = read(&[member]).unwrap();
        assert!(objects.gaps.contains(&Gap::LeftOut) && objects.notices[0].message.contains(member.0));
    }
}

#[test]
fn both_forms_of_a_cluster_info_dump_are_known_to_be_partial() {
    let lists = [
        typed_list("Node", NODE),
        typed_list("Event", ""),
        typed_list("ReplicationController", ""),
        typed_list("Pod", POD),
    ];
    let logs = "==== START logs for container app of pod shop/web ====\n{\"kind\": \"Pod\" \u{0}\nlast==== END logs for container app of pod shop/web ====\n";
    let printed = objects(&[format!("{}\n{logs}{}", lists.join("\n"), lists[1])]).unwrap();
    let written = read_folder(&[
        ("nodes.json", &lists[0]),
        ("shop/replication-controllers.json", &lists[2]),
        ("shop/pods.json", &lists[3]),
        ("shop/web/logs.txt", logs),
    ]);
    for objects in [printed, written.unwrap()] {
        assert_eq!([Kind::Node, Kind::Pod].map(|kind| objects.of(kind).len()), [1, 1]);
        assert_eq!(objects.gaps, [Gap::ClusterInfoDump { namespaces: ["shop".into()].into() }].into());
    }
}

#[test]
fn the_autoscalers_debugging_snapshot_gives_its_nodes_and_pods_but_not_its_templates() {
    let waiting = POD.replace("web", "waiting");
    let template = NODE.replace("\"n\"", "\"template\"");
    let objects = objects(&[format!(
        r#"{{"NodeList": [{{"Node": {NODE}, "Pods": [{POD}]}}, {{"Node": {NODE}, "Pods": null}}],
            "UnscheduledPodsCanBeScheduled": [{waiting}], "TemplateNodes": {{"group": {{"Node": {template}}}}}}}"#
    )])
    .unwrap();
    assert_eq!([Kind::Node, Kind::Pod].map(|kind| objects.of(kind).len()), [1, 2]);
    assert_eq!(objects.gaps, [Gap::DebuggingSnapshot].into());
}

#[test]
fn input_past_a_limit_is_refused() {
    let aliases =
        (1..40).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_has(&complaint(&[aliases]), &["1.yaml:", "aliases", "limit"]);
    for nested in ["[".repeat(100_000), "{\"a\":".repeat(100_000), "- ".repeat(100_000)] {
        assert_has(&complaint(&[nested]), &["1.yaml:1", "limit"]);
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(&[b' '; 1 << 20]).unwrap();
    assert_has(&complaint(&[encoder.finish().unwrap().repeat(10_000)]), &["1.yaml", "300 times"]);
}

#[test]
fn stray_bytes_may_be_in_a_comment_of_a_manifest() {
    let objects = objects(&[[b"# caf\xe9\n", typed_list("Pod", POD).as_bytes()].concat()]).unwrap();
    assert_eq!(objects.of(Kind::Pod)[0].key(), "shop/web");
}

#[test]
fn what_is_not_text_is_refused_as_such() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let unmarked: Vec<u8> = typed_list("Pod", POD).encode_utf16().flat_map(unit).collect();
        assert_has(&complaint(&[unmarked]), &["1.yaml", "UTF-16 without a byte-order mark", "save it as UTF-8"]);
    }
    assert_has(&complaint(&[b"PK\x03\x04\x14\0"]), &["1.yaml", "zip archive"]);
}

#[test]
fn reading_and_later_parsing_unwind_once_the_token_is_cancelled() {
    let unwinds =
        |work: &dyn Fn()| catch_unwind(AssertUnwindSafe(work)).is_err_and(|payload| payload.is::<Cancelled>());
    let json = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}"#;
    for text in [json, "apiVersion: v1\nkind: Pod\nmetadata: {name: web}"] {
        let token = CancellationToken::default();
        let read = || {
            let mut reader = Reader::cancelled_by(&token);
            reader.read_bytes("pod", text.into()).unwrap();
            reader.finish().unwrap()
        };
        let objects = read();
        let parse = || drop(objects.of(Kind::Pod)[0].parse::<serde::de::IgnoredAny>());
        assert!(!unwinds(&parse));
        token.cancel();
        assert!(unwinds(&|| drop(read())) && unwinds(&parse) && objects.cancel.is_cancelled(), "{text}");
    }
}
