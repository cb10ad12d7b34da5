//! The binary as a plug-in of a real kubectl.

use std::process::{Command, Stdio};

use plimsoll_testbed::{Binaries, skip};

use crate::support::{finish, run};

#[test]
fn kubectl_runs_it_under_its_own_name() {
    let Some(kubectl) = Binaries::find().ok().and_then(|binaries| binaries.kubectl) else {
        return skip("there is no kubectl");
    };
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_plimsoll"), folder.path().join("kubectl-plimsoll")).unwrap();
    let plugin = |words: &str, stdin| {
        let mut command = Command::new(&kubectl);
        command.arg("plimsoll").args(words.split(' ')).env("PATH", folder.path()).env("KUBECONFIG", "no-kubeconfig");
        finish(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), stdin)
    };
    let (words, cluster) = ("advise -f - -o json", include_str!("../fixtures/shop.yaml"));
    assert_eq!(plugin(words, cluster).json(), run(words, cluster).json());
    let mistake = plugin("advise --no-such-flag", "");
    assert!(
        mistake.status == 2 && mistake.stderr.contains("Usage: kubectl plimsoll advise"),
        "{}",
        mistake.transcript()
    );
}
