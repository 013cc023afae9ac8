//! What the host shows a plugin of an object.

use crate::Kind;
use serde_json::Value;

const ALWAYS: [&str; 8] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/labels",
    "/metadata/creationTimestamp",
    "/metadata/deletionTimestamp",
];

/// `None` for an object that `omit_empty` hides.
pub(super) fn shown(declared: &[Kind], object: &Value) -> Option<Value> {
    let mut object = object.clone();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    let kind = declared.iter().find(|kind| object["apiVersion"] == *kind.api_version && object["kind"] == *kind.kind);
    let Some(Kind { fields: Some(fields), omit_empty, .. }) = kind else { return Some(object) };
    (!omit_empty || has_any(&object, fields)).then(|| cut(&object, &[*fields, &ALWAYS].concat()))
}

/// The rest of the pointers that lead through this member, if any do.
fn below<'a>(pointers: &[&'a str], key: &str) -> Option<Vec<&'a str>> {
    let rest = |pointer: &&'a str| {
        let pointer = pointer.strip_prefix('/')?;
        let (token, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
        (token == "*" || token.replace("~1", "/").replace("~0", "~") == key).then_some(rest)
    };
    Some(Vec::from_iter(pointers.iter().filter_map(rest))).filter(|rest| !rest.is_empty())
}

/// The members that the pointers lead through, each with its key and the rest of those pointers.
fn wanted<'a>(value: &'a Value, pointers: &[&'a str]) -> Vec<(String, &'a Value, Vec<&'a str>)> {
    let members: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    members.into_iter().filter_map(|(key, member)| below(pointers, &key).map(|rest| (key, member, rest))).collect()
}

fn cut(value: &Value, pointers: &[&str]) -> Value {
    let members = || wanted(value, pointers).into_iter().map(|(key, member, rest)| (key, cut(member, &rest)));
    match value {
        _ if pointers.contains(&"") => value.clone(),
        Value::Object(_) => members().collect(),
        Value::Array(_) => members().map(|(_, item)| item).collect(),
        _ => value.clone(),
    }
}

fn has_any(value: &Value, pointers: &[&str]) -> bool {
    if pointers.contains(&"") {
        return !value.is_null();
    }
    wanted(value, pointers).iter().any(|(_, member, rest)| has_any(member, rest))
}
