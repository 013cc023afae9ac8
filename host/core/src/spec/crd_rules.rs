//! How the bounds and CEL rules of two CRDs differ. Whether that harms anything depends on the objects that exist.

use super::crd;
use crate::k8s::json;
use serde_json::Value;
use std::collections::BTreeSet;

const KEYWORDS: [&str; 16] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
];
const MAX_PHRASES: usize = 50;

/// One phrase for each that `wanted` adds to a field of `live`, or drops from it.
pub fn between(live: &Value, wanted: &Value) -> Vec<String> {
    let mut phrases = vec![];
    for old in crd::versions(live) {
        if let Some(new) = crd::version(wanted, &crd::kind_in(live, old)) {
            let [old_schema, new_schema] = [old, new].map(|version| &version["schema"]["openAPIV3Schema"]);
            compare(old_schema, new_schema, json::text(&old["name"]), &mut phrases);
        }
    }
    if phrases.len() > MAX_PHRASES {
        let rest = phrases.drain(MAX_PHRASES..).count();
        phrases.push(format!("differs in {rest} more rules"));
    }
    phrases
}

fn rules(schema: &Value) -> BTreeSet<String> {
    // The server stores 1.0 as 1, and leaves out `false`.
    let bound = |keyword: &&str| match schema.get(keyword).filter(|value| **value != false)? {
        Value::Number(number) => Some(format!("{keyword}: {}", number.as_f64()?)),
        value => Some(format!("{keyword}: {value}")),
    };
    let cel =
        json::items(&schema["x-kubernetes-validations"]).iter().map(|one| format!("the CEL rule {}", one["rule"]));
    KEYWORDS.iter().filter_map(bound).chain(cel).collect()
}

fn compare(old: &Value, new: &Value, path: &str, phrases: &mut Vec<String>) {
    let (before, after) = (rules(old), rules(new));
    phrases.extend(before.difference(&after).map(|rule| format!("drops {} from {path}", json::clip(rule, 256))));
    phrases.extend(after.difference(&before).map(|rule| format!("adds {} to {path}", json::clip(rule, 256))));
    let named = json::members(&new["properties"]).map(|(name, field)| (&**name, &old["properties"][name], field));
    let others = [("*", "additionalProperties"), ("[]", "items")].map(|(name, key)| (name, &old[key], &new[key]));
    let was_free = old["x-kubernetes-preserve-unknown-fields"] == true;
    for (name, earlier, field) in named.chain(others).filter(|(.., field)| field.is_object()) {
        let earlier = if earlier.is_object() { earlier } else { &old["additionalProperties"] };
        if earlier.is_object() || was_free {
            compare(earlier, field, &format!("{path}.{name}"), phrases);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn phrases(old: Value, new: Value) -> Vec<String> {
        let crd = |size| {
            let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"size": size}}}});
            json!({"spec": {"group": "a.io", "names": {"kind": "A"}, "versions": [version]}})
        };
        between(&crd(old), &crd(new))
    }

    #[test]
    fn bounds_and_rules_that_come_or_go_are_named() {
        assert_eq!(
            phrases(json!({"maximum": 9}), json!({"maximum": 5})),
            ["drops maximum: 9 from v1.size", "adds maximum: 5 to v1.size"]
        );
        assert_eq!(
            phrases(
                json!({"items": {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}}),
                json!({"items": {}})
            ),
            ["drops the CEL rule \"self == oldSelf\" from v1.size.[]"]
        );
        assert_eq!(
            phrases(json!({"additionalProperties": {}}), json!({"properties": {"a": {"minLength": 1}}})),
            ["adds minLength: 1 to v1.size.a"]
        );
    }

    #[test]
    fn another_spelling_and_a_new_field_are_no_change() {
        assert_eq!(phrases(json!({"minimum": 0}), json!({"minimum": 0.0, "exclusiveMinimum": false})), [""; 0]);
        assert_eq!(phrases(json!({}), json!({"properties": {"new": {"minimum": 1}}})), [""; 0]);
    }
}
