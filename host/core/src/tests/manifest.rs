use super::*;
use crate::spec::manifest::StatusOwner;

fn parse(manifest: &Value) -> Result<Manifest, String> {
    Manifest::parse(&manifest.to_string()).map_err(|error| format!("{error:#}"))
}

fn with_crd(changes: Value) -> Value {
    with(manifest(json!({})), json!({"crds": [with(crd(), changes)]}))
}

#[test]
fn the_published_schema_is_current() {
    let path =
        std::path::Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../wit/1.1.0/manifest.schema.json");
    let schema = schemars::schema_for!(Manifest).to_value();
    if std::env::var_os("WINDLASS_BLESS").is_some() {
        std::fs::write(&path, format!("{schema:#}\n")).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    assert!(published == schema, "run this test with WINDLASS_BLESS=1 to write {}", path.display());
}

#[test]
fn a_bad_manifest_is_refused_with_its_cause() {
    let pod = |more: Value| json!([with(json!({"apiVersion": "v1", "kind": "Pod"}), more)]);
    let hpa =
        |version: &str| json!({"apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler"});
    let main = manifest(json!({}))["controllers"][0].clone();
    let second = |name: &str| json!({"controllers": [main, with(main.clone(), json!({"name": name}))]});
    let group =
        |group: &str| with_crd(json!({"metadata": {"name": format!("shows.{group}")}, "spec": {"group": group}}));
    for (manifest, cause) in [
        (json!({"name": "a", "version": "1"}), "missing field `controllers`"),
        (manifest(json!({"finaliser": true})), "controllers[0].finaliser: unknown field"),
        (manifest(json!({"name": "Main"})), "lower-case"),
        (manifest(json!({"concurrency": 0})), "concurrency must be"),
        (manifest(json!({"parent": {"fieldSelector": "a"}})), "fieldSelector"),
        (manifest(json!({"children": pod(json!({"apiVersion": "v1/../v1"}))})), "not an apiVersion"),
        (manifest(json!({"children": pod(json!({"adopt": "spec.selector"}))})), "not a JSON pointer"),
        (manifest(json!({"children": pod(json!({"omitEmpty": true}))})), "omitEmpty needs fields"),
        (manifest(json!({"children": pod(json!({"omitEmpty": true, "fields": []}))})), "omitEmpty needs fields"),
        (
            manifest(json!({"children": pod(json!({"omitEmpty": true, "fields": ["/status"], "adopt": "/spec"}))})),
            "cannot go with adopt",
        ),
        (
            manifest(json!({"children": pod(json!({"kind": "Secret", "omitEmpty": true, "fields": ["/data"]}))})),
            "not for Secrets",
        ),
        (manifest(json!({"children": [hpa("v1"), hpa("v2")]})), "twice"),
        (manifest(json!({"children": [crd::kind_name()]})), "can never be a child"),
        (manifest(json!({"writes": pod(json!({"verbs": [], "subresource": "../x"}))})), "not a subresource"),
        (with(manifest(json!({})), second("main")), "two controllers are named"),
        (with(manifest(json!({})), second("other")), "two controllers own the status"),
        (with(manifest(json!({})), json!({"crds": [crd(), crd()]})), "defined twice"),
        (with_crd(json!({"metadata": {"name": "other.example.com"}})), "must be named"),
        (with_crd(json!({"spec": {"versions": [{"name": "v1"}]}})), "needs a schema"),
        (with_crd(json!({"spec": {"conversion": {"strategy": "Webhook"}}})), "conversion webhook"),
        (group("storage.k8s.io"), "reserved"),
        (group("windlass.dev"), "reserved"),
    ] {
        let error = parse(&manifest).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
    parse(&group("x-k8s.io")).unwrap();
}

#[test]
fn managed_status_completes_the_crd_and_keeps_the_authors_fields() {
    let properties = json!({"url": {"type": "string"}, "observedGeneration": {"type": "integer", "minimum": 0}});
    let status = json!({"type": "object", "required": ["url"], "properties": properties});
    let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
    let parsed =
        parse(&with_crd(json!({"metadata": {"uid": "a"}, "spec": {"versions": [version]}, "status": {}}))).unwrap();
    assert_eq!(parsed.controllers[0].status_owner(), StatusOwner::Managed);
    let (crd, version) = (&parsed.crds[0], &parsed.crds[0]["spec"]["versions"][0]);
    assert_eq!((&crd["metadata"], &crd["status"]), (&json!({"name": "shows.example.com"}), &Value::Null));
    assert_eq!(version["subresources"], json!({"status": {}}));
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    let fields: Vec<_> = status["properties"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["conditions", "observedGeneration", "url"]);
    assert_eq!(status["properties"]["observedGeneration"], json!({"type": "integer", "format": "int64"}));
    assert_eq!((&status["default"], &status["required"]), (&json!({"observedGeneration": -1}), &Value::Null));
}

#[test]
fn other_kinds_of_status_leave_the_crd_alone() {
    assert_eq!(parse(&manifest(json!({"status": "guest"}))).unwrap().crds, [crd()]);
    let decorator = parse(&manifest(json!({"parent": {"apiVersion": "v1", "kind": "Pod"}}))).unwrap();
    assert_eq!(decorator.controllers[0].status_owner(), StatusOwner::None);
}
