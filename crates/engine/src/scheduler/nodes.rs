//! The nodes, laid out for the scheduler's inner loop.

use std::ops::Range;

use indexmap::IndexMap;

use crate::index::{CPU_DIMENSION, ClassId, Group, MEMORY_DIMENSION};
use crate::model::NodeId;
use crate::node_rules;
use crate::snapshot::{HostState, Snapshot};

/// So many nodes are searched for room together, one bit for each.
pub(super) const ROW: usize = u32::BITS as usize;
const SCORED: [usize; 2] = [CPU_DIMENSION, MEMORY_DIMENSION];

/// A position in [`NodeTable`].
pub(super) type Position = usize;

/// The nodes that take pods, in the order that the scheduler walks them: one from each zone in turn.
pub(super) struct NodeTable {
    pub all: Vec<NodeInfo>,
    /// For each row of nodes.
    pub inputs: Vec<ScoreInputs>,
    pub have_soft_taints: bool,
    pub all_have_cpu_and_memory: bool,
    dimensions: usize,
    /// For each row of nodes, a column for each dimension.
    columns: Vec<Column>,
    /// For each node and dimension, one over what is allocatable; zero where there is none.
    scales: Vec<f64>,
}

pub(super) struct NodeInfo {
    pub node: NodeId,
    pub class: ClassId,
    /// The CPU and memory that its pods without a request count as.
    pub assumed: [i64; 2],
}

/// What the stock scores need of a row of nodes, each for CPU and for memory.
#[derive(Default, Clone)]
pub(super) struct ScoreInputs {
    pub free: [[f64; ROW]; 2],
    /// The same, less what is assumed.
    pub unassumed: [[f64; ROW]; 2],
    /// What one unit is worth.
    pub points: [[f64; ROW]; 2],
}

/// What a row of nodes has free of one dimension.
#[derive(Default, Clone)]
struct Column {
    /// Zero where a node is overcommitted.
    free: [i64; ROW],
    /// No node has more. It is lowered only when a search has been in vain.
    ceiling: i64,
}

impl NodeTable {
    pub fn new(snapshot: &Snapshot) -> Self {
        let (index, nodes) = (snapshot.index(), walking_order(snapshot));
        let dimensions = index.dimensions.len();
        let mut table = Self {
            all: Vec::with_capacity(nodes.len()),
            inputs: vec![ScoreInputs::default(); nodes.len().div_ceil(ROW)],
            have_soft_taints: false,
            all_have_cpu_and_memory: true,
            dimensions,
            columns: vec![Column::default(); nodes.len().div_ceil(ROW) * dimensions],
            scales: Vec::with_capacity(nodes.len() * dimensions),
        };
        for (at, node) in nodes.into_iter().enumerate() {
            let (host, machine) = (snapshot.host(node), snapshot.machine(node));
            for (column, &free) in table.row_mut(at).iter_mut().zip(&host.free) {
                column.free[at % ROW] = free.max(0);
                column.ceiling = column.ceiling.max(free);
            }
            let scale = |&amount: &i64| if amount > 0 { 1.0 / amount as f64 } else { 0.0 };
            table.scales.extend(machine.allocatable.iter().map(scale));
            let assumed = [host.assumed.millicores, host.assumed.memory];
            table.all.push(NodeInfo { node, class: machine.class, assumed });
            table.refresh_inputs(at);
            table.have_soft_taints |= node_rules::disliked(&index.classes[machine.class].taints, &[]).next().is_some();
            table.all_have_cpu_and_memory &= SCORED.iter().all(|&dimension| machine.allocatable[dimension] > 0);
        }
        table
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The nodes with room for `requests`, among some of one row. The lowest bit stands for the row's first node.
    pub fn with_room(&mut self, among: &Range<Position>, requests: &[i64]) -> u32 {
        let row = self.row_mut(among.start);
        if row.iter().zip(requests).any(|(column, &request)| column.ceiling < request) {
            return 0;
        }
        // Only the signs matter, and without a branch the compiler takes several nodes at a time.
        let mut spare = [0; ROW];
        for (column, &request) in row.iter().zip(requests).filter(|&(_, &request)| request > 0) {
            spare.iter_mut().zip(&column.free).for_each(|(spare, free)| *spare |= free - request);
        }
        let roomy = spare.iter().enumerate().fold(0, |bits, (at, &spare)| bits | u32::from(spare >= 0) << at);
        if roomy == 0 {
            row.iter_mut().for_each(|column| column.ceiling = column.free.into_iter().fold(0, i64::max));
        }
        roomy & u32::MAX >> (ROW - among.len()) << (among.start % ROW)
    }

    pub fn charge(&mut self, at: Position, group: &Group) {
        self.row_mut(at).iter_mut().zip(&group.requests).for_each(|(column, amount)| column.free[at % ROW] -= amount);
        self.all[at].assumed[CPU_DIMENSION] += group.assumed.millicores;
        self.all[at].assumed[MEMORY_DIMENSION] += group.assumed.memory;
        self.refresh_inputs(at);
    }

    /// The share of a resource that stays free once `taken` more of it is; absent if the node has none.
    pub fn left(&self, at: Position, dimension: usize, taken: i64) -> Option<f64> {
        let scale = self.scales[at * self.dimensions + dimension];
        (scale > 0.0).then(|| (self.free(at, dimension) - taken).max(0) as f64 * scale)
    }

    fn free(&self, at: Position, dimension: usize) -> i64 {
        self.columns[at / ROW * self.dimensions + dimension].free[at % ROW]
    }

    fn row_mut(&mut self, at: Position) -> &mut [Column] {
        &mut self.columns[at / ROW * self.dimensions..][..self.dimensions]
    }

    fn refresh_inputs(&mut self, at: Position) {
        for dimension in SCORED {
            let (free, inputs) = (self.free(at, dimension), &mut self.inputs[at / ROW]);
            inputs.free[dimension][at % ROW] = free as f64;
            inputs.unassumed[dimension][at % ROW] = (free - self.all[at].assumed[dimension]) as f64;
            inputs.points[dimension][at % ROW] = 100.0 * self.scales[at * self.dimensions + dimension];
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

/// A range of nodes, cut where rows end.
pub(super) fn by_rows(nodes: Range<Position>) -> impl Iterator<Item = Range<Position>> {
    let rows = nodes.start / ROW..nodes.end.div_ceil(ROW);
    rows.map(move |row| nodes.start.max(row * ROW)..nodes.end.min((row + 1) * ROW)).filter(|part| !part.is_empty())
}

fn walking_order(snapshot: &Snapshot) -> Vec<NodeId> {
    let index = snapshot.index();
    let mut nodes: Vec<_> = snapshot.nodes().filter(|(_, host)| host.state == HostState::Open).collect();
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
