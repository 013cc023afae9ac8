//! Takes the fields that a plugin returns from those who set them before an adoption. A field that two managers share
//! stays when one of them drops it, and a predecessor never will.

use super::{
    field_ownership::stored_fields, json, lists::ListType, managed_fields::Entry, marks::ADOPTED_FROM, object::Object,
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};

/// Autoscalers and status writers come through a subresource, and are no predecessors.
fn is_others(entry: &Entry, manager: &str) -> bool {
    entry.subresource.is_none() && &*entry.manager != manager
}

/// The value of the mark that names an object's managers so far, or null if it has none.
pub fn predecessors(object: &Object, manager: &str) -> Value {
    let others = object.managed.iter().filter(|entry| is_others(entry, manager));
    let names: BTreeSet<_> = others.map(|entry| &*entry.manager).collect();
    json!((!names.is_empty()).then(|| json!(names).to_string()))
}

/// The mark as it is to be. One that an earlier operator made for this very parent comes with no claim, so with none.
pub fn mark(live: &Object, manager: &str) -> Value {
    if live.marks.is_adopted {
        return live.tree_at("metadata.annotations")[ADOPTED_FROM].clone();
    }
    let is_untouched = live.marks.hash.is_none() && live.managed.iter().all(|entry| *entry.manager != *manager);
    if is_untouched { predecessors(live, manager) } else { Value::Null }
}

/// JSON patch operations that take from the predecessors each field of `body` that we have yet to apply. It is taken
/// only that once, so a manager that is still at work has it again with its next apply.
pub fn operations(live: &Object, manager: &str, body: &Value) -> Vec<Value> {
    let Value::String(mark) = mark(live, manager) else { return vec![] };
    let names: BTreeSet<String> = serde_json::from_str(&mark).unwrap_or_default();
    let ours = live.managed.iter().find(|entry| entry.applied && *entry.manager == *manager).map(Entry::tree);
    let operation = |(index, entry): (usize, &Arc<Entry>)| {
        let (before, path) = (entry.tree(), format!("/metadata/managedFields/{index}/fieldsV1"));
        let mut tree = Value::clone(&before);
        take(&mut tree, body, ours.as_deref());
        (tree != *before).then(|| json!({"op": "add", "path": path, "value": stored_fields(live, &tree)}))
    };
    let entries = live.managed.iter().enumerate();
    entries
        .filter(|(_, entry)| is_others(entry, manager) && names.contains(&*entry.manager))
        .filter_map(operation)
        .collect()
}

fn take(theirs: &mut Value, desired: &Value, ours: Option<&Value>) {
    let steps: Vec<_> = match desired {
        Value::Array(items) => {
            let key = |(step, _): (&String, &Value)| Some((step.clone(), serde_json::from_str(step.get(2..)?).ok()?));
            let (steps, keys): (Vec<_>, Vec<Value>) = json::members(theirs).filter_map(key).unzip();
            let pairs = ListType::of([&*theirs].into_iter()).pair(items, &keys);
            items.iter().zip(pairs).filter_map(|(item, pair)| Some((steps[pair?].clone(), item))).collect()
        }
        _ => json::members(desired).map(|(key, member)| (format!("f:{key}"), member)).collect(),
    };
    for (step, desired) in steps {
        let (Some(node), ours) = (theirs.get_mut(&step), ours.and_then(|ours| ours.get(&step))) else { continue };
        let is_shared_leaf = json::is_empty(node) && ours.is_some();
        take(node, desired, ours);
        if ours.is_none() {
            json::take(node, ".");
        }
        if json::is_empty(node) && !is_shared_leaf {
            json::take(theirs, &step);
        }
    }
}
