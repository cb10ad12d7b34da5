//! A condition of an object's status.

use plimsoll_api::time::Time;
use plimsoll_api::wire::status::{Condition, ConditionStatus};

use super::truncate;

/// Of a condition's message, in bytes.
const MAX_MESSAGE: usize = 4096;

/// A condition, but for its type and time.
#[derive(Debug, Clone, PartialEq)]
pub struct ConditionUpdate {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl ConditionUpdate {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        truncate::shorten(&mut message, MAX_MESSAGE);
        Self { holds: true, reason, message }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds: false, ..Self::yes(reason, message) }
    }

    pub fn condition(&self, r#type: &str, generation: i64, stored: &[Condition], now: Time) -> Condition {
        let status = if self.holds { ConditionStatus::True } else { ConditionStatus::False };
        let unchanged = stored.iter().find(|condition| condition.r#type == r#type && condition.status == status);
        Condition {
            r#type: r#type.into(),
            status,
            reason: self.reason.into(),
            message: self.message.clone(),
            last_transition_time: unchanged.map_or(now, |condition| condition.last_transition_time),
            observed_generation: Some(generation),
        }
    }
}
