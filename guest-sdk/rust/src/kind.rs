//! Kinds as the manifest declares them.

use crate::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use std::borrow::Cow;
use std::ops::Not;

/// A kind that a controller manages, reads or writes.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Kind {
    pub(crate) api_version: Cow<'static, str>,
    pub(crate) kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "Not::not")]
    any_namespace: bool,
    #[serde(skip_serializing_if = "Not::not")]
    optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<&'static [&'static str]>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) omit_empty: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    adopt: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inherit: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) verbs: Option<Vec<&'static str>>,
}

impl Kind {
    /// The kind of a Rust type.
    pub fn of<T: Resource>() -> Self {
        Self::new(T::API_VERSION, T::KIND)
    }

    /// A kind by name.
    pub fn new(api_version: impl Into<Cow<'static, str>>, kind: impl Into<Cow<'static, str>>) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            any_namespace: false,
            optional: false,
            fields: None,
            omit_empty: false,
            adopt: None,
            inherit: None,
            subresource: None,
            verbs: None,
        }
    }

    /// Reaches past the parent's namespace. Needs a grant.
    pub fn any_namespace(self) -> Self {
        Self { any_namespace: true, ..self }
    }

    /// For children and reads: while the cluster lacks the kind, it reads as empty and its children are skipped.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// For children and reads: the plugin is given only these JSON pointers, and the object's identity and labels.
    pub fn fields(self, pointers: &'static [&'static str]) -> Self {
        Self { fields: Some(pointers), ..self }
    }

    /// For children: one that has none of the [`fields`](Self::fields) is not shown, so creating it costs no second call.
    pub fn omit_empty(self) -> Self {
        Self { omit_empty: true, ..self }
    }

    /// For children: adopts by the label selector at this JSON pointer in the parent. Needs a grant.
    pub fn adopt(self, selector_pointer: &'static str) -> Self {
        Self { adopt: Some(selector_pointer), ..self }
    }

    /// For children: takes over the matching objects that an earlier operator made for the parent. Needs a grant.
    pub fn inherit(self, labels: &LabelSelector, annotations: &LabelSelector) -> Self {
        Self { inherit: Some(serde_json::json!({"labelSelector": labels, "annotationSelector": annotations})), ..self }
    }

    /// For reads: only by name, so that a grant of `get` is enough.
    pub fn get_only(self) -> Self {
        Self { verbs: Some(vec!["get"]), ..self }
    }

    /// For writes: a subresource, such as `status`, `scale` or `binding`.
    pub fn subresource(self, name: &'static str) -> Self {
        Self { subresource: Some(name), ..self }
    }
}
