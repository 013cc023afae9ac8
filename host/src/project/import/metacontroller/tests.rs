use super::{Catalogue, Controller, Resource, Source, document, guest, needs, plan};
use anyhow::Result;
use serde_json::{Value, json};
use std::fs;
use windlass_core::spec::document::PluginSpec;

fn crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "spec": {
            "group": "zoo.test", "scope": "Namespaced", "names": {"kind": "Goose", "plural": "geese"},
            "versions": [{"name": "v1", "subresources": {"status": {}}}, {"name": "v2"}],
        },
    })
}

fn composite(changes: Value) -> Value {
    let mut spec = json!({
        "parentResource": {"apiVersion": "zoo.test/v1", "resource": "geese"},
        "childResources": [{"apiVersion": "v1", "resource": "pods"}],
        "hooks": {"sync": {"webhook": {"url": "http://hooks.zoo/sync"}}},
    });
    json_patch::merge(&mut spec, &changes);
    json!({"apiVersion": "metacontroller.k8s.io/v1alpha1", "kind": "CompositeController", "metadata": {"name": "flock"}, "spec": spec})
}

fn decorator(api_version: &str, resource: &str, mut changes: Value) -> Value {
    let resources = json!([{"apiVersion": api_version, "resource": resource, "annotationSelector": {"matchAnnotations": {"a": "b"}}}]);
    json_patch::merge(&mut changes, &json!({"resources": resources}));
    (changes["parentResource"], changes["childResources"]) = (Value::Null, Value::Null);
    let mut controller = composite(changes);
    controller["kind"] = "DecoratorController".into();
    controller
}

fn webhook(fields: Value) -> Value {
    json!({"hooks": {"sync": {"webhook": fields}}})
}

fn plan_of(controllers: &[Value], source: Option<&Source>, related: &[Resource]) -> Result<plan::Plan> {
    plan::make("zoo", &Controller::find(controllers, None)?, &Catalogue::new(&[crd()]), source, related)
}

fn first_of(controller: Value) -> Value {
    json!(plan_of(&[controller], None, &[]).unwrap())["controllers"][0].take()
}

/// The first file is the hook.
fn source_of(files: &[(&str, &str)], controller: &Value) -> Result<Source> {
    let folder = tempfile::tempdir()?;
    for (path, text) in files {
        crate::project::assets::write(&folder.path().join(path), text.as_bytes())?;
    }
    Source::read(&folder.path().join(files[0].0), &Controller::find(std::slice::from_ref(controller), None)?)
}

#[test]
fn what_cannot_be_carried_over_is_refused_by_name() {
    let hook = json!({"webhook": {"url": "http://hooks.zoo/other"}});
    let child = |api_version, resource, strategy: Value| {
        composite(
            json!({"childResources": [{"apiVersion": api_version, "resource": resource, "updateStrategy": strategy}]}),
        )
    };
    let crds = ("apiextensions.k8s.io/v1", "customresourcedefinitions");
    let token = json!({"secretRef": {"namespace": "zoo", "name": "token", "key": "token"}});
    let mut uneven = webhook(json!({"authorization": token}));
    uneven["hooks"]["finalize"] = hook.clone();
    for (controller, cause) in [
        (composite(json!({"hooks": {"postUpdateChild": hook}})), "hooks.postUpdateChild"),
        (composite(json!({"hooks": {"preUpdateChild": hook}})), "hooks.preUpdateChild"),
        (composite(json!({"hooks": {"sync": null}})), "no hooks.sync"),
        (composite(json!({"hooks": {"sync": {"version": "v3"}}})), "hooks.sync.version"),
        (composite(json!({"hooks": {"customize": hook}})), "--related"),
        (composite(json!({"novelty": true})), "novelty"),
        (composite(json!({"attachments": []})), "spec.attachments"),
        (composite(json!({"parentResource": {"resource": "ducks"}})), "ducks of zoo.test/v1"),
        (composite(webhook(json!({"novelty": true}))), "novelty"),
        (composite(webhook(json!({"url": null, "path": "/sync"}))), "a service and a path"),
        (composite(webhook(json!({"url": "http://me:secret@hooks.zoo"}))), "has a login"),
        (composite(webhook(json!({"caBundle": {"inline": "x"}}))), "caBundle"),
        (composite(webhook(json!({"basicAuth": {}}))), "basicAuth"),
        (composite(json!({"endpointConfigs": [{"host": "HOOKS.zoo:80", "clientTLS": {}}]})), "clientTLS"),
        (composite(uneven), "another authorization"),
        (child("v1", "pods", json!({"method": "Sideways"})), "Sideways"),
        (child(crds.0, crds.1, json!({})), "CustomResourceDefinition can never be a child"),
        (decorator(crds.0, crds.1, json!({"hooks": {"finalize": hook}})), "hooks.finalize"),
    ] {
        let error = format!("{:#}", plan_of(&[controller], None, &[]).err().expect(cause));
        assert!(error.contains("Controller flock") && error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn all_controllers_are_imported_unless_one_is_named() {
    let mut both = [composite(json!({})), composite(json!({}))];
    both[1]["metadata"]["name"] = "gaggle".into();
    assert_eq!(plan_of(&both, None, &[]).unwrap().manifest().unwrap().controllers.len(), 2);
    assert_eq!(Controller::find(&both, Some("gaggle")).unwrap().len(), 1);
    assert!(Controller::find(&both, Some("herd")).err().unwrap().to_string().contains("flock, gaggle"));
}

#[test]
fn each_method_has_its_update_and_only_a_composite_rolls() {
    for (method, update, rolling) in [
        (None, "create-only", false),
        (Some("OnDelete"), "create-only", false),
        (Some("InPlace"), "apply", false),
        (Some("Recreate"), "recreate", false),
        (Some("RollingInPlace"), "apply", true),
        (Some("RollingRecreate"), "recreate", true),
    ] {
        let pods = json!([{"apiVersion": "v1", "resource": "pods", "updateStrategy": {"method": method}}]);
        let rule = |controller| {
            let rule = &first_of(controller)["children"][0];
            json!([rule["update"], rule["rolling"]])
        };
        assert_eq!(rule(composite(json!({"childResources": pods}))), json!([update, rolling]));
        assert_eq!(rule(decorator("zoo.test/v1", "geese", json!({"attachments": pods}))), json!([update, false]));
    }
}

#[test]
fn a_parent_is_written_to_only_as_far_as_its_kind_allows() {
    let entry = |api_version, resource| first_of(decorator(api_version, resource, json!({})))["spec"].take();
    let geese = entry("zoo.test/v1", "geese");
    assert_eq!(geese["parent"]["annotationSelector"], json!({"matchLabels": {"a": "b"}}));
    assert_eq!(json!([geese["name"], geese["writes"][1]["subresource"]]), json!(["flock-geese", "status"]));
    assert_eq!(entry("zoo.test/v2", "geese")["writes"].as_array().unwrap().len(), 1);
    let ignoring = first_of(composite(json!({"parentResource": {"ignoreStatusChanges": true}})));
    assert_eq!(json!([ignoring["status"], ignoring["spec"]["status"]]), json!(["returned", "guest"]));
    let crds = entry("apiextensions.k8s.io/v1", "customresourcedefinitions");
    assert_eq!(json!([crds["status"], crds["writes"]]), json!(["none", []]));
    assert_eq!(crds["name"].as_str().unwrap().len(), 24);
}

#[test]
fn a_webhook_gets_a_grant_and_the_operators_settings_stay() {
    let token = json!({"namespace": "zoo", "name": "token", "key": "token"});
    let service = json!({"url": null, "service": {"name": "hooks", "namespace": "zoo", "port": 81}, "path": "/s", "timeout": "20s"});
    let mut changes = webhook(service);
    changes["endpointConfigs"] = json!([{"host": "hooks.zoo:81", "authorization": {"secretRef": token}}]);
    changes["hooks"]["customize"] = json!({"version": "v2", "webhook": {"url": "http://hooks.zoo:81/c"}});
    let plan = plan_of(&[composite(changes)], None, &["v1/secrets".parse().unwrap()]).unwrap();
    let earlier = json!({"shards": 2, "grants": {"namespaces": ["pond"], "http": [{"origin": "http://old.zoo"}]}});
    let earlier: PluginSpec = serde_json::from_value(earlier).unwrap();
    let spec = document::spec(earlier, &plan, &[("A".into(), "1".into())]).unwrap();
    let spec = json!(crate::plugin::document::parse(&document::text("zoo", &spec).unwrap()).unwrap());
    let header = json!({"name": "Authorization", "prefix": "Bearer ", "secretKeyRef": token});
    assert_eq!(spec["grants"]["http"], json!([{"origin": "http://hooks.zoo:81", "header": header}]));
    assert_eq!(
        json!([spec["shards"], spec["grants"]["namespaces"], spec["config"]]),
        json!([2, ["pond"], {"env": {"A": "1"}}])
    );
    let secrets = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]});
    assert!(spec["grants"]["rules"].as_array().unwrap().contains(&secrets), "{spec}");
    assert_eq!(plan.waiting.as_secs(), 30);
}

#[test]
fn the_controllers_own_file_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("flock.yaml"), composite(json!({})).to_string()).unwrap();
    assert!(document::earlier(&folder.path().join("flock.wasm")).unwrap_err().to_string().contains("another -o"));
}

#[test]
fn a_python_hook_brings_the_modules_that_it_imports_and_no_other_file() {
    let hook = "\u{feff}import json, yaml as y\r\n# import gone\r\nfrom lib import (\r\n    pods,\r\n)\r\ndef f():\r\n  import tools\r\n";
    let files = [
        ("sync.py", hook),
        ("tools.py", "from urllib import request"),
        ("lib/__init__.py", ""),
        ("lib/pods.py", "from .names import name"),
        ("lib/names.py", "import sync"),
        ("passwords.py", ""),
    ];
    let source = source_of(&files, &composite(json!({}))).unwrap();
    assert_eq!(
        Vec::from_iter(source.files.keys()),
        ["lib/__init__.py", "lib/names.py", "lib/pods.py", "sync.py", "tools.py"]
    );
    assert_eq!(Vec::from_iter(source.imports.keys()), ["json", "urllib", "yaml"]);
    assert!(guest::libraries(&source, "import json\n").contains(r#"import_module("urllib.request")"#));
    assert_eq!(guest::libraries(&source, "import json\nimport urllib\nimport yaml\n"), "");
}

#[test]
fn related_kinds_are_found_in_the_source() {
    let controller = composite(json!({"hooks": {"customize": {"webhook": {"url": "http://hooks.zoo/customize"}}}}));
    let rules = "[{apiVersion: 'zoo.test/v1', resource: 'geese', namespaceSelector: {}}, {\"resource\": \"ducks\"}]";
    let files = [("sync.js", "data = 'secrets'"), ("customize.js", "require('./rules')"), ("rules.js", rules)];
    let source = source_of(&files, &controller).unwrap();
    assert_eq!(source.routes, ["customize.js"]);
    let plan = plan_of(&[controller], Some(&source), &[]).unwrap();
    let reads = json!(plan)["controllers"][0]["spec"]["reads"].take();
    assert_eq!(Vec::from_iter(reads.as_array().unwrap().iter().map(|read| &read["kind"])), ["Goose", "Namespace"]);
    assert!(plan.notes[0].contains("--related APIVERSION/ducks") && plan.webhooks.is_empty());
}

#[test]
fn a_hook_that_cannot_stand_in_for_the_server_is_refused() {
    let error = |file, text: &str, changes| source_of(&[(file, text)], &composite(changes)).err().unwrap().to_string();
    assert!(error("sync.jsonnet", "", json!({})).contains("leave --hook out"));
    assert!(error("sync.py", &" ".repeat(5 << 20), json!({})).contains("larger than 4 MiB"));
    let elsewhere = json!({"hooks": {"finalize": {"webhook": {"url": "http://other.zoo/f"}}}});
    assert!(error("sync.py", "", elsewhere).contains("http://hooks.zoo and http://other.zoo"));
}

#[test]
fn a_hook_that_calls_out_is_refused_and_an_unset_variable_is_noted() {
    let check =
        |file, text| needs::check(&source_of(&[(file, text)], &composite(json!({})))?, Some(&json!({"SET": ""})));
    for (file, text, name) in [
        ("a.py", "def f():\n  import requests", "requests"),
        ("a.py", "from urllib import request", "urllib.request"),
        ("a.py", "from kubernetes import client, config", "kubernetes.config"),
        ("a.js", "const a = await fetch(url)", "fetch"),
    ] {
        assert!(check(file, text).unwrap_err().to_string().contains(&format!("uses {name},")), "{text}");
    }
    let notes = check("a.py", "import urllib.parse\nos.getenv('IMAGE'), os.environ['SET']").unwrap();
    assert!(notes.len() == 1 && notes[0].contains("IMAGE"), "{notes:?}");
    assert!(check("a.js", "process.env.IMAGE").unwrap()[0].contains("IMAGE"));
}
