//! Compares a tree with a JSON text, without building the text's own.

use super::raw::Text;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use std::fmt;

/// Whether the text has all of `wanted`, spelled the same and with lists of the same length. Its objects may have more.
pub fn has_exactly(text: &str, wanted: &Value) -> bool {
    Wanted(wanted).deserialize(&mut serde_json::Deserializer::from_str(text)).is_ok()
}

struct Wanted<'a>(&'a Value);

fn require<E: Error>(holds: bool) -> Result<(), E> {
    if holds { Ok(()) } else { Err(E::custom("it differs")) }
}

impl<'de> DeserializeSeed<'de> for Wanted<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Wanted<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the wanted value")
    }

    fn visit_bool<E: Error>(self, found: bool) -> Result<(), E> {
        require(*self.0 == found)
    }

    fn visit_u64<E: Error>(self, found: u64) -> Result<(), E> {
        require(*self.0 == found)
    }

    fn visit_i64<E: Error>(self, found: i64) -> Result<(), E> {
        require(*self.0 == found)
    }

    fn visit_str<E: Error>(self, found: &str) -> Result<(), E> {
        require(*self.0 == found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut found: A) -> Result<(), A::Error> {
        require(self.0.is_array())?;
        for item in super::items(self.0) {
            require(found.next_element_seed(Wanted(item))?.is_some())?;
        }
        require(found.next_element::<IgnoredAny>()?.is_none())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut found: A) -> Result<(), A::Error> {
        let Value::Object(wanted) = self.0 else { return require(false) };
        let mut matched = 0;
        while let Some(Text(key)) = found.next_key()? {
            match wanted.get(&*key) {
                Some(member) => found.next_value_seed(Wanted(member)).map(|()| matched += 1)?,
                None => found.next_value().map(|IgnoredAny| ())?,
            }
        }
        require(matched == wanted.len())
    }
}

#[test]
fn only_added_members_are_no_difference() {
    let wanted = serde_json::json!({"a": [{"b": "é"}, -1], "c": {}, "d": true, "e": 1});
    let text = r#"{"z": [0.5], "e": 1, "a": [{"y": null, "b": "\u00e9"}, -1], "c": {"x": 1}, "d": true}"#;
    assert!(has_exactly(text, &wanted));
    let edits = [
        ("u00e9", "u00e8"),
        ("-1]", "-1, 2]"),
        (", -1]", "]"),
        ("-1", "-2"),
        (r#"{"x": 1}"#, "[]"),
        (r#"{"x": 1}"#, "null"),
        ("true", "false"),
        ("true", r#""true""#),
        (r#""e": 1"#, r#""e": 2"#),
        (r#""e": 1,"#, ""),
        (r#""b""#, r#""B""#),
    ];
    for (from, to) in edits {
        assert!(!has_exactly(&text.replace(from, to), &wanted), "{from} to {to}");
    }
}
