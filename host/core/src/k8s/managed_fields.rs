//! `managedFields`: who last set what.

use super::{interner::Interner, json::raw::Text, stored_text::Dictionary};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::{
    hash::{Hash, Hasher},
    sync::{Arc, OnceLock},
};

/// Stands in for the controller's UID, which is all that differs between most siblings' entries.
pub(super) const OWNER_UID: &str = "$owner-uid";
/// Fewer objects than this are not worth a sample.
const FAMILY: usize = 8;
/// A tree is about twenty times the size of its text.
const WIDELY_SHARED: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawEntry<'a> {
    manager: Option<Box<str>>,
    operation: Option<Text<'a>>,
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
    pub api_version: Box<str>,
    fields: Box<str>,
    /// Kept only for an entry that many objects share.
    tree: OnceLock<Arc<Value>>,
    /// Objects that have the same fields are nearly alike.
    dictionary: Dictionary,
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

impl Entry {
    /// Entries are half of an object's size and mostly identical, so equal ones are stored once.
    pub fn share(raw: RawEntry, owner_uid: Option<&str>) -> Arc<Self> {
        static ENTRIES: Interner<Entry> = Interner::new();
        let fields = raw.fields_v1.map_or("{}", RawValue::get);
        ENTRIES.share(Self {
            manager: raw.manager.unwrap_or_default(),
            applied: raw.operation.is_some_and(|operation| operation.0 == "Apply"),
            subresource: raw.subresource,
            api_version: raw.api_version.unwrap_or_default(),
            fields: owner_uid
                .map_or_else(|| fields.into(), |uid| fields.replace(&uid_key(uid), &uid_key(OWNER_UID)).into()),
            tree: OnceLock::new(),
            dictionary: Dictionary::default(),
        })
    }

    /// The dictionary for an object with these entries: that of the one that says most about it.
    pub fn dictionary(entries: &[Arc<Self>]) -> Option<&Dictionary> {
        let shared = entries.iter().rev().filter(|entry| Arc::strong_count(entry) > FAMILY);
        shared.min_by_key(|entry| Arc::strong_count(entry)).map(|entry| &entry.dictionary)
    }

    fn identity(&self) -> impl Eq + Hash {
        (&self.manager, self.applied, &self.subresource, &self.api_version, &self.fields)
    }

    pub fn tree(self: &Arc<Self>) -> Arc<Value> {
        let parse = || Arc::new(serde_json::from_str(&self.fields).unwrap_or_default());
        if Arc::strong_count(self) > WIDELY_SHARED { self.tree.get_or_init(parse).clone() } else { parse() }
    }

    /// One in a hand-written object may name no version.
    pub fn is_in_other_version(&self, current: &str) -> bool {
        !self.api_version.is_empty() && &*self.api_version != current
    }

    pub fn is_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }
}

pub(super) fn uid_key(uid: &str) -> String {
    format!(r#"k:{{\"uid\":\"{uid}\"}}"#)
}
