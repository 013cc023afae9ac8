use crate::fixtures::*;
use windlass_e2e::stage::merged;

const OBJECTS: usize = 1000;

#[test]
fn a_thousand_objects_are_migrated_with_the_host_killed_half_way_and_only_then_can_the_version_go() {
    let shop = Shop::new("migrate");
    let mut host = shop.start(&shop.both_versions(json!({})));
    let shop = &shop;
    std::thread::scope(|scope| {
        for part in 0..4 {
            scope.spawn(move || {
                (part..OBJECTS)
                    .step_by(4)
                    .for_each(|index| drop(shop.ns.create(&shop.object("v1", &format!("c{index}"), 7))));
            });
        }
    });
    let only_v2 = shop.spec(&["v2"], "v2", json!({}));
    host.put_document(NAME, &only_v2);
    assert_has(&wait_for_hold(&host, "BreaksCRD"), &["drops the stored version v1"]);

    // Its controller lists v1, so the restarted host needs its own conversion.
    host.put_document(NAME, &merged(shop.spec(&["v1", "v2"], "v2", json!({})), json!({"upgrade": {"gate": false}})));
    let half = host.wait_for_plugin(NAME, |plugin| plugin["migration"]["migrated"].as_u64() >= Some(500));
    host.kill();
    assert_eq!((&half["migration"]["to"], &half["migration"]["objects"]), (&json!("v2"), &json!(OBJECTS)));
    assert_eq!(shop.crd()["status"]["storedVersions"], json!(["v1", "v2"]));
    let mut uninstall = windlass();
    uninstall.args(["uninstall", NAME, "--no-host", "--drop-versions", "--state-namespace", host.state_namespace()]);
    assert_has(
        &uninstall.arg("--kubeconfig").arg(host.kubeconfig()).run().failure(2),
        &["still stored as v1", "unreadable"],
    );

    host.take_writes();
    host.restart();
    shop.ns
        .wait_for("CustomResourceDefinition", &shop.crd_name(), |crd| crd["status"]["storedVersions"] == json!(["v2"]));
    let rewrites = host.take_writes().iter().filter(|write| write.resource == "crates").count();
    assert!((1..=OBJECTS - 500).contains(&rewrites), "{rewrites} were rewritten after the restart");

    host.put_document(NAME, &only_v2);
    host.wait_for_plugin(NAME, |plugin| plugin["hold"].is_object());
    host.command(&["approve", NAME]).run().success();
    shop.ns.wait_for("CustomResourceDefinition", &shop.crd_name(), |crd| {
        crd["spec"]["conversion"] == json!({"strategy": "None"})
    });
    host.kill();
    let stored = shop.ns.list(&shop.kind("v2"));
    let is_whole =
        |one: &&Value| one["spec"] == json!({"count": 7, "color": "grey"}) && one["metadata"]["generation"] == 1;
    assert_eq!(stored.iter().filter(is_whole).count(), OBJECTS);
}
