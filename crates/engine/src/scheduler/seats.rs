//! The nodes, laid out for the scheduler's inner loop.

use std::ops::Range;

use indexmap::IndexMap;

use crate::index::{CPU_DIMENSION, ClassId, Group, MEMORY_DIMENSION};
use crate::rules::node;
use crate::snapshot::{NodeId, Snapshot};

/// So many seats are searched for room together, one bit for each.
pub(super) const ROW: usize = u32::BITS as usize;
const SCORED: [usize; 2] = [CPU_DIMENSION, MEMORY_DIMENSION];

/// A position in [`Seats`].
pub(super) type SeatId = usize;

/// The nodes that take pods, in the order that the scheduler walks them: one from each zone in turn.
pub(super) struct Seats {
    pub all: Vec<Seat>,
    /// For each row of seats.
    pub gauges: Vec<Gauges>,
    pub have_soft_taints: bool,
    pub all_have_cpu_and_memory: bool,
    dimensions: usize,
    /// For each row of seats, a shelf for each dimension.
    shelves: Vec<Shelf>,
    /// For each seat and dimension, one over what is allocatable; zero where there is none.
    scales: Vec<f64>,
}

pub(super) struct Seat {
    pub node: NodeId,
    pub class: ClassId,
    /// The CPU and memory that its pods without a request count as.
    pub assumed: [i64; 2],
}

/// What the stock scores need of a row of seats, each for CPU and for memory.
#[derive(Default, Clone)]
pub(super) struct Gauges {
    pub free: [[f64; ROW]; 2],
    /// The same, less what is assumed.
    pub unassumed: [[f64; ROW]; 2],
    /// What one unit is worth.
    pub points: [[f64; ROW]; 2],
}

/// What a row of seats has free of one dimension.
#[derive(Default, Clone)]
struct Shelf {
    /// Zero where a node is overcommitted.
    free: [i64; ROW],
    /// No seat has more. It is lowered only when a search has been in vain.
    ceiling: i64,
}

impl Seats {
    pub fn new(snapshot: &Snapshot) -> Self {
        let (index, nodes) = (snapshot.index(), walking_order(snapshot));
        let dimensions = index.dimensions.len();
        let mut seats = Self {
            all: Vec::with_capacity(nodes.len()),
            gauges: vec![Gauges::default(); nodes.len().div_ceil(ROW)],
            have_soft_taints: false,
            all_have_cpu_and_memory: true,
            dimensions,
            shelves: vec![Shelf::default(); nodes.len().div_ceil(ROW) * dimensions],
            scales: Vec::with_capacity(nodes.len() * dimensions),
        };
        for (at, node) in nodes.into_iter().enumerate() {
            let (host, machine) = (snapshot.host(node), snapshot.machine(node));
            for (shelf, &free) in seats.row_mut(at).iter_mut().zip(&host.free) {
                shelf.free[at % ROW] = free.max(0);
                shelf.ceiling = shelf.ceiling.max(free);
            }
            let scale = |&amount: &i64| if amount > 0 { 1.0 / amount as f64 } else { 0.0 };
            seats.scales.extend(machine.allocatable.iter().map(scale));
            let assumed = [host.assumed.millicores, host.assumed.memory];
            seats.all.push(Seat { node, class: machine.class, assumed });
            seats.read_gauges(at);
            seats.have_soft_taints |= node::disliked(&index.classes[machine.class].taints, &[]).next().is_some();
            seats.all_have_cpu_and_memory &= SCORED.iter().all(|&dimension| machine.allocatable[dimension] > 0);
        }
        seats
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The seats with room for `requests`, among some of one row. The lowest bit stands for the row's first seat.
    pub fn with_room(&mut self, among: &Range<SeatId>, requests: &[i64]) -> u32 {
        let row = self.row_mut(among.start);
        if row.iter().zip(requests).any(|(shelf, &request)| shelf.ceiling < request) {
            return 0;
        }
        // Only the signs matter, and without a branch the compiler takes several seats at a time.
        let mut spare = [0; ROW];
        for (shelf, &request) in row.iter().zip(requests).filter(|&(_, &request)| request > 0) {
            spare.iter_mut().zip(&shelf.free).for_each(|(spare, free)| *spare |= free - request);
        }
        let roomy = spare.iter().enumerate().fold(0, |bits, (at, &spare)| bits | u32::from(spare >= 0) << at);
        if roomy == 0 {
            row.iter_mut().for_each(|shelf| shelf.ceiling = shelf.free.into_iter().fold(0, i64::max));
        }
        roomy & u32::MAX >> (ROW - among.len()) << (among.start % ROW)
    }

    pub fn charge(&mut self, at: SeatId, group: &Group) {
        self.row_mut(at).iter_mut().zip(&group.requests).for_each(|(shelf, amount)| shelf.free[at % ROW] -= amount);
        self.all[at].assumed[CPU_DIMENSION] += group.assumed.millicores;
        self.all[at].assumed[MEMORY_DIMENSION] += group.assumed.memory;
        self.read_gauges(at);
    }

    /// The share of a resource that stays free once `taken` more of it is; absent if the node has none.
    pub fn left(&self, at: SeatId, dimension: usize, taken: i64) -> Option<f64> {
        let scale = self.scales[at * self.dimensions + dimension];
        (scale > 0.0).then(|| (self.free(at, dimension) - taken).max(0) as f64 * scale)
    }

    fn free(&self, at: SeatId, dimension: usize) -> i64 {
        self.shelves[at / ROW * self.dimensions + dimension].free[at % ROW]
    }

    fn row_mut(&mut self, at: SeatId) -> &mut [Shelf] {
        &mut self.shelves[at / ROW * self.dimensions..][..self.dimensions]
    }

    fn read_gauges(&mut self, at: SeatId) {
        for dimension in SCORED {
            let (free, gauges) = (self.free(at, dimension), &mut self.gauges[at / ROW]);
            gauges.free[dimension][at % ROW] = free as f64;
            gauges.unassumed[dimension][at % ROW] = (free - self.all[at].assumed[dimension]) as f64;
            gauges.points[dimension][at % ROW] = 100.0 * self.scales[at * self.dimensions + dimension];
        }
    }
}

/// The places in a row whose bits are set.
pub(super) fn places(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}

/// A range of seats, cut where rows end.
pub(super) fn by_rows(seats: Range<SeatId>) -> impl Iterator<Item = Range<SeatId>> {
    let rows = seats.start / ROW..seats.end.div_ceil(ROW);
    rows.map(move |row| seats.start.max(row * ROW)..seats.end.min((row + 1) * ROW)).filter(|part| !part.is_empty())
}

fn walking_order(snapshot: &Snapshot) -> Vec<NodeId> {
    let index = snapshot.index();
    let mut nodes: Vec<_> =
        snapshot.nodes().filter(|&(node, host)| !host.draining && !snapshot.is_sealed(node)).collect();
    // Nodes of one offering are ordered together, so they tend to register together.
    nodes.sort_by_key(|(_, host)| host.machine);
    let mut seen = IndexMap::<_, usize>::new();
    nodes.sort_by_cached_key(|(_, host)| {
        let entry = seen.entry(index.zone(host.machine));
        let zone = entry.index();
        let earlier = entry.or_default();
        *earlier += 1;
        (*earlier, zone)
    });
    nodes.into_iter().map(|(node, _)| node).collect()
}
