//! Our taints and our cordon. What others have put on a node is never changed.

use plimsoll_api::kind::Kind;
use plimsoll_cluster::{Client, Error, PatchType};
use plimsoll_control::Answer;
use plimsoll_engine::model::{CANDIDATE_TAINT, DRAINING_TAINT, STEERING_TAINT};
use serde_json::{Value, json};

/// Set in the same write as a cordon of ours, so that whoever leads later knows that it may be lifted.
const CORDONED: &str = "plimsoll.dev/cordoned";
/// A kubelet writes to its node too, and each write makes ours stale.
const ATTEMPTS: usize = 5;

#[derive(Debug, Clone, Copy)]
pub enum Edit {
    Mark,
    Cordon,
    Restore,
    Open,
}

pub async fn edit(client: &Client, name: &str, edit: Edit) -> Result<Answer, Error> {
    let nodes = client.api(Kind::Node);
    for _ in 0..ATTEMPTS {
        let Some(node) = nodes.get_json(name).await? else {
            return Ok(if matches!(edit, Edit::Restore | Edit::Open) { Answer::Done } else { Answer::NotNow });
        };
        let Some(patch) = patch(&node, edit) else { return Ok(Answer::Done) };
        match nodes.patch(name, PatchType::Merge, &patch).await {
            Err(error) if matches!(error.status(), Some(404 | 409)) => {}
            outcome => return outcome.map(|()| Answer::Done),
        }
    }
    Ok(Answer::NotNow)
}

/// Absent if the node is so already. Taints are replaced as a whole, so the patch names the version that was read.
fn patch(node: &Value, edit: Edit) -> Option<Value> {
    let before = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    let (added, removed): (_, &[&str]) = match edit {
        Edit::Mark => (Some((CANDIDATE_TAINT, "PreferNoSchedule")), &[]),
        Edit::Cordon => (Some((DRAINING_TAINT, "NoSchedule")), &[]),
        Edit::Restore => (None, &[CANDIDATE_TAINT, DRAINING_TAINT]),
        Edit::Open => (None, &[STEERING_TAINT]),
    };
    let mut taints = before.clone();
    taints.retain(|taint| !removed.iter().any(|key| taint["key"] == *key));
    let missing = added.filter(|(key, effect)| !before.iter().any(|it| it["key"] == *key && it["effect"] == *effect));
    taints.extend(missing.map(|(key, effect)| json!({"key": key, "effect": effect})));

    let cordon = match edit {
        Edit::Cordon if node["spec"]["unschedulable"] != true => Some((json!(true), json!("true"))),
        Edit::Restore if node["metadata"]["annotations"][CORDONED].is_string() => Some((Value::Null, Value::Null)),
        _ if taints == before => return None,
        _ => None,
    };
    let mut patch =
        json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}});
    if let Some((unschedulable, ours)) = cordon {
        (patch["spec"]["unschedulable"], patch["metadata"]["annotations"][CORDONED]) = (unschedulable, ours);
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(keys: &[&str], unschedulable: bool, annotations: Value) -> Value {
        let taints: Value = keys.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        json!({"metadata": {"resourceVersion": "7", "annotations": annotations}, "spec": {"taints": taints, "unschedulable": unschedulable}})
    }

    #[test]
    fn our_cordon_is_noted_and_lifted() {
        let cordon = patch(&node(&["theirs"], false, json!({})), Edit::Cordon).unwrap();
        let cordoned = node(&["theirs", DRAINING_TAINT], true, json!({CORDONED: "true"}));
        assert_eq!(cordon, cordoned);
        assert_eq!(patch(&cordoned, Edit::Cordon), None);
        let mut restored = node(&["theirs"], false, json!({CORDONED: null}));
        restored["spec"]["unschedulable"] = Value::Null;
        assert_eq!(patch(&cordoned, Edit::Restore), Some(restored));
    }

    #[test]
    fn the_cordon_of_another_is_neither_claimed_nor_lifted() {
        for (keys, edit) in [(&[][..], Edit::Cordon), (&[DRAINING_TAINT], Edit::Restore)] {
            let patch = patch(&node(keys, true, json!({})), edit).unwrap();
            assert_eq!((patch["spec"].get("unschedulable"), patch["metadata"].get("annotations")), (None, None));
        }
        assert_eq!(patch(&node(&["theirs", STEERING_TAINT], true, json!({})), Edit::Restore), None);
    }
}
