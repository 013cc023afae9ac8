//! Lookups of objects that are not children.

use crate::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use std::marker::PhantomData;

/// What [`Context::read`](crate::Context::read) looks for, and the type `T` that it parses each object as.
#[must_use]
pub struct Query<T> {
    pub(crate) lookup: Lookup,
    parsed_as: PhantomData<fn() -> T>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lookup {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<bool>,
}

impl<T: Resource> Query<T> {
    /// Every object of `T`'s kind in the parent's namespace, and in the granted ones for an `any_namespace` kind.
    pub fn all() -> Self {
        Self::of_kind(T::API_VERSION, T::KIND)
    }
}

impl<T> Query<T> {
    /// Like [`all`](Self::all) for a kind by name, with `T` a `serde_json::Value` or a struct of your own.
    pub fn of_kind(api_version: &str, kind: &str) -> Self {
        let lookup = Lookup { api_version: api_version.into(), kind: kind.into(), ..Lookup::default() };
        Self { lookup, parsed_as: PhantomData }
    }

    /// Only in this namespace. The empty string, which is a cluster-scoped object's namespace, narrows nothing.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.lookup.namespace = (!namespace.is_empty()).then(|| namespace.into());
        self
    }

    /// Only with this name.
    pub fn name(mut self, name: &str) -> Self {
        self.lookup.name = Some(name.into());
        self
    }

    /// Only with labels that match.
    pub fn labels(mut self, selector: LabelSelector) -> Self {
        self.lookup.label_selector = Some(selector);
        self
    }

    /// Only with fields that match, such as `spec.nodeName=,status.phase!=Failed`.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.lookup.field_selector = Some(selector.into());
        self
    }

    /// A change of the answer does not run the parent again.
    pub fn unwatched(mut self) -> Self {
        self.lookup.watch = Some(false);
        self
    }
}
