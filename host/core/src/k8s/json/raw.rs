//! Parts of a JSON text, found without building its tree.

use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, value::RawValue};
use std::{borrow::Cow, fmt, ops::Range};

/// A string that is borrowed unless it has an escape. A bare `Cow` in a collection or an `Option` never is.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// An object's members in the order of the text.
#[derive(Debug)]
pub struct Members<'a, T>(pub Vec<(Text<'a>, T)>);

impl<'a, T> Members<'a, T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.0.iter().rfind(|(name, _)| name.0 == key).map(|(_, value)| value)
    }
}

impl<T> Default for Members<'_, T> {
    fn default() -> Self {
        Self(vec![])
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Members<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> de::Visitor<'de> for Members<'a, T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Empty for anything but an object.
pub fn members(text: &str) -> Members<'_, &RawValue> {
    serde_json::from_str(text).unwrap_or_default()
}

/// The text at a dotted path.
pub fn at<'a>(text: &'a str, path: &str) -> Option<&'a str> {
    path.split('.').try_fold(text, |text, key| members(text).get(key).map(|value| value.get()))
}

/// The tree at a dotted path, or null.
pub fn tree_at(text: &str, path: &str) -> Value {
    at(text, path).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The text before and after a member and its comma. `value` is a slice of `text`.
pub fn around<'a>(text: &'a str, key: &str, value: &str) -> Option<[&'a str; 2]> {
    let start = value.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
    let (before, after) = (text.get(..start)?, text.get(start + value.len()..)?);
    let before =
        before.trim_end().strip_suffix(':')?.trim_end().strip_suffix('"')?.strip_suffix(key)?.strip_suffix('"')?;
    Some(match before.trim_end().strip_suffix(',') {
        Some(before) => [before, after],
        None => [before, after.trim_start().strip_prefix(',').unwrap_or(after)],
    })
}

/// Where a slice of one of the parts will lie, once they are joined after `start` other bytes.
pub fn place(mut start: usize, parts: [&str; 2], value: &str) -> Option<Range<u32>> {
    for part in parts {
        if part.as_bytes().as_ptr_range().contains(&value.as_ptr()) {
            let start = start + (value.as_ptr().addr() - part.as_ptr().addr());
            return Some(start.try_into().ok()?..(start + value.len()).try_into().ok()?);
        }
        start += part.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_cut_from_any_position() {
        for (text, left) in [
            (r#"{"x":[1]}"#, "{}"),
            (r#"{"x":1,"b":2}"#, r#"{"b":2}"#),
            (r#"{"a":"\"x\":1","x":1}"#, r#"{"a":"\"x\":1"}"#),
            (r#"{ "a": 1 , "x" : {} , "b": 2 }"#, r#"{ "a": 1  , "b": 2 }"#),
        ] {
            assert_eq!(around(text, "x", at(text, "x").unwrap()).unwrap().concat(), left);
        }
    }
}
