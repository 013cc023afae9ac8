//! An apply worked out here rather than on the server, so that fields can be taken out of its result.
//!
//! An apply keeps what other writers and defaults put beside the desired fields, and the sum may be invalid: a
//! `value` beside a `valueFrom`, a `rollingUpdate` under `Recreate`. No apply can remove those, but a patch can.

use super::{
    field_ownership::{FieldOwnership, Owners},
    handover, json,
    kind::KindName,
    lists::ListType,
    managed_fields::Entry,
    object::Object,
    quirks::{self, OVERRIDE},
};
use serde_json::{Map, Value, json};
use std::{collections::BTreeSet, sync::Arc};

/// The parts of `metadata` that are the plugin's to set.
const METADATA: [&str; 3] = ["labels", "annotations", "finalizers"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

pub type Path = Vec<Step>;
pub type Paths = BTreeSet<Path>;

pub struct Merged<'a> {
    live: &'a Object,
    /// The live object's content, and what the apply would make of it.
    before: Value,
    after: Value,
    /// The largest parts of `after` that the plugin did not ask for.
    unasked: Paths,
    /// Those of them that go though the server would accept them: stale defaults, and see [`is_overridden`].
    unwanted: Paths,
    /// Operations that take out of our entry what an apply after the patch would remove from other writers, and out of
    /// our predecessors' what it will make ours.
    releases: Vec<Value>,
}

/// An object without its identity, its status and the metadata that is not the plugin's.
pub fn content(object: &Value) -> Value {
    let is_content = |(key, _): &(&String, &Value)| !["apiVersion", "kind", "metadata", "status"].contains(&&***key);
    let mut content: Value =
        json::members(object).filter(is_content).map(|(key, value)| (key, value.clone())).collect();
    content["metadata"] =
        METADATA.iter().filter_map(|key| Some((*key, object["metadata"].get(key)?.clone()))).collect();
    content
}

/// Whether `holds` is true of some part of `desired` that `live` has too.
fn anywhere(desired: &Value, live: &Value, owners: &Owners, holds: &dyn Fn(&Value, &Value, &Owners) -> bool) -> bool {
    match (desired, live) {
        _ if json::is_empty(live) => false,
        _ if holds(desired, live, owners) => true,
        _ if owners.is_atom() => false,
        (Value::Object(members), _) => {
            members.iter().any(|(key, member)| anywhere(member, &live[key], &owners.member(key), holds))
        }
        (Value::Array(desired), Value::Array(live)) => {
            let (list_type, items) = owners.items(live);
            let mut pairs = desired.iter().zip(list_type.pair(desired, live));
            pairs.any(|(item, pair)| pair.is_some_and(|at| anywhere(item, &live[at], &items[at], holds)))
        }
        _ => false,
    }
}

/// Whether the apply would take the last entry out of a map or a list, which the server then stores as null or refuses.
/// To a built-in kind, a null list is an empty one.
pub fn empties_a_collection(desired: &Value, live: &Value, owners: &Owners, built_in: bool) -> bool {
    anywhere(desired, live, owners, &|desired, live, owners| {
        let drops_ours =
            json::is_empty(desired) && (desired.is_object() || !built_in) && owners.is_ours() && !owners.is_atom();
        drops_ours && remainder(live, owners).is_none_or(|rest| json::is_empty(&rest))
    })
}

/// Whether a null is wanted where there is a map or a list, whose entries an apply would keep.
pub fn nulls_a_collection(desired: &Value, live: &Value, owners: &Owners) -> bool {
    anywhere(desired, live, owners, &|desired, live, _| {
        json::members(desired).any(|(key, member)| member.is_null() && (live[key].is_object() || live[key].is_array()))
    })
}

/// Whether another writer has added to a map that is one value, such as a selector. That changes what it means.
pub fn has_widened_atom(desired: &Value, live: &Value, owners: &Owners) -> bool {
    anywhere(desired, live, owners, &|desired, live, owners| {
        owners.is_atom() && !owners.is_ours() && json::members(live).any(|(key, _)| desired.get(key).is_none())
    })
}

/// Whether a value that is asked to be empty is overridden by a field that is not asked for.
pub fn is_overridden(desired: &Value, live: &Value, owners: &Owners) -> bool {
    let [value, source] = OVERRIDE;
    anywhere(desired, live, owners, &|desired, live, _| {
        desired[value] == "" && desired.get(source).is_none() && live.get(source).is_some()
    })
}

impl<'a> Merged<'a> {
    pub fn new(kind: &KindName, live: &'a Object, manager: &str, body: &Value) -> Self {
        let (before, ownership, mut unasked) =
            (content(&live.value()), FieldOwnership::new(live, manager, None), Paths::new());
        let after = merge(&content(body), &before, &ownership.owners(), &mut vec![], &mut unasked);
        unasked.retain(|path| path[0] != Step::Key("metadata".into()));
        let [value, source] = OVERRIDE;
        let overrides = |path: &Path| {
            let Some((Step::Key(key), parent)) = path.split_last() else { return false };
            kind.is_built_in()
                && key == source
                && after.pointer(&pointer(parent)).is_some_and(|parent| parent[value] == "")
        };
        let mut unwanted: Paths = unasked.extract_if(.., overrides).collect();
        let stale = |field: &str| -> Path { json::tokens(field).into_iter().map(Step::Key).collect() };
        unwanted.extend(quirks::stale_defaults(kind, body, &before, &ownership.owners()).map(stale));
        for (list, name) in quirks::stale_empty_dirs(kind, body, &before, &ownership.owners()) {
            let index =
                after.pointer(&list).and_then(|list| json::items(list).iter().position(|one| one["name"] == name));
            unwanted
                .extend(index.map(|at| [stale(&list), vec![Step::Index(at), Step::Key("emptyDir".into())]].concat()));
        }
        let is_ours = |entry: &Arc<Entry>| entry.applied && *entry.manager == *manager && entry.subresource.is_none();
        let entry = live.managed.iter().position(is_ours).unwrap_or_default();
        let release = |node| json!({"op": "remove", "path": format!("/metadata/managedFields/{entry}/fieldsV1{node}")});
        let releases = ownership.shared_drops(body, &before).into_iter().map(release);
        let releases = releases.chain(handover::operations(live, manager, body)).collect();
        Self { live, before, after, unasked, unwanted, releases }
    }

    /// The JSON patch that stores the result without these parts.
    pub fn patch(&self, without: &Paths) -> Value {
        let mut after = self.after.clone();
        // From the back, so that removing an item moves none that is still to go.
        for (last, parent) in (without | &self.unwanted).iter().rev().filter_map(|path| path.split_last()) {
            match (after.pointer_mut(&pointer(parent)), last) {
                (Some(Value::Object(members)), Step::Key(key)) => drop(members.remove(key)),
                (Some(Value::Array(items)), Step::Index(index)) if *index < items.len() => drop(items.remove(*index)),
                _ => {}
            }
        }
        let keys: BTreeSet<_> = json::members(&self.before).chain(json::members(&after)).map(|(key, _)| key).collect();
        let parts = keys.into_iter().filter(|key| *key != "metadata").map(|key| format!("/{}", json::escape(key)));
        let operation = |path: String| match (self.before.pointer(&path), after.pointer(&path)) {
            (before, after) if before == after => None,
            (_, Some(value)) => Some(json!({"op": "add", "path": path, "value": value})),
            (_, None) => Some(json!({"op": "remove", "path": path})),
        };
        let changes = parts.chain(METADATA.map(|key| format!("/metadata/{key}"))).filter_map(operation);
        self.live.pinned_operations(changes.chain(self.releases.iter().cloned()))
    }

    /// The unasked parts, other than `tried`, that lie nearest to the fields that the server complains of.
    pub fn suspects(&self, complaints: &[String], tried: &Paths) -> Paths {
        nearest(self.unasked.difference(tried).cloned().collect(), complaints)
    }

    /// The parts of an obstacle whose removal may be enough.
    pub fn parts(&self, obstacle: &Path, complaints: &[String]) -> Paths {
        let value = self.after.pointer(&pointer(obstacle)).unwrap_or(&Value::Null);
        let keys = json::members(value).map(|(key, _)| Step::Key(key.clone()));
        let steps = keys.chain((0..json::items(value).len()).map(Step::Index));
        nearest(steps.map(|step| [&obstacle[..], &[step]].concat()).collect(), complaints)
    }
}

pub fn pointer(path: &[Step]) -> String {
    let token = |step: &Step| match step {
        Step::Key(key) => format!("/{}", json::escape(key)),
        Step::Index(index) => format!("/{index}"),
    };
    path.iter().map(token).collect()
}

/// Complaints are field paths such as `spec.ports[1].name`. Their indices shift with each removal, so they are ignored.
fn nearest(candidates: Paths, complaints: &[String]) -> Paths {
    let nearest_to = |complaint: &String| {
        let names: Vec<_> = complaint.split('.').map(|name| name.split('[').next().unwrap_or_default()).collect();
        let shared = |path: &Path| {
            let keys = path.iter().filter_map(|step| if let Step::Key(key) = step { Some(key) } else { None });
            keys.zip(&names).take_while(|(key, name)| key == *name).count()
        };
        let most = candidates.iter().map(shared).max();
        candidates.iter().filter(|path| Some(shared(path)) == most).cloned().collect::<Vec<_>>()
    };
    if complaints.is_empty() { candidates.clone() } else { complaints.iter().flat_map(nearest_to).collect() }
}

fn merge(desired: &Value, live: &Value, owners: &Owners, path: &mut Path, unasked: &mut Paths) -> Value {
    let mut below = |step: Step, desired: Option<&Value>, live: &Value, owners: &Owners| {
        path.push(step);
        let merged = match desired {
            Some(desired) => Some(merge(desired, live, owners, path, unasked)),
            None => remainder(live, owners).inspect(|_| unasked.extend([path.clone()])),
        };
        path.pop();
        merged
    };
    match (desired, live) {
        _ if owners.is_atom() && !json::is_empty(desired) => desired.clone(),
        // Defaults that were derived from what we drop are derived again.
        _ if json::is_empty(desired) && owners.is_ours() && !owners.is_atom() && owners.rival().is_none() => {
            desired.clone()
        }
        (Value::Object(asked), Value::Object(found)) => {
            let keys: BTreeSet<_> = asked.keys().chain(found.keys()).collect();
            let member = |key: &String| {
                Some((key.clone(), below(Step::Key(key.clone()), asked.get(key), &live[key], &owners.member(key))?))
            };
            keys.into_iter().filter_map(member).collect::<Map<_, _>>().into()
        }
        (Value::Array(asked), Value::Array(found)) => {
            let (list_type, items) = owners.items(found);
            if list_type == ListType::Atomic {
                return desired.clone();
            }
            let pairs = list_type.pair_preferring(asked, found, |index| items[index].is_ours());
            let paired: BTreeSet<_> = pairs.iter().flatten().copied().collect();
            let stays = |at: &usize| !paired.contains(at) && (!items[*at].is_ours() || items[*at].is_item_of_another());
            let mut rest = (0..found.len()).filter(stays).peekable();
            let mut order = vec![];
            for (item, pair) in asked.iter().zip(&pairs) {
                order.extend(std::iter::from_fn(|| rest.next_if(|at| Some(*at) < *pair)).map(|at| (None, Some(at))));
                order.push((Some(item), *pair));
            }
            order.extend(rest.map(|at| (None, Some(at))));
            let (mut merged, nobody) = (vec![], Owners::default());
            for (item, at) in order {
                let live = at.map_or(&Value::Null, |at| &found[at]);
                let owners = at.filter(|_| item.is_some()).map_or(&nobody, |at| &items[at]);
                merged.extend(below(Step::Index(merged.len()), item, live, owners));
            }
            merged.into()
        }
        _ => desired.clone(),
    }
}

/// What is left of a value that the plugin does not ask for, once the part that was ours alone is gone.
fn remainder(live: &Value, owners: &Owners) -> Option<Value> {
    let nothing = match live {
        _ if !owners.is_ours() => return Some(live.clone()),
        _ if owners.rival().is_none() => return None,
        Value::Object(_) if !owners.is_atom() => json::empty_object(),
        Value::Array(_) if !owners.is_atom() => json!([]),
        _ => return Some(live.clone()),
    };
    Some(merge(&nothing, live, owners, &mut vec![], &mut Paths::new()))
}
