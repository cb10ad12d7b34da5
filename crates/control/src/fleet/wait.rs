//! The clocks of machines that have yet to register.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use plimsoll_engine::model::{Name, Timestamp};

use crate::view::View;
use crate::{Group, InstanceState};

/// Since when each of a group's machines has been without a Node.
#[derive(Debug, Clone, Default)]
pub(super) struct Wait {
    pub instances: BTreeMap<Name, Timestamp>,
    /// Those of them that the provider knows no Node of.
    nameless: BTreeSet<Name>,
    /// Those that have no instance yet, oldest first.
    pub unlaunched: VecDeque<Timestamp>,
}

impl Wait {
    /// A new instance has waited since the oldest order that had none. One that has just got a Node waits afresh,
    /// because that Node may be at work by the time that the view shows it.
    pub fn updated(mut self, view: &View, group: &Group, target: u32) -> Self {
        let now = view.input.now;
        let staying = || group.instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
        let unlaunched = (target as usize).saturating_sub(staying().count());
        let mut instances = BTreeMap::new();
        for instance in staying().filter(|it| it.node.is_some() && self.nameless.contains(&it.id)) {
            self.instances.insert(instance.id.clone(), now);
        }
        self.nameless = staying().filter(|it| it.node.is_none()).map(|it| it.id.clone()).collect();
        for instance in staying().filter(|it| it.node.as_ref().is_none_or(|node| view.position(node).is_none())) {
            let inherited = || (self.unlaunched.len() > unlaunched).then(|| self.unlaunched.pop_front()).flatten();
            instances.insert(
                instance.id.clone(),
                self.instances.get(&instance.id).copied().or_else(inherited).unwrap_or(now),
            );
        }
        self.unlaunched.drain(..self.unlaunched.len().saturating_sub(unlaunched));
        self.unlaunched.resize(unlaunched, now);
        Self { instances, ..self }
    }
}
