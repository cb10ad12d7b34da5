//! Rules between pods on one host, as tokens: anti-affinity and spread by hostname, and host ports.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::index::{CounterId, HOSTNAME_KEY, Index, Profile, ProfileId, SpreadRule};
use crate::model::{HostPort, PodId};
use crate::packing::{Token, Tokens};

/// A counter's token is its id. After them come the ports: one marks each wanted port that it collides with.
pub(super) struct TokenTable {
    capped: FxHashSet<Token>,
    ports: IndexSet<HostPort>,
    first_port: Token,
    by_profile: FxHashMap<ProfileId, Tokens>,
}

impl TokenTable {
    /// `most_beside` says how many counted pods a host may already hold for a pod with a spread rule to join them.
    /// It is asked about every key; a rule that it gives no number for is left out.
    pub fn with_spread(index: &Index, pods: &[PodId], most_beside: impl Fn(&SpreadRule) -> Option<u32>) -> Self {
        let mut table = Self {
            capped: FxHashSet::default(),
            ports: IndexSet::new(),
            first_port: index.counters.len(),
            by_profile: FxHashMap::default(),
        };
        for &pod in pods {
            let (id, profile) = (index.group(pod).profile, index.profile(pod));
            if table.by_profile.contains_key(&id) {
                continue;
            }
            let exclusions = profile
                .exclusions()
                .filter(|&counter| index.counters[counter].key == HOSTNAME_KEY)
                .map(|counter| (counter, 0));
            let spreads = profile.spread.iter().filter_map(|rule| Some((rule.counter, most_beside(rule)?)));
            let with_itself = |(counter, most): (CounterId, u32)| {
                (counter.index(), most.saturating_add(profile.is_counted_by(counter).into()))
            };
            let mut tokens = Tokens { caps: exclusions.chain(spreads).map(with_itself).collect(), ..Tokens::default() };
            table.capped.extend(tokens.caps.iter().map(|&(counter, _)| counter));
            tokens
                .caps
                .extend(profile.ports.iter().map(|&port| (table.first_port + table.ports.insert_full(port).0, 1)));
            table.by_profile.insert(id, tokens);
        }
        let mut by_profile = std::mem::take(&mut table.by_profile);
        by_profile.iter_mut().for_each(|(&id, tokens)| tokens.marks = table.marks(&index.profiles[id]).collect());
        Self { by_profile, ..table }
    }

    /// Takes every spread by hostname as if an empty host were about to come.
    pub fn cautious(index: &Index, pods: &[PodId]) -> Self {
        Self::with_spread(index, pods, |rule| {
            (index.counters[rule.counter].key == HOSTNAME_KEY).then(|| rule.most_beside(0))
        })
    }

    pub fn of(&self, index: &Index, bundle: &[PodId]) -> Tokens {
        let mut all = Tokens::default();
        for tokens in bundle.iter().filter_map(|&pod| self.by_profile.get(&index.group(pod).profile)) {
            all.marks.extend_from_slice(&tokens.marks);
            all.caps.extend_from_slice(&tokens.caps);
        }
        all
    }

    /// The tokens that these pods put on their host.
    pub fn on(&self, index: &Index, pods: &[PodId]) -> Vec<(Token, u32)> {
        if self.capped.is_empty() && self.ports.is_empty() {
            return Vec::new();
        }
        let mut marks: Vec<Token> = pods.iter().flat_map(|&pod| self.marks(index.profile(pod))).collect();
        marks.sort_unstable();
        marks.chunk_by(Token::eq).map(|same| (same[0], same.len() as u32)).collect()
    }

    fn marks(&self, profile: &Profile) -> impl Iterator<Item = Token> {
        let counters = profile
            .counted_by
            .chunk_by(CounterId::eq)
            .map(|same| same[0].index())
            .filter(|counter| self.capped.contains(counter));
        let wanted = self.ports.iter().enumerate().take(if profile.ports.is_empty() { 0 } else { usize::MAX });
        let taken = wanted.filter(|(_, wanted)| profile.ports.iter().any(|port| port.collides_with(wanted)));
        counters.chain(taken.map(|(at, _)| self.first_port + at))
    }
}
