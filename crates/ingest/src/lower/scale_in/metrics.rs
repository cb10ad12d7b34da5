//! The memory that running pods were measured to use.

use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::metrics::PodMetrics;
use plimsoll_engine::model::{MEMORY, Pod};
use plimsoll_objects::Objects;
use rayon::prelude::*;

pub fn mark(objects: &Objects, pods: &mut [Pod]) -> Result<()> {
    if objects.of(Kind::PodMetrics).is_empty() {
        return Ok(());
    }
    let mark = |pod: &mut Pod| {
        let object = objects.get(Kind::PodMetrics, &pod.namespace, &pod.name)?;
        object.parse().map(|metrics| pod.eviction.memory_in_use = memory_in_use(&metrics, pod)).err()
    };
    pods.par_iter_mut().filter(|pod| pod.node.is_some()).find_map_first(mark).map_or(Ok(()), Err)
}

fn memory_in_use(metrics: &PodMetrics, pod: &Pod) -> Option<i64> {
    // Metrics name no uid, and a StatefulSet's pod has the name of the one before it.
    let is_of_an_earlier_pod = metrics.timestamp.zip(pod.created).is_some_and(|(taken, created)| taken.0 < created);
    let used = metrics.containers.iter().filter_map(|container| container.usage.memory);
    let bytes = used.map(|memory| memory.amount(MEMORY)).fold(0, i64::saturating_add);
    // No process runs in nothing: a zero is a measurement that failed.
    (bytes > 0 && !is_of_an_earlier_pod).then_some(bytes)
}
