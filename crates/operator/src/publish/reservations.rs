//! The statuses of ProvisioningRequests and CapacityBuffers, from where each stands and from the last decision.

use std::collections::HashMap;
use std::time::Duration;

use plimsoll_api::advice;
use plimsoll_api::advice::{Room, Terms};
use plimsoll_api::kind::Kind;
use plimsoll_api::time::Time;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::reservation::{ACCEPTED, ACTIVE_CAPACITY, BOOKING_EXPIRED, FAILED, PROVISIONED};
use plimsoll_api::wire::status::{Condition, ConditionStatus};
use plimsoll_engine::model::Timestamp;
use plimsoll_ingest::lower::{BOOKING, PATIENCE, Phase, Reservation};
use plimsoll_objects::store::uid;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ConditionUpdate, StatusPatch};

/// A request and its PodTemplate come by separate watches, so one may be seen a while before the other.
const GRACE: Duration = Duration::from_mins(1);
const NOT_FOUND: &str = "CapacityIsNotFound";

#[derive(Debug, Default)]
pub struct Responder {
    /// By uid, what the last decision did for each.
    decided: HashMap<Text, advice::Reservation>,
    /// By uid, the conditions last asked for. The watch may not show them yet, and a grant must not be taken back.
    given: HashMap<Text, Vec<Condition>>,
}

impl Responder {
    /// `reservations` are those that the advice was made for.
    pub fn note(&mut self, reservations: &[Reservation], advice: &advice::Advice) {
        let entries: HashMap<_, _> = advice.status.reservations.iter().map(|it| ((&*it.kind, &*it.name), it)).collect();
        let decided = |Reservation { object, .. }: &Reservation| {
            Some((uid(object), (*entries.get(&(object.kind.name(), &*object.key()))?).clone()))
        };
        self.decided = reservations.iter().filter_map(decided).collect();
    }

    /// The statuses that differ from what is stored, and when time alone will next change one.
    pub fn statuses(&mut self, reservations: &[Reservation], now: Time) -> (Vec<StatusPatch>, Option<Timestamp>) {
        let (mut before, mut patches, mut wakes) = (std::mem::take(&mut self.given), Vec::new(), Vec::new());
        for Reservation { object, phase } in reservations {
            let (uid, stored) = (uid(object), serde_json::from_str(object.json()).unwrap_or_default());
            let mut builder = StatusBuilder::new(&stored, before.remove(&uid), now);
            let mut status = if object.kind == Kind::CapacityBuffer {
                buffer(&mut builder, phase, self.decided.get(&uid))
            } else {
                wakes.extend(request(&mut builder, phase, self.decided.get(&uid)));
                json!({})
            };
            status["conditions"] = json!(builder.conditions);
            if status.as_object().into_iter().flatten().any(|(key, value)| stored["status"][key] != *value) {
                let (namespace, name) = (object.namespace.to_string(), object.name.to_string());
                patches.push(StatusPatch { kind: object.kind, namespace, name, uid: uid.to_string(), status });
            }
            self.given.insert(uid, builder.conditions);
        }
        (patches, wakes.into_iter().min())
    }
}

/// One object's conditions, as they are being set.
struct StatusBuilder<'a> {
    stored: &'a Value,
    conditions: Vec<Condition>,
    now: Time,
}

impl<'a> StatusBuilder<'a> {
    fn new(stored: &'a Value, given: Option<Vec<Condition>>, now: Time) -> Self {
        let mut conditions: Vec<Condition> = Vec::deserialize(&stored["status"]["conditions"]).unwrap_or_default();
        for newer in given.into_iter().flatten() {
            match conditions.iter_mut().find(|it| it.r#type == newer.r#type) {
                Some(older) if older.status != ConditionStatus::True => *older = newer,
                Some(_) => {}
                None => conditions.push(newer),
            }
        }
        Self { stored, conditions, now }
    }

    /// Since when a condition has been true.
    fn since(&self, r#type: &str) -> Option<Timestamp> {
        let found = self.conditions.iter().find(|it| it.r#type == r#type && it.status == ConditionStatus::True);
        found.map(|it| it.last_transition_time.0)
    }

    fn set(&mut self, r#type: &str, update: &ConditionUpdate) {
        let generation = self.stored["metadata"]["generation"].as_i64().unwrap_or_default();
        let condition = update.condition(r#type, generation, &self.conditions, self.now);
        match self.conditions.iter_mut().find(|it| it.r#type == r#type) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }

    /// Makes a condition true once its time has come. Until then, returns that time.
    fn set_at(&mut self, due: Timestamp, r#type: &str, update: &ConditionUpdate) -> Option<Timestamp> {
        if self.now.0 < due {
            return Some(due);
        }
        self.set(r#type, update);
        None
    }
}

/// Returns when time alone will change it.
fn request(builder: &mut StatusBuilder<'_>, phase: &Phase, decided: Option<&advice::Reservation>) -> Option<Timestamp> {
    if builder.since(FAILED).or(builder.since(BOOKING_EXPIRED)).is_some() {
        return None;
    }
    builder.set(ACCEPTED, &ConditionUpdate::yes("Accepted", "Plimsoll answers this request"));
    if let (Phase::Waiting { pods }, None) = (phase, builder.since(PROVISIONED)) {
        answer(builder, *pods, decided);
    }
    let created = Time::deserialize(&builder.stored["metadata"]["creationTimestamp"]).unwrap_or(builder.now).0;
    let (due, r#type, update) = match (phase, builder.since(PROVISIONED)) {
        _ if builder.since(FAILED).is_some() => return None,
        (Phase::Consumed, _) => (
            builder.now.0,
            BOOKING_EXPIRED,
            ConditionUpdate::yes("CapacityBookingConsumed", "all of its pods have nodes"),
        ),
        (_, Some(since)) => (
            since + BOOKING,
            BOOKING_EXPIRED,
            ConditionUpdate::yes("CapacityReservationTimeExpired", "its room is no longer kept"),
        ),
        (Phase::Unusable(why), None) => (created + GRACE, FAILED, ConditionUpdate::yes("FailedToCreatePods", why)),
        (_, None) => (created + PATIENCE, FAILED, ConditionUpdate::yes("Expired", "no room was found in seven days")),
    };
    builder.set_at(due, r#type, &update)
}

/// A request is provisioned only once its nodes are ready, since whoever made it will then start its pods.
fn answer(builder: &mut StatusBuilder<'_>, pods: usize, decided: Option<&advice::Reservation>) {
    if pods == 0 {
        return builder.set(PROVISIONED, &ConditionUpdate::yes("CapacityIsProvisioned", "all of its pods have nodes"));
    }
    let Some(advice::Reservation { code, terms, message, .. }) = decided else { return };
    let gives_up = builder.stored["spec"]["parameters"]["noRetry"] == "true";
    match (code, *terms == Terms::CheckOnly) {
        (Room::Available, true) => builder.set(PROVISIONED, &ConditionUpdate::yes("CapacityIsFound", message)),
        (Room::Available, false) => builder.set(PROVISIONED, &ConditionUpdate::yes("CapacityIsProvisioned", message)),
        (Room::Planned, _) => builder.set(PROVISIONED, &ConditionUpdate::no("CapacityIsOrdered", message)),
        (_, true) if gives_up => builder.set(FAILED, &ConditionUpdate::yes(NOT_FOUND, message)),
        _ => builder.set(PROVISIONED, &ConditionUpdate::no(NOT_FOUND, message)),
    }
}

/// Returns the status but for its conditions. In a merge patch, a null takes a field out.
fn buffer(builder: &mut StatusBuilder<'_>, phase: &Phase, decided: Option<&advice::Reservation>) -> Value {
    let (mut replicas, mut generation) = (None, None);
    let (ready, provisioning) = match phase {
        Phase::Buffering { pods, template_generation } => {
            (replicas, generation) = (Some(*pods), *template_generation);
            let provisioning = match decided.filter(|it| it.pods == *pods) {
                None if *pods == 0 => Some(ConditionUpdate::no("BufferIsEmpty", "it has no replicas")),
                None => None,
                Some(entry) if entry.code == Room::Unmet => Some(ConditionUpdate::no(NOT_FOUND, &entry.message)),
                Some(entry) => Some(ConditionUpdate::yes("FakePodsInjected", &entry.message)),
            };
            (ConditionUpdate::yes("AttributesSetSuccessfully", ""), provisioning)
        }
        Phase::Unusable(why) => {
            (ConditionUpdate::no("Unusable", why), Some(ConditionUpdate::no("NotReadyForProvisioning", why)))
        }
        _ => return json!({}),
    };
    builder.set("ReadyForProvisioning", &ready);
    provisioning.inspect(|update| builder.set("Provisioning", update));
    json!({
        "provisioningStrategy": ACTIVE_CAPACITY,
        "replicas": replicas,
        "podTemplateRef": generation.map(|_| &builder.stored["spec"]["podTemplateRef"]),
        "podTemplateGeneration": generation,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::object;

    const START: Timestamp = Timestamp(1_800_000_000);

    fn reservation(uid: &str, phase: Phase) -> Vec<Reservation> {
        let metadata = json!({"namespace": "shop", "name": "train", "uid": uid, "creationTimestamp": Time(START)});
        vec![Reservation { object: object(Kind::ProvisioningRequest, &json!({"metadata": metadata})).unwrap(), phase }]
    }

    fn advice(code: Room) -> advice::Advice {
        let (kind, name, terms) = ("ProvisioningRequest".into(), "shop/train".into(), Terms::AllOrNone);
        let mut advice = advice::Advice::default();
        advice.status.reservations.push(advice::Reservation { kind, name, terms, code, pods: 2, ..Default::default() });
        advice
    }

    /// The reasons of the conditions after `Accepted`, and the seconds at which the next round is due.
    fn at(responder: &mut Responder, reservations: &[Reservation], seconds: i64) -> (String, Option<i64>) {
        let (patches, wake) = responder.statuses(reservations, Time(Timestamp(START.0 + seconds)));
        let conditions = patches[0].status["conditions"].as_array().unwrap();
        let reasons: Vec<&str> = conditions[1..].iter().map(|it| it["reason"].as_str().unwrap()).collect();
        (reasons.join(" "), wake.map(|wake| wake.0 - START.0))
    }

    #[test]
    fn a_grant_stands_although_the_watch_lags_and_lapses_after_ten_minutes() {
        let (mut responder, waiting) = (Responder::default(), reservation("a", Phase::Waiting { pods: 2 }));
        responder.note(&waiting, &advice(Room::Planned));
        assert_eq!(at(&mut responder, &waiting, 0), ("CapacityIsOrdered".into(), Some(7 * 86_400)));
        responder.note(&waiting, &advice(Room::Available));
        assert_eq!(at(&mut responder, &waiting, 30), ("CapacityIsProvisioned".into(), Some(630)));
        responder.note(&waiting, &advice(Room::Unmet));
        assert_eq!(at(&mut responder, &waiting, 629), ("CapacityIsProvisioned".into(), Some(630)));
        assert_eq!(
            at(&mut responder, &waiting, 630),
            ("CapacityIsProvisioned CapacityReservationTimeExpired".into(), None)
        );
    }

    #[test]
    fn a_new_request_of_the_same_name_inherits_nothing_and_expires_in_a_week() {
        let mut responder = Responder::default();
        responder.note(&reservation("a", Phase::Waiting { pods: 2 }), &advice(Room::Available));
        let second = reservation("b", Phase::Waiting { pods: 2 });
        assert_eq!(at(&mut responder, &second, 1).0, "");
        assert_eq!(at(&mut responder, &second, 7 * 86_400), ("Expired".into(), None));
    }

    #[test]
    fn a_missing_template_is_waited_for() {
        let (mut responder, unusable) = (Responder::default(), reservation("a", Phase::Unusable("no template".into())));
        assert_eq!(at(&mut responder, &unusable, 59), (String::new(), Some(60)));
        assert_eq!(at(&mut responder, &unusable, 60), ("FailedToCreatePods".into(), None));
    }
}
