//! Runs `fields.json`. A case is shown the members in `always` and in its `shown`; `omitEmpty` hides one that `isEmpty`.
//!
//! Every read gives `fieldSelector`, which selects the object by fields that are not shown.

use windlass_core::k8s::{kind::KindName, object::Object, projection::Projection, selector::FieldSelector};
use windlass_e2e::Value;

#[test]
fn the_host_shows_what_the_fakes_are_held_to() {
    let table: Value = serde_json::from_str(include_str!("fields.json")).unwrap();
    let object = Object::parse(&table["object"].to_string(), &KindName::new("example.com/v1", "Show")).unwrap();
    assert!(FieldSelector::parse(table["fieldSelector"].as_str().unwrap()).unwrap().selects(&object));
    for case in table["cases"].as_array().unwrap() {
        let fields: Vec<String> = serde_json::from_value(case["fields"].clone()).unwrap();
        let mut expected = table["always"].as_object().unwrap().clone();
        expected.extend(case["shown"].as_object().unwrap().clone());
        let shown: Value = serde_json::from_str(&Projection::new(Some(&fields)).of(&object)).unwrap();
        assert_eq!(shown, Value::Object(expected), "{}", case["case"]);
        let has_any = Projection::only(fields.iter().map(String::as_str)).finds_any_in(&object);
        assert_eq!(!has_any, case["isEmpty"], "{}", case["case"]);
    }
}
