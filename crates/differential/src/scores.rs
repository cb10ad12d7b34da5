//! Compares scores. The real scheduler places a case's pods and logs each node's total; Plimsoll follows it pod by pod.

use std::collections::{BTreeMap, HashMap};

use plimsoll_engine::cancel::CancellationToken;
use plimsoll_engine::index::Index;
use plimsoll_engine::model::{Ids, NodeId};
use plimsoll_engine::observed;
use plimsoll_testbed::Result;
use serde_json::Value;

use crate::case::{Case, key};
use crate::ours;

/// The scheduler truncates a float for the balance of resources, so a whole number can come out one short.
const ROUNDING: i64 = 1;

/// One pod's scheduling cycle.
#[derive(Debug, Clone)]
pub struct Cycle {
    pod: String,
    /// By node. Empty where fewer than two nodes fit, since the scheduler then scores none.
    scores: BTreeMap<String, i64>,
    node: Option<String>,
}

impl Cycle {
    /// The cycles in a JSON log, up to that of the pod `last`. Absent until all of them have ended.
    pub fn all_before(last: &str, log: &str) -> Option<Vec<Self>> {
        let (mut cycles, mut ends, mut is_complete) = (Vec::<Self>::new(), HashMap::new(), false);
        let lines = log.lines().filter(|line| line.contains("schedule_one.go"));
        for entry in lines.filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let pod = format!("{}/{}", text(&entry["pod"]["namespace"]), text(&entry["pod"]["name"]));
            match entry["msg"].as_str().unwrap_or_default() {
                "Successfully bound pod to node" => _ = ends.entry(pod).or_insert(Some(text(&entry["node"]))),
                "Unable to schedule pod; no fit; waiting" => _ = ends.entry(pod).or_insert(None),
                _ if is_complete => {}
                "Attempting to schedule pod" if pod == last => is_complete = true,
                "Attempting to schedule pod" => cycles.push(Self { pod, scores: BTreeMap::new(), node: None }),
                "Calculated node's final score for pod" => {
                    cycles.last_mut()?.scores.insert(text(&entry["node"]), entry["score"].as_i64()?);
                }
                _ => {}
            }
        }
        let ended = |cycle: Self| Some(Self { node: ends.remove(&cycle.pod)?, ..cycle });
        is_complete.then(|| cycles.into_iter().map(ended).collect())?
    }
}

/// How many scores agree. Fails at the first pod whose nodes do not all differ from the real ones by the same points.
pub fn compare(case: &Case, cycles: &[Cycle]) -> Result<usize> {
    let input = ours::input(case)?;
    let index = Index::new(&input, |_| false, &CancellationToken::default());
    let mut snapshot = observed::snapshot(&index);
    for Cycle { pod: name, scores: real, node } in cycles {
        let (pod, _) = input
            .cluster
            .pods
            .iter_enumerated()
            .find(|(_, pod)| pod.key() == *name)
            .ok_or("an unknown pod was placed")?;
        let named = |(node, score): (NodeId, i64)| (input.cluster.nodes[node].name.to_string(), score);
        let ours: BTreeMap<String, i64> = plimsoll_engine::scores(&snapshot, pod).into_iter().map(named).collect();
        let offsets = || real.values().zip(ours.values()).map(|(real, ours)| real - ours);
        let range = offsets().max().unwrap_or(0) - offsets().min().unwrap_or(0);
        if range > ROUNDING || (ours.len().max(real.len()) > 1 && !ours.keys().eq(real.keys())) {
            let spec = case.of_kind("Pod").find(|it| key(it) == *name).map_or(&Value::Null, |it| &it["spec"]);
            return Err(format!("the scheduler scores {name} as {real:?}, but we as {ours:?}. Its spec: {spec}").into());
        }
        if let Some(node) = node {
            snapshot.bind(pod, index.node_named(node).ok_or("a pod was bound to an unknown node")?);
        }
    }
    Ok(cycles.iter().map(|cycle| cycle.scores.len()).sum())
}
