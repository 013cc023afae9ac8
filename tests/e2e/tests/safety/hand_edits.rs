//! Hand edits that a plain apply cannot undo are undone, and take nothing else with them.

use crate::fixtures::*;
use windlass_e2e::stage::*;

fn set(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// Makes the edits in one JSON patch that also adds an annotation. Only the annotation may stay.
#[track_caller]
fn edit_is_undone(stage: &Stage, kind: &str, name: &str, edits: &[Value]) {
    let before = stage.get(kind, name);
    let patch = [edits, &[set("/metadata/annotations/theirs", json!("kept"))]].concat();
    assert_ne!(stage.patch(kind, name, &json!(patch))["spec"], before["spec"]);
    let after = stage.wait_for(kind, name, |child| child["spec"] == before["spec"]);
    assert_eq!(uid_of(&after), uid_of(&before));
    assert_eq!(after["metadata"]["annotations"]["theirs"], "kept");
    wait_until_written(stage, "a");
}

#[test]
fn a_strategy_and_an_image_changed_in_one_edit_are_both_put_back() {
    let mut stage = Stage::start("strategy", &managing(&["Deployment", "StatefulSet"]));
    let deployment = with_spec(workload("Deployment", "w", "a", 1), json!({"strategy": {"type": "Recreate"}}));
    let stateful = with_spec(workload("StatefulSet", "w", "a", 1), json!({"updateStrategy": {"type": "OnDelete"}}));
    converge(&stage, json!([deployment, stateful]));

    let image = set(&format!("{CONTAINER}/image"), json!("by-hand"));
    edit_is_undone(&stage, "Deployment", "w", &[set("/spec/strategy/type", json!("RollingUpdate")), image.clone()]);
    let partitioned = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 2}});
    edit_is_undone(&stage, "StatefulSet", "w", &[set("/spec/updateStrategy", partitioned), image]);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_probe_a_volume_source_and_a_variable_switched_by_hand_are_switched_back() {
    let mut stage = Stage::start("switched", &managing(&["Deployment"]));
    let container = json!({"readinessProbe": {"httpGet": {"port": 80}}, "env": [{"name": "MODE", "value": "ours"}]});
    let volumes = json!({"template": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}});
    converge(&stage, json!([with_spec(with_container(workload("Deployment", "d", "a", 1), container), volumes)]));

    let replace = |path: &str, value| json!({"op": "replace", "path": path, "value": value});
    let from_field = json!({"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let edits = [
        replace(&format!("{CONTAINER}/readinessProbe"), json!({"exec": {"command": ["true"]}})),
        replace("/spec/template/spec/volumes/0", json!({"name": "data", "configMap": {"name": "theirs"}})),
        replace(&format!("{CONTAINER}/env/0"), from_field),
    ];
    edit_is_undone(&stage, "Deployment", "d", &edits[..1]);
    edit_is_undone(&stage, "Deployment", "d", &edits[1..2]);
    edit_is_undone(&stage, "Deployment", "d", &edits);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_service_exposed_by_hand_is_hidden_again() {
    let mut stage = Stage::start("exposed", &managing(&["Service"]));
    converge(&stage, json!([with_spec(service("s", 80), json!({"type": "ClusterIP"}))]));
    let edits = [
        set("/spec/type", json!("LoadBalancer")),
        set("/spec/externalTrafficPolicy", json!("Local")),
        set("/spec/loadBalancerSourceRanges", json!(["192.0.2.0/24"])),
    ];
    edit_is_undone(&stage, "Service", "s", &edits);
    stage.assert_no_writes_after_restart();
}

#[test]
fn undoing_set_env_keeps_the_autoscalers_replicas_and_the_restart_stamp() {
    let mut stage = Stage::start("set-env", &managing(&["Deployment"]));
    let children = |image| {
        let env = json!({"env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]});
        let deployment = |name| with_container(workload("Deployment", name, image, 1), env.clone());
        let mut unset = deployment("unset");
        unset["spec"].as_object_mut().unwrap().remove("replicas");
        json!([unset, {"object": deployment("yielded"), "yielded": ["/spec/replicas"]}])
    };
    converge(&stage, children("one"));
    stage.patch("Deployment", "unset", &json!({"spec": {"replicas": 4}}));
    stage.patch("Deployment", "yielded/scale", &json!({"spec": {"replicas": 4}}));
    stage.kubectl(&["rollout", "restart", "deployment"]);
    stage.host.wait_until_at_rest();
    let before = stage.list("Deployment");
    let theirs = |deployment: &Value| {
        json!([deployment["spec"]["replicas"], deployment["spec"]["template"]["metadata"]["annotations"]])
    };

    let watch = stage.watch("Deployment");
    stage.kubectl(&["set", "env", "deployment", "--all", "POD=by-hand"]);
    for before in &before {
        let env = format!("{CONTAINER}/env");
        let after = stage.wait_for("Deployment", name_of(before), |now| now.pointer(&env) == before.pointer(&env));
        assert_eq!(after["spec"], before["spec"]);
    }

    // Had the repair claimed their fields, this apply would drop them.
    converge(&stage, children("two"));
    for event in watch.until(|event| image_of(&event["object"]) == "two") {
        let before = before.iter().find(|before| name_of(before) == name_of(&event["object"])).unwrap();
        assert_eq!(theirs(&event["object"]), theirs(before));
    }
    assert!(stage.list("Deployment").iter().map(theirs).eq(before.iter().map(theirs)));
    stage.assert_no_writes_after_restart();
}

#[test]
fn additions_that_change_what_a_desired_value_means_are_undone() {
    let spec = puppet(
        json!({"children": [kind("Deployment"), {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}]}),
    );
    let mut stage = Stage::start("additions", &spec);
    let mut deployment = workload("Deployment", "d", "a", 1);
    deployment["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": ""}]);
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "spec": {"podSelector": {}}});
    converge(&stage, json!([deployment, object("NetworkPolicy", "n", policy)]));

    let source = json!({"configMapKeyRef": {"name": "other", "key": "A"}});
    edit_is_undone(&stage, "Deployment", "d", &[set(&format!("{CONTAINER}/env/0/valueFrom"), source)]);
    edit_is_undone(&stage, "NetworkPolicy", "n", &[set("/spec/podSelector/matchLabels", json!({"app": "a"}))]);
    stage.assert_no_writes_after_restart();
}

#[test]
fn an_edit_that_cannot_be_undone_is_blamed_on_its_editor() {
    let stage = Stage::start("irreversible", &managing(&["ConfigMap"]));
    converge(&stage, json!([config_map("c", "ours")]));
    stage.patch("ConfigMap", "c", &json!({"immutable": true, "data": {"key": "theirs"}}));
    assert_reported(&stage, "ChildInvalid", &["test-patch", "cannot be undone"]);
}

#[test]
fn a_field_can_still_be_dropped_after_managed_fields_were_cleared() {
    let stage = Stage::start("cleared", &managing(&["ConfigMap"]));
    converge(&stage, json!([merged(config_map("c", "1"), json!({"data": {"dropped": "1"}}))]));
    stage.patch("ConfigMap", "c", &json!({"metadata": {"managedFields": [{}]}, "data": {"theirs": "1"}}));
    stage.wait_for("ConfigMap", "c", |child| child["metadata"]["managedFields"].to_string().contains("f:dropped"));
    converge(&stage, json!([config_map("c", "1")]));
    assert_eq!(stage.get("ConfigMap", "c")["data"], json!({"key": "1", "theirs": "1"}));
}

#[test]
fn a_child_that_is_deleted_before_its_create_is_answered_is_made_again() {
    let (stage, proxy) = Stage::proxied("short-lived", &managing(&["ConfigMap"]));
    let slow = proxy.inject(Fault::HoldResponse, |request| request.is_write() && request.name == "short-lived");
    stage.show("a", json!({"children": [config_map("short-lived", "1")]}));
    let first = stage.wait_for("ConfigMap", "short-lived", |_| true);
    stage.delete("ConfigMap", "short-lived");
    // One watch brings both, so the host has heard of the delete once it has repaired this.
    stage.show("b", json!({"children": [config_map("later", "1")]}));
    stage.wait_for("ConfigMap", "later", |_| true);
    stage.patch("ConfigMap", "later", &json!({"data": {"key": "2"}}));
    stage.wait_for("ConfigMap", "later", |child| child["data"]["key"] == "1");

    drop(slow);
    eventually("the child to be made again", || {
        stage.find("ConfigMap", "short-lived").is_some_and(|child| uid_of(&child) != uid_of(&first))
    });
}
