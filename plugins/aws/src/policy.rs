//! Policy documents by meaning. AWS hands back an equivalent text, not the one it was given.

use windlass_sdk::serde_json::{self, Value, json};

/// The same value for any two spellings of one policy. Text that is not JSON stays as it is, for AWS to refuse.
pub fn meaning(document: &Value) -> Value {
    let Some(Ok(Value::Object(mut policy))) = document.as_str().map(serde_json::from_str) else {
        return document.clone();
    };
    policy.entry("Version").or_insert(json!("2008-10-17"));
    if let Some(statements) = policy.get_mut("Statement") {
        *statements = set(statements, statement);
    }
    policy.into()
}

fn statement(statement: &Value) -> Value {
    let Value::Object(elements) = statement else { return statement.clone() };
    let elements = elements.iter().filter_map(|(name, value)| {
        let value = match name.as_str() {
            "Sid" if value == "" => return None,
            "Condition" if *value == json!({}) => return None,
            "Action" | "NotAction" => set(value, |action| text(action).to_lowercase().into()),
            "Resource" | "NotResource" => set(value, Value::clone),
            "Principal" | "NotPrincipal" if value == "*" => json!({"AWS": ["*"]}),
            "Principal" | "NotPrincipal" => map(value, |kind, principals| (kind.into(), set(principals, principal))),
            "Condition" => map(value, |operator, tests| (operator.into(), map(tests, condition))),
            _ => value.clone(),
        };
        Some((name.clone(), value))
    });
    elements.collect()
}

/// AWS stores an account number as the ARN of that account's root.
fn principal(principal: &Value) -> Value {
    match text(principal).split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", account, "root"] => account.into(),
        _ => text(principal).into(),
    }
}

/// Keys have no case, and `true` and `"true"` are one value.
fn condition(key: &str, values: &Value) -> (String, Value) {
    (key.to_lowercase(), set(values, |value| text(value).into()))
}

/// One value equals a list of it, and neither order nor repetition matters.
fn set(value: &Value, each: impl Fn(&Value) -> Value) -> Value {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let mut items: Vec<_> = items.iter().map(each).collect();
    items.iter_mut().for_each(Value::sort_all_objects);
    items.sort_by_cached_key(Value::to_string);
    items.dedup();
    items.into()
}

/// Left as it is if two keys would become one, so that no difference is lost.
fn map(value: &Value, each: impl Fn(&str, &Value) -> (String, Value)) -> Value {
    let Value::Object(entries) = value else { return value.clone() };
    let mapped: serde_json::Map<_, _> = entries.iter().map(|(key, value)| each(key, value)).collect();
    if mapped.len() == entries.len() { mapped.into() } else { value.clone() }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
