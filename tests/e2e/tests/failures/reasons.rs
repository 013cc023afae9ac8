//! A reason names the party that can put the failure right.

use crate::checks::*;
use windlass_e2e::stage::*;

/// Each case is a parent, its one child, the reason, and a part of the message.
#[track_caller]
fn assert_blamed(stage: &Stage, cases: &[(&str, Value, &str, &str)]) {
    for (name, child, ..) in cases {
        stage.show(name, json!({"children": [child]}));
    }
    for (name, child, reason, part) in cases {
        let show = wait_for_report(stage, name, reason, &[child["kind"].as_str().unwrap(), part]);
        if *reason == "ChildInvalid" {
            assert!(has_condition(&show, "Stalled", "True"), "{}", show["status"]);
        }
        let count = cases.iter().filter(|case| case.2 == *reason).count() as f64;
        eventually(&format!("{count} parents under {reason}"), || failing_parents(&stage.host, reason) == count);
    }
    for (name, ..) in cases {
        stage.delete("Show", name);
    }
    wait_until_none_fails(&stage.host);
}

#[test]
fn the_plugins_mistake_a_missing_grant_and_the_servers_trouble_are_kept_apart() {
    let (stage, proxy) = Stage::proxied("parties", &managing(&["ConfigMap", "Service"]));
    stage.apply(&config_map("taken", "theirs"));
    let _faults = [("cut", Fault::Disconnect), ("broken", Fault::Status(500))]
        .map(|(name, fault)| proxy.inject(fault, writes_to(name)));
    assert_blamed(
        &stage,
        &[
            ("invalid", service("s", 70_000), "ChildInvalid", "port"),
            ("misspelt", merged(config_map("c", "1"), json!({"colour": "red"})), "ChildInvalid", "colour"),
            ("undeclared", pod("p", "one"), "NotGranted", "Pod"),
            ("second", config_map("taken", "ours"), "ChildConflict", "taken"),
            ("unanswered", config_map("cut", "1"), "ServerUnreachable", "cut"),
            ("failed", config_map("broken", "1"), "WriteFailed", "injected by the test proxy"),
        ],
    );
}

#[test]
fn a_guests_own_reasons_share_one_label_of_the_gauge() {
    let stage = Stage::start("own-reasons", &managing(&[]));
    for (outcome, reason) in [("retry", "DatabaseDown"), ("stalled", "NoLicence"), ("waiting", "WarmingUp")] {
        stage.show(outcome, json!({"outcome": {outcome: {"reason": reason, "message": "so it is"}}}));
        stage.wait_for_reason(outcome, reason);
    }
    eventually("the two that fail", || failing_parents(&stage.host, "PluginReported") == 2.0);
    assert_eq!(stage.host.metrics().sum("windlass_failing_parents", &[]), 2.0);
}

#[test]
fn rbac_is_blamed_with_the_account_and_the_resource() {
    let ns = cluster().namespace("rbac");
    ns.apply(&object("Role", "plugin", json!({"rules": [rule("puppet.example.com", "shows/status", &["patch"])]})));
    ns.kubectl(&["create", "rolebinding", "plugin", "--role=plugin", &format!("--serviceaccount={}:default", ns.name)]);
    let account = json!({"serviceAccount": {"namespace": ns.name, "name": "default"}});
    let user = format!("system:serviceaccount:{}:default", ns.name);
    let stage = Stage::custom(ns, &merged(managing(&["ConfigMap", "Secret"]), account), |host| host);
    assert_blamed(
        &stage,
        &[
            ("map", config_map("c", "1"), "Forbidden", &user),
            ("secret", object("Secret", "s", json!({"stringData": {"key": "hunter2"}})), "Forbidden", "\"secrets\""),
        ],
    );
}

#[test]
fn a_webhook_is_blamed_whatever_code_it_refuses_with() {
    let stage = Stage::start("denied", &managing(&["ConfigMap"]));
    let _webhook = Webhook::validating(&stage, &["configmaps"], &["CREATE"], |request| {
        Some((request["object"]["data"]["key"].as_str()?.parse().ok()?, "not on a Friday".into()))
    });
    let codes = ["400", "403", "404", "409", "422", "500"];
    assert_blamed(&stage, &codes.map(|code| (code, config_map(code, code), "AdmissionDenied", "not on a Friday")));
}

fn admission(kind: &str, name: &str, rest: Value) -> Value {
    merged(object(kind, name, rest), json!({"apiVersion": "admissionregistration.k8s.io/v1"}))
}

fn creates_of(resource: &str) -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}])
}

#[test]
fn policies_limits_and_quotas_are_not_taken_for_rbac_or_for_the_plugins_mistake() {
    let stage = Stage::start("policies", &managing(&["ConfigMap", "Pod", "Secret", "Service"]));
    let (name, here) = (&stage.name, json!({"matchLabels": {"kubernetes.io/metadata.name": stage.name}}));
    let policy = json!({
        "matchConstraints": {"resourceRules": creates_of("configmaps"), "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "no maps here"}],
    });
    // Kubernetes has had them since 1.30.
    let has_policies = stage.kubectl(&["get", "--raw=/apis/admissionregistration.k8s.io/v1"]).contains("Policy");
    if has_policies {
        stage.apply(&admission("ValidatingAdmissionPolicy", name, json!({"spec": policy})));
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        stage.apply(&admission("ValidatingAdmissionPolicyBinding", name, json!({"spec": binding})));
    }
    let webhook = json!({
        "name": "gone.example.com", "rules": creates_of("secrets"), "namespaceSelector": here,
        "clientConfig": {"service": {"namespace": name, "name": "gone"}},
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    stage.apply(&admission("ValidatingWebhookConfiguration", name, json!({"webhooks": [webhook]})));
    stage.patch(
        "Namespace",
        name,
        &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}),
    );
    let limits = json!([{"type": "Container", "max": {"cpu": "4"}, "default": {"cpu": "1"}}]);
    stage.apply(&object("LimitRange", "limits", json!({"spec": {"limits": limits}})));
    set_quota(&stage, json!({"services": "0", "limits.cpu": "2"}));

    let using = |cpus: &str| {
        let mut pod = pod(&format!("cpus-{cpus}"), "one");
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": cpus}});
        pod
    };
    let cases = [
        ("policy", config_map("c", "1"), "AdmissionDenied", "no maps here"),
        ("pod-security", merged(pod("p", "one"), json!({"spec": {"hostPID": true}})), "AdmissionDenied", "PodSecurity"),
        ("limit-range", using("5"), "AdmissionDenied", "maximum cpu usage"),
        ("webhook", object("Secret", "s", json!({})), "AdmissionUnavailable", "gone.example.com"),
        ("count", service("s", 80), "QuotaExceeded", "exceeded quota: q"),
        ("cpus", using("3"), "QuotaExceeded", "limits.cpu"),
    ];
    let cases = &cases[usize::from(!has_policies)..];
    for (_, child, _, why) in cases {
        wait_until_refused(&stage, child, why);
    }
    assert_blamed(&stage, cases);
}

#[test]
fn a_namespace_that_is_missing_or_terminating_is_blamed() {
    let (ns, ending) = (cluster().namespace("homeless"), cluster().namespace("ending"));
    let missing = format!("{}-missing", ns.name);
    ending.apply(&merged(config_map("anchor", "1"), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    ns.delete("Namespace", &ending.name);
    wait_until_refused(&ending, &config_map("probe", "1"), "being terminated");
    let spec = puppet(json!({"children": [kind_with("ConfigMap", json!({"anyNamespace": true}))]}));
    let spec = granted(spec, json!({"namespaces": ["*"]}));
    let stage = Stage::custom(ns, &spec, |host| host.namespace(&missing).namespace(&ending.name));

    let child = |namespace: &str| merged(config_map("c", "1"), json!({"metadata": {"namespace": namespace}}));
    stage.show("missing", json!({"children": [child(&missing)]}));
    stage.show("ending", json!({"children": [child(&ending.name)]}));

    wait_for_report(&stage, "missing", "NamespaceUnavailable", &[&missing]);
    wait_for_report(&stage, "ending", "NamespaceUnavailable", &[&ending.name]);
    stage.create(&object("Namespace", &missing, json!({})));
    stage.wait_for_reason("missing", "Reconciled");
}

#[test]
fn a_value_that_the_server_cannot_decode_is_the_plugins_mistake() {
    let stage = Stage::start("undecodable", &managing(&["Pod", "Secret"]));
    let mut greedy = pod("p", "a");
    greedy["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "1GB"}});
    stage.show("quantity", json!({"children": [greedy]}));
    stage.show("base64", json!({"children": [object("Secret", "s", json!({"data": {"a": "not base64!"}}))]}));
    wait_for_report(&stage, "quantity", "ChildInvalid", &["quantities"]);
    wait_for_report(&stage, "base64", "ChildInvalid", &["base64"]);
}
