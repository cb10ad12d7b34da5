//! Capacity type: a pod moves to spot only if someone has chosen that risk for it.

use crate::index::{Index, MachineId};
use crate::model::{CapacityType, NodeId, PodId, Pool};

pub(super) fn offers_spot(pool: &Pool) -> bool {
    pool.templates.iter().any(|template| template.capacity_type == CapacityType::Spot)
}

pub(super) fn is_unchosen_spot(index: &Index, pod: PodId, (from, to): (NodeId, MachineId)) -> bool {
    index.capacity_type(to) == CapacityType::Spot
        && index.capacity_type(MachineId::of(from)) != CapacityType::Spot
        && !index.pod(pod).eviction.accepts_spot
}
