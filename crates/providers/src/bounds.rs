//! The checks that come before any change to a group's size. Each gives either the change, or the answer without one.

use plimsoll_control::{Answer, Instance, InstanceState};

/// As for a pool's `minNodes`.
const MAX_MINIMUM: i64 = plimsoll_api::wire::constraint::MAX_NODES as i64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    pub size: u32,
    /// To give once it is made.
    pub answer: Answer,
}

impl Bounds {
    pub const NONE: Self = Self { min: 0, max: u32::MAX };

    /// The error says why a group with these bounds is not scaled.
    pub fn new(min: i64, max: i64) -> Result<Self, String> {
        if !(0..=max.min(MAX_MINIMUM)).contains(&min) || max == 0 {
            return Err(format!("its size is to be from {min} to {max}"));
        }
        Ok(Self { min: min as u32, max: max.min(i32::MAX.into()) as u32 })
    }

    pub fn resize(self, target: u32, instances: &[Instance], from: u32, to: u32) -> Result<Change, Answer> {
        let staying = instances.iter().filter(|instance| instance.state != InstanceState::Deleting).count();
        let size = if to > from { to.min(self.max).max(from) } else { to.max(self.min).min(from) };
        match target {
            _ if target == to => Err(Answer::Done),
            // Below its instances, a group would choose machines to delete, and none of them is drained.
            _ if target != from || (to < from && staying > to as usize) => Err(Answer::NotNow),
            _ if size == from => Err(self.refusal(to > from)),
            // Only an inventory can tell the loop how far it went.
            _ => Ok(Change { size, answer: if size == to { Answer::Done } else { Answer::Unknown } }),
        }
    }

    pub fn delete<'a>(self, target: u32, instances: &'a [Instance], id: &str) -> Result<&'a Instance, Answer> {
        let staying = instances.iter().find(|it| *it.id == *id && it.state != InstanceState::Deleting);
        let instance = staying.ok_or(Answer::Done)?;
        if target > self.min { Ok(instance) } else { Err(self.refusal(false)) }
    }

    fn refusal(self, is_upward: bool) -> Answer {
        let (end, size) = if is_upward { ("maximum", self.max) } else { ("minimum", self.min) };
        Answer::Refused(format!("the group is at its {end} of {size}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resize_stays_within_the_bounds_and_above_the_instances() {
        let instances = ["a", "b"].map(|id| Instance { id: id.into(), node: None, state: InstanceState::Alive });
        let resize = |target, from, to| Bounds { min: 1, max: 5 }.resize(target, &instances, from, to);
        assert_eq!(resize(2, 2, 4), Ok(Change { size: 4, answer: Answer::Done }));
        assert_eq!(resize(4, 2, 4), Err(Answer::Done));
        assert_eq!(resize(3, 2, 4), Err(Answer::NotNow));
        assert_eq!(resize(2, 2, 9), Ok(Change { size: 5, answer: Answer::Unknown }));
        assert_eq!(resize(7, 7, 9), Err(Answer::Refused("the group is at its maximum of 5".into())));
        assert_eq!(resize(4, 4, 2), Ok(Change { size: 2, answer: Answer::Done }));
        assert_eq!(resize(4, 4, 1), Err(Answer::NotNow));
    }

    #[test]
    fn senseless_bounds_are_refused() {
        for (min, max) in [(0, 0), (3, 2), (-1, 2), (0, -1), (2_000_000_000, 2_000_000_000)] {
            assert!(Bounds::new(min, max).is_err(), "{min} to {max}");
        }
    }
}
