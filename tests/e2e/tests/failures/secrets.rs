//! Near a Secret, a refusal is shown without the Secret's values, and with all the rest.

use crate::checks::*;
use windlass_e2e::stage::*;

const PASSWORD: &str = "hunter2!pass";
const ENCODED: &str = "aHVudGVyMiFwYXNz";

fn secret(name: &str) -> Value {
    object("Secret", name, json!({"stringData": {"password": PASSWORD}}))
}

#[test]
fn the_servers_explanation_is_shown_and_the_values_are_not() {
    let children = ["ConfigMap", "Secret", "Service", "Pod"].map(kind);
    let spec = puppet(json!({"children": children, "reads": [kind("Secret")]}));
    let stage = Stage::start("secrets", &granted(spec, json!({"rules": [rule("", "secrets", &["get", "list"])]})));
    stage.apply(&secret("login"));
    set_quota(&stage, json!({"pods": "0"}));
    let _webhook = Webhook::validating(&stage, &["configmaps", "secrets"], &["CREATE"], |request| {
        let object = &request["object"];
        let refusal = format!("{} is too weak, and so is {PASSWORD}; ask the vault team", object["data"]);
        (object["metadata"]["name"] == "weak").then_some((400, refusal))
    });

    let reading =
        |child| json!({"reads": {"login": kind_with("Secret", json!({"name": "login"}))}, "children": [child]});
    let copy = config_map("weak", "db://me:${/reads/login/0/data/password}@host");
    let label = labelled(json!({"password": PASSWORD}), config_map("c", "1"));
    let misspelt = merged(config_map("d", "1"), json!({"colour": "red"}));
    let cases = [
        ("unrelated", reading(service("s", 70_000)), "ChildInvalid", "must be between 1 and 65535"),
        ("misspelt", reading(misspelt), "ChildInvalid", "colour"),
        ("quota", reading(pod("p", "one")), "QuotaExceeded", "exceeded quota: q"),
        ("copied", reading(copy), "AdmissionDenied", "ask the vault team"),
        ("returned", json!({"children": [secret("weak")]}), "AdmissionDenied", "ask the vault team"),
        ("sibling", json!({"children": [secret("fine"), label]}), "ChildInvalid", "a valid label must"),
    ];
    for (name, script, ..) in &cases {
        stage.show(name, script.clone());
    }

    for (name, _, reason, explanation) in cases {
        let show = wait_for_report(&stage, name, reason, &[explanation]);
        let told = format!("{} {:?} {}", show["status"], stage.events(name), stage.host.process().output());
        assert!(!told.contains("hunter2") && !told.contains(ENCODED), "{told}");
    }
}
