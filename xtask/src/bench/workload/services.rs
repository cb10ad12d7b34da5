//! What runs: each workload's kind, size and rule.

use rand::Rng;

use super::Shape;
use super::machines::Size;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Deployment,
    /// Each pod has a volume in its zone.
    StatefulSet,
    Job,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    None,
    SpreadOverZones,
    PreferZones,
    OnePerNode,
    PreferNodes,
    /// One to a node, beside a pod of the service of this number.
    Beside(usize),
}

#[derive(Debug)]
pub struct Service {
    pub number: usize,
    pub kind: Kind,
    pub replicas: usize,
    pub requests: Size,
    pub rule: Rule,
    pub has_budget: bool,
    /// The MiB that each pod was measured to use.
    pub memory_in_use: Option<u32>,
}

impl Service {
    pub fn name(number: usize) -> String {
        format!("app{number}")
    }

    /// The room that a pod really takes.
    pub fn need(&self) -> Size {
        [self.requests[0], self.requests[1].max(self.memory_in_use.unwrap_or(0))]
    }
}

/// Services with so many pods in all.
pub fn draw(shape: Shape, mut pods: usize, random: &mut impl Rng) -> Vec<Service> {
    let mut services = Vec::new();
    while pods > 0 {
        let mut service = draw_one(shape, services.len(), random);
        service.replicas = service.replicas.min(pods);
        pods -= service.replicas;
        services.push(service);
    }
    services
}

fn draw_one(shape: Shape, number: usize, random: &mut impl Rng) -> Service {
    let cpu: u32 = weighted(&[(50, 2), (100, 4), (250, 5), (500, 5), (1000, 3), (2000, 2), (4000, 1)], random);
    let memory = (cpu * weighted(&[(1, 2), (2, 4), (4, 3), (8, 1)], random)).next_multiple_of(64);
    let plain = Service {
        number,
        kind: Kind::Deployment,
        replicas: 3,
        requests: [cpu, memory],
        rule: Rule::None,
        has_budget: false,
        memory_in_use: None,
    };
    match shape {
        Shape::Pairs if number.is_multiple_of(2) => Service { rule: Rule::OnePerNode, ..plain },
        Shape::Pairs => Service { rule: Rule::Beside(number - 1), ..plain },
        Shape::Pending | Shape::Underused => {
            let rule = weighted(&[(Rule::None, 7), (Rule::SpreadOverZones, 2), (Rule::OnePerNode, 1)], random);
            let most = if rule == Rule::OnePerNode { 6 } else { weighted(&[(5, 5), (20, 4), (60, 1)], random) };
            let has_budget = shape == Shape::Underused && random.random_bool(0.5);
            Service { replicas: random.random_range(2..=most), rule, has_budget, ..plain }
        }
        Shape::Production => in_production(plain, random),
    }
}

fn in_production(plain: Service, random: &mut impl Rng) -> Service {
    let kind = weighted(&[(Kind::Deployment, 89), (Kind::StatefulSet, 8), (Kind::Job, 3)], random);
    let replicas = match kind {
        Kind::Deployment => weighted(&[(1, 32), (2, 28), (3, 20), (4, 6), (6, 7), (12, 5), (30, 2)], random),
        Kind::StatefulSet => weighted(&[(1, 1), (3, 2)], random),
        Kind::Job => 1,
    };
    let rules = [
        (Rule::None, 10),
        (Rule::PreferNodes, 5),
        (Rule::PreferZones, 3),
        (Rule::SpreadOverZones, 1),
        (Rule::OnePerNode, 1),
    ];
    let rule =
        Some(weighted(&rules, random)).filter(|&rule| replicas > 1 && (rule != Rule::OnePerNode || replicas <= 6));
    // A few have outgrown their requests.
    let percent = if random.random_bool(0.1) { random.random_range(110..250) } else { random.random_range(30..100) };
    Service {
        kind,
        replicas,
        rule: rule.unwrap_or(Rule::None),
        has_budget: replicas > 1 && random.random_bool(0.2),
        memory_in_use: Some(plain.requests[1] * percent / 100),
        ..plain
    }
}

fn weighted<T: Copy>(choices: &[(T, u32)], random: &mut impl Rng) -> T {
    let mut left = random.random_range(0..choices.iter().map(|(_, weight)| weight).sum::<u32>());
    let chosen = choices.iter().find(|(_, weight)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
    chosen.unwrap_or(&choices[0]).0
}
