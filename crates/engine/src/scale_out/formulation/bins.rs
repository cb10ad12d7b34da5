//! The kinds of bin that a draft has: the offers that nothing beats, and the room on its nodes.

use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::smallvec;

use super::tokens::TokenTable;
use crate::amounts::fit;
use crate::draft::Draft;
use crate::index::{ClassId, Index, MachineId};
use crate::model::{NodeId, PodId};
use crate::packing::Kind;
use crate::scale_out::{bundles, room};
use crate::snapshot::Site;

pub(super) struct Bins {
    pub kinds: Vec<Kind>,
    /// What each kind stands for: an offering's machine, or a node.
    pub sites: Vec<Site>,
    pub families: Vec<Family>,
    /// What is left of the maximums, then a one for each node.
    pub limits: Vec<i64>,
}

/// Kinds that the rules treat alike.
pub(super) struct Family {
    pub class: ClassId,
    /// One of its machines.
    pub machine: MachineId,
    pub source: Source,
    /// The dearest first.
    pub kinds: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Source {
    /// Offers of one priority group.
    Tier(usize),
    Nodes {
        need_preemption: bool,
    },
}

impl Bins {
    pub fn new(draft: &Draft, tokens: &TokenTable) -> Self {
        let mut bins =
            Self { kinds: Vec::new(), sites: Vec::new(), families: Vec::new(), limits: draft.allowance.0.clone() };
        let mut families = IndexMap::<(ClassId, Source), Family, FxBuildHasher>::default();
        let mut add = |bins: &mut Self, machine: MachineId, source: Source, site: Site, kind: Kind| {
            let class = draft.index().machines[machine].class;
            let entry = families.entry((class, source));
            let family = entry.index();
            entry.or_insert_with(|| Family { class, machine, source, kinds: Vec::new() }).kinds.push(bins.kinds.len());
            bins.kinds.push(Kind { family, ..kind });
            bins.sites.push(site);
        };
        for offer in draft.best_affordable() {
            let marked = tokens.on(draft.index(), &draft.index().classes[offer.class].daemons);
            let kind = Kind {
                room: offer.room.clone(),
                cost: offer.cost.0,
                uses: offer.uses.clone(),
                marked,
                ..Kind::default()
            };
            add(&mut bins, offer.machine, Source::Tier(offer.tier), Site::Fresh(offer.machine), kind);
        }
        for node in useful_nodes(draft) {
            let host = draft.snapshot.host(node);
            let kind = Kind {
                room: host.free.iter().map(|&free| free.max(0)).collect(),
                uses: smallvec![(bins.limits.len(), 1)],
                marked: tokens.on(draft.index(), &host.pods),
                existing: true,
                ..Kind::default()
            };
            bins.limits.push(1);
            add(
                &mut bins,
                host.machine,
                Source::Nodes { need_preemption: draft.cleared.contains(node) },
                Site::Node(node),
                kind,
            );
        }
        bins.families = families.into_values().collect();
        bins.families.iter_mut().for_each(|family| family.kinds.reverse());
        bins
    }

    /// The node for a bin of this kind, bought if need be.
    pub fn node(&self, kind: usize, draft: &mut Draft) -> NodeId {
        match self.sites[kind] {
            Site::Node(node) => node,
            Site::Fresh(machine) => draft.buy(machine),
        }
    }

    /// The families that pass a bundle's rules on nodes and have a kind large enough for it.
    pub fn reach(&self, index: &Index, bundle: &[PodId], requests: &[i64]) -> FixedBitSet {
        let never_preempts = bundle.iter().any(|&pod| index.group(pod).never_preempts);
        let suits = |family: &Family| {
            bundles::admitted(index, bundle, family.class)
                && !(never_preempts && family.source == Source::Nodes { need_preemption: true })
                && family.kinds.iter().any(|&kind| fit(requests, &self.kinds[kind].room))
        };
        index.checkpoint();
        let mut reach = FixedBitSet::with_capacity(self.families.len());
        reach.extend((0..self.families.len()).filter(|&family| suits(&self.families[family])));
        reach
    }

    pub fn retain(&self, families: &mut FixedBitSet, keep: impl Fn(&Family) -> bool) {
        for (id, family) in self.families.iter().enumerate() {
            if families.contains(id) && !keep(family) {
                families.remove(id);
            }
        }
    }
}

/// The nodes whose size and labels suit some waiting pod.
fn useful_nodes(draft: &Draft) -> Vec<NodeId> {
    let index = draft.index();
    let mut smallest_first = draft.waiting.clone();
    smallest_first.dedup_by_key(|&mut pod| index.group_id(pod));
    smallest_first.reverse();
    let mut nodes = room::roomy_nodes(draft);
    nodes.retain(|&node| {
        index.checkpoint();
        let (free, class) = (&draft.snapshot.host(node).free, draft.snapshot.machine(node).class);
        smallest_first
            .iter()
            .any(|&pod| fit(&index.group(pod).requests, free) && index.admitted(index.profile(pod)).contains(class))
    });
    nodes
}
