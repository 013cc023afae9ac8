use crate::fixtures::*;
use std::fs;
use windlass_core::k8s::json::contains;
use windlass_e2e::stage::*;

#[test]
fn a_release_has_what_helm_renders_and_goes_cleanly() {
    let mut site = Site::start("shop", "Shop");
    let values = json!({"labels": {"team": null}, "tags": {"speed": true}, "tier": "paid", "maxBytes": 123456789});
    site.set(values.clone(), "WaitingForChildren");
    finish_rollout(&site, "a-shop");
    wait_for_reason(&site, "Shop", "a", "Reconciled");

    let mut template = site.helm(&["template", "a", "--skip-tests", "--dry-run=server", "--take-ownership", "-f", "-"]);
    let rendered = template.arg(chart("shop")).run_with_input(&values.to_string()).success();
    let mut rendered: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    rendered.retain(Value::is_object);
    assert_eq!(rendered.len(), 6);
    let kind_of = |object: &Value| object["kind"].as_str().unwrap().to_owned();
    for wanted in &rendered {
        let live = site.get(&kind_of(wanted), name_of(wanted));
        assert!(contains(&live, wanted) && live["metadata"]["labels"]["team"].is_null(), "{live}\n{wanted}");
    }
    assert_eq!(site.status()["notes"], format!("Shop is open in {}.", site.name));
    site.assert_rests_across_a_restart();

    let refusal = site.try_apply("test", &site.release(json!({"replicas": -1, "tier": "gold"}))).unwrap_err();
    assert!(refusal.message.contains("spec.replicas") && refusal.message.contains("spec.tier"), "{refusal:?}");
    site.host.take_writes();
    assert!(site.set(json!({"title": null}), "ChartRefused").starts_with("a shop needs a title"));
    assert!(site.set(json!({"coupons": ["ten", "ten"]}), "InvalidValues").contains("/coupons"));
    let endless = r#"{{ define "a" }}{{ range 2 }}{{ template "a" }}{{ end }}{{ end }}{{ template "a" }}"#;
    assert!(site.set(json!({"motto": endless}), "GuestTrapped").contains("call stack exhausted"));
    assert!(site.host.take_writes().iter().all(|write| ["shops", "events"].contains(&&*write.resource)));

    assert!(site.set(json!({"coupons": ["ten"]}), "KindNotServed").contains("shop.example.com/v1/Coupon"));
    site.kubectl(&["apply", "--server-side", "-f", imported().join("shop.crds.yaml").to_str().unwrap()]);
    let coupon = format!("{}-ten", site.name);
    site.wait_for("Coupon", &coupon, |_| true);

    site.delete("Shop", "a");
    site.wait_until_gone("Shop", "a");
    let others = [("Coupon".into(), &*coupon), ("Secret".into(), "windlass.shop.a")];
    for (kind, name) in rendered.iter().map(|object| (kind_of(object), name_of(object))).chain(others) {
        site.wait_until_gone(&kind, name);
    }
}

#[test]
fn random_values_last_through_drift_a_restart_and_a_new_version() {
    let mut site = Site::start("vault", "Vault");
    site.set(json!({"tls": true}), "WaitingForChildren");
    let (secrets, renders) = (site.secrets(), site.renders());
    let template = || site.get("Deployment", "a")["spec"]["template"].take();
    let first = template();
    site.patch("Deployment", "a", &json!({"spec": {"template": {"metadata": {"annotations": {"rollme": "x"}}}}}));
    site.delete("Secret", "a-keys");
    eventually("the repairs", || template() == first && site.secrets() == secrets);
    finish_rollout(&site, "a");
    wait_for_reason(&site, "Vault", "a", "Reconciled");
    assert_eq!(site.renders(), renders);

    site.apply(&object("ConfigMap", "policy", json!({"data": {"level": "strict"}})));
    eventually("the lookup", || template()["metadata"]["annotations"]["policy"] == "strict");
    site.assert_rests_across_a_restart();

    let (next, folder) = (copy_of("vault"), tempfile::tempdir().unwrap());
    edit(&next.path().join("Chart.yaml"), "1.0.0", "2.0.0");
    edit(&next.path().join("values.yaml"), "vault:1", "vault:2");
    edit(&next.path().join("templates/keys.yaml"), "  username:", "  new: {{ randAlphaNum 16 }}\n  username:");
    import(next.path(), "Vault", folder.path()).run().success();
    let wasm = folder.path().join("vault.wasm");
    let mut diff = windlass();
    diff.arg("diff").arg(&wasm).arg("--kubeconfig").arg(site.kubeconfig()).args(["--namespaces", &site.name]);
    let diff = diff.args(["--state-namespace", site.host.state_namespace()]).run();
    assert!(diff.code == Some(1) && diff.stdout.contains("image: vault:2"), "{diff:?}");

    site.host.put_file("vault.wasm", fs::read(wasm).unwrap());
    site.wait_for("Deployment", "a", |server| server.to_string().contains("vault:2"));
    site.wait_for("Secret", "a-keys", |keys| keys["data"]["new"].is_string());
    assert!(contains(&site.secrets(), &secrets));
    assert_eq!((&site.status()["chart"], &site.status()["revision"]), (&json!("vault-2.0.0"), &json!(2)));
}
