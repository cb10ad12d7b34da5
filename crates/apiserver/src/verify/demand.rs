//! What the pods that stay pending amount to: whole workloads, and shares of each resource.

use std::collections::{BTreeMap, HashMap, HashSet};

use plimsoll_engine::model::{Name, Pod, Resources};

#[derive(Debug)]
struct Need {
    /// `Kind namespace/name` of its controller, or of the pod if it has none.
    workload: String,
    requests: Resources,
}

/// What each pod needs, by `namespace/name`.
#[derive(Debug, Default)]
pub struct Demand {
    needs: HashMap<String, Need>,
    /// The pods that the advice says get no node.
    unsatisfied: HashSet<String>,
}

impl Demand {
    /// Each pod comes with its `namespace/name`.
    pub fn new<'a>(pods: impl Iterator<Item = (String, &'a Pod)>, unsatisfied: &[String]) -> Self {
        let need = |(key, pod): (String, &Pod)| {
            let (kind, name) = pod.controller.as_ref().map_or(("Pod", &pod.name), |owner| (&*owner.kind, &owner.name));
            (key, Need { workload: format!("{kind} {}/{name}", pod.namespace), requests: pod.requests.clone() })
        };
        Self { needs: pods.map(need).collect(), unsatisfied: unsatisfied.iter().cloned().collect() }
    }

    pub fn is_unsatisfied(&self, pod: &str) -> bool {
        self.unsatisfied.contains(pod)
    }

    /// The workloads that the advice has a node for, and of whose pods the scheduler placed none.
    pub fn stranded(&self, placed: &[String], pending: &[&String]) -> Vec<String> {
        let workload = |pod: &String| Some(&self.needs.get(pod)?.workload);
        let served: HashSet<&String> = placed.iter().filter_map(workload).collect();
        let promised = pending.iter().filter(|pod| !self.is_unsatisfied(pod)).filter_map(|pod| workload(pod));
        let mut stranded: Vec<String> = promised.filter(|workload| !served.contains(workload)).cloned().collect();
        stranded.sort();
        stranded.dedup();
        stranded
    }

    /// By resource, what the pending pods request over what the placed ones do, in per cent. What the advice owns up to
    /// is taken off first: the requests of its unsatisfied pods, and of the `leftover` largest others.
    pub fn unmet_percent(&self, placed: &[String], pending: &[&String], leftover: usize) -> BTreeMap<Name, f64> {
        let amounts = |pods: &mut dyn Iterator<Item = &String>, resource: &str| -> Vec<f64> {
            pods.filter_map(|pod| Some(self.needs.get(pod)?.requests.get(resource) as f64)).collect()
        };
        let needs = pending.iter().filter_map(|pod| self.needs.get(*pod));
        let resources: HashSet<&Name> = needs.flat_map(|need| need.requests.iter().map(|(name, _)| name)).collect();
        let percent = |resource: &Name| {
            let mut unmet = amounts(&mut pending.iter().copied().filter(|pod| !self.is_unsatisfied(pod)), resource);
            unmet.sort_by(|a, b| b.total_cmp(a));
            // An unsatisfied pod that was placed has taken the room of others.
            let usurped = amounts(&mut placed.iter().filter(|pod| self.is_unsatisfied(pod)), resource);
            let unmet = unmet.iter().skip(leftover).sum::<f64>() - usurped.iter().sum::<f64>();
            let met: f64 = amounts(&mut placed.iter(), resource).iter().sum();
            (unmet > 0.0).then(|| (resource.clone(), (100.0 * unmet / met).min(100.0)))
        };
        resources.into_iter().filter_map(percent).collect()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_engine::model::Controller;

    use super::*;

    /// A hundred small pods of `web`, and two large ones of `db`.
    fn demand(unsatisfied: &[&str]) -> (Demand, Vec<String>) {
        let pod = |set: &str, number: usize, cpu: i64| Pod {
            namespace: "shop".into(),
            name: format!("{set}-{number}").into(),
            controller: Some(Controller { kind: "StatefulSet".into(), name: set.into() }),
            requests: [("cpu", cpu)].into_iter().collect(),
            ..Pod::default()
        };
        let pods: Vec<Pod> =
            (0..100).map(|at| pod("web", at, 100)).chain((0..2).map(|at| pod("db", at, 2500))).collect();
        let unsatisfied: Vec<String> = unsatisfied.iter().map(ToString::to_string).collect();
        (Demand::new(pods.iter().map(|pod| (pod.key(), pod)), &unsatisfied), pods.iter().map(Pod::key).collect())
    }

    #[test]
    fn a_workload_is_stranded_if_none_of_its_pods_is_placed_and_the_advice_did_not_say_so() {
        let stranded = |unsatisfied: &[&str], placed: usize| {
            let (demand, pods) = demand(unsatisfied);
            demand.stranded(&pods[..placed], &Vec::from_iter(&pods[placed..]))
        };
        assert_eq!(stranded(&[], 100), ["StatefulSet shop/db"]);
        assert_eq!(stranded(&["shop/db-0"], 100), ["StatefulSet shop/db"]);
        assert!(stranded(&[], 101).is_empty() && stranded(&["shop/db-0", "shop/db-1"], 100).is_empty());
    }

    #[test]
    fn one_pod_in_a_hundred_can_be_a_fifth_of_the_cpu() {
        let unmet = |unsatisfied: &[&str], leftover: usize| {
            let (demand, pods) = demand(unsatisfied);
            demand.unmet_percent(&pods[..101], &[&pods[101]], leftover).get("cpu").copied()
        };
        assert_eq!(unmet(&[], 0), Some(20.0));
        assert_eq!([unmet(&[], 1), unmet(&["shop/db-1"], 0), unmet(&["shop/db-0"], 0)], [None; 3]);
    }
}
