use crate::fixtures::*;
use windlass_e2e::stage::*;

const MEMBERS: [&str; 3] = ["c", "b", "a0"];
const RECORD: &str = "rolling.windlass.dev/puppet.main";

fn members(image: &str, max_unavailable: u32) -> Value {
    let rolling = json!({"rolling": {"group": "members", "maxUnavailable": max_unavailable}});
    json!({"children": MEMBERS.map(|name| with_options(workload("Deployment", name, image, 1), rolling.clone()))})
}

#[track_caller]
fn assert_images(stage: &Stage, images: [&str; 3]) {
    let found = || MEMBERS.map(|name| stage.find("Deployment", name).map(|member| image_of(&member).to_owned()));
    eventually(&format!("{images:?}"), || {
        if found() == images.map(|image| Some(image.into())) { Ok(()) } else { Err(found()) }
    });
    stage.host.wait_until_at_rest();
    assert_eq!(found(), images.map(|image| Some(image.into())));
}

fn start(stage: &Stage) {
    stage.settle("a", members("1", 1));
    MEMBERS.iter().for_each(|name| finish_rollout(stage, name));
    stage.wait_for_reason("a", "Reconciled");
}

#[test]
fn members_change_in_order_and_the_others_stay_repaired_through_a_restart() {
    let (mut stage, proxy) = Stage::proxied("rolling", &managing(&["Deployment"]));
    start(&stage);
    kill_during(&stage, &proxy, "c", || drop(stage.show("a", members("2", 1))));
    stage.delete("Deployment", "a0");
    stage.host.restart();
    assert_images(&stage, ["2", "1", "1"]);
    assert_reported(&stage, "RollingUpdate", &["members: 0 of 3 updated", "Deployment c"]);
    stage.kubectl(&["set", "image", "deployment/b", "main=edited"]);
    assert_images(&stage, ["2", "1", "1"]);
    stage.assert_no_writes_after_restart();

    for name in ["b", "c"] {
        finish_rollout(&stage, name);
    }
    assert_reported(&stage, "RollingUpdate", &["members: 1 of 3 updated", "Deployment a0"]);
    assert_images(&stage, ["2", "1", "1"]);
    for (name, images) in [("a0", ["2", "2", "1"]), ("b", ["2", "2", "2"])] {
        finish_rollout(&stage, name);
        assert_images(&stage, images);
    }
    finish_rollout(&stage, "a0");
    stage.wait_for_reason("a", "Reconciled");
    stage.assert_no_writes_after_restart();

    stage.show("a", members("3", 2));
    assert_images(&stage, ["3", "3", "2"]);
}

#[test]
fn a_member_that_does_not_come_back_stops_it_and_is_the_first_to_be_mended() {
    let stage = Stage::start("rolling-stuck", &managing(&["Deployment"]));
    start(&stage);
    stage.settle("a", members("2", 1));
    finish_rollout(&stage, "c");
    assert_images(&stage, ["2", "2", "1"]);
    let late = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let status =
        json!({"observedGeneration": stage.get("Deployment", "b")["metadata"]["generation"], "conditions": [late]});
    stage.patch("Deployment", "b/status", &json!({"status": status}));
    assert_reported(&stage, "ChildFailed", &["members: 1 of 3 updated", "Deployment b"]);

    stage.show("a", members("1", 1));
    assert_images(&stage, ["2", "1", "1"]);
}

#[test]
fn a_record_that_the_host_did_not_write_for_this_parent_creates_nothing() {
    let mut stage = Stage::start("rolling-forged", &managing(&["Deployment"]));
    let foreign = stage.settle("other", members("forged", 1))["metadata"]["annotations"][RECORD].take();
    stage.delete("Show", "other");
    eventually("its children to go", || stage.names("Deployment").is_empty());
    start(&stage);
    stage.host.kill();
    stage.patch("Show", "a", &json!({"metadata": {"annotations": {RECORD: foreign}}}));
    let creations = stage.watch("Deployment");
    stage.delete("Deployment", "a0");
    stage.host.restart();
    assert_images(&stage, ["1", "1", "1"]);
    assert!(!json!(creations.drain()).to_string().contains("\"forged\""));
}

#[test]
fn members_keep_their_earlier_content_when_the_change_comes_by_a_replace_of_the_parent() {
    let stage = Stage::start("rolling-replaced", &managing(&["Deployment"]));
    start(&stage);
    stage.replace_show("a", members("2", 1));
    assert_images(&stage, ["2", "1", "1"]);
    stage.delete("Deployment", "a0");
    assert_images(&stage, ["2", "1", "1"]);
}

#[test]
fn a_deleted_member_comes_back_as_it_was_while_its_new_content_is_refused() {
    let mut stage = Stage::start("rolling-refused", &managing(&["Deployment"]));
    start(&stage);
    stage.host.kill();
    stage.delete("Deployment", "c");
    stage.show("a", members("", 1));
    stage.host.restart();
    for _ in ["it was missing when its turn came", "it goes after its change was refused"] {
        assert_reported(&stage, "ChildInvalid", &["Deployment", "image"]);
        assert_images(&stage, ["1", "1", "1"]);
        finish_rollout(&stage, "c");
        stage.host.wait_until_at_rest();
        stage.delete("Deployment", "c");
    }
    assert_images(&stage, ["1", "1", "1"]);
    stage.show("a", members("2", 1));
    assert_images(&stage, ["2", "1", "1"]);
}
