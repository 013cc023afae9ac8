//! What a reconcile function can see besides its parent.

use crate::additions::StandIn;
use crate::query::Lookup;
use crate::{Empty, Error, Query, Resource, Result, Verb};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Why the plugin is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The parent is in use.
    Active,
    /// The parent is being deleted.
    Deleting,
    /// The parent no longer matches the controller's selectors.
    Detached,
    /// The plugin is being uninstalled; the parent stays.
    Uninstalling,
}

/// A write of this parent's previous pass that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RejectedWrite {
    /// The target's API version.
    pub api_version: String,
    /// The target's kind.
    pub kind: String,
    /// The target's name, or the prefix for `generateName`.
    pub name: String,
    /// What was tried.
    pub verb: Verb,
    /// The API server's reason, such as `Invalid`, `Forbidden` or `AlreadyExists`.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
}

/// The host, or a test's stand-in for it. Documents are JSON text.
pub(crate) trait Host {
    fn children(&self, api_version: &str, kind: &str) -> Result<Vec<String>>;
    fn read(&self, lookup: &Lookup) -> Result<Vec<String>>;
    fn rejected_writes(&self) -> Vec<String>;
    fn fill_random(&self, bytes: &mut [u8]);

    fn stand_in(&self) -> Option<&dyn StandIn> {
        None
    }
}

/// The cluster, the operator's config `C`, the time and randomness, for one call.
pub struct Context<C = Empty> {
    pub(crate) host: Box<dyn Host>,
    /// As JSON, or empty in a test that has none.
    pub(crate) parent: String,
    pub(crate) config: C,
    pub(crate) phase: Phase,
    pub(crate) now: Timestamp,
}

impl<C> Context<C> {
    /// The operator's `spec.config` for this plugin.
    pub fn config(&self) -> &C {
        &self.config
    }

    /// Why the plugin is called.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The time, which stands still for the whole call.
    pub fn now(&self) -> Timestamp {
        // The host sees this, and so knows that the answer may depend on the time.
        std::hint::black_box(std::time::SystemTime::now());
        self.now
    }

    /// Bytes fit for a key. They differ on every pass, so put them in a create-only child, or use
    /// [`password`](Self::password).
    pub fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.host.fill_random(&mut bytes);
        bytes
    }

    /// This parent's children of one kind, terminating ones included, by namespace and name.
    pub fn children<T: Resource>(&self) -> Result<Vec<T>> {
        self.children_of_kind(T::API_VERSION, T::KIND)
    }

    /// Like [`children`](Self::children) for a kind by name.
    pub fn children_of_kind<T: DeserializeOwned>(&self, api_version: &str, kind: &str) -> Result<Vec<T>> {
        parse_all(kind, self.host.children(api_version, kind)?)
    }

    /// This parent's child of that kind and name.
    pub fn child<T: Resource>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.children::<T>()?.into_iter().find(|child| child.name() == name))
    }

    /// One object; `namespace` is empty at cluster scope. The parent runs again when it appears, changes or goes.
    pub fn get<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>> {
        let found = self.read(Query::<T>::all().namespace(namespace).name(name))?;
        Ok(found.into_iter().find(|object| object.namespace() == namespace))
    }

    /// The objects that match, by namespace and name. The parent runs again when the answer would change.
    pub fn read<T: DeserializeOwned>(&self, query: Query<T>) -> Result<Vec<T>> {
        parse_all(&query.lookup.kind, self.host.read(&query.lookup)?)
    }

    /// The failed writes of this parent's previous pass. The parent runs again when the list changes.
    pub fn rejected_writes(&self) -> Result<Vec<RejectedWrite>> {
        parse_all("rejected write", self.host.rejected_writes())
    }
}

pub(crate) fn parse_all<T: DeserializeOwned>(what: &str, documents: Vec<String>) -> Result<Vec<T>> {
    // serde's message quotes the value, which may be a Secret's.
    let unreadable = |error: serde_json::Error| {
        let message = format!("a {what} does not fit {} at byte {}", std::any::type_name::<T>(), error.column());
        Error::retry("UnreadableObject", message)
    };
    documents.into_iter().map(|document| serde_json::from_str(&document).map_err(unreadable)).collect()
}
