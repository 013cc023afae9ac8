//! Cuts an object down to the fields that a manifest lists.

use super::{
    json::{self, raw},
    object::Object,
};
use serde_json::value::RawValue;
use std::{collections::BTreeMap, sync::Arc};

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

pub const LONG_LIST: usize = 32;

/// A tree of wanted fields. A node with no branches stands for its whole value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Projection(BTreeMap<String, Projection>);

impl Projection {
    pub fn new(pointers: Option<&[String]>) -> Self {
        pointers.map_or_else(Self::default, |pointers| Self::only(pointers.iter().map(String::as_str).chain(ALWAYS)))
    }

    /// Without the fields that identify an object.
    pub fn only<'a>(pointers: impl Iterator<Item = &'a str>) -> Self {
        let mut root = Self::default();
        let mut paths: Vec<_> = pointers.map(json::tokens).collect();
        // Longest first, so that a shorter pointer swallows those beneath it.
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        for path in paths {
            path.into_iter().fold(&mut root, |node, token| node.0.entry(token).or_default()).0.clear();
        }
        root
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    fn branches(&self, token: &str) -> impl Iterator<Item = &Self> + use<'_> {
        self.0.get(token).filter(|_| token != "*").into_iter().chain(self.0.get("*"))
    }

    /// Whether the object has a value other than null for any of the fields.
    pub fn finds_any_in(&self, object: &Object) -> bool {
        self.0.iter().any(|(member, below)| match &**member {
            "spec" | "status" => object.read_at(member, |text| below.finds_any(text)).unwrap_or_default(),
            _ => self.finds_any(&object.json()),
        })
    }

    fn finds_any(&self, text: &str) -> bool {
        let below = |token: &str, value: &RawValue| self.branches(token).any(|node| node.finds_any(value.get()));
        if self.is_everything() {
            text != "null"
        } else if text.starts_with('[') {
            items(text).iter().enumerate().any(|(index, item)| below(&index.to_string(), item))
        } else {
            raw::members(text).0.iter().any(|(key, value)| below(&key.0, value))
        }
    }

    pub fn of(&self, object: &Object) -> Arc<str> {
        if self.is_everything() {
            return object.text.shared();
        }
        let mut out = String::new();
        write(&[self], &object.json_with(|member| self.branches(member).next().is_some()), &mut out);
        out.into()
    }

    /// The objects as a guest is given them. Those of a long list are remembered, at some cost in memory.
    pub fn of_all(&self, objects: &[Arc<Object>]) -> Vec<Arc<str>> {
        if self.is_everything() || objects.len() < LONG_LIST {
            return objects.iter().map(|object| self.of(object)).collect();
        }
        // No field selector's path has an equals sign, so this cannot be mistaken for one.
        let question: Arc<str> = format!("={}", json::hash(format!("{self:?}").into())).into();
        let project = |object: &Arc<Object>| {
            object.memo.get(&question).unwrap_or_else(|| {
                let projected = self.of(object);
                object.memo.put(&question, &projected);
                projected
            })
        };
        objects.iter().map(project).collect()
    }
}

fn items(text: &str) -> Vec<&RawValue> {
    serde_json::from_str(text).unwrap_or_default()
}

/// Writes what any of `wanted` asks for: a name and a wildcard may both lead to one value.
fn write(wanted: &[&Projection], text: &str, out: &mut String) {
    let branches = |token: &str| {
        let found: Vec<_> = wanted.iter().flat_map(|node| node.branches(token)).collect();
        (!found.is_empty()).then_some(found)
    };
    if wanted.iter().any(|node| node.is_everything()) {
        out.push_str(text);
    } else if text.starts_with('{') {
        // Sorted, since a list and a watch may order the same object's members differently.
        let mut members = raw::members(text).0;
        members.sort_by(|(a, _), (b, _)| a.cmp(b));
        let parts = members.iter().filter_map(|(key, value)| Some((Some(&*key.0), branches(&key.0)?, *value)));
        write_all(parts, ['{', '}'], out);
    } else if text.starts_with('[') {
        let parts = items(text).into_iter().enumerate();
        let parts = parts.filter_map(|(index, item)| Some((None, branches(&index.to_string())?, item)));
        write_all(parts, ['[', ']'], out);
    } else {
        out.push_str(text);
    }
}

fn write_all<'a>(
    parts: impl Iterator<Item = (Option<&'a str>, Vec<&'a Projection>, &'a RawValue)>,
    [open, close]: [char; 2],
    out: &mut String,
) {
    out.push(open);
    for (index, (key, wanted, value)) in parts.enumerate() {
        if index > 0 {
            out.push(',');
        }
        if let Some(key) = key {
            out.push_str(&serde_json::to_string(key).unwrap_or_default());
            out.push(':');
        }
        write(&wanted, value.get(), out);
    }
    out.push(close);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::{kind::KindName, selector::FieldSelector};

    #[test]
    fn remembered_answers_are_kept_apart() {
        let text = r#"{"metadata": {"name": "a"}, "spec": {"x": "1", "y": "2"}}"#;
        let object = Arc::new(Object::parse(text, &KindName::new("v1", "Pod")).unwrap());
        let objects = vec![object; LONG_LIST];
        for round in 0..20 {
            for (key, value) in [("x", "1"), ("y", "2"), (&format!("absent{round}"), "")] {
                let projection = Projection::new(Some(&[format!("/spec/{key}")]));
                assert_eq!(projection.of_all(&objects), vec![projection.of(&objects[0]); LONG_LIST]);
                assert!(FieldSelector::parse(&format!("spec.{key}={value}")).unwrap().selects(&objects[0]));
            }
        }
    }
}
