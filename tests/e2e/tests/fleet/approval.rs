use crate::fixtures::*;

fn approving(spec: Value, upgrade: Value) -> Value {
    merged(spec, json!({"upgrade": upgrade}))
}

#[track_caller]
fn wait_for_hold(stage: &Stage, reason: &str, unlike: &Value) -> Value {
    let is_new = |plugin: &Value| plugin["hold"]["reason"] == reason && plugin["hold"] != *unlike;
    stage.host.wait_for_plugin("puppet", is_new)["hold"].take()
}

fn settings(hold: &Value) -> Value {
    serde_saphyr::from_str(hold["asDocument"].as_str().unwrap()).unwrap()
}

#[track_caller]
fn assert_pages(stage: &Stage, count: usize) {
    eventually("the pages", || stage.names("ConfigMap").len() == count);
    stage.host.wait_until_at_rest();
    assert_eq!(stage.names("ConfigMap").len(), count);
}

#[test]
fn an_approval_in_the_document_covers_that_version_only_and_does_not_undo_a_rollback() {
    let mut stage = start("gitops", &with_pages(9));
    stage.settle("a", json!({}));
    stage.host.put_document("puppet", &with_pages(6));
    let first = wait_for_hold(&stage, "TooManyDeletes", &Value::Null);
    stage.host.put_document("puppet", &approving(with_pages(6), merged(settings(&first), json!({"waive": []}))));
    stage.host.wait_for_plugin("puppet", |plugin| plugin["error"].to_string().contains("approval does not cover this"));
    assert_pages(&stage, 9);
    stage.host.put_document("puppet", &approving(with_pages(6), settings(&first)));
    assert_pages(&stage, 6);

    stage.host.command(&["rollback", "puppet"]).run().success();
    stage.host.restart();
    let rolled_back = wait_for_hold(&stage, "RolledBack", &Value::Null);
    assert_pages(&stage, 9);
    stage.host.put_document("puppet", &approving(with_pages(6), settings(&rolled_back)));
    let again = wait_for_hold(&stage, "TooManyDeletes", &Value::Null);
    let both = merged(settings(&again), json!({"waive": ["RolledBack", "TooManyDeletes"]}));
    stage.host.put_document("puppet", &approving(with_pages(6), both.clone()));
    assert_pages(&stage, 6);
    assert_has(&stage.host.command(&["rollback", "puppet"]).run().failure(2), &["waives RolledBack"]);

    stage.host.put_document("puppet", &approving(with_pages(0), both));
    wait_for_hold(&stage, "TooManyDeletes", &again);
    assert_pages(&stage, 6);
}

#[test]
fn the_digest_of_a_component_approves_new_code_and_no_later_config() {
    let stage = start("gitops-code", &with_pages(9));
    stage.settle("a", json!({}));
    stage.host.put_document("puppet", &with_pages(6));
    let same_code = wait_for_hold(&stage, "TooManyDeletes", &Value::Null);
    // With an empty custom section.
    stage.host.put_file("puppet.wasm", [std::fs::read(guest("puppet")).unwrap(), vec![0, 2, 1, b'x']].concat());
    let new_code = wait_for_hold(&stage, "TooManyDeletes", &same_code);
    let by_digest = json!({"approve": new_code["digest"]});
    stage.host.put_document("puppet", &approving(with_pages(6), by_digest.clone()));
    assert_pages(&stage, 6);
    stage.host.put_document("puppet", &approving(with_pages(0), by_digest));
    wait_for_hold(&stage, "TooManyDeletes", &new_code);
    assert_pages(&stage, 6);
}
