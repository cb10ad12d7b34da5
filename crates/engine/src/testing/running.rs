//! Clusters that are up and running, for tests of scale-in.

use std::time::Duration;

use super::*;
use crate::check::{PlainCluster, new_node};
use crate::monitor::Monitor;
use crate::options::{Direction, Options, Placement};

const LONG_AGO: Timestamp = Timestamp(NOW.0 - 86_400);

impl Pod {
    /// With a ReplicaSet named after its app.
    pub fn owned(self) -> Self {
        let name = self.labels.get("app").cloned().unwrap_or_default();
        Self { controller: Some(Controller { kind: "ReplicaSet".into(), name }), created: Some(LONG_AGO), ..self }
    }

    /// A replica of the Deployment named after its app.
    pub fn serving(self) -> Self {
        let name = self.labels.get("app").cloned().unwrap_or_default();
        Self {
            service: Some(Arc::new(Service { kind: "Deployment".into(), name, ..Service::default() })),
            ..self.owned()
        }
    }
}

/// One pool in zone `a`, with a day-old node `n0`, `n1`, ... of each of the listed templates.
pub fn fleet(templates: Vec<Template>, nodes: &[usize], pods: Vec<Pod>) -> Input {
    let mut input = input(vec![pool("general", &["a"], templates)], Vec::new(), pods);
    nodes.iter().for_each(|&template| add_node(&mut input, OfferingRef { pool: 0, template, zone: 0 }));
    input
}

pub fn add_node(input: &mut Input, offering: OfferingRef) {
    let node = new_node(input, offering, format!("n{}", input.cluster.nodes.len()).into());
    input.cluster.nodes.push(Node { created: Some(LONG_AGO), ..node });
}

/// A budget on an app of the namespace `default`, with no status.
pub fn budget(app: &str, most_unavailable: u32) -> Budget {
    Budget {
        namespace: "default".into(),
        name: app.into(),
        selector: selector("app", app),
        rule: Some(BudgetRule::MaxUnavailable(Portion::Count(most_unavailable))),
        ..Budget::default()
    }
}

/// The input that would be observed a day after a plan has left the cluster like this. Homeless pods are gone.
pub fn observed(input: &Input, end: &PlainCluster) -> Input {
    let mut next = Input { feedback: Feedback::default(), ..input.clone() };
    let aged = |node: &Node| Node {
        name: node.name.replace("new-", &format!("bought{}-", input.cluster.nodes.len())).into(),
        created: Some(LONG_AGO),
        ..node.clone()
    };
    (next.cluster.nodes, next.cluster.pods) = (Vec::new(), Vec::new());
    for (_, host) in end.nodes() {
        let mut node = aged(&host.node);
        if node.name != host.node.name {
            node.labels = node.labels.with([(HOSTNAME_LABEL.into(), node.name.clone())]);
        }
        for &pod in &host.pods {
            let name =
                if pod.role == Role::Daemon { format!("{}-{}", pod.name, node.name).into() } else { pod.name.clone() };
            next.cluster.pods.push(Pod { name, node: Some(node.name.clone()), nominated_node: None, ..pod.clone() });
        }
        next.cluster.nodes.push(node);
    }
    next.cluster.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    next.cluster.pods.sort_by_key(Pod::key);
    next
}

/// A random cluster that mixes every scheduler rule, scaled out and then thinned, so that it has room to spare.
pub fn thinned_input(seed: u64, size: Size) -> Input {
    let (first, dice) = (sized_input(seed, size), &mut Dice::new(seed ^ 0x5ca1e));
    let options = Options { only: Some(Direction::ScaleOut), placement: Placement::Exact, ..Options::default() };
    let plan = crate::advise(&first, &options, &Monitor::default());
    let mut input = observed(&first, &crate::check::scale_out(&first, &plan).unwrap());
    input.cluster.pods.retain(|pod| pod.role != Role::Workload || dice.chance(55));
    input
}

/// Adds pending pods, budgets, policies and everything else that can keep a node.
pub fn add_obstacles(input: &mut Input, seed: u64) {
    let dice = &mut Dice::new(seed ^ 0x0b57);
    for pool in &mut input.constraint.pools {
        use ScaleInMode::*;
        pool.scale_in = ScaleInPolicy {
            mode: dice.pick(&[
                Consolidate,
                Consolidate,
                Consolidate,
                Consolidate,
                Consolidate,
                WhenIdle,
                WhenIdle,
                Never,
            ]),
            min_saving: dice.pick(&[0.05, 0.05, 0.0, 0.3]),
            node_budget: dice.pick(&[Portion::Percent(10), Portion::Percent(50), Portion::Count(3)]),
            replace: dice.pick(&[Replace::OnDemand, Replace::OnDemand, Replace::OnDemandAndSpot, Replace::Never]),
            headroom: dice.pick(&[0.0, 0.0, 0.0, 0.3]),
            ..ScaleInPolicy::default()
        };
        pool.scale_in.safeguards = dice.maybe(15, |_| Safeguards::NONE).unwrap_or_default();
        pool.scale_in.max_evictions = dice.maybe(10, |_| 4);
    }
    for node in &mut input.cluster.nodes {
        node.protection = dice.maybe(4, |_| "keep=true".into());
        node.created = dice.maybe(4, |_| NOW).or(node.created);
        node.capacity_type = dice
            .maybe(15, |dice| dice.pick(&[CapacityType::Spot, CapacityType::Spot, CapacityType::Reserved]))
            .unwrap_or_default();
        node.taints.extend(
            dice.maybe(3, |dice| taint(dice.pick(&["karpenter.sh/disrupted", "node-role.kubernetes.io/master"]))),
        );
        input.feedback.undeletable.extend(dice.maybe(3, |_| node.name.clone()));
    }
    let pending = dice.pick(&[0, 0, 10]);
    for pod in input.cluster.pods.iter_mut().filter(|pod| pod.role == Role::Workload) {
        let until = |dice: &mut Dice| dice.maybe(50, |dice| Timestamp(NOW.0 + dice.pick(&[-60, 60])));
        pod.eviction = Eviction {
            unready: pod.node.is_some() && dice.chance(10),
            baseline: dice.chance(50),
            safe_to_evict: dice.chance(20),
            protection: dice
                .maybe(3, |dice| Arc::new(Protection { annotation: "keep=true".into(), until: until(dice) })),
            local_data: dice
                .maybe(4, |dice| Arc::new(dice.pick(&[LocalData::EmptyDir, LocalData::Volume])("data".into()))),
            runs_to_completion: dice.chance(2),
            memory_in_use: dice.maybe(80, |dice| dice.pick(&[1, 1, 1, 3]) * GIB / 2).filter(|_| pod.node.is_some()),
            successor_requests: dice
                .maybe(5, |_| pod.requests.iter().map(|(name, it)| (name.clone(), 2 * it)).collect()),
            accepts_spot: dice.chance(70),
            ..Eviction::default()
        };
        pod.service = pod.controller.as_ref().and_then(|_| pod.clone().serving().service);
        pod.created = dice.maybe(95, |dice| dice.pick(&[LONG_AGO, LONG_AGO, NOW]));
        if dice.chance(pending) && pod.claims.is_empty() {
            (pod.node, pod.eviction.unready) = (None, false);
        }
    }
    for app in ["web", "db", "cache", "job", "web"] {
        let rule = dice.pick(&[BudgetRule::MinAvailable, BudgetRule::MaxUnavailable]);
        let status = |dice: &mut Dice| BudgetStatus {
            allowed: dice.between(0, 3) as u32,
            healthy: 2,
            desired_healthy: dice.between(0, 3) as u32,
        };
        input.cluster.budgets.extend(dice.maybe(25, |dice| Budget {
            rule: Some(rule(dice.pick(&[Portion::Count(1), Portion::Count(2), Portion::Percent(50)]))),
            always_evicts_unready: dice.chance(30),
            status: dice.maybe(50, status),
            ..budget(app, 0)
        }));
    }
    input.cluster.partial = dice.chance(2);
    input.clocks = dice.maybe(20, |dice| {
        let since = |dice: &mut Dice| Timestamp(NOW.0 - Duration::from_mins(dice.pick(&[1, 60, 60])).as_secs() as i64);
        Clocks(
            input.cluster.nodes.iter().filter_map(|node| Some((node.name.clone(), dice.maybe(85, since)?))).collect(),
        )
    });
}

/// Services with spreads and budgets, about half filling nodes of older types over three zones.
pub fn sprawling_input(seed: u64, nodes: usize) -> Input {
    let dice = &mut Dice::new(seed);
    let mut templates = vec![template("old8", 8_000, 32, 0.46), template("old16", 16_000, 64, 0.92)];
    for cores in [2, 4, 8, 16, 32] {
        for (family, gibibytes, rate) in [("c", 2, 0.041), ("m", 4, 0.048), ("r", 8, 0.063)] {
            templates.push(template(&format!("{family}{cores}"), cores * 1000, cores * gibibytes, cores as f64 * rate));
        }
    }
    let mut input = input(vec![pool("general", &["a", "b", "c"], templates)], Vec::new(), Vec::new());
    input.cluster.namespaces.insert("default".into(), Labels::default());
    input.cluster.daemons.push(Pod { role: Role::Daemon, ..pod("agent", 200, 0) });
    for number in 0..nodes {
        add_node(&mut input, OfferingRef { pool: 0, template: dice.between(0, 1), zone: number % 3 });
    }
    let mut wanted = Vec::new();
    for app in (0..nodes * 3 / 2).map(|number| format!("app{number}")) {
        let first = pod(&app, dice.pick(&[100, 250, 500, 500, 1000, 2000]), dice.pick(&[1, 1, 2, 4, 8])).serving();
        let first = match dice.between(0, 9) {
            0 => first.with(|rules| rules.anti_affinity.push(term(&app, HOSTNAME_LABEL))),
            1..=3 => first.with(|rules| rules.spread.push(spread(&app, ZONE_LABEL, 1))),
            4 => first.with(|it| it.preferences.pods.push(Weighted { weight: -100, term: term(&app, HOSTNAME_LABEL) })),
            5 => first.with(|rules| rules.preferences.spread.push(spread(&app, ZONE_LABEL, 1))),
            _ => first,
        };
        let first = first.with(|rules| {
            // As the scheduler does for the pods of any ReplicaSet.
            if rules.spread.is_empty() && rules.preferences.spread.is_empty() {
                rules.preferences.spread = vec![spread(&app, HOSTNAME_LABEL, 3), spread(&app, ZONE_LABEL, 5)];
                rules.preferences.spread_is_built_in = true;
            }
        });
        let count = dice.pick(&[2, 2, 3, 4, 6, 9]);
        input.cluster.budgets.extend(dice.maybe(30, |_| budget(&app, (count as u32 / 4).max(1))));
        wanted.extend(replicas(&first, count));
    }
    let (mut cluster, mut running) = (PlainCluster::new(&input), Vec::new());
    for pod in &wanted {
        let start = dice.between(0, nodes - 1);
        if let Some(node) =
            (start..nodes).chain(0..start).map(NodeId::new).find(|&node| cluster.fits(pod, node).is_ok())
        {
            cluster.bind(pod, node);
            running.push(pod.clone().on(&input.cluster.nodes[node].name));
        }
    }
    running.sort_by_key(Pod::key);
    input.cluster.pods = running;
    input
}
