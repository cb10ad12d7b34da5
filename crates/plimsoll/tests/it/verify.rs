//! `plimsoll verify` with a real kube-scheduler, and `plimsoll sandbox`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use plimsoll_testbed::{Binaries, skip, wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Outcome, command, finish, run};

const FLEET: &str = "-f tests/fixtures/fleet.yaml";
const PATIENCE: Duration = Duration::from_mins(3);

/// The real scheduler behind a script that notes its process id, and a temporary folder that should stay empty.
struct Watched {
    folder: TempDir,
}

impl Watched {
    fn new() -> Option<Self> {
        let real = Binaries::find().map_err(|why| skip(&why.to_string())).ok()?.scheduler;
        let watched = Self { folder: TempDir::new().unwrap() };
        fs::create_dir(watched.path("tmp")).unwrap();
        let script =
            format!("#!/bin/sh\necho $$ >> '{}'\nexec '{}' \"$@\"\n", watched.path("ids").display(), real.display());
        // A file that this process had open for writing could be "busy" to run, as other tests fork meanwhile.
        let mut write = Command::new("sh");
        write.args(["-c", r#"printf %s "$1" > "$2" && chmod +x "$2""#, "sh", &script]).arg(watched.path("scheduler"));
        assert!(write.status().unwrap().success());
        Some(watched)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = command(&format!("verify {words}"));
        command.arg("--scheduler").arg(self.path("scheduler")).env("TMPDIR", self.path("tmp"));
        command
    }

    fn verify(&self, words: &str, stdin: &str) -> Outcome {
        let outcome = finish(&mut self.command(words), stdin);
        assert_eq!((self.running(), self.files()), (0, 0), "{}", outcome.stderr);
        outcome
    }

    fn ids(&self) -> Vec<String> {
        fs::read_to_string(self.path("ids")).unwrap_or_default().lines().map(String::from).collect()
    }

    /// An orphan that has died and that nobody has reaped does not run.
    fn running(&self) -> usize {
        let state = |id: &String| Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap().stdout;
        self.ids().iter().map(state).filter(|state| state.trim_ascii().first().is_some_and(|it| *it != b'Z')).count()
    }

    fn files(&self) -> usize {
        fs::read_dir(self.path("tmp")).unwrap().count()
    }
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

fn counts(report: &Value) -> Value {
    json!([report["nodesAdded"], report["nodesRemoved"], report["placed"], report["pending"]])
}

#[test]
fn a_plan_holds_and_one_short_of_a_fifth_of_its_nodes_does_not() {
    let Some(watched) = Watched::new() else { return };
    let report = watched.verify(&format!("{FLEET} --orders 3 -o json"), "").json();
    insta::assert_snapshot!(format!("{report:#}"));
    assert_eq!(watched.ids().len(), 3);

    let mut advice = run(&format!("advise {FLEET} -o json"), "").json();
    advice["spec"]["scaleOutPlan"]["items"][0]["delta"] = 8.into();
    let outcome = watched.verify(&format!("{FLEET} --advice -"), &advice.to_string());
    // Which pods are left is the scheduler's choice, and so are its further words.
    let transcript = outcome.transcript();
    let lines = transcript.lines().filter_map(|line| line.split(" (default/").next()?.split(". ").next());
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));

    advice["status"]["expectedLeftover"] = 4.into();
    let report = watched.verify(&format!("{FLEET} --advice - --tolerance 2 -o json"), &advice.to_string()).json();
    assert_eq!(report["allowed"], json!({"unsatisfied": 0, "expectedLeftover": 4, "tolerance": 2, "total": 6}));
}

#[test]
fn no_tolerance_excuses_a_stranded_workload() {
    let Some(watched) = Watched::new() else { return };
    let advice = run(&format!("advise {FLEET} -o json"), "").stdout;
    fs::write(watched.path("advice"), advice).unwrap();
    let words = format!("{FLEET} -f - --tolerance 10 --advice {}", watched.path("advice").display());
    let spec = json!({"template": {"spec": {"nodeSelector": {"disk": "ssd"}, "containers": [{"name": "db"}]}}});
    let outcome =
        watched.verify(&words, &json!({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}).to_string());
    let words = "1 pod left pending, of 10 allowed; no pod was placed of StatefulSet default/db";
    assert!(outcome.status == 3 && outcome.stderr.contains(words), "{}", outcome.transcript());
}

#[test]
fn volumes_devices_and_preemption_are_played_out() {
    let Some(watched) = Watched::new() else { return };
    let input = "-f tests/fixtures/claims.yaml -o json";
    let report = watched.verify(input, "").json();
    assert_eq!(counts(&report), json!([3, 0, 6, 1]));
    assert_eq!(report["refusals"][0]["objects"], json!(["default/orphan"]));
    assert_eq!(report["preemptedPodNames"], json!(["default/filler"]));
    assert_eq!(report["warnings"][0]["code"], "SchedulerReplaced");

    let mut advice = run(&format!("advise {input}"), "").json();
    let items = &mut advice["spec"]["scaleOutPlan"]["items"];
    items[0]["delta"] = 1.into();
    *items = json!([items[0]]);
    let outcome = watched.verify(&format!("{input} --advice -"), &advice.to_string());
    assert_eq!(outcome.status, 3);
    for words in ["exceed max volume count", "cannot allocate all claims"] {
        assert!(outcome.stdout.contains(words), "{}", outcome.stdout);
    }
}

#[test]
fn the_pods_of_a_removed_node_arrive_again() {
    let Some(watched) = Watched::new() else { return };
    let report = watched.verify("-f tests/fixtures/running.yaml -o json", "").json();
    assert_eq!(counts(&report), json!([0, 1, 1, 1]));
    assert_eq!(report["refusals"][0]["objects"], json!(["shop/huge"]), "it fits nowhere, as the advice says");
}

#[test]
fn the_users_configuration_is_the_schedulers() {
    let Some(watched) = Watched::new() else { return };
    let configuration = |profile: Value| {
        let kind = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"});
        let mut configuration = kind;
        configuration["profiles"] = json!([profile]);
        configuration["clientConnection"] = json!({"kubeconfig": "/no/such/file"});
        configuration["extenders"] = json!([{"urlPrefix": "never called", "filterVerb": "filter"}]);
        configuration.to_string()
    };
    let mut advice = run(&format!("advise {FLEET} -o json"), "").json();
    advice["spec"]["scaleOutPlan"]["items"][0]["delta"] = 1.into();
    fs::write(watched.path("advice"), advice.to_string()).unwrap();
    let words = format!("{FLEET} -f - -o json --advice {}", watched.path("advice").display());

    let careless = json!({"plugins": {"multiPoint": {"disabled": [{"name": "NodeResourcesFit"}]}}});
    let report = watched.verify(&words, &configuration(careless)).json();
    assert_eq!((counts(&report), &report["warnings"][0]["code"]), (json!([1, 0, 30, 0]), &json!("ExtendersLeftOut")));

    let unknown = json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}});
    let outcome = watched.verify(&words, &configuration(unknown));
    assert!(outcome.status == 1 && outcome.stderr.contains("Coscheduling"), "{}", outcome.transcript());
}

#[test]
fn nothing_is_left_however_it_ends() {
    // At one request a second the pods take ten minutes.
    let slow = format!("{FLEET} --qps 1 --burst 30 --scale deploy/web=600 --orders 3");
    let Some(watched) = Watched::new() else { return };
    let outcome = watched.verify(&format!("{slow} --timeout 1ms"), "");
    assert!(outcome.status == 1 && outcome.stderr.contains("has not settled"), "{}", outcome.transcript());

    for name in ["INT", "TERM", "KILL"] {
        let watched = Watched::new().unwrap();
        let mut child = watched.command(&slow).stderr(Stdio::null()).spawn().unwrap();
        // Files go once the schedulers have read them, since after SIGKILL nobody could see to it.
        let is_due = || watched.ids().len() == 2 && (name != "KILL" || watched.files() == 0);
        wait_for("two schedulers", PATIENCE, || Ok(is_due().then_some(()))).unwrap();
        signal(&child, name);
        let status = child.wait().unwrap();
        if name == "KILL" {
            wait_for("their end", PATIENCE, || Ok((watched.running() == 0).then_some(()))).unwrap();
        } else {
            assert_eq!(status.code(), Some(1));
        }
        assert_eq!((watched.running(), watched.files(), watched.ids().len()), (0, 0, 2), "{name}");
    }
}

#[test]
fn mistakes_are_named_before_any_scheduler_starts() {
    let advice = |spec: Value| json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingAdvice", "spec": spec});
    let buying = |pool: &str, delta: i64| {
        let item = json!({"poolName": pool, "templateName": "plain", "availabilityZone": "eu-west-1a", "delta": delta});
        advice(json!({"scaleOutPlan": {"items": [item]}}))
    };
    let removing = advice(json!({"scaleInPlan": {"items": [{"nodeName": "gone"}]}}));
    let words = format!("verify {FLEET} --scheduler Cargo.toml --advice -");
    let mut outcomes: Vec<Outcome> = [json!({}), buying("genral", 1), buying("general", 4_000_000_000), removing]
        .iter()
        .map(|advice| run(&words, &advice.to_string()))
        .collect();
    outcomes.push(finish(command(&format!("verify {FLEET}")).env_remove("KUBE_BIN").env("PATH", "/nowhere"), ""));
    insta::assert_snapshot!(outcomes.iter().map(Outcome::transcript).collect::<String>());
}

#[test]
fn a_sandbox_is_a_cluster_to_advise_on_and_takes_its_kubeconfig_along() {
    let mut sandbox = command("sandbox -f tests/fixtures/shop.yaml --view trial").spawn().unwrap();
    let mut path = String::new();
    BufReader::new(sandbox.stdout.as_mut().unwrap()).read_line(&mut path).unwrap();
    let path = path.trim_end();
    let mode = fs::metadata(path).map(|file| file.permissions().mode() & 0o777);
    let live = run(&format!("advise -o json --kubeconfig {path} --context trial"), "");
    let again = run(&format!("sandbox -f tests/fixtures/shop.yaml --write-kubeconfig {path}"), "");
    let is_kept = Path::new(path).exists();
    signal(&sandbox, "INT");

    assert!(sandbox.wait().unwrap().success());
    assert_eq!(live.json()["spec"], run("advise -o json -f tests/fixtures/shop.yaml", "").json()["spec"]);
    assert_eq!((mode.unwrap(), again.status, is_kept), (0o600, 2, true));
    assert!(!Path::new(path).parent().unwrap().exists());
}
