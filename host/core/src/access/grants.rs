//! Every grant check: at load for the whole manifest, and again for each read and write.

use super::controller::ResolvedController;
use crate::{
    k8s::{
        kind::{Kind, KindName},
        object::Object,
    },
    spec::{
        contract::{Problem, Verb},
        document::{Grants, Rule},
        manifest::{ChildSpec, ReadVerb, StatusOwner},
    },
};
use serde_json::Value;
use std::sync::Arc;

/// The namespaces that an access may touch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NamespaceScope {
    Everywhere,
    Only(Vec<Arc<str>>),
}

impl NamespaceScope {
    pub fn includes(&self, namespace: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Only(namespaces) => namespaces.iter().any(|allowed| &**allowed == namespace),
        }
    }

    /// For an error such as "Secret x".
    pub fn require(&self, namespace: &str, what: impl std::fmt::Display) -> Result<(), Problem> {
        let why =
            || format!("{what} is in namespace {namespace:?}, which needs anyNamespace in the manifest and a grant");
        if self.includes(namespace) { Ok(()) } else { Err(not_granted(why())) }
    }
}

pub fn not_granted(message: String) -> Problem {
    Problem::new("NotGranted", message)
}

pub(super) fn rule(kind: &Kind, subresource: Option<&str>, verbs: &[&str]) -> Rule {
    let resource =
        subresource.map_or_else(|| kind.plural.clone(), |subresource| format!("{}/{subresource}", kind.plural));
    Rule {
        api_groups: vec![kind.name.group().into()],
        resources: vec![resource],
        verbs: verbs.iter().map(|verb| verb.to_string()).collect(),
    }
}

/// Kinds that confer identity or steer traffic, and those outside any namespace.
pub fn is_privileged(kind: &Kind) -> bool {
    !kind.namespaced
        || matches!(
            (kind.name.group(), &*kind.name.kind),
            ("rbac.authorization.k8s.io", _)
                | ("", "ServiceAccount" | "Endpoints")
                | ("discovery.k8s.io", "EndpointSlice")
        )
}

fn child_rules(spec: &ChildSpec, kind: &Kind) -> Vec<Rule> {
    let managing = is_privileged(kind).then(|| rule(kind, None, &["create", "patch", "delete"]));
    let adopting = spec.takes_over().then(|| rule(kind, None, &["list", "patch", "delete"]));
    managing.into_iter().chain(adopting).collect()
}

fn read_rule(kind: &Kind, verb: ReadVerb) -> Option<Rule> {
    let verb = if verb == ReadVerb::Get { "get" } else { "list" };
    (is_privileged(kind) || kind.name.is_secret()).then(|| rule(kind, None, &[verb]))
}

impl Grants {
    fn allows(&self, group: &str, resource: &str, verb: &str) -> bool {
        let lists = |list: &[String], item: &str| list.iter().any(|entry| entry == "*" || entry == item);
        self.rules
            .iter()
            .any(|rule| lists(&rule.api_groups, group) && lists(&rule.resources, resource) && lists(&rule.verbs, verb))
    }

    /// The part of a one-resource rule that is not granted.
    pub(super) fn lacks(&self, mut needed: Rule) -> Option<Rule> {
        needed.verbs.retain(|verb| !self.allows(&needed.api_groups[0], &needed.resources[0], verb));
        (!needed.verbs.is_empty()).then_some(needed)
    }

    fn require(&self, needed: impl IntoIterator<Item = Rule>) -> Result<(), Problem> {
        needed.into_iter().find_map(|rule| self.lacks(rule)).map_or(Ok(()), |rule| {
            let (verbs, resource, group) = (rule.verbs.join(", "), &rule.resources[0], &rule.api_groups[0]);
            Err(not_granted(format!("{verbs} on {resource} in API group {group:?} is not granted")))
        })
    }

    /// Adds a one-resource rule, merged with an earlier one for the same resource.
    pub fn add(&mut self, rule: Rule) {
        match self
            .rules
            .iter_mut()
            .find(|known| known.api_groups == rule.api_groups && known.resources == rule.resources)
        {
            Some(known) => {
                let new: Vec<_> = rule.verbs.into_iter().filter(|verb| !known.verbs.contains(verb)).collect();
                known.verbs.extend(new);
            }
            None => self.rules.push(rule),
        }
    }
}

impl ResolvedController {
    pub fn defined(&self, kind: &KindName) -> bool {
        self.access.own_kinds.iter().any(|own| own.same_objects(kind))
    }

    fn write_rule(&self, kind: &Kind, subresource: Option<&str>, verb: Verb) -> Option<Rule> {
        let verb = match verb {
            Verb::Apply | Verb::Merge if self.defined(&kind.name) => return None,
            Verb::Apply | Verb::Merge => "patch",
            Verb::Create => "create",
            Verb::Delete => "delete",
        };
        Some(rule(kind, subresource, &[verb]))
    }

    fn parent_rules(&self) -> Vec<Rule> {
        if self.defined(&self.parent.name) {
            return vec![];
        }
        let finalizer = self.wants_finalizer().then(|| rule(&self.parent, None, &["patch"]));
        let status =
            (self.spec.status_owner() != StatusOwner::None).then(|| rule(&self.parent, Some("status"), &["patch"]));
        [rule(&self.parent, None, &["get", "list"])].into_iter().chain(finalizer).chain(status).collect()
    }

    /// Adds to `missing` what the manifest asks for and the operator has not granted.
    pub fn find_missing(&self, missing: &mut Grants) {
        let mut needed = self.parent_rules();
        let mut leaves_namespace = false;
        let mut bind = |name: KindName, any_namespace: bool| {
            let kind = self.kinds.get(&name)?;
            leaves_namespace |= kind.namespaced && (any_namespace || !self.parent.namespaced);
            Some(kind)
        };
        for child in &self.spec.children {
            needed.extend(
                bind(child.kind_name(), child.any_namespace).into_iter().flat_map(|kind| child_rules(child, kind)),
            );
        }
        for read in &self.spec.reads {
            let Some(kind) = bind(read.kind_name(), read.any_namespace) else { continue };
            needed.extend(read.verbs.iter().filter_map(|verb| read_rule(kind, *verb)));
        }
        for write in &self.spec.writes {
            let Some(kind) = bind(write.kind_name(), write.any_namespace) else { continue };
            needed.extend(
                write.verbs.iter().filter_map(|verb| self.write_rule(kind, write.subresource.as_deref(), *verb)),
            );
        }
        needed.into_iter().filter_map(|rule| self.access.grants.lacks(rule)).for_each(|rule| missing.add(rule));
        if leaves_namespace && self.access.grants.namespaces.is_empty() {
            missing.namespaces = vec!["*".into()];
        }
    }

    pub fn scope(&self, parent: &Object, kind: &Kind, any_namespace: bool) -> NamespaceScope {
        let granted = &self.access.grants.namespaces;
        let beyond = any_namespace || !self.parent.namespaced;
        if !kind.namespaced || (beyond && granted.iter().any(|namespace| namespace == "*")) {
            return NamespaceScope::Everywhere;
        }
        let own = self.parent.namespaced.then(|| parent.key.namespace.clone());
        let mut namespaces: Vec<_> =
            granted.iter().filter(|_| beyond).map(|name| name.as_str().into()).chain(own).collect();
        namespaces.sort();
        namespaces.dedup();
        NamespaceScope::Only(namespaces)
    }

    pub(super) fn allows_children(&self, spec: &ChildSpec, kind: &Kind) -> bool {
        self.access.grants.require(child_rules(spec, kind)).is_ok()
    }

    pub fn check_child(&self, spec: &ChildSpec, kind: &Kind, object: &Value) -> Result<(), Problem> {
        // The token controller fills such a Secret with any account's token, and the guest could then read it.
        let token = kind.name.is_secret() && object["type"] == "kubernetes.io/service-account-token";
        let token_rule = token.then(|| rule(kind, None, &["get", "create"]));
        self.access.grants.require(child_rules(spec, kind).into_iter().chain(token_rule))
    }

    pub fn check_read(&self, kind: &Kind, verb: ReadVerb) -> Result<(), Problem> {
        self.access.grants.require(read_rule(kind, verb))
    }

    pub fn check_write(&self, kind: &Kind, subresource: Option<&str>, verb: Verb) -> Result<(), Problem> {
        self.access.grants.require(self.write_rule(kind, subresource, verb))
    }
}
