use super::*;
use crate::k8s::projection::Projection;

fn project(pointers: &[&str]) -> Value {
    let containers = json!([{"name": "a", "image": "x", "env": []}, {"name": "b", "image": "y"}]);
    let object = object(json!({"spec": {"containers": containers, "a/\"b": u64::MAX, "size": 1}, "status": {}}));
    let pointers: Vec<_> = pointers.iter().map(ToString::to_string).collect();
    serde_json::from_str(&Projection::new(Some(&pointers)).of(&object)).unwrap()
}

#[test]
fn identity_always_comes_and_the_version_does_not() {
    let metadata = json!({"name": "one", "namespace": "home", "uid": "u1"});
    assert_eq!(project(&[]), json!({"apiVersion": "example.com/v1", "kind": "Show", "metadata": metadata}));
}

#[test]
fn a_pointer_brings_its_whole_value_exactly() {
    assert_eq!(
        project(&["/spec/a~1\"b", "/spec/absent", "/spec/size/below"])["spec"],
        json!({"a/\"b": u64::MAX, "size": 1})
    );
    assert_eq!(project(&["/spec/containers/*/name", "/spec"])["spec"]["containers"][1]["image"], "y");
}

#[test]
fn a_wildcard_also_covers_an_item_that_is_named() {
    let projected = project(&["/spec/containers/*/name", "/spec/containers/0/image"]);
    assert_eq!(projected["spec"], json!({"containers": [{"name": "a", "image": "x"}, {"name": "b"}]}));
    assert_eq!(project(&["/spec/*", "/spec/containers/0/image"])["spec"], project(&["/spec"])["spec"]);
}

#[test]
fn an_object_has_a_field_if_anything_but_null_is_there() {
    let spec = json!({"zero": 0, "text": "", "none": null, "empty": {}, "items": [{"a": 1}, {"b": false}]});
    let object = object(json!({"spec": spec, "data": {"a/b": "x"}}));
    let finds = |pointers: &[&str]| Projection::only(pointers.iter().copied()).finds_any_in(&object);
    for pointer in ["/spec/zero", "/spec/text", "/spec/empty", "/spec/items/*/b", "/data/a~1b", "/metadata/name"] {
        assert!(finds(&[pointer]) && finds(&["/status/absent", pointer]), "{pointer}");
    }
    for pointer in ["/status", "/spec/none", "/spec/zero/below", "/spec/empty/*", "/spec/items/0/b", "/data/a"] {
        assert!(!finds(&[pointer]), "{pointer}");
    }
}
