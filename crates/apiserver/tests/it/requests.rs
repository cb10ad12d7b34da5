use serde_json::{Value, json};

use crate::support::{PODS, Sandbox, client, code, names};

fn pod(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": name}, "spec": spec})
}

#[test]
fn nothing_is_served_without_the_token_or_off_loopback() {
    let sandbox = Sandbox::start();
    assert!(sandbox.server.url().starts_with("https://127.0.0.1:"));
    for (token, path) in [("wrong", PODS), ("", "/version"), ("wrong", "/views")] {
        assert_eq!(code(client(&sandbox.server, Some(token)).get(path)), 401);
    }
}

#[test]
fn a_write_from_a_stale_copy_conflicts() {
    let (sandbox, path) = (Sandbox::start(), format!("{PODS}/web"));
    let mut copy = sandbox.client.get(&path).unwrap();
    assert_eq!(sandbox.client.call("PUT", &path, Some(&copy)).unwrap(), copy, "no change, so no new version");
    copy["metadata"]["labels"]["tier"] = "front".into();
    sandbox.client.call("PUT", &path, Some(&copy)).unwrap();
    assert_eq!(sandbox.refusal("PUT", &path, Some(&copy)), 409);
    let stale = json!({"preconditions": {"resourceVersion": copy["metadata"]["resourceVersion"]}});
    assert_eq!(sandbox.refusal("DELETE", &path, Some(&stale)), 409);
    assert_eq!(sandbox.refusal("POST", PODS, Some(&copy)), 409);
}

#[test]
fn status_and_spec_are_written_apart() {
    let sandbox = Sandbox::start();
    let (web, both) = (pod("web", json!({})), json!({"spec": {"priority": 7}, "status": {"phase": "Failed"}}));
    let after = sandbox.client.patch(&web, both).unwrap();
    assert_eq!((&after["status"]["phase"], &after["metadata"]["generation"]), (&json!("Pending"), &json!(2)));
    let both = json!({"spec": {"priority": 8}, "status": {"phase": "Failed"}});
    let after = sandbox.client.call("PATCH", &format!("{PODS}/web/status"), Some(&both)).unwrap();
    assert_eq!((&after["status"]["phase"], &after["spec"]["priority"]), (&json!("Failed"), &json!(7)));
}

#[test]
fn all_pages_of_a_list_are_of_one_moment() {
    let sandbox = Sandbox::start();
    let first = sandbox.client.get(&format!("{PODS}?limit=2")).unwrap();
    sandbox.client.delete(&pod("web", json!({}))).unwrap();
    let token = first["metadata"]["continue"].as_str().unwrap();
    let second = sandbox.client.get(&format!("{PODS}?limit=2&continue={token}")).unwrap();
    assert_eq!((names(&first), names(&second)), (vec!["db-0", "db-1"], vec!["web"]));
    assert_eq!(second["metadata"], json!({"resourceVersion": first["metadata"]["resourceVersion"]}));
}

#[test]
fn a_version_that_is_too_old_is_gone() {
    let sandbox = Sandbox::start();
    assert_eq!(sandbox.refusal("GET", &format!("{PODS}?resourceVersion=1&resourceVersionMatch=Exact"), None), 410);
    let event = sandbox.client.get(&format!("{PODS}?watch=true&resourceVersion=1")).unwrap();
    assert_eq!((&event["type"], &event["object"]["code"]), (&json!("ERROR"), &json!(410)));
}

#[test]
fn a_pod_is_bound_once_and_evicted_within_its_budget() {
    let sandbox = Sandbox::start();
    let binding = json!({"target": {"name": "right"}});
    sandbox.client.call("POST", &format!("{PODS}/web/binding"), Some(&binding)).unwrap();
    assert_eq!(sandbox.refusal("POST", &format!("{PODS}/web/binding"), Some(&binding)), 409);
    assert_eq!(names(&sandbox.client.get("/api/v1/pods?fieldSelector=spec.nodeName%3Dright").unwrap()), ["web"]);

    sandbox.client.call("POST", &format!("{PODS}/db-0/eviction?dryRun=All"), None).unwrap();
    sandbox.client.call("POST", &format!("{PODS}/db-0/eviction"), None).unwrap();
    assert_eq!(sandbox.refusal("POST", &format!("{PODS}/db-1/eviction"), None), 429);
    sandbox.client.call("POST", &format!("{PODS}/web/eviction"), None).unwrap();
    assert_eq!(names(&sandbox.client.get(PODS).unwrap()), ["db-1"]);
}

#[test]
fn finalizers_hold_an_object_and_a_namespace_takes_its_own_along() {
    let (sandbox, web) = (Sandbox::start(), pod("web", json!({})));
    sandbox.client.patch(&web, json!({"metadata": {"finalizers": ["example.com/hold"]}})).unwrap();
    assert!(sandbox.client.delete(&web).unwrap()["metadata"]["deletionTimestamp"].is_string());
    sandbox.client.patch(&web, json!({"metadata": {"finalizers": null}})).unwrap();
    assert_eq!(names(&sandbox.client.get(PODS).unwrap()), ["db-0", "db-1"]);
    sandbox.client.call("DELETE", "/api/v1/namespaces/shop", None).unwrap();
    assert!(names(&sandbox.client.get("/api/v1/pods").unwrap()).is_empty());
}

#[test]
fn a_new_pod_is_admitted() {
    let sandbox = Sandbox::start();
    let limits = json!([{"type": "Container", "default": {"memory": "1Gi"}}]);
    for object in [
        json!({"kind": "LimitRange", "metadata": {"namespace": "shop", "name": "all"}, "spec": {"limits": limits}}),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}),
    ] {
        sandbox.client.create(&object).unwrap();
    }
    let spec = json!({"priorityClassName": "high", "containers": [{"resources": {"limits": {"cpu": 2}}}]});
    let spec = sandbox.client.create(&pod("new", spec)).unwrap()["spec"].take();
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": "2", "memory": "1Gi"}));
    assert_eq!((&spec["priority"], &spec["schedulerName"]), (&json!(9), &json!("default-scheduler")));
    assert_eq!(code(sandbox.client.create(&pod("other", json!({"priorityClassName": "none"})))), 403);
}

#[test]
fn bad_requests_are_refused_and_change_nothing() {
    let sandbox = Sandbox::start();
    let before = sandbox.client.get(PODS).unwrap();
    let deep = (0..100).fold(json!(1), |inner, _| json!({"a": inner}));
    for (method, path, body, expected) in [
        ("POST", PODS, json!([]), 400),
        ("POST", PODS, json!({"metadata": "web"}), 400),
        ("POST", PODS, json!({"kind": "Node", "metadata": {"name": "a"}}), 400),
        ("POST", PODS, json!({"metadata": {"name": "a", "namespace": "other"}}), 400),
        ("POST", PODS, json!({"metadata": {"name": "a/b"}}), 422),
        ("POST", PODS, json!({}), 422),
        ("POST", PODS, pod("a", json!({"containers": 3})), 400),
        ("POST", PODS, pod("a", deep), 400),
        ("POST", "/api/v1/namespaces/nowhere/pods", json!({"metadata": {"name": "a"}}), 404),
        ("PATCH", &format!("{PODS}/web"), json!({"spec": {"nodeName": "left"}}), 422),
        ("PATCH", &format!("{PODS}/web"), json!(null), 400),
        ("POST", &format!("{PODS}/web/binding"), json!(7), 422),
        ("PUT", PODS, json!({}), 405),
        ("GET", "/api/v1/pods?limit=many", json!({}), 400),
        ("GET", "/api/v1/pods?continue=x", json!({}), 400),
        ("GET", "/api/v1/secrets", json!({}), 404),
        ("POST", "/views/Not%20plain", json!({}), 400),
        ("DELETE", "/views/base", json!({}), 403),
    ] {
        assert_eq!(sandbox.refusal(method, path, Some(&body).filter(|_| method != "GET")), expected, "{method} {body}");
    }
    assert_eq!(sandbox.client.get(PODS).unwrap(), before);
}

#[test]
fn a_view_keeps_its_changes_and_sees_none_of_its_base() {
    let sandbox = Sandbox::start();
    let call = |method, path: &str| sandbox.client.call(method, path, None).unwrap();
    assert_eq!(call("POST", "/views/one")["current-context"], "one");
    call("DELETE", &format!("/views/one{PODS}/web"));
    call("DELETE", &format!("{PODS}?labelSelector=app%3Ddb"));
    call("POST", "/views/two?from=one");
    assert_eq!(names(&call("GET", PODS)), ["web"]);
    call("DELETE", "/views/one");
    assert_eq!(names(&call("GET", &format!("/views/two{PODS}"))), ["db-0", "db-1"]);
    assert_eq!(call("GET", "/views"), json!({"views": ["base", "two"]}));
    assert_eq!(sandbox.refusal("POST", "/views/two", None), 409);
}
