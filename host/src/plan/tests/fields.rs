use super::*;
use crate::plan::fields::Ledger;

fn entry(manager: &str, fields: Value) -> Value {
    let operation = if manager == "us" { "Apply" } else { "Update" };
    json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
}

fn ledger(ours: Value, theirs: Value) -> Ledger {
    Ledger::new(&object(json!({"metadata": {"managedFields": [entry("us", ours), entry("them", theirs)]}})), "us", None)
}

#[test]
fn a_normalised_value_is_covered_until_another_writer_takes_it() {
    let (desired, live) = (json!({"cpu": "1000m"}), json!({"cpu": "1"}));
    assert!(ledger(json!({"f:cpu": {}}), json!({})).covers(&desired, &live, false));
    let taken = ledger(json!({}), json!({"f:cpu": {}}));
    assert!(!taken.covers(&desired, &live, false));
    assert_eq!(taken.rival(&desired, "us").as_deref(), Some("them"));
}

#[test]
fn list_items_pair_up_by_key_with_defaults_and_in_order() {
    let item = json!({".": {}, "f:port": {}, "f:protocol": {}});
    let ours =
        json!({"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: item, r#"k:{"port":53,"protocol":"UDP"}"#: item}});
    let (tcp, udp) = (json!({"port": 53, "protocol": "TCP"}), json!({"port": 53, "protocol": "UDP"}));
    let (ledger, desired) = (ledger(ours, json!({})), json!({"ports": [{"port": 53}, udp]}));
    assert!(ledger.covers(&desired, &json!({"ports": [tcp, {"port": 1}, udp]}), false));
    assert!(!ledger.covers(&desired, &json!({"ports": [udp, tcp]}), false));
    assert!(!ledger.covers(&desired, &json!({"ports": [tcp]}), false));
}

#[test]
fn an_unrecorded_empty_list_is_covered_unless_it_was_replaced() {
    let desired = json!({"list": []});
    assert!(ledger(json!({}), json!({})).covers(&desired, &json!({}), false));
    let keyed = json!({"f:list": {r#"k:{"name":"a"}"#: {}}});
    assert!(ledger(json!({}), keyed).covers(&desired, &json!({"list": [{"name": "a"}]}), false));
    assert!(!ledger(json!({}), json!({"f:list": {}})).covers(&desired, &json!({"list": [1]}), false));
}

#[test]
fn only_a_lenient_check_accepts_additions_to_a_whole_list() {
    let (ledger, desired) = (ledger(json!({}), json!({"f:list": {}})), json!({"list": [1]}));
    assert!(!ledger.covers(&desired, &json!({"list": [1, 2]}), false));
    assert!(ledger.covers(&desired, &json!({"list": [1, 2]}), true));
    assert!(!ledger.covers(&desired, &json!({"list": [2]}), true));
}

#[test]
fn leaving_out_a_field_an_item_or_a_value_is_noticed() {
    let ledger = ledger(json!({"f:a": {}, "f:set": {r#"v:"x""#: {}}, "f:env": {r#"k:{"name":"A"}"#: {}}}), json!({}));
    let all = json!({"a": 1, "set": ["x"], "env": [{"name": "A"}]});
    assert!(!ledger.exceeds(&all));
    for less in [json!({"a": null}), json!({"set": ["y"]}), json!({"env": [{"name": "B"}]})] {
        assert!(ledger.exceeds(&with(all.clone(), less)));
    }
}

#[test]
fn a_field_is_given_up_once_only_others_own_it() {
    let owned = || json!({"f:spec": {"f:replicas": {}}});
    assert!(ledger(json!({}), owned()).has_given_up("/spec/replicas"));
    assert!(!ledger(owned(), owned()).has_given_up("/spec/replicas"));
    assert!(!ledger(json!({}), json!({})).has_given_up("/spec/replicas"));
}

#[test]
fn a_takeover_leaves_other_writers_their_metadata() {
    let labels = json!({"f:metadata": {"f:labels": {"f:a": {}}}});
    let entries = [entry("us", json!({"f:a": {}})), entry("them", with(labels.clone(), json!({"f:b": {}})))];
    let live = object(json!({"metadata": {"managedFields": entries}}));
    let patch = Ledger::new(&live, "us", None).takeover(&live, "us", "v1").unwrap();
    assert_eq!(patch["metadata"]["resourceVersion"], "7");
    assert_eq!(patch["metadata"]["managedFields"][0]["fieldsV1"], labels);
    assert_eq!(patch["metadata"]["managedFields"][1]["fieldsV1"], json!({"f:a": {}, "f:b": {}}));
}
