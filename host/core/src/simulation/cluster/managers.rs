//! Server-side apply and `managedFields`, from which the planner tells a clean child from a drifted one.

use super::{fields::Fields, shape::Shape};
use crate::k8s::json;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub name: &'a str,
    pub subresource: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Operation {
    Apply,
    Update,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    manager: String,
    operation: Operation,
    api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Fields,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Managers(Vec<Entry>);

impl Managers {
    /// An object is served in one version only, so every entry is taken to be in it.
    pub fn read(entries: &Value, api_version: &str) -> Self {
        let read = |entry: &Value| Entry {
            manager: json::text(&entry["manager"]).into(),
            operation: if entry["operation"] == "Apply" { Operation::Apply } else { Operation::Update },
            api_version: api_version.into(),
            subresource: entry["subresource"].as_str().map(Into::into),
            fields: Fields::read(&entry["fieldsV1"]),
        };
        Self(json::items(entries).iter().map(read).collect())
    }

    /// A forced apply: what this writer alone set before and now leaves out is removed.
    pub fn apply(&mut self, writer: Writer, before: &Value, body: &Value, shape: Shape) -> Value {
        let mut after = before.clone();
        merge(&mut after, body, shape);
        let earlier = std::mem::take(&mut self.entry(writer, Operation::Apply, before).fields);
        self.give_up_changed(before, &after, shape);
        self.entry(writer, Operation::Apply, before).fields = Fields::changed(None, body, shape);
        earlier.remove_from(&mut after, &Vec::from_iter(self.0.iter().map(|entry| &entry.fields)), shape);
        self.0.retain(|entry| !entry.fields.is_empty());
        after
    }

    /// Any other write: its writer takes the fields that it changed.
    pub fn update(&mut self, writer: Writer, before: &Value, after: &Value, shape: Shape) {
        self.give_up_changed(before, after, shape);
        self.entry(writer, Operation::Update, after).fields.extend(Fields::changed(Some(before), after, shape));
        self.0.retain(|entry| !entry.fields.is_empty());
    }

    fn give_up_changed(&mut self, before: &Value, after: &Value, shape: Shape) {
        self.0.iter_mut().for_each(|entry| entry.fields.retain_unchanged(Some(before), Some(after), shape));
    }

    fn entry(&mut self, Writer { name, subresource }: Writer, operation: Operation, object: &Value) -> &mut Entry {
        let is_it = |entry: &Entry| {
            entry.manager == name && entry.subresource.as_deref() == subresource && entry.operation == operation
        };
        let index = self.0.iter().position(is_it).unwrap_or(self.0.len());
        if index == self.0.len() {
            let (api_version, subresource) = (json::text(&object["apiVersion"]).into(), subresource.map(Into::into));
            self.0.push(Entry { manager: name.into(), operation, api_version, subresource, fields: Fields::default() });
        }
        &mut self.0[index]
    }
}

fn merge(live: &mut Value, applied: &Value, shape: Shape) {
    if live == applied {
        return;
    }
    match (&mut *live, applied) {
        (Value::Object(live), Value::Object(applied)) if !shape.is_atomic_map() => {
            for (name, member) in applied {
                match live.get_mut(name) {
                    Some(old) => merge(old, member, shape.member(name)),
                    None => drop(live.insert(name.clone(), member.clone())),
                }
            }
        }
        (Value::Array(live), Value::Array(applied)) => merge_items(live, applied, shape),
        _ => live.clone_from(applied),
    }
}

/// The applied items end in the applied order, and the others keep their place among them.
fn merge_items(live: &mut Vec<Value>, applied: &[Value], shape: Shape) {
    let (Some(old_steps), Some(steps)) = (shape.steps(live), shape.steps(applied)) else {
        return applied.clone_into(live);
    };
    let mut old = std::mem::take(live);
    let mut passed = 0;
    for (index, (step, item)) in steps.iter().zip(applied).enumerate() {
        let next_shared = steps[index..].iter().find(|step| old_steps.contains(step));
        while let Some(old_step) = old_steps.get(passed).filter(|old_step| Some(*old_step) != next_shared) {
            if !steps.contains(old_step) {
                live.push(old[passed].take());
            }
            passed += 1;
        }
        let mut merged = old_steps.iter().position(|old| old == step).map_or(Value::Null, |found| old[found].take());
        merge(&mut merged, item, shape.item());
        live.push(merged);
    }
    live.extend(old.into_iter().filter(|item| !item.is_null()));
}
