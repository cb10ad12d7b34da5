//! Counts by domain, with their minimum at hand.

use smallvec::SmallVec;

use super::trie::Trie;
use crate::index::DomainId;

/// Whether something comes or goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Add,
    Remove,
}

impl Change {
    pub fn sign(self) -> i64 {
        match self {
            Self::Add => 1,
            Self::Remove => -1,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Tally<D = DomainId> {
    counts: Trie<D, u32>,
    /// For each count above zero, rising, how many domains have it.
    histogram: SmallVec<[(u32, u32); 2]>,
    occupied: u32,
}

impl<D> Default for Tally<D> {
    fn default() -> Self {
        Self { counts: Trie::default(), histogram: SmallVec::new(), occupied: 0 }
    }
}

impl<D: From<usize> + Into<usize>> Tally<D> {
    pub fn get(&self, domain: D) -> u32 {
        self.counts.get(domain).copied().unwrap_or(0)
    }

    /// How many domains have a count above zero.
    pub fn occupied(&self) -> u32 {
        self.occupied
    }

    /// The lowest count above zero.
    pub fn least(&self) -> Option<u32> {
        self.histogram.first().map(|&(count, _)| count)
    }

    pub fn most(&self) -> u32 {
        self.histogram.last().map_or(0, |&(count, _)| count)
    }

    /// The occupied domains, rising.
    pub fn domains(&self) -> impl Iterator<Item = D> {
        self.counts.iter().filter(|&(_, &count)| count > 0).map(|(domain, _)| domain)
    }

    pub fn apply(&mut self, domain: D, change: Change) {
        let count = self.counts.entry(domain);
        let before = *count;
        *count = if change == Change::Add { before + 1 } else { before - 1 };
        let after = *count;
        if let Ok(at) = self.histogram.binary_search_by_key(&before, |&(count, _)| count) {
            self.occupied -= 1;
            self.histogram[at].1 -= 1;
            if self.histogram[at].1 == 0 {
                self.histogram.remove(at);
            }
        }
        if after > 0 {
            self.occupied += 1;
            match self.histogram.binary_search_by_key(&after, |&(count, _)| count) {
                Ok(at) => self.histogram[at].1 += 1,
                Err(at) => self.histogram.insert(at, (after, 1)),
            }
        }
    }
}
