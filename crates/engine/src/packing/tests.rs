use smallvec::smallvec;

use super::relaxation::{Candidate, relax};
use super::*;
use crate::testing::Dice;

fn problem(items: Vec<(Amounts, u32)>, kinds: Vec<(Amounts, i64)>) -> Problem {
    Problem {
        items: items.into_iter().map(|(size, count)| Item { size, count, ..Item::default() }).collect(),
        kinds: kinds.into_iter().map(|(room, cost)| Kind { room, cost, ..Kind::default() }).collect(),
        sets: vec![[0].into_iter().collect()],
        limits: Vec::new(),
    }
}

fn random_amounts(dice: &mut Dice, least: usize, most: usize) -> Amounts {
    (0..3).map(|_| dice.between(least, most) as i64).collect()
}

/// The cost of a packing, once it is seen to hold every item.
fn packed_cost(problem: &Problem) -> i64 {
    let bins = pack(problem, Effort { steps: 20_000_000, monitor: &Monitor::default() }, &Work::default());
    let mut left: Vec<u32> = problem.items.iter().map(|item| item.count).collect();
    for bin in &bins {
        let mut load = Load::new(&problem.items, &problem.kinds[bin.kind]);
        for &(item, count) in &bin.items {
            assert_eq!(load.add_up_to(item, count), count);
            left[item] -= count;
        }
    }
    assert!(left.iter().all(|&left| left == 0));
    problem.cost(&bins)
}

fn bound(problem: &Problem) -> i64 {
    lower_bound(problem, Effort { steps: 20_000_000, monitor: &Monitor::default() })
}

/// By dynamic programming over the subsets of single items.
fn optimum(problem: &Problem) -> i64 {
    let sets = 1usize << problem.items.len();
    let in_one_bin = |set: usize| {
        let holds = |kind: &&Kind| {
            let mut load = Load::new(&problem.items, kind);
            (0..problem.items.len()).filter(|item| set >> item & 1 == 1).all(|item| load.add_up_to(item, 1) == 1)
        };
        problem.kinds.iter().filter(holds).map(|kind| kind.cost).min()
    };
    let costs: Vec<Option<i64>> = (0..sets).map(in_one_bin).collect();
    let mut best = vec![0; sets];
    for set in 1..sets {
        let parts = std::iter::successors(Some(set), |part| Some((part - 1) & set).filter(|&part| part > 0));
        best[set] = parts.filter_map(|part| Some(costs[part]? + best[set ^ part])).min().unwrap();
    }
    best[sets - 1]
}

#[test]
fn small_problems_are_bounded_and_nearly_always_solved() {
    assert_eq!(solved_of_a_hundred(9), 100);
    let solved = solved_of_a_hundred(11);
    assert!(solved >= 90, "{solved}");
}

fn solved_of_a_hundred(items: usize) -> usize {
    let mut solved = 0;
    for seed in 0..100 {
        let mut dice = Dice::new(seed);
        let items = (0..items).map(|_| (random_amounts(&mut dice, 1, 60), 1)).collect();
        let kinds = (0..3).map(|_| (random_amounts(&mut dice, 60, 160), dice.between(700, 1600) as i64)).collect();
        let mut problem = problem(items, kinds);
        problem
            .items
            .iter_mut()
            .take(dice.between(0, 3))
            .for_each(|item| item.tokens = Tokens { marks: smallvec![0], caps: smallvec![(0, 1)] });
        let (bound, optimum, cost) = (bound(&problem), optimum(&problem), packed_cost(&problem));
        assert!(bound <= optimum && optimum <= cost, "seed {seed}: {bound}, {optimum}, {cost}");
        assert!(bound * 10 >= optimum * 7, "seed {seed}: {bound}, {optimum}");
        solved += usize::from(cost == optimum);
    }
    solved
}

#[test]
fn a_limit_that_forbids_the_cheapest_grouping_is_kept() {
    let mut problem = problem(vec![(smallvec![6], 4)], vec![(smallvec![6], 10), (smallvec![12], 25)]);
    assert_eq!(packed_cost(&problem), 40);
    (problem.kinds[0].uses, problem.limits) = (smallvec![(0, 1)], vec![2]);
    assert_eq!(packed_cost(&problem), 45);
}

#[test]
fn items_cut_from_full_bins_are_packed_and_bounded_near_those_bins() {
    for (seed, pieces) in [(1, 60), (2, 60), (3, 25)] {
        let mut dice = Dice::new(seed);
        let (mut items, bins) = (Vec::new(), 20);
        for _ in 0..bins {
            let weights: Vec<Amounts> = (0..pieces).map(|_| random_amounts(&mut dice, 50, 150)).collect();
            let total = |dimension: usize| weights.iter().map(|weight| weight[dimension]).sum::<i64>();
            items.extend(
                weights.iter().map(|weight| ((0..3).map(|at| weight[at] * 1_000_000 / total(at)).collect(), 1)),
            );
        }
        let problem = problem(items, vec![(smallvec![1_000_000; 3], 1000), (smallvec![250_000; 3], 260)]);
        let (bound, cost) = (bound(&problem), packed_cost(&problem));
        assert!((19_800..=bins * 1000).contains(&bound) && cost <= 20_800, "seed {seed}: {bound}, {cost}");
    }
}

#[test]
fn the_relaxation_reaches_its_own_ceiling_within_the_bin() {
    for seed in 0..200 {
        let mut dice = Dice::new(seed);
        let items: Vec<Item> =
            (0..30).map(|_| Item { size: random_amounts(&mut dice, 0, 40), ..Item::default() }).collect();
        let candidate = |item| Candidate { item, value: dice.between(1, 100) as f64, most: dice.between(1, 5) as u32 };
        let candidates: Vec<Candidate> = (0..items.len()).map(candidate).collect();
        let room = random_amounts(&mut dice, 50, 600);
        let relaxed = relax(&items, &candidates, &room, &Work::default());
        let sum = |of: &dyn Fn(&Candidate) -> f64| {
            candidates.iter().zip(&relaxed.amounts).map(|(c, amount)| of(c) * amount).sum::<f64>()
        };
        assert!((sum(&|c| c.value) - relaxed.ceiling).abs() < 1e-6, "seed {seed}");
        assert!((0..3).all(|at| sum(&|c| items[c.item].size[at] as f64) <= room[at] as f64 + 1e-6), "seed {seed}");
    }
}
