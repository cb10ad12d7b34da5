//! For spreads by hostname: buy the nodes first, then let the real rule share the pods out among them.
//!
//! The packer gives each host no more than `maxSkew` such pods, which holds whatever else is bought. With all nodes
//! known in advance they can rise together, and far fewer may do.

use indexmap::IndexMap;

use super::shape::least_ceiling;
use super::{outlook, room, trim};
use crate::draft::Draft;
use crate::index::{HOSTNAME_KEY, PodId};
use crate::market::Offer;
use crate::packing::{bulk, roomiest};

/// Whether some waiting pod's spread by hostname could allow more than its skew on a host.
pub(crate) fn could_help(draft: &Draft) -> bool {
    let index = draft.index();
    let mut pods: Vec<PodId> =
        draft.waiting.iter().copied().filter(|&pod| !index.profile(pod).spread.is_empty()).collect();
    pods.dedup_by_key(|&mut pod| index.group_id(pod));
    pods.iter().any(|&pod| {
        let by_host = index.profile(pod).spread.iter().filter(|rule| index.counters[rule.counter].key == HOSTNAME_KEY);
        by_host.into_iter().any(|rule| least_ceiling(&draft.snapshot, rule, std::iter::once(pod)) != Some(0))
    })
}

/// Drafts with the fewest large nodes that place everything, and with a few more, each cut down to size.
pub(crate) fn drafts<'a>(start: &Draft<'a>) -> Vec<Draft<'a>> {
    let mut start = start.clone();
    start.snapshot.assume(outlook::without_hosts(start.snapshot.outlook()).into());
    let offers = largest_offers(&start);
    let with = |nodes: usize| {
        let mut draft = start.clone();
        for offer in offers.iter().cycle().take(nodes) {
            draft.try_buy(offer.machine);
        }
        room::seat_nominated(&mut draft);
        room::fill(&mut draft);
        draft
    };
    let sizes = std::iter::successors(Some(1), |&nodes: &usize| Some(nodes + nodes.div_ceil(3)));
    let mut fewest_waiting = usize::MAX;
    let mut drafts = Vec::new();
    for draft in sizes.take_while(|&nodes| nodes <= start.waiting.len()).map(with) {
        if draft.waiting.len() < fewest_waiting {
            fewest_waiting = draft.waiting.len();
            drafts.clear();
        }
        if draft.waiting.len() == fewest_waiting && drafts.len() < 4 {
            drafts.push(draft);
        }
        if fewest_waiting == 0 && drafts.len() == 4 {
            break;
        }
    }
    drafts.iter().map(|draft| trim::shrink(&trim::settle(draft))).collect()
}

/// In the best priority group that suits the largest pod, the roomiest offer of each class that does.
fn largest_offers<'a>(draft: &Draft<'a>) -> Vec<&'a Offer<'a>> {
    let spreading = draft.waiting.iter().find(|&&pod| !draft.index().profile(pod).spread.is_empty());
    let mut suited: Vec<&Offer> =
        draft.affordable().filter(|offer| spreading.is_some_and(|&pod| draft.market.suits(offer, pod))).collect();
    let best_tier = suited.first().map(|offer| offer.tier);
    suited.retain(|offer| Some(offer.tier) == best_tier);
    let roomiest = roomiest(suited.iter().map(|offer| offer.room));
    let mut largest = IndexMap::new();
    for offer in suited {
        let held: &mut &Offer = largest.entry(offer.class).or_insert(offer);
        if bulk(offer.room, &roomiest) > bulk(held.room, &roomiest) {
            *held = offer;
        }
    }
    largest.into_values().collect()
}
