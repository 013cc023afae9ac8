//! What every SDK must do as a webhook.

use crate::LANGUAGES;
use std::sync::LazyLock;
use windlass_e2e::stage::config_map;
use windlass_e2e::*;

for_every_language!(gadgets_are_defaulted_validated_and_converted);

static HOST: LazyLock<Host> = LazyLock::new(|| {
    let add = |host: HostBuilder, language: &str| {
        let spec = json!({"config": {"group": format!("hooks.{language}.example.com"), "webhooks": true}});
        host.document(language, &spec).plugin_file(language, &guest_in(language, "conformance"))
    };
    LANGUAGES.into_iter().fold(Cluster::shared().host().webhooks(), add).start()
});

fn gadgets_are_defaulted_validated_and_converted(language: &'static str) {
    let plugin = HOST.plugin(language);
    assert_eq!(plugin["state"], "running", "{plugin}");
    let (ns, group) = (Cluster::shared().namespace(language), format!("hooks.{language}.example.com"));
    let [v1, v2] = ["v1", "v2"].map(|version| format!("{group}/{version}/Gadget"));
    let gadget = |version: &str, name: &str, spec: Value| json!({"apiVersion": format!("{group}/{version}"), "kind": "Gadget", "metadata": {"name": name}, "spec": spec});
    let kubectl =
        |args: &[&str], gadget: Value| ns.kubectl_command().args(args).arg("-f-").run_with_input(&gadget.to_string());
    let dry_run = |gadget: Value| kubectl(&["create", "--dry-run=server"], gadget).stderr;
    let noted = |note: &str| gadget("v2", note, json!({"width": 1, "height": 1, "note": note}));
    ns.path(&v1);
    eventually("the webhook", || {
        dry_run(gadget("v1", "a", json!({"size": "11x1"}))).contains("spec.width: is over 10")
    });

    ns.create(&gadget("v1", "a", json!({"size": "3x4"})));
    let stored = ns.wait_for(&v2, "a", |gadget| gadget["status"]["area"] == 12);
    assert_eq!(stored["spec"], json!({"width": 3, "height": 4, "color": "grey"}));
    let user = stored["metadata"]["annotations"]["made-by"].as_str().unwrap();
    let old = ns.get(&v1, "a");
    assert_eq!((&old["spec"], &old["status"]), (&json!({"size": "3x4", "color": "grey"}), &stored["status"]));
    let refusal = ns.try_patch(&v1, "a", &json!({"spec": {"color": "blue"}})).unwrap_err();
    assert!(refusal.message.contains("spec.color: cannot change from grey"), "{refusal:?}");

    for (gadget, words) in [
        (gadget("v1", "b", json!({"size": "1x1"})), "Warning: v1 is old".into()),
        (gadget("v1", "b", json!({"size": "1x1", "color": "red"})), "Warning: red fades".into()),
        (gadget("v1", "b", json!({"size": "wide"})), "bad size".into()),
        (noted("echo"), format!("Warning: CREATE {user} dryRun=true {group}")),
        (noted("fail"), "asked to fail".into()),
        (noted("config"), "spec.note: no ConfigMap config".into()),
    ] {
        let said: String = dry_run(gadget);
        assert!(said.contains::<&str>(&words), "{words}: {said}");
    }
    // An apply in another version has the server convert fragments, with required fields missing.
    ns.apply(&gadget("v1", "moved", json!({"size": "2x2", "note": "n"})));
    let moved = ns.apply(&gadget("v2", "moved", json!({"width": 2, "height": 3})));
    assert_eq!(moved["spec"], json!({"width": 2, "height": 3, "color": "grey"}));
    ns.create(&config_map("config", "1"));
    ns.create(&noted("config"));
    ns.create(&noted("keep"));
    assert!(ns.delete_with(&v2, "keep", &json!({})).unwrap_err().message.contains("is kept"));
    ns.delete(&v1, "a");
}
