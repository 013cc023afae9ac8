//! `windlass render`.

use crate::fixtures::*;
use std::fs;
use windlass_e2e::*;

const APP: &str = "apiVersion: myapp.example.com/v1alpha1\nkind: MyApp\nmetadata:\n  name: web\n\
    spec:\n  image: nginx\n  replicas: 3\n  port: 80\n";

fn names(items: &[Value]) -> Vec<String> {
    items.iter().map(|item| format!("{}/{}", item["metadata"]["namespace"].as_str().unwrap(), name_of(item))).collect()
}

#[test]
fn children_are_printed_without_the_hosts_bookkeeping() {
    let children = items(render("myapp", APP));
    assert_eq!(names(&children), ["default/web-deployment", "default/web-service"]);
    assert_eq!(children[0]["spec"]["replicas"], 3);
    let metadata = json!({"name": "web-service", "namespace": "default", "labels": {"myapp": "web"}});
    assert_eq!(children[1]["metadata"], metadata);
}

#[test]
fn files_and_folders_are_read_as_people_save_them() {
    let dir = tempfile::tempdir().unwrap();
    let named = |name: &str| APP.replace("web", name);
    let utf_16: Vec<_> = format!("\u{feff}{}", named("b")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::create_dir_all(dir.path().join("in/below")).unwrap();
    for (file, contents) in [
        ("in/a.yaml", format!("\u{feff}# note\n---\n---\n{}---\n", named("a")).replace('\n', "\r\n").into_bytes()),
        ("in/b.yml", utf_16),
        ("in/below/c.yaml", named("c").into_bytes()),
        ("in/empty.json", vec![]),
        ("in/notes.txt", b"[".to_vec()),
        ("d", named("d\n  namespace: own").into_bytes()),
    ] {
        fs::write(dir.path().join(file), contents).unwrap();
    }
    let services = |args: &[&str]| {
        let mut command = windlass();
        command.arg("render").arg(guest("myapp")).args(["-ojson", "-n", "ns"]).args(args).current_dir(dir.path());
        names(&items(command.run())).into_iter().filter(|name| name.ends_with("service")).collect::<Vec<_>>()
    };
    assert_eq!(services(&["-f", "in", "-f", "d"]), ["ns/a-service", "ns/b-service", "own/d-service"]);
    assert_eq!(services(&["-R", "-f", "in"]), ["ns/a-service", "ns/b-service", "ns/c-service"]);
}

#[test]
fn bad_input_is_named_by_file_and_line() {
    for (input, message) in [
        (APP.replace("3", "three"), "stdin:7: MyApp default/web: spec.replicas: \"three\" is not of type \"integer\""),
        (APP.replace("port", "prot"), "stdin:8: MyApp default/web: spec.prot: unknown field"),
        (APP.replace("  image: nginx\n", ""), "stdin:5: MyApp default/web: spec: \"image\" is a required property"),
        (APP.replace("web", "web\n  labels: {tls: yes}"), "stdin:5: MyApp default/web: metadata.labels.tls: must be a"),
        (APP.replace("name: web", "labels: {}"), "stdin:3: metadata.name is missing"),
        (APP.replace("  port", "\tport"), "stdin:7: while scanning a plain scalar, found a tab"),
        (APP.replace("v1alpha1", "v2"), "stdin:1: the plugin uses MyApp (myapp.example.com/v1alpha1)"),
        (format!("{APP}---\n{}", APP.replace("80", "81")), "stdin:10: MyApp default/web is also at stdin:1"),
        (format!("{APP}---\njust text"), "stdin:10: this is not a Kubernetes object"),
        (APP.replace("MyApp", "Myapp"), "stdin:1: the plugin does not use Myapp"),
        (String::new(), "the input has no MyApp"),
    ] {
        assert_has(&render("myapp", &input).failure(2), &[message]);
    }
}

/// Its one child lists the children and the other ConfigMaps that it sees.
fn census() -> Value {
    let names = |list: &str| json!({"$each": list, "as": "${/item/metadata/name}"});
    json!({
        "reads": {"mine": {"children": config_maps()}},
        "children": [config_map("${/parent/metadata/name}", json!({"mine": [names("/reads/mine")]}))],
    })
}

#[test]
fn a_hand_written_object_is_a_child_by_owner_by_name_or_by_elimination() {
    let owned_by =
        |name: &str, owners: Value| with(config_maps(), json!({"metadata": {"name": name, "ownerReferences": owners}}));
    let objects = [
        config_map("a", json!({})),
        config_map("loose", json!({})),
        owned_by("named", json!([{"kind": "Show", "name": "a"}])),
        owned_by("nobodys", json!([])),
        owned_by("theirs", json!([{"apiVersion": "v1", "kind": "Pod", "name": "a"}])),
        with(config_maps(), json!({"metadata": {"name": "dumped", "resourceVersion": "5"}})),
        show("a", census()),
    ];
    let seen = |more: &[Value]| {
        let rendered = items(render("puppet", &(stream(&objects) + &stream(more))));
        rendered.iter().map(|child| child["data"]["mine"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(seen(&[plugin(spec(json!({})))]), [json!(["a", "loose", "named"])]);
    assert_eq!(seen(&[plugin(spec(json!({}))), show("b", census())]), [json!(["a", "named"]), json!([])]);
    assert_eq!(seen(&[plugin(spec(json!({"reads": [config_maps()]})))]), [json!(["a", "named"])]);
}

#[test]
fn each_update_mode_shows_the_child_as_it_would_be() {
    let child = |name: &str, update: &str| json!({"object": config_map(name, json!({"new": "1"})), "update": update});
    let modes = ["apply", "create-only", "keep", "merge"];
    let mut children = modes.map(|mode| child(mode, mode)).to_vec();
    children.push(child("absent", "keep"));
    let mut input = vec![plugin(spec(json!({}))), show("a", json!({"children": children}))];
    input.extend(modes.iter().chain(&["unlisted"]).map(|name| config_map(name, json!({"old": "1"}))));

    let finished = render("puppet", &stream(&input));

    assert_eq!(finished.complaints(), "Show default/a: would delete ConfigMap default/unlisted\n");
    let data: Vec<_> = items(finished).iter().map(|child| child["data"].clone()).collect();
    assert_eq!(data, [json!({"new": "1"}), json!({"old": "1"}), json!({"old": "1"}), json!({"old": "1", "new": "1"})]);
}

#[test]
fn grants_come_from_the_document_beside_the_component() {
    let (dir, source) = (tempfile::tempdir().unwrap(), repository().join("plugins/secret-sync"));
    let wasm = dir.path().join("sync.wasm");
    fs::copy(guest("secret-sync"), &wasm).unwrap();
    let run =
        || windlass().arg("render").arg(&wasm).arg("-ojson").arg("-f").arg(source.join("tests/namespaces.yaml")).run();
    assert_has(&run().failure(2), &["not granted", "add to sync.yaml", "secrets"]);

    fs::copy(source.join("plugin.yaml"), dir.path().join("sync.yaml")).unwrap();
    let copies = items(run());
    assert_eq!((names(&copies), &copies[0]["data"]["token"]), (vec!["team-a/registry".into()], &json!("ZXhhbXBsZQ==")));
}

#[test]
fn a_failure_names_the_parent_and_the_cause() {
    let problem = json!({"reason": "NoZone", "message": "pick one"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
    let taken = with(config_maps(), json!({"metadata": {"name": "taken", "ownerReferences": []}}));
    for (script, code, message) in [
        (json!({"do": [{"panic": "out of cheese"}]}), 2, "out of cheese"),
        (json!({"children": [pod]}), 2, "NotGranted: Pod (v1) is not in the manifest's children"),
        (json!({"reads": {"a": config_maps()}, "ignoreErrors": true}), 2, "is not in the manifest's reads"),
        (json!({"outcome": {"retry": problem}}), 1, "would be retried: NoZone: pick one"),
        (json!({"outcome": {"stalled": problem}}), 1, "stalled: NoZone: pick one"),
        (json!({"children": [taken]}), 1, "ConfigMap default/taken already exists and is not this parent's"),
        (json!({"outcome": {"waiting": problem}}), 0, "waiting: NoZone: pick one"),
    ] {
        let finished = render("puppet", &stream(&[plugin(spec(json!({}))), show("a", script), taken.clone()]));
        assert_eq!(finished.stdout.is_empty(), code == 2);
        assert_has(&finished.failure(code), &["Show default/a: ", message]);
    }
}

#[test]
fn a_generated_password_differs_unless_a_seed_is_given() {
    let app = json!({"apiVersion": "webapp.windlass.dev/v1alpha1", "kind": "WebApp", "metadata": {"name": "a"}, "spec": {"image": "a"}});
    let password = |settings: Value| {
        let children = items(render("webapp", &stream(&[app.clone(), case(settings)])));
        children.into_iter().find(|child| child["kind"] == "Secret").unwrap()["data"].clone()
    };
    assert_ne!(password(json!({})), password(json!({})));
    assert_eq!(password(json!({"seed": 1})), password(json!({"seed": 1})));
}

#[test]
fn another_operators_children_are_taken_over_only_where_the_kind_is_adopted() {
    let owner = json!({"apiVersion": API_VERSION, "kind": "Show", "name": "a", "uid": "u1", "controller": true});
    let old = json!({"metadata": {"name": "a", "resourceVersion": "5", "ownerReferences": [owner]}});
    let objects = stream(&[show("a", census()), with(config_maps(), old)]);
    let refused = render("puppet", &format!("{objects}{}", plugin(spec(json!({})))));
    assert_has(&refused.failure(1), &["already exists"]);

    let adopting = spec(json!({"children": [with(config_maps(), json!({"adopt": "/spec/absent"}))]}));
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "patch", "delete"]}]);
    let document = plugin(with(adopting, json!({"grants": {"rules": rules}})));
    assert_eq!(items(render("puppet", &format!("{objects}{document}")))[0]["data"]["mine"], json!(["a"]));
}
