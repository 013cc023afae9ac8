use super::*;
use crate::k8s::{drift::Comparison, field_ownership::restate_entries, yielded::carry_over};

fn differences(ownership: &FieldOwnership, desired: &Value, live: Value) -> Vec<String> {
    let found = Comparison::of(&KindName::new("v1", "Pod")).differences(desired, &live, &ownership.owners());
    found.into_iter().map(|one| format!("{} {}", one.path, one.rival.unwrap_or_default())).collect()
}

#[test]
fn respelled_dropped_and_added_values_are_no_difference() {
    let desired = json!({"limits": {"cpu": "1000m"}, "empty": "", "list": [{"a": 1}], "text": "1.0"});
    let live = json!({"limits": {"cpu": "1"}, "list": [{"a": 1, "default": 2}], "text": "1", "added": 1});
    assert_eq!(differences(&ownership(json!({}), json!({"f:text": {}})), &desired, live), ["text them"]);
}

#[test]
fn list_items_pair_up_by_key_with_defaults_and_in_order() {
    let item = json!({".": {}, "f:port": {}, "f:protocol": {}});
    let ours =
        json!({"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: item, r#"k:{"port":53,"protocol":"UDP"}"#: item}});
    let (tcp, udp) = (json!({"port": 53, "protocol": "TCP"}), json!({"port": 53, "protocol": "UDP"}));
    let (ownership, desired) = (ownership(ours, json!({})), json!({"ports": [{"port": 53}, udp]}));
    let live = json!({"ports": [tcp, {"port": 1}, udp]});
    assert!(ownership.covers(&desired, &live) && differences(&ownership, &desired, live).is_empty());
    assert_eq!(differences(&ownership, &desired, json!({"ports": [udp, tcp]})), ["ports "]);
    assert_eq!(differences(&ownership, &desired, json!({"ports": [tcp]})), ["ports[1] "]);
}

#[test]
fn an_unrecorded_empty_list_is_covered_unless_it_was_replaced() {
    let desired = json!({"list": []});
    assert!(ownership(json!({}), json!({})).covers(&desired, &json!({})));
    let keyed = json!({"f:list": {r#"k:{"name":"a"}"#: {}}});
    assert!(ownership(json!({}), keyed).covers(&desired, &json!({"list": [{"name": "a"}]})));
    assert!(!ownership(json!({}), json!({"f:list": {}})).covers(&desired, &json!({"list": [1]})));
}

#[test]
fn a_whole_list_may_grow_only_where_that_is_allowed_and_only_by_objects() {
    let (ownership, strict) =
        (ownership(json!({}), json!({"f:list": {}})), Comparison::of(&KindName::new("v1", "Pod")));
    let agrees = |comparison: Comparison, item: fn(i32) -> Value| {
        comparison
            .differences(&json!({"list": [item(1)]}), &json!({"list": [item(1), item(2)]}), &ownership.owners())
            .is_empty()
    };
    assert!(agrees(strict.with_growing_lists(), |n| json!({"a": n})));
    assert!(!agrees(strict, |n| json!({"a": n})) && !agrees(strict.with_growing_lists(), |n| json!(n)));
}

#[test]
fn leaving_out_a_field_an_item_or_a_value_is_noticed() {
    let ownership =
        ownership(json!({"f:a": {}, "f:set": {r#"v:"x""#: {}}, "f:env": {r#"k:{"name":"A"}"#: {}}}), json!({}));
    let all = json!({"a": 1, "set": ["x"], "env": [{"name": "A"}]});
    assert!(!ownership.exceeds(&all));
    for less in [json!({"a": null}), json!({"set": ["y"]}), json!({"env": [{"name": "B"}]})] {
        assert!(ownership.exceeds(&with(all.clone(), less)));
    }
}

#[test]
fn a_yielded_field_is_sent_only_while_leaving_it_out_would_remove_it() {
    let item = |name: &str, bundle: &str| json!({"name": name, "bundle": bundle});
    let desired = json!({"hooks": [item("ours", "first"), item("theirs", "first"), item("new", "first")]});
    let live = json!({"hooks": [item("theirs", "injected"), item("ours", "live")]});
    let sent = |ours: Value, theirs: Value| {
        let mut body = json!({"hooks": [{"name": "ours"}, {"name": "theirs"}, {"name": "new"}]});
        carry_over(&mut body, &["/hooks/*/bundle".into()], [&desired, &live], &ownership(ours, theirs).owners(), false);
        json!([0, 1, 2].map(|index| &body["hooks"][index]["bundle"]))
    };
    let keyed = |name: &str| json!({"f:hooks": {format!(r#"k:{{"name":"{name}"}}"#): {"f:bundle": {}}}});
    assert_eq!(sent(keyed("ours"), keyed("theirs")), json!(["live", null, "first"]));
    assert_eq!(sent(json!({}), json!({"f:hooks": {}})), json!(["live", "injected", "first"]));
}

#[test]
fn restated_entries_of_one_writer_become_one() {
    let old = |manager, fields| with(entry(manager, fields), json!({"apiVersion": "v0"}));
    let entries = [old("them", json!({"f:a": {}})), old("us", json!({"f:b": {}})), entry("them", json!({"f:c": {}}))];
    let mut value = json!({"metadata": {"managedFields": entries}});
    let operations = restate_entries(&object(value.clone()), "v1", |entry| &*entry.api_version == "v0");
    json_patch::patch(&mut value, &serde_json::from_value::<json_patch::Patch>(operations.into()).unwrap()).unwrap();
    let restated = [entry("them", json!({"f:a": {}, "f:c": {}})), entry("us", json!({"f:b": {}}))];
    assert_eq!(value["metadata"]["managedFields"], json!(restated));
}

#[test]
fn a_yielded_value_never_lands_on_another_item_of_a_list_without_keys() {
    let rules = |hosts: &[&str], to: &str| json!({"rules": Value::from_iter(hosts.iter().map(|host| json!({"host": host, "to": format!("{to} {host}")})))});
    let (desired, live) = (rules(&["new", "www"], "first"), rules(&["www", "admin"], "live"));
    let mut body = json!({"rules": [{"host": "new"}, {"host": "www"}]});
    carry_over(
        &mut body,
        &["/rules/*/to".into()],
        [&desired, &live],
        &ownership(json!({"f:rules": {}}), json!({})).owners(),
        false,
    );
    assert_eq!([&body["rules"][0]["to"], &body["rules"][1]["to"]], ["first new", "live www"]);
}
