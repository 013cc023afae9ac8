//! A set of an object's fields, as `fieldsV1` spells it: `f:NAME`, `k:KEY`, `v:VALUE`, and `.` for an item itself.

use crate::k8s::json;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Lists that are merged item by item, and the field that identifies an item. Others are replaced whole.
const KEYED_LISTS: [(&str, &str); 10] = [
    ("conditions", "type"),
    ("containers", "name"),
    ("env", "name"),
    ("imagePullSecrets", "name"),
    ("initContainers", "name"),
    ("ownerReferences", "uid"),
    ("ports", "containerPort"),
    ("ports", "port"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

const UNMANAGED_METADATA: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// A value before and after a write.
type Sides<'a> = [Option<&'a Value>; 2];

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Fields(pub BTreeMap<String, Fields>);

impl Fields {
    pub fn read(tree: &Value) -> Self {
        Self(json::members(tree).map(|(step, below)| (step.clone(), Self::read(below))).collect())
    }

    pub fn of_object(object: &Value) -> Self {
        let mut fields = Self::of_members(object, &["apiVersion", "kind", "metadata"]);
        let metadata = Self::of_members(&object["metadata"], &UNMANAGED_METADATA);
        fields.0.extend((!metadata.0.is_empty()).then(|| ("f:metadata".into(), metadata)));
        fields
    }

    fn of_members(value: &Value, except: &[&str]) -> Self {
        let members = json::members(value).filter(|(key, _)| !except.contains(&key.as_str()));
        Self(members.map(|(key, member)| (["f:", key].concat(), Self::of(key, member))).collect())
    }

    fn of(field: &str, value: &Value) -> Self {
        let Some(items) = value.as_array() else { return Self::of_members(value, &[]) };
        let of_item = |item: &Value| {
            let mut fields = Self::of_members(item, &[]);
            fields.0.extend(item.is_object().then(|| (".".into(), Self::default())));
            fields
        };
        Self(item_steps(field, items).into_iter().flatten().zip(items.iter().map(of_item)).collect())
    }

    pub fn reaches(&self, path: &[&str]) -> bool {
        path.iter().try_fold(self, |node, step| node.0.get(*step)).is_some()
    }

    pub fn extend(&mut self, other: Self) {
        other.0.into_iter().for_each(|(step, below)| self.0.entry(step).or_default().extend(below));
    }

    /// Shows `each` the path to every field that `other` lacks.
    pub fn each_missing_from<'a>(
        &'a self,
        other: Option<&Self>,
        path: &mut Vec<&'a str>,
        each: &mut impl FnMut(&[&str]),
    ) {
        for (step, below) in &self.0 {
            let theirs = other.and_then(|other| other.0.get(step));
            path.push(step);
            if below.0.is_empty() && theirs.is_none() {
                each(path);
            }
            below.each_missing_from(theirs, path, each);
            path.pop();
        }
    }

    pub fn has_changed(&self, sides: Sides) -> bool {
        self.0.iter().any(|(step, below)| {
            let [before, after] = descend(sides, step);
            before != after && (below.0.is_empty() || below.has_changed([before, after]))
        })
    }

    /// Keeps the fields that changed, or else those that did not.
    pub fn retain(&mut self, sides: Sides, changed: bool) {
        self.0.retain(|step, below| {
            let [before, after] = descend(sides, step);
            if before == after || below.0.is_empty() {
                return (before != after) == changed;
            }
            below.retain([before, after], changed);
            !below.0.is_empty()
        });
    }
}

fn descend<'a>(sides: Sides<'a>, step: &str) -> Sides<'a> {
    sides.map(|node| match step.strip_prefix("f:") {
        Some(key) => node?.get(key),
        None if step == "." => node.map(|_| &Value::Null),
        None => node?.get(position(node?, step)?),
    })
}

/// The step to each item, if this list is merged item by item.
pub fn item_steps(field: &str, items: &[Value]) -> Option<Vec<String>> {
    let by_key = |key: &str| -> Option<Vec<_>> {
        items.iter().map(|item| Some(format!("k:{}", json!({key: item.get(key)?})))).collect()
    };
    let steps = match field {
        "finalizers" => items.iter().map(|item| format!("v:{item}")).collect(),
        _ => KEYED_LISTS.iter().filter(|(list, _)| *list == field).find_map(|(_, key)| by_key(key))?,
    };
    (steps.iter().collect::<BTreeSet<_>>().len() == steps.len()).then_some(steps)
}

pub fn position(list: &Value, step: &str) -> Option<usize> {
    let (form, text) = step.split_once(':')?;
    let wanted: Value = serde_json::from_str(text).ok()?;
    let has_key = |item: &Value| json::members(&wanted).all(|(field, value)| item[field] == *value);
    json::items(list).iter().position(|item| if form == "k" { has_key(item) } else { *item == wanted })
}
