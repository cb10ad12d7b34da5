//! Sorts nodes into equivalence classes for a pod, so that its rules are asked once for each class.
//!
//! Room aside, two nodes are equivalent if they share a [`Class`](crate::index::Class) and hold as many of the pods
//! that the pod counts by host.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::nodes::{NodeTable, Position, ROW};
use crate::index::{CounterId, DomainId, HOSTNAME_KEY};
use crate::model::{NodeId, PodId};
use crate::snapshot::Snapshot;

pub(super) struct Equivalence {
    /// Each node's equivalence class while it holds no counted pod.
    bare: Vec<u32>,
    bare_count: usize,
    /// Each node after its hostname's number, sorted. Nodes can share one.
    by_hostname: Vec<(DomainId, Position)>,
    /// For each counter by host that a pod has asked about.
    occupancies: IndexVec<CounterId, Option<Occupancy>>,
    /// The current pod's counters by host, and what one counted pod adds to a equivalence class. Absent if no two nodes are equivalent.
    strides: Option<SmallVec<[(CounterId, u32); 4]>>,
}

#[derive(Debug, Clone, Default)]
struct Occupancy {
    /// The nodes with a count above zero, sorted.
    counts: Vec<(u32, u32)>,
    most: u32,
}

impl Equivalence {
    pub fn new(snapshot: &Snapshot, nodes: &NodeTable) -> Self {
        let (mut kinds, mut by_hostname) = (IndexSet::with_hasher(FxBuildHasher), Vec::with_capacity(nodes.len()));
        let bare = nodes.all.iter().enumerate().map(|(at, info)| {
            let hostname = snapshot.domain(info.node, HOSTNAME_KEY);
            by_hostname.extend(hostname.map(|hostname| (hostname, at)));
            kinds.insert_full((info.class, hostname.is_some())).0 as u32
        });
        let bare = bare.collect();
        by_hostname.sort_unstable();
        let occupancies = index_vec![None; snapshot.index().counters.len()];
        Self { bare, bare_count: kinds.len(), by_hostname, occupancies, strides: None }
    }

    /// Turns to a pod, and returns the number that all classes are below.
    pub fn turn_to(&mut self, snapshot: &Snapshot, pod: PodId) -> usize {
        let (index, profile) = (snapshot.index(), snapshot.index().profile(pod));
        self.strides = None;
        if !profile.ports.is_empty() || profile.has_contested_claims {
            return self.bare.len();
        }
        let (mut strides, mut count) = (SmallVec::new(), self.bare_count);
        let counters = profile.hard_counters().chain(profile.soft_counters());
        for counter in counters.filter(|&counter| index.counters[counter].key == HOSTNAME_KEY) {
            let most = self.occupancy(snapshot, counter).most;
            if most > 0 && strides.iter().all(|&(known, _)| known != counter) {
                strides.push((counter, count as u32));
                count *= most as usize + 1;
            }
            if count > self.bare.len() {
                return self.bare.len();
            }
        }
        self.strides = Some(strides);
        count
    }

    /// The classes of some nodes of one row, each at its place in the row.
    pub fn of(&self, nodes: &Range<Position>) -> [u32; ROW] {
        let Some(strides) = &self.strides else {
            return std::array::from_fn(|at| (nodes.start / ROW * ROW + at) as u32);
        };
        let mut classes = [0; ROW];
        classes[nodes.start % ROW..][..nodes.len()].copy_from_slice(&self.bare[nodes.clone()]);
        for &(counter, stride) in strides {
            let counts = self.occupancies[counter].as_ref().map_or(&[][..], |occupancy| &occupancy.counts);
            let within = &counts[counts.partition_point(|&(at, _)| (at as usize) < nodes.start)..];
            for &(at, count) in within.iter().take_while(|&&(at, _)| (at as usize) < nodes.end) {
                classes[at as usize % ROW] += count * stride;
            }
        }
        classes
    }

    /// Takes note of a pod that has just been bound.
    pub fn recount(&mut self, snapshot: &Snapshot, pod: PodId, node: NodeId) {
        let Some(hostname) = snapshot.domain(node, HOSTNAME_KEY) else { return };
        for &counter in &snapshot.index().profile(pod).counted_by {
            if let Some(occupancy) = &mut self.occupancies[counter] {
                occupancy.set(positions_of(&self.by_hostname, hostname), snapshot.count(counter, hostname));
            }
        }
    }

    fn occupancy(&mut self, snapshot: &Snapshot, counter: CounterId) -> &Occupancy {
        self.occupancies[counter].get_or_insert_with(|| {
            let mut occupancy = Occupancy::default();
            for hostname in snapshot.tally(counter).into_iter().flat_map(|tally| tally.domains()) {
                occupancy.set(positions_of(&self.by_hostname, hostname), snapshot.count(counter, hostname));
            }
            occupancy
        })
    }
}

impl Occupancy {
    fn set(&mut self, nodes: impl Iterator<Item = Position>, count: u32) {
        for info in nodes.map(|info| info as u32) {
            match self.counts.binary_search_by_key(&info, |&(at, _)| at) {
                Ok(position) => self.counts[position].1 = count,
                Err(position) => self.counts.insert(position, (info, count)),
            }
            self.most = self.most.max(count);
        }
    }
}

fn positions_of(by_hostname: &[(DomainId, Position)], hostname: DomainId) -> impl Iterator<Item = Position> {
    let from = &by_hostname[by_hostname.partition_point(|&(other, _)| other < hostname)..];
    from.iter().take_while(move |&&(other, _)| other == hostname).map(|&(_, info)| info)
}
