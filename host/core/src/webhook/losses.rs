//! What a conversion there and back did not keep.

use super::hooks::WRITABLE_METADATA;
use crate::k8s::json;
use serde_json::Value;

/// The paths of the fields of `original` that `returned` lacks or has otherwise. What it adds is no loss.
pub fn between(original: &Value, returned: &Value) -> Vec<String> {
    let mut lost = vec![];
    for (key, value) in json::members(original).filter(|(key, _)| *key != "metadata") {
        compare(value, &returned[key], key.clone(), &mut lost);
    }
    for key in WRITABLE_METADATA {
        compare(&original["metadata"][key], &returned["metadata"][key], format!("metadata.{key}"), &mut lost);
    }
    lost
}

fn compare(original: &Value, returned: &Value, path: String, lost: &mut Vec<String>) {
    match (original, returned) {
        (Value::Object(members), _) if returned.is_object() || returned.is_null() => {
            members.iter().for_each(|(key, value)| compare(value, &returned[key], format!("{path}.{key}"), lost));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, format!("{path}[{index}]"), lost);
            }
        }
        // Typed guests write no empty value. A zero is kept apart, since it often is not the same as none.
        (Value::Null, _) => {}
        (_, Value::Null) if json::is_zero(original) && !original.is_number() => {}
        _ if json::equal(original, returned, |_| false) => {}
        _ => lost.push(path),
    }
}
