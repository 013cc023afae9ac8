//! The one write, if any, that brings a child to its desired state.

use crate::{
    access::ownership::{Owner, Role, keep_host_finalizers, sealed_prefix},
    api::{
        failure::{Class, Failure},
        request::Method,
    },
    k8s::{
        drift::Comparison,
        field_ownership::{FieldOwnership, Owners, first_entry},
        handover,
        json::{self, containment},
        marks::{ADOPTED_FROM, HASH, OPTIONS, PLUGIN_LABEL},
        object::Object,
        obstacles::{self, Merged, Paths},
        quantity, quirks, yielded,
    },
    pass::{
        desired::{Desired, normalise},
        jobs::{self, State},
        rewrites::{Grounds, Rewrites, Suspicion},
        write::{Action, Write},
    },
    spec::contract::Update,
};
use serde_json::{Value, json};
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// No object has this version, so an apply that names it can create but never overwrite. A POST would
/// do that too, but later applies do not prune the fields that a POST set.
pub const IF_ABSENT: &str = "1";

const TTL: &str = "/spec/ttlSecondsAfterFinished";

/// A Job with `runOnce` gets its TTL only when its result is on record, so that it cannot go unseen.
fn new_object(owner: Owner, desired: &Desired) -> Value {
    let mut content = desired.content.clone();
    if desired.options.run_once {
        json::remove(&mut content, TTL);
    }
    manifest(owner, desired, content, &desired.hash())
}

pub fn create(owner: Owner, desired: &Desired) -> Option<Write> {
    let mut body = new_object(owner, desired);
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
    Some(Write {
        to_remember: of_secret(desired),
        ..Write::new(action, &desired.kind.kind, &desired.key, method, body)
    })
}

/// No hash tells a Secret's new values from ones that admission rewrote, so what the server stores is remembered.
fn of_secret(desired: &Desired) -> Option<Box<Suspicion>> {
    let kind = &desired.kind.kind.name;
    let wanted = kind
        .is_secret()
        .then(|| if desired.update == Update::Recreate { split(desired).0 } else { desired.enforced() })?;
    Some(Suspicion { grounds: Grounds::Secret, wanted, comparison: Comparison::of(kind), whole: None }.into())
}

/// The enforced content, and apart from it the labels and annotations, which any object lets be changed.
fn split(desired: &Desired) -> (Value, Value) {
    let mut content = desired.enforced();
    let take = |key| Some((key, json::remove(&mut content, &format!("/metadata/{key}"))?));
    let metadata: Value = ["labels", "annotations"].into_iter().filter_map(take).collect();
    (content, json!({"metadata": metadata}))
}

pub fn update(
    owner: Owner,
    desired: &Desired,
    live: &Arc<Object>,
    rewrites: &Rewrites,
) -> Result<Option<Write>, Box<Failure>> {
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
        let patch = owner.claim_patch(&kind.name, live, wave, retain);
        return Ok(Some(Write::to(Action::Mark, kind, live, Method::MergePatch, patch)));
    }
    let existing = || {
        let manager = owner.identity.manager(Role::Children);
        let ownership = FieldOwnership::new(live, &manager, None);
        Existing { owner, desired, live, rewrites, current: live.value(), ownership, manager }
    };
    match desired.update {
        _ if desired.options.run_once && desired.creates() => Ok(once(owner, desired, live)),
        Update::Keep | Update::CreateOnly => Ok(None),
        Update::Merge => Ok(existing().merge(desired.enforced(), Action::Update)),
        Update::Apply => match desired.hash() {
            hash if is_plainly_as_asked(owner, desired, live, &hash) => Ok(None),
            hash => existing().apply(&hash),
        },
        Update::Recreate => Ok(existing().recreate()),
    }
}

/// The usual case, told without building the live object's tree. A no decides nothing.
fn is_plainly_as_asked(owner: Owner, desired: &Desired, live: &Object, hash: &str) -> bool {
    if live.marks.hash.as_deref() != Some(hash) || !desired.is_named_by_hash() {
        return false;
    } else if live.matches_hash.load(Relaxed) {
        return true;
    }
    let (manager, content) = (owner.identity.manager(Role::Children), &desired.content);
    let ownership = FieldOwnership::new(live, &manager, None);
    let is_as_asked = desired.yielded.is_empty()
        && ownership.is_sole()
        && !has_outdated_entry(live, &manager, desired)
        && containment::has_exactly(&live.json(), content)
        && ownership.covers(content, content);
    live.matches_hash.store(is_as_asked, Relaxed);
    is_as_asked
}

/// An entry in an older version would fail every apply once that version is retired.
fn has_outdated_entry(live: &Object, manager: &str, desired: &Desired) -> bool {
    let current = &desired.kind.kind.name.api_version;
    live.managed.iter().any(|entry| entry.applied && *entry.manager == *manager && entry.is_in_other_version(current))
}

fn replacement(owner: Owner, desired: &Desired, live: &Arc<Object>) -> Write {
    Write { replacement: Some(new_object(owner, desired)), ..Write::delete(Action::Recreate, &desired.kind.kind, live) }
}

/// Nothing of a run is repaired. One that was adopted counts as the run of this content, unless its spec says otherwise.
fn once(owner: Owner, desired: &Desired, live: &Arc<Object>) -> Option<Write> {
    let (hash, mut patch) = (desired.hash(), json!({"metadata": live.pin()}));
    let stored = live.marks.hash.as_deref().unwrap_or(&hash);
    let has_other_spec = || {
        let mut wanted = json!({"spec": desired.enforced()["spec"]});
        json::remove(&mut wanted, TTL);
        let comparison = Comparison::of(&desired.kind.kind.name).with_growing_lists();
        !comparison.differences(&wanted, &live.value(), &Owners::default()).is_empty()
    };
    let is_other = if live.marks.hash.is_some() { stored != hash } else { has_other_spec() };
    if is_other && desired.update != Update::CreateOnly {
        return Some(replacement(owner, desired, live));
    } else if !live.marks.runs_once || live.marks.hash.is_none() {
        patch["metadata"]["annotations"] = json!({HASH: stored, OPTIONS: desired.options_mark()});
    } else {
        let ttl = desired.content.pointer(TTL).filter(|_| !desired.options.during_teardown)?;
        (jobs::state_of(live) != State::Started && live.value().pointer(TTL).is_none()).then_some(())?;
        patch["spec"] = json!({"ttlSecondsAfterFinished": ttl});
    }
    Some(Write::to(Action::Mark, &desired.kind.kind, live, Method::MergePatch, patch))
}

struct Existing<'a> {
    owner: Owner<'a>,
    desired: &'a Desired<'a>,
    live: &'a Arc<Object>,
    rewrites: &'a Rewrites,
    current: Value,
    ownership: FieldOwnership,
    manager: String,
}

impl Existing<'_> {
    /// `None` if the difference is known to be the server's doing, and to last.
    fn suspect(&self, grounds: Grounds, wanted: Value, comparison: Comparison) -> Option<Box<Suspicion>> {
        let suspicion = Suspicion { grounds, wanted, comparison, whole: None };
        (!self.rewrites.explain(&suspicion, self.live)).then(|| suspicion.into())
    }

    fn is_altered_by_additions(&self, desired: &Value) -> bool {
        self.ownership.has_rivals()
            && (obstacles::has_widened_atom(desired, &self.current, &self.ownership.owners())
                || self.fills_a_null(desired)
                || self.is_overridden(desired))
    }

    fn fills_a_null(&self, desired: &Value) -> bool {
        self.desired.options.keep_nulls
            && obstacles::nulls_a_collection(desired, &self.current, &self.ownership.owners())
    }

    fn is_overridden(&self, desired: &Value) -> bool {
        self.ownership.has_rivals()
            && self.desired.kind.kind.name.is_built_in()
            && obstacles::is_overridden(desired, &self.current, &self.ownership.owners())
    }

    fn merge(&self, mut patch: Value, action: Action) -> Option<Write> {
        let (kind, comparison) = (&self.desired.kind.kind, Comparison::of(&self.desired.kind.kind.name));
        keep_host_finalizers(&mut patch, self.live);
        let [mut before, mut after] = [self.current.clone(), self.current.clone()];
        json_patch::merge(&mut after, &patch);
        quantity::level(&kind.name, &mut before);
        quantity::level(&kind.name, &mut after);
        if json::equal(&before, &after, json::is_empty) {
            return None;
        }
        let suspicion = Some(self.suspect(Grounds::Patch, patch.clone(), comparison)?);
        let differences = comparison.differences(&patch, &self.current, &self.ownership.owners());
        json::overlay(&mut patch["metadata"], self.live.pin());
        let write = Write { suspicion, ..Write::to(action, kind, self.live, Method::MergePatch, patch) };
        Some(write.against(&differences, &self.ownership))
    }

    fn apply(&self, hash: &str) -> Result<Option<Write>, Box<Failure>> {
        let Self { desired, live, current, ownership, .. } = self;
        let (kind, enforced, owners) = (&desired.kind.kind.name, desired.enforced(), ownership.owners());
        let comparison = Comparison::of(kind);
        let differences = comparison.differences(&enforced, current, &owners);
        let is_outdated = has_outdated_entry(live, &self.manager, desired);
        let (action, suspicion) = if live.marks.hash.as_deref() != Some(hash) || is_outdated {
            (Action::Update, None)
        } else if !ownership.covers(&enforced, current) || self.is_altered_by_additions(&enforced) {
            // Even if the values agree: a field that is not on record as ours could not be removed later.
            (Action::Repair, None)
        } else if differences.is_empty() {
            live.matches_hash.store(desired.is_named_by_hash(), Relaxed);
            return Ok(None);
        } else {
            let (action, grounds) =
                if kind.is_secret() { (Action::Update, Grounds::Secret) } else { (Action::Repair, Grounds::Untouched) };
            let Some(suspicion) = self.suspect(grounds, enforced.clone(), comparison) else { return Ok(None) };
            (action, Some(suspicion))
        };
        let write = Write { suspicion, to_remember: of_secret(desired), ..self.applying(action, enforced, hash) };
        match quirks::ignored_change(kind, &write.body, current, &owners) {
            Some(why) => Err(write.failure(Class::Invalid, "Invalid", &why).into()),
            None => Ok(Some(write.against(&differences, ownership))),
        }
    }

    fn applying(&self, action: Action, mut content: Value, hash: &str) -> Write {
        let Self { desired, live, current, ownership, .. } = self;
        let (kind, owners) = (&desired.kind.kind, ownership.owners());
        yielded::carry_over(
            &mut content,
            &desired.yielded,
            [&desired.content, current],
            &owners,
            action == Action::Repair,
        );
        quirks::reset_derived(&kind.name, &mut content, current, &owners);
        let needs_patch = obstacles::empties_a_collection(&content, current, &owners, kind.name.is_built_in())
            || self.fills_a_null(&content)
            || quirks::stale_defaults(&kind.name, &content, current, &owners).next().is_some()
            || !quirks::stale_empty_dirs(&kind.name, &content, current, &owners).is_empty()
            || !handover::operations(live, &self.manager, &content).is_empty()
            || self.is_overridden(&content);
        let mut body = manifest(self.owner, desired, content, hash);
        if let mark @ Value::String(_) = handover::mark(live, &self.manager) {
            body["metadata"]["annotations"][ADOPTED_FROM] = mark;
        }
        let preparation = if live.managed.is_empty() {
            Some(live.pinned_operations([first_entry(&self.manager, &kind.name.api_version, PLUGIN_LABEL)]))
        } else if needs_patch || ownership.updates_exceed(&body) || !ownership.shared_drops(&body, current).is_empty() {
            Some(Merged::new(&kind.name, live, &self.manager, &body).patch(&Paths::new()))
        } else {
            None
        };
        json::overlay(&mut body["metadata"], live.pin());
        Write { preparation, ..Write::to(action, kind, live, Method::Apply, body) }
    }

    /// Such a child is replaced whole, so who owns its fields does not matter while their values agree.
    fn recreate(&self) -> Option<Write> {
        let Self { desired, live, current, ownership, .. } = self;
        let (kind, hash) = (&desired.kind.kind, desired.hash());
        let replace = || replacement(self.owner, desired, live);
        if live.marks.hash.as_deref().is_some_and(|stored| stored != hash) {
            let mut observed = current.clone();
            normalise(&kind.name, &mut observed, desired.options.keep_nulls);
            let is_absent = if desired.options.keep_nulls {
                |value: &Value| json::is_empty(value) && !value.is_null()
            } else {
                json::is_empty
            };
            let is_echo = json::equal(
                &desired.without_yielded(observed),
                &desired.without_yielded(desired.content.clone()),
                is_absent,
            );
            return (!is_echo).then(replace);
        }

        let ((content, mut labels), comparison) = (split(desired), Comparison::of(&kind.name).with_growing_lists());
        let differences = comparison.differences(&content, current, &ownership.owners());
        if !differences.is_empty() {
            let grounds = match live.marks.hash.is_some() && ownership.covers(&content, current) {
                true if kind.name.is_secret() => Grounds::Secret,
                true => Grounds::Untouched,
                false => Grounds::Open,
            };
            if let suspicion @ Some(_) = self.suspect(grounds, content, comparison) {
                // With no hash it was not made for this parent, and its values are all there is to judge by.
                let is_changed = live.marks.hash.is_none() || grounds == Grounds::Secret;
                let write =
                    if is_changed { replace() } else { self.applying(Action::Repair, desired.enforced(), &hash) };
                return Some(Write { suspicion, ..write }.against(&differences, ownership));
            }
        }
        // What an adopted child came with is no drift.
        if !ownership.owns_nothing() && self.is_altered_by_additions(&desired.enforced()) {
            return Some(self.applying(Action::Repair, desired.enforced(), &hash).against(&[], ownership));
        }
        labels["metadata"]["annotations"][HASH] = json!(hash);
        let mut write = self.merge(labels, if live.marks.hash.is_some() { Action::Repair } else { Action::Update })?;
        if let Some(suspicion) = write.suspicion.as_mut().filter(|_| write.action == Action::Repair) {
            suspicion.whole = replace().replacement;
        }
        Some(write)
    }
}

/// The whole object to send: content, identity and the host's marks.
fn manifest(owner: Owner, desired: &Desired, mut content: Value, hash: &str) -> Value {
    let Desired { key, wave, retain, .. } = desired;
    let kind = &desired.kind.kind.name;
    let prefix = desired.generated.then(|| sealed_prefix(&key.namespace, &key.name));
    let mut metadata = owner.marks(kind, prefix.as_ref().unwrap_or(key), *wave, *retain);
    metadata["annotations"][HASH] = hash.into();
    metadata["annotations"][OPTIONS] = desired.options_mark().into();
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
