//! The snapshot against the checker's naive cluster, which is copied whole at every fork.

use rayon::prelude::*;

use super::*;
use crate::cancel::CancellationToken;
use crate::check::{PlainCluster, new_node};
use crate::model::{CPU, Pod, Role};
use crate::observed;
use crate::rules::Rules;
use crate::testing::*;

struct Twins<'a> {
    snapshot: Snapshot<'a>,
    plain: PlainCluster<'a>,
    unbound: Vec<PodId>,
}

impl<'a> Twins<'a> {
    fn new(index: &'a Index<'a>) -> Self {
        let pods = &index.input.cluster.pods;
        let unbound = pods.ids().filter(|&pod| pods[pod].node.is_none() && pods[pod].role == Role::Workload).collect();
        Self { snapshot: observed::snapshot(index), plain: PlainCluster::new(index.input), unbound }
    }

    fn fork(&self) -> Self {
        Self { snapshot: self.snapshot.fork(), plain: self.plain.clone(), unbound: self.unbound.clone() }
    }

    fn change(&mut self, dice: &mut Dice) {
        let index = self.snapshot.index();
        let nodes: Vec<NodeId> = self.snapshot.nodes().map(|(node, _)| node).collect();
        let offerings: Vec<_> =
            index.offerings().filter(|(_, offering)| offering.room.iter().all(|&room| room >= 0)).collect();
        if nodes.is_empty() || dice.chance(15) {
            if !offerings.is_empty() {
                let (machine, offering) = dice.pick(&offerings);
                let node = self.snapshot.add_node(machine);
                assert_eq!(
                    self.plain.add_node(new_node(index.input, offering.place, format!("added-{node}").into())),
                    node
                );
            }
            return;
        }
        let node = dice.pick(&nodes);
        let is_workload = |&pod: &PodId| index.pod(pod).role == Role::Workload;
        let guests: Vec<PodId> = self.snapshot.host(node).pods.iter().copied().filter(is_workload).collect();
        match dice.between(0, 11) {
            0 => {
                self.unbound.extend(self.snapshot.remove_node(node).into_iter().filter(is_workload));
                self.plain.remove_node(node);
            }
            1 => {
                self.snapshot.cordon(node);
                self.plain.cordon(node);
            }
            2..=4 if !guests.is_empty() => {
                let pod = dice.pick(&guests);
                self.snapshot.unbind(pod, node);
                self.plain.unbind(index.pod(pod), node);
                self.unbound.push(pod);
            }
            _ if !self.unbound.is_empty() => {
                let pod = self.unbound.swap_remove(dice.between(0, self.unbound.len() - 1));
                if self.snapshot.fits(pod, node) {
                    self.snapshot.bind(pod, node);
                    self.plain.bind(index.pod(pod), node);
                } else {
                    self.unbound.push(pod);
                }
            }
            _ => {}
        }
    }

    fn assert_alike(&self, seed: u64) {
        let index = self.snapshot.index();
        let nodes_where = |test: fn(&Pod) -> bool| -> Vec<NodeId> {
            self.plain.nodes().filter(|(_, node)| node.pods.iter().any(|pod| test(pod))).map(|(id, _)| id).collect()
        };
        let repels = |pod: &Pod| !pod.rules.anti_affinity.is_empty();
        let cares =
            |pod: &Pod| pod.rules.anti_affinity.len() + pod.rules.affinity.len() + pod.rules.preferences.pods.len() > 0;
        assert_eq!(
            self.snapshot.nodes_with_required_anti_affinity().collect::<Vec<_>>(),
            nodes_where(repels),
            "seed {seed}"
        );
        assert_eq!(self.snapshot.nodes_with_affinity().collect::<Vec<_>>(), nodes_where(cares), "seed {seed}");
        assert_eq!(self.snapshot.nodes().count(), self.plain.nodes().count(), "seed {seed}");
        for (node, plain) in self.plain.nodes() {
            assert_eq!(self.snapshot.host(node).pods.len(), plain.pods.len(), "seed {seed}");
            assert_eq!(i128::from(self.snapshot.host(node).free[0]), plain.free(CPU), "seed {seed}");
            for &pod in &self.unbound {
                let (verdict, expected) = (self.snapshot.check(pod, node), self.plain.fits(index.pod(pod), node));
                assert_eq!(
                    verdict.is_ok(),
                    expected.is_ok(),
                    "seed {seed}, pod {pod}, node {node}: {verdict:?}, {expected:?}"
                );
                assert_eq!(self.snapshot.fits(pod, node), verdict.is_ok(), "seed {seed}");
            }
        }
    }
}

#[test]
fn nested_forks_match_a_naive_copy() {
    for seed in 0..150 {
        let (input, mut dice) = (random_input(seed), Dice::new(seed));
        let index = Index::new(&input, |_| true, &CancellationToken::default());
        let mut stack = vec![Twins::new(&index)];
        for _ in 0..50 {
            match dice.between(0, 9) {
                0 => stack.push(stack.last().unwrap().fork()),
                1 if stack.len() > 1 => drop(stack.pop()),
                2 if stack.len() > 1 => {
                    let (fork, base) = (stack.pop().unwrap(), stack.last_mut().unwrap());
                    base.snapshot.commit(fork.snapshot);
                    (base.plain, base.unbound) = (fork.plain, fork.unbound);
                }
                _ => stack.last_mut().unwrap().change(&mut dice),
            }
            if dice.chance(20) {
                stack.last().unwrap().assert_alike(seed);
            }
        }
        stack.iter().for_each(|twins| twins.assert_alike(seed));
    }
}

#[test]
fn threads_fork_one_base_without_seeing_each_other() {
    let input = random_input(7);
    let index = Index::new(&input, |_| true, &CancellationToken::default());
    let base = Twins::new(&index);
    (0..16).into_par_iter().for_each(|seed| {
        let (mut fork, mut dice) = (base.fork(), Dice::new(seed));
        (0..60).for_each(|_| fork.change(&mut dice));
        fork.assert_alike(seed);
    });
    base.assert_alike(7);
}

#[test]
fn a_fork_copies_only_the_nodes_that_it_changes() {
    let nodes = (0..1000).map(|number| node(&format!("node-{number}"), "a", 4000, 16)).collect();
    let input = input(vec![], nodes, vec![pod("web", 100, 1)]);
    let index = Index::new(&input, |_| false, &CancellationToken::default());
    let base = observed::snapshot(&index);
    let mut fork = base.fork();
    fork.bind(PodId::new(0), NodeId::new(617));
    let copied: Vec<NodeId> =
        (0..1000).map(NodeId::new).filter(|&node| !std::ptr::eq(base.host(node), fork.host(node))).collect();
    assert_eq!(copied, [617]);
    assert!(base.host(NodeId::new(617)).pods.is_empty());
}
