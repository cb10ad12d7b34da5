//! Topology spread constraints with `DoNotSchedule`.

use crate::index::{Index, Profile, SpreadRule};
use crate::refusal::Refusal;
use crate::snapshot::{Coming, Site, Snapshot};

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
fn least(snapshot: &Snapshot, rule: &SpreadRule) -> u32 {
    let Some(tally) = snapshot.tally(rule.counter) else { return 0 };
    let scope = snapshot.index().counters[rule.counter].scope;
    let domains = scope.and_then(|scope| snapshot.scope_nodes(scope)).map_or(0, |nodes| nodes.occupied());
    let empty_one_to_come = || match snapshot.future_domains().get(&rule.counter) {
        Some(Coming::Hosts) => true,
        Some(Coming::Domains(domains)) => domains.iter().any(|&domain| tally.get(domain) == 0),
        None => false,
    };
    if domains < rule.min_domains || tally.occupied() < domains || empty_one_to_come() {
        return 0;
    }
    tally.least().unwrap_or(0)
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
