//! `Consolidate`: any node may go if the cluster is cheaper without it.

use super::{Selection, Urgency};
use crate::model::{Clocks, Ids, NodeId, ScaleInMode};
use crate::scale_in::problem::Problem;

pub(super) fn select(problem: &mut Problem, _: &mut Clocks) -> Vec<(NodeId, Selection)> {
    let input = problem.index.input;
    let consolidates = |pool: usize| input.constraint.pools[pool].scale_in.mode == ScaleInMode::Consolidate;
    let nodes = input.cluster.nodes.iter_enumerated().filter(|(_, node)| node.pool.is_some_and(consolidates));
    nodes.map(|(node, _)| (node, Selection { urgency: Urgency::May, reason: None })).collect()
}
