//! The script's expressions.

use crate::{list, text};
use serde_json::{Value, json};

pub fn expand(template: &Value, scope: &mut Value) -> Value {
    if let Some(items) = repeat(template, scope) {
        return items.into();
    }
    if let Some(pointer) = template.get("$get") {
        return look_up(pointer, scope).clone();
    }
    if let Some(pointer) = template.get("$count") {
        return list(look_up(pointer, scope)).count().into();
    }
    if let Some(length) = template["$text"].as_u64() {
        return "x".repeat(length as usize).into();
    }
    if template.get("$if").is_some() {
        return branch(template, scope).map_or(Value::Null, |chosen| expand(chosen, scope));
    }
    match template {
        Value::Object(fields) if fields.contains_key("$null") => Value::Null,
        Value::Object(fields) => fields.iter().map(|(k, v)| (interpolate(k, scope), expand(v, scope))).collect(),
        Value::Array(items) => items.iter().flat_map(|item| splice(item, scope)).collect(),
        Value::String(text) => interpolate(text, scope).into(),
        other => other.clone(),
    }
}

/// The text that crosses the WIT boundary.
pub fn document(value: &Value) -> String {
    if let Some(depth) = value["$deep"].as_u64() {
        let (open, close) = ("[".repeat(depth as usize), "]".repeat(depth as usize));
        return format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"deep"}},"x":{open}{close}}}"#);
    }
    value.get("$raw").map_or_else(|| value.to_string(), text)
}

fn splice(item: &Value, scope: &mut Value) -> Vec<Value> {
    if item.get("$if").is_some() {
        return branch(item, scope).map_or_else(Vec::new, |chosen| splice(chosen, scope));
    }
    repeat(item, scope).unwrap_or_else(|| vec![expand(item, scope)])
}

fn repeat(template: &Value, scope: &mut Value) -> Option<Vec<Value>> {
    let items: Vec<Value> = match template.get("$each") {
        Some(pointer) => list(look_up(pointer, scope)).cloned().collect(),
        None => {
            let [times, minus] = [template.get("$times")?, &template["minus"]].map(|n| expand(n, scope).as_u64());
            (0..times.unwrap_or(0).saturating_sub(minus.unwrap_or(0))).map(Value::from).collect()
        }
    };
    let Some(body) = template.get("as") else { return Some(items) };
    let each = |(index, item): (usize, Value)| {
        scope["index"] = index.into();
        scope["item"] = item;
        splice(body, scope)
    };
    Some(items.into_iter().enumerate().flat_map(each).collect())
}

fn branch<'a>(template: &'a Value, scope: &Value) -> Option<&'a Value> {
    let empty = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    template.get(if empty.contains(look_up(&template["$if"], scope)) { "else" } else { "then" })
}

fn look_up<'a>(pointer: &Value, scope: &'a Value) -> &'a Value {
    scope.pointer(&text(pointer)).unwrap_or(&Value::Null)
}

fn interpolate(template: &str, scope: &Value) -> String {
    let mut pieces = template.split("${");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (pointer, rest) = piece.split_once('}').expect("an unclosed ${");
        result += &text(look_up(&pointer.into(), scope));
        result += rest;
    }
    result
}
