use crate::fixtures::*;
use windlass_e2e::stage::*;

#[test]
fn a_null_is_stored_repaired_and_dropped_like_any_value() {
    let fields = json!({"values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}, "plain": {"type": "string"}});
    let crd = cluster().create(&foreign_crd("nulls.example.com", "Release", fields));
    cluster().wait_for("CustomResourceDefinition", name_of(&crd), |crd| has_condition(crd, "Established", "True"));
    let (release, name) =
        (json!({"apiVersion": "nulls.example.com/v1", "kind": "Release"}), "nulls.example.com/v1/Release");
    let mut stage = Stage::start("nulls", &puppet(json!({"children": [release]})));
    let null = json!({"$null": true});
    let settle = |stage: &Stage, keeps: bool, limits: &Value| {
        let spec = json!({"values": {"limits": limits, "deep": {"probe": null}}});
        let child = merged(release.clone(), json!({"metadata": {"name": "r", "labels": null}, "spec": spec}));
        let show = stage.settle("a", json!({"children": [with_options(child, json!({"keepNulls": keeps}))]}));
        assert!(has_condition(&show, "Ready", "True"), "{}", show["status"]);
        stage.get(name, "r")["spec"].take()
    };
    let with_nulls = json!({"values": {"limits": null, "deep": {"probe": null}}});
    assert_eq!(settle(&stage, true, &null), with_nulls);
    stage.assert_no_writes_after_restart();
    for edit in [
        json!({"limits": null}),
        json!({"limits": {"cpu": 1}}),
        json!({"limits": 5}),
        json!({"limits": [1]}),
        json!({"limits": {}}),
    ] {
        stage.patch(name, "r", &json!({"spec": {"values": edit}}));
        stage.wait_for(name, "r", |live| live["spec"] == with_nulls);
    }
    assert_eq!(settle(&stage, true, &json!({"cpu": 2}))["values"]["limits"], json!({"cpu": 2}));
    assert_eq!(settle(&stage, true, &null), with_nulls);
    assert_eq!(settle(&stage, false, &null), json!({"values": {"deep": {}}}));

    let child = merged(release, json!({"metadata": {"name": "r"}, "spec": {"plain": null}}));
    stage.show("a", json!({"children": [with_options(child, json!({"keepNulls": true}))]}));
    assert_reported(&stage, "ChildInvalid", &["spec.plain"]);
}
