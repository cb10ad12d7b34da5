//! The delays that the workloads' probes put on their pods.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::start_up::StartUp;
use plimsoll_control::ServiceName;
use plimsoll_objects::Objects;
use serde::Deserialize;

#[derive(Default, Deserialize)]
struct Specified<T: Default> {
    #[serde(default)]
    spec: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    template: Specified<StartUp>,
}

pub(super) fn start_delays(objects: &Objects) -> Result<BTreeMap<ServiceName, Duration>> {
    let mut delays = BTreeMap::new();
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::ReplicaSet, Kind::ReplicationController] {
        for (object, workload) in objects.parse_all::<Specified<Workload>>(kind)? {
            let (namespace, name) = ((*object.namespace).into(), (*object.name).into());
            delays
                .insert(ServiceName { namespace, kind: kind.name().into(), name }, workload.spec.template.spec.delay());
        }
    }
    Ok(delays)
}
