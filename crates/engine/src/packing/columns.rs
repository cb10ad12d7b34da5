//! Column generation: the LP over all ways to fill a bin, solved by finding only the ways that matter.

use super::knapsack::{self, Verdict};
use super::load::Load;
use super::master::Master;
use super::relaxation::{Candidate, Rates, Relaxed, ceiling, no_rates, relax};
use super::{Bin, Problem, Work};

/// Leaving an item out costs this many of the dearest bin, and each rank multiplies that again.
const PENALTY: f64 = 30.0;
const DISTINCT_PENALTIES: u32 = 3;
/// Pricing stops for the round once it has this many columns.
const COLUMNS_PER_ROUND: usize = 8;
/// A bin with more items than this is filled well enough without a search.
const FEW_ITEMS: u32 = 14;

/// Money in this LP is in units of the dearest bin.
pub(super) struct Columns<'p> {
    pub problem: &'p Problem,
    pub master: Master,
    /// The master's columns, in order.
    pub patterns: Vec<Bin>,
    pub unit: f64,
    /// The limit of each limit row.
    limits: Vec<usize>,
    /// For each kind, the rows that fit it and how many of each do.
    fitting: Vec<Vec<(usize, u32)>>,
    /// For each kind, the rates of its last relaxation, which mostly rule it out without another.
    rates: Vec<Rates>,
    /// Kinds, with those that last gave a column first.
    order: Vec<usize>,
}

impl<'p> Columns<'p> {
    pub fn new(problem: &'p Problem, work: &Work) -> Self {
        let mut limits: Vec<usize> =
            problem.kinds.iter().flat_map(|kind| &kind.uses).map(|&(limit, _)| limit).collect();
        limits.sort_unstable();
        limits.dedup();
        let top = problem.items.iter().map(|item| item.rank).max().unwrap_or(0);
        let level = |rank: u32| (rank + DISTINCT_PENALTIES.min(top + 1)).saturating_sub(top).max(1);
        let demands: Vec<(f64, f64)> =
            problem.items.iter().map(|item| (item.count.into(), PENALTY.powi(level(item.rank) as i32))).collect();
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
            master: Master::new(&demands, limits.len()),
            patterns: Vec::new(),
            unit: problem.kinds.iter().map(|kind| kind.cost).max().unwrap_or(0).max(1) as f64,
            limits,
            fitting: (0..problem.kinds.len()).map(fitting).collect(),
            rates: problem.kinds.iter().map(|kind| no_rates(kind.room.len())).collect(),
            order: (0..problem.kinds.len()).collect(),
        }
    }

    /// Gives each row the bin that holds it cheapest on its own, so that duals start out near their final size.
    pub fn seed(&mut self) {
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
                self.add(Bin { kind, items: vec![(row, most)] });
            }
        }
    }

    pub fn add(&mut self, pattern: Bin) {
        self.add_fractions(pattern.kind, pattern.items.iter().map(|&(row, count)| (row, count.into())).collect());
        self.patterns.push(pattern);
    }

    /// Adds a column that is no pattern, after which `patterns` no longer lines up with the master.
    pub fn add_fractions(&mut self, kind: usize, mut entries: Vec<(usize, f64)>) {
        entries.extend(self.limit_shares(kind).map(|(row, share)| (self.problem.items.len() + row, share)));
        self.master.add(self.problem.kinds[kind].cost as f64 / self.unit, entries);
    }

    /// A kind's cost, with what its use of scarce limits is worth.
    pub fn price(&self, kind: usize) -> f64 {
        self.problem.kinds[kind].cost as f64 / self.unit + self.rent_of(kind)
    }

    pub fn rent_of(&self, kind: usize) -> f64 {
        self.limit_shares(kind).map(|(row, share)| self.master.rent(row) * share).sum()
    }

    /// What all the limits are worth, but for those that count existing bins.
    pub fn rent_of_purchases(&self) -> f64 {
        let existing = self.problem.kinds.iter().filter(|kind| kind.existing);
        let counts_existing =
            |limit: usize| existing.clone().any(|kind| kind.uses.iter().any(|&(used, _)| used == limit));
        (0..self.limits.len()).filter(|&row| !counts_existing(self.limits[row])).map(|row| self.master.rent(row)).sum()
    }

    /// The rows worth putting in a kind, by falling worth.
    pub fn candidates(&self, kind: usize) -> Vec<Candidate> {
        let mut candidates = self.unsorted_candidates(kind);
        candidates.sort_unstable_by_key(|candidate| (std::cmp::Reverse(candidate.value.to_bits()), candidate.item));
        candidates
    }

    /// Adds columns until none beats its price by `tolerance`, or the last rounds gained less than that.
    pub fn optimise(&mut self, tolerance: f64, work: &Work) {
        let patience = 10 + self.problem.items.len() / 4;
        let mut history = Vec::new();
        loop {
            self.master.solve(work);
            let objective = self.master.objective();
            history.push(objective);
            let earlier = history.len().checked_sub(patience).map(|round| history[round]);
            let stalled = earlier.is_some_and(|earlier| earlier - objective <= 0.1 * tolerance * objective);
            if stalled || history.len() > 100 * patience || work.interrupted() || !self.price_kinds(tolerance, work) {
                return;
            }
        }
    }

    fn limit_shares(&self, kind: usize) -> impl Iterator<Item = (usize, f64)> {
        self.problem.kinds[kind].uses.iter().filter_map(|&(limit, amount)| {
            Some((self.limits.binary_search(&limit).ok()?, amount as f64 / self.problem.limits[limit].max(1) as f64))
        })
    }

    fn unsorted_candidates(&self, kind: usize) -> Vec<Candidate> {
        let valued =
            self.fitting[kind].iter().map(|&(item, most)| Candidate { item, value: self.master.worth(item), most });
        valued.filter(|candidate| candidate.value > 0.0).collect()
    }

    /// Whether some column was added.
    fn price_kinds(&mut self, tolerance: f64, work: &Work) -> bool {
        let before = self.patterns.len();
        let (mut fruitful, mut doubtful) = (0, Vec::new());
        for at in 0..self.order.len() {
            let kind = self.order[at];
            let found = self.patterns.len();
            let target = self.price(kind) * (1.0 + tolerance) + 1e-9;
            let Some((candidates, relaxed)) = self.promising(kind, target, work) else { continue };
            if self.fill_apart(kind, candidates, relaxed, target, work) {
                doubtful.push((kind, target));
            }
            if self.patterns.len() > found {
                self.order[fruitful..=at].rotate_right(1);
                fruitful += 1;
            }
            let added = self.patterns.len() - before;
            if added >= COLUMNS_PER_ROUND || (added > 0 && at > 2 * COLUMNS_PER_ROUND) {
                break;
            }
        }
        if self.patterns.len() == before {
            for (kind, target) in doubtful {
                let empty = Load::new(&self.problem.items, &self.problem.kinds[kind]);
                if let Verdict::Found(items) =
                    knapsack::search(&self.problem.items, &empty, &self.candidates(kind), target, 30, work)
                {
                    self.add(Bin { kind, items });
                }
            }
        }
        self.patterns.len() > before
    }

    /// A kind's candidates and their relaxation, unless that shows that no filling beats `target`.
    fn promising(&mut self, kind: usize, target: f64, work: &Work) -> Option<(Vec<Candidate>, Relaxed)> {
        let (items, room) = (&self.problem.items, &self.problem.kinds[kind].room);
        work.spend(15 * self.fitting[kind].len());
        if ceiling(items, &self.unsorted_candidates(kind), room, &self.rates[kind]) <= target {
            return None;
        }
        let candidates = self.candidates(kind);
        let relaxed = relax(items, &candidates, room, work);
        self.rates[kind].clone_from(&relaxed.rates);
        (relaxed.ceiling > target).then_some((candidates, relaxed))
    }

    /// Adds fillings of one kind that share no row, since those help the master together. Returns whether a
    /// search might still find one where this found none.
    fn fill_apart(
        &mut self,
        kind: usize,
        mut candidates: Vec<Candidate>,
        mut relaxed: Relaxed,
        target: f64,
        work: &Work,
    ) -> bool {
        let problem = self.problem;
        for attempt in 0..COLUMNS_PER_ROUND / 2 {
            let mut load = Load::new(&problem.items, &problem.kinds[kind]);
            if knapsack::fill(&mut load, &candidates, &relaxed, work) <= target {
                return attempt == 0 && load.items.iter().map(|&(_, count)| count).sum::<u32>() <= FEW_ITEMS;
            }
            candidates.retain(|candidate| load.count(candidate.item) == 0);
            self.add(Bin { kind, items: load.items });
            relaxed = relax(&problem.items, &candidates, &problem.kinds[kind].room, work);
            if relaxed.ceiling <= target {
                break;
            }
        }
        false
    }
}
