//! Carries a guest's defaults over to the object as the user wrote it.

use super::hooks::WRITABLE_METADATA;
use crate::k8s::json;
use serde_json::Value;

/// `written`, with what differs between `before` and `after`. Its identity and status stay.
pub fn carry(written: &Value, before: &Value, after: &Value) -> Value {
    let mut result = merge(written, before, after);
    let mut metadata = written["metadata"].clone();
    for key in WRITABLE_METADATA.into_iter().filter(|key| result["metadata"][key] != written["metadata"][key]) {
        json::take(&mut metadata, key);
        if let changed @ Value::Object(_) = &result["metadata"][key] {
            json::overlay(&mut metadata, Value::from_iter([(key, changed.clone())]));
        }
    }
    result["metadata"] = metadata;
    for key in ["apiVersion", "kind", "status"] {
        json::take(&mut result, key);
        written.get(key).into_iter().for_each(|value| result[key] = value.clone());
    }
    result
}

fn merge(written: &Value, before: &Value, after: &Value) -> Value {
    match (written, before, after) {
        _ if before == after => written.clone(),
        (_, Value::Object(_), Value::Object(_)) | (Value::Object(_), Value::Null, Value::Object(_)) => {
            let mut merged = written.as_object().cloned().unwrap_or_default();
            let keys = json::members(before).chain(json::members(after).filter(|(key, _)| before.get(key).is_none()));
            for (key, _) in keys.filter(|(key, _)| before[key] != after[key]) {
                match merge(&written[key], &before[key], &after[key]) {
                    Value::Null => merged.remove(key),
                    value => merged.insert(key.clone(), value),
                };
            }
            merged.into()
        }
        (Value::Array(written), Value::Array(before), Value::Array(after)) if written.len() == before.len() => {
            // Items may have been added, dropped or moved, so one is known by its name where it has one.
            let origin = |index: usize, item: &Value| match &item["name"] {
                _ if before.get(index) == Some(item) => Some(index),
                Value::Null if before.len() == after.len() => Some(index),
                Value::Null => before.iter().position(|old| old == item),
                name if before.get(index).is_some_and(|old| old["name"] == *name) => Some(index),
                name => before.iter().position(|old| old["name"] == *name),
            };
            let item = |(index, item): (usize, &Value)| {
                origin(index, item).map_or_else(|| without_nulls(item), |at| merge(&written[at], &before[at], item))
            };
            after.iter().enumerate().map(item).collect()
        }
        _ => without_nulls(after),
    }
}

fn without_nulls(value: &Value) -> Value {
    let mut value = value.clone();
    json::drop_nulls(&mut value);
    value
}
