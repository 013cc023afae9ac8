//! Which lists and maps an apply merges, and which it replaces whole.

use crate::k8s::json;
use serde_json::Value;
use std::fmt::Write;

/// The lists of built-in kinds that are merged item by item, and the fields that identify an item.
const KEYED_LISTS: [(&str, &[&str]); 10] = [
    ("conditions", &["type"]),
    ("containers", &["name"]),
    ("env", &["name"]),
    ("imagePullSecrets", &["name"]),
    ("initContainers", &["name"]),
    ("ownerReferences", &["uid"]),
    ("ports", &["containerPort", "protocol"]),
    ("ports", &["port", "protocol"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
];
const ATOMIC_MAPS: [&str; 2] = ["nodeSelector", "selector"];

/// What is known of one place in an object.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    /// A custom resource, whose metadata is like any other's.
    Resource(&'a Value),
    Schema(&'a Value),
    /// With no schema, a field is taken to be like the built-in ones of its name.
    Named(&'a str),
    OwnerReference,
}

impl<'a> Shape<'a> {
    pub fn of(schema: Option<&'a Value>) -> Self {
        schema.map_or(Self::Named(""), Self::Resource)
    }

    pub fn member(self, name: &'a str) -> Self {
        match self {
            Self::Resource(_) if name == "metadata" => Self::Named(name),
            Self::Resource(schema) | Self::Schema(schema) => {
                Self::Schema(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]))
            }
            Self::Named(_) | Self::OwnerReference => Self::Named(name),
        }
    }

    pub fn item(self) -> Self {
        match self {
            Self::Schema(schema) => Self::Schema(&schema["items"]),
            Self::Named("ownerReferences") => Self::OwnerReference,
            _ => Self::Named(""),
        }
    }

    pub fn is_atomic_map(self) -> bool {
        match self {
            Self::Resource(_) => false,
            Self::Schema(schema) => schema["x-kubernetes-map-type"] == "atomic",
            Self::Named(name) => ATOMIC_MAPS.contains(&name),
            Self::OwnerReference => true,
        }
    }

    pub fn is_default(self, value: &Value) -> bool {
        matches!(self, Self::Schema(schema) if schema.get("default") == Some(value))
    }

    /// The step to each item as `fieldsV1` spells it, if the list is merged item by item.
    pub fn steps(self, items: &[Value]) -> Option<Vec<String>> {
        let by_key = |key: &[&str]| items.iter().map(|item| self.item().key_of(item, key)).collect();
        let by_value = || items.iter().map(|item| format!("v:{item}")).collect();
        let steps: Vec<String> = match self {
            Self::Named("finalizers") => by_value(),
            Self::Named(name) => {
                KEYED_LISTS.iter().filter(|(list, _)| *list == name).find_map(|(_, key)| by_key(key))?
            }
            Self::Schema(schema) if schema["x-kubernetes-list-type"] == "set" => by_value(),
            Self::Schema(schema) if schema["x-kubernetes-list-type"] == "map" => {
                let mut key = Vec::from_iter(json::items(&schema["x-kubernetes-list-map-keys"]).iter().map(json::text));
                key.sort_unstable();
                by_key(&key)?
            }
            _ => return None,
        };
        let mut sorted = Vec::from_iter(&steps);
        sorted.sort_unstable();
        sorted.is_sorted_by(|a, b| a < b).then_some(steps)
    }

    fn key_of(self, item: &Value, fields: &[&str]) -> Option<String> {
        let mut step = String::from("k:");
        for (index, field) in fields.iter().enumerate() {
            let _ = write!(step, "{}{field:?}:", if index == 0 { '{' } else { ',' });
            let _ = match (item.get(field), self.member(field)) {
                (Some(value), _) => write!(step, "{value}"),
                (None, Shape::Schema(schema)) => write!(step, "{}", schema.get("default")?),
                (None, Shape::Named("protocol")) => step.write_str("\"TCP\""),
                (None, _) => return None,
            };
        }
        Some(step + "}")
    }

    /// A dumped object's `managedFields` may have keys for lists that are not known here.
    pub fn position(self, items: &[Value], step: &str) -> Option<usize> {
        if let Some(steps) = self.steps(items) {
            return steps.iter().position(|found| found == step);
        }
        let (form, text) = step.split_once(':')?;
        let wanted: Value = serde_json::from_str(text).ok()?;
        let has_key = |item: &Value| json::members(&wanted).all(|(field, value)| item[field] == *value);
        items.iter().position(|item| if form == "k" { has_key(item) } else { *item == wanted })
    }
}
