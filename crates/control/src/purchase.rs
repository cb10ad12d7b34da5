//! Carries out step 0 of a plan, and tells the pending pods what became of them.

use std::collections::{BTreeMap, HashMap};

use index_vec::IndexVec;
use plimsoll_engine::check;
use plimsoll_engine::model::{Name, NodeId, OfferingRef};
use plimsoll_engine::plan::{AwaitedNode, Plan, Target};

use crate::berths::Berth;
use crate::planning::SOON;
use crate::reseating::reseat;
use crate::turn::Turn;
use crate::view::{Condition, View};
use crate::{Offering, PodName, State, words};

impl State {
    pub(crate) fn follow_step_zero(&mut self, view: &View, plan: &Plan, turn: &mut Turn) {
        let pods = &view.input.cluster.pods;
        let buys = plan.new_nodes.iter().any(|node| node.step == 0);
        let homeless = plan.assignments.iter().filter(|it| matches!(it.node, Target::New(_))).map(|it| it.pod);
        let mut homeless = homeless.chain(plan.unsatisfied.iter().flat_map(|group| group.pods.iter().copied()));
        if let Some(pod) = homeless.find(|&pod| self.retirement.has_displaced(&pods[pod])) {
            // The nodes that were to go are a better home than new ones.
            self.retirement.undo(view, &format!("{} finds no room", pods[pod].key()), turn);
            return self.cadence.buy_by(turn.now + view.policy.batch_max.max(SOON));
        }
        self.has_reseated = !self.has_reseated && reseat(view, plan, &mut self.berths);
        if self.has_reseated {
            return self.cadence.buy_by(turn.now);
        }
        for group in &plan.unsatisfied {
            for &pod in &group.pods {
                self.queue.is_unsatisfied(&PodName::of(&pods[pod]), turn, || words::unsatisfied(view.input, group));
            }
        }
        self.has_advised_buying = !view.is_acting && (buys || !plan.unsatisfied.is_empty());
        if buys {
            self.retirement.note_scale_out(turn.now);
        }
        if view.is_acting {
            let bought = self.order(view, plan, turn);
            self.promise(view, plan, &bought, turn);
        }
    }

    /// Returns each new node's position among the upcoming ones, unless it could not be ordered yet.
    fn order(&mut self, view: &View, plan: &Plan, turn: &mut Turn) -> Vec<Option<usize>> {
        let mut wanted = BTreeMap::<OfferingRef, Vec<usize>>::new();
        for (position, node) in plan.new_nodes.iter().enumerate().filter(|(_, node)| node.step == 0) {
            wanted.entry(node.offering).or_default().push(position);
        }
        let mut guests = vec![0; plan.new_nodes.len()];
        for assignment in &plan.assignments {
            if let Target::New(node) = assignment.node {
                guests[node] += 1;
            }
        }
        let (mut positions, has_room) = (vec![None; plan.new_nodes.len()], self.leaves_room_for_doomed(view, plan));
        for (place, nodes) in wanted {
            let offering = Offering::named(&view.input.constraint, place);
            let reason = words::purchase(&offering, nodes.len(), nodes.iter().map(|&node| guests[node]).sum());
            if !(has_room && self.fleet.order(view, &offering, nodes.len() as u32, reason)) {
                self.cadence.buy_by(turn.now + SOON);
                continue;
            }
            for node in nodes {
                positions[node] = Some(self.berths.0.len());
                self.berths.0.push(Berth::new(offering.clone()));
            }
        }
        positions
    }

    /// Machines that are given up count against the maximums until the provider has let go of them.
    fn leaves_room_for_doomed(&self, view: &View, plan: &Plan) -> bool {
        if self.fleet.doomed().is_empty() {
            return true;
        }
        let doomed = self.fleet.doomed().iter().filter_map(|offering| offering.find(&view.input.constraint));
        let doomed = doomed.map(|offering| AwaitedNode { name: Name::default(), offering });
        let awaited_nodes = plan.awaited_nodes.iter().cloned().chain(doomed).collect();
        check::maximums(view.input, &Plan { new_nodes: plan.new_nodes.clone(), awaited_nodes, ..Plan::default() })
            .is_ok()
    }

    /// Notes which pods the plan puts on each node that is on its way.
    fn promise(&mut self, view: &View, plan: &Plan, bought: &[Option<usize>], turn: &mut Turn) {
        let (cluster, berths) = (&view.input.cluster, &mut self.berths.0);
        berths.iter_mut().for_each(|berth| berth.pods.clear());
        // The planner lists the awaited nodes in the order of the promises.
        let awaited: Vec<usize> =
            (0..berths.len()).filter(|&at| berths[at].awaited_as(&view.input.constraint).is_some()).collect();
        let moored: HashMap<Name, usize> =
            berths.iter().enumerate().filter_map(|(at, berth)| Some((berth.node().cloned()?, at))).collect();
        let usable: IndexVec<NodeId, bool> =
            cluster.nodes.iter().map(|node| view.condition(node) == Condition::Usable).collect();
        for assignment in &plan.assignments {
            let pod = PodName::of(&cluster.pods[assignment.pod]);
            let position = match assignment.node {
                Target::Existing(node) => moored.get(&cluster.nodes[node].name).copied(),
                Target::Awaited(node) => awaited.get(node).copied(),
                Target::New(node) => bought[node],
            };
            match (assignment.node, position) {
                (Target::Existing(node), _) if usable[node] => {
                    self.queue.fits(&pod, &cluster.nodes[node].name, turn.now)
                }
                (Target::New(_), Some(at)) => {
                    let reason = || format!("A node is ordered for it: {}.", berths[at].offering);
                    self.queue.is_bought_for(view, &pod, turn, reason);
                }
                _ => self.queue.waits(&pod),
            }
            position.into_iter().for_each(|at| berths[at].pods.push(pod.clone()));
        }
    }
}
