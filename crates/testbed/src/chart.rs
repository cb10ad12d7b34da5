//! The Helm chart, as the real helm renders and installs it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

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
    until_allowed(plane, namespace, ("list", "", "nodes"), true)?;
    until_allowed(plane, namespace, ("list", "plimsoll.dev", "scalingconstraints"), true)?;
    plane.service_account_kubeconfig(namespace, NAME)
}

/// Runs `meanwhile` while the chart's service account may list a resource but open no watch of it.
pub fn without_watching<T>(
    plane: &ControlPlane,
    namespace: &str,
    (group, resource): (&str, &str),
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let client = plane.client();
    let listed = |plural| {
        client
            .list(&format!("/apis/rbac.authorization.k8s.io/v1/{plural}?labelSelector=app.kubernetes.io/name%3D{NAME}"))
    };
    let has = |list: &Value, word: &str| list.as_array().is_some_and(|words| words.iter().any(|it| it == word));
    let allows = |rule: &Value| has(&rule["resources"], resource) && has(&rule["verbs"], "watch");
    let roles = [listed("clusterroles")?, listed("roles")?].concat();
    let found = roles.iter().find_map(|role| Some((role, role["rules"].as_array()?.iter().position(allows)?)));
    let (role, position) = found.ok_or_else(|| format!("no role of the chart watches {resource}"))?;

    let mut rules: Vec<Value> = serde_json::from_value(role["rules"].clone())?;
    let others = rules[position]["resources"].as_array().into_iter().flatten().filter(|it| *it != resource);
    rules[position]["resources"] = others.cloned().collect();
    rules.push(json!({"apiGroups": [group], "resources": [resource], "verbs": ["list"]}));
    client.patch(role, json!({"rules": rules}))?;
    until_allowed(plane, namespace, ("watch", group, resource), false)?;
    let outcome = meanwhile();
    client.patch(role, json!({"rules": role["rules"]}))?;
    outcome
}

/// The authoriser learns of a role a moment after it is stored.
fn until_allowed(plane: &ControlPlane, namespace: &str, request: (&str, &str, &str), wanted: bool) -> Result<()> {
    let (user, (verb, group, resource)) = (format!("system:serviceaccount:{namespace}:{NAME}"), request);
    let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    wait_for("the chart's roles", START_UP, || {
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        Ok((plane.client().call("POST", path, Some(&review))?["status"]["allowed"] == wanted).then_some(()))
    })
}

/// Runs helm against this control plane alone, and gives its output.
pub fn helm(plane: &ControlPlane, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(binaries::helm()?);
    command.env_clear().env("HOME", plane.folder()).env("KUBECONFIG", plane.kubeconfig());
    let output = command.args(arguments).stdin(Stdio::null()).output()?;
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(out) } else { Err(format!("helm failed: {out}{errors}").into()) }
}
