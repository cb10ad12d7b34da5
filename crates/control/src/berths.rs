//! The nodes that are on their way, each with the pods that it was bought for.
//!
//! Machines of one offering are interchangeable, so the first to register stands for the oldest order.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::model::{Constraint, Name, OfferingRef, Promise, Promised, Timestamp};

use crate::fleet::Roll;
use crate::turn::Turn;
use crate::view::{Condition, View};
use crate::{Offering, PodName};

/// How long a usable node stays promised to pods that the scheduler has yet to place.
const SETTLING: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default)]
pub(crate) struct Berths(pub Vec<Berth>);

#[derive(Debug, Clone)]
pub(crate) struct Berth {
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

impl Berth {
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

impl Berths {
    pub fn are_awaited(&self) -> bool {
        self.0.iter().any(|berth| !berth.is_usable())
    }

    /// How many pending pods have their room on a node that is not usable yet.
    pub fn pods_awaiting(&self) -> usize {
        self.0.iter().filter(|berth| !berth.is_usable()).map(|berth| berth.pods.len()).sum()
    }

    pub fn observe(&mut self, view: &View, roll: &Roll, turn: &mut Turn) -> Change {
        let mut change = Change::default();
        self.moor(view, &roll.arrivals);
        change.has_lost_some = self.match_count(&roll.awaited);
        self.0.retain_mut(|berth| {
            berth.pods.retain(|pod| view.pending.contains_key(pod));
            let Some(name) = &berth.node().cloned() else { return true };
            let is_leaving = view.owner(name).is_some_and(|(_, instance)| !instance.is_alive());
            let node = view.node(name).filter(|node| !node.deleting && !is_leaving);
            let since = match (node.map(|node| view.condition(node)), &berth.stage) {
                (Some(Condition::Starting), Stage::Starting(_)) => return true,
                (Some(Condition::Usable), &Stage::Usable { since, .. }) => since,
                (Some(Condition::Usable), _) => {
                    change.served.extend(berth.pods.iter().map(|pod| (pod.clone(), name.clone())));
                    berth.stage = Stage::Usable { node: name.clone(), since: turn.now };
                    turn.now
                }
                _ => {
                    change.has_lost_some = true;
                    return false;
                }
            };
            berth.is_replacement || !(berth.pods.is_empty() || turn.has_reached(since + SETTLING))
        });
        change
    }

    fn moor(&mut self, view: &View, arrivals: &[(Offering, Name)]) {
        for (offering, name) in arrivals {
            let is_starting = || view.node(name).is_some_and(|node| view.condition(node) == Condition::Starting);
            match self.0.iter_mut().find(|berth| berth.node().is_none() && berth.offering == *offering) {
                Some(berth) => berth.stage = Stage::Starting(name.clone()),
                None if is_starting() => {
                    self.0.push(Berth { stage: Stage::Starting(name.clone()), ..Berth::new(offering.clone()) })
                }
                None => {}
            }
        }
    }

    /// Leaves one that is only ordered for each awaited machine. True if some had to go.
    fn match_count(&mut self, awaited: &BTreeMap<Offering, u32>) -> bool {
        let (mut unmatched, before) = (awaited.clone(), self.0.len());
        self.0.retain(|berth| {
            let left = unmatched.get_mut(&berth.offering).filter(|left| **left > 0);
            berth.node().is_some() || left.map(|left| *left -= 1).is_some()
        });
        let has_lost_some = self.0.len() < before;
        for (offering, left) in unmatched {
            self.0.extend((0..left).map(|_| Berth::new(offering.clone())));
        }
        has_lost_some
    }

    pub fn promises(&self, constraint: &Constraint) -> Vec<Promise> {
        let promise = |berth: &Berth| {
            let node = match berth.node() {
                Some(_) if berth.pods.is_empty() => return None,
                Some(name) => Promised::Registered(name.clone()),
                None => Promised::Ordered(berth.awaited_as(constraint)?),
            };
            Some(Promise { node, pods: berth.pods.iter().map(PodName::pair).collect() })
        };
        self.0.iter().filter_map(promise).collect()
    }

    /// Those that a step of scale-in waits for.
    pub fn replacements(&self) -> impl Iterator<Item = &Berth> {
        self.0.iter().filter(|berth| berth.is_replacement)
    }

    pub fn release_replacements(&mut self) {
        self.0.iter_mut().for_each(|berth| berth.is_replacement = false);
    }
}
