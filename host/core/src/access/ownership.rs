//! Which parent a child belongs to, and the marks that record it.
//!
//! The proof is the controller reference. Where one is illegal or unwanted, the proof is an annotation
//! sealed with the child's own identity, so that a copy of a child is never taken for one.

use super::buckets;
use crate::k8s::marks::MADE_FOR;
use crate::k8s::{
    handover, json,
    key::Key,
    kind::{Kind, KindName},
    marks::{
        ADOPTED_FROM, ANNOTATIONS, FINALIZER_PREFIX, HASH, OPTIONS, OWNER, PARENT, PLUGIN_LABEL, RETAIN, WAVE,
        is_record,
    },
    object::Object,
};
use serde_json::{Value, json};
use std::sync::Arc;

/// Those of the five that the API server adds to a `generateName`.
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Removes the host's bookkeeping from something a guest returned.
pub fn strip_marks(metadata: &mut Value) {
    if let Some(labels) = metadata.get_mut("labels") {
        for label in [PLUGIN_LABEL, buckets::LABEL, buckets::PARENT_LABEL] {
            json::take(labels, label);
        }
    }
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !ANNOTATIONS.contains(&key.as_str()) && !is_record(key));
    }
    if let Some(finalizers) = metadata.get_mut("finalizers").and_then(Value::as_array_mut) {
        finalizers.retain(|finalizer| !is_hosts_finalizer(json::text(finalizer)));
    }
}

pub fn is_hosts_finalizer(name: &str) -> bool {
    name.starts_with(FINALIZER_PREFIX)
}

/// Only the host's bookkeeping, out of a child's metadata.
pub fn marks_of(metadata: &Value) -> Value {
    let pick =
        |field: &str, keys: &[&str]| Value::from_iter(keys.iter().map(|key| (*key, metadata[field][key].clone())));
    let mut marks = json!({
        "labels": pick("labels", &[PLUGIN_LABEL, buckets::PARENT_LABEL]), "annotations": pick("annotations", &[OWNER]),
        "ownerReferences": metadata["ownerReferences"],
    });
    json::drop_nulls(&mut marks);
    marks
}

/// A merge patch replaces the whole list, which would release the object from under another controller.
pub fn keep_host_finalizers(patch: &mut Value, live: &Object) {
    let Some(finalizers) = patch.pointer_mut("/metadata/finalizers") else { return };
    let (hosts, others): (Vec<_>, Vec<_>) = live.finalizers.iter().partition(|name| is_hosts_finalizer(name));
    if hosts.is_empty() {
        return;
    }
    *finalizers = if *finalizers == json!(others) {
        json!(live.finalizers)
    } else {
        json::items(finalizers).iter().cloned().chain(hosts.into_iter().map(|name| json!(name))).collect()
    };
    if patch["metadata"]["resourceVersion"].is_null() {
        json::overlay(&mut patch["metadata"], live.pin());
    }
}

fn seal(kind: &KindName, key: &Key) -> String {
    json::short_hash(format!("{}/{}/{key}", kind.group(), kind.kind))
}

/// The parent that an object's annotations name, if they were written for this very object.
pub fn sealed_parent<'a>(kind: &KindName, object: &'a Object) -> Option<&'a Key> {
    let (parent, found) = object.marks.parent.as_deref()?;
    (*found == seal(kind, &object.key)).then_some(parent)
}

/// The key under which the cache indexes an object by owner. Empty for an orphan.
pub fn index_key(kind: &KindName, object: &Object) -> Arc<str> {
    match (sealed_parent(kind, object), &object.controller) {
        (Some(parent), _) => parent.to_string().into(),
        (None, Some(owner)) => owner.uid.clone(),
        (None, None) => Arc::default(),
    }
}

/// The parent that an object with no controller claims to have been made for. Only [`Owner::made`] checks that.
pub fn claimed_maker(object: &Object) -> Option<&Key> {
    object.marks.made_for.as_deref().map(|(parent, _)| parent)
}

/// What stands for a generated name, which is not known when the marks are written. Velero restores no `generateName`.
pub fn generated_prefix(object: &Object) -> Option<Key> {
    let (given, name) = (object.tree_at("metadata.generateName"), &object.key.name);
    let inferred = || {
        let (prefix, suffix) = name.split_at_checked(name.len().checked_sub(5)?)?;
        suffix.chars().all(|letter| GENERATED_LETTERS.contains(letter)).then_some(prefix)
    };
    Some(sealed_prefix(&object.key.namespace, given.as_str().or_else(inferred)?))
}

/// The API server keeps no more of a prefix than this.
pub fn sealed_prefix(namespace: &str, prefix: &str) -> Key {
    Key::new(namespace, prefix.get(..58).unwrap_or(prefix))
}

/// One controller of one plugin, and the names it goes by on cluster objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub plugin: String,
    pub controller: String,
    path: String,
    pub finalizer: String,
}

/// Each has its own field manager, since an apply erases what the same manager set before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Children,
    Finalizer,
    Status,
    Writes,
    /// Applies to the parent itself. They are told from other writes so that an opt-out can take them back.
    Decoration,
}

impl Identity {
    pub fn new(plugin: &str, controller: &str) -> Self {
        Self {
            plugin: plugin.into(),
            controller: controller.into(),
            path: format!("{plugin}/{controller}"),
            finalizer: format!("{FINALIZER_PREFIX}{plugin}.{controller}"),
        }
    }

    pub fn manager(&self, role: Role) -> String {
        let suffix = match role {
            Role::Children => "",
            Role::Finalizer => "/finalizer",
            Role::Status => "/status",
            Role::Writes => "/writes",
            Role::Decoration => "/parent",
        };
        format!("windlass/{}{suffix}", self.path)
    }

    pub fn is_manager(&self, manager: &str) -> bool {
        let role = manager.strip_prefix("windlass/").and_then(|rest| rest.strip_prefix(&self.path));
        role.is_some_and(|role| role.is_empty() || role.starts_with('/'))
    }

    /// Whether it is this controller's or that of another in its plugin.
    pub fn is_plugins_manager(&self, manager: &str) -> bool {
        manager.strip_prefix("windlass/").and_then(|path| path.split('/').next()) == Some(&self.plugin)
    }

    pub fn has_marked(&self, object: &Object) -> bool {
        object.marks.owner().is_some_and(|(controller, _)| controller == self.path)
    }
}

/// A parent, as seen by one controller.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub identity: &'a Identity,
    pub kind: &'a Kind,
    pub parent: &'a Object,
    /// Its children are labelled with its bucket.
    pub sharded: bool,
}

impl Owner<'_> {
    /// `adopts` says that the kind is declared for adoption, so children need not have been made here.
    pub fn owns(&self, kind: &KindName, child: &Object, adopts: bool) -> bool {
        let uid = &*self.parent.uid;
        if let Some(parent) = sealed_parent(kind, child) {
            let ours = |(controller, owner)| controller == self.identity.path && (owner == uid || child.marks.retain);
            return *parent == self.parent.key && child.controller.is_none() && child.marks.owner().is_some_and(ours);
        }
        if child.controller.as_ref().is_none_or(|owner| &*owner.uid != uid) || !self.can_reference(&child.key) {
            return false;
        }
        // A mark for another parent was copied down from it, as the Deployment controller does.
        match child.marks.owner().filter(|(_, owner)| *owner == uid) {
            Some((controller, _)) => controller == self.identity.path,
            None if adopts => true,
            None => {
                let manager = self.identity.manager(Role::Children);
                child.managed.iter().any(|entry| *entry.manager == *manager)
            }
        }
    }

    /// Ties a child's own name to the controller and to the parent's kind and name, so that it fits no copy.
    fn makers_seal(&self, kind: &KindName, child: &Key) -> String {
        let (parent_kind, parent) = (&self.kind.name, &self.parent.key);
        let (controller, group) = (&self.identity.path, parent_kind.group());
        json::short_hash(format!(
            "{controller} {group}/{}/{parent} {}/{}/{child}",
            parent_kind.kind,
            kind.group(),
            kind.kind
        ))
    }

    fn made_for(&self, kind: &KindName, child: &Key) -> String {
        format!("{}/{}/{}", self.parent.key.namespace, self.parent.key.name, self.makers_seal(kind, child))
    }

    /// Whether an object with no controller says that it was made for this parent, or for an earlier one of its name.
    pub fn made(&self, kind: &KindName, object: &Object) -> bool {
        object.marks.made_for.as_deref().is_some_and(|(_, seal)| {
            [Some(object.key.clone()), generated_prefix(object)]
                .iter()
                .flatten()
                .any(|key| *seal == self.makers_seal(kind, key))
        })
    }

    /// The same for an object that lacks the `made-for` mark. At best it says which controller made it, so it is
    /// enough only where the parent asks for the object by name. `is_living` tells whether a parent has a UID.
    pub fn may_have_made(&self, kind: &KindName, object: &Object, is_living: impl FnOnce(&str) -> bool) -> bool {
        let manager = self.identity.manager(Role::Children);
        match object.marks.owner() {
            _ if object.marks.has_made_for || object.controller.is_some() => false,
            Some((controller, _)) if controller != self.identity.path => false,
            Some(_) if object.marks.parent.is_some() => sealed_parent(kind, object) == Some(&self.parent.key),
            // Beyond its own namespace, one tenant's parent could ask for what was another's.
            _ if !self.can_reference(&object.key) => false,
            Some((_, uid)) => uid == &*self.parent.uid || !is_living(uid),
            None => object.managed.iter().any(|entry| *entry.manager == *manager),
        }
    }

    /// A merge patch that adds the `made-for` mark alone.
    pub fn made_for_patch(&self, kind: &KindName, child: &Object) -> Value {
        let mut metadata = child.pin();
        metadata["annotations"] = json!({MADE_FOR: self.made_for(kind, &child.key)});
        json!({"metadata": metadata})
    }

    /// Whether the garbage collector would honour an owner reference from there.
    pub fn can_reference(&self, child: &Key) -> bool {
        !self.kind.namespaced || child.namespace == self.parent.key.namespace
    }

    pub fn has_marked(&self, child: &Object) -> bool {
        child.marks.owner() == Some((&self.identity.path, &self.parent.uid))
    }

    pub fn is_labelled(&self, child: &Object) -> bool {
        child.label(PLUGIN_LABEL) == Some(&self.identity.plugin)
            && (!self.sharded || buckets::is_labelled(child, buckets::PARENT_LABEL, &self.parent.key))
    }

    pub fn wants_reference(&self, child: &Key, retain: bool) -> bool {
        !retain && self.can_reference(child)
    }

    pub fn reference(&self) -> Value {
        let KindName { api_version, kind } = &self.kind.name;
        json!({
            "apiVersion": api_version, "kind": kind, "name": self.parent.key.name, "uid": self.parent.uid,
            "controller": true, "blockOwnerDeletion": true,
        })
    }

    /// A child's label and annotations, with null for those that it must not have.
    pub fn marks(&self, kind: &KindName, child: &Key, wave: i32, retain: bool) -> Value {
        let Key { namespace, name } = &self.parent.key;
        let sealed =
            (!self.wants_reference(child, retain)).then(|| format!("{namespace}/{name}/{}", seal(kind, child)));
        json!({
            "labels": {
                PLUGIN_LABEL: self.identity.plugin,
                buckets::PARENT_LABEL: self.sharded.then(|| buckets::of(&self.parent.key).to_string()),
            },
            "annotations": {
                OWNER: format!("{}/{}", self.identity.path, self.parent.uid),
                PARENT: sealed,
                MADE_FOR: self.made_for(kind, child),
                WAVE: (wave != 0).then(|| wave.to_string()),
                RETAIN: retain.then_some("true"),
            },
        })
    }

    /// A merge patch that makes an object this parent's child.
    pub fn claim_patch(&self, kind: &KindName, child: &Object, wave: i32, retain: bool) -> Value {
        let mut metadata = self.marks(kind, &child.key, wave, retain);
        let mut references = self.other_references(child);
        references.extend(self.wants_reference(&child.key, retain).then(|| self.reference()));
        pinned_patch(child, references, &mut metadata)
    }

    /// Whether an operator may hand it over: it is nobody's, or an earlier operator made it for this very parent.
    pub fn may_be_given(&self, kind: &KindName, object: &Object) -> bool {
        let is_another_controllers = object.marks.owner().is_some_and(|(_, uid)| uid == &*self.parent.uid);
        sealed_parent(kind, object).is_none()
            && object.controller.as_ref().is_none_or(|owner| *owner.uid == *self.parent.uid && !is_another_controllers)
    }

    /// A claim of an object that was not made for this parent. A former parent's hash says nothing of what this one wants.
    pub fn adoption_patch(&self, kind: &KindName, object: &Object, wave: i32, retain: bool) -> Value {
        let mut patch = self.take_back_patch(kind, object, wave, retain);
        json::overlay(&mut patch["metadata"]["annotations"], json!({HASH: null, OPTIONS: null}));
        patch
    }

    /// One that was restored without its `managedFields` has them from the tool that did it.
    pub fn take_back_patch(&self, kind: &KindName, object: &Object, wave: i32, retain: bool) -> Value {
        let (mut patch, manager) =
            (self.claim_patch(kind, object, wave, retain), self.identity.manager(Role::Children));
        if !object.managed.iter().any(|entry| *entry.manager == *manager) {
            patch["metadata"]["annotations"][ADOPTED_FROM] = handover::predecessors(object, &manager);
        }
        patch
    }

    /// A merge patch that ends the ownership, and leaves the marks by which this parent could take the child back.
    pub fn let_go_patch(&self, kind: &KindName, child: &Object) -> Value {
        let annotations = json!({OWNER: null, PARENT: null, MADE_FOR: self.made_for(kind, &child.key)});
        let mut metadata = json!({"labels": {buckets::PARENT_LABEL: null}, "annotations": annotations});
        pinned_patch(child, self.other_references(child), &mut metadata)
    }

    /// A merge patch that leaves no trace of this parent.
    pub fn release_patch(&self, child: &Object) -> Value {
        let annotations: serde_json::Map<_, _> = ANNOTATIONS.iter().map(|key| (key.to_string(), Value::Null)).collect();
        let mut metadata =
            json!({"labels": {PLUGIN_LABEL: null, buckets::PARENT_LABEL: null}, "annotations": annotations});
        pinned_patch(child, self.other_references(child), &mut metadata)
    }

    fn other_references(&self, child: &Object) -> Vec<Value> {
        let child = child.value();
        json::items(&child["metadata"]["ownerReferences"])
            .iter()
            .filter(|r| r["uid"] != *self.parent.uid)
            .cloned()
            .collect()
    }
}

fn pinned_patch(child: &Object, references: Vec<Value>, metadata: &mut Value) -> Value {
    metadata["ownerReferences"] = if references.is_empty() { Value::Null } else { references.into() };
    json::overlay(metadata, child.pin());
    json!({"metadata": metadata})
}
