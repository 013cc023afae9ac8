//! A set of an object's fields, as `fieldsV1` has them.

use super::shape::Shape;
use crate::k8s::json;
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;
use std::collections::BTreeMap;

/// The metadata that has no owner.
const UNMANAGED: [&str; 8] = [
    "f:name",
    "f:namespace",
    "f:uid",
    "f:resourceVersion",
    "f:generation",
    "f:creationTimestamp",
    "f:deletionTimestamp",
    "f:deletionGracePeriodSeconds",
];

#[derive(Clone, Default, PartialEq)]
pub struct Fields {
    itself: bool,
    /// By step: `f:NAME`, `k:KEY` or `v:VALUE`. None of them is empty.
    below: BTreeMap<String, Fields>,
}

impl Fields {
    pub fn read(node: &Value) -> Self {
        let respelt = |step: &str| match step.split_once(':') {
            Some((form @ ("k" | "v"), text)) => Some(format!("{form}:{}", serde_json::from_str::<Value>(text).ok()?)),
            _ => None,
        };
        let read = |(step, node): (&String, &Value)| {
            let itself = json::is_empty(node) || node.get(".").is_some();
            (respelt(step).unwrap_or_else(|| step.clone()), Self { itself, ..Self::read(node) })
        };
        Self { itself: false, below: json::members(node).filter(|(step, _)| *step != ".").map(read).collect() }
    }

    /// Those of an object that are new or have another value.
    pub fn changed(before: Option<&Value>, after: &Value, shape: Shape) -> Self {
        let mut below = Self::differing(before, after, shape).below;
        below.remove("f:apiVersion");
        below.remove("f:kind");
        let mut metadata = below.remove("f:metadata").unwrap_or_default().below;
        metadata.retain(|step, _| !UNMANAGED.contains(&step.as_str()));
        let mut fields = Self { itself: false, below };
        fields.insert(|| "f:metadata".into(), Self { itself: false, below: metadata });
        fields
    }

    fn differing(before: Option<&Value>, after: &Value, shape: Shape) -> Self {
        let mut fields = Self::default();
        if before == Some(after) {
            return fields;
        }
        if let Some(members) = after.as_object().filter(|_| !shape.is_atomic_map()) {
            fields.itself = members.is_empty() && !before.is_some_and(Value::is_object);
            for (name, member) in members {
                let old = before.and_then(|before| before.get(name));
                fields.insert(|| ["f:", name].concat(), Self::differing(old, member, shape.member(name)));
            }
        } else if let Some(steps) = after.as_array().and_then(|items| shape.steps(items)) {
            let old_items = before.map_or(&[][..], json::items);
            let old_steps = shape.steps(old_items).unwrap_or_default();
            for (step, item) in steps.into_iter().zip(json::items(after)) {
                let old = old_steps.iter().position(|old| *old == step).map(|index| &old_items[index]);
                let mut changed = Self::differing(old, item, shape.item());
                changed.itself |= old.is_none();
                fields.insert(|| step, changed);
            }
        } else {
            fields.itself = true;
        }
        fields
    }

    fn insert(&mut self, step: impl FnOnce() -> String, fields: Self) {
        if !fields.is_empty() {
            self.below.insert(step(), fields);
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.itself && self.below.is_empty()
    }

    pub fn extend(&mut self, more: Self) {
        self.itself |= more.itself;
        more.below.into_iter().for_each(|(step, more)| self.below.entry(step).or_default().extend(more));
    }

    pub fn retain_unchanged(&mut self, before: Option<&Value>, after: Option<&Value>, shape: Shape) {
        if before == after {
            return;
        }
        // To own a map or a list that is merged is to own only that it exists.
        self.itself &= match (before, after) {
            (Some(Value::Object(_)), Some(Value::Object(_))) => !shape.is_atomic_map(),
            (Some(Value::Array(_)), Some(Value::Array(items))) => shape.steps(items).is_some(),
            _ => false,
        };
        self.below.retain(|step, fields| {
            let name = step.strip_prefix("f:");
            let [before, after] = [before, after].map(|node| match name {
                Some(name) => node?.get(name),
                None => node?.get(shape.position(json::items(node?), step)?),
            });
            fields.retain_unchanged(before, after, name.map_or(shape.item(), |name| shape.member(name)));
            !fields.is_empty()
        });
    }

    /// Takes these fields out of a value, except those in `kept`, and whatever that leaves with only defaults.
    pub fn remove_from(&self, value: &mut Value, kept: &[&Self], shape: Shape) {
        self.remove_below(value, "", kept, shape);
    }

    /// `own_step` leads to `value`. An item that stays keeps the key that it names.
    fn remove_below(&self, value: &mut Value, own_step: &str, kept: &[&Self], shape: Shape) {
        let is_key = |name: &str| own_step.starts_with("k:") && own_step.contains(&format!("{name:?}:"));
        for (step, fields) in &self.below {
            let kept = Vec::from_iter(kept.iter().filter_map(|kept| kept.below.get(step)));
            if kept.contains(&fields) {
                continue;
            }
            if let Some(name) = step.strip_prefix("f:") {
                let (Some(member), shape) = (value.get_mut(name), shape.member(name)) else { continue };
                fields.remove_below(member, step, &kept, shape);
                if kept.is_empty() && !is_key(name) && (fields.below.is_empty() || is_vacant(member, shape)) {
                    json::take(value, name);
                }
            } else if let Some(items) = value.as_array_mut()
                && let Some(index) = shape.position(items, step)
            {
                if kept.is_empty() && fields.itself {
                    items.remove(index);
                } else {
                    fields.remove_below(&mut items[index], step, &kept, shape.item());
                }
            }
        }
    }
}

fn is_vacant(value: &Value, shape: Shape) -> bool {
    match value {
        Value::Object(members) => members.iter().all(|(name, member)| shape.member(name).is_default(member)),
        _ => json::is_empty(value),
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.itself && !self.below.is_empty() {
            map.serialize_entry(".", &Self::default())?;
        }
        self.below.iter().try_for_each(|(step, fields)| map.serialize_entry(step, fields))?;
        map.end()
    }
}
