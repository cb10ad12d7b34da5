//! The nodes that are on their way, each with the pods that it was bought for.
//!
//! Machines of one offering are interchangeable, so the first to register stands for the oldest order.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::{Constraint, Name, OfferingRef, Promise, Promised, Timestamp};

use crate::context::StepContext;
use crate::fleet::FleetChanges;
use crate::view::{Condition, View};
use crate::{Offering, PodName};

/// How long a usable node stays promised to pods that the scheduler has yet to place.
const SETTLING: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default)]
pub(crate) struct UpcomingNodes(pub Vec<UpcomingNode>);

#[derive(Debug, Clone)]
pub(crate) struct UpcomingNode {
    pub offering: Offering,
    stage: Stage,
    pub pods: Vec<PodName>,
    /// The step of scale-in that is under way waits for it.
    pub is_replacement: bool,
}

#[derive(Debug, Clone)]
enum Stage {
    Ordered,
    Starting(Name),
    Usable { node: Name, since: Timestamp },
}

#[derive(Debug, Default)]
pub(crate) struct Change {
    /// Pending pods whose node has just become usable.
    pub served: Vec<(PodName, Name)>,
    pub has_lost_some: bool,
}

impl UpcomingNode {
    pub fn new(offering: Offering) -> Self {
        Self { offering, stage: Stage::Ordered, pods: Vec::new(), is_replacement: false }
    }

    pub fn replacement(offering: Offering) -> Self {
        Self { is_replacement: true, ..Self::new(offering) }
    }

    /// Its name, once it has registered.
    pub fn node(&self) -> Option<&Name> {
        match &self.stage {
            Stage::Ordered => None,
            Stage::Starting(node) | Stage::Usable { node, .. } => Some(node),
        }
    }

    pub fn is_usable(&self) -> bool {
        matches!(self.stage, Stage::Usable { .. })
    }

    /// Where it is in the constraint, if the planner is to await it.
    pub fn awaited_as(&self, constraint: &Constraint) -> Option<OfferingRef> {
        let place = self.node().is_none().then(|| self.offering.find(constraint))??;
        constraint.pools[place.pool].templates[place.template].prices[place.zone].map(|_| place)
    }
}

impl UpcomingNodes {
    pub fn are_awaited(&self) -> bool {
        self.0.iter().any(|upcoming| !upcoming.is_usable())
    }

    /// How many pending pods have their room on a node that is not usable yet.
    pub fn pods_awaiting(&self) -> usize {
        self.0.iter().filter(|upcoming| !upcoming.is_usable()).map(|upcoming| upcoming.pods.len()).sum()
    }

    pub fn observe(&mut self, view: &View, fleet_changes: &FleetChanges, context: &mut StepContext) -> Change {
        let mut change = Change::default();
        self.register(view, &fleet_changes.arrivals);
        change.has_lost_some = self.match_count(&fleet_changes.awaited);
        self.0.retain_mut(|upcoming| {
            upcoming.pods.retain(|pod| view.pending.contains_key(pod));
            let Some(name) = &upcoming.node().cloned() else { return true };
            let is_leaving = view.owner(name).is_some_and(|(_, instance)| !instance.is_alive());
            let node = view.node(name).filter(|node| !node.deleting && !is_leaving);
            let since = match (node.map(|node| view.condition(node)), &upcoming.stage) {
                (Some(Condition::Starting), Stage::Starting(_)) => return true,
                (Some(Condition::Usable), &Stage::Usable { since, .. }) => since,
                (Some(Condition::Usable), _) => {
                    change.served.extend(upcoming.pods.iter().map(|pod| (pod.clone(), name.clone())));
                    upcoming.stage = Stage::Usable { node: name.clone(), since: context.now };
                    context.now
                }
                _ => {
                    change.has_lost_some = true;
                    return false;
                }
            };
            upcoming.is_replacement || !(upcoming.pods.is_empty() || context.has_reached(since + SETTLING))
        });
        change
    }

    fn register(&mut self, view: &View, arrivals: &[(Offering, Name)]) {
        for (offering, name) in arrivals {
            let is_starting = || view.node(name).is_some_and(|node| view.condition(node) == Condition::Starting);
            match self.0.iter_mut().find(|upcoming| upcoming.node().is_none() && upcoming.offering == *offering) {
                Some(upcoming) => upcoming.stage = Stage::Starting(name.clone()),
                None if is_starting() => self
                    .0
                    .push(UpcomingNode { stage: Stage::Starting(name.clone()), ..UpcomingNode::new(offering.clone()) }),
                None => {}
            }
        }
    }

    /// Leaves one that is only ordered for each awaited machine. True if some had to go.
    fn match_count(&mut self, awaited: &BTreeMap<Offering, u32>) -> bool {
        let (mut unmatched, before) = (awaited.clone(), self.0.len());
        self.0.retain(|upcoming| {
            let left = unmatched.get_mut(&upcoming.offering).filter(|left| **left > 0);
            upcoming.node().is_some() || left.map(|left| *left -= 1).is_some()
        });
        let has_lost_some = self.0.len() < before;
        for (offering, left) in unmatched {
            self.0.extend((0..left).map(|_| UpcomingNode::new(offering.clone())));
        }
        has_lost_some
    }

    pub fn promises(&self, constraint: &Constraint) -> Vec<Promise> {
        let promise = |upcoming: &UpcomingNode| {
            let node = match upcoming.node() {
                Some(_) if upcoming.pods.is_empty() => return None,
                Some(name) => Promised::Registered(name.clone()),
                None => Promised::Ordered(upcoming.awaited_as(constraint)?),
            };
            Some(Promise { node, pods: upcoming.pods.iter().map(PodName::pair).collect() })
        };
        self.0.iter().filter_map(promise).collect()
    }

    /// Those that a step of scale-in waits for.
    pub fn replacements(&self) -> impl Iterator<Item = &UpcomingNode> {
        self.0.iter().filter(|upcoming| upcoming.is_replacement)
    }

    pub fn release_replacements(&mut self) {
        self.0.iter_mut().for_each(|upcoming| upcoming.is_replacement = false);
    }
}
