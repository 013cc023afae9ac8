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
