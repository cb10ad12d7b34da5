//! Shortens a constraint for a caller that will plan with it thousands of times.

use std::collections::HashSet;

use crate::cancel::CancellationToken;
use crate::index::Index;
use crate::market::{Market, undominated};
use crate::model::{Input, Pod};

/// Drops the templates that, for the cluster's pods and the `coming` ones, another beats in every zone.
///
/// The optimal strategy buys those only when a better one is backed off, so this suits only a run with no failures.
pub fn drop_pointless_templates(input: &mut Input, coming: impl IntoIterator<Item = Pod>) {
    // A minimum is met by capacity, which is not what offers are compared by.
    if input.feedback != Default::default() || !input.constraint.limits.min.is_empty() {
        return;
    }
    let mut all = input.clone();
    all.cluster.pods.extend(coming);
    for pod in &all.cluster.pods {
        all.cluster.namespaces.entry(pod.namespace.clone()).or_default();
    }
    let index = Index::new(&all, |_| true, &CancellationToken::default());
    let market = Market::new(&index);
    let useful = undominated(market.offers.iter(), |offer| (offer.place.pool, offer.place.zone));
    let in_use = input.cluster.nodes.iter().filter_map(|node| node.pool.zip(node.template));
    let kept: HashSet<_> = useful.iter().map(|offer| (offer.place.pool, offer.place.template)).chain(in_use).collect();

    for node in &mut input.cluster.nodes {
        let renumbered = |(pool, old): (usize, usize)| (0..old).filter(|&at| kept.contains(&(pool, at))).count();
        node.template = node.pool.zip(node.template).map(renumbered);
    }
    for (id, pool) in input.constraint.pools.iter_mut().enumerate() {
        let mut positions = 0..;
        pool.templates.retain(|_| positions.next().is_some_and(|at| kept.contains(&(id, at))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{INSTANCE_TYPE_LABEL, Node};
    use crate::testing::*;

    #[test]
    fn a_dearer_template_stays_only_for_a_node_or_a_pod_that_needs_it() {
        let templates = [("dear", 2.0), ("old", 3.0), ("named", 4.0), ("cheap", 1.0)];
        let pools =
            vec![pool("main", &["a", "b"], templates.map(|(name, price)| template(name, 4000, 8, price)).into())];
        let old = Node { pool: Some(0), template: Some(1), ..node("n", "a", 4000, 8) };
        let mut input = input(pools, vec![old], Vec::new());
        let fussy = pod("fussy", 100, 1).with(|rules| rules.node_selector = selector(INSTANCE_TYPE_LABEL, "named"));
        let names = |input: &Input| {
            input.constraint.pools[0].templates.iter().map(|it| it.name.to_string()).collect::<Vec<_>>()
        };

        drop_pointless_templates(&mut input, [fussy]);
        assert!(names(&input).contains(&"named".into()));
        drop_pointless_templates(&mut input, [pod("easy", 100, 1)]);
        assert_eq!((names(&input), input.cluster.nodes[0].template), (vec!["old".into(), "cheap".into()], Some(0)));
    }
}
