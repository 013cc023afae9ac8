//! Values that the server stores differently from how they were sent, through defaulting or admission.
//!
//! Sending such a value again changes nothing for as long as the rewrite lasts, and repairs it once it has ended.
//! Only a dry run can tell which.

use crate::k8s::{
    drift::{Comparison, Difference},
    field_ownership::FieldOwnership,
    json,
    object::Object,
};
use foldhash::HashMap;
use serde_json::Value;

/// Why a write may be pointless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grounds {
    /// Neither the plugin nor another writer has changed these fields, so only the server can have.
    Untouched,
    /// The plugin or another writer may have.
    Open,
    /// A Secret, whose hash leaves its values out. Most likely the plugin has.
    Secret,
    /// A patch has no hash. Most likely the plugin has.
    Patch,
}

#[derive(Clone, Debug)]
pub struct Suspicion {
    pub grounds: Grounds,
    /// The fields in question, with the values that the plugin asks for.
    pub wanted: Value,
    pub comparison: Comparison,
    /// For a patch that repairs a child: the child as it would be created.
    pub whole: Option<Value>,
}

/// What the server made of a dry run. `None` is a refusal.
pub type DryRun<'a> = Option<&'a Object>;

/// The part of `live` that `wanted` speaks of.
fn project(live: &Value, wanted: &Value) -> Value {
    match (live, wanted) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().map(|(key, member)| (key, project(&live[key], member))).collect()
        }
        _ => live.clone(),
    }
}

impl Suspicion {
    /// `None` if the object has exactly the wanted values.
    fn digest(&self, object: &Object) -> Option<String> {
        let found = project(&object.value(), &self.wanted);
        (found != self.wanted).then(|| json::hash(Value::Array(vec![self.wanted.clone(), found])))
    }

    fn differences(&self, object: &Object, manager: &str) -> HashMap<String, Value> {
        let ownership = FieldOwnership::new(object, manager, None);
        let differences = self.comparison.differences(&self.wanted, &object.value(), &ownership.owners());
        differences.into_iter().map(|Difference { path, found, .. }| (path, found)).collect()
    }

    /// Whether sending the write left the fields as they were.
    pub fn is_no_op(&self, live: &Object, updated: &Object) -> bool {
        self.digest(live) == self.digest(updated)
    }

    /// For an update that would change something or is refused: whether a fresh create is no nearer to what was asked.
    /// Admission often acts on creates alone.
    pub fn is_as_created(&self, manager: &str, live: &Object, updated: DryRun, created: DryRun) -> bool {
        let now = self.differences(live, manager);
        let [updated, created] = [updated, created].map(|object| Some(self.differences(object?, manager)));
        let mends_nothing = |after: &HashMap<String, Value>| now.keys().all(|path| after.contains_key(path));
        match (&updated, &created) {
            (_, Some(created)) if now.iter().all(|(path, found)| created.get(path) == Some(found)) => true,
            _ if self.grounds != Grounds::Untouched => false,
            // Values that come out differently every time cannot be put right.
            (Some(updated), Some(created)) => updated != created && mends_nothing(updated) && mends_nothing(created),
            (None, Some(created)) => mends_nothing(created),
            (Some(_), None) => false,
            (None, None) => true,
        }
    }
}

/// The rewrites that are known to last.
#[derive(Clone, Default)]
pub struct Rewrites {
    known: HashMap<(Box<str>, Grounds), String>,
    /// For a plan that may make no requests.
    assumed: bool,
}

impl Rewrites {
    pub fn assumed() -> Self {
        Self { assumed: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn explain(&self, suspicion: &Suspicion, live: &Object) -> bool {
        let known = self.known.get(&(live.uid.clone(), suspicion.grounds));
        (self.assumed && suspicion.grounds == Grounds::Untouched)
            || known.is_some_and(|known| Some(known) == suspicion.digest(live).as_ref())
    }

    /// The server has just shown that this object is what it makes of the wanted values.
    pub fn note(&mut self, suspicion: &Suspicion, stored: &Object) {
        let key = (stored.uid.clone(), suspicion.grounds);
        match suspicion.digest(stored) {
            Some(digest) => self.known.insert(key, digest),
            None => self.known.remove(&key),
        };
    }
}
