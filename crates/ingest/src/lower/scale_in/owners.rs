//! The workload behind a pod's controller.

use std::collections::HashMap;

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::meta::PartialObject;
use plimsoll_engine::model::{Controller, Name, Pod};
use plimsoll_objects::{Object, Objects};

const WORKLOADS: [Kind; 6] =
    [Kind::ReplicaSet, Kind::Deployment, Kind::StatefulSet, Kind::Job, Kind::DaemonSet, Kind::ReplicationController];

pub struct Owners<'a> {
    objects: &'a Objects,
    known: HashMap<(Name, Controller), Option<Controller>>,
}

impl<'a> Owners<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        Self { objects, known: HashMap::new() }
    }

    /// The controller of the pod's controller, such as a ReplicaSet's Deployment.
    pub fn above(&mut self, pod: &Pod) -> Result<Option<Controller>> {
        let Some(controller) = &pod.controller else { return Ok(None) };
        let key = (pod.namespace.clone(), controller.clone());
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let above = match object_of(self.objects, &pod.namespace, controller) {
            Some(object) => (object.parse::<PartialObject>()?.metadata.controller())
                .map(|owner| Controller { kind: (*owner.kind).into(), name: (*owner.name).into() }),
            None => owner_by_name(pod, controller),
        };
        self.known.insert(key, above.clone());
        Ok(above)
    }
}

/// A workload's own object, if it is in the input.
pub fn object_of<'a>(objects: &'a Objects, namespace: &str, workload: &Controller) -> Option<&'a Object> {
    let kind = WORKLOADS.into_iter().find(|kind| kind.name() == &*workload.kind)?;
    objects.get(kind, namespace, &workload.name)
}

/// A Deployment or an Argo Rollout names each ReplicaSet after itself and the hash that it labels the pods with.
pub fn owner_by_name(pod: &Pod, controller: &Controller) -> Option<Controller> {
    let named = |(kind, label): (&str, &str)| {
        let hash = pod.labels.get(label).filter(|_| &*controller.kind == "ReplicaSet")?;
        let name = controller.name.strip_suffix(&**hash)?.strip_suffix('-')?;
        Some(Controller { kind: kind.into(), name: name.into() })
    };
    [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")].into_iter().find_map(named)
}
