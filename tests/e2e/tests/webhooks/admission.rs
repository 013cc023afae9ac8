use crate::fixtures::*;
use windlass_e2e::stage::{granted, merged, object, rule};

#[test]
fn objects_are_refused_defaulted_read_and_written_in_both_versions_and_a_restart_writes_only_the_address() {
    let shop = Shop::new("both");
    let mut host = shop.start(&shop.both_versions(json!({})));
    for version in ["v1", "v2"] {
        let refusal = shop.ns.try_create(&shop.object(version, "big", 11)).unwrap_err();
        assert_has(&refusal.body, &["spec.size: is over 10", r#""field":"spec.size""#]);
        shop.ns.create(&shop.object(version, version, 3));
        assert_eq!(shop.ns.get(&shop.kind("v1"), version)["spec"], json!({"size": 3, "color": "grey"}));
        assert_eq!(shop.ns.get(&shop.kind("v2"), version)["spec"], json!({"count": 3, "color": "grey"}));
    }
    shop.ns.apply(&shop.object("v2", "v1", 4));
    assert_eq!(shop.ns.get(&shop.kind("v1"), "v1")["spec"]["size"], 4);
    assert!(host.metrics().sum("windlass_webhook_requests_total", &[("result", "refused")]) >= 2.0);

    host.wait_until_at_rest();
    host.take_writes();
    host.restart();
    shop.wait_until_hooked(&host);
    let mut written: Vec<_> = host.take_writes().into_iter().map(|write| write.resource).collect();
    written.sort();
    assert_eq!(
        written,
        ["customresourcedefinitions", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
    );
}

#[test]
fn an_object_that_breaks_a_new_rule_can_still_be_labelled_released_and_deleted_even_with_no_host() {
    let shop = Shop::new("old");
    // Stored in another version than that of the webhook.
    let spec = |config| shop.spec(&["v1", "v2"], "v2", config);
    let (host, kind) = (shop.start(&spec(json!({}))), shop.kind("v2"));
    for name in ["a", "b"] {
        shop.ns.create(&merged(shop.object("v2", name, 9), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    }
    let strict = merged(spec(json!({"max": 5})), json!({"upgrade": {"gate": false}}));
    host.put_document(NAME, &strict);
    eventually("the new rule", || shop.dry_run(&shop.object("v1", "c", 9)).is_err());
    shop.ns.try_patch(&kind, "a", &json!({"spec": {"count": 8}})).unwrap_err();
    shop.ns.patch(&kind, "a", &json!({"metadata": {"labels": {"team": "a"}}}));
    for name in ["a", "b"] {
        shop.ns.delete(&kind, name);
        shop.ns.patch(&kind, name, &json!({"metadata": {"finalizers": null}}));
        shop.ns.wait_until_gone(&kind, name);
        if name == "a" {
            host.kill();
            assert_has(
                &shop.ns.try_create(&shop.object("v1", "c", 1)).unwrap_err().message,
                &["failed calling webhook"],
            );
        }
    }
}

#[test]
fn another_kind_needs_a_grant_and_is_never_hooked_in_the_hosts_namespace_or_stopped_by_a_failure() {
    let shop = Shop::new("foreign");
    let webhook = json!({"apiVersion": "v1", "kind": "PodTemplate", "validate": true});
    let spec =
        json!({"config": {"manifest": {"name": NAME, "version": "1", "controllers": [], "webhooks": [webhook]}}});
    let host = shop.host(&spec).webhooks().start();
    assert_has(text(&host.plugin(NAME)["error"]), &["not granted", "podtemplates", "validate"]);
    assert_eq!(shop.configuration(&host), None);

    host.put_document(NAME, &granted(spec, json!({"rules": [rule("", "podtemplates", &["get", "list", "validate"])]})));
    let pod = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
    let template = |label| {
        labelled(
            json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": label}, "template": pod}),
            label,
            "",
        )
    };
    eventually("the webhook", || shop.dry_run(&template("bad")).is_err_and(|error| error.message.contains("is bad")));
    shop.ns.in_namespace(host.state_namespace()).create(&template("bad"));
    shop.ns.create(&template("spin"));
    host.kill();
    shop.ns.create(&template("bad"));
}

#[test]
fn a_host_with_no_address_says_what_the_plugin_needs() {
    let shop = Shop::new("none");
    let host = shop.host(&shop.both_versions(json!({}))).start();
    assert_has(text(&host.plugin(NAME)["error"]), &["--webhook-addr"]);
    assert_eq!(shop.ns.find("CustomResourceDefinition", &shop.crd_name()), None);
}

#[test]
fn a_call_is_cut_short_and_endless_passes_keep_no_other_waiting() {
    let shop = Shop::new("busy");
    let mut spec = merged(shop.both_versions(json!({})), json!({"limits": {"timeout": "10m"}}));
    spec["config"]["manifest"]["controllers"][0]["concurrency"] = 64.into();
    let host = shop.start(&spec);
    for index in 0..70 {
        shop.ns.create(&merged(shop.object("v1", &format!("s{index}"), 1), json!({"spec": {"spin": true}})));
    }
    eventually("every instance to be in use", || host.metrics().sum("controller_runtime_active_workers", &[]) >= 64.0);
    shop.ns.create(&shop.object("v2", "quick", 1));
    let refusal = shop.ns.try_create(&labelled(shop.object("v1", "slow", 1), "spin", "")).unwrap_err();
    assert_has(&refusal.message, &["validate of the plugin doorman failed", "time limit of 2s"]);
}

#[test]
fn a_refusal_hides_what_the_guest_read_and_can_be_recorded_and_replayed() {
    let shop = Shop::new("record");
    let mut spec = granted(shop.both_versions(json!({})), json!({"rules": [rule("", "secrets", &["get"])]}));
    spec["config"]["manifest"]["webhooks"][0]["reads"] =
        json!([{"apiVersion": "v1", "kind": "Secret", "verbs": ["get"]}]);
    let (host, folder) = (shop.start(&spec), tempfile::tempdir().unwrap());
    let secret = "aHVudGVyMi1odW50ZXIy";
    shop.ns.create(&object("Secret", "s", json!({"data": {"password": secret}})));
    let refusal = shop.ns.try_create(&labelled(shop.object("v1", "a", 1), "quote", "s")).unwrap_err();
    assert!(refusal.message.contains("it says") && !refusal.body.contains(secret), "{refusal:?}");

    let file = folder.path().join("call.json");
    let shown = host.command(&["explain", "crates/a", "--webhooks"]).arg("--record").arg(&file).run().success();
    assert_has(&shown, &["validate of doorman", "it says"]);
    assert!(!std::fs::read_to_string(&file).unwrap().contains(secret));
    assert_has(&windlass().arg("replay").arg(&file).run().success(), &["it says", "The answer is the same"]);
    let other = windlass().arg("replay").arg(&file).arg("--plugin").arg(guest("myapp")).run();
    assert!(other.code == Some(1) && other.stdout.contains("NoWebhook"), "{other:?}");
}
