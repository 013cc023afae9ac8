//! The fake answers reads as the host does. The end-to-end suite `agreement` holds the tables to the real thing.

use windlass_sdk::prelude::*;
use windlass_sdk::serde_json::{self, Value};
use windlass_sdk::testing::{Fake, Request};
use windlass_sdk::webhook::{Findings, Webhook};

fn query(spec: &Value) -> Query<Value> {
    let text = |field: &str| spec[field].as_str();
    let mut query = Query::of_kind("v1", text("kind").unwrap()).namespace(text("namespace").unwrap_or_default());
    if let Some(name) = text("name") {
        query = query.name(name);
    }
    if let Some(labels) = spec.get("labelSelector") {
        query = query.labels(serde_json::from_value(labels.clone()).unwrap());
    }
    text("fieldSelector").into_iter().fold(query, Query::fields)
}

fn key(object: &Value) -> String {
    ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default()).join("/")
}

#[test]
fn the_fake_reads_as_the_api_server_does() {
    let table = std::fs::read("../../tests/e2e/tests/agreement/reads.json").unwrap();
    let table: Value = serde_json::from_slice(&table).unwrap();
    let context: Context = table["objects"].as_array().unwrap().iter().fold(Fake::new(), Fake::object).context();
    for case in table["cases"].as_array().unwrap() {
        let found = match context.read(query(&case["query"])) {
            Ok(objects) => objects.iter().map(key).collect(),
            Err(error) if error.to_string().starts_with("InvalidQuery") => Value::Null,
            Err(error) => panic!("{error}"),
        };
        assert_eq!(found, case["found"], "{}", case["case"]);
    }
}

#[test]
fn the_fake_shows_the_fields_that_the_host_does() {
    let table = std::fs::read("../../tests/e2e/tests/agreement/fields.json").unwrap();
    let table: &Value = Box::leak(serde_json::from_slice(&table).unwrap());
    let fake = Fake::new().child(&table["object"]).object(&table["object"]);
    let all = || Query::<Value>::of_kind("example.com/v1", "Show").fields(table["fieldSelector"].as_str().unwrap());
    for case in table["cases"].as_array().unwrap() {
        let fields = Vec::from_iter(case["fields"].as_array().unwrap().iter().filter_map(Value::as_str));
        let kind = Kind::new("example.com/v1", "Show").fields(fields.leak());
        let plugin = || -> Plugin {
            let reconcile = move |_: &Value, context: &Context| {
                let children: Vec<Value> = context.children_of_kind("example.com/v1", "Show")?;
                Ok(Response::new().status(json!({"children": children, "read": context.read(all())?})))
            };
            let controller = Controller::of_kind("test", "v1", "Service", reconcile);
            let webhook = Webhook::of_kind("v1", "Service").validate(move |_: &Value, write| {
                let mut findings = Findings::default();
                findings.warning(json!(write.read(all())?));
                Ok(findings)
            });
            Plugin::new().controller(controller.child(kind.clone().omit_empty()).read(kind.clone())).webhook(webhook)
        };
        let mut shown = table["always"].as_object().unwrap().clone();
        shown.extend(case["shown"].as_object().unwrap().clone());
        let children = if case["isEmpty"] == true { json!([]) } else { json!([shown]) };

        let parent = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a", "namespace": "here"}});
        let output = fake.run_plugin(plugin, "test", &parent);
        assert_eq!(output.status, json!({"children": children, "read": [shown]}), "{}", case["case"]);
        let findings = fake.run_validate(plugin, Request::create(&parent)).unwrap();
        assert_eq!(findings.warnings, [json!([shown]).to_string()], "{}", case["case"]);
    }
}
