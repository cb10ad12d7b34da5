//! What was asked of a group and does not show yet.
//!
//! The protocol's calls are relative, so one that is repeated counts twice. A call that timed out may still be under
//! way, and not every plug-in says which instances it is deleting.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use plimsoll_control::{Answer, Instance, InstanceState};
use plimsoll_engine::model::Name;

/// A call that has had no effect for this long is taken to have been lost.
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Debug, Default)]
pub struct Expectations {
    deleted: BTreeSet<Name>,
    unanswered: Option<Call>,
}

#[derive(Debug)]
struct Call {
    made: Instant,
    target_before: u32,
    deletes: Option<Name>,
}

impl Expectations {
    /// Learns from what the plug-in now says, and corrects the states of its instances.
    pub fn review(&mut self, target: u32, instances: &mut [Instance], now: Instant) {
        if let Some(call) = self.unanswered.take_if(|call| call.target_before != target || now - call.made >= PATIENCE)
        {
            self.deleted.extend(call.deletes.filter(|_| target < call.target_before));
        }
        self.deleted.retain(|id| instances.iter().any(|instance| instance.id == *id));
        let deleted = instances.iter_mut().filter(|instance| self.deleted.contains(&instance.id));
        deleted.for_each(|instance| instance.state = InstanceState::Deleting);
    }

    pub fn is_waiting(&self) -> bool {
        self.unanswered.is_some()
    }

    /// Comes before the call, whose caller may be cancelled.
    pub fn note_call(&mut self, target_before: u32, deletes: Option<Name>, now: Instant) {
        self.unanswered = Some(Call { made: now, target_before, deletes });
    }

    pub fn note_answer(&mut self, answer: &Answer) {
        if let Some(call) = self.unanswered.take_if(|_| *answer != Answer::Unknown) {
            self.deleted.extend(call.deletes.filter(|_| *answer == Answer::Done));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unanswered_deletion_is_judged_by_the_target() {
        let start = Instant::now();
        let after = |target, waited| {
            let mut expectations = Expectations::default();
            let mut instances = [Instance { id: "a".into(), node: None, state: InstanceState::Alive }];
            expectations.note_call(1, Some("a".into()), start);
            expectations.note_answer(&Answer::Unknown);
            expectations.review(target, &mut instances, start + waited);
            (expectations.is_waiting(), instances[0].state.clone())
        };
        assert_eq!(after(1, Duration::ZERO), (true, InstanceState::Alive));
        assert_eq!(after(1, PATIENCE), (false, InstanceState::Alive));
        assert_eq!(after(0, Duration::ZERO), (false, InstanceState::Deleting));
    }
}
