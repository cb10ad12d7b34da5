//! Whatever is killed, and whenever: nothing is bought twice, leaked or left tainted.

use serde_json::{Value, json};

use super::stage::{
    LEASE, Operator, Stage, budget, constraint, has_taint, is_marked, name, pod_spec, set_mode, workload,
};

const FLAGS: &str = "--provider virtual --virtual-boot-time 3s --lease-duration 5s";

/// Four pods fill a node.
struct Shop {
    stage: Stage,
    constraint: Value,
    web: Value,
}

#[test]
fn it_survives_kills_a_restart_of_the_api_server_and_a_takeover() {
    let Some(mut stage) = Stage::new(&["provider=virtual"]) else { return };
    stage.start_scheduler_and_controllers();
    let (constraint, web) =
        (stage.create(constraint(json!({}))), stage.create(workload("Deployment", "web", pod_spec("2"))));
    let mut shop = Shop { stage, constraint, web };

    let operator = shop.stage.operator(FLAGS);
    let operator = shop.killed_during_a_scale_out(operator);
    shop.api_server_restarts_during_a_scale_out();
    let operator = shop.frozen_and_replaced(operator);
    let operator = shop.killed_during_a_drain(operator);

    shop.stage.scale(&shop.web, 0);
    set_mode(&shop.stage, &shop.constraint, "Consolidate");
    shop.stage.until_true("the nodes to go", || shop.stage.nodes().is_empty());
    shop.stage
        .until_true("the machines to go", || operator.metric("cluster_autoscaler_node_group_target_count", "") == 0.0);
    assert_eq!(shop.stage.bought(), 8);
}

impl Shop {
    fn order(&self, replicas: u64) {
        let before = self.stage.bought();
        self.stage.scale(&self.web, replicas);
        self.stage.until_true("an order", || self.stage.bought() > before);
    }

    fn assert_settles(&self, replicas: u64) {
        self.stage.until_ready(&self.web, replicas);
        assert_eq!((self.stage.bought(), self.stage.nodes().len() as u64), (replicas / 4, replicas / 4));
    }

    fn killed_during_a_scale_out(&self, mut operator: Operator) -> Operator {
        self.order(16);
        operator.process.kill();
        let successor = self.stage.operator(FLAGS);
        self.assert_settles(16);
        successor
    }

    fn api_server_restarts_during_a_scale_out(&mut self) {
        self.order(24);
        self.stage.plane.restart_api_server().unwrap();
        self.assert_settles(24);
    }

    /// A frozen process is the hardest case for a lease: it wakes up believing that it leads.
    fn frozen_and_replaced(&self, mut first: Operator) -> Operator {
        let stage = &self.stage;
        stage.until_true("the first to lead", || first.leads());
        let second = stage.operator(FLAGS);
        stage.until_true("the second to be ready", || second.get("/readyz").0 == 200);
        let holder = stage.get(LEASE)["spec"]["holderIdentity"].clone();

        first.process.signal("STOP").unwrap();
        let (losses, orders) = (count(&first, "standing by"), count(&first, "resizing"));
        stage.scale(&self.web, 32);
        stage.until_true("the takeover", || second.leads());
        assert_ne!(stage.get(LEASE)["spec"]["holderIdentity"], holder);
        first.process.signal("CONT").unwrap();
        stage.until_true("the first to stand by", || count(&first, "standing by") > losses);
        self.assert_settles(32);
        assert_eq!(count(&first, "resizing"), orders);
        second
    }

    fn killed_during_a_drain(&self, mut operator: Operator) -> Operator {
        let stage = &self.stage;
        assert_eq!(stage.thin_out(&self.web, 2), 16);
        // Only one pod may go, and its successor never gets a node, so the drain cannot end.
        let budget = stage.create(budget("web", json!({"maxUnavailable": 1})));
        gate_new_pods(stage);
        let theirs = json!({"spec": {"taints": [{"key": "theirs", "effect": "PreferNoSchedule"}]}});
        stage.nodes().iter().for_each(|node| drop(stage.client().patch(node, theirs.clone()).unwrap()));
        set_mode(stage, &self.constraint, "Consolidate");
        stage.until_true("an eviction", || !stage.writes("pods/eviction").is_empty());
        operator.process.kill();
        let nodes = stage.nodes();
        assert!(
            nodes.iter().any(|node| node["spec"]["unschedulable"] == true && has_taint(node, "plimsoll.dev/draining"))
        );
        assert_eq!(stage.pods("web").iter().filter(|pod| pod["status"]["phase"] == "Running").count(), 15);

        set_mode(stage, &self.constraint, "Never");
        let by_hand = nodes.iter().find(|node| !is_marked(node)).unwrap();
        stage.client().patch(by_hand, json!({"spec": {"unschedulable": true}})).unwrap();
        let successor = stage.operator(FLAGS);
        stage.until_true("our taints to go", || {
            stage.nodes().iter().all(|node| !is_marked(node) || name(node) == name(by_hand))
        });
        let after = stage.nodes();
        assert!(after.len() == nodes.len() && after.iter().all(|node| has_taint(node, "theirs")));
        assert_eq!(after.iter().filter(|node| is_marked(node)).map(name).collect::<Vec<_>>(), [name(by_hand)]);

        stage.client().patch(by_hand, json!({"spec": {"unschedulable": null}})).unwrap();
        stage.client().delete(&budget).unwrap();
        successor
    }
}

fn count(operator: &Operator, text: &str) -> usize {
    operator.process.log().unwrap().matches(text).count()
}

/// From now on the ReplicaSet's new pods have a scheduling gate.
fn gate_new_pods(stage: &Stage) {
    let deployment = stage.get("/apis/apps/v1/namespaces/default/deployments/web");
    stage.client().patch(&deployment, json!({"spec": {"paused": true}})).unwrap();
    let set = stage.client().list("/apis/apps/v1/namespaces/default/replicasets").unwrap().remove(0);
    stage
        .client()
        .patch(&set, json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": "example.com/held"}]}}}}))
        .unwrap();
}
