//! Filling one bin with whole items, for the most value.

use super::load::{Load, bulk};
use super::relaxation::{Candidate, Relaxed, ceiling, relax};
use super::{Item, Work};

/// Rounds the relaxation down, fills the gap, and trades items while that pays. Returns the value added.
///
/// The candidates come by falling value. What the load already holds stays.
pub(super) fn fill(load: &mut Load, candidates: &[Candidate], relaxed: &Relaxed, work: &Work) -> f64 {
    let mut filling = Filling { load, candidates, taken: vec![0; candidates.len()], trail: Vec::new() };
    for (at, amount) in relaxed.amounts.iter().enumerate() {
        filling.take(at, (amount + 1e-6) as u32);
    }
    filling.top_up(None);
    for _ in 0..3 {
        let mut improved = false;
        for at in 0..candidates.len() {
            for count in 1..=filling.taken[at].min(2) {
                work.spend(8 * candidates.len());
                improved |= filling.trade(at, count);
            }
        }
        if !improved {
            break;
        }
    }
    filling.taken.iter().zip(candidates).map(|(&count, candidate)| f64::from(count) * candidate.value).sum()
}

struct Filling<'f, 'p> {
    load: &'f mut Load<'p>,
    candidates: &'f [Candidate],
    taken: Vec<u32>,
    /// What was taken since the last trade began.
    trail: Vec<(usize, u32)>,
}

impl Filling<'_, '_> {
    fn take(&mut self, at: usize, wanted: u32) -> f64 {
        let Candidate { item, value, most } = self.candidates[at];
        let wanted = wanted.min(most - self.taken[at]);
        let count = if wanted > 0 { self.load.add_up_to(item, wanted) } else { 0 };
        if count > 0 {
            self.taken[at] += count;
            self.trail.push((at, count));
        }
        value * f64::from(count)
    }

    fn put_back(&mut self, at: usize, count: u32) {
        self.load.remove(self.candidates[at].item, count);
        self.taken[at] -= count;
    }

    fn top_up(&mut self, except: Option<usize>) -> f64 {
        (0..self.candidates.len()).filter(|&at| Some(at) != except).map(|at| self.take(at, u32::MAX)).sum()
    }

    /// Swaps some of one candidate for whatever then fits, if that is worth more.
    fn trade(&mut self, at: usize, count: u32) -> bool {
        if self.taken[at] < count {
            return false;
        }
        self.trail.clear();
        self.put_back(at, count);
        let gained = self.top_up(Some(at)) + self.take(at, count);
        if gained > self.candidates[at].value * f64::from(count) * (1.0 + 1e-9) {
            return true;
        }
        while let Some((other, count)) = self.trail.pop() {
            self.put_back(other, count);
        }
        self.load.add(self.candidates[at].item, count);
        self.taken[at] += count;
        false
    }
}

/// What a search for a filling above a target found out.
pub(super) enum Verdict {
    /// There is none.
    Impossible,
    Found(Vec<(usize, u32)>),
    /// The search ran out of branches to try.
    Unknown,
}

/// Looks by branch and bound for a filling of `load` that is worth more than `target`.
pub(super) fn search(
    items: &[Item],
    load: &Load,
    candidates: &[Candidate],
    target: f64,
    branches: u32,
    work: &Work,
) -> Verdict {
    // The bulkiest items are the ones that the relaxation misjudges, so they are decided first.
    let mut candidates: Vec<(f64, Candidate)> =
        candidates.iter().map(|c| (bulk(&items[c.item].size, &load.free), *c)).collect();
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let candidates: Vec<Candidate> = candidates.into_iter().map(|(_, candidate)| candidate).collect();
    let mut search = Search { items, load: load.clone(), branches, work };
    search.descend(&candidates, target)
}

struct Search<'s> {
    items: &'s [Item],
    load: Load<'s>,
    branches: u32,
    work: &'s Work,
}

impl Search<'_> {
    fn descend(&mut self, candidates: &[Candidate], missing: f64) -> Verdict {
        if missing < 0.0 {
            return Verdict::Found(self.load.items.clone());
        }
        let mut rest = candidates;
        while !rest.is_empty() {
            if self.branches == 0 {
                return Verdict::Unknown;
            }
            self.branches -= 1;
            let relaxed = relax(self.items, rest, &self.load.free, self.work);
            if relaxed.ceiling <= missing {
                break;
            }
            // Leaving out an item that the relaxation left out too changes neither it nor its rates.
            let unused = relaxed.amounts.iter().take_while(|&&amount| amount < 1e-9).count();
            for _ in 0..=unused.min(rest.len() - 1) {
                let first = rest[0];
                rest = &rest[1..];
                for count in (1..=first.most).rev() {
                    match self.branch(first, count, rest, missing, &relaxed) {
                        Verdict::Impossible => {}
                        settled => return settled,
                    }
                }
            }
        }
        Verdict::Impossible
    }

    fn branch(&mut self, chosen: Candidate, count: u32, rest: &[Candidate], missing: f64, parent: &Relaxed) -> Verdict {
        self.load.add(chosen.item, count);
        let missing = missing - chosen.value * f64::from(count);
        let clip =
            |c: &Candidate| Some(Candidate { most: self.load.room_for(c.item, c.most), ..*c }).filter(|c| c.most > 0);
        let fitting: Vec<Candidate> = rest.iter().filter_map(clip).collect();
        self.work.spend(20 * rest.len());
        let hopeless = ceiling(self.items, &fitting, &self.load.free, &parent.rates) <= missing;
        let verdict = if hopeless { Verdict::Impossible } else { self.descend(&fitting, missing) };
        self.load.remove(chosen.item, count);
        verdict
    }
}
