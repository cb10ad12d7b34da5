//! The provider's books: a target for each offering, and the machines that meet it.

use std::collections::{BTreeMap, VecDeque};

use plimsoll_control::{Answer, Group, Instance, InstanceState, Offering};
use plimsoll_engine::model::{Name, Timestamp};

#[derive(Debug, Clone)]
pub struct Machine {
    pub offering: Offering,
    pub state: InstanceState,
    /// The name that its Node has or will have.
    pub node: Name,
    pub is_registered: bool,
    pub ordered: Timestamp,
    /// When its kubelet first became Ready.
    pub up_since: Option<Timestamp>,
    /// Position in the history's leases. A machine that failed to start has none.
    pub billing_period: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub struct Provider {
    /// By id.
    machines: BTreeMap<Name, Machine>,
    /// When each order that has no machine yet was placed, oldest first.
    orders: BTreeMap<Offering, VecDeque<Timestamp>>,
    revision: u64,
}

impl Provider {
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn machines(&self) -> impl Iterator<Item = (&Name, &Machine)> {
        self.machines.iter()
    }

    pub fn machine(&self, id: &Name) -> Option<&Machine> {
        self.machines.get(id)
    }

    pub fn orders(&self) -> impl Iterator<Item = (&Offering, Timestamp)> {
        self.orders.iter().flat_map(|(offering, times)| times.iter().map(move |&time| (offering, time)))
    }

    /// The offering of each machine that should be there.
    pub fn wanted(&self) -> impl Iterator<Item = &Offering> {
        let staying = self.machines.values().filter(|machine| machine.state != InstanceState::Deleting);
        staying.map(|machine| &machine.offering).chain(self.orders().map(|(offering, _)| offering))
    }

    pub fn target(&self, offering: &Offering) -> u32 {
        self.wanted().filter(|&other| other == offering).count() as u32
    }

    pub fn groups(&self) -> Vec<Group> {
        let mut groups = BTreeMap::<&Offering, (u32, Vec<Instance>)>::new();
        self.wanted().for_each(|offering| groups.entry(offering).or_default().0 += 1);
        for (id, machine) in &self.machines {
            let node = machine.is_registered.then(|| machine.node.clone());
            let instance = Instance { id: id.clone(), node, state: machine.state.clone() };
            groups.entry(&machine.offering).or_default().1.push(instance);
        }
        let group = |(offering, (target, instances))| Group { offering: Offering::clone(offering), target, instances };
        groups.into_iter().map(group).collect()
    }

    pub(super) fn resize(&mut self, offering: &Offering, from: u32, to: u32, now: Timestamp) -> Answer {
        let target = self.target(offering);
        if target == to {
            return Answer::Done;
        }
        let open = self.orders.get(offering).map_or(0, VecDeque::len);
        let Some(open) = (open + to as usize).checked_sub(target as usize).filter(|_| target == from) else {
            return Answer::NotNow;
        };
        let orders = self.orders.entry(offering.clone()).or_default();
        // The orders that have waited longest are the ones given up.
        orders.drain(..orders.len().saturating_sub(open));
        orders.resize(open, now);
        self.revision += 1;
        Answer::Done
    }

    pub(super) fn order(&mut self, offering: &Offering, now: Timestamp) {
        self.orders.entry(offering.clone()).or_default().push_back(now);
        self.revision += 1;
    }

    /// The caller makes a machine for each.
    pub(super) fn take_orders(&mut self, offering: &Offering) -> VecDeque<Timestamp> {
        self.orders.remove(offering).unwrap_or_default()
    }

    pub(super) fn add(&mut self, id: Name, machine: Machine) {
        self.machines.insert(id, machine);
        self.revision += 1;
    }

    pub(super) fn update(&mut self, id: &Name, edit: impl FnOnce(&mut Machine)) {
        self.machines.get_mut(id).map(edit);
        self.revision += 1;
    }

    pub(super) fn remove(&mut self, id: &Name) -> Option<Machine> {
        self.revision += 1;
        self.machines.remove(id)
    }
}
