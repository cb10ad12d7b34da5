//! The spread domains that purchases could add.
//!
//! Planning as if they were there already keeps a spread from being "met" by buying in one zone only, and keeps a
//! later purchase from breaking it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::draft::Draft;
use crate::index::{ClassId, CounterId, HOSTNAME_KEY};
use crate::market::Offer;
use crate::model::PodId;
use crate::snapshot::{Coming, FutureDomains};

pub(crate) fn of(draft: &Draft) -> FutureDomains {
    let index = draft.index();
    if draft.waiting.iter().all(|&pod| index.profile(pod).spread.is_empty()) {
        return FutureDomains::default();
    }
    let mut by_class = BTreeMap::<ClassId, Vec<&Offer>>::new();
    // The dearest come first because they tend to be the largest, which settles most searches at once.
    draft
        .affordable()
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .for_each(|offer| by_class.entry(offer.class).or_default().push(offer));

    let mut future_domains = FutureDomains::default();
    let mut seen = FxHashSet::default();
    for &pod in draft.waiting.iter().filter(|&&pod| seen.insert(index.group_id(pod))) {
        for rule in &index.profile(pod).spread {
            let key = index.counters[rule.counter].key;
            if key == HOSTNAME_KEY {
                future_domains.insert(rule.counter, Coming::Hosts);
                continue;
            }
            let Coming::Domains(domains) = future_domains.entry(rule.counter).or_insert(Coming::Domains(Vec::new()))
            else {
                continue;
            };
            let has_keys = |class: ClassId| {
                let keys = index.profile(pod).spread.iter().map(|rule| index.counters[rule.counter].key);
                keys.filter(|&key| key != HOSTNAME_KEY).all(|key| index.classes[class].domains[key].is_some())
            };
            for (&class, offers) in by_class.iter().filter(|&(&class, _)| has_keys(class)) {
                let new = index.classes[class].domains[key].filter(|domain| !domains.contains(domain));
                domains.extend(new.filter(|_| offers.iter().any(|offer| draft.market.suits(offer, pod))));
            }
        }
    }
    future_domains
}

/// The future domains without the spreads that nothing needs to be bought for, as all their pods fit `trial`.
///
/// Absent if that changes nothing.
pub(crate) fn for_purchases_only(future_domains: &FutureDomains, trial: &Draft) -> Option<FutureDomains> {
    let index = trial.index();
    let spreads = |&pod: &PodId| index.profile(pod).spread.iter().map(|rule| rule.counter);
    let unmet: FxHashSet<CounterId> = trial.waiting.iter().flat_map(spreads).collect();
    let adds_domain = |counter: CounterId, coming: &Coming| {
        let nodes = index.counters[counter].scope.and_then(|scope| trial.base.scope_nodes(scope));
        match coming {
            Coming::Domains(domains) => domains.iter().any(|&domain| nodes.is_none_or(|nodes| nodes.get(domain) == 0)),
            Coming::Hosts => trial
                .snapshot
                .tally(counter)
                .is_some_and(|pods| nodes.is_some_and(|nodes| pods.occupied() >= nodes.occupied())),
        }
    };
    let kept: FxHashMap<_, _> = future_domains
        .iter()
        .filter(|&(&counter, coming)| unmet.contains(&counter) || !adds_domain(counter, coming))
        .map(|(&counter, coming)| (counter, coming.clone()))
        .collect();
    (kept.len() < future_domains.len()).then_some(kept)
}

/// The future domains of a purchase whose nodes are all known, so that no further host will come.
pub(crate) fn without_hosts(future_domains: &FutureDomains) -> FutureDomains {
    let mut wide = future_domains.clone();
    wide.retain(|_, coming| *coming != Coming::Hosts);
    wide
}
