//! The free room on a layout's nodes, laid out for finding the best fit quickly. It only proposes: a drain decides.

use index_vec::{IndexVec, index_vec};

use super::layout::Layout;
use super::problem::{Problem, SHAPED};
use super::slack::Slack;
use crate::amounts::{Amounts, fit};
use crate::index::{CPU_DIMENSION, ClassId, MEMORY_DIMENSION, PODS_DIMENSION, ZoneId};
use crate::model::{NodeId, PodId};
use crate::scheduler::score::node_preference;
use crate::tuning::FIT_CHOICES;
use crate::work::Work;

#[derive(Debug, Clone)]
struct Vacancy {
    node: NodeId,
    class: ClassId,
    is_open: bool,
    free: Amounts,
}

pub(super) struct Room {
    pub slack: Slack,
    by_zone: IndexVec<ZoneId, Vec<Vacancy>>,
    /// For each zone, where the next search starts.
    cursors: IndexVec<ZoneId, usize>,
    /// For each node, its zone and its position there.
    places: IndexVec<NodeId, (ZoneId, usize)>,
    /// What has changed since the last commit: a node, and its earlier room if it was there.
    journal: Vec<(NodeId, Option<Amounts>)>,
}

impl Room {
    pub fn new(problem: &Problem, layout: &Layout, slack: Slack) -> Self {
        let zones = problem.index.zones;
        let (by_zone, cursors) = (index_vec![Vec::new(); zones], index_vec![0; zones]);
        let mut room = Self { slack, by_zone, cursors, places: IndexVec::new(), journal: Vec::new() };
        layout.snapshot.nodes().for_each(|(node, _)| room.add(problem, layout, node));
        room.commit();
        room
    }

    pub fn add(&mut self, problem: &Problem, layout: &Layout, node: NodeId) {
        let (host, machine) = (layout.snapshot.host(node), layout.snapshot.machine(node));
        let mut free = self.slack.usable(problem, host.machine, &host.free);
        let unrequested = problem.guards.unrequested_memory_on(&layout.snapshot, node);
        free[MEMORY_DIMENSION] = free[MEMORY_DIMENSION].saturating_sub(unrequested);
        self.places.resize(self.places.len().max(node.index() + 1), (machine.zone, 0));
        self.places[node] = (machine.zone, self.by_zone[machine.zone].len());
        self.by_zone[machine.zone].push(Vacancy { node, class: machine.class, is_open: true, free });
        self.journal.push((node, None));
    }

    pub fn free(&self, node: NodeId) -> &Amounts {
        let (zone, at) = self.places[node];
        &self.by_zone[zone][at].free
    }

    /// Returns whether it was open before. A commit or a revert does not change this.
    pub fn set_open(&mut self, node: NodeId, is_open: bool) -> bool {
        std::mem::replace(&mut self.vacancy(node).is_open, is_open)
    }

    pub fn take(&mut self, node: NodeId, need: &[i64]) {
        self.journal.push((node, Some(self.free(node).clone())));
        self.vacancy(node).free.iter_mut().zip(need).for_each(|(free, need)| *free = free.saturating_sub(*need));
    }

    pub fn commit(&mut self) {
        self.journal.clear();
    }

    pub fn revert(&mut self) {
        while let Some((node, earlier)) = self.journal.pop() {
            match earlier {
                Some(free) => self.vacancy(node).free = free,
                None => drop(self.by_zone[self.places[node].0].pop()),
            }
        }
    }

    /// The open node with the most free CPU.
    pub fn roomiest(&self) -> Option<NodeId> {
        let open = self.by_zone.iter().flatten().filter(|vacancy| vacancy.is_open && vacancy.free[PODS_DIMENSION] > 0);
        open.max_by_key(|vacancy| vacancy.free[CPU_DIMENSION]).map(|vacancy| vacancy.node)
    }

    /// Offers `accept` the zone's nodes with room for the pod, a few at a time and the best first, until it takes one.
    pub fn place(
        &mut self,
        problem: &Problem,
        (pod, zone): (PodId, ZoneId),
        work: &Work,
        mut accept: impl FnMut(&mut dyn Iterator<Item = NodeId>) -> Option<NodeId>,
    ) -> bool {
        let (index, need, vacancies) = (problem.index, problem.need(pod), &self.by_zone[zone]);
        let admitted = index.admitted(index.profile(pod));
        let start = self.cursors[zone].min(vacancies.len());
        let mut positions = (start..vacancies.len()).chain(0..start);
        let (mut choices, mut looked) = (Vec::new(), 0);
        let taken = loop {
            for vacancy in positions.by_ref().map(|at| &vacancies[at]) {
                looked += 1;
                if vacancy.is_open && fit(&need, &vacancy.free) && admitted.contains(vacancy.class) {
                    let dislike = -node_preference(index, pod, vacancy.class);
                    choices.push((dislike, misfit(problem, &need, &vacancy.free), vacancy.node));
                    if choices.len() == FIT_CHOICES {
                        break;
                    }
                }
            }
            work.spend(20 * choices.len());
            let is_last = choices.len() < FIT_CHOICES;
            let mut best_first = std::iter::from_fn(|| {
                let rank = |&at: &usize| (choices[at].0, choices[at].1, at);
                let best = (0..choices.len()).map(|at| rank(&at)).reduce(|a, b| if b < a { b } else { a })?;
                Some(choices.swap_remove(best.2).2)
            });
            let taken = accept(&mut best_first);
            if taken.is_some() || is_last {
                break taken;
            }
        };
        work.spend(3 * looked);
        self.cursors[zone] = (start + looked) % vacancies.len().max(1);
        taken.inspect(|&node| self.take(node, &need)).is_some()
    }

    fn vacancy(&mut self, node: NodeId) -> &mut Vacancy {
        let (zone, at) = self.places[node];
        &mut self.by_zone[zone][at]
    }
}

/// Low where the pod leaves room in the shape of a typical pod, so that neither CPU nor memory is stranded, and of two
/// such fits for the tighter. Free devices outweigh both: they are stranded by whatever takes the CPU beside them.
fn misfit(problem: &Problem, need: &[i64], free: &[i64]) -> f64 {
    let in_pods = |amounts: &[i64]| SHAPED.map(|at| amounts[at].max(0) as f64 / problem.typical_pod[at]);
    let ([cpu, memory], [taken_cpu, taken_memory]) = (in_pods(free), in_pods(need));
    let stranded = |cpu: f64, memory: f64| (cpu - memory).powi(2) / (cpu + memory + 1.0);
    let (left_cpu, left_memory) = (cpu - taken_cpu, memory - taken_memory);
    let others = PODS_DIMENSION + 1..problem.index.resources;
    let devices = others.filter(|&at| problem.index.is_device(at)).map(|at| (free[at] - need[at]).max(0) as f64);
    stranded(left_cpu, left_memory) - stranded(cpu, memory)
        + (left_cpu + left_memory).max(0.0).sqrt() / 50.0
        + devices.sum::<f64>() * (cpu + memory + 1.0)
}
