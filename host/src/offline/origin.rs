//! Where in a file a value came from. Lines are worked out only when an error needs one.

use crate::yaml;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;
use std::{collections::HashMap, fmt, sync::Arc};
use windlass_core::k8s::json;

#[derive(Clone)]
pub struct Origin {
    file: Arc<str>,
    text: Arc<str>,
    /// Lines of the file that come before `text`.
    skipped: usize,
    document: usize,
    pointer: String,
}

impl Origin {
    pub fn new(file: &Arc<str>, text: &Arc<str>, skipped: usize, document: usize) -> Self {
        Self { file: file.clone(), text: text.clone(), skipped, document, pointer: String::new() }
    }

    /// The place of the value at a JSON pointer, or of its nearest ancestor in the file.
    pub fn at(&self, pointer: &str) -> Self {
        Self { pointer: format!("{}{pointer}", self.pointer), ..self.clone() }
    }

    pub fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::anyhow!("{self}: {message}")
    }

    fn line(&self) -> Option<u64> {
        let documents = yaml::documents::<Spanned<Lines>>(&self.text).ok()?;
        let root = documents.get(self.document)?;
        let (mut line, mut node) = (root.referenced.line(), &root.value);
        for token in json::tokens(&self.pointer) {
            let Some((found, below)) = node.0.get(&token) else { break };
            (line, node) = (*found, below);
        }
        Some(line)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line().unwrap_or(1) + self.skipped as u64)
    }
}

/// The line of each key or item of a node.
#[derive(Default)]
struct Lines(HashMap<String, (u64, Lines)>);

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars_have_no_parts {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Lines {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars_have_no_parts!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
    scalars_have_no_parts!(visit_unit(), visit_none());

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.insert(self.0.len().to_string(), (item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = members.next_entry::<Spanned<String>, Self>()? {
            self.0.insert(key.value, (key.referenced.line(), value));
        }
        Ok(self)
    }
}
