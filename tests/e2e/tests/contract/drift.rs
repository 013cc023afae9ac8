//! Telling a child that drifted from one that the server or another writer only added to.

use crate::decorators::target;
use windlass_e2e::stage::*;

#[test]
fn a_recreate_pod_survives_the_servers_normalising_and_defaulting() {
    let mut stage = Stage::start("normalised", &managing(&["Pod"]));
    let container = json!({
        "name": "main", "image": "a", "workingDir": "", "command": {"$null": true}, "args": [], "stdin": false,
        "resources": {"requests": {"cpu": "1000m", "memory": "1024Mi"}, "limits": {"cpu": 2}},
        "ports": [{"containerPort": 80}], "env": [{"name": "EMPTY", "value": ""}], "securityContext": {},
    });
    let spec = json!({"containers": [container], "nodeSelector": {}, "hostname": "", "dnsPolicy": "ClusterFirst"});
    stage.settle(
        "a",
        json!({"children": [{"object": object("Pod", "p", json!({"spec": spec})), "update": "recreate"}]}),
    );
    let first = stage.get("Pod", "p");
    assert_eq!(first["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "1", "memory": "1Gi"}));
    assert_eq!(stage.take_writes(), ["patch pods p"]);

    stage.assert_no_writes_after_restart();
    assert_eq!(uid_of(&stage.get("Pod", "p")), uid_of(&first));
}

#[test]
fn a_recreate_pod_survives_added_tolerations_and_labels() {
    let mut stage = Stage::start("added", &managing(&["Pod"]));
    let tolerant = merged(pod("p", "a"), json!({"spec": {"tolerations": [{"key": "ours", "operator": "Exists"}]}}));
    stage.settle("a", json!({"children": [{"object": labelled(json!({"a": "1"}), tolerant), "update": "recreate"}]}));
    let first = stage.get("Pod", "p");
    assert!(first["spec"]["tolerations"].as_array().unwrap().len() > 1, "admission adds some");
    stage.take_writes();

    let additions = json!([
        {"op": "add", "path": "/spec/tolerations/-", "value": {"key": "theirs", "operator": "Exists"}},
        {"op": "add", "path": "/metadata/labels/theirs", "value": "1"},
    ]);
    stage.patch("Pod", "p", &additions);
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes(), NOTHING);
    stage.assert_no_writes_after_restart();
    assert_eq!(uid_of(&stage.get("Pod", "p")), uid_of(&first));
}

#[test]
fn observed_children_can_be_returned_as_they_came() {
    let kinds = ["Deployment", "Service", "Secret", "Pod"];
    let mut stage = Stage::start("echo", &managing(&kinds));
    let secret = object("Secret", "c", json!({"stringData": {"key": "value"}}));
    let first = [workload("Deployment", "c", "a", 1), service("c", 80), secret, pod("c", "a")];
    let mut script = json!({"children": []});
    for (name, first) in kinds.iter().zip(first) {
        let update = if *name == "Pod" { "recreate" } else { "apply" };
        let echoed = json!({"object": {"$get": format!("/reads/{name}/0")}, "update": update});
        script["reads"][name] = json!({"children": kind(name)});
        let child =
            json!({"$if": format!("/reads/{name}"), "then": echoed, "else": {"object": first, "update": update}});
        script["children"].as_array_mut().unwrap().push(child);
    }
    let show = stage.settle("a", script);
    assert_eq!(condition(&show, "Ready")["reason"], "WaitingForChildren", "{show}");
    let writes = stage.take_writes();
    assert!(writes.len() <= 2 * kinds.len() && !writes.iter().any(|write| write.starts_with("delete")), "{writes:?}");

    finish_rollout(&stage, "c");
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes(), NOTHING);
    stage.assert_no_writes_after_restart();
}

#[test]
fn empty_collections_cost_no_writes() {
    let group = "empty.example.com";
    cluster().apply(&foreign_crd(group, "Bag", json!({"items": {"type": "array", "items": {"type": "string"}}})));
    let bag = json!({"apiVersion": format!("{group}/v1"), "kind": "Bag"});
    cluster().list(&format!("{group}/v1/Bag"));
    let spec = puppet(json!({"children": [kind("RoleBinding"), kind("ConfigMap"), bag]}));
    let rules = [rule("rbac.authorization.k8s.io", "rolebindings", &["create", "patch", "delete"])];
    let mut stage = Stage::start("empty", &granted(spec, json!({"rules": rules})));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "none"});
    let metadata = json!({"name": "b", "labels": {}, "annotations": {}, "finalizers": [], "ownerReferences": []});
    stage.show(
        "a",
        json!({"children": [
            object("RoleBinding", "r", json!({"subjects": [], "roleRef": role})),
            object("ConfigMap", "c", json!({"data": {}})),
            merged(bag, json!({"metadata": metadata, "spec": {"items": []}})),
        ]}),
    );
    stage.wait_for_reason("a", "Reconciled");
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes().len(), 3);
    stage.assert_no_writes_after_restart();
}

#[test]
fn hand_edits_that_move_no_generation_are_put_back() {
    let mut stage = Stage::start("edited", &managing(&["ConfigMap", "Deployment", "Secret", "Service"]));
    let deployment = labelled(json!({"tier": "web"}), workload("Deployment", "c", "a", 1));
    let secret = object("Secret", "c", json!({"data": {"key": "YQ=="}}));
    stage.settle("a", json!({"children": [config_map("c", "ours"), deployment, secret, service("c", 80)]}));

    for (kind, pointer, edit) in [
        ("ConfigMap", "/data/key", json!({"op": "replace", "value": "theirs"})),
        ("ConfigMap", "/data", json!({"op": "remove"})),
        ("Deployment", "/metadata/labels/tier", json!({"op": "replace", "value": "db"})),
        ("Deployment", "/metadata/labels/tier", json!({"op": "remove"})),
        ("Secret", "/data/key", json!({"op": "replace", "value": "Yg=="})),
        ("Service", "/spec/ports/0/port", json!({"op": "replace", "value": 81})),
    ] {
        let before = stage.get(kind, "c");
        let edited = stage.patch(kind, "c", &json!([merged(edit, json!({"path": pointer}))]));
        assert_eq!(edited["metadata"]["generation"], before["metadata"]["generation"]);
        let after = stage.wait_for(kind, "c", |child| child.pointer(pointer) == before.pointer(pointer));
        assert_eq!(uid_of(&after), uid_of(&before));
    }
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_renamed_string_data_key_leaves_no_old_key() {
    let stage = Stage::start("renamed", &managing(&["Secret"]));
    let script = |data| json!({"children": [object("Secret", "s", json!({"stringData": data}))]});
    stage.settle("a", script(json!({"old": "a"})));
    stage.settle("a", script(json!({"new": "a"})));
    let renamed = stage.get("Secret", "s");
    assert_eq!(renamed["data"], json!({"new": "YQ=="}));

    stage.settle("a", script(json!({"new": "b"})));
    let changed = stage.get("Secret", "s");
    assert_eq!(changed["data"], json!({"new": "Yg=="}));
    assert_eq!(changed["metadata"]["annotations"], renamed["metadata"]["annotations"], "no hash of the value");
}

#[test]
fn yielded_replicas_are_never_reset() {
    let mut stage = Stage::start("yielded", &managing(&["Deployment"]));
    let script = |image, replicas| {
        let deployment = workload("Deployment", "d", image, replicas);
        json!({"children": [{"object": deployment, "yielded": ["/spec/replicas"]}]})
    };
    let image = |deployment: &Value| deployment["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    let watch = stage.watch("Deployment");
    stage.settle("a", script("one", 3));
    // Nobody else owns the field yet, so leaving it out of this apply would reset it to 1.
    stage.settle("a", script("two", 4));
    stage.patch("Deployment", "d/scale", &json!({"spec": {"replicas": 7}}));
    stage.settle("a", script("three", 4));

    let history = watch.until(|event| image(&event["object"]) == "three");
    let mut replicas: Vec<_> = history.iter().map(|event| event["object"]["spec"]["replicas"].clone()).collect();
    replicas.dedup();
    assert_eq!(replicas, [3, 7]);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_respelled_quantity_in_a_merge_or_another_write_costs_no_more_writes() {
    let writes = [kind_with("ResourceQuota", json!({"verbs": ["apply", "merge"]}))];
    let spec = puppet(json!({"children": [kind("ResourceQuota")], "writes": writes}));
    let mut stage =
        Stage::start("quantity", &granted(spec, json!({"rules": [rule("", "resourcequotas", &["patch"])]})));
    let quotas = ["apply", "merge"].map(|verb| (verb, target(&stage.apply(&object("ResourceQuota", verb, json!({}))))));
    stage.settle("a", json!({"children": [object("ResourceQuota", "child", json!({}))]}));
    stage.take_writes();
    let script = |cpu| {
        let body = json!({"spec": {"hard": {"cpu": cpu, "memory": "1024Mi", "pods": 5}}});
        let child = json!({"object": object("ResourceQuota", "child", body.clone()), "update": "merge"});
        let writes = quotas.each_ref().map(|(verb, quota)| json!({"target": quota, "verb": verb, "body": body}));
        json!({"children": [child], "writes": writes})
    };
    for (asked, stored) in [("1000m", "1"), ("0.5", "500m")] {
        stage.settle("a", script(asked));
        assert_eq!(stage.take_writes(), ["child", "apply", "merge"].map(|name| format!("patch resourcequotas {name}")));
        assert!(stage.list("ResourceQuota").iter().all(|quota| quota["spec"]["hard"]["cpu"] == stored));
    }
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_yielded_field_of_a_list_item_follows_the_item() {
    let stage = Stage::start("yielded-item", &managing(&["Deployment"]));
    let script = |image| {
        let mut deployment = workload("Deployment", "d", image, 1);
        deployment["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1"}});
        json!({"children": [{"object": deployment, "yielded": ["/spec/template/spec/containers/0/resources"]}]})
    };
    stage.settle("a", script("one"));
    let containers = "/spec/template/spec/containers";
    let sidecar = json!({"name": "sidecar", "image": "s", "resources": {"requests": {"cpu": "9"}}});
    let edits = json!([
        {"op": "replace", "path": format!("{containers}/0/resources/requests/cpu"), "value": "2"},
        {"op": "add", "path": format!("{containers}/0"), "value": sidecar},
    ]);
    stage.patch("Deployment", "d", &edits);
    stage.settle("a", script("two"));
    let main = stage.get("Deployment", "d").pointer_mut(containers).unwrap()[1].take();
    assert_eq!((&main["image"], &main["resources"]["requests"]["cpu"]), (&json!("two"), &json!("2")));
}
