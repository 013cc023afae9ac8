use crate::fixtures::*;
use std::fs;

/// Runs `windlass test --update` on one case, and returns how it ended with the expected result.
fn test(spec: &Value, documents: &[Value]) -> (Finished, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("tests")).unwrap();
    let plugin =
        json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": NAME}, "spec": spec});
    let case: Vec<_> = documents.iter().chain([&plugin]).map(Value::to_string).collect();
    fs::write(folder.path().join("tests/a.json"), case.join("\n")).unwrap();
    let finished = windlass().arg("test").arg(folder.path()).arg("--update").arg("--plugin").arg(guest(NAME)).run();
    (finished, fs::read_to_string(folder.path().join("tests/a.expected.yaml")).unwrap_or_default())
}

fn steps(steps: Value) -> Value {
    json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Case", "spec": {"steps": steps}})
}

#[test]
fn a_case_gets_defaults_and_conversion_and_can_expect_a_refusal() {
    let shop = Shop::new("offline");
    let (spec, small, large) = (shop.both_versions(json!({})), shop.object("v2", "a", 1), shop.object("v2", "a", 11));
    let refused = |message: &str, patch: &Value| steps(json!([{"refused": {"message": message, "merge": patch}}]));
    let (finished, expected) = test(&spec, &[small.clone(), refused("spec.size", &large)]);
    assert_has(&finished.success(), &["ok      round trips"]);
    assert_has(&expected, &["default spec.color", "refused: spec.size: is over 10"]);

    for (documents, words) in [
        (vec![large.clone()], "a.json:1: Crate default/a: spec.size: is over 10"),
        (vec![small.clone(), refused("spec.size", &shop.object("v2", "a", 2))], "was not refused"),
        (vec![small.clone(), refused("spec.other", &large)], "the refusal lacks"),
        (vec![small.clone(), refused("", &shop.object("v2", "absent", 2))], "no object has"),
    ] {
        let (finished, _) = test(&spec, &documents);
        assert!(finished.code == Some(1) && finished.stdout.contains(words), "{words}: {finished:?}");
    }
}

#[test]
fn a_field_that_no_case_sets_is_found_to_be_lost() {
    let shop = Shop::new("generated");
    let mut spec = shop.both_versions(json!({}));
    let v2 = "/config/manifest/crds/0/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties";
    spec.pointer_mut(v2).unwrap()["extra"] = json!({"type": "string"});
    let (finished, _) = test(&spec, &[shop.object("v1", "a", 1)]);
    assert_eq!(finished.code, Some(1));
    assert_has(&finished.stdout, &["FAILED  round trips", "loses spec.extra"]);
}
