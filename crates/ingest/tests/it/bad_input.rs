//! Each error names the place and the cause.

use crate::support::*;

#[test]
fn a_bad_field_is_named_with_its_line_and_object() {
    let text = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n    - name: app\n      resources:\n        requests:\n          memory: 4GB\n";
    assert_eq!(
        complaint(&[text]),
        "1.yaml:9: Pod default/web: spec.containers[0].resources.requests.memory: \
         `4GB` is not a quantity like 2, 0.5, 500m, 512Mi or 4Gi | "
    );
}

#[test]
fn bad_objects_say_what_is_wrong() {
    let web = pod("web", "", "");
    let cases: [(String, &[&str]); 12] = [
        (pod("web", "", &cpu("-1")), &["Pod shop/web", "requests.cpu", "negative"]),
        (pod("web", "", &cpu("1E")), &["requests", "too large"]),
        (pod("web", "", "priority: 1e10"), &["spec.priority", "is not between"]),
        (pod("web", "", "containers: {name: app}"), &["spec.containers", "expected a list, found an object"]),
        (pod("web", "", "containers: []"), &["no containers"]),
        (pod("web", "creationTimestamp: yesterday", ""), &["creationTimestamp", "not a time"]),
        (
            node("n", "", "taints: [{key: a, effect: noschedule}]"),
            &["spec.taints[0].effect", "did you mean `NoSchedule`?"],
        ),
        (web.repeat(2), &["`kind` is given twice", "---"]),
        ("{\"kind\": \"List\",\n\"items\": [{\"kind\": \"Po".into(), &["1.yaml:2", "truncated"]),
        ("kind: Pod\nspec:\n  a: 1\n b: 2\n".into(), &["1.yaml:4", "not valid YAML"]),
        (String::new(), &["no usable object"]),
        ("kind: ConfigMap\napiVersion: v1\nmetadata: {name: a}".into(), &["no usable object"]),
    ];
    for (text, parts) in cases {
        assert_has(&complaint(&[text]), parts);
    }
}

#[test]
fn common_mistakes_are_told_what_they_are() {
    let cases = [
        (
            "Name:             web\nNamespace:        shop\nLabels:           app=web\n                  a=b\n",
            "kubectl describe",
        ),
        ("NAME    READY   STATUS\nweb-0   0/1     Pending\n", "a table from `kubectl get`"),
        ("kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", "helm template"),
        ("{{- if .Values.enabled }}\nkind: Pod\n{{- end }}\n", "helm template"),
        ("```yaml\nkind: Pod\n```\n", "Markdown"),
        ("// pods\n{\n\"kind\": \"Pod\"}", "`//`"),
        ("// pods\n[\n  {\n    \"kind\": \"Pod\"}]", "`//`"),
        ("kind: Pod\nspec:\n\tpriority: 1\n\tnodeName: n\n", "tab"),
        ("kind:\u{a0}Pod\nspec: {}\n", "no-break space"),
        ("apiVersion: v1\nkind: node", "did you mean `Node`?"),
        ("apiVersion: apps/v1\nkind: Deploymnet", "did you mean `Deployment`?"),
        ("apiVersion: v1\nkind: Deployment", "apiVersion: apps/v1"),
        ("apiVersion: v1\nkind: Ｎｏｄｅ", "unknown kind"),
    ];
    for (text, name) in cases {
        assert_has(&complaint(&[text]), &["1.yaml", name]);
    }
    // Braces in a string are no template.
    assert_eq!(scenario(&[pod("web", "annotations: {a: '{{ b }}'}", "")]).input.cluster.pods.len(), 1);
}

#[test]
fn conflicting_duplicates_name_both_files() {
    for metadata in ["", "uid: u"] {
        let copies = ["1", "2"].map(|amount| pod("web", metadata, &cpu(amount)));
        assert_has(&complaint(&copies), &["1.yaml:1", "2.yaml:1", "Pod shop/web"]);
    }
}

#[test]
fn of_two_observations_with_one_uid_the_newer_holds() {
    let seen = |metadata: &str, spec: &str, amount: &str| pod("web", metadata, &format!("{spec}{}", cpu(amount)));
    let since = |time: &str| format!("status: {{conditions: [{{type: Ready, lastTransitionTime: '{time}'}}]}}");
    let pairs = [
        [seen("uid: u, resourceVersion: '99'", "", "1"), seen("uid: u, resourceVersion: '100'", "", "2")],
        [seen("uid: u, generation: 1, resourceVersion: '7'", "", "1"), seen("uid: u, generation: 2", "", "2")],
        [seen("uid: u", "", "1"), seen("uid: u", "nodeName: n, ", "2")],
        [
            seen("uid: u", "", "1") + &since("2026-06-01T13:00:00+02:00"),
            seen("uid: u", "", "2") + &since("2026-06-01T12:00:00Z"),
        ],
    ];
    for [older, newer] in &pairs {
        for files in [[older, newer, older], [newer, older, newer]] {
            assert_eq!(find(&scenario(&files), "web").requests.get("cpu"), 2000, "{newer}");
        }
    }
    let [older, newer] = &pairs[0];
    assert_has(&complaint(&[older, &newer.replace("uid: u", "uid: v")]), &["1.yaml:1", "2.yaml:1", "uids differ"]);
    let manifest = seen("", "", "3");
    assert_eq!(find(&scenario(&[older, &manifest, newer]), "web").requests.get("cpu"), 3000);
}

#[test]
fn bad_constraints_say_what_is_wrong() {
    let with_template = |fields: &str| constraint(&format!("nodeTemplates: [{{instanceType: m, {fields}}}]"));
    let sound = constraint(ONE_TEMPLATE);
    let cases: [(String, &[&str]); 10] = [
        (
            constraint(&format!("maxnodes: 3, {ONE_TEMPLATE}")),
            &["1.yaml:6", "spec.nodePools[0]", "did you mean `maxNodes`?"],
        ),
        (constraint("nodeTemplates: []"), &["pool general", "no nodeTemplates"]),
        (constraint(&format!("minNodes: 2000000000, {ONE_TEMPLATE}")), &["minNodes", "limit"]),
        (constraint(&format!("labels: {{team: a b}}, {ONE_TEMPLATE}")), &["pool general", "`team: a b`"]),
        (with_template("capacityType: Spot"), &["did you mean `spot`?"]),
        (with_template(""), &["template m", "no capacity"]),
        (
            with_template("capacity: {cpu: 1}, kubeReservedCapacity: {cpu: 600m}, systemReservedCapacity: {cpu: 600m}"),
            &["template m", "1200m of cpu"],
        ),
        (sound.replace("ScalingConstraint", "ScalingConstraints"), &["did you mean `ScalingConstraint`?"]),
        (sound.replace("plimsoll.dev/", ""), &["apiVersion: plimsoll.dev/v1alpha1"]),
        (format!("{sound}---\n{}", sound.replace("shop", "other")), &["only one constraint"]),
    ];
    for (text, parts) in cases {
        assert_has(&complaint(&[text]), parts);
    }
}

#[test]
fn bad_prices_say_what_is_wrong() {
    let row = |price: &str| format!(r#"{{"instanceType": "m", "region": "r", {price}}}"#);
    let cases = [
        (format!("[{}]", row(r#""os": "Linux""#)), "`hourlyPrice` is required"),
        (format!("[{}]", row(r#""hourlyPrice": -1"#)), "-1"),
        (format!("[{}, {}]", row(r#""hourlyPrice": 1"#), row(r#""hourlyPrice": 2"#)), "both 1 and 2"),
    ];
    for (text, part) in cases {
        assert_has(&prices(&text).unwrap_err().to_string(), &["prices.json", part]);
    }
}
