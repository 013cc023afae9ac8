//! A plugin does no more than it was granted.

use crate::decorators::target;
use windlass_e2e::stage::*;

/// Each access that needs a grant: a name, the controller that asks for it, and words of the grant.
fn gated_accesses() -> Vec<(&'static str, Value, &'static [&'static str])> {
    let child = |name, extra| json!({"children": [kind_with(name, extra)]});
    let read = |name, extra| json!({"reads": [kind_with(name, extra)]});
    let write = |name, extra| json!({"writes": [kind_with(name, extra)]});
    let (plain, anywhere) = (|| json!({}), || json!({"anyNamespace": true}));
    vec![
        ("foreign-parent", json!({"parent": kind("Service")}), &["services", "list"]),
        ("parent-finalizer", json!({"parent": kind("Service"), "finalizer": true}), &["services", "patch"]),
        ("parent-status", json!({"parent": kind("Service"), "status": "guest"}), &["services/status", "patch"]),
        ("get-secret", read("Secret", json!({"verbs": ["get"]})), &["secrets", "get"]),
        ("list-secrets", read("Secret", json!({"verbs": ["list"]})), &["secrets", "list"]),
        ("read-cluster", read("Node", plain()), &["nodes"]),
        ("read-rbac", read("Role", plain()), &["roles"]),
        ("read-anywhere", read("ConfigMap", anywhere()), &["namespaces"]),
        ("role-binding", child("RoleBinding", plain()), &["rolebindings", "create"]),
        ("account", child("ServiceAccount", plain()), &["serviceaccounts"]),
        ("endpoints", child("Endpoints", plain()), &["endpoints"]),
        ("slice", child("EndpointSlice", plain()), &["endpointslices"]),
        ("cluster-child", child("PersistentVolume", plain()), &["persistentvolumes"]),
        ("child-anywhere", child("ConfigMap", anywhere()), &["namespaces"]),
        ("adopt", child("Pod", json!({"adopt": "/spec/selector"})), &["pods", "delete"]),
        ("merge", write("ConfigMap", json!({"verbs": ["merge"]})), &["configmaps", "patch"]),
        ("delete", write("Pod", json!({"verbs": ["delete"]})), &["pods", "delete"]),
        ("subresource", write("Pod", json!({"subresource": "binding", "verbs": ["create"]})), &["pods/binding"]),
    ]
}

/// A plugin with a kind of its own, which it is to reconcile as `controller` says.
fn asking(name: &str, scope: &str, controller: Value) -> Value {
    let own = json!({"apiVersion": format!("{name}.grants.example.com/v1"), "kind": "Ask"});
    let controller = merged(json!({"name": "main", "parent": own}), controller);
    json!({"config": {"kinds": [merged(own, json!({"scope": scope}))], "manifest": {"controllers": [controller]}}})
}

#[test]
fn a_plugin_that_asks_for_more_than_it_has_does_not_start_and_writes_nothing() {
    let mut cases: Vec<_> = gated_accesses()
        .into_iter()
        .map(|(name, asks, words)| (name, asking(name, "Namespaced", asks), words))
        .collect();
    let cluster_parent = asking("cluster-parent", "Cluster", json!({"children": [kind("ConfigMap")]}));
    cases.push(("cluster-parent", cluster_parent, &["namespaces"]));
    let http = json!({"config": {"manifest": {"http": ["http://127.0.0.1:9"]}}});
    cases.push(("http", merged(asking("http", "Namespaced", json!({})), http), &["origin", "http://127.0.0.1:9"]));

    let ns = cluster().namespace("ungranted");
    ns.apply(&service("s", 80));
    // Near misses: another verb, another group, and the resource without its subresource.
    let rules = [rule("", "secrets", &["watch"]), rule("apps", "*", &["*"]), rule("", "pods", &["create"])];
    let mut host = ns.host();
    for (name, spec, _) in &cases {
        host = host.plugin_file(name, &guest("puppet")).document(name, &granted(spec.clone(), json!({"rules": rules})));
    }
    let host = host.spawn();
    for (name, _, words) in &cases {
        let plugin = host.wait_for_plugin(name, |plugin| plugin["state"] == "failed" || plugin["state"] == "running");
        let error = plugin["error"].as_str().unwrap_or_else(|| panic!("{name} started"));
        let grant = error.split_once("grants:").unwrap_or_else(|| panic!("{name} shows no grant: {error}")).1;
        assert!(words.iter().all(|word| grant.contains(word)), "{name}: {error}");
    }
    assert_eq!(host.take_writes().iter().map(AuditedRequest::summary).collect::<Vec<_>>(), NOTHING);
    assert!(host.requests().iter().all(|request| request.resource != "secrets"));
}

#[test]
fn the_yaml_in_the_refusal_is_enough_to_start_the_plugin() {
    let mut controllers = Vec::new();
    for (name, asks, _) in gated_accesses() {
        let parent = kind_with("Service", json!({"labelSelector": {"matchLabels": {"matches": "nothing"}}}));
        controllers.push(merged(json!({"name": name, "parent": parent}), asks));
    }
    let config = json!({"manifest": {"controllers": controllers}});
    let host =
        cluster().namespace("granted").host().plugin("puppet").document("puppet", &json!({"config": config})).spawn();
    let refused = host.wait_for_plugin("puppet", |plugin| plugin["state"] == "failed");

    let error = refused["error"].as_str().unwrap();
    let document = &error[error.find("apiVersion:").expect("a whole document")..];
    host.put_file("puppet.yaml", document.replace("spec:\n", &format!("spec:\n  config: {config}\n")));
    host.wait_for_plugin("puppet", |plugin| plugin["state"] == "running");
}

#[test]
fn a_response_that_oversteps_is_refused_whole() {
    let (near, far) = (cluster().namespace("granted"), cluster().namespace("ungranted"));
    let controller = json!({
        "children": [kind_with("ConfigMap", json!({"anyNamespace": true})), kind("Secret")],
        "writes": [kind_with("Service", json!({"verbs": ["merge"]}))],
    });
    let grants = json!({"namespaces": [near.name], "rules": [rule("*", "services", &["*"])]});
    let ns = cluster().namespace("overstep");
    let stage =
        Stage::custom(ns, &granted(puppet(controller), grants), |host| host.namespace(&near.name).namespace(&far.name));
    let [own_service, near_service] = [&stage.ns, &near].map(|ns| target(&ns.apply(&service("s", 80))));
    stage.settle("a", json!({"children": [config_map("old", "1"), in_namespace(&near, config_map("c", "1"))]}));
    assert_eq!(near.list("ConfigMap").len(), 1);
    stage.take_writes();

    let token = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}},
    });
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    let owners = json!({"metadata": {"ownerReferences": []}});
    let child = |object| json!({"children": [config_map("new", "1"), object]});
    let write = |write| json!({"children": [config_map("new", "1")], "writes": [write]});
    for (reason, script) in [
        ("NotGranted", child(pod("undeclared", "a"))),
        ("NotGranted", child(object("Secret", "token", token))),
        ("NotGranted", child(in_namespace(&far, config_map("c", "1")))),
        ("NotGranted", child(in_namespace(&near, object("Secret", "s", json!({}))))),
        ("NotGranted", write(json!({"target": own_service, "verb": "delete"}))),
        ("NotGranted", write(json!({"target": own_service, "verb": "merge", "subresource": "status", "body": {}}))),
        ("NotGranted", write(json!({"target": near_service, "verb": "merge", "body": label}))),
        ("NotGranted", write(json!({"verb": "merge", "body": label}))),
        ("InvalidResponse", write(json!({"target": own_service, "verb": "merge", "body": owners}))),
        ("InvalidResponse", child(config_map("../services/s", "1"))),
    ] {
        stage.show("a", script.clone());
        stage.wait_for_reason("a", reason);
        assert_eq!(stage.take_writes(), NOTHING, "{script}");
    }
    stage.wait_for_event("a", "NotGranted");
}

#[test]
fn reads_stop_at_the_grant() {
    let (near, far) = (cluster().namespace("granted"), cluster().namespace("ungranted"));
    let reads = [kind_with("Secret", json!({"verbs": ["get"]})), kind_with("ConfigMap", json!({"anyNamespace": true}))];
    let grants = json!({"namespaces": [near.name], "rules": [rule("", "secrets", &["get"])]});
    let spec = granted(puppet(json!({"children": [kind("Secret")], "reads": reads})), grants);
    let stage =
        Stage::custom(cluster().namespace("reads"), &spec, |host| host.namespace(&near.name).namespace(&far.name));
    for (ns, name) in [(&stage.ns, "own"), (&near, "near"), (&far, "far")] {
        ns.apply(&config_map(name, "1"));
        ns.apply(&object("Secret", "s", json!({})));
    }

    let secret = |query| kind_with("Secret", query);
    for (query, expected) in [
        (secret(json!({"name": "s"})), json!(["s"])),
        (kind("ConfigMap"), json!(["near", "own"])),
        (json!({"children": kind("Secret")}), json!([])),
        (secret(json!({})), json!("NotGranted")),
        (secret(json!({"fieldSelector": "metadata.name=s"})), json!("NotGranted")),
        (secret(json!({"name": "s", "namespace": near.name})), json!("NotGranted")),
        (kind_with("ConfigMap", json!({"namespace": far.name})), json!("NotGranted")),
        (kind("Node"), json!("NotGranted")),
    ] {
        let answer = json!({"$if": "/errors/it", "then": "${/errors/it/reason}", "else": names_in("it")});
        stage.show("a", json!({"ignoreErrors": true, "reads": {"it": query}, "status": {"answer": answer}}));
        let show =
            stage.wait_for("Show", "a", |show| show["status"]["observedGeneration"] == show["metadata"]["generation"]);
        assert_eq!(show["status"]["answer"], expected, "{query}");
    }
}

#[test]
fn a_grant_that_is_taken_away_stops_the_plugin() {
    let spec = puppet(json!({"children": [kind("ServiceAccount")]}));
    let rules = [rule("", "serviceaccounts", &["create", "patch", "delete"])];
    let stage = Stage::start("revoked", &granted(spec.clone(), json!({"rules": rules})));
    let wants = |name| json!({"children": [object("ServiceAccount", name, json!({}))]});
    stage.settle("a", wants("before"));
    assert_eq!(stage.take_writes(), ["patch serviceaccounts before"]);

    stage.host.put_document("puppet", &spec);
    stage.host.wait_for_plugin("puppet", |plugin| plugin["state"] == "failed");
    stage.show("a", wants("after"));
    stage.host.wait_until_at_rest();
    assert_eq!(stage.take_writes(), NOTHING);
}

#[test]
fn the_last_good_version_serves_on_under_the_newest_grants() {
    let (kept, lost) = (cluster().namespace("kept"), cluster().namespace("lost"));
    let spec = puppet(json!({"children": [kind_with("ConfigMap", json!({"anyNamespace": true}))]}));
    let wide = granted(spec.clone(), json!({"namespaces": [kept.name, lost.name]}));
    let stage =
        Stage::custom(cluster().namespace("narrowed"), &wide, |host| host.namespace(&kept.name).namespace(&lost.name));
    stage.settle("a", json!({"children": [in_namespace(&lost, config_map("c", "1"))]}));

    stage.host.put_file("puppet.wasm", "not a component");
    stage.host.wait_for_plugin("puppet", |plugin| plugin["error"].is_string());
    stage.host.put_document("puppet", &granted(spec, json!({"namespaces": [kept.name]})));
    stage.wait_for_reason("a", "NotGranted");
    stage.show("a", json!({"children": [in_namespace(&kept, config_map("c", "1"))]}));
    stage.wait_for_reason("a", "Reconciled");
    assert!(lost.find("ConfigMap", "c").is_some(), "what it may no longer touch, it may not delete");
}

#[test]
fn with_a_service_account_the_api_server_enforces_its_rbac() {
    let ns = cluster().namespace("impersonate");
    let allow = |resources: &[&str]| {
        let rules = [
            json!({"apiGroups": [""], "resources": resources, "verbs": ["create", "patch", "delete"]}),
            rule("puppet.example.com", "shows/status", &["patch"]),
        ];
        ns.apply(&object("Role", "plugin", json!({"rules": rules})));
    };
    allow(&["configmaps"]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "plugin"});
    let subject = json!({"kind": "ServiceAccount", "namespace": ns.name, "name": "default"});
    ns.apply(&object("RoleBinding", "plugin", json!({"roleRef": role, "subjects": [subject]})));
    let account = json!({"serviceAccount": {"namespace": ns.name, "name": "default"}});
    let stage = Stage::custom(ns.clone(), &merged(managing(&["ConfigMap", "Service"]), account), |host| host);

    stage.show("a", json!({"children": [config_map("c", "1"), service("s", 80)]}));
    stage.wait_for("ConfigMap", "c", |_| true);
    let message = stage.wait_for_reason("a", "Forbidden");
    assert!(message.to_lowercase().contains("forbidden"), "{message}");
    assert_eq!(stage.names("Service"), NOTHING);

    allow(&["configmaps", "services"]);
    stage.wait_for_reason("a", "Reconciled");
    let user = format!("system:serviceaccount:{}:default", ns.name);
    let writes = stage.host.take_writes();
    let to_children = writes.iter().filter(|write| write.name == "c" || write.name == "s");
    assert!(
        to_children.clone().count() >= 3 && to_children.clone().all(|write| write.impersonated == user),
        "{writes:?}"
    );
}

#[test]
fn config_must_satisfy_the_plugins_schema() {
    let schema =
        json!({"type": "object", "required": ["size"], "properties": {"size": {"type": "integer", "maximum": 9}}});
    let spec = |config| {
        let spec = merged(managing(&[]), json!({"config": {"manifest": {"configSchema": schema}}}));
        merged(spec, json!({"config": config}))
    };
    let ns = cluster().namespace("config");
    ns.apply(&object("Show", "a", json!({"spec": {"status": {"size": {"$get": "/config/size"}}}})));
    let host = ns.host().plugin("puppet").document("puppet", &spec(json!({}))).spawn();
    let mentions_size = |plugin: &Value| plugin["error"].as_str().is_some_and(|error| error.contains("size"));
    assert_eq!(host.wait_for_plugin("puppet", mentions_size)["state"], "failed");
    assert_eq!(host.take_writes().len(), 0);

    for size in [3, 4] {
        host.put_document("puppet", &spec(json!({"size": size})));
        ns.wait_for("Show", "a", |show| show["status"]["size"] == size);
    }
    host.put_document("puppet", &spec(json!({"size": 10})));
    assert_eq!(host.wait_for_plugin("puppet", mentions_size)["state"], "running", "the last good config serves on");
    assert_eq!(ns.get("Show", "a")["status"]["size"], 4);
}
