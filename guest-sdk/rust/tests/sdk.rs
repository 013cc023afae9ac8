//! The SDK as an author uses it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use windlass_sdk::k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use windlass_sdk::k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use windlass_sdk::prelude::*;
use windlass_sdk::testing::Fake;
use windlass_sdk::{Outcome, Problem, RejectedWrite, serde_json};

/// Holds things.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the schema is what is tested")]
struct Crate {
    #[serde(default)]
    size: u8,
    wood: Option<Wood>,
    lid: Option<Lid>,
    port: Option<IntOrString>,
    #[serde(default)]
    anything: Value,
    #[serde(default)]
    map: serde_json::Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
enum Wood {
    /// Hard.
    Oak,
    /// Soft.
    Pine,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the schema is what is tested")]
enum Lid {
    Nailed { nails: i32 },
    Hinged { side: String },
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Status {
    id: String,
    #[serde(default)]
    count: i32,
}

impl CustomResource for Crate {
    const API_VERSION: &str = "example.com/v1";
    const KIND: &str = "Box";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        crd.cluster_scoped().short_name("bx").ready_column().scale(".spec.size", ".status.count", None)
    }
}

fn echo_id(parent: &Object<Crate>, _: &Context) -> Result<Response> {
    Ok(Response::new().status(json!({"id": parent.status.as_ref().map(|status| &status.id)})))
}

fn boxes() -> Plugin {
    Plugin::new()
        .controller(Controller::new("plain", echo_id))
        .controller(Controller::new("held", echo_id).status(StatusOwner::None).finalizer())
}

fn pod(name: &str, labels: Value, node: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": "a", "name": name, "uid": "u", "labels": labels},
        "spec": {"containers": [], "nodeName": node},
    })
}

/// The end-to-end tests give the same file to a real API server.
#[test]
fn two_controllers_of_a_kind_install_one_structural_crd() {
    let expected: Value = serde_json::from_str(include_str!("box.crd.json")).unwrap();
    let crds = Fake::new().manifest(boxes).unwrap()["crds"].take();
    assert!(crds == json!([expected]), "{crds:#}");
}

#[test]
fn the_hosts_status_alone_reads_as_none_but_a_damaged_one_stalls() {
    let run = |status| Fake::new().run(echo_id, json!({"status": status}));
    assert_eq!(run(json!({"observedGeneration": -1})).status, json!({"id": null}));
    assert_eq!(run(json!({"observedGeneration": 1, "id": "a"})).status, json!({"id": "a"}));
    assert_eq!(run(json!({"id": 7})).reason(), "InvalidParent");
}

#[test]
fn an_unparsable_parent_stalls_and_names_the_field() {
    let output = Fake::new().run(echo_id, json!({"spec": {"size": 300}}));
    let expected = Problem::new("InvalidParent", "spec.size: invalid value: integer `300`, expected u8");
    assert_eq!((output.outcome, output.children), (Outcome::Stalled(expected), None));
}

#[test]
fn errors_leave_the_children_alone() {
    let run = |fail: fn() -> Result<u8>| {
        let output = Fake::new().run(|_: &Value, _: &Context| fail().map(|_| Response::new()), json!({}));
        assert_eq!(output.children, None);
        (output.outcome, output.requeue_after)
    };
    let digit = "invalid digit found in string";
    assert_eq!(run(|| Ok("x".parse()?)).0, Outcome::Retry(Problem::new("ReconcileFailed", digit)));
    assert_eq!(run(|| None.or_wait("Late", "soon")).0, Outcome::Waiting(Problem::new("Late", "soon")));
    assert_eq!(
        run(|| "x".parse().or_stall("Bad", "n")).0,
        Outcome::Stalled(Problem::new("Bad", format!("n: {digit}")))
    );
    assert_eq!(run(|| Err(Error::retry("Busy", "").requeue_after(Duration::MAX))).1, Some(Duration::MAX));
}

#[test]
fn unhandled_phases_get_the_contracts_defaults_without_parsing_the_parent() {
    for (controller, phase, deletes) in [
        ("plain", Phase::Deleting, false),
        ("held", Phase::Deleting, true),
        ("plain", Phase::Detached, true),
        ("held", Phase::Uninstalling, false),
    ] {
        let output = Fake::new().phase(phase).run_plugin(boxes, controller, json!({"spec": 1}));
        assert_eq!(
            (output.outcome, output.children),
            (Outcome::Done, deletes.then(Vec::new)),
            "{controller} {phase:?}"
        );
    }
}

#[test]
fn finalize_runs_on_deletion_and_detaching_but_not_on_uninstall() {
    let finalize = |_: &Object<Crate>, _: &Context| Err(Error::waiting("Draining", ""));
    let plugin = || Plugin::new().controller(Controller::new("main", echo_id).finalize(finalize));
    assert_eq!(Fake::new().manifest(plugin).unwrap()["controllers"][0]["finalizer"], true);
    let reasons = [Phase::Active, Phase::Deleting, Phase::Detached, Phase::Uninstalling]
        .map(|phase| Fake::new().phase(phase).run_plugin(plugin, "main", json!({})).reason().to_owned());
    assert_eq!(reasons, ["", "Draining", "Draining", ""]);
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    kind: String,
}

fn echo_config(_: &Value, context: &Context<Config>) -> Result<Response> {
    Ok(Response::new().status(json!({"kind": context.config().kind})))
}

#[test]
fn a_manifest_can_depend_on_the_config() {
    fn plugin(config: &Config) -> Result<Plugin<Config>> {
        Ok(Plugin::new().controller(Controller::of_kind("any", "v1", config.kind.clone(), echo_config)))
    }
    let fake = Fake::new().config(json!({"kind": "Node"}));
    assert_eq!(fake.manifest(plugin).unwrap()["controllers"][0]["parent"], json!({"apiVersion": "v1", "kind": "Node"}));
    assert_eq!(fake.run_plugin(plugin, "any", json!({})).status, json!({"kind": "Node"}));
    assert_eq!(Fake::new().manifest(plugin).unwrap_err().to_string(), "InvalidConfig: missing field `kind`");
}

#[test]
fn a_fixed_manifest_shows_its_config_schema_without_a_config() {
    let plugin = || Plugin::new().controller(Controller::of_kind("any", "v1", "Node", echo_config));
    assert_eq!(Fake::new().manifest(plugin).unwrap()["configSchema"]["required"], json!(["kind"]));
    assert_eq!(Fake::new().manifest(boxes).unwrap().get("configSchema"), None);
}

#[test]
fn reconciling_builds_no_schema() {
    let plugin = || boxes().crd_json(|| panic!("the CRD was built"));
    assert_eq!(Fake::new().run_plugin(plugin, "plain", json!({})).outcome, Outcome::Done);
}

#[test]
fn declarations_use_the_manifests_keys() {
    let controller = || {
        Controller::new("pods", |_: &Pod, _: &Context| Ok(Response::new()))
            .field_selector("spec.nodeName=")
            .child(Kind::of::<ConfigMap>().optional().any_namespace().fields(&["/data"]).adopt("/spec/selector"))
            .read(Kind::of::<Secret>().get_only())
            .write(Kind::of::<Pod>().subresource("binding"), &[Verb::Create])
            .status(StatusOwner::Guest)
            .resync(Duration::from_secs(60))
            .concurrency(1)
    };
    assert_eq!(
        Fake::new().manifest(|| Plugin::new().controller(controller())).unwrap(),
        json!({"crds": [], "controllers": [{
            "name": "pods",
            "parent": {"apiVersion": "v1", "kind": "Pod", "fieldSelector": "spec.nodeName="},
            "children": [{
                "apiVersion": "v1", "kind": "ConfigMap",
                "optional": true, "anyNamespace": true, "fields": ["/data"], "adopt": "/spec/selector",
            }],
            "reads": [{"apiVersion": "v1", "kind": "Secret", "verbs": ["get"]}],
            "writes": [{"apiVersion": "v1", "kind": "Pod", "subresource": "binding", "verbs": ["create"]}],
            "finalizer": false, "status": "guest", "resyncSeconds": 60, "concurrency": 1,
        }]})
    );
}

#[test]
fn the_fake_answers_queries() {
    let pods = [pod("c", json!({"app": "x"}), ""), pod("b", json!({"app": "x"}), "n1"), pod("a", json!({}), "")];
    let context: Context = pods.into_iter().fold(Fake::new(), Fake::object).context();
    let names = |query| context.read::<Pod>(query).unwrap().iter().map(|pod| pod.name()).collect::<String>();
    assert_eq!(names(Query::all()), "abc");
    assert_eq!(names(Query::all().labels(serde_json::from_value(json!({"matchLabels": {"app": "x"}})).unwrap())), "bc");
    assert_eq!(names(Query::all().fields("spec.nodeName=,metadata.name!=a")), "c");
    assert_eq!(names(Query::all().namespace("other")), "");
    assert!(context.get::<Pod>("a", "b").unwrap().is_some());
    assert!(context.get::<Pod>("", "b").unwrap().is_none());
    assert!(context.children::<Pod>().unwrap().is_empty());
}

#[test]
fn an_unreadable_object_is_not_quoted() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "immutable": "hunter2"});
    let error = Fake::new().child(secret).context::<Empty>().children::<Secret>().unwrap_err().to_string();
    assert!(error.starts_with("UnreadableObject") && !error.contains("hunter2"), "{error}");
}

#[test]
fn writes_and_kept_children_carry_the_objects_identity() {
    let rejected = RejectedWrite {
        api_version: "v1".into(),
        kind: "Pod".into(),
        name: "p".into(),
        verb: Verb::Create,
        reason: "Forbidden".into(),
        message: "quota".into(),
    };
    let reconcile = |pod: &Pod, context: &Context| {
        let write = Write::new(Verb::Merge, json!({"status": {"reason": context.rejected_writes()?[0].reason}}));
        Ok(Response::new().child(Child::keep(pod)).write(write.to(pod).subresource("status")))
    };
    let output = Fake::new().rejected(rejected).run(reconcile, pod("p", json!({"a": "b"}), ""));
    assert_eq!(output.child("Pod", "p").object["metadata"], json!({"namespace": "a", "name": "p"}));
    let write = &output.writes[0];
    assert_eq!(write.target, json!({"apiVersion": "v1", "kind": "Pod", "namespace": "a", "name": "p", "uid": "u"}));
    assert_eq!((write.subresource.as_deref(), &write.body["status"]["reason"]), (Some("status"), &json!("Forbidden")));
}
