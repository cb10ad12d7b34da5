//! The real scheduler's verdicts and scores.
//!
//! A scheduler is started only once the whole cluster is stored, so it cannot act on part of it. It takes pods by
//! priority and then in the order of their names. For verdicts it never gets to bind one. A last pod marks the end of
//! the queue; nominees come after it, because a failed attempt would clear their nomination.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use plimsoll_testbed::{ControlPlane, Result, collection_path, object_path, wait_for};
use serde_json::{Value, json};

use crate::case::{Case, Pair, key, name};
use crate::extender::Extender;
use crate::generate::{LAST_NAMESPACE, policies};
use crate::scores::Cycle;

const CONFIGURATION: &str = "KubeSchedulerConfiguration";
/// Has no labels, so it is in no domain, and always takes the last pod.
const SPARE_NODE: &str = "spare";

pub struct Real {
    plane: ControlPlane,
    /// Admission reads these through caches, so they are made once and stay.
    policies: Vec<Value>,
    /// What the previous case left.
    litter: Vec<Value>,
}

pub struct Answer {
    /// The case as the API server has it.
    pub stored: Case,
    pub feasible: BTreeSet<Pair>,
}

impl Real {
    pub fn new(plane: ControlPlane) -> Result<Self> {
        let policies = policies().iter().map(|policy| plane.client().create(policy)).collect::<Result<_>>()?;
        let status = json!({"allocatable": {"pods": "1"}});
        plane.client().create(&json!({"kind": "Node", "metadata": {"name": SPARE_NODE}, "status": status}))?;
        Ok(Self { plane, policies, litter: Vec::new() })
    }

    pub fn ask(&mut self, case: &Case) -> Result<Answer> {
        let extender = Extender::start()?;
        let (stored, last) = self.start(case, json!([extender.configuration()]), &[])?;
        let mut feasible = BTreeSet::new();
        let outcome = wait_for("the scheduler to try every pod", Duration::from_secs(180), || {
            while let Ok((pod, nodes)) = extender.sightings.recv_timeout(Duration::from_millis(500)) {
                if pod == last {
                    return Ok(Some(()));
                }
                feasible.extend(nodes.into_iter().filter(|node| node != SPARE_NODE).map(|node| (pod.clone(), node)));
            }
            self.plane.check().map(|()| None)
        });
        self.plane.stop_scheduler();
        outcome.map(|()| Answer { stored, feasible })
    }

    /// The case as the API server has it, and how the scheduler placed its pods.
    pub fn watch(&mut self, case: &Case) -> Result<(Case, Vec<Cycle>)> {
        let (stored, last) = self.start(case, json!([]), &["--v=10", "--logging-format=json"])?;
        let cycles = wait_for("the scheduler to place every pod", Duration::from_secs(180), || {
            self.plane.check()?;
            Ok(Cycle::all_before(&last, &self.plane.scheduler_log()?))
        });
        self.plane.stop_scheduler();
        Ok((stored, cycles?))
    }

    /// Stores the case and starts the scheduler on it. Returns what is stored, and the pod that ends the queue.
    fn start(&mut self, case: &Case, extenders: Value, flags: &[&str]) -> Result<(Case, String)> {
        self.sweep()?;
        let stored = self.store(case)?;
        let metadata = json!({"namespace": LAST_NAMESPACE, "name": "y-last"});
        let spec = json!({"containers": [{"name": "main", "image": "none"}]});
        let last = self.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))?;

        let stock = json!([{"schedulerName": "default-scheduler"}]);
        let mut profiles = case.of_kind(CONFIGURATION).next().map_or(stock, |it| it["profiles"].clone());
        for profile in profiles.as_array_mut().into_iter().flatten() {
            // These plugins would change the cluster: they preempt pods and deallocate claims.
            profile["plugins"]["postFilter"] = json!({"disabled": [{"name": "*"}]});
        }
        let settings = json!({
            "profiles": profiles,
            "extenders": extenders,
            "percentageOfNodesToScore": 100,
            "podInitialBackoffSeconds": 600,
            "podMaxBackoffSeconds": 600,
        });
        self.plane.start_scheduler_with(settings, flags)?;
        Ok((stored, key(&last)))
    }

    fn store(&mut self, case: &Case) -> Result<Case> {
        let (mut stored, mut uids) = (self.policies.clone(), HashMap::<String, Value>::new());
        let is_policy = |it: &Value| stored.iter().any(|policy| object_path(policy) == object_path(it));
        let manifests: Vec<Value> = case.0.iter().filter(|it| !is_policy(it)).cloned().collect();
        for mut manifest in manifests {
            if manifest["kind"] == CONFIGURATION {
                stored.push(manifest);
                continue;
            }
            let namespace = manifest["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
            for pointer in ["/metadata/ownerReferences", "/status/reservedFor"] {
                for reference in manifest.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten() {
                    let pod = format!("{namespace}/{}", reference["name"].as_str().unwrap_or_default());
                    reference["uid"] = uids.get(&pod).cloned().unwrap_or(pod.into());
                }
            }
            let object = self.create(&manifest).map_err(|error| format!("{error}\n{manifest}"))?;
            if object["kind"] == "Pod" {
                uids.insert(key(&object), object["metadata"]["uid"].clone());
            }
            stored.push(object);
        }
        Ok(Case(stored))
    }

    /// Gives the object its status, and starts deleting it if it says that it is being deleted.
    fn create(&mut self, manifest: &Value) -> Result<Value> {
        let client = self.plane.client();
        let mut object = client.create(manifest)?;
        self.litter.push(object.clone());
        if let Some(status) = manifest.get("status").filter(|_| manifest["kind"] != "Node") {
            object = client.patch_status(&object, status.clone())?;
        }
        if manifest["metadata"].get("deletionTimestamp").is_some() {
            client.call("DELETE", &format!("{}?gracePeriodSeconds=3600", object_path(&object)), None)?;
            object = client.get(&object_path(&object))?;
        }
        Ok(object)
    }

    fn sweep(&mut self) -> Result<()> {
        let (client, mut collections) = (self.plane.client(), BTreeSet::new());
        for object in self.litter.drain(..) {
            if object["metadata"].get("finalizers").is_some() {
                client.patch(&object, json!({"metadata": {"finalizers": null}}))?;
            }
            let kept = if object["kind"] == "Node" { SPARE_NODE } else { "" };
            let kept = self.policies.iter().find(|policy| policy["kind"] == object["kind"]).map_or(kept, name);
            collections.insert(format!(
                "{}?gracePeriodSeconds=0&fieldSelector=metadata.name!%3D{kept}",
                collection_path(&object)
            ));
        }
        collections.iter().try_for_each(|collection| client.call("DELETE", collection, None).map(drop))
    }
}
