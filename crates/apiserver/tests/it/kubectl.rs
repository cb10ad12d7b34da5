use serde_json::{Value, json};

use crate::support::{PODS, Sandbox, binaries, names};

fn words(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().take(4).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn kubectl_gets_describes_and_drains() {
    let Some(sandbox) = binaries().map(|_| Sandbox::start()) else { return };
    let kubectl = |words| sandbox.kubectl(words, "").unwrap();
    let table = kubectl("get po -A -l app!=db");
    assert_eq!(words(&table), ["NAMESPACE NAME STATUS NODE", "shop web Pending <none>"]);
    assert!(kubectl("describe node left").contains("200m (10%)"));
    kubectl("drain left --force --pod-selector app=none");
    assert_eq!(words(&kubectl("get no -l rack=1 --no-headers")), ["left Ready,SchedulingDisabled <none> a"]);

    let budget = r#"patch -n shop pdb db --subresource status -p {"status":{"disruptionsAllowed":2}}"#;
    kubectl(budget);
    assert!(kubectl("drain left --force").contains("pod/db-1 evicted"));
    assert_eq!(names(&sandbox.client.get(PODS).unwrap()), ["web"]);
}

#[test]
fn kubectl_creates_applies_and_deletes() {
    let Some(sandbox) = binaries().map(|_| Sandbox::start()) else { return };
    let spec = || sandbox.client.get("/apis/apps/v1/namespaces/default/deployments/api").unwrap()["spec"].take();
    // This one is sent as protobuf.
    sandbox.kubectl("create deployment api --image one --replicas 0 --port 80", "").unwrap();
    let container = json!({"name": "one", "image": "one", "ports": [{"containerPort": 80}], "resources": {}});
    assert_eq!((&spec()["replicas"], &spec()["template"]["spec"]["containers"]), (&json!(0), &json!([container])));

    let manifest = |containers: &str| {
        let head = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: api}";
        format!("---\n{head}, spec: {{template: {{spec: {{containers: [{containers}]}}}}}}}}")
    };
    sandbox.kubectl("apply -f -", &manifest("{name: two}, {name: three}")).unwrap();
    sandbox.kubectl("apply -f -", &manifest("{name: two, image: new}")).unwrap();
    sandbox.kubectl("apply --server-side -f -", &manifest("{name: four}")).unwrap();
    let expected = json!([{"name": "two", "image": "new"}, container, {"name": "four"}]);
    assert_eq!(spec()["template"]["spec"]["containers"], expected);
    let complaint = sandbox.kubectl("apply -f -", &manifest("{name: two, imag: new}")).unwrap_err();
    assert!(complaint.contains("containers[0].imag: unknown field"), "{complaint}");

    sandbox.kubectl(r#"patch deploy api --type json -p [{"op":"add","path":"/spec/replicas","value":3}]"#, "").unwrap();
    assert_eq!(spec()["replicas"], 3);
    sandbox.kubectl("delete deploy api", "").unwrap();
    assert!(sandbox.kubectl("get deploy api", "").unwrap_err().contains("NotFound"));
}

#[test]
fn a_watch_tells_what_enters_and_leaves_its_selection() {
    let Some(sandbox) = binaries().map(|_| Sandbox::start()) else { return };
    let version = sandbox.client.get(PODS).unwrap()["metadata"]["resourceVersion"].take();
    for (name, labels) in [("web", json!({"app": "db"})), ("db-0", json!({"x": "y"})), ("db-1", json!({"app": null}))] {
        sandbox
            .client
            .call("PATCH", &format!("{PODS}/{name}"), Some(&json!({"metadata": {"labels": labels}})))
            .unwrap();
    }
    sandbox.client.call("DELETE", &format!("{PODS}/web"), None).unwrap();
    let watch = |query: &str| {
        let path = format!("{PODS}?watch=true&timeoutSeconds=1&labelSelector=app%3Ddb&{query}");
        let event = |line: &str| {
            let event: Value = serde_json::from_str(line).unwrap();
            format!(
                "{} {}",
                event["type"].as_str().unwrap(),
                event["object"]["metadata"]["name"].as_str().unwrap_or("-")
            )
        };
        sandbox.kubectl(&format!("get --raw {path}"), "").unwrap().lines().map(event).collect::<Vec<_>>()
    };
    let since = format!("resourceVersion={}&allowWatchBookmarks=true", version.as_str().unwrap());
    assert_eq!(watch(&since), ["ADDED web", "MODIFIED db-0", "DELETED db-1", "DELETED web", "BOOKMARK -"]);
    assert_eq!(watch("sendInitialEvents=true"), ["ADDED db-0", "BOOKMARK -"]);
}
