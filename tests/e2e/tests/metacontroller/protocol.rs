//! The same controllers behave alike with a Python hook, a JavaScript hook and a webhook.

use crate::fixtures::{Hook, Zoo};
use windlass_e2e::*;

#[test]
fn with_a_python_hook() {
    follows_the_protocol(Hook::Python);
}

#[test]
fn with_a_javascript_hook() {
    follows_the_protocol(Hook::JavaScript);
}

#[test]
fn with_a_webhook() {
    follows_the_protocol(Hook::Webhook);
}

fn follows_the_protocol(hook: Hook) {
    let zoo = Zoo::new(hook);
    let mut host = zoo.start();
    zoo.flock(json!({"name": "a"}), 3);
    updates_each_child_by_its_strategy(&zoo, &host);
    rolls_one_pod_at_a_time(&zoo, &mut host);
    syncs_again_when_asked(&zoo, &host);
    finalizes(&zoo, &host);
    decorates(&zoo);
}

fn updates_each_child_by_its_strategy(Zoo { ns, .. }: &Zoo, host: &Host) {
    let children = || ["ConfigMap", "Secret", "ServiceAccount"].map(|kind| ns.get(kind, "a"));
    let flock = ns.wait_for("Flock", "a", |flock| flock["status"]["text"] == "one");
    let [map, secret, account] = children();
    assert_eq!(map["data"], json!({"text": "one", "food": "", "zoo": "city"}));
    assert_eq!(map["metadata"]["labels"]["controller-uid"], uid_of(&flock));
    assert_eq!(flock["status"]["observedGeneration"], 1);

    ns.create(&stage::labelled(json!({"food": "yes"}), stage::object("Secret", "corn", json!({}))));
    ns.wait_for("ConfigMap", "a", |map| map["data"]["food"] == "corn");
    ns.patch("Flock", "a", &json!({"spec": {"text": "two"}}));
    ns.wait_for("Flock", "a", |flock| flock["status"]["text"] == "two");
    host.wait_until_at_rest();
    let [new_map, new_secret, new_account] = children();
    assert_eq!((uid_of(&new_map), &new_map["data"]["text"]), (uid_of(&map), &json!("two")));
    assert!(uid_of(&new_secret) != uid_of(&secret) && new_secret["data"]["text"] == "dHdv");
    assert_eq!(new_account, account);
}

fn rolls_one_pod_at_a_time(zoo: &Zoo, host: &mut Host) {
    let wait_for_check = |pod: &str| {
        let message = format!("child Pod {pod} fails the status check of its condition Fed");
        zoo.ns.wait_for("Flock", "a", |flock| condition(flock, "Updated")["message"] == message);
    };
    zoo.ns.patch("Flock", "a", &json!({"spec": {"image": "new"}}));
    wait_for_check("a-2");
    let lost = zoo.ns.get("Pod", "a-0");
    zoo.ns.delete("Pod", "a-0");
    zoo.ns.wait_for("Pod", "a-0", |pod| uid_of(pod) != uid_of(&lost));
    host.wait_until_at_rest();
    host.take_writes();
    host.restart();
    host.wait_until_at_rest();
    assert_eq!((host.take_writes().len(), zoo.images()), (0, json!(["old", "old", "new"])));

    zoo.feed("a-2");
    wait_for_check("a-1");
    assert_eq!(zoo.images(), json!(["old", "new", "new"]));
    zoo.feed("a-1");
    zoo.ns.wait_for("Flock", "a", |flock| has_condition(flock, "Updated", "True"));
    eventually("the last Pod", || zoo.images() == json!(["new", "new", "new"]));
}

fn syncs_again_when_asked(Zoo { ns, .. }: &Zoo, host: &Host) {
    // The hook echoes the status that it is shown. No child changes, so only the change of status calls for that.
    host.wait_until_at_rest();
    ns.patch("Flock", "a", &json!({"spec": {"song": "honk"}}));
    ns.wait_for("Flock", "a", |flock| flock["status"]["echo"] == "honk");
    ns.patch("Flock", "a", &json!({"spec": {"resync": 0.05}}));
    let passes = host.passes();
    eventually("passes that nothing else calls for", || host.passes() > passes + 15);
    ns.patch("Flock", "a", &json!({"spec": {"resync": null}}));
}

fn finalizes(Zoo { ns, .. }: &Zoo, host: &Host) {
    ns.delete("Flock", "a");
    ns.wait_for("ConfigMap", "farewell", |_| true);
    ns.wait_until_gone("Secret", "a");
    host.wait_until_at_rest();
    assert!(ns.find("Flock", "a").is_some());
    ns.patch("ConfigMap", "farewell", &json!({"data": {"said": "yes"}}));
    ns.wait_until_gone("Flock", "a");
    ns.wait_until_gone("ConfigMap", "farewell");
}

fn decorates(zoo: &Zoo) {
    zoo.template("t", &[]);
    zoo.ns.wait_for("PodTemplate", "t", |template| template["metadata"]["labels"]["tagged"] == "yes");
    zoo.ns.wait_for("ConfigMap", "t-tag", |_| true);
    zoo.ns.patch("PodTemplate", "t", &json!({"metadata": {"annotations": {"tag": null}}}));
    let left = zoo.ns.wait_for("PodTemplate", "t", |template| template["metadata"]["finalizers"].is_null());
    assert_eq!((&left["metadata"]["labels"], zoo.ns.find("ConfigMap", "t-tag")), (&Value::Null, None));
}
