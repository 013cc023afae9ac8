//! The fake answers reads as the API server does. The end-to-end suite `agreement` holds the table to a real one.

use windlass_sdk::prelude::*;
use windlass_sdk::serde_json::{self, Value};
use windlass_sdk::testing::Fake;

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
