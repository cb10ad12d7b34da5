//! What makes one plan better than another.

use crate::model::Money;

/// How many pods wait at each priority, the highest first.
pub(crate) type Shortfall = Vec<(i32, usize)>;

/// Adds up counts of waiting pods by their priority.
pub(crate) fn shortfall(waiting: impl Iterator<Item = (i32, usize)>) -> Shortfall {
    let mut counts = std::collections::BTreeMap::<i32, usize>::new();
    waiting.for_each(|(priority, pods)| *counts.entry(priority).or_default() += pods);
    counts.into_iter().rev().collect()
}

/// Less is better, and an earlier field outweighs all later ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Objective {
    pub shortfall: Shortfall,
    /// How far each minimum is missed, by falling priority.
    pub deficit: Vec<i64>,
    /// The bill, with what the plan's evictions and waits are priced at.
    pub cost: Money,
    pub evictions: u32,
    pub new_nodes: usize,
}
