//! A guest's `read`, parsed and checked against its manifest and grants.

use super::{
    controller::ResolvedController,
    grants::{NamespaceScope, not_granted},
};
use crate::{
    k8s::{
        json,
        key::{Key, is_dns_label, is_object_name},
        kind::{Kind, KindName},
        object::Object,
        projection::Projection,
        selector::{FieldSelector, LabelSelector},
    },
    spec::{contract::Problem, manifest::ReadVerb},
};
use serde::Deserialize;
use std::sync::Arc;

const MAX_QUERY_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Query {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: Option<Arc<str>>,
    label_selector: Option<LabelSelector>,
    field_selector: Option<String>,
    watch: Option<bool>,
}

/// A set of objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub kind: Arc<Kind>,
    pub scope: NamespaceScope,
    pub name: Option<Arc<str>>,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    /// Only objects that nothing controls.
    pub orphans: bool,
    pub projection: Projection,
}

pub struct Read {
    pub kind: KindName,
    /// `None` when the answer is empty whatever the cluster holds.
    pub lookup: Option<Lookup>,
    pub watch: bool,
}

pub fn not_served(kind: &KindName) -> Problem {
    Problem::new("KindNotServed", format!("the cluster does not serve {kind}"))
}

impl Lookup {
    pub fn new(kind: &Arc<Kind>, scope: NamespaceScope) -> Self {
        let (labels, fields, projection) = Default::default();
        Self { kind: kind.clone(), scope, name: None, labels, fields, orphans: false, projection }
    }

    pub fn one(kind: &Arc<Kind>, key: &Key) -> Self {
        let scope = if kind.namespaced {
            NamespaceScope::Only(vec![key.namespace.clone()])
        } else {
            NamespaceScope::Everywhere
        };
        Self { name: Some(key.name.clone()), ..Self::new(kind, scope) }
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.name.as_ref().is_none_or(|name| *name == object.key.name)
            && !(self.orphans && object.controller.is_some())
            && self.scope.includes(&object.key.namespace)
            && self.labels.selects(object)
            && self.fields.selects(object)
    }

    /// Whether a change from `old` to `new` alters the answer.
    pub fn notices(&self, old: Option<&Object>, new: Option<&Object>) -> bool {
        match (old.filter(|old| self.matches(old)), new.filter(|new| self.matches(new))) {
            (None, None) => false,
            (Some(old), Some(new)) => self.projection.of(old) != self.projection.of(new),
            _ => true,
        }
    }
}

impl ResolvedController {
    /// `tearing_down` reads a vanished kind as empty, so that it cannot block a parent's deletion.
    pub fn parse_read(&self, parent: &Object, text: &str, tearing_down: bool) -> Result<Read, Problem> {
        let invalid = |why: String| Problem::new("InvalidQuery", json::clip(&format!("the query {why}"), 512));
        if text.len() > MAX_QUERY_BYTES {
            return Err(invalid(format!("is longer than {MAX_QUERY_BYTES} bytes")));
        }
        let mut query = json::parse_object(text).map_err(invalid)?;
        json::drop_nulls(&mut query);
        let query: Query =
            serde_path_to_error::deserialize(query).map_err(|error| invalid(format!("is not valid: {error}")))?;
        let labels = query.label_selector.unwrap_or_default();
        labels.check().map_err(|why| invalid(format!("has a bad labelSelector: {why}")))?;
        let fields = FieldSelector::parse(query.field_selector.as_deref().unwrap_or_default())
            .map_err(|why| invalid(format!("has a bad fieldSelector: {why}")))?;

        let name = KindName::new(&query.api_version, &query.kind);
        let verb = if query.name.is_some() { ReadVerb::Get } else { ReadVerb::List };
        let declared = self.spec.reads.iter().find(|read| read.kind_name() == name);
        let declared = declared.ok_or_else(|| not_granted(format!("{name} is not in the manifest's reads")))?;
        if !declared.verbs.contains(&verb) {
            return Err(not_granted(format!("the manifest's reads do not ask to {verb:?} {name}")));
        }
        let nothing = Read { kind: name.clone(), lookup: None, watch: false };
        let Some(kind) = self.kinds.get(&name) else {
            return if declared.optional || tearing_down { Ok(nothing) } else { Err(not_served(&name)) };
        };
        self.check_read(kind, verb)?;

        let mut scope = self.scope(parent, kind, declared.any_namespace);
        if let Some(namespace) = query.namespace.filter(|namespace| kind.namespaced && !namespace.is_empty()) {
            scope.require(&namespace, format_args!("the {} to read", name.kind))?;
            if !is_dns_label(&namespace) {
                return Ok(nothing);
            }
            scope = NamespaceScope::Only(vec![namespace.into()]);
        }
        if query.name.as_deref().is_some_and(|name| !is_object_name(name)) {
            return Ok(nothing);
        }
        let projection = Projection::new(declared.fields.as_deref());
        let lookup = Lookup { name: query.name, labels, fields, projection, ..Lookup::new(kind, scope) };
        Ok(Read { kind: name, lookup: Some(lookup), watch: query.watch.unwrap_or(true) })
    }
}
