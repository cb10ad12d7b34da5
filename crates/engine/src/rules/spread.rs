//! Topology spread constraints with `DoNotSchedule`.

use rustc_hash::FxHashMap;

use crate::index::{CounterId, Index, Profile, SpreadRule};
use crate::refusal::Refusal;
use crate::snapshot::{Site, Snapshot};

/// The domains that purchases may yet add, by counter.
///
/// A pod placed under an outlook is also allowed without it, and stays allowed when those domains appear.
pub(crate) type Outlook = FxHashMap<CounterId, Coming>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Coming {
    Domains(Vec<usize>),
    /// Every new node is a domain of its own, so there is always an empty one to come.
    Hosts,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Breach {
    rule: SpreadRule,
    /// Absent if the node lacks the key.
    count: Option<u32>,
    least: u32,
}

pub(super) fn breach(snapshot: &Snapshot, profile: &Profile, site: Site) -> Option<Breach> {
    profile.spread.iter().find_map(|&rule| {
        let (count, least) = (snapshot.count_near(rule.counter, site), least(snapshot, &rule));
        let holds = count.is_some_and(|count| count <= rule.most_beside(least));
        (!holds).then_some(Breach { rule, count, least })
    })
}

/// The count that skew is measured from.
pub(crate) fn least(snapshot: &Snapshot, rule: &SpreadRule) -> u32 {
    let Some(tally) = snapshot.tally(rule.counter) else { return 0 };
    let scope = snapshot.index().counters[rule.counter].scope;
    let domains = scope.and_then(|scope| snapshot.scope_nodes(scope)).map_or(0, |nodes| nodes.occupied());
    let empty_one_to_come = || match snapshot.outlook().get(&rule.counter) {
        Some(Coming::Hosts) => true,
        Some(Coming::Domains(domains)) => domains.iter().any(|&domain| tally.get(domain) == 0),
        None => false,
    };
    if domains < rule.min_domains || tally.occupied() < domains || empty_one_to_come() {
        return 0;
    }
    tally.least().unwrap_or(0)
}

impl SpreadRule {
    /// The most counted pods that a domain may already hold for the pod to join them.
    pub(crate) fn most_beside(&self, least: u32) -> u32 {
        least.saturating_add(self.max_skew).saturating_sub(self.selects_itself.into())
    }
}

impl Breach {
    pub fn refusal(self, index: &Index) -> Refusal {
        let key = index.keys[index.counters[self.rule.counter].key].clone();
        match self.count {
            Some(count) => Refusal::Spread { key, count, least: self.least, max_skew: self.rule.max_skew },
            None => Refusal::MissingTopologyKey { key },
        }
    }
}
