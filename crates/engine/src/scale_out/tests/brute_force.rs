//! Tries every cheaper purchase, every assignment and every order, on the checker's naive cluster.

use super::*;
use crate::check::{PlainCluster, new_node};
use crate::model::*;
use crate::testing::*;

/// Leaves the scheduler's rules and the node limit, and takes out the policies that only a planner knows.
fn without_policies(mut input: Input) -> Input {
    input.feedback = Feedback::default();
    input.constraint.limits = Limits { max_nodes: input.constraint.limits.max_nodes, ..Limits::default() };
    for pool in &mut input.constraint.pools {
        (pool.priority, pool.min_nodes, pool.max_nodes, pool.quota) = (0, 0, None, Resources::default());
        for template in &mut pool.templates {
            (template.priority, template.max_nodes) = (0, None);
            template.prices.iter_mut().flatten().for_each(|price| price.estimated = false);
        }
    }
    let relax = |pod: Pod| {
        // With `minDomains` out of reach, the real rule is as strict as the policy of counting on every domain.
        let pod = pod.with(|rules| {
            rules
                .spread
                .iter_mut()
                .filter(|spread| &*spread.topology_key != HOSTNAME_LABEL)
                .for_each(|spread| spread.min_domains = 9)
        });
        Pod { priority: 0, nominated_node: None, ..pod }
    };
    input.cluster.pods = input.cluster.pods.into_iter().map(relax).collect();
    input
}

fn can_place<'a>(cluster: &mut PlainCluster<'a>, pods: &[&'a Pod]) -> bool {
    let nodes: Vec<NodeId> = cluster.nodes().map(|(node, _)| node).collect();
    // Order matters only to pods that others can unblock.
    let first = pods.iter().all(|pod| pod.rules.affinity.is_empty() && pod.rules.spread.is_empty());
    pods.is_empty()
        || (0..if first { 1 } else { pods.len() }).any(|at| {
            let rest = [&pods[..at], &pods[at + 1..]].concat();
            nodes.iter().any(|&node| {
                cluster.fits(pods[at], node).is_ok() && {
                    let mut next = cluster.clone();
                    next.bind(pods[at], node);
                    can_place(&mut next, &rest)
                }
            })
        })
}

struct Shop<'a> {
    input: &'a Input,
    pods: Vec<&'a Pod>,
    best: Money,
}

impl<'a> Shop<'a> {
    fn try_purchases(
        &mut self,
        cluster: &PlainCluster<'a>,
        offers: &[(OfferingRef, Money)],
        spent: Money,
        more: usize,
    ) {
        if can_place(&mut cluster.clone(), &self.pods) {
            self.best = self.best.min(spent);
            return;
        }
        for (at, &(offering, price)) in offers.iter().enumerate() {
            if more > 0 && spent + price < self.best {
                let mut next = cluster.clone();
                let node = next.add_node(new_node(self.input, offering, format!("bought-{more}").into()));
                if !next.node(node).is_overcommitted() {
                    self.try_purchases(&next, &offers[at..], spent + price, more - 1);
                }
            }
        }
    }
}

fn optimum(input: &Input, plan: &Plan) -> Money {
    let mut offers = Vec::new();
    for (pool, stated) in input.constraint.pools.iter().enumerate() {
        for (template, stated) in stated.templates.iter().enumerate() {
            let sold = stated.prices.iter().enumerate().filter_map(|(zone, price)| Some((zone, (*price)?.hourly)));
            offers.extend(sold.map(|(zone, price)| (OfferingRef { pool, template, zone }, price)));
        }
    }
    let pods: Vec<&Pod> = placed(plan).into_iter().map(|pod| &input.cluster.pods[pod]).collect();
    let allowed = input
        .constraint
        .limits
        .max_nodes
        .map_or(usize::MAX, |most| (most as usize).saturating_sub(input.cluster.nodes.len()));
    let more = pods.len().min(allowed);
    let mut shop = Shop { input, pods, best: cost(plan) };
    shop.try_purchases(&PlainCluster::new(input), &offers, Money::ZERO, more);
    shop.best
}

#[test]
fn the_optimum_lies_between_the_bound_and_the_plan() {
    let (mut buying, mut optimal, mut proven) = (0, 0, 0);
    for seed in 0..seeds(600) {
        let input = without_policies(sized_input(seed, Size { workloads: 4, ..Size::TINY }));
        let plan = checked(&input, &exact(Strategy::Optimal), seed);
        if plan.assignments.len() > 5 {
            continue;
        }
        let optimum = optimum(&input, &plan);
        assert!(plan.lower_bound <= optimum, "seed {seed}: bound {:?}, optimum {optimum:?}", plan.lower_bound);
        // A worse plan must not lend the bound assumptions that a better one can break.
        let greedy = checked(&input, &exact(Strategy::LeastWaste), seed);
        assert!(placed(&greedy) != placed(&plan) || greedy.lower_bound <= optimum, "seed {seed}");
        if plan.new_nodes.is_empty() {
            continue;
        }
        buying += 1;
        optimal += usize::from(optimum == cost(&plan));
        proven += usize::from(plan.lower_bound == optimum);
        if optimum != cost(&plan) {
            println!("seed {seed}: plan {:?}, optimum {optimum:?}", cost(&plan));
        }
    }
    println!("{buying} plans buy, {optimal} are optimal, {proven} bounds are tight");
    assert!(buying >= 100 && optimal * 100 >= buying * 99 && proven * 100 >= buying * 75);
}
