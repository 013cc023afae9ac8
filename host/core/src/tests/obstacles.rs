use super::*;
use crate::k8s::obstacles::{Merged, Paths, empties_a_collection, has_widened_atom, pointer};

fn merged<'a>(live: &'a Object, body: &Value) -> Merged<'a> {
    Merged::new(&KindName::new("example.com/v1", "Show"), live, "us", body)
}

fn result(live: &Object, merged: &Merged, without: &Paths) -> Value {
    let mut value = live.value();
    json_patch::patch(&mut value, &serde_json::from_value::<json_patch::Patch>(merged.patch(without)).unwrap())
        .unwrap();
    value["spec"].take()
}

fn pointers(paths: &Paths) -> Vec<String> {
    paths.iter().map(|path| pointer(path)).collect()
}

#[test]
fn the_search_starts_beside_the_complaint_and_leaves_the_rest() {
    let env = |name: &str| format!(r#"k:{{"name":"{name}"}}"#);
    let live = owned(
        json!({"spec": {"replicas": 4, "dropped": 1, "env": [{"name": "THEIRS"}, {"name": "A", "value": "x"}, {"name": "OLD"}]}}),
        json!({"f:spec": {"f:dropped": {}, "f:env": {env("A"): {".": {}, "f:name": {}}, env("OLD"): {".": {}}}}}),
        json!({"f:spec": {"f:replicas": {}, "f:env": {env("A"): {"f:value": {}}, env("THEIRS"): {".": {}}}}}),
    );
    let asked = json!({"name": "A", "valueFrom": {"a": 1}});
    let merged = merged(&live, &json!({"spec": {"env": [asked]}}));
    let nearest = merged.suspects(&["spec.env[1].valueFrom".into()], &Paths::new());
    assert_eq!(pointers(&nearest), ["/spec/env/0", "/spec/env/1/value"]);
    assert_eq!(pointers(&merged.suspects(&["spec.env[0]".into()], &nearest)), ["/spec/replicas"]);

    let value = nearest.into_iter().skip(1).collect();
    assert_eq!(result(&live, &merged, &value), json!({"replicas": 4, "env": [{"name": "THEIRS"}, asked]}));
}

#[test]
fn a_map_that_loses_its_last_key_stays_a_map() {
    let live = owned(json!({"spec": {"map": {"a": 1}}}), json!({"f:spec": {"f:map": {"f:a": {}}}}), json!({}));
    let (ownership, emptied) = (FieldOwnership::new(&live, "us", None), json!({"spec": {"map": {}}}));
    assert!(empties_a_collection(&emptied, &live.value(), &ownership.owners(), false));
    assert!(!empties_a_collection(&json!({"spec": {"map": {"b": 1}}}), &live.value(), &ownership.owners(), false));
    assert_eq!(result(&live, &merged(&live, &emptied), &Paths::new()), emptied["spec"]);
}

#[test]
fn a_map_is_not_emptied_while_another_writer_has_a_key_in_it() {
    for (map, theirs, is_emptied) in
        [(json!({"a": 1, "b": 1}), json!({"f:b": {}}), false), (json!({"a": 1}), json!({".": {}}), true)]
    {
        let fields = |map| json!({"f:spec": {"f:map": map}});
        let live = owned(json!({"spec": {"map": map}}), fields(json!({"f:a": {}})), fields(theirs));
        let (ownership, emptied) = (FieldOwnership::new(&live, "us", None), json!({"spec": {"map": {}}}));
        assert_eq!(empties_a_collection(&emptied, &live.value(), &ownership.owners(), false), is_emptied, "{map}");
    }
}

#[test]
fn a_key_that_another_writer_adds_is_drift_only_in_a_map_that_is_one_value() {
    let (desired, live) = (json!({"selector": {}}), json!({"selector": {"a": "b"}}));
    let is_drift =
        |theirs| has_widened_atom(&desired, &live, &ownership(json!({}), json!({"f:selector": theirs})).owners());
    assert!(is_drift(json!({})) && !is_drift(json!({"f:a": {}})));
}

#[test]
fn a_dropped_map_that_another_writer_added_to_is_given_up_rather_than_removed() {
    let map = |below| json!({"f:spec": {"f:list": {r#"k:{"name":"a"}"#: {"f:map": below}}}});
    let spec = json!({"list": [{"name": "a", "map": {"theirs": 1}}]});
    let live = owned(json!({"spec": spec}), map(json!({})), map(json!({"f:theirs": {}})));
    let patch = merged(&live, &json!({"spec": {"list": [{"name": "a"}]}})).patch(&Paths::new());
    let node = r#"/metadata/managedFields/0/fieldsV1/f:spec/f:list/k:{"name":"a"}/f:map"#;
    assert_eq!(patch.as_array().unwrap()[1..], [json!({"op": "remove", "path": node})]);
}
