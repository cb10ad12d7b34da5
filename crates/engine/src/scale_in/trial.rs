//! The same evicted pods, handed to the model of the scheduler in several worlds.

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use crate::index::PodId;
use crate::scheduler::{Outcome, simulate, simulate_in_order};
use crate::snapshot::{NodeId, Snapshot};

/// So few pods may well come smallest first, which is the order that strands one, so the last world has them do that.
const FEW_PODS: usize = 4;
const HEAD_STARTS: u64 = 3;

pub(super) struct Trial<'a> {
    pub pods: Vec<PodId>,
    /// Each world before the pods are placed, and what became of them.
    pub worlds: Vec<(Snapshot<'a>, Outcome)>,
}

impl<'a> Trial<'a> {
    pub fn run(worlds: Vec<Snapshot<'a>>, pods: Vec<PodId>, first_seed: usize) -> Self {
        let last = worlds.len() - 1;
        let schedule = |(number, world): (usize, Snapshot<'a>)| {
            let outcome = match pods.len() {
                0 => Outcome::default(),
                ..=FEW_PODS if number == last && number > 0 => {
                    let mut rising = pods.clone();
                    rising.sort_by_key(|&pod| &world.index().group(pod).requests);
                    simulate_in_order(&world, &rising, &FixedBitSet::new())
                }
                _ => simulate(&world, &pods, (first_seed + number) as u64, &FixedBitSet::new()),
            };
            (world, outcome)
        };
        Self { worlds: worlds.into_par_iter().enumerate().map(schedule).collect(), pods }
    }

    fn leftover(&self) -> usize {
        self.worlds.iter().map(|(_, outcome)| outcome.leftover.len()).sum()
    }

    pub fn leaves_at_most_one_in(&self, pods: usize) -> bool {
        self.leftover() * pods <= self.pods.len() * self.worlds.len()
    }

    pub fn worst(&self) -> &(Snapshot<'a>, Outcome) {
        self.worlds.iter().max_by_key(|(_, outcome)| outcome.leftover.len()).unwrap_or(&self.worlds[0])
    }
}

pub(super) fn placed<'a>((world, outcome): &(Snapshot<'a>, Outcome)) -> Snapshot<'a> {
    let mut world = world.fork();
    outcome.placed.iter().for_each(|&(pod, node)| world.bind(pod, node));
    world
}

/// A place for every pod in the first world. Those that the scheduler left are given a head start.
pub(super) fn witness(trial: &Trial) -> Option<Vec<(PodId, NodeId)>> {
    let (world, outcome) = &trial.worlds[0];
    let (mut outcome, mut early) = (outcome.clone(), Vec::new());
    for seed in 0..HEAD_STARTS {
        if outcome.leftover.is_empty() {
            break;
        }
        early.append(&mut outcome.leftover);
        let first = (world.fork(), simulate(world, &early, seed, &FixedBitSet::new()));
        let late: Vec<PodId> =
            trial.pods.iter().copied().filter(|pod| !early.contains(pod) || first.1.leftover.contains(pod)).collect();
        outcome = simulate(&placed(&first), &late, seed, &FixedBitSet::new());
        outcome.placed.splice(..0, first.1.placed);
    }
    outcome.leftover.is_empty().then_some(outcome.placed)
}
