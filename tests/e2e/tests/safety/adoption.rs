//! An adopted `recreate` child is replaced when it differs, and only then.

use crate::fixtures::*;
use windlass_e2e::stage::*;

fn member(mode: &str) -> Value {
    labelled(json!({"app": "herd"}), with_container(pod("p", "a"), json!({"env": [{"name": "MODE", "value": mode}]})))
}

/// A stage, and the Pod `member("theirs")` that somebody else made in it.
fn stage_with_stray(prefix: &str) -> (Stage, Value) {
    let spec = puppet(json!({"children": [kind_with("Pod", json!({"adopt": "/spec/selector"}))]}));
    let stage =
        Stage::start(prefix, &granted(spec, json!({"rules": [rule("", "pods", &["list", "patch", "delete"])]})));
    let stray = stage.create(&member("theirs"));
    (stage, stray)
}

fn script(pod: Value) -> Value {
    json!({"selector": {"matchLabels": {"app": "herd"}}, "children": [with_mode("recreate", pod)]})
}

#[track_caller]
fn is_replaced(stage: &mut Stage, stray: &Value) {
    let parent = stage.show("a", script(member("ours")));
    let new = stage.wait_for("Pod", "p", |pod| uid_of(pod) != uid_of(stray));
    assert_eq!(new["spec"]["containers"][0]["env"][0]["value"], "ours");
    assert_eq!(owner_of(&new), uid_of(&parent));
    wait_until_written(stage, "a");
    stage.assert_no_writes_after_restart();
}

#[test]
fn an_adopted_pod_that_differs_is_replaced() {
    let (mut stage, stray) = stage_with_stray("adopted-differs");
    is_replaced(&mut stage, &stray);
}

#[test]
fn an_adopted_pod_that_matches_is_kept_until_the_plugin_changes_it() {
    let (mut stage, stray) = stage_with_stray("adopted-matches");
    let parent = stage.show("a", script(member("theirs")));
    wait_until_written(&stage, "a");
    stage.assert_no_writes_after_restart();
    assert_same_object(&stage, &stray);
    assert_eq!(owner_of(&stage.get("Pod", "p")), uid_of(&parent));
    is_replaced(&mut stage, &stray);
}

#[test]
fn an_adopted_pod_is_not_deleted_for_an_invalid_successor() {
    let (stage, stray) = stage_with_stray("adopted-invalid");
    stage.show("a", script(with_container(member("ours"), json!({"image": ""}))));
    assert_reported(&stage, "ChildInvalid", &["Pod p", "image"]);
    stage.host.wait_until_at_rest();
    assert_same_object(&stage, &stray);
}
