//! An observed object, kept as JSON text plus the few fields that every pass needs.

use super::{
    json::raw::{self, Members, Text},
    key::Key,
    kind::KindName,
    managed_fields::{Entry, RawEntry},
    marks::Marks,
};
use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use std::sync::Arc;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerReference {
    #[serde(default)]
    pub api_version: Box<str>,
    pub kind: Box<str>,
    pub name: Arc<str>,
    pub uid: Arc<str>,
    controller: Option<bool>,
}

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    /// The resourceVersion, or 0 where it is not a number.
    pub version: u64,
    pub generation: Option<i64>,
    pub terminating: bool,
    pub labels: Box<[(Box<str>, Box<str>)]>,
    pub finalizers: Box<[Box<str>]>,
    pub controller: Option<OwnerReference>,
    pub marks: Marks,
    pub managed: Box<[Arc<Entry>]>,
    /// The whole object but `managedFields`: what a guest is given.
    pub json: Arc<str>,
    pub memo: Memo,
}

/// Text that was cut out of an object before, by what was asked. Without it, a parent that reads a long list would
/// parse every object of the kind again in every pass.
#[derive(Debug, Default)]
pub struct Memo(Mutex<Vec<(Arc<str>, Arc<str>)>>);

impl Memo {
    /// Guests choose the questions, so only the latest few are kept.
    const CAPACITY: usize = 8;

    pub fn get(&self, question: &str) -> Option<Arc<str>> {
        self.0.lock().iter().find(|(asked, _)| &**asked == question).map(|(_, answer)| answer.clone())
    }

    pub fn put(&self, question: &Arc<str>, answer: &Arc<str>) {
        let mut entries = self.0.lock();
        if entries.len() == Self::CAPACITY {
            entries.remove(0);
        }
        entries.push((question.clone(), answer.clone()));
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    namespace: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    resource_version: Option<Text<'a>>,
    generation: Option<i64>,
    deletion_timestamp: Option<Text<'a>>,
    labels: Option<Members<'a, Text<'a>>>,
    annotations: Option<Members<'a, Text<'a>>>,
    finalizers: Option<Box<[Box<str>]>>,
    owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

/// An object's text after one pass over it. That is enough to tell whether it is known already.
pub struct Scanned<'a> {
    text: &'a str,
    envelope: Envelope<'a>,
}

impl<'a> Scanned<'a> {
    pub fn new(text: &'a str) -> serde_json::Result<Self> {
        let text = text.trim();
        // A struct can also be read from a list.
        if !text.starts_with('{') {
            return Err(serde::de::Error::custom("not a JSON object"));
        }
        Ok(Self { text, envelope: serde_json::from_str(text)? })
    }

    pub fn key(&self) -> Key {
        let Metadata { namespace, name, .. } = &self.envelope.metadata;
        Key::new(namespace.as_ref().map_or("", |namespace| &namespace.0), &name.0)
    }

    pub fn version(&self) -> u64 {
        self.envelope.metadata.resource_version.as_ref().and_then(|version| version.0.parse().ok()).unwrap_or(0)
    }

    /// `kind` is needed because the items of a list of built-in objects do not carry theirs.
    pub fn into_object(self, kind: &KindName) -> serde_json::Result<Object> {
        let (key, version) = (self.key(), self.version());
        let Envelope { api_version, kind: own_kind, metadata } = self.envelope;
        let managed = metadata.managed_fields.map(RawValue::get);
        let members = &self.text[1..];
        let parts = managed.and_then(|managed| raw::around(members, "managedFields", managed));
        let mut json = String::with_capacity(self.text.len());
        json.push('{');
        for (name, found, value) in [("apiVersion", api_version, &kind.api_version), ("kind", own_kind, &kind.kind)] {
            if found.is_none() {
                json.extend(["\"", name, "\":", &serde_json::to_string(value)?, ","]);
            }
        }
        json.extend(parts.unwrap_or([members, ""]));

        let controller = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let owner_uid = controller.as_ref().map(|owner| &*owner.uid);
        let entries: Vec<RawEntry> = managed.map_or(Ok(vec![]), serde_json::from_str)?;
        let annotations = metadata.annotations.unwrap_or_default();
        Ok(Object {
            key,
            uid: metadata.uid.unwrap_or_default().0.into(),
            version,
            generation: metadata.generation,
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata
                .labels
                .unwrap_or_default()
                .0
                .into_iter()
                .map(|(name, value)| (name.0.into(), value.0.into()))
                .collect(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            marks: Marks::read(&annotations, owner_uid),
            managed: entries.into_iter().map(|entry| Entry::share(entry, owner_uid)).collect(),
            controller,
            json: json.into(),
            memo: Memo::default(),
        })
    }
}

impl Object {
    pub fn parse(text: &str, kind: &KindName) -> serde_json::Result<Self> {
        Scanned::new(text)?.into_object(kind)
    }

    /// The object as a tree. One nested too deeply to parse reads as null, which matches nothing.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Whether the status shows that no controller has seen the current spec, or it is being deleted.
    pub fn is_unseen(&self) -> bool {
        let observed = raw::at(&self.json, "status.observedGeneration");
        self.terminating || observed.is_some_and(|observed| observed.parse().ok() != self.generation)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(key, _)| &**key == name).map(|(_, value)| &**value)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| &**finalizer == name)
    }

    /// A JSON patch that fails unless the object is still exactly this one.
    pub fn pinned_operations(&self, operations: impl IntoIterator<Item = Value>) -> Value {
        let version = self.version.to_string();
        let pin = serde_json::json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
        std::iter::once(pin).chain(operations).collect()
    }

    /// The metadata that makes a write fail unless the object is still exactly this one.
    pub fn pin(&self) -> Value {
        let mut pin = serde_json::json!({"uid": self.uid});
        if self.version != 0 {
            pin["resourceVersion"] = self.version.to_string().into();
        }
        pin
    }
}
