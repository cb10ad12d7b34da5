//! Dumps of part of a cluster, in which busy nodes look empty.

use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::lower::lower;

use crate::support::*;

fn real(name: &str) -> String {
    node(name, "", "").replacen("metadata: {", "metadata: {uid: u, ", 1)
}

fn running(namespace: &str, owner: &str, node: &str) -> String {
    let metadata =
        format!("uid: u, labels: {{app: web}}, ownerReferences: [{{kind: {owner}, name: x, controller: true}}]");
    pod(&format!("{}-{node}", owner.to_lowercase()), &metadata, &format!("nodeName: {node}")).replace("shop", namespace)
}

fn namespace(name: &str) -> String {
    format!("{{kind: Namespace, metadata: {{name: {name}, uid: u}}}}")
}

fn daemon(node: &str) -> String {
    running("kube-system", "DaemonSet", node)
}

/// Why removals are withheld from two real nodes and these objects, if they are. A snapshot must agree.
fn sign(others: &[String]) -> Option<String> {
    let files = [&[real("n0"), real("n1")], others].concat();
    let snapshot = capture(&objects(&files).unwrap(), false);
    let withheld = scenario(&files).caveats.withheld;
    assert_eq!(scenario(&[snapshot]).caveats.withheld, withheld);
    withheld.map(|notice| notice.message)
}

fn whole() -> Vec<String> {
    vec![daemon("n0"), daemon("n1"), running("shop", "ReplicaSet", "n0")]
}

#[test]
fn real_nodes_without_the_pods_that_they_must_have_are_partial() {
    let budget = "{kind: PodDisruptionBudget, metadata: {name: web, namespace: shop, uid: u}, \
                  spec: {selector: {}}, status: {disruptionsAllowed: 1, currentHealthy: 6}}";
    let agent = "{kind: DaemonSet, metadata: {name: agent}, spec: {template: {spec: {containers: [{}]}}}}";
    for (others, clause) in [
        (vec![], "no running pod"),
        (vec![agent.into()], "no running pod"),
        (vec![running("default", "ReplicaSet", "n0")], "in the namespace default"),
        (vec![daemon("n0"), daemon("n1"), namespace("shop")], "in the namespace kube-system"),
        (vec![running("a", "ReplicaSet", "n0"), running("b", "ReplicaSet", "n1")], "no pod of kube-system"),
        (vec![daemon("n0"), running("shop", "ReplicaSet", "n0")], "no pod on n1"),
        ([whole(), vec![budget.into()]].concat(), "budget shop/web"),
    ] {
        assert_has(&sign(&others).expect(clause), &[clause]);
    }
}

#[test]
fn whole_clusters_and_sketches_are_not() {
    assert_eq!(sign(&whole()), None);
    assert_eq!(sign(&[daemon("n0"), daemon("n1"), namespace("default"), namespace("kube-system")]), None);
    let has_just_joined = real("n2").replace("uid: u", "uid: u, creationTimestamp: 2026-06-01T11:59:00Z")
        + "  conditions: [{type: Ready, status: 'True'}]\n";
    assert_eq!(sign(&[whole(), vec![has_just_joined]].concat()), None);
    assert!(!scenario(&[node("n0", "", ""), node("n1", "", "")]).input.cluster.partial);
}

#[test]
fn what_plimsoll_listed_itself_is_whole() {
    let (mut listed, settings) = (objects(&[real("n0")]).unwrap(), settings(WhatIf::default()));
    listed.is_listed = true;
    assert!(!lower(&listed, &PriceList::default(), &settings).unwrap().input.cluster.partial);
    let snapshot = capture(&listed, true);
    assert!(!scenario(&[snapshot]).input.cluster.partial);
}

#[test]
fn a_list_without_its_closing_kind_was_cut_short() {
    let list = "apiVersion: v1\nitems:\n- {kind: Namespace, metadata: {name: shop}}\n";
    assert_has(&sign(&[whole(), vec![list.into()]].concat()).unwrap(), &["cut short"]);
    assert_eq!(sign(&[whole(), vec![format!("{list}kind: List\n")]].concat()), None);
}
