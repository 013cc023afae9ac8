//! An observed object, kept as JSON text plus the few fields that every pass needs.

use super::{fields::Entry, kind::KindName, ownership::Marks};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use std::{collections::BTreeMap, fmt, sync::Arc};

/// The namespace is empty at cluster scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{}", self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct OwnerReference {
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
    name: Arc<str>,
    namespace: Option<Arc<str>>,
    uid: Option<Box<str>>,
    resource_version: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<String>,
    labels: Option<BTreeMap<Box<str>, Box<str>>>,
    annotations: Option<BTreeMap<String, String>>,
    finalizers: Option<Box<[Box<str>]>>,
    owner_references: Option<Vec<OwnerReference>>,
    #[serde(borrow)]
    managed_fields: Option<Vec<super::fields::RawEntry<'a>>>,
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Object {
    /// `kind` is needed because the items of a list of built-in objects do not carry theirs.
    pub fn parse(text: &str, kind: &KindName) -> serde_json::Result<Self> {
        let mut top: Members = serde_json::from_str(text)?;
        let raw_metadata = top.remove("metadata").map_or("{}", RawValue::get);
        let metadata: Metadata = serde_json::from_str(raw_metadata)?;
        let mut visible: Members = serde_json::from_str(raw_metadata)?;
        visible.remove("managedFields");
        top.remove("apiVersion");
        top.remove("kind");

        #[derive(Serialize)]
        struct Visible<'a> {
            #[serde(flatten)]
            kind: &'a KindName,
            metadata: Members<'a>,
            #[serde(flatten)]
            rest: Members<'a>,
        }
        let mut json = Vec::with_capacity(text.len() + 64);
        serde_json::to_writer(&mut json, &Visible { kind, metadata: visible, rest: top })?;

        let controller = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let owner_uid = controller.as_ref().map(|owner| &*owner.uid);
        let managed = metadata.managed_fields.into_iter().flatten().map(|raw| Entry::share(raw, owner_uid)).collect();
        Ok(Self {
            key: Key { namespace: metadata.namespace.unwrap_or_default(), name: metadata.name },
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.and_then(|version| version.parse().ok()).unwrap_or(0),
            generation: metadata.generation,
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels.into_iter().flatten().collect(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            marks: Marks::read(&metadata.annotations.unwrap_or_default(), owner_uid),
            controller,
            managed,
            json: String::from_utf8_lossy(&json).into(),
            memo: Memo::default(),
        })
    }

    /// The object as a tree. One nested too deeply to parse reads as null, which matches nothing.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Whether the status shows that no controller has seen the current spec, or it is being deleted.
    pub fn is_unseen(&self) -> bool {
        let observed = super::selector::field(&self.json, "status.observedGeneration");
        self.terminating || observed.is_some_and(|observed| observed.parse().ok() != self.generation)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(key, _)| &**key == name).map(|(_, value)| &**value)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| &**finalizer == name)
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
