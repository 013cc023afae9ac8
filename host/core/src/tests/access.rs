use super::*;
use crate::{access::grants::NamespaceScope, spec::document::Grants};

fn missing(controller: &Value, grants: Value) -> Grants {
    let mut missing = Grants::default();
    resolve(controller.clone(), grants).find_missing(&mut missing);
    missing
}

#[test]
fn each_access_needs_exactly_its_grant() {
    let core = |kind: &str, more: Value| json!([with(json!({"apiVersion": "v1", "kind": kind}), more)]);
    let foreign = json!({"apiVersion": "v1", "kind": "Service"});
    let own = json!([{"apiVersion": "example.com/v1", "kind": "Show", "verbs": ["apply", "merge", "delete"]}]);
    for (controller, expected) in [
        (json!({"children": core("Secret", json!({})), "reads": core("Pod", json!({}))}), ""),
        (json!({"children": core("ServiceAccount", json!({}))}), "serviceaccounts:create,patch,delete"),
        (json!({"children": core("Namespace", json!({}))}), "namespaces:create,patch,delete"),
        (json!({"children": core("Pod", json!({"adopt": "/spec/selector"}))}), "pods:list,patch,delete"),
        (json!({"children": core("Pod", json!({"anyNamespace": true}))}), "*"),
        (json!({"reads": core("Secret", json!({"verbs": ["get"]}))}), "secrets:get"),
        (json!({"reads": core("Endpoints", json!({}))}), "endpoints:get,list"),
        (json!({"writes": core("Pod", json!({"subresource": "binding", "verbs": ["create"]}))}), "pods/binding:create"),
        (json!({"writes": own}), "shows:delete"),
        (json!({"parent": foreign}), "services:get,list"),
        (
            json!({"parent": foreign, "finalizer": true, "status": "guest"}),
            "services:get,list,patch services/status:patch",
        ),
    ] {
        let needed = missing(&controller, json!({}));
        let rules = needed.rules.iter().map(|rule| format!("{}:{}", rule.resources[0], rule.verbs.join(",")));
        assert_eq!(rules.chain(needed.namespaces.clone()).collect::<Vec<_>>().join(" "), expected);
        assert_eq!(missing(&controller, json!(needed)), Grants::default(), "{expected}");
    }
}

#[test]
fn group_resource_and_verb_must_meet_in_one_rule() {
    let reads = json!({"reads": [{"apiVersion": "v1", "kind": "Secret", "verbs": ["get"]}]});
    let rule = |group, resource, verb| json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
    let near_misses = [rule("apps", "*", "*"), rule("*", "pods", "*"), rule("*", "*", "list")];
    assert_eq!(missing(&reads, json!({"rules": near_misses})).rules.len(), 1);
    assert_eq!(missing(&reads, json!({"rules": [rule("*", "*", "*")]})), Grants::default());
}

#[test]
fn another_namespace_needs_both_the_manifest_and_the_grant() {
    let scope = |any_namespace, namespaces: Value| {
        let controller = resolve(json!({}), json!({"namespaces": namespaces}));
        controller.scope(&object(json!({})), &controller.parent, any_namespace)
    };
    assert_eq!(scope(false, json!(["*"])), NamespaceScope::Only(vec!["home".into()]));
    assert_eq!(scope(true, json!([])), NamespaceScope::Only(vec!["home".into()]));
    assert_eq!(scope(true, json!(["away", "home"])), NamespaceScope::Only(vec!["away".into(), "home".into()]));
    assert_eq!(scope(true, json!(["*"])), NamespaceScope::Everywhere);
}

#[test]
fn a_token_secret_needs_a_grant_that_other_secrets_do_not() {
    let controller = resolve(json!({"children": [{"apiVersion": "v1", "kind": "Secret"}]}), json!({}));
    let check = |kind: &str| {
        controller.check_child(&controller.children[0].spec, &controller.children[0].kind, &json!({"type": kind}))
    };
    assert_eq!(check("Opaque"), Ok(()));
    assert_eq!(check("kubernetes.io/service-account-token").unwrap_err().reason, "NotGranted");
}
