//! Cuts a case down to what a mismatch needs.

use plimsoll_testbed::Result;
use serde_json::Value;

use crate::case::{Case, Mismatch, key, name};
use crate::generate::policies;

/// Each trial starts a scheduler.
const MOST_TRIALS: usize = 200;

/// Removes objects, and then fields of pods, for as long as `compare` finds the same mismatch.
pub fn shrink(case: &Case, mismatch: &Mismatch, mut compare: impl FnMut(&Case) -> Result<Vec<Mismatch>>) -> Case {
    let mut trials = 0;
    let mut persists = |objects: &[Value]| {
        trials += 1;
        let is_same = |it: &Mismatch| it.pair == mismatch.pair && it.ours.is_ok() == mismatch.ours.is_ok();
        // A trial that the API server refuses shows nothing.
        trials <= MOST_TRIALS && compare(&Case(objects.to_vec())).is_ok_and(|found| found.iter().any(is_same))
    };
    let ((pod, node), policies) = (&mismatch.pair, policies());
    let is_kept = |it: &Value| {
        policies.contains(it) || it["kind"] == "Pod" && key(it) == *pod || it["kind"] == "Node" && name(it) == node
    };

    let fewer = without_objects(case.0.clone(), is_kept, &mut persists);
    // A field that has gone may have been all that needed some object.
    Case(without_objects(without_fields(fewer, &mut persists), is_kept, &mut persists))
}

/// Tries to remove ever shorter runs of objects.
fn without_objects(
    mut objects: Vec<Value>,
    is_kept: impl Fn(&Value) -> bool,
    persists: &mut impl FnMut(&[Value]) -> bool,
) -> Vec<Value> {
    let mut span = objects.len();
    while span > 0 {
        let mut start = 0;
        while start < objects.len() {
            let stays = |&(at, it): &(usize, &Value)| !(start..start + span).contains(&at) || is_kept(it);
            let trial: Vec<Value> = objects.iter().enumerate().filter(stays).map(|(_, it)| it.clone()).collect();
            let removed = objects.len() - trial.len();
            start += span;
            if removed > 0 && persists(&trial) {
                (objects, start) = (trial, start - removed);
            }
        }
        span /= 2;
    }
    objects
}

fn without_fields(mut objects: Vec<Value>, persists: &mut impl FnMut(&[Value]) -> bool) -> Vec<Value> {
    for at in 0..objects.len() {
        let fields = objects[at]["spec"].as_object().filter(|_| objects[at]["kind"] == "Pod").cloned();
        for field in fields.iter().flat_map(|it| it.keys()).filter(|it| !matches!(&it[..], "containers" | "nodeName")) {
            let mut trial = objects.clone();
            trial[at]["spec"].as_object_mut().map(|spec| spec.remove(field));
            if persists(&trial) {
                objects = trial;
            }
        }
    }
    objects
}
