//! `managedFields`: who last set what.
//!
//! The server normalises values, so comparing them cannot tell a clean child from a drifted one. But
//! another writer's edit takes the field out of our entry, and that shows with no request and no memory.

use super::{json, object::Object};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::{
    collections::HashSet,
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock, OnceLock},
};

/// Stands in for the controller's UID, which is all that differs between most siblings' entries.
const OWNER_UID: &str = "$owner-uid";
/// A tree is about twenty times the size of its text.
const WIDELY_SHARED: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawEntry<'a> {
    manager: Option<Box<str>>,
    operation: Option<Box<str>>,
    api_version: Option<Box<str>>,
    subresource: Option<Box<str>>,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

#[derive(Debug)]
pub struct Entry {
    pub manager: Box<str>,
    pub applied: bool,
    pub subresource: Option<Box<str>>,
    api_version: Box<str>,
    fields: Box<str>,
    /// Kept only for an entry that many objects share.
    tree: OnceLock<Arc<Value>>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Entry {}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

#[derive(Default)]
struct Shared {
    entries: HashSet<Arc<Entry>, foldhash::fast::RandomState>,
    sweep_at: usize,
}

impl Entry {
    /// Entries are half of an object's size and mostly identical, so equal ones are stored once.
    pub fn share(raw: RawEntry, owner_uid: Option<&str>) -> Arc<Self> {
        static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);
        let fields = raw.fields_v1.map_or("{}", RawValue::get);
        let entry = Self {
            manager: raw.manager.unwrap_or_default(),
            applied: raw.operation.as_deref() == Some("Apply"),
            subresource: raw.subresource,
            api_version: raw.api_version.unwrap_or_default(),
            fields: owner_uid
                .map_or_else(|| fields.into(), |uid| fields.replace(&uid_key(uid), &uid_key(OWNER_UID)).into()),
            tree: OnceLock::new(),
        };
        let mut shared = SHARED.lock();
        if let Some(found) = shared.entries.get(&entry) {
            return found.clone();
        }
        if shared.entries.len() >= shared.sweep_at {
            shared.entries.retain(|entry| Arc::strong_count(entry) > 1);
            shared.sweep_at = shared.entries.len() * 2 + 64;
        }
        let entry = Arc::new(entry);
        shared.entries.insert(entry.clone());
        entry
    }

    fn identity(&self) -> impl Eq + Hash {
        (&self.manager, self.applied, &self.subresource, &self.api_version, &self.fields)
    }

    pub fn tree(self: &Arc<Self>) -> Arc<Value> {
        let parse = || Arc::new(serde_json::from_str(&self.fields).unwrap_or_default());
        if Arc::strong_count(self) > WIDELY_SHARED { self.tree.get_or_init(parse).clone() } else { parse() }
    }

    fn is_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }
}

fn uid_key(uid: &str) -> String {
    format!(r#"k:{{\"uid\":\"{uid}\"}}"#)
}

fn child<'a>(node: &'a Value, key: &str) -> Option<&'a Value> {
    node.get(format!("f:{key}"))
}

/// The keyed items of a list's node: name in the node, parsed key, and the item's own node.
fn keyed(node: &Value) -> impl Iterator<Item = (&str, Value, &Value)> {
    json::members(node)
        .filter_map(|(name, item)| Some((&**name, serde_json::from_str(name.strip_prefix("k:")?).ok()?, item)))
}

/// An omitted key field matches anything, since the server defaults it.
fn has_key(item: &Value, key: &Value) -> bool {
    json::members(key).all(|(field, value)| item.get(field).is_none_or(|found| found == value))
}

/// One manager's applied fields on an object, beside everyone else's.
pub struct Ledger {
    ours: Arc<Value>,
    others: Vec<(Arc<Entry>, Arc<Value>)>,
}

impl Ledger {
    pub fn new(object: &Object, manager: &str, subresource: Option<&str>) -> Self {
        let mut ledger = Self { ours: json::empty_object().into(), others: vec![] };
        for entry in &object.managed {
            if entry.applied && &*entry.manager == manager && entry.subresource.as_deref() == subresource {
                ledger.ours = entry.tree();
            } else if !entry.is_status() || subresource == Some("status") {
                ledger.others.push((entry.clone(), entry.tree()));
            }
        }
        ledger
    }

    pub fn owns_nothing(&self) -> bool {
        json::is_empty(&self.ours)
    }

    /// Whether every desired field is still ours. `lenient` also accepts one that another writer added to.
    pub fn covers(&self, desired: &Value, live: &Value, lenient: bool) -> bool {
        let others: Vec<_> = self.others.iter().map(|(_, tree)| &**tree).collect();
        Coverage { lenient }.members(desired, &self.ours, &others, live)
    }

    /// Whether applying `desired` would remove something that we set before.
    pub fn exceeds(&self, desired: &Value) -> bool {
        fn exceeds(node: &Value, desired: &Value) -> bool {
            json::members(node).any(|(name, below)| match name.split_once(':') {
                Some(("f", key)) => desired.get(key).is_none_or(|value| exceeds(below, value)),
                Some(("v", value)) => {
                    serde_json::from_str(value).is_ok_and(|value| !json::items(desired).contains(&value))
                }
                _ => false,
            }) || keyed(node).any(|(_, key, below)| {
                !json::items(desired).iter().any(|item| has_key(item, &key) && !exceeds(below, item))
            })
        }
        exceeds(&self.ours, desired)
    }

    /// Whether a field has passed to another writer, so that leaving it out will not remove it.
    pub fn has_given_up(&self, pointer: &str) -> bool {
        let path = json::tokens(pointer);
        let owns = |tree: &Value| path.iter().try_fold(tree, |node, token| child(node, token)).is_some();
        !owns(&self.ours) && self.others.iter().any(|(_, tree)| owns(tree))
    }

    /// The other writer most likely to have undone `desired`.
    pub fn rival(&self, desired: &Value, manager: &str) -> Option<String> {
        fn overlaps(node: &Value, desired: &Value) -> bool {
            json::members(desired)
                .any(|(key, value)| child(node, key).is_some_and(|below| !value.is_object() || overlaps(below, value)))
        }
        let mut rivals = self.others.iter().rev().filter(|(entry, _)| &*entry.manager != manager);
        let rival = rivals.clone().find(|(_, tree)| overlaps(tree, desired)).or_else(|| rivals.next());
        rival.map(|(entry, _)| entry.manager.to_string())
    }

    /// A patch that makes others' edits outside the metadata ours, so that the next apply removes them.
    /// Some edits, such as a renumbered Service port, make every apply invalid until then.
    pub fn takeover(&self, object: &Object, manager: &str, api_version: &str) -> Option<Value> {
        let owner_uid = object.controller.as_ref().map_or("", |owner| &owner.uid);
        let render = |manager: &str, applied: bool, api_version: &str, subresource: Option<&str>, tree: &Value| {
            let fields = tree.to_string().replace(&uid_key(OWNER_UID), &uid_key(owner_uid));
            json!({
                "manager": manager, "operation": if applied { "Apply" } else { "Update" }, "apiVersion": api_version,
                "subresource": subresource, "fieldsType": "FieldsV1", "fieldsV1": serde_json::from_str::<Value>(&fields).ok(),
            })
        };
        let foldable = |entry: &Entry| entry.subresource.is_none() && &*entry.api_version == api_version;
        let has_edits = |tree: &Value| json::members(tree).any(|(name, _)| name != "f:metadata");
        if !self.others.iter().any(|(entry, tree)| foldable(entry) && has_edits(tree)) {
            return None;
        }
        let mut ours = Value::clone(&self.ours);
        let mut entries = vec![];
        for entry in object.managed.iter().filter(|entry| !(entry.applied && &*entry.manager == manager)) {
            let mut tree = Arc::unwrap_or_clone(entry.tree());
            if foldable(entry) {
                let metadata = json::take(&mut tree, "f:metadata");
                json::overlay(&mut ours, tree);
                let Some(metadata) = metadata else { continue };
                tree = json!({"f:metadata": metadata});
            }
            entries.push(render(
                &entry.manager,
                entry.applied,
                &entry.api_version,
                entry.subresource.as_deref(),
                &tree,
            ));
        }
        entries.push(render(manager, true, api_version, None, &ours));
        let mut metadata = object.pin();
        metadata["managedFields"] = entries.into();
        Some(json!({"metadata": metadata}))
    }
}

struct Coverage {
    lenient: bool,
}

impl Coverage {
    fn members(&self, desired: &Value, ours: &Value, others: &[&Value], live: &Value) -> bool {
        let mut name = String::with_capacity(64);
        json::members(desired).all(|(key, value)| {
            name.clear();
            name.extend(["f:", key]);
            let others: Vec<_> = others.iter().filter_map(|tree| tree.get(&name)).collect();
            self.value(value, ours.get(&name), &others, &live[key])
        })
    }

    fn value(&self, desired: &Value, ours: Option<&Value>, others: &[&Value], live: &Value) -> bool {
        let owned_below = || others.iter().any(|node| json::members(node).any(|(name, _)| name != "."));
        let covered = match (ours, desired) {
            // The server records nothing for an empty keyed list, nor for an object that holds only those.
            // Items that nobody owns come from admission, and no apply would remove them.
            (None, Value::Array(items)) => {
                items.is_empty() && (json::is_empty(live) || others.is_empty() || owned_below())
            }
            (None, Value::Object(_)) => {
                (!json::is_empty(desired) || live.is_object()) && self.members(desired, &Value::Null, others, live)
            }
            (None, _) => false,
            (Some(node), Value::Object(_) | Value::Array(_)) if json::is_empty(node) && !json::is_zero(desired) => {
                let exists = |(key, value): (&String, &Value)| json::is_zero(value) || live.get(key).is_some();
                !owned_below() && !live.is_null() && json::members(desired).all(exists)
            }
            (Some(node), _) if json::is_empty(node) => true,
            (Some(node), Value::Object(_)) => self.members(desired, node, others, live),
            (Some(node), Value::Array(items)) => self.list(items, node, others, json::items(live)),
            (Some(_), _) => true,
        };
        covered || (self.lenient && json::contains(live, desired))
    }

    fn list(&self, desired: &[Value], ours: &Value, others: &[&Value], live: &[Value]) -> bool {
        let mut keys: Vec<_> = keyed(ours).collect();
        let Some((_, sample, _)) = keys.first() else {
            let owned: Vec<Value> = json::members(ours)
                .filter_map(|(name, _)| serde_json::from_str(name.strip_prefix("v:")?).ok())
                .collect();
            return desired.iter().all(|item| owned.contains(item));
        };
        // Items that spell out more of their key choose first, or a vaguer one could take their entry.
        let mut order: Vec<_> = (0..desired.len()).collect();
        order.sort_by_key(|&index| {
            json::members(sample).filter(|(field, _)| desired[index].get(field).is_none()).count()
        });
        let mut positions = vec![0; desired.len()];
        for index in order {
            let item = &desired[index];
            let Some(found) = keys.iter().position(|(_, key, _)| has_key(item, key)) else { return false };
            let (name, key, node) = keys.remove(found);
            let Some(position) = live.iter().position(|candidate| has_key(candidate, &key)) else { return false };
            let others: Vec<_> = others.iter().filter_map(|tree| tree.get(name)).collect();
            if !self.value(item, Some(node), &others, &live[position]) {
                return false;
            }
            positions[index] = position;
        }
        positions.is_sorted()
    }
}
