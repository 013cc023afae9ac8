use super::*;
use crate::k8s::selector::{FieldSelector, LabelSelector};

fn expression(key: &str, operator: &str, values: &[&str]) -> LabelSelector {
    serde_json::from_value(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})).unwrap()
}

#[test]
fn operators_treat_an_absent_label_as_kubernetes_does() {
    let objects =
        [json!({"a": "x"}), json!({"a": "y"}), json!({})].map(|labels| object(json!({"metadata": {"labels": labels}})));
    for (operator, values, query, expected) in [
        ("In", &["x", "z"][..], "a in (x,z)", [true, false, false]),
        ("NotIn", &["x"], "a notin (x)", [false, true, true]),
        ("Exists", &[], "a", [true, true, false]),
        ("DoesNotExist", &[], "!a", [false, false, true]),
    ] {
        let selector = expression("a", operator, values);
        assert_eq!(objects.each_ref().map(|object| selector.selects(object)), expected, "{operator}");
        assert_eq!((selector.check(), selector.to_query()), (Ok(()), query.into()));
    }
}

#[test]
fn text_that_would_be_selector_syntax_is_refused() {
    for (key, value) in [("a,b", "x"), ("!a", "x"), ("a/b/c", "x"), ("", "x"), ("a", "x),b in (y"), ("a", "x y")] {
        assert!(expression(key, "In", &[value]).check().is_err(), "{key} {value}");
    }
    assert!(expression("a", "In", &[]).check().is_err() && expression("a", "Exists", &["x"]).check().is_err());
    expression("app.kubernetes.io/name", "In", &[""]).check().unwrap();
}

#[test]
fn an_empty_or_broken_embedded_selector_selects_nothing() {
    let plain = LabelSelector::embedded(&json!({"app": "a"}));
    assert!(plain.is_some() && plain == LabelSelector::embedded(&json!({"matchLabels": {"app": "a"}})));
    for broken in
        [json!({}), json!({"matchLabels": {}}), json!("app=a"), json!({"app": 1}), json!({"matchLabel": {"a": "b"}})]
    {
        assert_eq!(LabelSelector::embedded(&broken), None, "{broken}");
    }
}

#[test]
fn a_field_selector_reads_any_path_and_an_absent_one_as_empty() {
    let object = object(json!({"spec": {"node": "a", "size": 2, "on": true}}));
    let selects = |text| FieldSelector::parse(text).unwrap().selects(&object);
    for text in ["", "spec.node=a", "spec.node==a,spec.size=2", "spec.on=true", "spec.absent=", "spec.node.below!=a"] {
        assert!(selects(text), "{text}");
    }
    for text in ["spec.node=", "spec.node!=a", "spec.node=a,spec.size=3"] {
        assert!(!selects(text), "{text}");
    }
}

#[test]
fn a_selector_is_read_as_kubectl_reads_it() {
    use crate::k8s::selector::LabelSelector;
    let query = |text| LabelSelector::parse(text).map(|selector| selector.to_query());
    let all = "a=1, b==2,c != 3,d in (4, 5),e notin(6),example.com/f,!g,h=";
    assert_eq!(query(all).unwrap(), "a in (1),b in (2),c notin (3),d in (4,5),e notin (6),example.com/f,!g,h in ()");
    for bad in ["", " ", "a=1,", "a=b=c", "a in (1", "a in 1", "a=1&watch=true", "=1"] {
        assert!(query(bad).is_err(), "{bad:?}");
    }
}
