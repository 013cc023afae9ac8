//! A rewrite by admission is left alone while it lasts, and repaired when it ends.

use crate::fixtures::*;
use windlass_e2e::stage::*;

const KINDS: [&str; 2] = ["ConfigMap", "Secret"];
/// Base64, so that a Secret can hold them.
const OURS: &str = "b3Vycw==";
const REWRITTEN: &str = "aG9vaw==";

fn resyncing(kinds: &[&str]) -> Value {
    puppet(json!({"children": kinds.iter().map(|name| kind(name)).collect::<Value>(), "resyncSeconds": 2}))
}

fn children(version: &str) -> Value {
    let data = json!({"data": {"key": OURS, "other": OURS}});
    json!(KINDS.map(|kind| labelled(json!({"version": version}), object(kind, "c", data.clone()))))
}

fn rewriting(stage: &Stage, operations: &[&str]) -> Webhook {
    let rewrite = |_: &Value| json!([{"op": "add", "path": "/data/key", "value": REWRITTEN}]);
    Webhook::mutating(stage, &["configmaps", "secrets"], operations, rewrite)
}

#[track_caller]
fn wait_for_data(stage: &Stage, key: &str) {
    for kind in KINDS {
        stage.wait_for(kind, "c", |child| child["data"] == json!({"key": key, "other": OURS}));
    }
}

#[track_caller]
fn assert_resyncs_write_nothing(stage: &Stage) {
    stage.host.wait_until_at_rest();
    stage.take_writes();
    let passes = stage.host.passes();
    eventually("two resyncs", || stage.host.passes() >= passes + 2);
    assert_eq!(stage.take_writes(), NOTHING);
}

#[test]
fn a_rewritten_value_is_quiet_while_the_webhook_lasts_and_repaired_by_the_next_resync() {
    let stage = Stage::start("rewritten", &resyncing(&KINDS));
    let webhook = rewriting(&stage, &["CREATE", "UPDATE"]);
    converge(&stage, children("1"));
    wait_for_data(&stage, REWRITTEN);
    assert_eq!(stage.take_writes().len(), KINDS.len());
    assert_resyncs_write_nothing(&stage);
    assert!(has_condition(&stage.get("Show", "a"), "Ready", "True"));

    drop(webhook);
    wait_for_data(&stage, OURS);
    assert_resyncs_write_nothing(&stage);
}

#[test]
fn a_restart_repairs_a_value_rewritten_in_an_update_only_once_the_webhook_is_gone() {
    let mut stage = Stage::start("rewritten-update", &managing(&KINDS));
    converge(&stage, children("1"));
    let webhook = rewriting(&stage, &["CREATE", "UPDATE"]);
    converge(&stage, children("2"));
    wait_for_data(&stage, REWRITTEN);
    stage.assert_no_writes_after_restart();

    stage.host.kill();
    drop(webhook);
    stage.host.restart();
    wait_for_data(&stage, OURS);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_hand_edit_of_a_rewritten_child_is_put_back_without_a_resync() {
    let mut stage = Stage::start("rewritten-edited", &managing(&KINDS));
    let _webhook = rewriting(&stage, &["CREATE", "UPDATE"]);
    converge(&stage, children("1"));
    for kind in KINDS {
        stage.patch(kind, "c", &json!({"data": {"other": "aGFuZA=="}}));
    }
    wait_for_data(&stage, REWRITTEN);
    stage.assert_no_writes_after_restart();
}

#[test]
fn a_key_that_a_webhook_removed_comes_back_when_the_webhook_goes() {
    let stage = Stage::start("removed-key", &resyncing(&KINDS));
    let webhook = Webhook::mutating(&stage, &["configmaps", "secrets"], &["CREATE", "UPDATE"], |request| {
        let removal = json!({"op": "remove", "path": "/data/key"});
        request.pointer("/object/data/key").map(|_| removal).into_iter().collect()
    });
    converge(&stage, children("1"));
    assert_eq!(KINDS.map(|kind| stage.get(kind, "c")["data"]["key"].is_null()), [true, true]);
    assert_resyncs_write_nothing(&stage);

    drop(webhook);
    wait_for_data(&stage, OURS);
}

#[test]
fn an_image_that_is_rewritten_only_at_creation_is_left_alone() {
    let mut stage = Stage::start("mirror", &resyncing(&["Pod"]));
    let mirror = |_: &Value| json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "mirror/a"}]);
    let _webhook = Webhook::mutating(&stage, &["pods"], &["CREATE"], mirror);
    let modes = ["apply", "recreate"];
    converge(&stage, json!(modes.map(|mode| with_mode(mode, pod(mode, "a")))));
    assert_eq!(stage.take_writes().len(), modes.len());

    assert_resyncs_write_nothing(&stage);
    stage.assert_no_writes_after_restart();
    assert_eq!(modes.map(|mode| image_of(&stage.get("Pod", mode)).clone()), ["mirror/a", "mirror/a"]);
}
