//! The stock scheduler's scores. Each plugin gives whole points from 0 to 100, so near-equal nodes tie as they do there.
//!
//! ImageLocality is left out: new nodes hold no images.

use smallvec::SmallVec;

use crate::index::{
    Amounts, CPU_DIMENSION, ClassId, Group, HOSTNAME_KEY, Index, MEMORY_DIMENSION, MachineId, PodId, Profile,
};
use crate::model::{EPHEMERAL_STORAGE, FitStrategy, Name};
use crate::rules::node;
use crate::snapshot::{NodeId, Site, Snapshot};

/// What avoiding a `PreferNoSchedule` taint, or one like pod in a spread's domain, is worth in preference weights.
const STRONGEST_WEIGHT: i64 = 100;

/// How much a pod prefers a class of node, by its preferred node affinity and the taints that it would rather avoid.
pub(crate) fn liking(index: &Index, pod: PodId, class: ClassId) -> i64 {
    preferred_weight(index, pod, class) - STRONGEST_WEIGHT * disliked_taints(index, pod, class)
}

/// How much the pods across a new node's wider domains attract a pod, less how they crowd its soft spreads.
pub(crate) fn wide_pull(snapshot: &Snapshot, pod: PodId, machine: MachineId) -> i64 {
    let (index, profile) = (snapshot.index(), snapshot.index().profile(pod));
    let crowding = profile
        .soft_spread
        .iter()
        .map(|spread| (spread.counter, -STRONGEST_WEIGHT / i64::from(spread.max_skew.max(1))));
    let wide = profile
        .pulls
        .iter()
        .copied()
        .chain(crowding)
        .filter(|&(counter, _)| index.counters[counter].key != HOSTNAME_KEY);
    wide.map(|(counter, weight)| weight * i64::from(snapshot.count_near(counter, Site::Fresh(machine)).unwrap_or(0)))
        .sum()
}

fn preferred_weight(index: &Index, pod: PodId, class: ClassId) -> i64 {
    let class = &index.classes[class];
    let met = index
        .profile(pod)
        .preferred_nodes
        .iter()
        .filter(|preferred| preferred.term.matches(&class.name, &class.labels));
    met.map(|preferred| i64::from(preferred.weight)).sum()
}

fn disliked_taints(index: &Index, pod: PodId, class: ClassId) -> i64 {
    let taints = &index.classes[class].taints;
    if taints.is_empty() { 0 } else { node::disliked(taints, &index.pod(pod).rules.tolerations).count() as i64 }
}

/// A node, flattened for the scheduler's inner loop.
pub(super) struct Seat {
    pub node: NodeId,
    pub class: ClassId,
    pub free: Amounts,
    has_soft_taints: bool,
    /// One over each allocatable amount; zero where there is none.
    scale: SmallVec<[f64; 4]>,
    /// What pods with no CPU or memory request count as.
    assumed: [i64; 2],
}

impl Seat {
    pub fn new(snapshot: &Snapshot, node: NodeId) -> Self {
        let (host, machine) = (snapshot.host(node), snapshot.machine(node));
        let scale =
            machine.allocatable.iter().map(|&amount| if amount > 0 { 1.0 / amount as f64 } else { 0.0 }).collect();
        let has_soft_taints = node::disliked(&snapshot.index().classes[machine.class].taints, &[]).next().is_some();
        Self {
            node,
            class: machine.class,
            free: host.free.clone(),
            has_soft_taints,
            scale,
            assumed: [host.assumed.millicores, host.assumed.memory],
        }
    }

    pub fn charge(&mut self, group: &Group) {
        self.free.iter_mut().zip(&group.requests).for_each(|(free, amount)| *free -= amount);
        self.assumed[CPU_DIMENSION] += group.assumed.millicores;
        self.assumed[MEMORY_DIMENSION] += group.assumed.memory;
    }

    /// The share of a resource that stays free once `taken` more of it is; absent if the node has none.
    fn left(&self, dimension: usize, taken: i64) -> Option<f64> {
        let scale = self.scale[dimension];
        (scale > 0.0).then(|| (self.free[dimension] - taken).max(0) as f64 * scale)
    }
}

/// Keeps its buffers from pod to pod.
#[derive(Default)]
pub(super) struct Scorer {
    totals: Vec<i64>,
    raw: Vec<i64>,
}

/// Makes up for products that fall a hair short of the whole number that integer division would give.
const NUDGE: f64 = 1e-9;

impl Scorer {
    /// The total score of each of the `feasible` seats.
    pub fn score(&mut self, snapshot: &Snapshot, pod: PodId, seats: &[Seat], feasible: &[usize]) -> &[i64] {
        let (index, profile) = (snapshot.index(), snapshot.index().profile(pod));
        let (scoring, seats) = (&*profile.scoring, feasible.iter().map(|&at| &seats[at]));
        let resources = ResourceScore::new(index, index.group(pod));
        self.totals.clear();
        self.totals.extend(seats.clone().map(|seat| resources.of(seat)));
        if feasible.len() < 2 {
            return &self.totals;
        }
        if seats.clone().any(|seat| seat.has_soft_taints) {
            let (_, most) = self.measure(seats.clone().map(|seat| disliked_taints(index, pod, seat.class)));
            self.add(scoring.taint_weight, |taints| 100 - 100 * taints / most.max(1));
        }
        if !profile.preferred_nodes.is_empty() {
            let (_, most) = self.measure(seats.clone().map(|seat| preferred_weight(index, pod, seat.class)));
            self.add(scoring.node_affinity_weight, |weight| 100 * weight / most.max(1));
        }
        if !profile.pulls.is_empty() {
            let near =
                |counter, seat: &Seat| i64::from(snapshot.count_near(counter, Site::Node(seat.node)).unwrap_or(0));
            let pull = |seat| profile.pulls.iter().map(|&(counter, weight)| weight * near(counter, seat)).sum();
            let (least, most) = self.measure(seats.clone().map(pull));
            self.add(scoring.pod_affinity_weight, |pull| 100 * (pull - least) / (most - least).max(1));
        }
        if !profile.soft_spread.is_empty() {
            self.add_spread(snapshot, profile, seats);
        }
        &self.totals
    }

    /// Takes a plugin's raw scores, and returns the least and the greatest.
    fn measure(&mut self, raw: impl Iterator<Item = i64>) -> (i64, i64) {
        self.raw.clear();
        self.raw.extend(raw);
        self.raw.iter().fold((i64::MAX, i64::MIN), |(least, most), &raw| (least.min(raw), most.max(raw)))
    }

    fn add(&mut self, weight: u32, points: impl Fn(i64) -> i64) {
        self.totals.iter_mut().zip(&self.raw).for_each(|(total, &raw)| *total += i64::from(weight) * points(raw));
    }

    /// A pod in a domain weighs more the more domains there are to choose from.
    fn add_spread<'s>(
        &mut self,
        snapshot: &Snapshot,
        profile: &Profile,
        seats: impl Iterator<Item = &'s Seat> + Clone,
    ) {
        const UNSCORED: i64 = -1;
        let index = snapshot.index();
        let domain = |counter: usize, seat: &Seat| match index.counters[counter].key {
            HOSTNAME_KEY => snapshot.domain(seat.node, HOSTNAME_KEY),
            key => index.classes[seat.class].domains[key],
        };
        let is_scored = |seat: &&Seat| {
            profile.soft_spread_is_built_in
                || profile.soft_spread.iter().all(|spread| domain(spread.counter, seat).is_some())
        };
        let choices = |counter: usize| {
            if index.counters[counter].key == HOSTNAME_KEY {
                return seats.clone().filter(is_scored).count();
            }
            let mut domains = SmallVec::<[Option<usize>; 8]>::new();
            for domain in seats.clone().filter(is_scored).map(|seat| domain(counter, seat)) {
                if !domains.contains(&domain) {
                    domains.push(domain);
                }
            }
            domains.len()
        };
        let weights: SmallVec<[f64; 2]> =
            profile.soft_spread.iter().map(|spread| (choices(spread.counter) as f64 + 2.0).ln()).collect();
        let crowding = |seat: &Seat| {
            let each = profile.soft_spread.iter().zip(&weights).filter_map(|(spread, weight)| {
                let count = snapshot.count(spread.counter, domain(spread.counter, seat)?);
                Some(f64::from(count) * weight + f64::from(spread.max_skew) - 1.0)
            });
            if is_scored(&seat) { (each.sum::<f64>() + 0.5) as i64 } else { UNSCORED }
        };
        let (_, most) = self.measure(seats.clone().map(crowding));
        let least = self.raw.iter().copied().filter(|&raw| raw != UNSCORED).min().unwrap_or(0);
        self.add(profile.scoring.spread_weight, |raw| match raw {
            UNSCORED => 0,
            _ if most == 0 => 100,
            _ => 100 * (most + least - raw) / most,
        });
    }
}

/// NodeResourcesFit and NodeResourcesBalancedAllocation, for one pod.
struct ResourceScore<'r> {
    strategy: &'r FitStrategy,
    /// Dimension, the pod's request with what is assumed for it, and weight.
    fit: SmallVec<[(usize, i64, i64); 2]>,
    fit_weight: i64,
    /// Dimension and the pod's request. Empty for a pod that requests none of them.
    balanced: SmallVec<[(usize, i64); 2]>,
    balanced_weight: i64,
}

impl<'r> ResourceScore<'r> {
    fn new(index: &'r Index, group: &Group) -> Self {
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

    fn of(&self, seat: &Seat) -> i64 {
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
        (100.0 - 100.0 * deviation) as i64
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
