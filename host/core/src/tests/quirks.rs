use super::*;
use crate::k8s::quirks::*;

fn kind(text: &str) -> KindName {
    let (api_version, kind) = text.rsplit_once('/').unwrap();
    KindName::new(api_version, kind)
}

/// `inner` at a pointer, whose tokens stand for keys that begin with `prefix`.
fn at(pointer: &str, prefix: &str, inner: Value) -> Value {
    let wrap = |below, token| if token == "0" { json!([below]) } else { json!({format!("{prefix}{token}"): below}) };
    pointer.rsplit('/').filter(|token| !token.is_empty()).fold(inner, wrap)
}

#[test]
fn an_empty_placeholder_is_left_to_whoever_fills_it() {
    for (name, field) in [
        ("admissionregistration.k8s.io/v1/MutatingWebhookConfiguration", "/webhooks/0/clientConfig/caBundle"),
        ("admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration", "/webhooks/0/clientConfig/caBundle"),
        ("apiregistration.k8s.io/v1/APIService", "/spec/caBundle"),
        ("v1/Pod", "/spec/nodeName"),
        ("v1/PersistentVolumeClaim", "/spec/volumeName"),
        ("v1/Service", "/spec/clusterIP"),
    ] {
        for (value, is_kept) in [("", false), ("a", true)] {
            let mut object = at(field, "", value.into());
            drop_placeholders(&kind(name), &mut object);
            assert_eq!(object.pointer(field).is_some(), is_kept, "{name} {value:?}");
        }
    }
}

#[test]
fn only_an_aggregated_roles_rules_are_left_to_kubernetes() {
    for (mut role, is_kept) in [(json!({"rules": [], "aggregationRule": {}}), false), (json!({"rules": []}), true)] {
        drop_placeholders(&kind("rbac.authorization.k8s.io/v1/ClusterRole"), &mut role);
        assert_eq!(role.get("rules").is_some(), is_kept);
    }
}

#[test]
fn a_dropped_account_takes_its_alias_along_unless_it_is_another_writers() {
    for (name, template) in [
        ("apps/v1/Deployment", "/spec/template/spec"),
        ("batch/v1/CronJob", "/spec/jobTemplate/spec/template/spec"),
        ("v1/ReplicationController", "/spec/template/spec"),
        ("v1/PodTemplate", "/template/spec"),
    ] {
        let live = at(template, "", json!({"serviceAccountName": "a", "serviceAccount": "a"}));
        let fields = at(template, "f:", json!({"f:serviceAccountName": {}}));
        for (ownership, spec) in [
            (ownership(fields.clone(), json!({})), json!({"serviceAccount": ""})),
            (ownership(json!({}), fields), json!({})),
        ] {
            let mut body = at(template, "", json!({}));
            reset_derived(&kind(name), &mut body, &live, &ownership.owners());
            assert_eq!(body.pointer(template), Some(&spec), "{name}");
        }
    }
}

#[test]
fn a_defaulted_pull_policy_follows_the_tag() {
    let template = |prefix, containers| at("/template/spec/containers", prefix, containers);
    let live = template("", json!([{"name": "a", "image": "host:5000/a", "imagePullPolicy": "Always"}]));
    let ownership = ownership(template("f:", json!({r#"k:{"name":"a"}"#: {"f:image": {}}})), json!({}));
    for (image, policy) in [("a:latest", json!(null)), ("a:1", json!("")), ("a@sha256:0", json!(""))] {
        let mut body = template("", json!([{"name": "a", "image": image}]));
        reset_derived(&kind("v1/PodTemplate"), &mut body, &live, &ownership.owners());
        assert_eq!(body["template"]["spec"]["containers"][0]["imagePullPolicy"], policy, "{image}");
    }
}

#[test]
fn a_headless_service_cannot_get_an_address_in_place() {
    let (live, ownership) =
        (json!({"spec": {"clusterIP": "None"}}), ownership(json!({"f:spec": {"f:clusterIP": {}}}), json!({})));
    let is_ignored =
        |spec| ignored_change(&kind("v1/Service"), &json!({"spec": spec}), &live, &ownership.owners()).is_some();
    assert!(is_ignored(json!({})));
    assert!(!is_ignored(json!({"clusterIP": "None"})) && !is_ignored(json!({"type": "ExternalName"})));
}

#[test]
fn a_service_claims_its_ports_and_addresses() {
    let held = |spec| {
        json!(Vec::from_iter(claims(&kind("v1/Service"), &json!({"spec": spec})).into_iter().map(|one| one.value)))
    };
    let ports = json!([{"nodePort": 1}, {"nodePort": 0}]);
    assert_eq!(
        held(json!({"ports": ports, "healthCheckNodePort": 2, "clusterIP": "a", "clusterIPs": ["b"]})),
        json!([1, 2, "a", "b"])
    );
    assert_eq!(held(json!({"clusterIP": "None", "clusterIPs": ["None"]})), json!([]));
}

#[test]
fn only_jobs_expire() {
    assert!(expires(&kind("batch/v1/Job")) && !expires(&kind("example.com/v1/Job")));
}

#[test]
fn a_default_goes_when_what_it_came_from_changes() {
    let (strategy, ownership) = (|name| json!({"updateStrategy": {"type": name}}), ownership(json!({}), json!({})));
    let rolling = json!({"updateStrategy": {"rollingUpdate": {"partition": 0}}});
    for (name, live, stale, fresh) in [
        ("apps/v1/DaemonSet", &rolling, strategy("OnDelete"), strategy("RollingUpdate")),
        ("apps/v1/StatefulSet", &rolling, strategy("RollingUpdate"), json!({})),
        (
            "networking.k8s.io/v1/NetworkPolicy",
            &json!({"policyTypes": ["Ingress"]}),
            json!({"egress": [{}]}),
            json!({}),
        ),
        ("networking.k8s.io/v1/NetworkPolicy", &json!({"policyTypes": ["Egress"]}), json!({}), json!({"egress": [{}]})),
    ] {
        let count = |spec| {
            stale_defaults(&kind(name), &json!({"spec": spec}), &json!({"spec": live}), &ownership.owners()).count()
        };
        assert_eq!([stale, fresh].map(count), [1, 0], "{name}");
    }
}

#[test]
fn a_defaulted_empty_dir_goes_when_the_volume_gets_a_source() {
    let template = |prefix, volumes| at("/spec/template/spec/volumes", prefix, volumes);
    let live = template("", json!([{"name": "a", "emptyDir": {}}]));
    let ownership = ownership(template("f:", json!({r#"k:{"name":"a"}"#: {".": {}, "f:name": {}}})), json!({}));
    let count = |volume| {
        stale_empty_dirs(&kind("apps/v1/StatefulSet"), &template("", json!([volume])), &live, &ownership.owners()).len()
    };
    let volumes = [json!({"name": "a", "secret": {}}), json!({"name": "a"}), json!({"name": "b", "secret": {}})];
    assert_eq!(volumes.map(count), [1, 0, 0]);
}
