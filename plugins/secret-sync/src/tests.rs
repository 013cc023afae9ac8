use super::*;
use windlass_sdk::testing::{Fake, Output};

fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn cluster() -> Fake {
    let wanted = ["ops", "team-a", "team-b", "guest"].map(|name| namespace(name, json!({"pull": "yes"})));
    wanted.into_iter().fold(Fake::new(), Fake::object).object(namespace("team-c", json!({})))
}

fn secret(namespace: &str, allowed: Option<&str>) -> Value {
    let mut secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "Opaque", "data": {"key": "c2VjcmV0"},
        "metadata": {"namespace": namespace, "name": "pull", "labels": {"a": "b"}, "annotations": {"c": "d"}},
    });
    if let Some(allowed) = allowed {
        secret["metadata"]["annotations"][ALLOW] = allowed.into();
    }
    secret
}

fn sync() -> Value {
    let selector = json!({"matchLabels": {"pull": "yes"}});
    json!({"spec": {"source": {"namespace": "ops", "name": "pull"}, "namespaceSelector": selector}})
}

fn run(fake: Fake) -> Output {
    fake.run(reconcile, sync())
}

#[test]
fn copies_only_the_values_into_selected_namespaces_but_the_sources_own() {
    let output = run(cluster().object(secret("ops", Some("*"))));
    assert_eq!(output.child_names(), ["Secret/guest/pull", "Secret/team-a/pull", "Secret/team-b/pull"]);
    let copy = &output.child("Secret", "pull").object;
    assert_eq!(copy["metadata"], json!({"namespace": "guest", "name": "pull"}));
    assert_eq!((&copy["type"], &copy["data"]), (&json!("Opaque"), &json!({"key": "c2VjcmV0"})));
}

#[test]
fn a_label_alone_does_not_get_a_namespace_a_copy() {
    let output = run(cluster().object(secret("ops", Some("dev, team-*"))).child(secret("guest", None)));
    assert_eq!(output.child_names(), ["Secret/team-a/pull", "Secret/team-b/pull"]);
    assert_eq!(output.status, json!({"copies": 0, "deniedNamespaces": 1}));
    assert!(output.events[0].message.ends_with("such as guest"));
}

#[test]
fn an_unshared_source_reads_like_a_missing_one_and_copies_stay_where_selected() {
    let copies = cluster().child(secret("team-a", None)).child(secret("team-c", None));
    let missing = run(copies.clone());
    assert_eq!(missing, run(copies.object(secret("ops", None))));
    assert_eq!(missing.reason(), "SourceNotShared");
    assert_eq!(missing.child_names(), ["Secret/team-a/pull"]);
    assert_eq!(missing.child("Secret", "pull").update, Update::Keep);
}

#[test]
fn an_empty_allow_list_takes_the_copies_back() {
    assert_eq!(run(cluster().object(secret("ops", Some(""))).child(secret("team-a", None))).children, Some(vec![]));
}

#[test]
fn a_service_account_token_is_never_copied() {
    let mut token = secret("ops", Some("*"));
    token["type"] = "kubernetes.io/service-account-token".into();
    let output = run(cluster().object(token));
    assert_eq!((output.reason(), output.child_names().len()), ("SourceIsToken", 0));
}

#[test]
fn only_a_change_of_type_recreates_a_copy() {
    let mut retyped = secret("team-a", None);
    retyped["type"] = "example.com/old".into();
    let output = run(cluster().object(secret("ops", Some("team-*"))).child(retyped).child(secret("team-b", None)));
    let updates: Vec<_> = output.children.unwrap().iter().map(|child| child.update).collect();
    assert_eq!(updates, [Update::Recreate, Update::Apply]);
}

#[test]
fn a_config_map_is_copied_under_another_name_but_not_into_a_terminating_namespace() {
    let mut terminating = namespace("old", json!({"pull": "yes"}));
    terminating["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let source = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "binaryData": {"b": "AA=="},
        "metadata": {"namespace": "ops", "name": "pull", "annotations": {ALLOW: "o*"}},
    });
    let mut sync = sync();
    sync["spec"]["source"]["kind"] = "ConfigMap".into();
    sync["spec"]["targetName"] = "ca".into();
    let output = cluster().object(terminating).object(source).run(reconcile, sync);
    assert_eq!(output.child_names(), ["ConfigMap/ops/ca"]);
    assert_eq!(output.child("ConfigMap", "ca").object["binaryData"], json!({"b": "AA=="}));
}

#[test]
fn a_failed_lookup_leaves_the_copies_alone() {
    assert_eq!(run(cluster().object(secret("ops", Some("*"))).unreadable("Namespace")).children, None);
}

#[test]
fn a_copy_that_cannot_be_made_does_not_keep_a_revoked_one_in_place() {
    let refused = json!({"apiVersion": "v1", "kind": "Secret", "name": "pull", "verb": "create", "reason": "AlreadyExists", "message": ""});
    let copies =
        cluster().object(secret("ops", Some("team-*"))).child(secret("team-a", None)).child(secret("guest", None));
    let output = run(copies.rejected(windlass_sdk::serde_json::from_value(refused).unwrap()));
    assert_eq!(output.child_names(), ["Secret/team-a/pull"]);
}
