//! Server-side apply and `managedFields`, from which the planner tells a clean child from a drifted one.

use super::fields::{Fields, item_steps, position};
use crate::k8s::json;
use serde::Serialize;
use serde_json::Value;
use std::sync::Arc;

const APPLY: &str = "Apply";
const UPDATE: &str = "Update";

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub name: &'a str,
    pub subresource: Option<&'a str>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Manager {
    manager: String,
    operation: &'static str,
    subresource: Option<String>,
    fields_v1: Arc<Fields>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Managers(Vec<Manager>);

impl Managers {
    pub fn read(entries: &Value) -> Self {
        let read = |entry: &Value| Manager {
            manager: json::text(&entry["manager"]).into(),
            operation: if entry["operation"] == APPLY { APPLY } else { UPDATE },
            subresource: entry["subresource"].as_str().map(Into::into),
            fields_v1: Fields::read(&entry["fieldsV1"]).into(),
        };
        Self(json::items(entries).iter().map(read).collect())
    }

    pub fn entries<'a>(&'a self, api_version: &'a str) -> impl Serialize + 'a {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry<'a> {
            api_version: &'a str,
            #[serde(flatten)]
            manager: &'a Manager,
        }
        Vec::from_iter(self.0.iter().map(|manager| Entry { api_version, manager }))
    }

    /// A forced apply: what this writer alone set before and now leaves out is removed.
    pub fn apply(&mut self, writer: Writer, before: &Value, body: &Value) -> Value {
        let (mut object, fields) = (before.clone(), Fields::of_object(body));
        let index = self.index(writer, APPLY);
        std::mem::take(&mut self.0[index].fields_v1).each_missing_from(Some(&fields), &mut vec![], &mut |path| {
            let path = path.strip_suffix(&["."]).unwrap_or(path);
            if !self.0.iter().any(|other| other.fields_v1.reaches(path)) {
                remove(&mut object, path);
            }
        });
        merge(&mut object, "", body);
        self.give_up_changed(before, &object);
        self.0[index].fields_v1 = fields.into();
        self.0.retain(|manager| !manager.fields_v1.0.is_empty());
        object
    }

    /// Any other write: its writer takes the fields that it changed.
    pub fn update(&mut self, writer: Writer, before: &Value, after: &Value) {
        self.give_up_changed(before, after);
        let (index, mut changed) = (self.index(writer, UPDATE), Fields::of_object(after));
        changed.retain([Some(before), Some(after)], true);
        Arc::make_mut(&mut self.0[index].fields_v1).extend(changed);
        self.0.retain(|manager| !manager.fields_v1.0.is_empty());
    }

    fn give_up_changed(&mut self, before: &Value, after: &Value) {
        let sides = [Some(before), Some(after)];
        for manager in self.0.iter_mut().filter(|manager| manager.fields_v1.has_changed(sides)) {
            Arc::make_mut(&mut manager.fields_v1).retain(sides, false);
        }
    }

    fn index(&mut self, Writer { name, subresource }: Writer, operation: &'static str) -> usize {
        let same = |one: &Manager| {
            one.manager == name && one.subresource.as_deref() == subresource && one.operation == operation
        };
        self.0.iter().position(same).unwrap_or_else(|| {
            let (manager, subresource) = (name.into(), subresource.map(Into::into));
            self.0.push(Manager { manager, operation, subresource, fields_v1: Arc::default() });
            self.0.len() - 1
        })
    }
}

/// Removes a field, and whatever that leaves empty. An item that stays keeps its key.
fn remove(node: &mut Value, path: &[&str]) -> Option<()> {
    let (step, rest) = path.split_first()?;
    if let Some(key) = step.strip_prefix("f:") {
        if !rest.is_empty() {
            remove(node.get_mut(key)?, rest)?;
        }
        if rest.is_empty() || json::is_empty(&node[key]) {
            json::take(node, key);
        }
        return Some(());
    }
    let index = position(node, step)?;
    match rest {
        [] => drop(node.as_array_mut()?.remove(index)),
        [field] if step.contains(&format!("{:?}:", field.strip_prefix("f:")?)) => {}
        _ => remove(node.get_mut(index)?, rest)?,
    }
    Some(())
}

fn merge(live: &mut Value, field: &str, applied: &Value) {
    match (&mut *live, applied) {
        (Value::Object(live), Value::Object(applied)) => {
            applied.iter().for_each(|(key, value)| merge(live.entry(key).or_insert(Value::Null), key, value));
        }
        (Value::Array(old), Value::Array(items)) => {
            let (Some(old_steps), Some(steps)) = (item_steps(field, old), item_steps(field, items)) else {
                return old.clone_from(items);
            };
            let mut rest: Vec<_> = old_steps.into_iter().zip(old.drain(..)).collect();
            for (step, item) in steps.iter().zip(items) {
                let found = rest.iter().position(|(old, _)| old == step);
                let mut merged = found.map_or(Value::Null, |found| rest.remove(found).1);
                merge(&mut merged, "", item);
                old.push(merged);
            }
            old.extend(rest.into_iter().map(|(_, item)| item));
        }
        _ => live.clone_from(applied),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const US: Writer = Writer { name: "us", subresource: None };

    #[test]
    fn an_apply_removes_only_what_its_writer_alone_had_set() {
        let mut managers = Managers::default();
        let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
        let mut object = managers.apply(
            US,
            &json!({}),
            &json!({"spec": {"replicas": 1, "old": {"a": 1}, "env": env, "args": [1, 2]}}),
        );
        let before = object.clone();
        object["spec"]["replicas"] = json!(5);
        object["spec"]["env"].as_array_mut().unwrap().push(json!({"name": "C"}));
        managers.update(Writer { name: "them", ..US }, &before, &object);

        object = managers.apply(US, &object, &json!({"spec": {"env": [{"name": "B"}], "args": [2]}}));

        assert_eq!(object, json!({"spec": {"replicas": 5, "env": [{"name": "B"}, {"name": "C"}], "args": [2]}}));
        let entries = json!(managers.entries("v1"));
        let ours = json!({"f:spec": {"f:args": {}, "f:env": {r#"k:{"name":"B"}"#: {".": {}, "f:name": {}}}}});
        assert_eq!(entries[0]["fieldsV1"], ours);
        assert!(Managers::read(&entries) == managers);
    }
}
