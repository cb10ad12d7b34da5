//! Cuts a route into steps that each lower the cost, and puts steps in their best order.

use super::footprint::Footprint;
use super::ground::Ground;
use super::route::{Ids, Route};
use super::walk::{Stage, Walk};
use crate::model::Money;
use crate::snapshot::NodeId;

/// A route that removes more nodes than this keeps the steps that it came with.
const MOST_TO_REGROUP: usize = 32;
/// How many steps may be tried in vain for one route.
const PATIENCE: usize = 12;

/// Steps that follow the route: the `groups` of nodes if they still work, and otherwise the smallest that do.
pub(super) fn stage<'a>(ground: &Ground<'a>, route: &Route, groups: &[Vec<NodeId>]) -> Option<Walk<'a>> {
    let (mut walk, mut ids) = (Walk::new(ground), Ids::default());
    let works = |group: &Vec<NodeId>| {
        Footprint::of(ground, group).keeps_node_budgets(ground)
            && route.step(ground, (&mut walk, &mut ids), group).is_ok()
    };
    if groups.iter().all(works) {
        return Some(walk);
    }
    let mut nodes = groups.concat();
    nodes.sort_unstable();
    let mut divider = Divider { ground, route, patience: PATIENCE };
    (nodes.len() <= MOST_TO_REGROUP).then(|| divider.divide(Walk::new(ground), &Ids::default(), &nodes)).flatten()
}

struct Divider<'d, 'a> {
    ground: &'d Ground<'a>,
    route: &'d Route,
    patience: usize,
}

impl<'a> Divider<'_, 'a> {
    fn divide(&mut self, walk: Walk<'a>, ids: &Ids, left: &[NodeId]) -> Option<Walk<'a>> {
        if left.is_empty() {
            return Some(walk);
        }
        for group in self.choices(ids, left) {
            let (mut walk, mut ids) = (walk.clone(), ids.clone());
            if self.route.step(self.ground, (&mut walk, &mut ids), &group).is_ok() {
                let rest: Vec<NodeId> = left.iter().copied().filter(|node| !group.contains(node)).collect();
                if let Some(done) = self.divide(walk, &ids, &rest) {
                    return Some(done);
                }
            }
            self.patience = self.patience.checked_sub(1)?;
        }
        None
    }

    /// The sets that could go next, the smallest first.
    fn choices(&self, ids: &Ids, left: &[NodeId]) -> Vec<Vec<NodeId>> {
        let mut groups: Vec<Vec<NodeId>> = left.iter().filter_map(|&seed| self.grow(ids, left, seed)).collect();
        // A minimum or a rule between pods can tie nodes together where money does not.
        groups.push(left.to_vec());
        groups.retain(|group| {
            let footprint = Footprint::of(self.ground, group);
            let is_replacement = !self.route.needs(group, ids).is_empty();
            footprint.keeps_disruption_budgets() && (is_replacement || footprint.keeps_node_budgets(self.ground))
        });
        groups.sort_by_cached_key(|group| (group.len(), -self.margin(ids, group).0, group.clone()));
        groups.dedup();
        groups
    }

    /// A set with `seed` that pays for the nodes that it needs, and has no member to spare.
    fn grow(&self, ids: &Ids, left: &[NodeId], seed: NodeId) -> Option<Vec<NodeId>> {
        let mut group = vec![seed];
        while self.margin(ids, &group) < Money::ZERO {
            let footprint = Footprint::of(self.ground, &group);
            let joiners = left.iter().copied().filter(|&node| {
                !group.contains(&node)
                    && footprint.tolerates(self.ground, node)
                    && !self.route.needs(&[node], ids).is_empty()
            });
            group.push(joiners.max_by_key(|&node| self.margin(ids, &[&group[..], &[node]].concat()))?);
        }
        for at in (0..group.len()).rev() {
            let fewer = [&group[..at], &group[at + 1..]].concat();
            if !fewer.is_empty() && self.margin(ids, &fewer) >= Money::ZERO {
                group = fewer;
            }
        }
        group.sort_unstable();
        Some(group)
    }

    /// What removing the group would save beyond the least that it must.
    fn margin(&self, ids: &Ids, group: &[NodeId]) -> Money {
        let needs = self.route.needs(group, ids).into_iter();
        self.ground.allowed_cost(group) - needs.map(|node| self.ground.price(self.route.machine(node))).sum()
    }
}

/// The same removals with the best saving for each eviction first, and small steps of a kind joined.
///
/// A step that uses nodes which another buys stays behind that one.
pub(super) fn arrange<'a>(ground: &Ground<'a>, original: &Walk<'a>) -> Option<Walk<'a>> {
    let (route, mut walk, mut ids) = (Route::of(ground, original), Walk::new(ground), Ids::default());
    let mut next_node = ground.first_replacement();
    let mut left: Vec<Waiting> = Vec::new();
    for stage in &original.stages {
        let mut after = route.needs(&stage.removed, &ids);
        after.retain(|&node| node < next_node);
        left.push(Waiting { stage, after });
        next_node += stage.bought.len();
    }
    left.sort_by(|a, b| b.stage.merit(ground).partial_cmp(&a.stage.merit(ground)).unwrap_or(std::cmp::Ordering::Equal));

    while !left.is_empty() {
        let ready: Vec<usize> =
            (0..left.len()).filter(|&at| left[at].after.iter().all(|node| ids.contains_key(node))).collect();
        let mut choices = (0..ready.len().min(PATIENCE)).flat_map(|first| {
            let joined = joined(ground, &left, &ready[first..]);
            let alone = (joined.len() > 1).then(|| vec![ready[first]]);
            [Some(joined), alone].into_iter().flatten()
        });
        let taken = choices.find(|members| {
            let nodes: Vec<NodeId> = members.iter().flat_map(|&at| left[at].stage.removed.iter().copied()).collect();
            route.step(ground, (&mut walk, &mut ids), &nodes).is_ok()
        })?;
        taken.into_iter().rev().for_each(|at| drop(left.remove(at)));
    }
    Some(walk).filter(|walk| walk.saving >= original.saving)
}

struct Waiting<'w> {
    stage: &'w Stage,
    /// The nodes that it uses and that other stages buy.
    after: Vec<NodeId>,
}

/// The first of the `ready` stages, and those after it that are of its kind and fit the budgets beside it.
fn joined(ground: &Ground, left: &[Waiting], ready: &[usize]) -> Vec<usize> {
    let kind = |at: usize| (left[at].stage.evictions(ground) == 0, left[at].stage.bought.is_empty());
    let (mut members, mut footprint) = (vec![ready[0]], Footprint::of(ground, &left[ready[0]].stage.removed));
    for &at in ready[1..].iter().filter(|&&at| kind(at) == kind(ready[0])) {
        let nodes = &left[at].stage.removed;
        if footprint.admits(ground, nodes[0]) {
            let mut wider = footprint.clone();
            nodes.iter().for_each(|&node| wider.add(ground, node));
            if wider.keeps_disruption_budgets() && wider.keeps_node_budgets(ground) {
                footprint = wider;
                members.push(at);
            }
        }
    }
    members
}
