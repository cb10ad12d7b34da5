//! The scores for resources: NodeResourcesFit and NodeResourcesBalancedAllocation.

use smallvec::SmallVec;

use crate::index::{Amounts, CPU_DIMENSION, ClassId, Group, Index, MEMORY_DIMENSION};
use crate::model::{EPHEMERAL_STORAGE, FitStrategy, Name};
use crate::rules::node;
use crate::snapshot::{NodeId, Snapshot};

/// Makes up for products that fall a hair short of the whole number that integer division would give.
const NUDGE: f64 = 1e-9;

/// A node, flattened for the scheduler's inner loop.
pub(super) struct Seat {
    pub node: NodeId,
    pub class: ClassId,
    pub free: Amounts,
    pub has_soft_taints: bool,
    /// One over each allocatable amount; zero where there is none.
    scale: SmallVec<[f64; 4]>,
    /// What pods with no CPU or memory request count as.
    assumed: [i64; 2],
    /// For CPU and memory: what is free, the same less what is assumed, and the points that a unit is worth.
    stock: [[f64; 2]; 3],
}

impl Seat {
    pub fn new(snapshot: &Snapshot, node: NodeId) -> Self {
        let (host, machine) = (snapshot.host(node), snapshot.machine(node));
        let scale =
            machine.allocatable.iter().map(|&amount| if amount > 0 { 1.0 / amount as f64 } else { 0.0 }).collect();
        let has_soft_taints = node::disliked(&snapshot.index().classes[machine.class].taints, &[]).next().is_some();
        let assumed = [host.assumed.millicores, host.assumed.memory];
        let mut seat = Self {
            node,
            class: machine.class,
            free: host.free.clone(),
            has_soft_taints,
            scale,
            assumed,
            stock: Default::default(),
        };
        seat.refresh();
        seat
    }

    fn refresh(&mut self) {
        let both = [CPU_DIMENSION, MEMORY_DIMENSION];
        let free = both.map(|dimension| self.free[dimension] as f64);
        let unassumed = both.map(|dimension| (self.free[dimension] - self.assumed[dimension]) as f64);
        self.stock = [free, unassumed, both.map(|dimension| 100.0 * self.scale[dimension])];
    }

    pub fn charge(&mut self, group: &Group) {
        self.free.iter_mut().zip(&group.requests).for_each(|(free, amount)| *free -= amount);
        self.assumed[CPU_DIMENSION] += group.assumed.millicores;
        self.assumed[MEMORY_DIMENSION] += group.assumed.memory;
        self.refresh();
    }

    /// The share of a resource that stays free once `taken` more of it is; absent if the node has none.
    fn left(&self, dimension: usize, taken: i64) -> Option<f64> {
        let scale = self.scale[dimension];
        (scale > 0.0).then(|| (self.free[dimension] - taken).max(0) as f64 * scale)
    }
}

/// [`ResourceScore`] under the stock profile, written out because simulations spend most of their time in it.
pub(super) struct StockScore {
    requests: [f64; 2],
    with_assumed: [f64; 2],
}

impl StockScore {
    pub fn new(group: &Group) -> Self {
        let requests = [group.requests[CPU_DIMENSION] as f64, group.requests[MEMORY_DIMENSION] as f64];
        Self {
            requests,
            with_assumed: [requests[0] + group.assumed.millicores as f64, requests[1] + group.assumed.memory as f64],
        }
    }

    /// Absent for a node with no CPU or no memory at all.
    #[inline]
    pub fn of(&self, seat: &Seat) -> Option<i64> {
        let [free, unassumed, points] = &seat.stock;
        let left = |free: &[f64; 2], taken: &[f64; 2]| {
            [0, 1].map(|at| if free[at] > taken[at] { (free[at] - taken[at]) * points[at] } else { 0.0 })
        };
        let [cpu, memory] = left(unassumed, &self.with_assumed);
        let fit = ((cpu + NUDGE) as i32 + (memory + NUDGE) as i32) >> 1;
        let [cpu, memory] = left(free, &self.requests);
        let balance = if self.requests == [0.0; 2] { 100 } else { (100.0 - (cpu - memory).abs() / 2.0 + NUDGE) as i32 };
        (points[0] > 0.0 && points[1] > 0.0).then_some(i64::from(fit + balance))
    }
}

/// Both scores for one pod, weighted.
pub(super) struct ResourceScore<'r> {
    strategy: &'r FitStrategy,
    /// Dimension, the pod's request with what is assumed for it, and weight.
    fit: SmallVec<[(usize, i64, i64); 2]>,
    fit_weight: i64,
    /// Dimension and the pod's request. Empty for a pod that requests none of them.
    balanced: SmallVec<[(usize, i64); 2]>,
    balanced_weight: i64,
}

impl<'r> ResourceScore<'r> {
    pub fn new(index: &'r Index, group: &Group) -> Self {
        let scoring = &*index.profiles[group.profile].scoring;
        let assumed = [group.assumed.millicores, group.assumed.memory];
        // An extended resource counts only for the pods that request it.
        let counts = |dimension: &usize| {
            *dimension <= MEMORY_DIMENSION
                || group.requests[*dimension] > 0
                || &*index.dimensions[*dimension] == EPHEMERAL_STORAGE
        };
        let dimension = |name: &Name| index.dimensions.iter().position(|known| known == name).filter(counts);
        let fit = scoring.fit_resources.iter().filter_map(|(name, weight)| {
            let dimension = dimension(name)?;
            Some((dimension, group.requests[dimension] + assumed.get(dimension).unwrap_or(&0), i64::from(*weight)))
        });
        let balanced = scoring.balanced_resources.iter().filter_map(dimension);
        let mut balanced: SmallVec<_> = balanced.map(|dimension| (dimension, group.requests[dimension])).collect();
        if balanced.iter().all(|&(_, request): &(usize, i64)| request == 0) {
            balanced.clear();
        }
        Self {
            strategy: &scoring.fit,
            fit: fit.collect(),
            fit_weight: scoring.fit_weight.into(),
            balanced,
            balanced_weight: scoring.balanced_weight.into(),
        }
    }

    pub fn of(&self, seat: &Seat) -> i64 {
        self.fit_weight * self.fit(seat) + self.balanced_weight * self.balance(seat)
    }

    fn fit(&self, seat: &Seat) -> i64 {
        let (mut sum, mut weights) = (0, 0);
        for &(dimension, request, weight) in &self.fit {
            let Some(left) = seat.left(dimension, request + seat.assumed.get(dimension).unwrap_or(&0)) else {
                continue;
            };
            let used = || (100.0 - 100.0 * left + NUDGE) as i64;
            let points = match self.strategy {
                FitStrategy::LeastAllocated => (100.0 * left + NUDGE) as i64,
                FitStrategy::MostAllocated => used(),
                FitStrategy::Shape(points) => along(points, used()),
            };
            sum += points * weight;
            weights += weight;
        }
        if weights == 2 { sum >> 1 } else { sum / weights.max(1) }
    }

    fn balance(&self, seat: &Seat) -> i64 {
        let shares = self.balanced.iter().filter_map(|&(dimension, request)| seat.left(dimension, request));
        let deviation = if let [(first, one), (second, other)] = self.balanced[..] {
            seat.left(first, one).zip(seat.left(second, other)).map_or(0.0, |(a, b)| (a - b).abs() / 2.0)
        } else {
            let count = shares.clone().count().max(1) as f64;
            let mean = shares.clone().sum::<f64>() / count;
            (shares.map(|share| (share - mean).powi(2)).sum::<f64>() / count).sqrt()
        };
        (100.0 - 100.0 * deviation + NUDGE) as i64
    }
}

/// The points at a utilisation, on the line through a shape's corners.
fn along(shape: &[(u32, u32)], used: i64) -> i64 {
    let corner = |&(at, score): &(u32, u32)| (i64::from(at), 10 * i64::from(score));
    let next = shape.partition_point(|&(at, _)| i64::from(at) < used);
    match (next.checked_sub(1).map(|last| corner(&shape[last])), shape.get(next).map(corner)) {
        (Some((from, low)), Some((to, high))) => low + (high - low) * (used - from) / (to - from),
        (Some((_, points)), None) | (None, Some((_, points))) => points,
        (None, None) => 0,
    }
}
