use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use super::*;

fn traced(server: &Server, request: Value) -> String {
    let lines = server.advise(&with(request, "enableDiagnostics", json!(true))).lines();
    lines.last().unwrap()["diagnostics"]["traceLogName"].as_str().unwrap().into()
}

#[test]
fn a_trace_is_kept_on_request_and_fetched_by_name_until_it_is_old() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(&format!("--log-dir {}/new --log-max-age 1h", folder.path().display()));
    let logs = folder.path().join("new");
    server.advise(&request()).lines();
    assert_eq!(fs::read_dir(&logs).unwrap().count(), 0);

    let name = traced(&server, with(request(), "options/strategy", json!("least-cost")));
    let events = server.get(&format!("/v1/traces/{name}")).lines();
    let mut kinds: Vec<&str> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    kinds.dedup();
    let expected = "request read planned warning purchase unsatisfied step removal pass node assignment end";
    assert_eq!(kinds.join(" "), expected);
    assert_eq!(events[0]["data"]["requestRef"]["id"], "r-1");
    let modes = [&logs, &logs.join(&name)].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);

    fs::write(folder.path().join("outside"), "not a trace").unwrap();
    fs::write(logs.join("notes"), "not a trace").unwrap();
    let long_ago = SystemTime::now() - Duration::from_secs(3700);
    for file in ["notes", &name] {
        File::options().write(true).open(logs.join(file)).unwrap().set_modified(long_ago).unwrap();
    }
    for absent in ["notes", "..%2Foutside", "%FF", &name] {
        server.get(&format!("/v1/traces/{absent}")).problem(404);
    }
    traced(&server, request());
    assert!(!logs.join(name).exists() && logs.join("notes").exists());
}

#[test]
fn traces_are_cut_and_the_oldest_go_to_keep_the_size() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(&format!("--log-dir {} --log-max-size 6Ki", folder.path().display()));
    let names: Vec<String> = (0..8).map(|_| traced(&server, request())).collect();
    let sizes = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!((3072..=6144).contains(&sizes.sum::<u64>()));
    server.get(&format!("/v1/traces/{}", names[0])).problem(404);
    let end = server.get(&format!("/v1/traces/{}", names[7])).lines().pop().unwrap();
    assert!(end["event"] == "end" && end["data"]["omittedEvents"].as_u64() > Some(0), "{end}");

    // Advice does not depend on the folder.
    folder.close().unwrap();
    let [line] = server.advise(&with(request(), "enableDiagnostics", json!(true))).lines().try_into().unwrap();
    assert!(line["advice"].is_object() && line["diagnostics"] == json!({}), "{line}");
}
