//! A workload's pod template: whether a release changes it, and the objects that a controller makes from it.

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::meta::ResourceList;
use plimsoll_api::wire::pod::{Container, Pod, PodAffinity, PodSpec, injected};
use plimsoll_objects::Object;
use serde_json::{Value, json};

use super::take;

/// Stands in for the hash that the Deployment controller would give a template.
pub(super) const REVISION: &str = "planned";
pub(super) const HASH_LABEL: &str = "pod-template-hash";

/// The labels and annotations, each with its value, by which a template asks a mesh to leave its pods alone.
const OPT_OUTS: [(&str, &str); 5] = [
    ("sidecar.istio.io/inject", "false"),
    ("istio.io/dataplane-mode", "ambient"),
    ("linkerd.io/inject", "disabled"),
    ("consul.hashicorp.com/connect-inject", "false"),
    ("kuma.io/sidecar-injection", "disabled"),
];

/// Whether a pod that was made from `old` would stay if its workload's template became `new`.
///
/// If `old` is a pod and not a template, admission may have added containers, requests and tolerations to it.
pub(super) fn schedules_alike(new: &PodSpec, old: &PodSpec, old_is_pod: bool) -> bool {
    let requests = |container: &Container| {
        let mut requests = container.resources.requests.clone();
        requests.fill_from(&container.resources.limits);
        requests
    };
    let covers = |old: ResourceList, new: ResourceList| {
        old == new || (old_is_pod && new.iter().all(|(resource, amount)| old.get(resource) == Some(amount)))
    };
    let has_containers = |old: &[Container], new: &[Container]| {
        let has = |new: &Container| old.iter().any(|old| old.name == new.name && covers(requests(old), requests(new)));
        (old_is_pod || old.len() == new.len()) && new.iter().all(has)
    };
    // Selectors are left out, since the API server rewrites those that have matchLabelKeys.
    let topology = |spec: &PodSpec| {
        let affinity = spec.affinity.clone().unwrap_or_default();
        let keys = |terms: PodAffinity| terms.required.into_iter().map(|term| term.topology_key).collect::<Vec<_>>();
        let spread = spec.topology_spread_constraints.iter();
        let spread: Vec<_> =
            spread.map(|own| (own.topology_key.clone(), own.max_skew, own.when_unsatisfiable)).collect();
        (affinity.node_affinity.required, keys(affinity.pod_affinity), keys(affinity.pod_anti_affinity), spread)
    };
    has_containers(&old.containers, &new.containers)
        && has_containers(&old.init_containers, &new.init_containers)
        && covers(old.resources.requests.clone(), new.resources.requests.clone())
        && new.node_selector.iter().all(|(key, value)| old.node_selector.get(key) == Some(value))
        && (old_is_pod
            || (old.node_selector.len(), old.tolerations.len()) == (new.node_selector.len(), new.tolerations.len()))
        && new.runtime_class_name == old.runtime_class_name
        && topology(new) == topology(old)
}

/// What a workload's controller would create.
pub(super) struct Dependents {
    pub pod: Value,
    /// A StatefulSet's, each with its name.
    pub claim_templates: Vec<(String, Value)>,
    /// For a Deployment, with its name.
    pub replica_set: Option<(String, Value)>,
}

impl Dependents {
    /// The workload must have been parsed as one, so that its parts are known to be objects and lists.
    pub fn of(workload: &Object) -> Result<Self> {
        let mut content = workload.to_value()?;
        let spec = if workload.kind == Kind::CronJob { "/spec/jobTemplate/spec" } else { "/spec" };
        let mut pod = take(&mut content, spec, "template").unwrap_or_default();
        let owner = |kind: &str, name: &str| json!([{"kind": kind, "name": name, "controller": true}]);
        let (kind, name) = workload.kind_and_name();
        let mut replica_set = None;
        pod["metadata"]["ownerReferences"] = match workload.kind {
            Kind::Deployment => {
                pod["metadata"]["labels"][HASH_LABEL] = REVISION.into();
                let selector = json!({"matchLabels": pod["metadata"]["labels"]});
                let set =
                    json!({"metadata": {"ownerReferences": owner("Deployment", name)}, "spec": {"selector": selector}});
                let (set_name, _) = replica_set.insert((format!("{name}-{REVISION}"), set));
                owner("ReplicaSet", set_name)
            }
            Kind::Job | Kind::CronJob => {
                for key in ["job-name", "batch.kubernetes.io/job-name"] {
                    pod["metadata"]["labels"][key] = name.into();
                }
                owner("Job", name)
            }
            _ => owner(kind, name),
        };
        take(&mut pod, "/metadata", "uid");
        let claims = take(&mut content, spec, "volumeClaimTemplates").filter(|_| workload.kind == Kind::StatefulSet);
        let named = |claim: &Value| {
            let name = claim.pointer("/metadata/name")?;
            let content =
                json!({"metadata": {"annotations": claim.pointer("/metadata/annotations")}, "spec": claim.get("spec")});
            Some((name.as_str().map_or_else(|| name.to_string(), str::to_owned), content))
        };
        let claim_templates = claims.iter().filter_map(Value::as_array).flatten().filter_map(named).collect();
        Ok(Self { pod, claim_templates, replica_set })
    }

    /// Adds the containers that webhooks gave `running`, which was made from `template`, as they will again.
    pub fn inject_as_in(&mut self, running: &Object, template: &PodSpec) -> Result<()> {
        let (spec, content) = (running.parse::<Pod>()?.spec, running.to_value()?);
        let has_opted_out = |(key, value): &(&str, &str)| {
            let says = |pod: &Value| {
                let stated = ["labels", "annotations"].map(|map| &pod["metadata"][map][key]);
                stated.iter().any(|stated| stated.to_string().trim_matches('"') == *value)
            };
            says(&self.pod) && !says(&content)
        };
        if OPT_OUTS.iter().any(has_opted_out) {
            return Ok(());
        }
        for (key, own, stated) in [
            ("containers", &spec.containers, &template.containers),
            ("initContainers", &spec.init_containers, &template.init_containers),
        ] {
            let mut all = self.pod["spec"][key].as_array().cloned().unwrap_or_default();
            let is_injected = |container: &&Value| injected(own, stated).any(|it| container["name"] == *it.name);
            for container in content["spec"][key].as_array().into_iter().flatten().filter(is_injected) {
                if all.iter().all(|other| other["name"] != container["name"]) {
                    all.push(container.clone());
                }
            }
            self.pod["spec"][key] = all.into();
        }
        Ok(())
    }

    /// The StatefulSet's pod of this name, with the claims that it mounts.
    pub fn stateful_pod(&self, name: &str) -> (Value, Vec<(String, &Value)>) {
        let mut pod = self.pod.clone();
        pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name.into();
        let mut volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
        let mut claims = Vec::new();
        for (volume, claim) in &self.claim_templates {
            let claim_name = format!("{volume}-{name}");
            volumes.retain(|other| other["name"] != **volume);
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim_name}}));
            claims.push((claim_name, claim));
        }
        pod["spec"]["volumes"] = volumes.into();
        (pod, claims)
    }
}
