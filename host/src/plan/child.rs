//! The one write, if any, that brings a child to its desired state.

use super::{
    contract::Update,
    desired::{Desired, normalise},
    fields::Ledger,
    json,
    object::Object,
    ownership::{HASH, Owner, Role, keep_host_finalizers},
    quantity,
    write::{Action, Method, Write},
};
use serde_json::{Value, json};
use std::sync::Arc;

/// No object has this version, so an apply that names it can create but never overwrite. A POST would
/// do that too, but later applies do not prune the fields that a POST set.
const IF_ABSENT: &str = "1";

pub fn create(owner: Owner, desired: &Desired) -> Option<Write> {
    let mut body = manifest(owner, desired, desired.content.clone(), &desired.hash());
    let (action, method) = match desired.update {
        Update::Merge | Update::Keep => return None,
        _ if desired.generated => (Action::Generate, Method::Post),
        // Nothing is applied later, and an apply refuses objects that the server accepts, such as one with a repeated
        // environment variable.
        Update::CreateOnly => (Action::Create, Method::Post),
        _ => {
            body["metadata"]["resourceVersion"] = IF_ABSENT.into();
            (Action::Create, Method::Apply)
        }
    };
    Some(Write::new(action, &desired.kind.kind, &desired.key, method, body))
}

pub fn update(owner: Owner, desired: &Desired, live: &Arc<Object>) -> Option<Write> {
    let kind = &desired.kind.kind;
    let (wave, retain) = match desired.update {
        // Neither describes the whole child, so neither takes back what was said of it before.
        Update::Keep | Update::Merge => {
            (if desired.wave == 0 { live.marks.wave } else { desired.wave }, desired.retain || live.marks.retain)
        }
        _ => (desired.wave, desired.retain),
    };
    // An apply cannot remove an owner reference that an adoption added, so ownership changes go first, alone.
    let taken_back = retain && !owner.has_marked(live);
    let moved = live.controller.is_some() != owner.wants_reference(&live.key, retain);
    if moved || taken_back || (live.marks.wave, live.marks.retain) != (wave, retain) {
        return Some(Write::to(
            Action::Mark,
            kind,
            live,
            Method::MergePatch,
            owner.claim_patch(&kind.name, live, wave, retain),
        ));
    }
    match desired.update {
        Update::Keep | Update::CreateOnly => None,
        Update::Merge => merge(owner, desired, live),
        Update::Apply | Update::Recreate => apply(owner, desired, live),
    }
}

fn merge(owner: Owner, desired: &Desired, live: &Arc<Object>) -> Option<Write> {
    let mut patch = desired.enforced();
    keep_host_finalizers(&mut patch, live);
    let mut before = live.value();
    let mut after = before.clone();
    json_patch::merge(&mut after, &patch);
    quantity::level(&desired.kind.kind.name, &mut before);
    quantity::level(&desired.kind.kind.name, &mut after);
    if json::equal(&before, &after, json::is_empty) {
        return None;
    }
    let manager = owner.identity.manager(Role::Children);
    let rival = Ledger::new(live, &manager, None).rival(&patch, &manager);
    json::overlay(&mut patch["metadata"], live.pin());
    Some(Write { rival, ..Write::to(Action::Update, &desired.kind.kind, live, Method::MergePatch, patch) })
}

fn apply(owner: Owner, desired: &Desired, live: &Arc<Object>) -> Option<Write> {
    let kind = &desired.kind.kind;
    let recreates = desired.update == Update::Recreate;
    let (hash, enforced, current) = (desired.hash(), desired.enforced(), live.value());
    let manager = owner.identity.manager(Role::Children);
    let ledger = Ledger::new(live, &manager, None);
    let has_value = |(key, value): (&String, &Value)| json::contains(&current["data"][key], value);
    let same_values = !kind.name.is_secret() || json::members(&enforced["data"]).all(has_value);
    let same_hash = live.marks.hash.as_deref() == Some(&hash);
    let covered = ledger.covers(&enforced, &current, recreates);
    if same_hash && same_values && covered {
        return None;
    }

    // With no hash there is no evidence that the desired object changed, and so no ground for a delete.
    let changed = live.marks.hash.is_some() && (!same_hash || (covered && !same_values));
    if recreates && changed {
        let mut observed = current;
        normalise(&kind.name, &mut observed, false);
        if json::equal(&desired.without_yielded(observed), &enforced, json::is_empty) {
            return None;
        }
        let replacement = manifest(owner, desired, desired.content.clone(), &hash);
        return Some(Write { replacement: Some(replacement), ..Write::delete(Action::Recreate, kind, live) });
    }

    let rival = ledger.rival(&enforced, &manager);
    let mut content = enforced;
    for pointer in desired.yielded.iter().filter(|pointer| !ledger.has_given_up(pointer)) {
        if let Some(value) = counterpart(&desired.content, &current, pointer) {
            json::put(&mut content, pointer, value.clone());
        }
    }
    let mut body = manifest(owner, desired, content, &hash);
    json::overlay(&mut body["metadata"], live.pin());
    let action = if same_hash && !covered { Action::Repair } else { Action::Update };
    let takeover = ledger.takeover(live, &manager, &kind.name.api_version);
    Some(Write { rival, takeover, ..Write::to(action, kind, live, Method::Apply, body) })
}

/// The live value at a pointer into the desired object. List items pair up by name, since others may insert some.
fn counterpart<'a>(mut desired: &Value, mut live: &'a Value, pointer: &str) -> Option<&'a Value> {
    for token in json::tokens(pointer) {
        (desired, live) = match (live, token.parse::<usize>()) {
            (Value::Array(items), Ok(index)) => match desired[index].get("name") {
                Some(name) => (&desired[index], items.iter().find(|item| item["name"] == *name)?),
                None => (&desired[index], items.get(index)?),
            },
            _ => (&desired[&token], live.get(&token)?),
        };
    }
    Some(live)
}

/// The whole object to send: content, identity and the host's marks.
fn manifest(owner: Owner, desired: &Desired, mut content: Value, hash: &str) -> Value {
    let Desired { key, wave, retain, .. } = desired;
    let kind = &desired.kind.kind.name;
    let mut metadata = owner.marks(kind, key, *wave, *retain);
    metadata["annotations"][HASH] = hash.into();
    metadata[if desired.generated { "generateName" } else { "name" }] = json!(key.name);
    if !key.namespace.is_empty() {
        metadata["namespace"] = json!(key.namespace);
    }
    if owner.wants_reference(key, *retain) {
        metadata["ownerReferences"] = json!([owner.reference()]);
    }
    json::drop_nulls(&mut metadata);
    json::overlay(&mut content["metadata"], metadata);
    content["apiVersion"] = json!(kind.api_version);
    content["kind"] = json!(kind.kind);
    content
}
