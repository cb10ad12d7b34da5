use std::time::Duration;

use plimsoll_api::Gap;
use plimsoll_api::advice::Advice;
use plimsoll_api::kind::Kind;
use plimsoll_engine::model::{
    BudgetRule, Disruption, Eviction, LocalData, Money, Portion, Replace, Safeguard, Safeguards, ScaleInMode,
    ScaleInPolicy, Timestamp,
};
use plimsoll_engine::monitor::Monitor;
use plimsoll_engine::options::Options;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::lower::{Scenario, Settings, lower};
use plimsoll_report::advice::{self, Detail};
use plimsoll_report::table;

use crate::support::*;

const CA: &str = "cluster-autoscaler.kubernetes.io";
const OWNED: &str = "labels: {app: web, pod-template-hash: 5d9f}, \
                     ownerReferences: [{kind: ReplicaSet, name: web-5d9f, controller: true}]";

fn pool_with(policy: &str) -> String {
    constraint(&format!("scaleInPolicy: {{{policy}}}, {ONE_TEMPLATE}"))
}

fn small(name: &str, metadata: &str, node: &str) -> String {
    pod(name, metadata, &format!("nodeName: {node}, {}", cpu("100m")))
}

fn member(name: &str) -> String {
    node(name, "plimsoll.dev/pool: general, node.kubernetes.io/instance-type: m", "")
}

fn budget(spec: &str, rest: &str) -> String {
    format!(
        "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: db, namespace: shop}}\nspec: {{{spec}}}\n{rest}\n"
    )
}

fn eviction(annotations: &str, spec: &str, status: &str) -> Eviction {
    let text = pod("a", &format!("annotations: {{{annotations}}}"), &format!("nodeName: n0, {spec}"));
    find(&scenario(&[format!("{text}status: {{{status}}}\n")]), "a").eviction.clone()
}

fn advise(scenario: &Scenario) -> Advice {
    let plan = plimsoll_engine::advise(&scenario.input, &Options::default(), &Monitor::default());
    plimsoll_engine::check::scale_in(&scenario.input, &plan).unwrap();
    advice::build(scenario, &plan, Detail::default())
}

fn warning<'a>(advice: &'a Advice, code: &str) -> Option<&'a str> {
    advice.status.warnings.iter().find(|warning| warning.code == code).map(|warning| &*warning.message)
}

#[test]
fn a_pool_completes_its_policy_from_the_cluster() {
    let own = pool_with("minSaving: 2.5%, nodeBudget: 3, replace: Never");
    let scenario =
        scenario(&[format!("{own}  scaleInPolicy: {{mode: WhenIdle, hold: 1h, nodeBudget: 50%, headroom: 20%}}\n")]);
    let expected = ScaleInPolicy {
        mode: ScaleInMode::WhenIdle,
        hold: Duration::from_hours(1),
        min_saving: 0.025,
        node_budget: Portion::Count(3),
        replace: Replace::Never,
        headroom: 0.2,
        ..ScaleInPolicy::default()
    };
    assert_eq!(scenario.input.constraint.pools[0].scale_in, expected);
}

#[test]
fn safeguards_are_inherited_one_by_one_and_the_limit_on_evictions_is_not() {
    let own = pool_with("safeguards: {zones: true, presence: false}");
    let shared = "safeguards: {zones: false, templateSize: false}, evictionCost: 7.3, maxEvictions: 40";
    let constraint = scenario(&[format!("{own}  scaleInPolicy: {{{shared}}}\n")]).input.constraint;
    let policy = &constraint.pools[0].scale_in;
    assert_eq!(policy.safeguards, Safeguards::default().without(Safeguard::Presence).without(Safeguard::TemplateSize));
    assert_eq!(policy.eviction_cost, Some(Money::from_units(0.01)));
    assert_eq!((constraint.max_evictions, policy.max_evictions), (Some(40), None));
    let constraint = scenario(&[pool_with("maxEvictions: 0")]).input.constraint;
    assert_eq!((constraint.max_evictions, constraint.pools[0].scale_in.max_evictions), (None, Some(0)));
}

#[test]
fn the_tightest_node_budget_in_force_holds() {
    let freeze = "{nodes: 0, reasons: [Underutilized], schedule: '0 8 * * mon-fri', duration: 10h}";
    let input = scenario(&[pool_with(&format!("nodeBudget: 4, budgets: [{{nodes: 10%}}, {freeze}]"))]).input;
    let per_step = |size, now: Timestamp| {
        [Disruption::Empty, Disruption::Underutilized]
            .map(|it| input.constraint.pools[0].scale_in.nodes_per_step(it, size, now))
    };
    let evening = input.now + Duration::from_hours(6);
    assert_eq!([per_step(11, input.now), per_step(11, evening), per_step(90, evening)], [[2, 0], [2, 2], [4, 4]]);
}

#[test]
fn a_virtual_node_counts_towards_no_limit_or_minimum() {
    let bought = |limits: &str, labels: &str, others: &[String]| {
        let files = [format!("{}  limits: {{{limits}}}\n", pool_with("")), node("v", labels, "unschedulable: true")];
        let advice = advise(&scenario(&[&files, others].concat()));
        advice.spec.scale_out_plan.items.iter().map(|item| item.delta).sum::<u32>()
    };
    let waiting = [pod("a", "", &cpu("1"))];
    for (labels, expected) in [("type: virtual-kubelet", 1), ("eks.amazonaws.com/compute-type: fargate", 1), ("", 0)] {
        assert_eq!(bought("maxNodes: 1, max: {cpu: 4}", labels, &waiting), expected, "{labels}");
        assert_eq!(bought("min: {cpu: 4}", labels, &[]), expected, "{labels}");
    }
}

#[test]
fn a_system_pool_of_aks_keeps_a_node() {
    let least = |mode: &str, declared: &[String]| {
        let labels = format!("kubernetes.azure.com/agentpool: general, kubernetes.azure.com/mode: {mode}");
        scenario(&[&[node("n0", &labels, "")], declared].concat()).input.constraint.pools[0].min_nodes
    };
    assert_eq!([least("system", &[]), least("system", &[pool_with("")]), least("user", &[])], [1, 1, 0]);
}

#[test]
fn a_bad_policy_is_refused_with_its_place() {
    assert_has(&complaint(&[pool_with("minSaving: 0.05")]), &["1.yaml", "minSaving", "not a percentage"]);
    assert_has(&complaint(&[pool_with("nodeBudget: 0")]), &["pool general", "nodeBudget", "mode: Never"]);
    assert_has(&complaint(&[pool_with("evictionCost: -1")]), &["1.yaml", "evictionCost", "zero or more"]);
    assert_has(&complaint(&[pool_with("safeguards: {zone: false}")]), &["did you mean `zones`"]);
    assert_has(&complaint(&[pool_with("budgets: [{nodes: 0, duration: 1h}]")]), &["budgets[0]", "go together"]);
    assert_has(&complaint(&[pool_with("budgets: [{nodes: 0, schedule: noon, duration: 1h}]")]), &["`noon`", "cron"]);
    assert_has(&complaint(&[pool_with("baseline: [{}]")]), &["1.yaml", "baseline[0]", "selects every pod"]);
    assert_has(&complaint(&[pool_with("baseline: [{namespaec: a}]")]), &["did you mean `namespace`"]);
    assert_has(&complaint(&[budget("minAvailable: 1, maxUnavailable: 1", "")]), &["shop/db", "cannot both"]);
    assert_has(&complaint(&[budget("minAvailable: half", "")]), &["shop/db", "minAvailable"]);
}

#[test]
fn both_peers_annotations_protect_a_pod() {
    let protection = |annotations: &str| eviction(annotations, "", "startTime: 2026-06-01T11:00:00Z").protection;
    for annotation in [format!("{CA}/safe-to-evict: 'false'"), format!("{CA}/safe-to-evict: on-completion")] {
        assert_eq!(protection(&annotation).unwrap().until, None);
    }
    assert!(protection(&format!("{CA}/safe-to-evict: 'true', karpenter.sh/do-not-disrupt: 'true'")).is_some());
    assert_eq!(protection("karpenter.sh/do-not-disrupt: 1h").unwrap().until, Some(settings(Default::default()).now));
    assert_eq!(protection("karpenter.sh/do-not-disrupt: 'false'"), None);
    assert_eq!(eviction("karpenter.sh/do-not-disrupt: 1h", "", "").protection.unwrap().until, None);
}

#[test]
fn karpenters_older_annotations_still_protect() {
    let protection = eviction("karpenter.sh/do-not-evict: 'true'", "", "").protection.unwrap();
    assert_eq!(&*protection.annotation, "karpenter.sh/do-not-evict=true");
    let annotated = member("n0")
        .replace("name: n0, labels", "annotations: {karpenter.sh/do-not-consolidate: 'true'}, name: n0, labels");
    assert_eq!(advise(&scenario(&[pool_with(""), annotated])).status.kept[0].code, "NodeProtected");
}

#[test]
fn a_pod_tells_how_it_ends_and_what_its_loss_costs() {
    let ends = |policy: &str| eviction("", &format!("restartPolicy: {policy}"), "").runs_to_completion;
    assert_eq!(["Never", "OnFailure", "Always"].map(ends), [true, true, false]);
    let cost =
        |text: &str| eviction(&format!("controller.kubernetes.io/pod-deletion-cost: '{text}'"), "", "").deletion_cost;
    assert_eq!(["-50", "100", "high"].map(cost), [-50, 100, 0]);
}

#[test]
fn a_meshs_scratch_volumes_are_nobodys_data() {
    let is_pinned = |users: &[&str], source: &str| {
        let user = |name: &&str| format!("{{name: {name}, volumeMounts: [{{name: v}}]}}");
        let containers: Vec<String> = users.iter().map(user).chain(["{name: main}".into()]).collect();
        let spec = format!("containers: [{}], volumes: [{{name: v, {source}}}]", containers.join(", "));
        eviction("", &spec, "").local_data.is_some()
    };
    assert!(
        !is_pinned(&["istio-proxy"], "emptyDir: {}") && !is_pinned(&["linkerd-init", "linkerd-proxy"], "emptyDir: {}")
    );
    assert!(is_pinned(&["istio-proxy", "app"], "emptyDir: {}") && is_pinned(&["log-shipper"], "emptyDir: {}"));
    assert!(is_pinned(&["istio-proxy"], "hostPath: {path: /v}"));
}

#[test]
fn only_data_on_the_nodes_disk_is_local() {
    let data =
        |annotations: &str, volumes: &str| eviction(annotations, &format!("volumes: [{volumes}]"), "").local_data;
    assert_eq!(data("", "{name: a, emptyDir: {medium: Memory}}, {name: b, configMap: {name: b}}"), None);
    assert_eq!(data("", "{name: a, emptyDir: {}}").as_deref(), Some(&LocalData::EmptyDir("a".into())));
    let three = "{name: a, emptyDir: {}}, {name: b, emptyDir: {}}, {name: c, hostPath: {path: /c}}";
    let waived = format!("{CA}/safe-to-evict-local-volumes: 'a,b'");
    assert_eq!(data(&waived, three).as_deref(), Some(&LocalData::HostPath("c".into())));

    let claim = "{kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {volumeName: pv}}";
    let user = pod("a", "", "nodeName: n0, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
    let on = |source: &str| {
        let volume = format!("{{kind: PersistentVolume, metadata: {{name: pv}}, spec: {{{source}}}}}");
        find(&scenario(&[&*user, claim, &volume]), "a").eviction.local_data.clone()
    };
    assert_eq!(on("local: {path: /d}").as_deref(), Some(&LocalData::Volume("data".into())));
    assert_eq!(on("csi: {driver: not-local, volumeHandle: h}"), None);
}

#[test]
fn a_pod_is_unready_by_its_conditions() {
    assert!(eviction("", "", "phase: Running, conditions: [{type: Ready, status: 'False'}]").unready);
    assert!(eviction("", "", "phase: Pending").unready);
    let since = |ready: &str| {
        let other = "{type: Initialized, status: 'True', lastTransitionTime: 2026-06-01T11:00:00Z}";
        eviction("", "", &format!("conditions: [{other}, {{lastTransitionTime: 2026-06-01T12:00:00Z, {ready}}}]"))
            .ready_since
    };
    assert_eq!(since("status: 'True', type: Ready"), Some(settings(Default::default()).now));
    assert_eq!(since("status: 'False', type: Ready"), None);
    assert!(!eviction("", "", "phase: Running, conditions: [{type: Ready, status: 'True'}]").unready);
}

#[test]
fn a_budgets_status_is_believed_only_if_a_controller_wrote_it() {
    let lowered = |spec: &str, status: &str| scenario(&[budget(spec, status)]).input.cluster.budgets.remove(0);
    let blank = "status: {disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 0, expectedPods: 0}";
    let manifest = lowered("selector: {}, minAvailable: 50%", blank);
    assert_eq!((manifest.rule, manifest.status), (Some(BudgetRule::MinAvailable(Portion::Percent(50))), None));
    assert_eq!(lowered("selector: {}", "status: {disruptionsAllowed: 2}").status.unwrap().allowed, 2);

    let edited = budget("selector: {}", "status: {disruptionsAllowed: 2, observedGeneration: 1}");
    let edited = scenario(&[edited.replace("name: db", "name: db, generation: 2")]);
    assert_eq!(edited.input.cluster.budgets[0].status.unwrap().allowed, 0);
}

#[test]
fn a_budget_that_cannot_be_read_holds_its_namespace() {
    let broken = budget("selector: {matchExpressions: [{key: app, operator: Is}]}, maxUnavailable: 1", "");
    let scenario =
        scenario(&[pool_with(""), member("n0"), member("n1"), member("n2"), small("a", OWNED, "n0"), broken]);
    assert_has(&said(&scenario, "InvalidBudget"), &["shop/db", "`Is`"]);
    assert_eq!(advise(&scenario).status.kept[0].code, "DisruptionBudget");
}

#[test]
fn baseline_pods_are_named_in_four_ways() {
    let is_baseline = |selector: &str| {
        let add_on = pod("a", &format!("{OWNED}, annotations: {{note: 'any text!'}}"), "nodeName: n0");
        let scenario =
            scenario(&[pool_with(&format!("mode: WhenIdle, baseline: [{{{selector}}}]")), member("n0"), add_on]);
        find(&scenario, "a").eviction.baseline
    };
    for selector in [
        "namespace: shop",
        "labelSelector: {matchLabels: {app: web}}",
        "matchLabels: {app: web}",
        "annotationSelector: {matchLabels: {note: 'any text!'}}",
        "workload: {kind: ReplicaSet, name: web-5d9f}",
        "workload: {kind: Deployment, name: web}",
    ] {
        assert!(is_baseline(selector), "{selector}");
    }
    for selector in [
        "namespace: other, matchLabels: {app: web}",
        "annotationSelector: {matchLabels: {note: other}}",
        "workload: {kind: StatefulSet, name: web}",
    ] {
        assert!(!is_baseline(selector), "{selector}");
    }
}

#[test]
fn removals_are_withheld_on_evidence_of_partial_input() {
    let set = |ready: u32| {
        format!(
            "{{kind: Deployment, metadata: {{name: web, namespace: shop, uid: u}}, status: {{readyReplicas: {ready}}}}}"
        )
    };
    let files = |ready: u32| [pool_with(""), member("n0"), member("n1"), pod("a", OWNED, "nodeName: n0"), set(ready)];
    let whole = advise(&scenario(&files(1)));
    assert_eq!((whole.spec.scale_in_plan.items.len(), warning(&whole, "PartialInput")), (1, None));
    assert!(warning(&whole, "NoBudgets").is_some() && warning(&whole, "NoNamespaces").is_some());

    let partial = advise(&scenario(&files(3)));
    assert_eq!((partial.spec.scale_in_plan.items.len(), &*partial.status.kept[1].code), (0, "PartialInput"));
    assert_has(
        warning(&partial, "PartialInput").unwrap(),
        &["shop/web", "2 running pods", "kubectl get", "--assume-complete"],
    );

    let mut refused = objects(&files(1)).unwrap();
    refused.gaps.insert(Gap::Refused(Kind::PodDisruptionBudget));
    let removals = |assume_complete: bool| {
        let settings = Settings { assume_complete, ..settings(Default::default()) };
        advise(&lower(&refused, &PriceList::default(), &settings).unwrap()).spec.scale_in_plan.items.len()
    };
    assert_eq!((removals(false), removals(true)), (0, 1));
}

#[test]
fn the_table_ranks_blockers_by_the_money_that_they_hold_up() {
    let prices = prices(r#"[{"instanceType": "m", "region": "north", "hourlyPrice": 0.1}]"#).unwrap();
    let mut files = vec![pool_with(""), budget("selector: {matchLabels: {app: web}}, minAvailable: 2", "")];
    files.extend(["n0", "n1", "n2", "n3"].map(member));
    files.extend([small("a", OWNED, "n1"), small("b", OWNED, "n2"), small("c", "", "n0")]);
    let advice = advise(&try_scenario(&files, &prices, Default::default()).unwrap());
    assert_eq!(advice.spec.scale_in_plan.items[0].reason, "n3 is empty: no pod on it needs another node");
    assert_eq!(advice.status.kept[1].objects, ["n1", "shop/a", "shop/db"]);
    let ranking =
        "  budget shop/db keeps 2 nodes, $146 a month\n  pod shop/c, which has no controller, keeps n0, $73 a month\n";
    assert_has(&table::render(&advice), &["Remove 1 node to save $73 a month", ranking]);
}
