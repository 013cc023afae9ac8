//! What this suite's files share.

use windlass_e2e::stage::*;

pub fn with_options(object: Value, options: Value) -> Value {
    json!({"object": object, "options": options})
}

pub fn image_of(object: &Value) -> &str {
    let spec = object["spec"].pointer("/template/spec").unwrap_or(&object["spec"]);
    spec["containers"][0]["image"].as_str().unwrap()
}

#[track_caller]
pub fn assert_reported(stage: &Stage, reason: &str, words: &[&str]) {
    stage.wait_for("Show", "a", |show| {
        let ready = condition(show, "Ready");
        let message = ready["message"].as_str().unwrap_or_default();
        ready["reason"] == reason && words.iter().all(|word| message.contains(word))
    });
}

/// Kills the host when the server has taken this write, and before the host hears so.
#[track_caller]
pub fn kill_during(stage: &Stage, proxy: &Proxy, name: &'static str, cause: impl FnOnce()) {
    let cut = proxy.inject(Fault::HoldResponse, move |request| {
        request.is_write() && request.name == name && !request.uri.contains("dryRun")
    });
    cause();
    cut.wait_for_hits(1);
    stage.host.kill();
}
