//! Required pod affinity and anti-affinity, in both directions.

use crate::index::{CounterId, Index, Profile};
use crate::refusal::Refusal;
use crate::snapshot::{Site, Snapshot};

#[derive(Debug, Clone, Copy)]
pub(super) enum Breach {
    MissingKey(CounterId),
    NoneNear(CounterId),
    Avoided(CounterId),
    Repelled(CounterId),
}

pub(super) fn breach(snapshot: &Snapshot, profile: &Profile, site: Site) -> Option<Breach> {
    let is_near = |&counter: &CounterId| snapshot.count_near(counter, site).is_some_and(|count| count > 0);
    let unmet = profile.affinity.iter().find_map(|&counter| match snapshot.count_near(counter, site) {
        None => Some(Breach::MissingKey(counter)),
        Some(0) if !is_first_of_its_kind(snapshot, profile) => Some(Breach::NoneNear(counter)),
        Some(_) => None,
    });
    unmet
        .or_else(|| profile.avoids.iter().copied().find(is_near).map(Breach::Avoided))
        .or_else(|| profile.repelled_by.iter().copied().find(is_near).map(Breach::Repelled))
}

/// A pod that matches its own terms may go anywhere while no other does, or its kind could never start.
fn is_first_of_its_kind(snapshot: &Snapshot, profile: &Profile) -> bool {
    let is_empty = |counter: CounterId| snapshot.tally(counter).is_none_or(|tally| tally.occupied() == 0);
    profile.affinity.iter().all(|&counter| profile.is_counted_by(counter) && is_empty(counter))
}

impl Breach {
    pub fn refusal(self, index: &Index) -> Refusal {
        let key = |counter: CounterId| index.keys[index.counters[counter].key].clone();
        match self {
            Self::MissingKey(counter) => Refusal::MissingTopologyKey { key: key(counter) },
            Self::NoneNear(counter) => Refusal::PodAffinity { key: key(counter) },
            Self::Avoided(counter) => Refusal::PodAntiAffinity { key: key(counter) },
            Self::Repelled(counter) => Refusal::Repelled { key: key(counter) },
        }
    }
}
