//! The Helm chart, as the real helm renders and installs it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::{ControlPlane, Result, START_UP, binaries, skip, wait_for};

/// Of the release, and so of its service account and Deployment.
pub const NAME: &str = "plimsoll";

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/plimsoll")
}

/// False, after a loud message, if there is no helm to be had.
///
/// # Panics
/// In place of skipping when `CI=true`.
pub fn is_installable() -> bool {
    binaries::helm().map_err(|why| skip(&why.to_string())).is_ok()
}

/// Installs or upgrades the chart, with its CRDs and with no replicas, and gives a kubeconfig of its service account.
/// Each of `values` is as for `--set`.
pub fn install(plane: &ControlPlane, namespace: &str, values: &[&str]) -> Result<PathBuf> {
    let chart = folder().display().to_string();
    let mut arguments = vec!["upgrade", "--install", NAME, &chart, "--create-namespace", "--namespace", namespace];
    // The server's schema takes seconds to fetch, and the server checks each object anyway.
    arguments.push("--disable-openapi-validation");
    arguments.extend(["replicas=0"].iter().chain(values).flat_map(|value| ["--set", value]));
    helm(plane, &arguments)?;

    for plural in ["scalingconstraints", "scalingadvices", "scalingfeedbacks"] {
        wait_for(plural, START_UP, || Ok(plane.client().get(&format!("/apis/plimsoll.dev/v1alpha1/{plural}")).ok()))?;
    }
    // The authoriser learns of new roles a moment after they are stored.
    let user = format!("system:serviceaccount:{namespace}:{NAME}");
    for (group, resource, within) in [("", "nodes", ""), ("plimsoll.dev", "scalingconstraints", namespace)] {
        let attributes = json!({"verb": "list", "group": group, "resource": resource, "namespace": within});
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        wait_for("the chart's roles", START_UP, || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            Ok((plane.client().call("POST", path, Some(&review))?["status"]["allowed"] == true).then_some(()))
        })?;
    }
    plane.service_account_kubeconfig(namespace, NAME)
}

/// Runs helm against this control plane alone, and gives its output.
pub fn helm(plane: &ControlPlane, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(binaries::helm()?);
    command.env_clear().env("HOME", plane.folder()).env("KUBECONFIG", plane.kubeconfig());
    let output = command.args(arguments).stdin(Stdio::null()).output()?;
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(out) } else { Err(format!("helm failed: {out}{errors}").into()) }
}
