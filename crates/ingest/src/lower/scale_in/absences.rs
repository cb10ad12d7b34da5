//! What every real cluster has, and a dump of part of one lacks.
//!
//! Only nodes with a uid are held to this. Those that are written by hand or generated run just what they are given.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use plimsoll_api::kind::{Kind, Scope};
use plimsoll_api::text::{count, some_of};
use plimsoll_engine::model::{Budget, Cluster, Node, Pod, Role, Timestamp};
use plimsoll_objects::Objects;

use crate::lower::daemons::selects;

const SYSTEM: &str = "kube-system";
const BUILT_IN_NAMESPACES: [&str; 4] = ["default", SYSTEM, "kube-public", "kube-node-lease"];
/// Far longer than the time between two lists of one dump, or than a DaemonSet takes to notice a node.
const SETTLED: Duration = Duration::from_mins(10);

/// The first sign that pods are missing, as a clause. `pods` are those that were read, before any what-if.
pub fn find(objects: &Objects, pods: &[Pod], cluster: &Cluster, now: Timestamp) -> Option<String> {
    let is_real = |node: &&Node| !node.is_virtual && objects.observed(Kind::Node, "", &node.name).is_some();
    let nodes: Vec<&Node> = cluster.nodes.iter().filter(is_real).collect();
    if nodes.is_empty() {
        return None;
    }
    // A DaemonSet that is a manifest has been given pods that were not read.
    let was_read = |pod: &Pod| pod.created.is_some() || objects.get(Kind::Pod, &pod.namespace, &pod.name).is_some();
    let running: Vec<&Pod> = pods.iter().filter(|pod| pod.node.is_some() && was_read(pod)).collect();
    if running.is_empty() {
        return Some(format!("it has {} of a real cluster, and no running pod", count(nodes.len(), "node")));
    }
    only_namespace(objects)
        .or_else(|| no_system_pods(&nodes, &running))
        .or_else(|| nodes_without_daemons(&nodes, &running, cluster, now))
        .or_else(|| budgets_without_pods(objects, &cluster.budgets, &running))
}

/// As from kubectl without `-A`. A cluster that is known to have no namespace of its users' can really be so.
fn only_namespace(objects: &Objects) -> Option<String> {
    let kinds = Kind::of_a_cluster().filter(|kind| kind.is_state() && kind.scope() == Scope::Namespaced);
    let mut namespaces = kinds.flat_map(|kind| objects.of(kind)).filter(|it| it.observed).map(|it| &it.namespace);
    let only = namespaces.next()?;
    let listed = objects.of(Kind::Namespace);
    let is_unused =
        only == SYSTEM && !listed.is_empty() && listed.iter().all(|it| BUILT_IN_NAMESPACES.contains(&&*it.name));
    (!is_unused && namespaces.all(|other| other == only)).then(|| format!("all that it has is in the namespace {only}"))
}

fn no_system_pods(nodes: &[&Node], running: &[&Pod]) -> Option<String> {
    // EKS Auto Mode runs its agents outside of Kubernetes.
    let runs_agents = |node: &&Node| node.labels.get("eks.amazonaws.com/compute-type").is_none_or(|it| &**it != "auto");
    let is_system = |pod: &&Pod| pod.role != Role::Workload || &*pod.namespace == SYSTEM;
    (nodes.iter().any(runs_agents) && !running.iter().any(is_system))
        .then(|| format!("its real nodes run no pod of {SYSTEM} or of a DaemonSet"))
}

/// As when pods are picked by node, or a stream of them ends early.
fn nodes_without_daemons(nodes: &[&Node], running: &[&Pod], cluster: &Cluster, now: Timestamp) -> Option<String> {
    let occupied: HashSet<_> = running.iter().filter_map(|pod| pod.node.as_ref()).collect();
    let sets: HashSet<_> = running.iter().filter(|pod| pod.role == Role::Daemon).map(|pod| &pod.controller).collect();
    let is_bare = |node: &&&Node| {
        let is_settled =
            node.created.is_none_or(|created| now.since(created) >= SETTLED) && node.ready && !node.deleting;
        let is_due = |daemon: &Pod| sets.contains(&daemon.controller) && selects(&daemon.rules, node);
        is_settled && !occupied.contains(&node.name) && cluster.daemons.iter().any(is_due)
    };
    let bare: Vec<_> = nodes.iter().filter(is_bare).map(|node| &node.name).collect();
    (!bare.is_empty()).then(|| format!("it has no pod on {}, not even a DaemonSet's", some_of(&bare, 3)))
}

/// Lists are taken one after another, so a large workload is often a pod or two out.
fn budgets_without_pods(objects: &Objects, budgets: &[Budget], running: &[&Pod]) -> Option<String> {
    let mut by_namespace = HashMap::<&str, Vec<&Pod>>::default();
    running.iter().for_each(|pod| by_namespace.entry(&pod.namespace).or_default().push(pod));
    let is_bereft = |budget: &&Budget| {
        let healthy = budget.status.map_or(0, |status| status.healthy as usize);
        let least = healthy - healthy / 10;
        let pods = by_namespace.get(&*budget.namespace).into_iter().flatten();
        objects.get(Kind::PodDisruptionBudget, &budget.namespace, &budget.name).is_some_and(|it| it.observed)
            && pods.filter(|pod| budget.selector.matches(&pod.labels)).take(least).count() < least
    };
    let bereft: Vec<_> = budgets.iter().filter(is_bereft).map(|it| format!("{}/{}", it.namespace, it.name)).collect();
    (!bereft.is_empty()).then(|| format!("it lacks pods that are healthy by the budget {}", some_of(&bereft, 3)))
}
