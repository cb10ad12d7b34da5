//! Finds the fillings that beat their price, for column generation.

use super::coarse::Coarse;
use super::columns::Columns;
use super::knapsack::{self, Verdict};
use super::load::Load;
use super::relaxation::{Candidate, Rates, Relaxed, ceiling, no_rates, relax};
use super::{Bin, Problem, Work};

/// Pricing stops for the round once it has this many columns.
const COLUMNS_PER_ROUND: usize = 8;
/// A bin with more items than this is filled well enough without a search.
const FEW_ITEMS: u32 = 30;

pub(super) struct Pricer<'p> {
    problem: &'p Problem,
    work: &'p Work,
    branches: u32,
    /// For each kind, the rows that fit it and how many of each do.
    fitting: Vec<Vec<(usize, u32)>>,
    /// For each kind, the rates of its last relaxation, which mostly rule it out without another.
    rates: Vec<Rates>,
    /// Kinds, with those that last gave a column first.
    order: Vec<usize>,
}

impl<'p> Pricer<'p> {
    pub fn new(coarse: &'p Coarse, branches: u32, work: &'p Work) -> Self {
        let problem = &coarse.problem;
        let fitting = |kind: usize| {
            let empty = Load::new(&problem.items, &problem.kinds[kind]);
            let allowed = (0..problem.items.len()).filter(|&row| problem.allows(row, kind));
            allowed
                .map(|row| (row, empty.room_for(row, problem.items[row].count)))
                .filter(|&(_, most)| most > 0)
                .collect()
        };
        work.spend(20 * problem.items.len() * problem.kinds.len());
        Self {
            problem,
            work,
            branches: if coarse.has_large_items { branches } else { 0 },
            fitting: (0..problem.kinds.len()).map(fitting).collect(),
            rates: problem.kinds.iter().map(|kind| no_rates(kind.room.len())).collect(),
            order: (0..problem.kinds.len()).collect(),
        }
    }

    /// Gives each row the bin that holds it cheapest on its own, so that duals start out near their final size.
    pub fn seed(&self, columns: &mut Columns) {
        let mut best: Vec<Option<(f64, usize, u32)>> = vec![None; self.problem.items.len()];
        for (kind, fitting) in self.fitting.iter().enumerate().filter(|&(kind, _)| !self.problem.kinds[kind].existing) {
            for &(row, most) in fitting {
                let each = self.problem.kinds[kind].cost as f64 / f64::from(most);
                if best[row].is_none_or(|(least, ..)| each < least) {
                    best[row] = Some((each, kind, most));
                }
            }
        }
        for (row, best) in best.into_iter().enumerate() {
            if let Some((_, kind, most)) = best {
                columns.add(Bin { kind, items: vec![(row, most)] });
            }
        }
    }

    /// The rows worth putting in a kind, by falling worth.
    pub fn candidates(&self, columns: &Columns, kind: usize) -> Vec<Candidate> {
        by_falling_value(self.unsorted_candidates(columns, kind))
    }

    /// Whether some column was added.
    pub fn add_columns(&mut self, columns: &mut Columns) -> bool {
        let before = columns.patterns.len();
        let (mut fruitful, mut doubtful) = (0, Vec::new());
        for at in 0..self.order.len() {
            let (kind, found) = (self.order[at], columns.patterns.len());
            let Some((candidates, relaxed)) = self.promising(columns, kind) else { continue };
            if self.fill_apart(columns, kind, candidates, relaxed) {
                doubtful.push(kind);
            }
            if columns.patterns.len() > found {
                self.order[fruitful..=at].rotate_right(1);
                fruitful += 1;
            }
            let added = columns.patterns.len() - before;
            if added >= COLUMNS_PER_ROUND || (added > 0 && at > 2 * COLUMNS_PER_ROUND) {
                break;
            }
        }
        if columns.patterns.len() == before && self.branches > 0 {
            for kind in doubtful {
                let (empty, candidates) =
                    (Load::new(&self.problem.items, &self.problem.kinds[kind]), self.candidates(columns, kind));
                let verdict = knapsack::search(
                    &self.problem.items,
                    &empty,
                    &candidates,
                    columns.target(kind),
                    self.branches,
                    self.work,
                );
                if let Verdict::Found(items) = verdict {
                    columns.add(Bin { kind, items });
                }
            }
        }
        columns.patterns.len() > before
    }

    fn unsorted_candidates(&self, columns: &Columns, kind: usize) -> Vec<Candidate> {
        let valued =
            self.fitting[kind].iter().map(|&(item, most)| Candidate { item, value: columns.worth(item), most });
        valued.filter(|candidate| candidate.value > 0.0).collect()
    }

    /// A kind's candidates and their relaxation, unless that shows that no filling beats the kind's target.
    fn promising(&mut self, columns: &Columns, kind: usize) -> Option<(Vec<Candidate>, Relaxed)> {
        let (items, room) = (&self.problem.items, &self.problem.kinds[kind].room);
        let candidates = self.unsorted_candidates(columns, kind);
        self.work.spend(15 * candidates.len());
        if ceiling(items, &candidates, room, &self.rates[kind]) <= columns.target(kind) {
            return None;
        }
        let candidates = by_falling_value(candidates);
        let relaxed = relax(items, &candidates, room, self.work);
        self.rates[kind].clone_from(&relaxed.rates);
        (relaxed.ceiling > columns.target(kind)).then_some((candidates, relaxed))
    }

    /// Adds fillings of one kind that share no row, since those help the master together. Returns whether a
    /// search might still find one where this found none.
    fn fill_apart(
        &self,
        columns: &mut Columns,
        kind: usize,
        mut candidates: Vec<Candidate>,
        mut relaxed: Relaxed,
    ) -> bool {
        let (problem, target) = (self.problem, columns.target(kind));
        for attempt in 0..COLUMNS_PER_ROUND / 2 {
            let mut load = Load::new(&problem.items, &problem.kinds[kind]);
            if knapsack::fill(&mut load, &candidates, &relaxed, self.work) <= target {
                return attempt == 0 && load.items.iter().map(|&(_, count)| count).sum::<u32>() <= FEW_ITEMS;
            }
            candidates.retain(|candidate| load.count(candidate.item) == 0);
            columns.add(Bin { kind, items: load.items });
            relaxed = relax(&problem.items, &candidates, &problem.kinds[kind].room, self.work);
            if relaxed.ceiling <= target {
                break;
            }
        }
        false
    }
}

fn by_falling_value(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_unstable_by_key(|candidate| (std::cmp::Reverse(candidate.value.to_bits()), candidate.item));
    candidates
}
