//! Which fields of one object are ours, and which are other writers'.

use super::{
    json,
    lists::ListType,
    managed_fields::{Entry, OWNER_UID, uid_key},
    object::Object,
};
use serde_json::{Value, json};
use std::{collections::HashMap, sync::Arc};

/// Metadata that the host sets, and that no desired object speaks of.
const NOT_CONTENT: [&str; 2] = ["ownerReferences", "generateName"];

/// One manager's fields on an object, beside everyone else's.
pub struct FieldOwnership {
    applied: Arc<Value>,
    /// What it set by a POST or a patch. No apply removes these.
    updated: Vec<Arc<Value>>,
    others: Vec<(Arc<Entry>, Arc<Value>)>,
}

impl FieldOwnership {
    pub fn new(object: &Object, manager: &str, subresource: Option<&str>) -> Self {
        let mut ownership = Self { applied: json::empty_object().into(), updated: vec![], others: vec![] };
        for entry in &object.managed {
            let is_ours = &*entry.manager == manager;
            if is_ours && entry.applied && entry.subresource.as_deref() == subresource {
                ownership.applied = entry.tree();
            } else if is_ours && !entry.applied {
                ownership.updated.push(entry.tree());
            } else if !entry.is_status() || subresource == Some("status") {
                ownership.others.push((entry.clone(), entry.tree()));
            }
        }
        ownership
    }

    pub fn owns_nothing(&self) -> bool {
        json::is_empty(&self.applied)
    }

    /// Whether nothing but our apply has written it.
    pub fn is_sole(&self) -> bool {
        self.updated.is_empty() && self.others.is_empty()
    }

    /// Whether someone else has written more than metadata.
    pub fn has_rivals(&self) -> bool {
        self.others.iter().any(|(_, tree)| json::members(tree).any(|(step, _)| step != "f:metadata"))
    }

    pub fn owners(&self) -> Owners<'_> {
        let ours = self.updated.iter().chain([&self.applied]).map(|tree| &**tree);
        let others = self.others.iter().map(|(entry, tree)| (&*entry.manager, &**tree));
        // Further down an empty node owns all of its field. At the top it owns nothing.
        Owners {
            ours: ours.filter(|tree| !json::is_empty(tree)).collect(),
            others: others.filter(|(_, tree)| !json::is_empty(tree)).collect(),
            is_within_atom: false,
        }
    }

    /// Whether we are on record as having applied every desired field.
    pub fn covers(&self, desired: &Value, live: &Value) -> bool {
        let others: Vec<_> =
            self.others.iter().map(|(_, tree)| tree).chain(&self.updated).map(|tree| &**tree).collect();
        covers_members(desired, &self.applied, &others, live)
    }

    /// Whether applying `desired` would remove something that we applied before.
    pub fn exceeds(&self, desired: &Value) -> bool {
        exceeds(&self.applied, desired)
    }

    /// Whether `desired` leaves out something that we set other than by an apply.
    pub fn updates_exceed(&self, desired: &Value) -> bool {
        self.updated.iter().any(|tree| exceeds(tree, desired))
    }

    /// The nodes of our entry for maps and lists that `desired` drops and that others have added to, as JSON pointers.
    /// An apply may remove such a map whole.
    pub fn shared_drops(&self, desired: &Value, live: &Value) -> Vec<String> {
        if self.has_rivals() { shared_drops(&self.applied, desired, live, &self.owners()) } else { vec![] }
    }

    /// Who wrote last, for when a field is gone and so has no owner to name.
    pub fn last_writer(&self) -> Option<&str> {
        self.others.last().map(|(entry, _)| &*entry.manager)
    }
}

/// Who owns one place in an object: each manager's node for it.
#[derive(Clone, Default)]
pub struct Owners<'a> {
    ours: Vec<&'a Value>,
    others: Vec<(&'a str, &'a Value)>,
    /// It is part of a value that is owned, and replaced, as a whole.
    pub is_within_atom: bool,
}

impl<'a> Owners<'a> {
    fn nodes(&self) -> impl Iterator<Item = &'a Value> {
        self.ours.iter().copied().chain(self.others.iter().map(|(_, node)| *node))
    }

    pub fn is_ours(&self) -> bool {
        !self.ours.is_empty()
    }

    /// Another manager that owns it, or something in it.
    pub fn rival(&self) -> Option<&'a str> {
        self.others.last().map(|(manager, _)| *manager)
    }

    /// Whether another manager owns this list item itself, rather than only fields of it.
    pub fn is_item_of_another(&self) -> bool {
        self.others.iter().any(|(_, node)| json::is_empty(node) || node.get(".").is_some())
    }

    pub fn is_atom(&self) -> bool {
        self.nodes().next().is_some() && self.nodes().all(json::is_empty)
    }

    fn whole(&self) -> Self {
        Self { is_within_atom: true, ..self.clone() }
    }

    pub fn member(&self, key: &str) -> Self {
        if self.is_atom() {
            return self.whole();
        }
        Self {
            ours: self.ours.iter().filter_map(|node| child(node, key)).collect(),
            others: self.others.iter().filter_map(|(manager, node)| Some((*manager, child(node, key)?))).collect(),
            is_within_atom: self.is_within_atom,
        }
    }

    /// How this list is merged, and the owners of each of its live items.
    pub fn items(&self, live: &[Value]) -> (ListType, Vec<Self>) {
        let list_type = ListType::of(self.nodes());
        if list_type == ListType::Atomic {
            return (list_type, vec![self.whole(); live.len()]);
        }
        let mut items = vec![Self::default(); live.len()];
        let managers = self.ours.iter().map(|node| (None, *node));
        for (manager, list) in managers.chain(self.others.iter().map(|(manager, node)| (Some(*manager), *node))) {
            for (item, node) in items.iter_mut().zip(list_type.nodes_of(live, list)) {
                match manager {
                    None => item.ours.extend(node),
                    Some(manager) => item.others.extend(node.map(|node| (manager, node))),
                }
            }
        }
        (list_type, items)
    }
}

fn child<'a>(node: &'a Value, key: &str) -> Option<&'a Value> {
    node.get(["f:", key].concat())
}

fn shared_drops(node: &Value, desired: &Value, live: &Value, owners: &Owners) -> Vec<String> {
    let below =
        |step: &str, found: Vec<String>| found.iter().map(|rest| format!("/{}{rest}", json::escape(step))).collect();
    if let (Value::Array(desired), Value::Array(live)) = (desired, live) {
        let (list_type, items) = owners.items(live);
        let steps: HashMap<_, _> = json::members(node).map(|(step, item)| (std::ptr::from_ref(item), step)).collect();
        let pairs = desired.iter().zip(list_type.nodes_of(desired, node)).zip(list_type.pair(desired, live));
        let of_item = |((item, node), at): ((&Value, Option<&Value>), Option<usize>)| -> Option<Vec<_>> {
            Some(below(steps.get(&std::ptr::from_ref(node?))?, shared_drops(node?, item, &live[at?], &items[at?])))
        };
        return pairs.filter_map(of_item).flatten().collect();
    }
    let of_member = |(step, node): (&String, &Value)| -> Option<Vec<_>> {
        let key = step.strip_prefix("f:").filter(|key| !NOT_CONTENT.contains(key))?;
        let owners = owners.member(key);
        (owners.rival().is_some() && !owners.is_atom()).then(|| match desired.get(key) {
            Some(desired) => below(step, shared_drops(node, desired, &live[key], &owners)),
            None => below(step, vec![String::new()]),
        })
    };
    json::members(node).filter_map(of_member).flatten().collect()
}

fn exceeds(node: &Value, desired: &Value) -> bool {
    match ListType::of([node].into_iter()) {
        ListType::Atomic => json::members(node).any(|(step, below)| {
            step.strip_prefix("f:")
                .filter(|key| !NOT_CONTENT.contains(key))
                .is_some_and(|key| desired.get(key).is_none_or(|value| exceeds(below, value)))
        }),
        list_type => {
            let items = json::items(desired);
            let kept = list_type.nodes_of(items, node).into_iter().zip(items);
            let kept = kept.filter(|(below, item)| below.is_some_and(|below| !exceeds(below, item)));
            kept.count() < json::members(node).filter(|(step, _)| *step != ".").count()
        }
    }
}

fn covers_members(desired: &Value, ours: &Value, others: &[&Value], live: &Value) -> bool {
    let mut name = String::with_capacity(64);
    json::members(desired).all(|(key, value)| {
        name.clear();
        name.extend(["f:", key]);
        let others: Vec<_> = others.iter().filter_map(|tree| tree.get(&name)).collect();
        covers(value, ours.get(&name), &others, &live[key])
    })
}

fn covers(desired: &Value, ours: Option<&Value>, others: &[&Value], live: &Value) -> bool {
    let owned_below = || others.iter().any(|node| json::members(node).any(|(name, _)| name != "."));
    match (ours, desired) {
        // The server records nothing for an empty keyed list, nor for an object that holds only those.
        // Items that nobody owns come from admission, and no apply would remove them.
        (None, Value::Array(items)) => items.is_empty() && (json::is_empty(live) || others.is_empty() || owned_below()),
        (None, Value::Object(_)) => {
            (!json::is_empty(desired) || live.is_object()) && covers_members(desired, &Value::Null, others, live)
        }
        (None, _) => false,
        (Some(node), Value::Object(_) | Value::Array(_)) if json::is_empty(node) && !json::is_zero(desired) => {
            !owned_below()
        }
        (Some(node), _) if json::is_empty(node) => true,
        (Some(node), Value::Object(_)) => covers_members(desired, node, others, live),
        (Some(node), Value::Array(items)) => covers_items(items, node, others, json::items(live)),
        (Some(_), _) => true,
    }
}

fn covers_items(desired: &[Value], ours: &Value, others: &[&Value], live: &[Value]) -> bool {
    let list_type = ListType::of([ours].into_iter());
    let (asked, held) = (list_type.nodes_of(desired, ours), list_type.nodes_of(live, ours));
    let theirs: Vec<_> = others.iter().map(|list| list_type.nodes_of(live, list)).collect();
    let pairs = list_type.pair_preferring(desired, live, |index| held[index].is_some());
    let is_covered = |((item, node), pair): ((&Value, &Option<&Value>), &Option<usize>)| match *pair {
        // An item that admission took out is still on record as ours.
        None => node.is_some(),
        Some(index) => {
            let others: Vec<_> = theirs.iter().filter_map(|nodes| nodes[index]).collect();
            node.is_some() && covers(item, *node, &others, &live[index])
        }
    };
    desired.iter().zip(&asked).zip(&pairs).all(is_covered)
}

/// An entry's tree as the server has it.
pub(super) fn stored_fields(object: &Object, tree: &Value) -> Value {
    let owner_uid = object.controller.as_ref().map_or("", |owner| &owner.uid);
    serde_json::from_str(&tree.to_string().replace(&uid_key(OWNER_UID), &uid_key(owner_uid))).unwrap_or_default()
}

/// JSON patch operations that restate entries in another version of their kind. The server cannot apply to an object
/// that has an entry in a version that it no longer serves.
pub fn restate_entries(object: &Object, api_version: &str, is_outdated: impl Fn(&Entry) -> bool) -> Vec<Value> {
    let ends_up_current = |entry: &Entry| &*entry.api_version == api_version || is_outdated(entry);
    let mut trees: Vec<_> = object.managed.iter().map(|entry| Arc::unwrap_or_clone(entry.tree())).collect();
    let mut operations = vec![];
    for (index, entry) in object.managed.iter().enumerate().rev().filter(|(_, entry)| ends_up_current(entry)) {
        let path = format!("/metadata/managedFields/{index}");
        let is_same_writer = |other: &Arc<Entry>| {
            (&other.manager, other.applied, &other.subresource) == (&entry.manager, entry.applied, &entry.subresource)
        };
        // Of two entries with one identity the server would keep just one.
        let earlier = object.managed[..index].iter().position(|other| is_same_writer(other) && ends_up_current(other));
        if let Some(earlier) = earlier {
            let tree = trees[index].take();
            json::overlay(&mut trees[earlier], tree);
            operations.push(json!({"op": "remove", "path": path}));
        } else if &*entry.api_version != api_version || trees[index] != *entry.tree() {
            let fields = stored_fields(object, &trees[index]);
            operations.push(json!({"op": "add", "path": format!("{path}/apiVersion"), "value": api_version}));
            operations.push(json!({"op": "add", "path": format!("{path}/fieldsV1"), "value": fields}));
        }
    }
    operations
}

/// The operation that starts `managedFields` again after someone cleared it. An apply would first credit every field
/// to a stand-in manager, and then none could ever be dropped.
pub fn first_entry(manager: &str, api_version: &str, label: &str) -> Value {
    let fields = json!({"f:metadata": {"f:labels": {format!("f:{label}"): {}}}});
    let entry = json!({"manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields});
    json!({"op": "add", "path": "/metadata/managedFields", "value": [entry]})
}
