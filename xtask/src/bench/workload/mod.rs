//! Seeded workloads that need nothing from outside the repository.

mod machines;
mod objects;
mod placement;
mod services;

use std::path::Path;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::rig;
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// No nodes, and services that wait for them, some with hard rules.
    Pending,
    /// No nodes, and pairs of services of which one must run beside the other, each with one pod to a node.
    Pairs,
    /// Stateless services with budgets, on nodes that are about 40% full.
    Underused,
    /// Small services with soft rules, databases on zonal volumes, Jobs and PodMetrics, on nodes about half full.
    Production,
}

impl Shape {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "pending" => Some(Self::Pending),
            "pairs" => Some(Self::Pairs),
            "underused" => Some(Self::Underused),
            "production" => Some(Self::Production),
            _ => None,
        }
    }

    /// The share of a node that its pods fill, if they run.
    fn fill(self) -> Option<f64> {
        match self {
            Self::Pending | Self::Pairs => None,
            Self::Underused => Some(0.4),
            Self::Production => Some(0.5),
        }
    }
}

/// Writes cluster.json, constraint.json and prices.json. `pods` does not count the DaemonSets'.
pub fn write(folder: &Path, shape: Shape, pods: u32, seed: u32) -> Result<()> {
    generate(shape, pods, seed).iter().try_for_each(|(stem, content)| rig::write(folder, stem, content))
}

fn generate(shape: Shape, pods: u32, seed: u32) -> [(&'static str, Value); 3] {
    let random = &mut Pcg64::seed_from_u64(seed.into());
    let (machines, services) = (machines::catalogue(random), services::draw(shape, pods as usize, random));
    let fleet = shape.fill().map(|fill| placement::place(&services, &machines, fill, random));
    let items = objects::cluster(&services, fleet.as_ref());
    [
        ("cluster", json!({"apiVersion": "v1", "kind": "List", "items": items})),
        ("constraint", rig::constraint(vec![machines::pool(&machines)])),
        ("prices", machines.iter().map(machines::Machine::price).collect()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(cluster: &Value, is_it: impl Fn(&Value) -> bool) -> usize {
        cluster["items"].as_array().unwrap().iter().filter(|item| is_it(item)).count()
    }

    #[test]
    fn a_workload_has_the_pods_asked_for_and_follows_from_its_seed() {
        for shape in [Shape::Pending, Shape::Pairs, Shape::Underused, Shape::Production] {
            let files = generate(shape, 60, 1);
            let is_pod = |item: &Value| item["kind"] == "Pod" && item["metadata"]["namespace"] != "kube-system";
            assert_eq!(count(&files[0].1, is_pod), 60, "{shape:?}");
            assert!(files == generate(shape, 60, 1) && files[0] != generate(shape, 60, 2)[0], "{shape:?}");
        }
    }

    #[test]
    fn production_has_all_that_scale_in_must_respect() {
        let text = generate(Shape::Production, 600, 1)[0].1.to_string();
        for word in
            ["PodDisruptionBudget", "PersistentVolume", "PodMetrics", "Job", "ScheduleAnyway", "preferredDuring"]
        {
            assert!(text.contains(word), "{word}");
        }
    }
}
