use crate::fixtures::*;
use windlass_e2e::stage::*;

/// The password is random until it is stored, and the data has a copy.
fn script() -> Value {
    let password = json!({"$if": "/reads/own", "then": "${/reads/own/0/data/password}", "else": "${/results/random}"});
    let secret = object("Secret", "password", json!({"data": {"password": password}}));
    let children = [
        object("ConfigMap", "data", json!({"data": {"password": password}})),
        with_options(secret, json!({"guards": ["ConfigMap/data"]})),
    ];
    json!({"reads": {"own": {"children": kind("Secret")}}, "do": [{"random": true}], "children": children})
}

#[test]
fn a_generated_secret_comes_first_and_is_not_made_anew_while_its_data_remains() {
    let (mut stage, proxy) = Stage::proxied("guards", &managing(&["Secret", "ConfigMap"]));
    kill_during(&stage, &proxy, "password", || drop(stage.show("a", script())));
    assert_eq!(stage.names("ConfigMap"), NOTHING);
    stage.host.restart();
    stage.wait_for_reason("a", "Reconciled");
    let data = stage.get("Secret", "password")["data"].take();

    stage.delete("Secret", "password");
    assert_reported(&stage, "SecretLost", &["Secret", "password", "ConfigMap", "data", "Restore it"]);
    stage.wait_for_event("a", "SecretLost");
    stage.host.restart();
    stage.poke("Show", "a");
    assert_eq!((stage.list("Secret").len(), &stage.get("ConfigMap", "data")["data"]), (0, &data));

    stage.create(&object("Secret", "password", json!({"data": data})));
    assert_reported(&stage, "ChildConflict", &["windlass adopt show/a -n"]);
    stage.host.command(&["adopt", "show/a"]).run().success();
    stage.wait_for_reason("a", "Reconciled");
    assert_eq!(
        [stage.get("Secret", "password")["data"].take(), stage.get("ConfigMap", "data")["data"].take()],
        [data.clone(), data.clone()]
    );

    stage.delete("Secret", "password");
    assert_reported(&stage, "SecretLost", &[]);
    stage.delete("ConfigMap", "data");
    stage.wait_for("ConfigMap", "data", |map| map["data"] != data);
}

#[test]
fn nor_is_one_made_for_data_that_the_parent_has_yet_to_adopt() {
    let stage = Stage::start("found", &managing(&["Secret", "ConfigMap"]));
    stage.create(&config_map("data", "1"));
    stage.show("a", script());
    assert_reported(&stage, "SecretLost", &["ConfigMap", "exists already", "windlass adopt"]);
    stage.host.command(&["adopt", "show/a"]).run().success();
    stage.wait_for("Show", "a", |show| has_condition(show, "Stalled", "True"));
    assert_eq!(stage.names("Secret"), NOTHING);

    let stray = with_options(object("Secret", "other", json!({})), json!({"guards": ["ConfigMap/dtaa"]}));
    stage.show("b", json!({"children": [stray]}));
    stage.wait_for_event("b", "GuardsNothing");
}
