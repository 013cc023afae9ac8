//! Comparisons and edits on JSON trees.

pub mod containment;
pub mod raw;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub const MAX_DEPTH: usize = 64;

/// Parses a guest's document, which must be an object of bounded depth.
pub fn parse_object(text: &str) -> Result<Value, String> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let too_deep = || format!("is nested more than {MAX_DEPTH} levels deep");
    match serde_json::from_str::<Value>(text) {
        Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(error) => Err(format!("is not JSON: {error}")),
        Ok(value) if !value.is_object() => Err("is not a JSON object".into()),
        Ok(value) if depth(&value) > MAX_DEPTH => Err(too_deep()),
        Ok(mut value) => {
            value.sort_all_objects();
            Ok(value)
        }
    }
}

pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..10])
}

/// The same for equal values, whatever the order of their keys.
pub fn hash(mut value: Value) -> String {
    value.sort_all_objects();
    hash_sorted(&value)
}

/// For a value whose keys are sorted already, as [`parse_object`] leaves them.
pub fn hash_sorted(value: &Value) -> String {
    short_hash(to_bytes(value))
}

pub fn to_bytes(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    // Neither a Value nor a Vec can make this fail.
    let _ = serde_json::to_writer(&mut bytes, value);
    bytes
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

/// What Go leaves out of its JSON.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Object(members) => members.values().all(is_zero),
        _ => is_empty(value),
    }
}

/// Equality, where a member that `absent` accepts is as good as none.
pub fn equal(left: &Value, right: &Value, absent: fn(&Value) -> bool) -> bool {
    match (left, right) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().all(|(key, x)| b.get(key).map_or_else(|| absent(x), |y| equal(x, y, absent)))
                && b.iter().all(|(key, y)| a.contains_key(key) || absent(y))
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(x, y)| equal(x, y, absent)),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => left == right || (absent(left) && absent(right)),
    }
}

/// Whether `live` has everything in `wanted`, and perhaps more.
pub fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, value)| contains(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => includes(live, wanted, contains),
        _ => equal(live, wanted, is_zero),
    }
}

/// Whether each wanted item matches some live one. Each search starts where the last ended, so order makes it linear.
pub fn includes(live: &[Value], wanted: &[Value], matches: impl Fn(&Value, &Value) -> bool) -> bool {
    let mut next = 0;
    wanted.iter().all(|item| {
        let found = (next..live.len()).chain(0..next).find(|&index| matches(&live[index], item));
        found.inspect(|index| next = index + 1).is_some()
    })
}

pub fn escape(token: &str) -> String {
    token.replace('~', "~0").replace('/', "~1")
}

/// The pointers to the members that a pattern matches, in which `*` is any item or key. A list's items are not
/// members, so a pattern that ends in all of them matches the list.
pub fn expand(value: &Value, pattern: &str) -> Vec<String> {
    fn walk(value: &Value, tokens: &[String], here: String, found: &mut Vec<String>) {
        let Some((token, rest)) = tokens.split_first().filter(|_| !(value.is_array() && tokens == ["*"])) else {
            return found.push(here);
        };
        let mut descend = |step: &str, below| walk(below, rest, format!("{here}/{}", escape(step)), found);
        if token == "*" {
            members(value).for_each(|(key, member)| descend(key, member));
            items(value).iter().enumerate().for_each(|(index, item)| descend(&index.to_string(), item));
        } else if let Some(below) = value.get(token).or_else(|| value.get(token.parse::<usize>().ok()?)) {
            descend(token, below);
        }
    }
    let mut found = vec![];
    walk(value, &tokens(pattern), String::new(), &mut found);
    found
}

pub fn tokens(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect()
}

/// Removes the object member at a pointer. List items stay, since removing one renumbers the rest.
pub fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, _) = pointer.rsplit_once('/')?;
    take(value.pointer_mut(parent)?, tokens(pointer).last()?)
}

/// Sets an object member at a pointer whose parent exists.
pub fn put(value: &mut Value, pointer: &str, member: Value) -> Option<()> {
    let (parent, _) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.insert(tokens(pointer).pop()?, member);
    Some(())
}

/// The union of two trees of objects; where they disagree, `extra` wins.
pub fn overlay(target: &mut Value, extra: Value) {
    match (target, extra) {
        (Value::Object(target), Value::Object(extra)) => {
            for (key, value) in extra {
                overlay(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, extra) => *target = extra,
    }
}

pub fn empty_object() -> Value {
    Value::Object(Map::new())
}

/// Cuts text for people at a character boundary.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(max_bytes - 3)])
    }
}
