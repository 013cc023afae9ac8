//! What the plugin did between two steps of a case, without the host's bookkeeping.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use windlass_core::{
    k8s::{json, key::Key, kind::KindName, object::Object},
    pass::{
        desired::normalise,
        status::HOST_CONDITIONS,
        write::{Action, Write},
    },
    simulation::{
        cluster::{Cluster, Id, Record},
        stepper::Written,
    },
};

/// One document of an expected result.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// What the plugin's webhooks changed, warned of and refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub admission: Vec<String>,
    pub parents: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Value>,
}

/// How often a pass repeats something is not part of a result.
pub fn add_once(lines: &mut Vec<String>, line: String) {
    if !lines.contains(&line) {
        lines.push(line);
    }
}

/// As in "create ConfigMap default/a".
pub fn name_write(write: &Write, key: &Key) -> String {
    let kind = &write.kind.name.kind;
    match (write.action, &write.subresource) {
        (Action::Write | Action::Status, subresource) => {
            let verb = format!("{:?}", write.verb()).to_lowercase();
            let part = subresource.as_ref().map(|subresource| format!("{subresource} of ")).unwrap_or_default();
            format!("{verb} {part}{kind} {key}")
        }
        (Action::Generate, _) => format!("create {kind} {key}"),
        (Action::Repair, _) => format!("update {kind} {key}"),
        (action, _) => format!("{action} {kind} {key}"),
    }
}

fn status_of(object: &Object, managed: bool) -> Value {
    let mut status = json::take(&mut object.value(), "status").unwrap_or_else(json::empty_object);
    if managed {
        json::take(&mut status, "observedGeneration");
        let mut conditions = json::items(&json::take(&mut status, "conditions").unwrap_or_default()).to_vec();
        conditions.retain(|condition| !HOST_CONDITIONS.contains(&json::text(&condition["type"])));
        conditions.iter_mut().for_each(|condition| drop(json::take(condition, "observedGeneration")));
        if !conditions.is_empty() {
            json::put(&mut status, "/conditions", conditions.into());
        }
    }
    status
}

/// The objects that the plugin changed, and in which parts.
#[derive(Default)]
pub struct Touched {
    content: BTreeSet<Id>,
    /// With whether the host manages that status.
    status: BTreeMap<Id, bool>,
}

impl Touched {
    /// Returns the line for a write that a person would notice, other than the parent's status.
    pub fn note(&mut self, Written { write, record }: &Written, managed: bool) -> Option<String> {
        let Record { id, before, after, .. } = record;
        let differs = |part: &dyn Fn(&Object) -> Value| before.as_deref().map(part) != after.as_deref().map(part);
        let managed = managed && write.action == Action::Status;
        if write.subresource.as_deref() == Some("status") && differs(&|object| status_of(object, managed)) {
            self.status.insert(id.clone(), managed);
        }
        let edited = differs(&|object| content_of(&id.0, object));
        if edited {
            self.content.insert(id.clone());
        }
        match write.action {
            Action::Status | Action::Finalizer | Action::Mark => None,
            Action::Update | Action::Repair if !edited => None,
            _ => Some(name_write(write, &id.1)),
        }
    }

    pub fn objects(&self, cluster: &Cluster) -> Vec<Value> {
        let show = |id: &Id| {
            let ((kind, key), object) = (id, cluster.get(id)?);
            let whole = self.content.contains(id).then(|| content_of(kind, object));
            let mut shown = whole.unwrap_or_else(|| identified(kind, key, false, json::empty_object()));
            if let Some(managed) = self.status.get(id) {
                json::put(&mut shown, "/status", status_of(object, *managed));
            }
            Some(shown)
        };
        self.content.iter().chain(self.status.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(show).collect()
    }
}

/// An object without its status, the server's metadata and the host's marks.
pub fn content_of(kind: &KindName, object: &Object) -> Value {
    let mut content = object.value();
    normalise(kind, &mut content, object.marks.keeps_nulls);
    identified(kind, &object.key, false, content)
}

pub fn identified(kind: &KindName, key: &Key, generated: bool, mut content: Value) -> Value {
    let namespace = Some(&key.namespace).filter(|namespace| !namespace.is_empty());
    let mut metadata = json!({if generated { "generateName" } else { "name" }: key.name, "namespace": namespace});
    json::drop_nulls(&mut metadata);
    json::overlay(&mut content, json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}));
    content
}

pub fn diff([old_name, new_name]: [&str; 2], old: &str, new: &str) -> String {
    similar::TextDiff::from_lines(old, new).unified_diff().context_radius(5).header(old_name, new_name).to_string()
}
