//! The hold: with clocks, only the nodes that every plan since it began has done without are removed.

use super::problem::Problem;
use super::staging::Staged;
use crate::id_set::IdSet;
use crate::model::{Clocks, NodeId};
use crate::removal::Blocker;

/// Plans for all candidates to see which are unneeded, and again for those that have been so for long enough.
pub(super) fn plan_ripe_nodes<'a>(
    problem: &mut Problem<'a>,
    clocks: &mut Clocks,
    plan: impl Fn(&Problem<'a>) -> Staged<'a>,
) -> Staged<'a> {
    let input = problem.index.input;
    let young = if input.clocks.is_some() { overlook_youth(problem) } else { Vec::new() };
    let staged = plan(problem);
    young.into_iter().for_each(|(node, blocker)| problem.blockers[node].push(blocker));

    let unneeded: IdSet<NodeId> = staged.removed().filter(|&node| !problem.must_go(node)).collect();
    for node in unneeded.iter() {
        let name = &input.cluster.nodes[node].name;
        let since = input.clocks.as_ref().and_then(|old| old.0.get(name)).copied().unwrap_or(input.now);
        let until = since + problem.policy(node).hold;
        clocks.0.insert(name.clone(), since);
        if input.clocks.is_some() && input.now < until {
            problem.blockers[node].push(Blocker::Holding { until });
        }
    }
    if staged.removed().all(|node| problem.is_candidate(node)) {
        return staged;
    }
    let is_needed = |&node: &NodeId| !unneeded.contains(node) && !problem.must_go(node);
    let needed: Vec<NodeId> = problem.candidates().filter(is_needed).collect();
    needed.into_iter().for_each(|node| problem.blockers[node].push(Blocker::NothingCheaper));
    plan(problem)
}

/// Takes away the blockers that only say that a node is young, so that its hold can run meanwhile, and returns them.
fn overlook_youth(problem: &mut Problem) -> Vec<(NodeId, Blocker)> {
    let is_only_young = |&node: &NodeId| {
        matches!(problem.blockers[node][..], [Blocker::Young { .. }]) && problem.selections[node].is_some()
    };
    let young: Vec<NodeId> = problem.blockers.indices().filter(is_only_young).collect();
    young.into_iter().map(|node| (node, problem.blockers[node].remove(0))).collect()
}
