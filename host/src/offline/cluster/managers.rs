//! Server-side apply and `managedFields`, from which the planner tells a clean child from a drifted one.

use serde_json::{Value, json};
use std::collections::BTreeSet;
use windlass_core::k8s::json;

/// The steps to a field, as `fieldsV1` spells them: `f:NAME`, `k:KEY`, `v:VALUE`, and `.` for an item itself.
type Path = Vec<String>;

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

const UNMANAGED: [&str; 10] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/creationTimestamp",
    "/metadata/deletionTimestamp",
    "/metadata/deletionGracePeriodSeconds",
];

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub name: &'a str,
    pub subresource: Option<&'a str>,
}

#[derive(Clone, PartialEq)]
struct Manager {
    name: String,
    subresource: Option<String>,
    applied: bool,
    paths: BTreeSet<Path>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Managers(Vec<Manager>);

impl Managers {
    pub fn read(entries: &Value) -> Self {
        fn leaves(node: &Value, path: &Path, paths: &mut BTreeSet<Path>) {
            if json::is_empty(node) && !path.is_empty() {
                paths.insert(path.clone());
            }
            json::members(node).for_each(|(step, below)| leaves(below, &with(path, step.clone()), paths));
        }
        let read = |entry: &Value| {
            let mut paths = BTreeSet::new();
            leaves(&entry["fieldsV1"], &vec![], &mut paths);
            let (name, subresource) = (json::text(&entry["manager"]).into(), entry["subresource"].as_str());
            Manager { name, subresource: subresource.map(Into::into), applied: entry["operation"] == "Apply", paths }
        };
        Self(json::items(entries).iter().map(read).collect())
    }

    pub fn entries(&self, api_version: &str) -> Value {
        let entry = |manager: &Manager| {
            let mut tree = json::empty_object();
            for path in &manager.paths {
                let branch = path.iter().rev().fold(json::empty_object(), |below, step| json!({step: below}));
                json::overlay(&mut tree, branch);
            }
            json!({
                "manager": manager.name, "operation": if manager.applied { "Apply" } else { "Update" },
                "apiVersion": api_version, "subresource": manager.subresource, "fieldsV1": tree,
            })
        };
        self.0.iter().map(entry).collect()
    }

    /// A forced apply: what this writer alone set before and now leaves out is removed.
    pub fn apply(&mut self, writer: Writer, object: &mut Value, body: &Value) {
        let (before, paths) = (object.clone(), fields_of(body));
        let index = self.index(writer, true);
        for path in std::mem::take(&mut self.0[index].paths).difference(&paths) {
            let path = path.strip_suffix(&[".".to_owned()]).unwrap_or(path);
            if !self.0.iter().flat_map(|other| &other.paths).any(|theirs| theirs.starts_with(path)) {
                remove(object, path);
            }
        }
        merge(object, "", body);
        self.give_up_changed(&before, object);
        self.0[index].paths = paths;
        self.0.retain(|manager| !manager.paths.is_empty());
    }

    /// Any other write: its writer takes the fields that it changed.
    pub fn update(&mut self, writer: Writer, before: &Value, after: &Value) {
        self.give_up_changed(before, after);
        let index = self.index(writer, false);
        self.0[index].paths.extend(fields_of(after).into_iter().filter(|path| differs(before, after, path)));
        self.0.retain(|manager| !manager.paths.is_empty());
    }

    fn give_up_changed(&mut self, before: &Value, after: &Value) {
        self.0.iter_mut().for_each(|manager| manager.paths.retain(|path| !differs(before, after, path)));
    }

    fn index(&mut self, Writer { name, subresource }: Writer, applied: bool) -> usize {
        let same =
            |one: &Manager| one.name == name && one.subresource.as_deref() == subresource && one.applied == applied;
        self.0.iter().position(same).unwrap_or_else(|| {
            let (name, subresource) = (name.into(), subresource.map(Into::into));
            self.0.push(Manager { name, subresource, applied, paths: BTreeSet::new() });
            self.0.len() - 1
        })
    }
}

fn with(path: &[String], step: String) -> Path {
    [path, &[step]].concat()
}

/// The step to each item, if this list is merged item by item.
fn item_steps(field: &str, items: &[Value]) -> Option<Vec<String>> {
    let by_key = |key: &str| -> Option<Vec<_>> {
        items.iter().map(|item| Some(format!("k:{}", json!({key: item.get(key)?})))).collect()
    };
    let steps = match field {
        "finalizers" => items.iter().map(|item| format!("v:{item}")).collect(),
        _ => KEYED_LISTS.iter().filter(|(list, _)| *list == field).find_map(|(_, key)| by_key(key))?,
    };
    (steps.iter().collect::<BTreeSet<_>>().len() == steps.len()).then_some(steps)
}

fn fields_of(object: &Value) -> BTreeSet<Path> {
    fn walk(value: &Value, field: &str, path: Path, paths: &mut BTreeSet<Path>) {
        if let Some((items, steps)) = value.as_array().and_then(|items| Some((items, item_steps(field, items)?))) {
            for (item, step) in items.iter().zip(steps) {
                let path = with(&path, step);
                paths.extend(item.is_object().then(|| with(&path, ".".into())));
                walk(item, "", path, paths);
            }
        } else if value.is_object() && (!json::is_empty(value) || path.is_empty() || path == ["f:metadata"]) {
            json::members(value).for_each(|(key, member)| walk(member, key, with(&path, format!("f:{key}")), paths));
        } else {
            paths.insert(path);
        }
    }
    let (mut object, mut paths) = (object.clone(), BTreeSet::new());
    for pointer in UNMANAGED {
        json::remove(&mut object, pointer);
    }
    walk(&object, "", vec![], &mut paths);
    paths
}

fn position(list: &Value, step: &str) -> Option<usize> {
    let (form, text) = step.split_once(':')?;
    let wanted: Value = serde_json::from_str(text).ok()?;
    let has_key = |item: &Value| json::members(&wanted).all(|(field, value)| item[field] == *value);
    json::items(list).iter().position(|item| if form == "k" { has_key(item) } else { *item == wanted })
}

fn differs(before: &Value, after: &Value, path: &[String]) -> bool {
    let find = |root| {
        path.iter().try_fold(root, |node: &Value, step| match step.strip_prefix("f:") {
            Some(key) => node.get(key),
            None if step == "." => Some(&Value::Null),
            None => node.get(position(node, step)?),
        })
    };
    find(before) != find(after)
}

/// Removes a field, and whatever that leaves empty. An item that stays keeps its key.
fn remove(node: &mut Value, path: &[String]) -> Option<()> {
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

    const US: Writer = Writer { name: "us", subresource: None };

    #[test]
    fn an_apply_removes_only_what_its_writer_alone_had_set() {
        let (mut managers, mut object) = (Managers::default(), json!({}));
        let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
        managers.apply(US, &mut object, &json!({"spec": {"replicas": 1, "old": {"a": 1}, "env": env, "args": [1, 2]}}));
        let before = object.clone();
        object["spec"]["replicas"] = json!(5);
        object["spec"]["env"].as_array_mut().unwrap().push(json!({"name": "C"}));
        managers.update(Writer { name: "them", ..US }, &before, &object);

        managers.apply(US, &mut object, &json!({"spec": {"env": [{"name": "B"}], "args": [2]}}));

        assert_eq!(object, json!({"spec": {"replicas": 5, "env": [{"name": "B"}, {"name": "C"}], "args": [2]}}));
        let entries = managers.entries("v1");
        let ours = json!({"f:spec": {"f:args": {}, "f:env": {r#"k:{"name":"B"}"#: {".": {}, "f:name": {}}}}});
        assert_eq!(entries[0]["fieldsV1"], ours);
        assert!(Managers::read(&entries) == managers);
    }
}
