use super::*;
use crate::api::reply::WatchEvent;

const METADATA: &str = r#""metadata": {"name": "é", "managedFields": [{"manager": "spec"}], "labels": {"a": "b"}}"#;

#[test]
fn parts_are_found_wherever_they_lie_in_the_text() {
    let (spec, status) = (r#""spec" : {"status": "ü", "size": 2}"#, r#""status":{"spec": [1]}"#);
    let orders = [[spec, status, METADATA], [status, METADATA, spec], [METADATA, spec, status]];
    let odd = [[METADATA, r#""spec": null"#, r#""kind": "Pod""#], [r#""status": 7"#, METADATA, r#""data": {"a": 1}"#]];
    for members in orders.into_iter().chain(odd) {
        let object = Object::parse(&format!(" {{ {} }}\n", members.join(" , ")), &KindName::new("v1", "Pod")).unwrap();
        let whole = object.value();
        assert_eq!(whole["metadata"], json!({"name": "é", "labels": {"a": "b"}}));
        for path in
            ["spec", "spec.status", "spec.size.x", "status", "status.spec", "metadata.labels.a", "data.a", "kind"]
        {
            let wanted = path.split('.').fold(&whole, |value, key| &value[key]);
            assert_eq!(object.tree_at(path), *wanted, "{path} of {members:?}");
        }
    }
}

#[test]
fn a_watch_line_reads_the_same_however_it_is_laid_out() {
    let kind = Kind::assume(&KindName::new("v1", "Pod"), &[]);
    let parse = |line: &str| {
        let line = line.replace("POD", &format!("{{{METADATA}}}"));
        WatchEvent::parse(&kind, line.as_bytes(), |text| Object::parse(text, &kind.name).map(Arc::new))
    };
    for line in [
        r#"{"type":"ADDED","object":POD}"#,
        r#"{"type":"MODIFIED","object":POD,"more":{}}"#,
        r#"{"type":"MODIFIED","object":POD} "#,
        r#"{"object": POD, "type": "ADDED"}"#,
    ] {
        assert!(matches!(parse(line), Ok(WatchEvent::Stored(pod)) if pod.label("a") == Some("b")), "{line}");
    }
    assert!(matches!(parse(r#"{"type":"DELETED","object":POD}"#), Ok(WatchEvent::Deleted(_))));
    assert!(matches!(parse(r#"{"type":"ADDED","object":{"metadata":{}}}"#), Ok(WatchEvent::Progress(_))));
    assert!(parse(r#"{"type":"ADDED","object":POD"#).is_err());
}
