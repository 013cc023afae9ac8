//! Pod templates. They stay JSON, so that fields newer than this code survive the trip to a Pod.

use sha2::{Digest, Sha256};
use windlass_sdk::serde_json::Value;

use crate::quantity;

/// The label that tells one revision's Pods from another's.
pub const HASH_LABEL: &str = "pod-template-hash";

/// No vowels, so that a hash never spells a word.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// Ten characters that are equal for two templates when they describe the same Pods.
pub fn digest(template: &Value) -> String {
    short_hash(&canonical(&without_hash(template.clone()), [""; 3]).to_string())
}

/// Ten characters that are fit for a name or a label.
pub(crate) fn short_hash(text: &str) -> String {
    Sha256::digest(text).iter().take(10).map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
}

/// The template as its owner wrote it.
pub fn without_hash(mut template: Value) -> Value {
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove(HASH_LABEL);
    }
    template
}

/// Sorts keys, drops nulls and spells each resource quantity one way. `path` is the last three keys that led here.
fn canonical(value: &Value, path: [&str; 3]) -> Value {
    match (value, path) {
        (Value::Object(fields), [_, outer, inner]) => {
            let mut fields: Vec<_> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
            fields.sort_by_key(|(key, _)| *key);
            fields.into_iter().map(|(key, value)| (key.clone(), canonical(value, [outer, inner, key]))).collect()
        }
        (Value::Array(items), _) => items.iter().map(|item| canonical(item, [""; 3])).collect(),
        (Value::String(text), ["resources", "requests" | "limits", _]) => {
            quantity::millis(text).map_or(value.clone(), |millis| format!("{millis}m").into())
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::digest;
    use windlass_sdk::serde_json::json;

    #[test]
    fn the_hash_label_nulls_and_quantity_spelling_do_not_count() {
        let plain = json!({"metadata": {"labels": {"app": "a"}},
            "spec": {"containers": [{"resources": {"limits": {"memory": "1Gi"}}}]}});
        let stored = json!({"metadata": {"creationTimestamp": null, "labels": {"app": "a", "pod-template-hash": "x"}},
            "spec": {"containers": [{"resources": {"limits": {"memory": "1073741824"}}}]}});
        assert_eq!(digest(&plain), digest(&stored));
    }

    #[test]
    fn unknown_fields_and_labels_that_look_like_quantities_count() {
        assert_ne!(digest(&json!({"spec": {"future": {}}})), digest(&json!({"spec": {}})));
        let labelled = |value| digest(&json!({"metadata": {"labels": {"resources": value}}}));
        assert_ne!(labelled("1k"), labelled("1000"));
    }
}
