//! Judges one write. No rule that the stored object already breaks can keep it from being deleted.

use super::{
    defaults,
    hooks::{Hooks, invalid, shown},
};
use crate::{
    k8s::{json, kind::KindName},
    spec::{call::Cluster, contract::Problem, limits::MAX_MESSAGE_BYTES, webhooks::Export},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::{fmt, sync::Arc};

/// Of errors, and of warnings.
const MAX_FINDINGS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

#[derive(Clone)]
pub struct Write {
    pub kind: KindName,
    pub operation: Operation,
    /// For a delete, the stored object.
    pub object: Value,
    /// Null for a create.
    pub old_object: Value,
    /// A UserInfo.
    pub user: Value,
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldError {
    #[serde(default)]
    pub field: String,
    pub message: String,
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.field, if self.field.is_empty() { "" } else { ": " }, self.message)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Findings {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// `None` if the write is allowed.
    pub fn refusal(&self) -> Option<String> {
        (!self.errors.is_empty()).then(|| Vec::from_iter(self.errors.iter().map(ToString::to_string)).join("; "))
    }

    pub(super) fn unjudged(problem: &Problem) -> Self {
        Self { warnings: vec![format!("the stored object cannot be validated: {problem}")], ..Self::default() }.tidy()
    }

    /// They end up in headers and on terminals.
    fn tidy(mut self) -> Self {
        self.errors.truncate(MAX_FINDINGS);
        self.warnings.truncate(MAX_FINDINGS);
        let texts = self.errors.iter_mut().flat_map(|error| [&mut error.field, &mut error.message]);
        for text in texts.chain(&mut self.warnings) {
            *text = json::clip(text, MAX_MESSAGE_BYTES).replace(char::is_control, " ");
        }
        self
    }
}

impl Write {
    /// An update that leaves a stored object as it is.
    pub fn touching(kind: &KindName, object: &Value, user: &Value) -> Self {
        let (object, old_object) = (object.clone(), object.clone());
        Self { kind: kind.clone(), operation: Operation::Update, object, old_object, user: user.clone(), dry_run: true }
    }

    /// Whether it deletes, lets a deletion go on, or changes nothing but metadata.
    pub(super) fn leaves_content(&self) -> bool {
        let (new, old) = (&self.object, &self.old_object);
        let is_same = |(key, _): (&String, &Value)| key == "metadata" || new[key] == old[key];
        let finalizers = |object: &Value| json::items(&object["metadata"]["finalizers"]).len();
        self.operation != Operation::Create
            && (json::members(new).chain(json::members(old)).all(is_same)
                || (old["metadata"]["deletionTimestamp"].is_string() && finalizers(new) < finalizers(old)))
    }

    fn request(&self) -> Value {
        let user = |key: &str, absent: Value| Some(self.user[key].clone()).filter(|v| !v.is_null()).unwrap_or(absent);
        json!({
            "apiVersion": self.kind.api_version, "kind": self.kind.kind, "operation": self.operation,
            "object": shown(&self.object), "oldObject": shown(&self.old_object), "dryRun": self.dry_run,
            "user": {
                "username": user("username", json!("")), "uid": user("uid", json!("")),
                "groups": user("groups", json!([])), "extra": user("extra", json!({})),
            },
        })
    }
}

impl Hooks<'_> {
    pub(super) async fn validate(&self, write: &Write, cluster: Arc<dyn Cluster>) -> Result<Findings, Problem> {
        let found = self.judge(write, cluster.clone()).await;
        if !write.leaves_content() || found.as_ref().is_ok_and(|found| found.errors.is_empty()) {
            return found;
        }
        let stored = Write::touching(&write.kind, &write.old_object, &write.user);
        match (found, self.judge(&stored, cluster).await) {
            (Ok(mut found), Ok(before)) => {
                let old: Vec<_> = found.errors.extract_if(.., |error| before.errors.contains(error)).collect();
                found.warnings.extend(old.iter().map(|error| format!("the stored object is not valid: {error}")));
                Ok(found)
            }
            (Err(_), Err(problem)) => Ok(Findings::unjudged(&problem)),
            (found, _) => found,
        }
    }

    /// With no allowance for what the stored object breaks.
    pub async fn judge(&self, write: &Write, cluster: Arc<dyn Cluster>) -> Result<Findings, Problem> {
        self.call(Export::Validate, write.request(), Some(cluster)).await.map(Findings::tidy)
    }

    /// The object with its defaults.
    pub async fn complete(&self, write: &Write, cluster: Arc<dyn Cluster>) -> Result<Value, Problem> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Answer {
            object: Map<String, Value>,
            unchanged: Option<Map<String, Value>>,
        }
        let Answer { object, unchanged } = self.call(Export::Default, write.request(), Some(cluster)).await?;
        if !object.get("metadata").is_none_or(Value::is_object) {
            return Err(invalid(Export::Default, "has metadata that is not an object"));
        }
        let before = unchanged.map_or_else(|| shown(&write.object), Value::Object);
        Ok(defaults::carry(&write.object, &before, &object.into()))
    }
}

/// A JSON patch from an object to the same with its defaults.
pub fn patch(object: &Value, defaulted: &Value) -> Vec<Value> {
    let keys = json::members(object).chain(json::members(defaulted).filter(|(key, _)| object.get(key).is_none()));
    let pointers = keys.filter(|(key, _)| *key != "metadata").map(|(key, _)| format!("/{}", json::escape(key)));
    let pointers = pointers.chain(super::hooks::WRITABLE_METADATA.map(|key| format!("/metadata/{key}")));
    let operation = |path: String| match (object.pointer(&path), defaulted.pointer(&path)) {
        (old, new) if old == new => None,
        (_, Some(value)) => Some(json!({"op": "add", "path": path, "value": value})),
        (_, None) => Some(json!({"op": "remove", "path": path})),
    };
    pointers.filter_map(operation).collect()
}
