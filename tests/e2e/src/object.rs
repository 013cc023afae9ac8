//! Reading common fields of an object.

use serde_json::Value;

#[track_caller]
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("the object has a name")
}

#[track_caller]
pub fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().expect("the object has a UID")
}

/// The status condition of this type, or `null`.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// Whether the condition has this status, and the object's status is for its current generation.
pub fn has_condition(object: &Value, type_: &str, status: &str) -> bool {
    let observed = &object["status"]["observedGeneration"];
    condition(object, type_)["status"] == status
        && (observed.is_null() || *observed == object["metadata"]["generation"])
}
