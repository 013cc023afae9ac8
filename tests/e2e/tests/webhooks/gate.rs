use crate::fixtures::*;

#[track_caller]
fn diff(host: &Host, spec: &Value) -> String {
    let document = tempfile::NamedTempFile::new().unwrap();
    let plugin =
        json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": NAME}, "spec": spec});
    std::fs::write(&document, plugin.to_string()).unwrap();
    let mut diff = windlass();
    diff.arg("diff").arg(guest(NAME)).arg("--document").arg(document.path()).arg("--kubeconfig").arg(host.kubeconfig());
    diff.args(["--state-namespace", host.state_namespace()]).run().stdout
}

#[test]
fn a_conversion_that_loses_a_field_is_held_and_never_asked() {
    let shop = Shop::new("lossy");
    let mut host = shop.start(&shop.both_versions(json!({})));
    shop.ns.create(&shop.object("v1", "a", 1));
    let (lossy, named) =
        (shop.both_versions(json!({"lossy": true})), format!("Crate {}/a (spec.color in v2)", shop.ns.name));
    assert_has(&diff(&host, &lossy), &["would hold", "LosesFields", &named]);
    host.put_document(NAME, &lossy);
    for restarts in [false, true] {
        if restarts {
            host.restart();
        }
        assert_has(&wait_for_hold(&host, "LosesFields"), &[&named]);
        let read =
            eventually("a read", || shop.ns.request("GET", &format!("{}/a", shop.ns.path(&shop.kind("v2"))), None));
        assert_eq!(read["spec"], json!({"count": 1, "color": "grey"}));
    }
}

#[test]
fn a_rule_that_live_objects_break_is_held_until_approved_and_then_counts_against_no_later_version() {
    let shop = Shop::new("strict");
    let host = shop.start(&shop.both_versions(json!({})));
    for (name, size) in [("small", 1), ("large", 9)] {
        shop.ns.create(&shop.object("v1", name, size));
    }
    let strict = shop.both_versions(json!({"max": 5}));
    assert_has(&diff(&host, &strict), &["ObjectsInvalid", "/large (spec.size: is over 5)"]);
    host.put_document(NAME, &strict);
    assert_has(&wait_for_hold(&host, "ObjectsInvalid"), &["1 stored object would", "/large"]);
    shop.dry_run(&shop.object("v1", "b", 9)).unwrap();
    host.command(&["approve", NAME]).run().success();
    eventually("the new rule", || shop.dry_run(&shop.object("v1", "b", 9)).is_err());
    host.wait_until_at_rest();
    host.put_document(NAME, &shop.both_versions(json!({"max": 4})));
    eventually("the next rule", || shop.dry_run(&shop.object("v1", "b", 5)).is_err());
}

#[test]
fn a_second_version_is_added_to_a_kind_in_use_and_still_converts_after_a_rollback_and_a_restart() {
    let shop = Shop::new("grow");
    let mut host = shop.start(&shop.spec(&["v1"], "v1", json!({})));
    shop.ns.create(&shop.object("v1", "a", 2));
    host.put_document(NAME, &shop.both_versions(json!({})));
    assert_eq!(shop.ns.get(&shop.kind("v2"), "a")["spec"]["count"], 2);
    host.wait_until_at_rest();
    host.command(&["rollback", NAME]).run().success();
    host.restart();
    let read = eventually("a read", || shop.ns.request("GET", &format!("{}/a", shop.ns.path(&shop.kind("v2"))), None));
    assert_eq!(read["spec"]["count"], 2);
}
