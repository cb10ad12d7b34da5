//! Flags that are refused before any cluster is asked.

use crate::support::run;

#[test]
fn bad_flags_are_named() {
    for (flags, complaint) in [
        ("--steering", "--provider"),
        ("--namespace a/b", "small letters"),
        ("--cluster-id a/b", "--cluster-id"),
        ("--lease-duration 1s", "between 3s and 1h"),
        ("--kube-qps 0", "--kube-qps"),
        ("--diagnostics", "--snapshotz"),
        ("--provider clusterapi --virtual-boot-time 1s", "--virtual-boot-time"),
        ("--prices missing.json", "missing.json"),
        ("", "--kubeconfig"),
    ] {
        let outcome = run(&format!("operator {flags}"), "");
        assert!(outcome.status == 2 && outcome.stderr.contains(complaint), "{flags}: {}", outcome.transcript());
    }
}
