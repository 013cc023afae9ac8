//! What belongs to another writer survives the host's writes, refused ones too.

use crate::fixtures::*;
use windlass_e2e::stage::*;

#[test]
fn external_ips_survive_a_mistake_in_the_ports_and_a_repair_of_them() {
    let mut stage = Stage::start("external-ips", &managing(&["Service"]));
    let children = |second: &str| {
        json!([with_spec(
            service("s", 80),
            json!({"ports": [{"name": "main", "port": 80}, {"name": second, "port": 81}]})
        )])
    };
    converge(&stage, json!([service("s", 80)]));
    let addresses = json!(["192.0.2.1"]);
    stage.patch("Service", "s", &json!({"spec": {"externalIPs": addresses}}));

    stage.show("a", json!({"children": children("main")}));
    assert_reported(&stage, "ChildInvalid", &["Service s", "Duplicate"]);
    converge(&stage, children("second"));
    let corrected = stage.get("Service", "s");
    assert_eq!(corrected["spec"]["ports"][1]["name"], "second");
    assert_eq!(corrected["spec"]["externalIPs"], addresses);

    stage.patch("Service", "s", &json!([{"op": "replace", "path": "/spec/ports/1/port", "value": 82}]));
    let repaired = stage.wait_for("Service", "s", |service| service["spec"]["ports"] == corrected["spec"]["ports"]);
    assert_eq!(repaired["spec"], corrected["spec"]);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_sidecar_survives_a_mistake_in_the_template_and_stays_its_writers_own() {
    let mut stage = Stage::start("sidecar", &managing(&["Deployment"]));
    let children = |image| json!([workload("Deployment", "d", image, 1)]);
    let inject = |spec| stage.try_apply("injector", &object("Deployment", "d", spec)).unwrap();
    let containers = |deployment: &Value| deployment["spec"]["template"]["spec"]["containers"].clone();
    converge(&stage, children("one"));
    let sidecar = json!({"name": "sidecar", "image": "s"});
    let injected = inject(json!({"spec": {"template": {"spec": {"containers": [sidecar]}}}}));

    stage.show("a", json!({"children": children("")}));
    stage.wait_for_reason("a", "ChildInvalid");
    stage.host.wait_until_at_rest();
    assert_eq!(stage.get("Deployment", "d"), injected, "a mistake changes nothing, not even who owns what");
    converge(&stage, children("two"));
    let corrected = stage.get("Deployment", "d");
    assert_eq!((image_of(&corrected), &containers(&corrected)[1]), (&json!("two"), &containers(&injected)[1]));

    assert_eq!(containers(&inject(json!({})))[1], Value::Null, "its writer can still take it away");
    stage.assert_no_writes_after_restart();
}

#[test]
fn the_rules_of_an_aggregated_cluster_role_are_left_to_kubernetes() {
    let rules = [rule("rbac.authorization.k8s.io", "clusterroles", &["create", "patch", "delete"])];
    let mut stage = Stage::start("aggregated", &granted(managing(&["ClusterRole"]), json!({"rules": rules})));
    let label = json!({"example.com/gathered-by": stage.name});
    let gathered = json!([rule("", "pods", &["get"])]);
    stage.create(&labelled(label.clone(), object("ClusterRole", &stage.name, json!({"rules": gathered}))));

    let roles = [("empty", json!([])), ("seeded", json!([rule("", "nodes", &["get"])]))];
    let roles = roles.map(|(name, rules)| (format!("{}-{name}", stage.name), rules));
    let children = |version: &str| {
        json!(roles.each_ref().map(|(name, rules)| {
            let rest = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": label}]}, "rules": rules});
            labelled(json!({"version": version}), object("ClusterRole", name, rest))
        }))
    };
    let one_write_each = roles.each_ref().map(|(name, _)| format!("patch clusterroles {name}"));
    let sorted_writes = || {
        stage.poke("Show", "a");
        let mut writes = stage.take_writes();
        writes.retain(|write| write.contains("clusterroles"));
        writes.sort();
        writes
    };
    stage.show("a", json!({"children": children("1")}));
    for (name, _) in &roles {
        stage.wait_for("ClusterRole", name, |role| role["rules"] == gathered);
    }
    assert_eq!(sorted_writes(), one_write_each);

    let watches = roles.each_ref().map(|(name, _)| (name, stage.watch("ClusterRole")));
    converge(&stage, children("2"));
    for (name, watch) in watches {
        let changed = watch.until(|event| name_of(&event["object"]) == name).pop().unwrap()["object"].take();
        assert_eq!((&changed["metadata"]["labels"]["version"], &changed["rules"]), (&json!("2"), &gathered));
    }
    assert_eq!(sorted_writes(), one_write_each);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_star_yields_a_field_of_every_item() {
    let (group, name) = ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
    let configuration = json!({"apiVersion": format!("{group}/v1"), "kind": name});
    let rules = [rule(group, "validatingwebhookconfigurations", &["create", "patch", "delete"])];
    let mut stage =
        Stage::start("star-item", &granted(puppet(json!({"children": [configuration]})), json!({"rules": rules})));
    // With no rules, nothing ever calls them.
    let children = |hooks: &[&str], timeout: i32| {
        let hook = |hook| {
            json!({
                "name": format!("{hook}.example.com"), "timeoutSeconds": timeout,
                "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"service": {"namespace": stage.name, "name": "none"}, "caBundle": "b3Vycw=="},
            })
        };
        let rest = json!({"metadata": {"name": stage.name}, "webhooks": hooks.iter().map(hook).collect::<Value>()});
        json!([{"object": merged(configuration.clone(), rest), "yielded": ["/webhooks/*/clientConfig/caBundle"]}])
    };
    let of_each_hook = |pointer: &str| {
        let hooks = stage.get(name, &stage.name)["webhooks"].take();
        hooks.as_array().unwrap().iter().map(|hook| hook.pointer(pointer).cloned()).collect::<Value>()
    };
    converge(&stage, children(&["one", "two"], 1));
    assert_eq!(of_each_hook("/clientConfig/caBundle"), json!(["b3Vycw==", "b3Vycw=="]));
    stage.take_writes();

    let injected = [(0, "b25l"), (1, "dHdv")].map(|(index, bundle)| {
        json!({"op": "replace", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": bundle})
    });
    stage.patch(name, &stage.name, &json!(injected));
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes(), NOTHING);

    converge(&stage, children(&["two", "one"], 2));
    assert_eq!(of_each_hook("/timeoutSeconds"), json!([2, 2]));
    assert_eq!(of_each_hook("/clientConfig/caBundle"), json!(["dHdv", "b25l"]));
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_star_yields_every_key_of_a_map() {
    let mut stage = Stage::start("star-key", &managing(&["ConfigMap"]));
    let children = |value: &str| {
        let child = object("ConfigMap", "c", json!({"data": {"edited": value, "untouched": value}}));
        json!([{"object": labelled(json!({"version": value}), child), "yielded": ["/data/*"]}])
    };
    converge(&stage, children("1"));
    stage.patch("ConfigMap", "c", &json!({"data": {"edited": "theirs"}}));
    converge(&stage, children("2"));

    let child = stage.get("ConfigMap", "c");
    assert_eq!(child["metadata"]["labels"]["version"], "2");
    assert_eq!(child["data"], json!({"edited": "theirs", "untouched": "1"}));
    stage.assert_no_writes_after_restart();
}
