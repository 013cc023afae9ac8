//! The bundled `secret-sync` plugin.

use parking_lot::{Mutex, MutexGuard};
use windlass_e2e::stage::*;

const ALLOW: &str = "sync.windlass.dev/allow-namespaces";

/// The source's namespace, with a host that watches the whole cluster and so must be the only one.
fn start(prefix: &str) -> (MutexGuard<'static, ()>, Stage) {
    static ALONE: Mutex<()> = Mutex::new(());
    let alone = ALONE.lock();
    (alone, Stage { ns: cluster().namespace(prefix), host: cluster().host().plugin("secret-sync").start() })
}

fn sync(stage: &Stage, kind: &str) {
    stage.apply(&json!({
        "apiVersion": "sync.windlass.dev/v1alpha1", "kind": "SecretSync", "metadata": {"name": stage.name},
        "spec": {
            "source": {"kind": kind, "namespace": stage.name, "name": "shared"},
            "namespaceSelector": {"matchLabels": {"wants": stage.name}},
        },
    }));
}

fn selected(stage: &Stage, prefix: &str) -> Namespace {
    let ns = cluster().namespace(prefix);
    ns.patch("Namespace", &ns.name, &json!({"metadata": {"labels": {"wants": stage.name}}}));
    ns
}

fn source(kind: &str, allowed: &str, rest: Value) -> Value {
    merged(object(kind, "shared", json!({"metadata": {"annotations": {ALLOW: allowed}}})), rest)
}

#[test]
fn copies_follow_the_source_and_the_namespaces() {
    let (_alone, mut stage) = start("source");
    let early = selected(&stage, "team");
    sync(&stage, "Secret");
    wait_for_reason(&stage, "SecretSync", &stage.name, "SourceNotShared");
    stage.apply(&source("Secret", "team-*", json!({"data": {"old": "YQ=="}})));
    let copy = early.wait_for("Secret", "shared", |copy| copy["data"] == json!({"old": "YQ=="}));
    assert!(copy["metadata"]["annotations"][ALLOW].is_null());

    let late = selected(&stage, "team");
    let data = json!({"new": "Yg=="});
    stage.apply(&source("Secret", "team-*", json!({"data": data})));
    for ns in [&early, &late] {
        ns.wait_for("Secret", "shared", |copy| copy["data"] == data);
    }
    late.patch("Secret", "shared", &json!({"data": {"new": "Yw=="}}));
    late.wait_for("Secret", "shared", |copy| copy["data"] == data);
    stage.wait_for("SecretSync", &stage.name, |sync| {
        sync["status"]["copies"] == 2 && has_condition(sync, "Ready", "True")
    });
    stage.assert_no_writes_after_restart();

    stage.delete("Secret", "shared");
    wait_for_reason(&stage, "SecretSync", &stage.name, "SourceNotShared");
    early.patch("Namespace", &early.name, &json!({"metadata": {"labels": {"wants": null}}}));
    early.wait_until_gone("Secret", "shared");
    assert_eq!(late.get("Secret", "shared")["data"], data);

    stage.apply(&source("Secret", "team-*", json!({"type": "example.com/other", "data": data})));
    late.wait_for("Secret", "shared", |copy| copy["type"] == "example.com/other");
    stage.delete("SecretSync", &stage.name);
    late.wait_until_gone("Secret", "shared");
    assert!(stage.find("Secret", "shared").is_some());
}

#[test]
fn copies_go_only_where_the_source_allows_and_never_over_someone_elses_object() {
    let (_alone, stage) = start("source");
    let [allowed, taken, intruder] = ["team", "team", "intruder"].map(|prefix| selected(&stage, prefix));
    let theirs = taken.apply(&config_map("shared", "theirs"));
    let content = json!({"data": {"key": "ours"}, "binaryData": {"bytes": "AA=="}});
    stage.apply(&source("ConfigMap", "team-*", content.clone()));
    sync(&stage, "ConfigMap");

    assert!(wait_for_reason(&stage, "SecretSync", &stage.name, "ChildConflict").contains(&taken.name));
    assert_eq!(allowed.get("ConfigMap", "shared")["binaryData"], content["binaryData"]);
    assert_eq!(stage.get("SecretSync", &stage.name)["status"]["deniedNamespaces"], 1);
    assert_eq!(intruder.find("ConfigMap", "shared"), None);

    stage.apply(&source("ConfigMap", "", content));
    allowed.wait_until_gone("ConfigMap", "shared");
    assert_eq!(taken.get("ConfigMap", "shared"), theirs);
    stage.delete("SecretSync", &stage.name);
}
