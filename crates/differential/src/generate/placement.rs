//! A pod's rules on nodes and on other pods.

use super::*;

pub(super) const APPS: [&str; 5] = ["web", "web", "db", "cache", "job"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

impl Draw {
    pub(super) fn add_node_rules(&mut self, pod: &mut Value) {
        let spec = &mut pod["spec"];
        self.maybe(50, spec, "tolerations", |draw| draw.one_or_two(Self::toleration));
        self.maybe(10, spec, "nodeSelector", |draw| {
            let (key, value) =
                draw.pick(&[("disk", "ssd"), (ZONE, "a"), ("rack", "r1"), ("kubernetes.io/os", "linux")]);
            json!({key: value})
        });
        if self.chance(15) {
            spec["affinity"]["nodeAffinity"] = self.node_affinity();
        }
    }

    fn toleration(&mut self) -> Value {
        let key = self.pick(&["", "dedicated", "dedicated", "special", "node.kubernetes.io/unschedulable"]);
        let mut toleration = match key.is_empty() || self.chance(50) {
            true => json!({"key": key, "operator": "Exists"}),
            false => json!({"key": key, "value": self.pick(&["", "a", "b"])}),
        };
        self.maybe(35, &mut toleration, "effect", |draw| draw.pick(&["NoSchedule", "NoExecute"]));
        toleration
    }

    pub(super) fn node_affinity(&mut self) -> Value {
        let term = |draw: &mut Self| {
            let mut term = json!({});
            draw.maybe(88, &mut term, "matchExpressions", |draw| draw.one_or_two(Self::node_expression));
            draw.maybe(15, &mut term, "matchFields", |draw| {
                json!([expression("metadata.name", draw.pick(&["In", "NotIn", "NotIn"]), &[&draw.node_name()])])
            });
            term
        };
        json!({REQUIRED: {"nodeSelectorTerms": self.one_or_two(term)}})
    }

    pub(super) fn node_expression(&mut self) -> Value {
        let listing = self.pick(&["In", "NotIn"]);
        match self.below(5) {
            0 => expression(ZONE, listing, &[self.pick(&ZONES), self.pick(&ZONES)]),
            1 => expression("rack", listing, &["r1", "r2"]),
            2 => expression("rack", self.pick(&["Exists", "DoesNotExist"]), &[]),
            3 => expression("generation", self.pick(&["Gt", "Lt"]), &["4"]),
            _ => expression(HOSTNAME, listing, &[&self.node_name(), &self.node_name(), &self.node_name()]),
        }
    }

    pub(super) fn add_pod_rules(&mut self, pod: &mut Value) {
        // A running pod that repels across a whole zone hides the other rules from many pods.
        let is_running = pod["spec"].get("nodeName").is_some();
        for (kind, percent) in [("podAffinity", 12), ("podAntiAffinity", 13)] {
            if self.chance(percent) {
                let hosts = if is_running { 80 } else { 35 };
                pod["spec"]["affinity"][kind][REQUIRED] = self.one_or_two(|draw| draw.pod_term(hosts)).into();
            }
        }
    }

    pub(super) fn pod_term(&mut self, percent_by_host: u32) -> Value {
        let key = if self.chance(percent_by_host) { HOSTNAME } else { self.pick(&[ZONE, "rack"]) };
        let mut term = json!({"topologyKey": key});
        if self.chance(96) {
            term["labelSelector"] = self.pod_selector();
            let keys = self.pick(&["matchLabelKeys", "mismatchLabelKeys"]);
            self.maybe(30, &mut term, keys, |_| json!(["version"]));
        }
        self.maybe(20, &mut term, "namespaces", |draw| json!([draw.pick(&[FIRST_NAMESPACE, LAST_NAMESPACE])]));
        self.maybe(25, &mut term, "namespaceSelector", |draw| {
            let by = |key: &str, value: &str| json!({"matchLabels": {key: value}});
            draw.pick(&[json!({}), by("team", FIRST_NAMESPACE), by("kubernetes.io/metadata.name", LAST_NAMESPACE)])
        });
        term
    }

    fn pod_selector(&mut self) -> Value {
        match self.below(20) {
            0 => json!({}),
            1 => json!({"matchExpressions": [expression("app", self.pick(&["Exists", "DoesNotExist"]), &[])]}),
            2..5 => json!({"matchExpressions": [expression("app", self.pick(&["In", "NotIn"]), &["web", "db"])]}),
            _ => json!({"matchLabels": {"app": self.pick(&APPS)}}),
        }
    }

    pub(super) fn add_spread(&mut self, pod: &mut Value) {
        if !self.chance(25) {
            return;
        }
        for key in self.pick(&[&[ZONE][..], &[ZONE], &[HOSTNAME], &["rack"], &[ZONE, HOSTNAME], &["rack", ZONE]]) {
            let mut spread =
                json!({"topologyKey": key, "maxSkew": self.pick(&[1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"});
            if self.chance(8) {
                spread["whenUnsatisfiable"] = "ScheduleAnyway".into();
            } else {
                self.maybe(25, &mut spread, "minDomains", |draw| draw.pick(&[2, 3, 4, 12]));
            }
            if self.chance(96) {
                let own = json!({"matchLabels": {"app": pod["metadata"]["labels"]["app"]}});
                spread["labelSelector"] = if self.chance(55) { own } else { self.pod_selector() };
                self.maybe(25, &mut spread, "matchLabelKeys", |_| json!(["version"]));
            }
            // An empty selector counts no pod but a nominee, until that is bound. A higher priority ignores nominees.
            if spread.get("labelSelector") == Some(&json!({})) {
                pod["spec"]["priorityClassName"] = "high".into();
            }
            for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
                self.maybe(40, &mut spread, policy, |draw| draw.pick(&["Honor", "Ignore"]));
            }
            push(&mut pod["spec"]["topologySpreadConstraints"], spread);
        }
    }
}
