//! Nothing is pruned while a wanted child is missing, and an unwanted child that keeps it missing is named.

use crate::fixtures::*;
use windlass_e2e::stage::*;

/// A stage whose ConfigMaps may also be in the namespace `elsewhere`, and that has the child `c` in its own.
fn stage_reaching(ns: Namespace, elsewhere: &str) -> (Stage, Value) {
    let spec = puppet(json!({"children": [kind_with("ConfigMap", json!({"anyNamespace": true}))]}));
    let stage = Stage::custom(ns, &granted(spec, json!({"namespaces": [elsewhere]})), |host| host.namespace(elsewhere));
    converge(&stage, json!([config_map("c", "1")]));
    let old = stage.get("ConfigMap", "c");
    (stage, old)
}

#[track_caller]
fn move_is_refused(stage: &Stage, old: &Value, namespace: &str, reason: &str) {
    let moved = merged(config_map("c", "1"), json!({"metadata": {"namespace": namespace}}));
    stage.settle("a", json!({"children": [moved]}));
    assert_same_object(stage, old);
    assert_reported(stage, reason, &[namespace]);
    assert_same_object(stage, old);
}

#[test]
fn a_child_that_moves_to_a_missing_namespace_stays_until_the_new_one_exists() {
    let ns = cluster().namespace("move");
    let later = format!("{}-later", ns.name);
    let (stage, old) = stage_reaching(ns, &later);
    move_is_refused(&stage, &old, &later, "NamespaceUnavailable");

    stage.create(&object("Namespace", &later, json!({})));
    stage.wait_until_gone("ConfigMap", "c");
    assert!(stage.in_namespace(&later).find("ConfigMap", "c").is_some());
    stage.wait_for_reason("a", "Reconciled");
}

#[test]
fn a_child_stays_when_its_name_is_taken_in_the_namespace_it_moves_to() {
    let other = cluster().namespace("occupied");
    other.create(&config_map("c", "theirs"));
    let (stage, old) = stage_reaching(cluster().namespace("move"), &other.name);
    move_is_refused(&stage, &old, &other.name, "ChildConflict");
}

#[test]
fn a_child_stays_when_the_namespace_it_moves_to_is_terminating() {
    let other = cluster().namespace("terminating");
    other.create(&merged(config_map("slow", "1"), json!({"metadata": {"finalizers": ["example.com/slow"]}})));
    other.delete("Namespace", &other.name);
    let (stage, old) = stage_reaching(cluster().namespace("move"), &other.name);
    move_is_refused(&stage, &old, &other.name, "NamespaceUnavailable");
}

#[test]
fn nothing_is_pruned_until_the_last_generated_child_exists() {
    const MORE_THAN_A_PASS_MAKES: usize = 501;
    let stage = Stage::start("large-herd", &managing(&["ConfigMap", "Secret"]));
    converge(&stage, json!([object("Secret", "old", json!({}))]));
    stage.take_writes();

    stage.show("a", herd(MORE_THAN_A_PASS_MAKES));
    stage.wait_until_gone("Secret", "old");
    let writes = stage.take_writes();
    assert_eq!(writes.iter().position(|write| write == "delete secrets old"), Some(MORE_THAN_A_PASS_MAKES));
}

#[test]
fn nothing_is_pruned_while_a_generated_child_is_put_off_by_a_refusal_in_another_namespace() {
    let (ns, full) = (cluster().namespace("put-off"), cluster().namespace("full"));
    set_quota(&full, "configmaps", "0", "0", &config_map("probe", "1"));
    let kinds = [kind("ConfigMap"), kind("Secret")];
    let spec = puppet(json!({"parent": kind("Tour"), "children": kinds, "reads": [kind("ConfigMap")]}));
    let spec = granted(spec, json!({"namespaces": [ns.name, full.name]}));
    let stage = Stage::custom(ns, &spec, |host| host.namespace(&full.name));
    let tour = |script| stage.apply(&object("Tour", "put-off", json!({"spec": script})));
    tour(json!({"children": [in_namespace(&stage, object("Secret", "old", json!({})))]}));
    let old = stage.wait_for("Secret", "old", |_| true);

    let mut one_in_each = json!({"children": []});
    for ns in [&full, &stage.ns] {
        let made = format!("/reads/{}", ns.name);
        let new = in_namespace(ns, kind_with("ConfigMap", json!({"metadata": {"generateName": "new-"}})));
        let kept = with_mode("keep", json!({"$get": format!("{made}/0")}));
        one_in_each["reads"][&ns.name] = kind_with("ConfigMap", json!({"namespace": ns.name}));
        one_in_each["children"].as_array_mut().unwrap().push(json!({"$if": made, "then": kept, "else": new}));
    }
    tour(one_in_each);
    let refused = stage.wait_for("Tour", "put-off", |tour| has_condition(tour, "Ready", "False"));
    stage.host.wait_until_at_rest();
    assert_same_object(&stage, &old);
    assert_eq!(condition(&refused, "Ready")["reason"], "QuotaExceeded");

    full.delete("ResourceQuota", "configmaps");
    stage.wait_until_gone("Secret", "old");
    assert_eq!([&full, &stage.ns].map(|ns| ns.list("ConfigMap").len()), [1, 1]);
}

/// Renames the child `outgoing` to `successor`, which needs what it holds, and follows the remedy.
#[track_caller]
fn predecessor_is_named(stage: &Stage, successor: Value) {
    let kind = successor["kind"].as_str().unwrap();
    let old = stage.get(kind, "outgoing");
    stage.show("a", json!({"children": [successor]}));
    assert_reported(stage, "ChildInTheWay", &["outgoing", "kubectl delete"]);
    assert!(has_condition(&stage.get("Show", "a"), "Stalled", "True"));
    assert_eq!(stage.wait_for_event("a", "ChildInTheWay")["type"], "Warning");
    assert_same_object(stage, &old);

    stage.delete(kind, "outgoing");
    wait_until_written(stage, "a");
    assert_eq!(stage.names(kind), [name_of(&successor)]);
}

#[test]
fn a_renamed_service_that_keeps_its_node_port_names_its_predecessor() {
    let stage = Stage::start("same-port", &managing(&["Service"]));
    let node_port = free_node_port();
    converge(&stage, json!([node_port_service("outgoing", 80, node_port)]));
    predecessor_is_named(&stage, node_port_service("incoming", 80, node_port));
}

#[test]
fn a_renamed_service_that_keeps_its_address_names_its_predecessor() {
    let stage = Stage::start("same-address", &managing(&["Service"]));
    converge(&stage, json!([service("outgoing", 80)]));
    let address = &stage.get("Service", "outgoing")["spec"]["clusterIP"];
    predecessor_is_named(&stage, with_spec(service("incoming", 80), json!({"clusterIP": address})));
}

#[test]
fn a_renamed_child_that_needs_its_predecessors_place_in_a_quota_names_it() {
    let stage = Stage::start("same-count", &managing(&["ConfigMap"]));
    converge(&stage, json!([config_map("outgoing", "1")]));
    set_quota(&stage, "count/configmaps", "1", "1", &config_map("probe", "1"));
    predecessor_is_named(&stage, config_map("incoming", "1"));
}

#[test]
fn a_predecessor_is_named_only_if_its_cpu_would_be_enough() {
    let stage = Stage::start("same-cpu", &managing(&["Pod"]));
    converge(&stage, json!([pod_asking("outgoing", "1")]));
    set_quota(&stage, "requests.cpu", "2", "1", &pod_asking("probe", "2"));

    stage.show("a", json!({"children": [pod_asking("incoming", "100")]}));
    let message = stage.wait_for_reason("a", "QuotaExceeded");
    assert!(!message.contains("kubectl delete"), "{message}");
    predecessor_is_named(&stage, pod_asking("incoming", "2"));
}

#[test]
fn a_predecessor_is_not_blamed_for_a_node_port_that_a_stranger_holds() {
    let stage = Stage::start("strangers-port", &managing(&["Service"]));
    let their_port = free_node_port();
    stage.create(&node_port_service("theirs", 80, their_port));
    converge(&stage, json!([node_port_service("outgoing", 80, free_node_port())]));

    let show = stage.settle("a", json!({"children": [node_port_service("incoming", 80, their_port)]}));
    let message = condition(&show, "Ready")["message"].as_str().unwrap();
    assert!(has_condition(&show, "Ready", "False") && message.contains("nodePort"), "{message}");
    assert!(!message.contains("outgoing") && !message.contains("kubectl delete"), "{message}");
    assert_eq!(stage.names("Service"), ["outgoing", "theirs"]);
}
