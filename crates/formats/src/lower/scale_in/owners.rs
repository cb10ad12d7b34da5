//! The workload behind a pod's controller.

use std::collections::HashMap;

use plimsoll_engine::model::{Controller, Name, Pod};

use crate::kind::Kind;
use crate::wire::meta::Bare;
use crate::{Objects, Result};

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
        let object = Kind::find("", &controller.kind).and_then(|kind| self.objects.get(kind, &key.0, &controller.name));
        let above = match object {
            Some(object) => (object.parse::<Bare>()?.metadata.controller())
                .map(|owner| Controller { kind: (*owner.kind).into(), name: (*owner.name).into() }),
            None => deployment_by_name(pod, controller),
        };
        self.known.insert(key, above.clone());
        Ok(above)
    }
}

/// A Deployment names each ReplicaSet after itself and the hash that it labels the pods with.
fn deployment_by_name(pod: &Pod, controller: &Controller) -> Option<Controller> {
    let hash = pod.labels.get("pod-template-hash").filter(|_| &*controller.kind == "ReplicaSet")?;
    let name = controller.name.strip_suffix(&**hash)?.strip_suffix('-')?;
    Some(Controller { kind: "Deployment".into(), name: name.into() })
}
