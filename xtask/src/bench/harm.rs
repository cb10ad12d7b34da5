//! What a plan does to services, counted from its `spec.assignments` with no code of the planner's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::apply::{self, key, list, text};
use crate::Result;

/// The node that a pod was on, and the one that it ends on. Either is empty while it is pending.
type Move<'a> = (&'a str, &'a str);

/// Has the fields of the referee's `harm`, and `running`: the pods that could have been evicted.
pub fn count(cluster: &Value, constraint: &Value, advice: &Value) -> Result<Value> {
    let (items, plan) = (list(&cluster["items"]), &advice["spec"]);
    let of_kind = |kind: &'static str| items.iter().filter(move |item| item["kind"] == kind);
    let bought = list(&plan["assignments"]["nodes"]).iter();
    let bought: Vec<Value> =
        bought.map(|node| apply::new_node(node, &constraint["spec"]["nodePools"][0])).collect::<Result<_>>()?;
    let nodes: BTreeMap<&str, &Value> =
        of_kind("Node").chain(&bought).map(|node| (text(&node["metadata"]["name"]), node)).collect();
    let steps: BTreeMap<&str, Option<u64>> =
        list(&plan["scaleInPlan"]["items"]).iter().map(|it| (text(&it["nodeName"]), it["step"].as_u64())).collect();
    let targets: BTreeMap<&str, &str> =
        list(&plan["assignments"]["pods"]).iter().map(|pair| (text(&pair["pod"]), text(&pair["node"]))).collect();
    let usage = |metrics: &Value| list(&metrics["containers"]).iter().map(|it| bytes(&it["usage"]["memory"])).sum();
    let in_use: BTreeMap<String, u64> = of_kind("PodMetrics")
        .map(|metrics| Result::map(usage(metrics), |sum| (key(metrics), sum)))
        .collect::<Result<_>>()?;

    let (mut services, mut used) = (BTreeMap::<_, Vec<Move>>::new(), BTreeMap::<&str, u64>::new());
    let (mut receivers, mut running, mut evicted, mut jobs_evicted) = (BTreeSet::new(), 0, 0, 0);
    for pod in of_kind("Pod") {
        let (owner, before) = (&pod["metadata"]["ownerReferences"][0], text(&pod["spec"]["nodeName"]));
        let (is_evicted, is_job) = (steps.contains_key(before), owner["kind"] == "Job");
        let moves = is_evicted || before.is_empty();
        let after = if moves { targets.get(&*key(pod)).copied().unwrap_or("") } else { before };
        *used.entry(after).or_default() += in_use.get(&key(pod)).unwrap_or(&0);
        if owner["kind"] == "DaemonSet" {
            continue;
        }
        receivers.extend(nodes.get(after).filter(|_| moves).map(|_| after));
        running += usize::from(!before.is_empty());
        evicted += usize::from(is_evicted);
        jobs_evicted += usize::from(is_evicted && is_job);
        if owner.is_object() && !is_job && !before.is_empty() {
            services
                .entry((text(&pod["metadata"]["namespace"]), text(&owner["name"])))
                .or_default()
                .push((before, after));
        }
    }
    services.retain(|_, pods| pods.len() > 1);

    let zone = |node: &str| nodes.get(node).map(|it| text(&it["metadata"]["labels"]["topology.kubernetes.io/zone"]));
    let is_blackout = |pods: &&Vec<Move>| {
        let step = |(before, _): &Move| steps.get(*before).copied();
        step(&pods[0]).is_some() && is_one(pods, step) && !is_one(pods, |pod| pod.0)
    };
    let mut over_used = 0;
    for node in receivers {
        over_used += usize::from(used[node] > bytes(&nodes[node]["status"]["allocatable"]["memory"])?);
    }
    Ok(json!({
        "services": services.len(),
        "oneNode": services.values().filter(|pods| is_one(pods, |it| it.1) && !is_one(pods, |it| it.0)).count(),
        "oneZone": services.values().filter(|pods| is_one(pods, |it| zone(it.1)) && !is_one(pods, |it| zone(it.0))).count(),
        "blackouts": services.values().filter(is_blackout).count(),
        "jobsEvicted": jobs_evicted,
        "overUsed": over_used,
        "evicted": evicted,
        "running": running,
    }))
}

fn is_one<'a, T: PartialEq>(pods: &[Move<'a>], place: impl Fn(&Move<'a>) -> T) -> bool {
    pods.iter().all(|pod| place(pod) == place(&pods[0]))
}

fn bytes(quantity: &Value) -> Result<u64> {
    let units = [("Ki", 10), ("Mi", 20), ("Gi", 30), ("", 0)];
    let read = |(unit, shift): (&str, u32)| Some(text(quantity).strip_suffix(unit)?.parse::<u64>().ok()? << shift);
    Ok(units.into_iter().find_map(read).ok_or_else(|| format!("{quantity} is not a whole amount of memory"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `web` runs on `a` and `b`, each in a zone of its own, and a Job on `b`. Nodes have room for two pods' use.
    fn harm(removed: &[(&str, u32)], moves: &[(&str, &str)]) -> Vec<u64> {
        let node = |name: &str| {
            let metadata = json!({"name": name, "labels": {"topology.kubernetes.io/zone": &name[..1]}});
            json!({"kind": "Node", "metadata": metadata, "status": {"allocatable": {"memory": "2Gi"}}})
        };
        let pods = [("web-0", "ReplicaSet", "a"), ("web-1", "ReplicaSet", "b"), ("job", "Job", "b")];
        let pods = pods.into_iter().flat_map(|(name, kind, node)| {
            let metadata = json!({"namespace": "x", "name": name, "ownerReferences": [{"kind": kind, "name": kind}]});
            let metrics =
                json!({"kind": "PodMetrics", "metadata": metadata, "containers": [{"usage": {"memory": "1Gi"}}]});
            [json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}), metrics]
        });
        let cluster = json!({"items": Value::from_iter(["a", "a2", "b", "c"].map(node).into_iter().chain(pods))});
        let items = Value::from_iter(removed.iter().map(|(node, step)| json!({"nodeName": node, "step": step})));
        let pods = Value::from_iter(moves.iter().map(|(pod, node)| json!({"pod": format!("x/{pod}"), "node": node})));
        let advice = json!({"spec": {"scaleInPlan": {"items": items}, "assignments": {"pods": pods}}});
        let harm = count(&cluster, &Value::Null, &advice).unwrap();
        ["oneNode", "oneZone", "blackouts", "jobsEvicted", "overUsed"].map(|it| harm[it].as_u64().unwrap()).into()
    }

    #[test]
    fn each_kind_of_harm_is_counted() {
        assert_eq!(harm(&[("a", 1)], &[("web-0", "c")]), [0, 0, 0, 0, 0]);
        assert_eq!(harm(&[("a", 1)], &[("web-0", "b")]), [1, 1, 0, 0, 1]);
        assert_eq!(harm(&[("b", 1)], &[("web-1", "a2"), ("job", "c")]), [0, 1, 0, 1, 0]);
        let moves = [("web-0", "a2"), ("web-1", "c"), ("job", "c")];
        assert_eq!([1, 2].map(|step| harm(&[("a", 1), ("b", step)], &moves)[2]), [1, 0]);
    }
}
