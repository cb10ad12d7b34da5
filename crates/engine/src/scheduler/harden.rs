//! Turns a packing that fits into a purchase that stays cheap when the scheduler places the pods.
//!
//! The scheduler spreads: small pods take the big nodes, and big pods are left for a further round. Candidates are
//! rated by simulating it over several arrival orders, and by what the pods that it leaves would then cost.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Outcome, simulate};
use crate::draft::Draft;
use crate::index::PodId;
use crate::market::{Market, Offer};
use crate::packing::share;
use crate::scale_out::minimums::Margins;
use crate::scale_out::search::{Depth, Search};
use crate::scale_out::trim;

fn env(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |v| v.parse().unwrap_or(default))
}

/// About how many nodes all simulations together may look at.
const VISITS: usize = 60_000_000;

#[derive(Debug, Clone, Copy, Default)]
struct Rating {
    /// The hourly cost once further rounds have bought for the leftover pods.
    settled: f64,
    leftover: f64,
    /// The share of arrival orders that leave some pod.
    incomplete: f64,
}

struct Hardener<'h, 'a> {
    exact: &'h Draft<'a>,
    search: Search<'h>,
    pods: Vec<PodId>,
    orders: u64,
}

/// The draft to advise, and how many pods the scheduler is expected to leave on it.
pub(crate) fn harden<'a>(exact: &Draft<'a>, search: &Search) -> (Draft<'a>, u32) {
    let exact = &trim::prefer(exact);
    let pods: Vec<PodId> = exact.placed.iter().map(|&(pod, _)| pod).collect();
    let h = Hardener {
        exact,
        search: Search { depth: Depth::Quick, diagnostics: false, ..*search },
        pods,
        orders: env("K", 8.0) as u64,
    };
    let _ = VISITS;
    let show = |name: &str, d: &Draft| {
        let r = h.rate(d, 0);
        let mut m = std::collections::BTreeMap::<String, usize>::new();
        for &b in &d.bought {
            let p = d.index().offering(b).place;
            *m.entry(d.index().input.constraint.pools[p.pool].templates[p.template].name.to_string()).or_default() += 1;
        }
        if env("SHOW", 0.0) > 0.0 {
            eprintln!(
                "{name}: cost {:.2} {r:.2?} {}",
                d.cost().units(),
                if env("SHOW", 0.0) > 1.0 { format!("{m:?}") } else { String::new() }
            );
        }
        r
    };
    let r = show("exact", exact);
    if env("SHOW", 0.0) == 0.0 {
        return (exact.clone(), r.leftover.round() as u32);
    }
    let mut all = vec![exact.clone()];
    for types in [1, 2, 3, 5] {
        all.extend(h.with_few_types(types).inspect(|d| {
            show(&format!("types {types}"), d);
        }));
    }
    for q in [0.1, 0.3, 0.5, 0.7, 0.9] {
        all.extend(h.with_large_nodes(q).inspect(|d| {
            show(&format!("large {q}"), d);
        }));
    }
    let best = all.iter().min_by(|a, b| h.rate(a, 0).settled.total_cmp(&h.rate(b, 0).settled)).unwrap();
    for shrink in [false, true] {
        let mut d = best.clone();
        for i in 0..env("N", 6.0) as u64 {
            if let Some(n) = h.mend(&d, 100 + i, shrink) {
                d = n;
            }
            show(&format!("mend {shrink} {i}"), &d);
        }
    }
    (exact.clone(), r.leftover.round() as u32)
}

impl<'a> Hardener<'_, 'a> {
    fn simulate(&self, draft: &Draft<'a>, seed: u64) -> Outcome {
        let mut nodes = draft.base.fork();
        draft.bought.iter().for_each(|&machine| drop(nodes.add_node(machine)));
        simulate(&nodes, &self.pods, seed, |pod, node| draft.may_use(pod, node))
    }

    fn rate(&self, draft: &Draft<'a>, first_seed: u64) -> Rating {
        let leftovers: Vec<Vec<PodId>> = (first_seed..first_seed + self.orders)
            .into_par_iter()
            .map(|seed| self.simulate(draft, seed).leftover)
            .collect();
        let mean =
            |of: &dyn Fn(&[PodId]) -> f64| leftovers.iter().map(|pods| of(pods)).sum::<f64>() / self.orders as f64;
        Rating {
            settled: draft.cost().units() + mean(&|pods| follow_up(draft.market, pods)),
            leftover: mean(&|pods| pods.len() as f64),
            incomplete: mean(&|pods| f64::from(!pods.is_empty())),
        }
    }

    /// What the scheduler made of the draft in one order, with nodes bought for the pods that it left.
    fn mend(&self, draft: &Draft<'a>, seed: u64, shrink: bool) -> Option<Draft<'a>> {
        let mut mended = self.restart(draft.market);
        draft.bought.iter().for_each(|&machine| drop(mended.buy(machine)));
        mended.place_all(self.simulate(draft, seed).placed);
        if shrink {
            mended = trim::shrink(&trim::settle(&mended));
        }
        let rest = self.search.run(&mended.continued()).draft;
        self.adopt(&[&mended, &rest])
    }

    fn with_few_types(&self, types: usize) -> Option<Draft<'a>> {
        let mut spend = FxHashMap::<_, i64>::default();
        let kind = |offer: &crate::model::OfferingRef| (offer.pool, offer.template);
        for &machine in &self.exact.bought {
            let offering = self.exact.index().offering(machine);
            *spend.entry(kind(&offering.place)).or_default() += offering.price.hourly.0;
        }
        let mut favourites: Vec<_> = spend.into_iter().collect();
        favourites.sort_by_key(|&(kind, spent)| (-spent, kind));
        favourites.truncate(types);
        self.favouring(|offer| favourites.iter().any(|&(favourite, _)| favourite == kind(&offer.place)))
    }

    fn with_large_nodes(&self, quantile: f64) -> Option<Draft<'a>> {
        let mut prices: Vec<i64> =
            self.exact.bought.iter().map(|&machine| self.exact.index().offering(machine).price.hourly.0).collect();
        prices.sort_unstable();
        let mut left = self.exact.cost().0 as f64 * quantile;
        let least = prices.into_iter().find(|&price| {
            left -= price as f64;
            left <= 0.0
        })?;
        self.favouring(|offer| offer.cost.0 >= least)
    }

    /// Packs again, using other offers only for the pods that no favourite takes.
    fn favouring(&self, is_favourite: impl Fn(&Offer) -> bool) -> Option<Draft<'a>> {
        let market = self.exact.market.favouring(is_favourite);
        self.adopt(&[&self.search.run(&self.restart(&market)).draft])
    }

    /// A draft with nothing bought, in which only the pods of the exact plan wait.
    fn restart<'m>(&self, market: &'m Market<'m>) -> Draft<'m>
    where
        'a: 'm,
    {
        let mut start = Draft::new(market, self.exact.base.fork(), self.pods.clone());
        start.cleared = self.exact.cleared.clone();
        start
    }

    /// The purchases and placements of some drafts as one, unless it serves fewer pods or minimums than the exact plan.
    fn adopt(&self, parts: &[&Draft]) -> Option<Draft<'a>> {
        let mut whole = self.exact.restarted();
        parts.iter().flat_map(|part| &part.bought).for_each(|&machine| drop(whole.buy(machine)));
        whole.place_all(parts.iter().flat_map(|part| part.placed.iter().copied()).collect());
        let as_good =
            whole.placed.len() == self.pods.len() && Margins::of(&whole).deficit() <= Margins::of(self.exact).deficit();
        as_good.then_some(whole)
    }
}

/// Roughly what a further round would buy for some pods: each its share of a node, and at least one whole node.
fn follow_up(market: &Market, pods: &[PodId]) -> f64 {
    let index = market.index;
    let mut prices = FxHashMap::default();
    let (mut shares, mut whole) = (0.0, 0.0f64);
    for &pod in pods {
        let (part, alone) = *prices.entry(index.group_id(pod)).or_insert_with(|| {
            let mut suited = market.offers.iter().filter(|offer| market.suits(offer, pod)).peekable();
            let Some(&cheapest) = suited.peek() else { return (0.0, 0.0) };
            let part = |offer: &Offer| offer.cost.units() * share(&index.group(pod).requests, offer.room);
            (
                suited.take_while(|offer| offer.tier == cheapest.tier).map(part).fold(f64::INFINITY, f64::min),
                cheapest.cost.units(),
            )
        });
        shares += part;
        whole = whole.max(alone);
    }
    whole.max(shares)
}
