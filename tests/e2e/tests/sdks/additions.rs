//! What every SDK must do of contract 1.1.0. `conformance.rs` runs these.

use crate::conformance::{HOST, Parent, TEXT};
use crate::echo_server;
use windlass_e2e::stage::{config_map, foreign_crd, merged, object};
use windlass_e2e::*;

fn message(parent: &Parent, reason: &str) -> String {
    let parent = parent.wait_for(|parent| condition(parent, "Ready")["reason"] == reason);
    condition(&parent, "Ready")["message"].as_str().unwrap().into()
}

pub fn the_options_of_1_1_reach_the_host(language: &'static str) {
    let parent = Parent::new(language);
    let with = |options: Value| json!({"case": "children", "args": {"children": [{"object": config_map("c", "1"), "options": options}]}});
    parent
        .ask(with(json!({"duringTeardown": true, "keepNulls": true, "rolling": {"group": "g", "maxUnavailable": 2}})));
    assert!(
        parent.ns.get(&parent.kind, language)["metadata"]["annotations"].to_string().contains("rolling.windlass.dev/")
    );
    // The host's refusal shows that it was sent.
    for (options, refusal) in [(json!({"runOnce": true}), "runOnce"), (json!({"guards": ["Undeclared"]}), "Undeclared")]
    {
        parent.set(with(options));
        assert!(message(&parent, "InvalidResponse").contains(refusal));
    }
    parent.ask(json!({"case": "children", "args": {"children": []}}));
    let children = [json!({"object": config_map("last", "1"), "options": {"duringTeardown": true}})];
    let plain = Parent::of_kind(language, "Plain", Cluster::shared().namespace(language));
    plain.set(json!({"case": "children", "args": {"children": children}}));
    assert!(message(&plain, "InvalidResponse").contains("duringTeardown"));
}

pub fn a_cel_rule_is_enforced(language: &'static str) {
    let parent = Parent::new(language);
    parent.ask(json!({"case": "echo"}));
    let refusal = parent.ns.try_patch(&parent.kind, language, &json!({"spec": {"case": "forbidden"}})).unwrap_err();
    assert!(refusal.message.contains("that case is forbidden"), "{refusal:?}");
}

pub fn discovery_follows_the_cluster(language: &'static str) {
    let (parent, group) = (Parent::new(language), format!("late.{language}.example.com"));
    let version = parent.ns.request("GET", "/version", None).unwrap();
    let minor: u64 = version["minor"].as_str().unwrap().parse().unwrap();
    let result = parent.ask(json!({"case": "discover", "args": {"apiVersion": format!("{group}/v1"), "kind": "Late"}}));
    assert_eq!(
        result,
        json!({"major": 1, "minor": minor, "gitVersion": version["gitVersion"], "serves": false, "hasPods": true})
    );

    let crd = parent.ns.create(&foreign_crd(&group, "Late", json!({})));
    parent.wait_for(|parent| parent["status"]["result"]["serves"] == true);
    parent.ns.delete("CustomResourceDefinition", name_of(&crd));
    parent.wait_for(|parent| parent["status"]["result"]["serves"] == false);
}

pub fn packed_files_are_read(language: &'static str) {
    let (parent, paths) = (Parent::new(language), json!(["deep/ü.txt", "empty"]));
    let read = |path: &str| parent.ask(json!({"case": "packed", "text": path}));
    assert_eq!(read("deep/ü.txt"), json!({"paths": paths, "bytes": TEXT.len(), "text": TEXT}));
    assert_eq!(read("empty"), json!({"paths": paths, "bytes": 0, "text": ""}));
    assert_eq!(read("../absent"), json!({"paths": paths}));
}

pub fn generated_secrets_are_made_once(language: &'static str) {
    let parent = Parent::new(language);
    let secrets = || parent.ns.list("Secret").into_iter().map(|secret| secret["data"].clone()).collect::<Vec<_>>();
    let result = parent.ask(json!({"case": "secrets", "text": "1"}));
    assert!(result["length"] == 32 && result["ca"].as_str().unwrap().starts_with("-----BEGIN CERTIFICATE-----"));
    let first = secrets();
    let [authority, _password, certificate] = &first[..] else { panic!("{} Secrets", first.len()) };
    assert_eq!(certificate["ca.crt"], authority["tls.crt"]);
    assert_eq!((parent.ask(json!({"case": "secrets", "text": "2"})), secrets()), (result, first));

    parent.ns.delete("Secret", &format!("{language}-password"));
    assert!(message(&parent, "SecretLost").contains("ConfigMap"));
    assert_eq!(secrets().len(), 2);
}

/// Nothing listens at a Service's address here, so only refusals are tried. The suite `operators` makes real calls.
pub fn only_the_parents_own_children_can_be_called(language: &'static str) {
    let (parent, origin) = (Parent::new(language), echo_server::start());
    let service = object("Service", "api", json!({"spec": {"selector": {"app": "api"}, "ports": [{"port": 80}]}}));
    parent.ns.create(&merged(service.clone(), json!({"metadata": {"name": "bystander"}})));
    for (url, refusal) in [
        ("http://api:81/", "api has no port 81"),
        ("http://bystander/", "bystander is neither granted nor a Service or Pod of this parent"),
        (&origin, "127.0.0.1 is neither granted nor a Service or Pod of this parent"),
    ] {
        let result = parent.ask(json!({"case": "call", "args": {"url": url, "service": service}}));
        assert!(result["error"].is_string(), "{result}");
        HOST.wait_for_log(refusal);
    }
}

pub fn the_languages_own_libraries_work(language: &'static str) {
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let expected = match language {
        "rust" => return,
        "ts" => json!({"sha256": sha256, "host": "xn--bcher-kva.example:8443"}),
        _ => json!({"sha256": sha256, "berlin": "02:00"}),
    };
    // Midnight in UTC, in summer.
    let spec = json!({"case": "library", "text": "abc", "number": 1_782_864_000, "args": {"url": "https://Bücher.example:8443/a"}});
    assert_eq!(Parent::new(language).ask(spec), expected);
}
