//! The three places where a failure shows, and what the other files share.

use windlass_e2e::stage::*;

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text:.2000}");
    }
}

pub fn message_of(value: &Value) -> &str {
    value["message"].as_str().unwrap_or_default()
}

#[track_caller]
pub fn failing_parents(host: &Host, reason: &str) -> f64 {
    let labels = [("plugin", "puppet"), ("controller", "main"), ("reason", reason)];
    host.metrics().sum("windlass_failing_parents", &labels)
}

#[track_caller]
pub fn wait_until_none_fails(host: &Host) {
    eventually("the gauge to clear", || host.metrics().sum("windlass_failing_parents", &[]) == 0.0);
}

/// Waits for the failure in a Warning Event and in the gauge.
#[track_caller]
pub fn wait_for_alarm(stage: &Stage, name: &str, reason: &str, parts: &[&str]) {
    let event = stage.wait_for_event(name, reason);
    assert_eq!(event["type"], "Warning", "{event}");
    assert_mentions(message_of(&event), parts);
    eventually(&format!("the gauge for {reason}"), || failing_parents(&stage.host, reason) >= 1.0);
}

/// Waits for the failure in the Show's condition as well, and returns the Show.
#[track_caller]
pub fn wait_for_report(stage: &Stage, name: &str, reason: &str, parts: &[&str]) -> Value {
    assert_mentions(&stage.wait_for_reason(name, reason), parts);
    wait_for_alarm(stage, name, reason, parts);
    let show = stage.get("Show", name);
    assert_eq!(condition(&show, "Ready")["status"], "False", "{}", show["status"]);
    show
}

#[track_caller]
pub fn warnings(api: &Api, name: &str) -> Vec<String> {
    let warnings = api.events(name).into_iter().filter(|event| event["type"] == "Warning");
    warnings.map(|event| format!("{}: {}", event["reason"], event["message"])).collect()
}

/// The Show must have stayed Ready throughout the watch, with no Warning.
#[track_caller]
pub fn assert_never_alarmed(stage: &Stage, name: &str, shows: &Watch) {
    stage.host.wait_until_at_rest();
    stage.patch("Show", name, &json!({"metadata": {"labels": {"watched": "to-here"}}}));
    for event in shows.until(|event| event["object"]["metadata"]["labels"]["watched"] == "to-here") {
        assert_eq!(condition(&event["object"], "Ready")["status"], "True", "{}", event["object"]["status"]);
    }
    assert_eq!(warnings(stage, name), NOTHING);
}

pub fn writes_to(name: &str) -> impl Fn(&ProxiedRequest) -> bool + use<> {
    let name = name.to_owned();
    move |request| request.is_write() && (request.name == name || request.json()["metadata"]["name"] == name)
}

pub fn target(object: &Value) -> Value {
    kind_with(object["kind"].as_str().unwrap(), json!({"name": name_of(object), "uid": uid_of(object)}))
}

/// The ResourceQuota `q`, once it is enforced.
#[track_caller]
pub fn set_quota(api: &Api, hard: Value) {
    api.apply(&object("ResourceQuota", "q", json!({"spec": {"hard": hard}})));
    api.wait_for("ResourceQuota", "q", |quota| {
        quota["status"]["hard"] == hard
            && hard.as_object().unwrap().keys().all(|key| quota["status"]["used"][key].is_string())
    });
}

/// Admission learns of its rules from a watch, so they bind a moment after they are stored.
#[track_caller]
pub fn wait_until_refused(api: &Api, object: &Value, why: &str) {
    let path = format!("{}?dryRun=All", api.path(object["kind"].as_str().unwrap()));
    eventually(&format!("a refusal with {why:?}"), || {
        match api.request("POST", &path, Some(("application/json", object))) {
            Err(error) if error.message.contains(why) => Ok(()),
            other => Err(other),
        }
    });
}
