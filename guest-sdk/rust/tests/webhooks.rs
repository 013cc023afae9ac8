//! Validation, defaults and conversion, through the testing kit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_sdk::k8s_openapi::api::core::v1::ConfigMap;
use windlass_sdk::prelude::*;
use windlass_sdk::testing::{Fake, Request};
use windlass_sdk::webhook::{Admission, Findings, Operation, User, Version, Webhook};
use windlass_sdk::{guest, serde_json};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Feet {
    feet: u32,
    extra: Option<Value>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Inches {
    inches: u32,
    color: Option<String>,
    extra: Option<Value>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Plain {
    inches: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Cut {
    cut: bool,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Pieces {
    pieces: u8,
}

impl CustomResource for Feet {
    const API_VERSION: &str = "example.com/v1";
    const KIND: &str = "Rope";
    type Status = Cut;
}

impl CustomResource for Inches {
    const API_VERSION: &str = "example.com/v2";
    const KIND: &str = "Rope";
    type Status = Cut;

    fn crd(crd: Crd) -> Crd {
        crd.plural("cordage").ready_column()
    }
}

impl CustomResource for Plain {
    const API_VERSION: &str = "example.com/v3";
    const KIND: &str = "Rope";
    type Status = Pieces;
}

type Rope = Object<Inches>;

fn feet() -> Version<Inches> {
    Version::spec(
        |Feet { feet, extra }| Ok(Inches { inches: feet.checked_mul(12).or_stall("Long", "too")?, color: None, extra }),
        |Inches { inches, extra, .. }| Ok(Feet { feet: inches / 12, extra }),
    )
}

fn plain() -> Version<Inches> {
    Version::object(
        |Object { mut metadata, spec: Plain { inches }, status, .. }| {
            let color = metadata.annotations.get_or_insert_default().remove("color");
            let status = status.map(|status: Pieces| Cut { cut: status.pieces > 1 });
            Ok(Object::new(metadata, Inches { inches, color, extra: None }, status))
        },
        |Rope { mut metadata, spec, status, .. }| {
            metadata.annotations.get_or_insert_default().extend(spec.color.map(|color| ("color".into(), color)));
            let status = status.map(|status| Pieces { pieces: 1 + u8::from(status.cut) });
            Ok(Object::new(metadata, Plain { inches: spec.inches }, status))
        },
    )
}

fn default(rope: &mut Rope, admission: &Admission<Rope, Value>) -> Result<()> {
    rope.spec.color = rope.spec.color.take().or(admission.config()["color"].as_str().map(Into::into));
    Ok(())
}

fn validate(rope: &Rope, admission: &Admission<Rope, Value>) -> Result<Findings> {
    let mut findings = Findings::default();
    if admission.operation == Operation::Update
        && admission.old()?.is_some_and(|old| old.spec.inches < rope.spec.inches)
    {
        findings.error("spec.inches", "cannot grow");
    }
    if admission.get::<ConfigMap>(rope.namespace(), "frozen")?.is_some() {
        let Admission { operation, user, dry_run, .. } = admission;
        findings.warning(format!("{operation:?} {} {dry_run} {}", user.username, admission.now()));
    }
    Ok(findings)
}

fn plugin() -> Plugin<Value> {
    Plugin::new()
        .controller(Controller::new("rope", |_: &Object<Feet>, _| Ok(Response::new())))
        .webhook(Webhook::new().default(default).validate(validate).on_delete().read(Kind::of::<ConfigMap>()))
        .versions([feet().deprecated("use v2"), Version::hub(), plain().unserved()])
}

fn rope(version: &str, spec: Value) -> Value {
    let metadata = json!({"name": "line", "namespace": "boat"});
    json!({"apiVersion": format!("example.com/{version}"), "kind": "Rope", "metadata": metadata, "spec": spec})
}

fn inches(inches: u32) -> Value {
    rope("v2", json!({"inches": inches}))
}

fn manifest_of(versions: impl IntoIterator<Item = Version<Inches>>) -> Result<Value> {
    Fake::new().manifest(|| Plugin::<Empty>::new().versions(versions))
}

fn column(manifest: &Value, key: &str) -> Value {
    manifest["crds"][0]["spec"]["versions"].as_array().unwrap().iter().map(|version| version[key].clone()).collect()
}

#[test]
fn the_versions_of_a_kind_share_one_crd_with_the_hubs_names() {
    let manifest = Fake::new().manifest(plugin).unwrap();
    assert_eq!(manifest["crds"].as_array().unwrap().len(), 1);
    assert_eq!(manifest["crds"][0]["metadata"]["name"], "cordage.example.com");
    assert_eq!(column(&manifest, "name"), json!(["v1", "v2", "v3"]));
    assert_eq!(column(&manifest, "storage"), json!([false, true, false]));
    assert_eq!(column(&manifest, "served"), json!([true, true, false]));
    assert_eq!(column(&manifest, "deprecated"), json!([true, null, null]));
    assert_eq!(column(&manifest, "deprecationWarning"), json!(["use v2", null, null]));
    assert_eq!(manifest["conversions"], json!([{"apiVersion": "example.com/v2", "kind": "Rope"}]));
    let webhook = json!({
        "apiVersion": "example.com/v2", "kind": "Rope", "validate": true, "default": true, "onDelete": true,
        "reads": [{"apiVersion": "v1", "kind": "ConfigMap"}],
    });
    assert_eq!(manifest["webhooks"], json!([webhook]));
}

#[test]
fn another_version_can_be_stored_and_the_group_replaced() {
    let manifest = manifest_of([Version::hub(), feet().storage()].map(|one| one.in_group("a.test"))).unwrap();
    assert_eq!(column(&manifest, "storage"), json!([false, true]));
    assert_eq!(manifest["crds"][0]["metadata"]["name"], "cordage.a.test");
    assert_eq!(manifest["crds"][0]["spec"]["group"], "a.test");
    assert_eq!(manifest["conversions"][0]["apiVersion"], "a.test/v2");
}

#[test]
fn versions_that_make_no_crd_are_refused() {
    for (versions, why) in [
        ([feet(), plain()], "lack Version::hub()"),
        ([Version::hub(), Version::hub()], "have one version twice"),
        ([Version::hub().storage(), feet().storage()], "have more than one for storage"),
        ([Version::hub(), feet().in_group("a.test")], "differ in their group or kind"),
    ] {
        let error = manifest_of(versions).unwrap_err();
        assert_eq!(error.to_string(), format!("InvalidVersions: the versions of Rope {why}"));
    }
}

#[test]
fn a_plugin_without_webhooks_declares_none_and_answers_no_webhook() {
    let (fake, empty) = (Fake::new(), Plugin::<Empty>::new);
    assert_eq!(fake.manifest(empty).unwrap(), json!({"crds": [], "controllers": []}));
    for error in [
        fake.run_validate(empty, Request::create(inches(1))).unwrap_err(),
        fake.run_default(empty, Request::create(inches(1))).unwrap_err(),
        fake.run_convert(empty, inches(1), "example.com/v1").unwrap_err(),
        fake.run_validate(plugin, Request::create(rope("v1", json!({"feet": 1})))).unwrap_err(),
        fake.run_convert(plugin, rope("v1", json!({"feet": 1})), "example.com/v3").unwrap_err(),
    ] {
        assert!(error.to_string().starts_with("NoWebhook: "), "{error}");
    }
}

#[test]
fn validate_sees_the_write_and_the_cluster() {
    let findings = Fake::new().run_validate(plugin, Request::update(inches(1), inches(2))).unwrap();
    assert_eq!(
        json!(findings),
        json!({"errors": [{"field": "spec.inches", "message": "cannot grow"}], "warnings": []})
    );
    assert_eq!(Fake::new().run_validate(plugin, Request::create(inches(2))).unwrap(), Findings::default());

    let frozen = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "frozen", "namespace": "boat"}});
    let fake = Fake::new().object(frozen).now("2026-01-01T00:00:00Z".parse().unwrap());
    let write = Request::delete(inches(1)).user(User { username: "ann".into(), ..User::default() }).dry_run();
    assert_eq!(fake.run_validate(plugin, write).unwrap().warnings, ["Delete ann true 2026-01-01T00:00:00Z"]);
}

#[test]
fn only_an_object_that_is_looked_at_must_fit_the_type() {
    let (fake, broken) = (Fake::new(), rope("v2", json!({"inches": -1})));
    let error = fake.run_validate(plugin, Request::create(&broken)).unwrap_err();
    assert!(error.to_string().starts_with("InvalidObject: spec.inches: "), "{error}");
    assert_eq!(fake.run_default(plugin, Request::update(broken, inches(1))).unwrap(), inches(1));
}

#[test]
fn default_answers_with_the_object_before_and_after() {
    let fake = Fake::new().config(json!({"color": "tan"}));
    let defaulted = fake.run_default(plugin, Request::create(inches(1))).unwrap();
    assert_eq!(defaulted, rope("v2", json!({"inches": 1, "color": "tan"})));

    let request = json!({
        "apiVersion": "example.com/v2", "kind": "Rope", "operation": "CREATE", "object": inches(1), "oldObject": null,
        "user": {}, "dryRun": false, "config": {"color": "tan"}, "nowMs": 0,
    });
    let answer: Value = serde_json::from_str(&guest::default(plugin, &request.to_string()).unwrap()).unwrap();
    let written = |color| rope("v2", json!({"inches": 1, "color": color, "extra": null}));
    assert_eq!(answer, json!({"object": written(Some("tan")), "unchanged": written(None)}));
}

#[test]
fn a_spec_is_converted_with_its_own_nulls_and_any_status() {
    let mut old = rope("v1", json!({"feet": 2, "extra": {"gone": null}}));
    old["status"] = json!({"cut": "does not fit the type"});
    let new = Fake::new().run_convert(plugin, &old, "example.com/v2").unwrap();
    assert_eq!(new["spec"], json!({"inches": 24, "extra": {"gone": null}}));
    assert_eq!(Fake::new().run_convert(plugin, new, "example.com/v1").unwrap(), old);
}

#[test]
fn an_object_is_converted_with_its_status_and_annotations() {
    let mut hub = rope("v2", json!({"inches": 5, "color": "red"}));
    hub["status"] = json!({"cut": true});
    let plain = Fake::new().run_convert(plugin, &hub, "example.com/v3").unwrap();
    assert_eq!(plain["metadata"]["annotations"], json!({"color": "red"}));
    assert_eq!((&plain["spec"], &plain["status"]), (&json!({"inches": 5}), &json!({"pieces": 2})));
    hub["metadata"]["annotations"] = json!({});
    assert_eq!(Fake::new().run_convert(plugin, plain, "example.com/v2").unwrap(), hub);
}

#[test]
fn a_converters_error_keeps_its_reason() {
    let error = Fake::new().run_convert(plugin, rope("v1", json!({"feet": u32::MAX})), "example.com/v2").unwrap_err();
    assert_eq!(error.to_string(), "Long: too");
}
