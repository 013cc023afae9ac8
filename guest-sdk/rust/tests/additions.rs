//! Child options, discovery, packed files, generated secrets and CEL rules, as an author uses them.

use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use windlass_sdk::k8s_openapi::ByteString;
use windlass_sdk::prelude::*;
use windlass_sdk::testing::{Fake, Output};
use windlass_sdk::{Outcome, packed};

fn run(fake: &Fake, reconcile: impl FnOnce(&Context) -> Result<Response>) -> Output {
    fake.run(|_: &Value, context| reconcile(context), json!({"metadata": {"name": "db", "namespace": "shop"}}))
}

fn secret(namespace: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name}, "data": data})
}

fn with_password(fake: Fake) -> Output {
    run(&fake, |context| Ok(Response::new().child(context.password("login", &["ConfigMap/db"])?.child)))
}

#[test]
fn options_are_sent_only_when_set() {
    let child = || Child::new(json!({"spec": {"unset": null}}));
    let all = child().run_once().during_teardown().keep_nulls().guards(&["Job"]).rolling("members", 2);
    let listed = [child(), child().guards(&["Job"]).guards(&[]), all];
    let children = run(&Fake::new(), |_| Ok(Response::new().children(listed))).children.unwrap();
    assert_eq!([&children[0].options, &children[1].options], [&Value::Null; 2]);
    let rolling = json!({"group": "members", "maxUnavailable": 2});
    assert_eq!(
        children[2].options,
        json!({"runOnce": true, "duringTeardown": true, "keepNulls": true, "guards": ["Job"], "rolling": rolling})
    );
    assert_eq!(children[2].object, json!({"spec": {"unset": null}}));
}

#[test]
fn the_manifest_asks_for_child_http_only_when_told_to() {
    assert_eq!(Fake::new().manifest(Plugin::<Empty>::new).unwrap().get("childHttp"), None);
    assert_eq!(Fake::new().manifest(|| Plugin::<Empty>::new().child_http()).unwrap()["childHttp"], true);
}

#[test]
fn discovery_answers_for_one_api_version_or_all() {
    let fake = Fake::new().kind("v1", "Pod", "pods", true).kind("apps/v1", "Deployment", "deployments", true);
    let context: Context = fake.clone().unreadable("metrics.k8s.io/v1beta1").context();
    assert_eq!(context.server_version().unwrap().git_version, "v1.34.0");
    assert_eq!(fake.server_version(1, 29).context::<Empty>().server_version().unwrap().minor, 29);
    assert_eq!((context.kinds().unwrap().len(), context.kinds_of("v1").unwrap()[0].plural.as_str()), (2, "pods"));
    assert_eq!(["v1", "apps/v1", ""].map(|version| context.serves(version, "Pod").unwrap()), [true, false, false]);
    let down = context.serves("metrics.k8s.io/v1beta1", "PodMetrics").unwrap_err();
    assert!(matches!(down.outcome(), Outcome::Retry(_)));
}

#[test]
fn packed_files_can_be_read_in_set_up_and_in_a_pass() {
    let fake = Fake::new().file("origin", "https://example.com").file("a/logo", [0xff]);
    let plugin = |_: &Empty| Ok(Plugin::new().http(packed::read_text("origin")?.unwrap()));
    assert_eq!(fake.manifest(plugin).unwrap()["http"], json!(["https://example.com"]));
    let list = |_: &Context| Ok(Response::new().status((packed::paths(), packed::read("a/logo"))));
    assert_eq!(run(&fake, list).status, json!([["a/logo", "origin"], [255]]));
    assert_eq!(packed::read_text("missing"), Ok(None));
    assert!(matches!(packed::read_text("a/logo").unwrap_err().outcome(), Outcome::Stalled(_)));
    assert_eq!(run(&Fake::new(), list).status, json!([[], null]));
}

#[test]
fn a_new_password_draws_letters_and_digits_evenly() {
    let (context, mut counts) = (Fake::new().context::<Empty>(), BTreeMap::<u8, u32>::new());
    for _ in 0..3875 {
        let bytes = context.password("login", &[]).unwrap().bytes;
        assert!(bytes.len() == 32 && bytes.iter().all(u8::is_ascii_alphanumeric));
        bytes.into_iter().for_each(|byte| *counts.entry(byte).or_default() += 1);
    }
    // A byte modulo 62 would give eight of them about 2,420.
    assert!(counts.len() == 62 && counts.values().all(|count| (1800..2200).contains(count)), "{counts:?}");
}

#[test]
fn a_stored_password_is_kept_byte_for_byte() {
    let data = json!({"password": ByteString(vec![0xff, b'\n'])});
    let fake = Fake::new().child(secret("elsewhere", "login", json!({"password": "YQ=="})));
    let output = with_password(fake.child(secret("shop", "login", data.clone())));
    let child = output.child("Secret", "login");
    assert_eq!((&child.object["data"], &child.object["type"]), (&data, &json!("Opaque")));
    assert_eq!((child.update, child.wave, &child.options), (Update::Apply, -1, &json!({"guards": ["ConfigMap/db"]})));
}

#[test]
fn no_password_is_made_over_a_damaged_or_unreadable_secret() {
    for data in [Value::Null, json!({"other": "YQ=="}), json!({"password": ""})] {
        let output = with_password(Fake::new().child(secret("shop", "login", data)));
        assert!(matches!(output.outcome, Outcome::Stalled(_)));
        assert_eq!((output.reason(), &output.children), ("SecretDamaged", &None));
    }
    assert_eq!(with_password(Fake::new().unreadable("Secret")).children, None);
}

#[test]
fn an_authority_comes_a_wave_before_its_certificate() {
    let stored = json!({"tls.crt": ByteString("stored".into()), "tls.key": "YQ==", "ca.crt": "YQ=="});
    let output = run(&Fake::new().child(secret("shop", "ca", stored.clone())), |context| {
        let authority = context.authority("ca", &["Job"])?;
        let certificate = context.certificate("tls", &authority, &["db"])?;
        assert!(context.certificate_lasting("tls", &authority, &["db"], 6).is_err());
        Ok(Response::new().children([authority.child, certificate.child]).status([authority.pem, certificate.pem]))
    });
    let (authority, certificate) = (output.child("Secret", "ca"), output.child("Secret", "tls"));
    assert_eq!((authority.wave, &authority.options), (-2, &json!({"guards": ["Job"]})));
    assert_eq!((certificate.wave, &certificate.options), (-1, &Value::Null));
    assert_eq!((&authority.object["data"], &certificate.object["type"]), (&stored, &json!("kubernetes.io/tls")));
    assert_eq!(output.status, json!(["stored", "placeholder certificate"]));
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[allow(dead_code, reason = "the schema is what is tested")]
struct Ruled {
    ports: Vec<i32>,
    limits: BTreeMap<String, i32>,
}

impl CustomResource for Ruled {
    const API_VERSION: &str = "example.com/v1";
    const KIND: &str = "Ruled";
    type Status = Empty;

    fn crd(crd: Crd) -> Crd {
        let pointers = ["", "/spec", "/spec", "/spec/ports/*", "/spec/limits/*"];
        pointers.into_iter().fold(crd, |crd, pointer| crd.rule(pointer, "true", pointer))
    }
}

#[test]
fn rules_land_on_the_root_the_spec_and_fields() {
    let manifest = Fake::new().manifest(|| Plugin::<Empty>::new().crd::<Ruled>()).unwrap();
    let root = &manifest["crds"][0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let spec = &root["properties"]["spec"];
    for (schema, pointer, count) in [
        (root, "", 1),
        (spec, "/spec", 2),
        (&spec["properties"]["ports"]["items"], "/spec/ports/*", 1),
        (&spec["properties"]["limits"]["additionalProperties"], "/spec/limits/*", 1),
    ] {
        assert_eq!(schema["x-kubernetes-validations"], json!(vec![json!({"rule": "true", "message": pointer}); count]));
    }
    assert_eq!((&root["required"], spec.get("default")), (&json!(["spec"]), None));
}

#[derive(Deserialize, JsonSchema)]
struct Misspelt {}

impl CustomResource for Misspelt {
    const API_VERSION: &str = "example.com/v1";
    const KIND: &str = "Misspelt";
    type Status = Empty;

    fn crd(crd: Crd) -> Crd {
        crd.rule("/spec/limit", "true", "")
    }
}

#[test]
#[should_panic(expected = "the CRD has no field /spec/limit")]
fn a_rule_on_no_field_is_refused() {
    let _ = Fake::new().manifest(|| Plugin::<Empty>::new().crd::<Misspelt>());
}
