//! Rules between pods, reduced to counts of certain pods by domain.

use std::collections::HashMap;

use index_vec::{IndexVec, define_index_type, index_vec};
use indexmap::IndexSet;

use super::{Class, ClassId, CounterId, KeyId, ScopeId};
use crate::cancel::CancellationToken;
use crate::id_set::IdSet;
use crate::model::{
    HOSTNAME_LABEL, Labels, Name, NodeSelector, Operator, PodRules, PodTerm, Selector, Spread, Toleration,
};
use crate::node_rules;

define_index_type! {
    /// Of a [`Matcher`].
    struct MatcherId = usize;
}

/// Counts the pods whose profile lists it, by their node's value of `key`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Counter {
    pub key: KeyId,
    /// For a spread, the nodes whose pods count.
    pub scope: Option<ScopeId>,
}

/// The nodes that a spread constraint takes as its domains.
#[derive(Debug)]
pub(crate) struct Scope {
    pub key: KeyId,
    pub classes: IdSet<ClassId>,
    /// A node leaves the scope when it is cordoned.
    pub shuns_cordoned: bool,
}

/// What a term does to the pods that it matches, once its own pod is on a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Effect {
    Repels,
    /// A required affinity, which pulls with the weight that the other pod's scheduler profile sets.
    Needs,
    Pulls(i32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Matching(MatcherId),
    /// The pods that have a term.
    Holding(MatcherId, Effect),
}

/// Picks the pods that match all of its terms, whose topology keys play no part.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Matcher {
    terms: Vec<PodTerm>,
    skips_terminating: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ScopeRule<'a> {
    key: KeyId,
    required_keys: Vec<&'a Name>,
    affinity: Option<(&'a Selector, &'a Option<NodeSelector>)>,
    tolerations: Option<&'a [Toleration]>,
}

/// Numbers the counters that rules ask for; equal ones are shared.
#[derive(Debug)]
pub(super) struct Counters<'a> {
    pub keys: IndexSet<Name>,
    matchers: IndexSet<Matcher>,
    scopes: IndexSet<ScopeRule<'a>>,
    counters: IndexSet<(Subject, Counter)>,
}

impl<'a> Counters<'a> {
    pub fn new() -> Self {
        let keys = IndexSet::from([Name::from(HOSTNAME_LABEL)]);
        Self { keys, matchers: IndexSet::new(), scopes: IndexSet::new(), counters: IndexSet::new() }
    }

    /// Counts the pods that match all of `terms`.
    pub fn matching(&mut self, terms: &[PodTerm], key: &Name) -> CounterId {
        let matcher = self.matcher(terms, false);
        self.counter(Subject::Matching(matcher), key, None)
    }

    /// Counts the pods that have this term.
    pub fn holding(&mut self, term: &PodTerm, effect: Effect) -> CounterId {
        let matcher = self.matcher(std::slice::from_ref(term), false);
        self.counter(Subject::Holding(matcher, effect), &term.topology_key, None)
    }

    /// Counts for one constraint of a pod, on the nodes that have the keys of all `siblings`.
    pub fn spreading(
        &mut self,
        namespace: &Name,
        rules: &'a PodRules,
        spread: &Spread,
        siblings: &'a [Spread],
    ) -> CounterId {
        let scope = ScopeRule {
            key: self.key(&spread.topology_key),
            required_keys: siblings.iter().map(|sibling| &sibling.topology_key).collect(),
            affinity: spread.honours_node_affinity.then_some((&rules.node_selector, &rules.node_affinity)),
            tolerations: spread.honours_taints.then_some(&rules.tolerations),
        };
        let scope = ScopeId::new(self.scopes.insert_full(scope).0);
        // The scheduler counts no pod for an empty selector, although the selector matches the pod being placed.
        let selector = if spread.selector.0.is_empty() { Selector::nothing() } else { spread.selector.clone() };
        let term = PodTerm { selector, namespaces: vec![namespace.clone()], ..PodTerm::default() };
        let matcher = self.matcher(&[term], true);
        self.counter(Subject::Matching(matcher), &spread.topology_key, Some(scope))
    }

    pub fn counters(&self) -> IndexVec<CounterId, Counter> {
        self.counters.iter().map(|&(_, counter)| counter).collect()
    }

    pub fn scopes(&self, classes: &IndexVec<ClassId, Class>, cancel: &CancellationToken) -> IndexVec<ScopeId, Scope> {
        let compile = |rule: &ScopeRule| {
            let takes_in = |class: &Class| {
                rule.required_keys.iter().all(|key| class.labels.get(key).is_some())
                    && rule.affinity.is_none_or(|(selector, affinity)| {
                        selector.matches(&class.labels)
                            && affinity.as_ref().is_none_or(|affinity| affinity.matches(&class.name, &class.labels))
                    })
                    && rule
                        .tolerations
                        .is_none_or(|tolerations| node_rules::untolerated(&class.taints, tolerations).is_none())
            };
            Scope {
                key: rule.key,
                classes: super::classes::those(classes, cancel, takes_in),
                shuns_cordoned: rule.tolerations.is_some_and(|tolerations| !node_rules::tolerates_cordon(tolerations)),
            }
        };
        self.scopes.iter().map(compile).collect()
    }

    pub fn lookup(&self) -> Lookup<'_> {
        let mut lookup = Lookup {
            matchers: &self.matchers,
            by_label: HashMap::new(),
            unindexed: Vec::new(),
            uses: index_vec![Vec::new(); self.matchers.len()],
        };
        for (id, matcher) in self.matchers.iter().enumerate() {
            lookup.file(MatcherId::new(id), matcher);
        }
        for (counter, (subject, _)) in self.counters.iter().enumerate() {
            match *subject {
                Subject::Matching(matcher) => lookup.uses[matcher].push((CounterId::new(counter), None)),
                Subject::Holding(matcher, effect) => lookup.uses[matcher].push((CounterId::new(counter), Some(effect))),
            }
        }
        lookup
    }

    fn key(&mut self, key: &Name) -> KeyId {
        KeyId::new(self.keys.insert_full(key.clone()).0)
    }

    fn matcher(&mut self, terms: &[PodTerm], skips_terminating: bool) -> MatcherId {
        let terms = terms.iter().map(|term| PodTerm { topology_key: Name::default(), ..term.clone() }).collect();
        MatcherId::new(self.matchers.insert_full(Matcher { terms, skips_terminating }).0)
    }

    fn counter(&mut self, subject: Subject, key: &Name, scope: Option<ScopeId>) -> CounterId {
        let counter = Counter { key: self.key(key), scope };
        CounterId::new(self.counters.insert_full((subject, counter)).0)
    }
}

/// Finds the counters that concern a pod without trying every selector on it.
pub(super) struct Lookup<'c> {
    matchers: &'c IndexSet<Matcher>,
    /// Matchers by a label that a pod must have to match them.
    by_label: HashMap<(&'c str, &'c str), Vec<MatcherId>>,
    unindexed: Vec<MatcherId>,
    uses: IndexVec<MatcherId, Vec<(CounterId, Option<Effect>)>>,
}

impl<'c> Lookup<'c> {
    /// The counters that count the pod, and with an effect those that count pods whose terms match it. Sorted.
    pub fn concerning(
        &self,
        (namespace, namespace_labels): (&Name, &Labels),
        labels: &Labels,
        terminating: bool,
    ) -> Vec<(CounterId, Option<Effect>)> {
        let filed = labels.iter().filter_map(|(key, value)| self.by_label.get(&(&**key, &**value))).flatten();
        let matches = |&&id: &&MatcherId| {
            let Matcher { terms, skips_terminating } = &self.matchers[id.index()];
            !(terminating && *skips_terminating)
                && terms
                    .iter()
                    .all(|term| term.covers_namespace(namespace, namespace_labels) && term.selector.matches(labels))
        };
        let mut found: Vec<_> =
            filed.chain(&self.unindexed).filter(matches).flat_map(|&id| self.uses[id].iter().copied()).collect();
        found.sort_unstable_by_key(|&(counter, _)| counter);
        found.dedup();
        found
    }

    fn file(&mut self, id: MatcherId, matcher: &'c Matcher) {
        let needs = matcher.terms.iter().flat_map(|term| &term.selector.0).filter_map(|need| match &need.operator {
            Operator::In(values) => Some((&*need.key, values)),
            _ => None,
        });
        let crowd = |&(key, values): &(&str, &Vec<Name>)| -> usize {
            values.iter().filter_map(|value| self.by_label.get(&(key, &**value))).map(Vec::len).sum()
        };
        match needs.min_by_key(crowd) {
            Some((key, values)) => {
                values.iter().for_each(|value| self.by_label.entry((key, value)).or_default().push(id))
            }
            None => self.unindexed.push(id),
        }
    }
}
