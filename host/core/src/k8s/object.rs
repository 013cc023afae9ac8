//! An observed object, kept as JSON text plus the few fields that every pass needs.

use super::{
    interner::{Interner, word},
    json::raw::{self, Members, Text},
    key::Key,
    kind::KindName,
    managed_fields::{Entry, RawEntry},
    marks::Marks,
    stored_text::StoredText,
};
use parking_lot::Mutex;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, value::RawValue};
use std::{
    borrow::Cow,
    cmp::Reverse,
    ops::Range,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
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
    pub labels: Box<[(Arc<str>, Box<str>)]>,
    pub finalizers: Box<[Box<str>]>,
    pub controller: Option<Arc<OwnerReference>>,
    pub marks: Marks,
    pub managed: Box<[Arc<Entry>]>,
    /// The whole object but `managedFields`: what a guest is given.
    pub text: StoredText,
    /// Where these lie in the text, or nowhere. They are most of it, and no read need scan past them.
    pub(crate) spec: Range<u32>,
    pub(crate) status: Range<u32>,
    pub memo: Memo,
    /// It was found to be, field by field, the child that its hash names.
    pub matches_hash: AtomicBool,
}

/// Text that was cut out of an object before, by what was asked. Without it, a parent that reads a long list would
/// parse every object of the kind again in every pass.
#[derive(Debug, Default)]
pub struct Memo(OnceLock<Box<Mutex<Vec<QuestionAndAnswer>>>>);

type QuestionAndAnswer = [Arc<str>; 2];

impl Memo {
    /// Guests choose the questions, so only the latest few are kept.
    const CAPACITY: usize = 8;

    pub fn get(&self, question: &str) -> Option<Arc<str>> {
        self.0.get()?.lock().iter().find(|[asked, _]| &**asked == question).map(|[_, answer]| answer.clone())
    }

    pub fn put(&self, question: &Arc<str>, answer: &Arc<str>) {
        let mut entries = self.0.get_or_init(Box::default).lock();
        if entries.len() == Self::CAPACITY {
            entries.remove(0);
        }
        entries.push([question.clone(), answer.clone()]);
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

/// What one pass over an object's text finds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
}

impl Object {
    /// `kind` is needed because the items of a list of built-in objects lack theirs.
    pub fn parse(text: &str, kind: &KindName) -> serde_json::Result<Self> {
        static OWNERS: Interner<OwnerReference> = Interner::new();
        // A struct can also be read from a list.
        let members = text.trim().strip_prefix('{').ok_or_else(|| serde::de::Error::custom("not a JSON object"))?;
        let Envelope { api_version, kind: own_kind, metadata, spec, status } = serde_json::from_str(text)?;
        let managed = metadata.managed_fields.map(RawValue::get);
        let parts = managed.and_then(|managed| raw::around(members, "managedFields", managed));
        let mut json = String::with_capacity(text.len());
        json.push('{');
        for (name, found, value) in [("apiVersion", api_version, &kind.api_version), ("kind", own_kind, &kind.kind)] {
            if found.is_none() {
                json.extend(["\"", name, "\":", &serde_json::to_string(value)?, ","]);
            }
        }
        let (parts, start) = (parts.unwrap_or([members, ""]), json.len());
        json.extend(parts);
        let place = |value: Option<&RawValue>| value.and_then(|value| raw::place(start, parts, value.get()));

        let controller = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let owner_uid = controller.as_ref().map(|owner| &*owner.uid);
        let entries: Vec<RawEntry> = managed.map_or(Ok(vec![]), serde_json::from_str)?;
        let managed: Box<[_]> = entries.into_iter().map(|entry| Entry::share(entry, owner_uid)).collect();
        // A sample can outlive its object, which a Secret's values must not.
        let dictionary = Entry::dictionary(&managed).filter(|_| !kind.is_secret());
        let annotations = metadata.annotations.unwrap_or_default();
        Ok(Self {
            key: Key { namespace: word(&metadata.namespace.unwrap_or_default().0), name: (*metadata.name.0).into() },
            uid: metadata.uid.unwrap_or_default().0.into(),
            version: metadata.resource_version.and_then(|version| version.0.parse().ok()).unwrap_or(0),
            generation: metadata.generation,
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata
                .labels
                .unwrap_or_default()
                .0
                .into_iter()
                .map(|(name, value)| (word(&name.0), value.0.into()))
                .collect(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            marks: Marks::read(&annotations, owner_uid),
            text: dictionary.map_or_else(|| StoredText::Plain((*json).into()), |dictionary| dictionary.store(&json)),
            spec: place(spec).unwrap_or_default(),
            status: place(status).unwrap_or_default(),
            managed,
            controller: controller.map(|owner| OWNERS.share(owner)),
            memo: Memo::default(),
            matches_hash: AtomicBool::new(false),
        })
    }

    pub fn json(&self) -> Cow<'_, str> {
        self.text.get()
    }

    /// The object as a tree. One nested too deeply to parse reads as null, which matches nothing.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json()).unwrap_or_default()
    }

    /// The same text, with `null` for the spec and the status unless they are wanted.
    pub fn json_with(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut text = self.json().into_owned();
        let mut parts = [("spec", &self.spec), ("status", &self.status)];
        parts.sort_by_key(|(_, place)| Reverse(place.start));
        for (_, place) in parts.iter().filter(|(name, place)| !place.is_empty() && !is_wanted(name)) {
            text.replace_range(place.start as usize..place.end as usize, "null");
        }
        text
    }

    /// Shows `read` the text at a dotted path.
    pub fn read_at<T>(&self, path: &str, read: impl FnOnce(&str) -> T) -> Option<T> {
        let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        let place = match first {
            "spec" => &self.spec,
            "status" => &self.status,
            _ => return raw::at(&self.json_with(|_| false), path).map(read),
        };
        let text = (!place.is_empty()).then(|| self.json())?;
        let part = &text[place.start as usize..place.end as usize];
        rest.map_or(Some(part), |rest| raw::at(part, rest)).map(read)
    }

    /// What is at a dotted path, or the default if nothing of this type is.
    pub fn get<T: DeserializeOwned + Default>(&self, path: &str) -> T {
        self.read_at(path, |text| serde_json::from_str(text).ok()).flatten().unwrap_or_default()
    }

    /// The tree at a dotted path, or null.
    pub fn tree_at(&self, path: &str) -> Value {
        self.get(path)
    }

    /// Whether the status shows that no controller has seen the current spec, or it is being deleted.
    pub fn is_unseen(&self) -> bool {
        let is_other = |observed: &str| observed.parse().ok() != self.generation;
        self.terminating || self.read_at("status.observedGeneration", is_other).unwrap_or_default()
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
