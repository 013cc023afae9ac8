//! One controller, bound to the cluster's kinds and the operator's grants: what it is and what it may do.

use super::{
    buckets::{self, Buckets},
    ownership::{self, Identity, Owner, Role},
};
use crate::{
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName, Kinds},
        marks::PLUGIN_LABEL,
        object::Object,
        projection::Projection,
        selector::{FieldSelector, LabelSelector},
    },
    spec::{
        contract::{Phase, Verb},
        document::Grants,
        manifest::{ChildSpec, ControllerSpec, WriteSpec},
    },
};
use std::sync::Arc;

/// What all of a plugin's controllers share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PluginAccess {
    pub plugin: String,
    pub grants: Grants,
    /// Kinds whose CRD the host created for this plugin.
    pub own_kinds: Vec<KindName>,
}

#[derive(Debug, PartialEq)]
pub struct ChildKind {
    pub spec: ChildSpec,
    pub kind: Arc<Kind>,
    pub projection: Projection,
    /// With `omitEmpty`, the fields of which a child needs one to be shown.
    pub needed: Option<Projection>,
    /// Declared only by an earlier version: its children can be pruned, but not returned.
    pub retired: bool,
}

impl ChildKind {
    pub fn shows(&self, child: &Object) -> bool {
        self.needed.as_ref().is_none_or(|needed| needed.finds_any_in(child))
    }

    /// What the guest is given of these children.
    pub fn show(&self, children: &[Arc<Object>]) -> Vec<Arc<str>> {
        self.projection.of_all(&Vec::from_iter(children.iter().filter(|child| self.shows(child)).cloned()))
    }
}

#[derive(Debug, PartialEq)]
pub struct ResolvedController {
    pub identity: Identity,
    pub spec: ControllerSpec,
    pub access: PluginAccess,
    pub kinds: Kinds,
    /// Kinds that count as not served only because their API is down.
    pub unanswered: Vec<KindName>,
    pub parent: Arc<Kind>,
    /// The child kinds that are served.
    pub children: Vec<ChildKind>,
    /// This replica's part of a sharded plugin.
    pub buckets: Option<Buckets>,
    /// Known to every replica, and to no tenant.
    pub sealing_key: String,
    field_selector: FieldSelector,
}

fn matches(object: &Object, labels: &Option<LabelSelector>, annotations: &Option<LabelSelector>) -> bool {
    let by_annotation = |selector: &LabelSelector| {
        let object = object.value();
        selector.matches(|key| object["metadata"]["annotations"][key].as_str())
    };
    labels.as_ref().is_none_or(|selector| selector.selects(object)) && annotations.as_ref().is_none_or(by_annotation)
}

impl ResolvedController {
    /// `None` while the parent kind is not served.
    pub fn new(access: &PluginAccess, spec: &ControllerSpec, retired: &[ChildSpec], kinds: &Kinds) -> Option<Self> {
        let mut controller = Self {
            identity: Identity::new(&access.plugin, &spec.name),
            spec: spec.clone(),
            access: access.clone(),
            kinds: spec.kinds().filter_map(|name| kinds.get(&name).map(|kind| (name, kind.clone()))).collect(),
            unanswered: vec![],
            parent: kinds.get(&spec.parent.kind_name())?.clone(),
            children: vec![],
            buckets: None,
            sealing_key: String::new(),
            field_selector: FieldSelector::parse(spec.parent.field_selector.as_deref().unwrap_or_default()).ok()?,
        };
        let declared = spec.children.iter().map(|child| (child, false));
        for (child, retired) in declared.chain(retired.iter().map(|child| (child, true))) {
            let name = child.kind_name();
            let Some(kind) = kinds.get(&name) else { continue };
            // Another version of a declared kind would show every child twice, and one of the two unlisted.
            let known = spec.children.iter().any(|other| other.kind_name().same_objects(&name));
            if !retired || (!known && controller.allows_children(child, kind)) {
                let projection = Projection::new(child.fields.as_deref());
                let needed = child.fields.as_ref().filter(|_| child.omit_empty);
                let needed = needed.map(|fields| Projection::only(fields.iter().map(String::as_str)));
                let (spec, kind) = (child.clone(), kind.clone());
                controller.children.push(ChildKind { spec, kind, projection, needed, retired });
            }
        }
        Some(controller)
    }

    pub fn owner<'a>(&'a self, parent: &'a Object) -> Owner<'a> {
        Owner { identity: &self.identity, kind: &self.parent, parent, sharded: self.buckets.is_some() }
    }

    pub fn owns(&self, parent: &Object, child_kind: &ChildKind, object: &Object) -> bool {
        let adopts = child_kind.spec.inherit.as_ref().map_or(child_kind.spec.adopt.is_some(), |by| {
            !child_kind.retired
                && !self.owner(parent).has_marked(object)
                && matches(object, &by.label_selector, &by.annotation_selector)
                && self.selects(parent)
        });
        self.owner(parent).owns(&child_kind.kind.name, object, adopts)
            && self.scope(parent, &child_kind.kind, child_kind.spec.any_namespace).includes(&object.key.namespace)
    }

    /// The parent to wake for a change to this object, if it may be one of ours.
    pub fn parent_of(&self, kind: &KindName, object: &Object) -> Option<Key> {
        if let Some(parent) = ownership::sealed_parent(kind, object) {
            return self.identity.has_marked(object).then(|| parent.clone());
        }
        if let Some(parent) = ownership::claimed_maker(object) {
            return (object.label(PLUGIN_LABEL) == Some(&self.identity.plugin)).then(|| parent.clone());
        }
        let owner = object.controller.as_ref().filter(|owner| *owner.kind == *self.parent.name.kind)?;
        let namespace = if self.parent.namespaced { object.key.namespace.clone() } else { Arc::default() };
        Some(Key { namespace, name: owner.name.clone() })
    }

    /// Whether children can be where the garbage collector will not follow, so that the host must.
    pub fn has_remote_children(&self) -> bool {
        self.parent.namespaced && self.children.iter().any(|child| child.spec.any_namespace || !child.kind.namespaced)
    }

    pub fn wants_finalizer(&self) -> bool {
        self.spec.finalizer || self.has_remote_children()
    }

    pub fn selects(&self, parent: &Object) -> bool {
        matches(parent, &self.spec.parent.label_selector, &self.spec.parent.annotation_selector)
            && self.field_selector.selects(parent)
    }

    /// The selector for the parents' watch. A controller with anything to clean up must see those that opt out.
    pub fn watch_selector(&self) -> LabelSelector {
        let decorates =
            |write: &WriteSpec| write.verbs.contains(&Verb::Apply) && write.kind_name().same_objects(&self.parent.name);
        let leaves_nothing = !self.wants_finalizer()
            && !self.spec.writes.iter().any(decorates)
            && self.spec.children.is_empty()
            && self.children.is_empty();
        let mut selector = self.spec.parent.label_selector.clone().filter(|_| leaves_nothing).unwrap_or_default();
        selector.match_expressions.extend(self.buckets.and_then(|ours| ours.requirement(buckets::LABEL)));
        selector
    }

    pub fn child_watch_selector(&self, kind: &ChildKind) -> LabelSelector {
        match self.buckets.and_then(|ours| ours.requirement(buckets::PARENT_LABEL)) {
            // Candidates for adoption have no label of ours.
            _ if kind.spec.takes_over() => LabelSelector::default(),
            Some(requirement) => LabelSelector {
                match_labels: [(PLUGIN_LABEL.into(), self.identity.plugin.clone())].into(),
                match_expressions: vec![requirement],
            },
            None => LabelSelector::exists(PLUGIN_LABEL),
        }
    }

    /// Whether this replica is the one to reconcile a parent.
    pub fn is_in_shard(&self, parent: &Key) -> bool {
        self.buckets.is_none_or(|ours| ours.includes(parent))
    }

    fn has_decorated(&self, parent: &Object) -> bool {
        let manager = self.identity.manager(Role::Decoration);
        parent.managed.iter().any(|entry| *entry.manager == *manager)
    }

    /// `None` for an object that is none of this controller's business.
    pub fn phase(&self, parent: &Object, has_children: impl FnOnce() -> bool, uninstalling: bool) -> Option<Phase> {
        let held = parent.has_finalizer(&self.identity.finalizer);
        if !self.selects(parent) {
            return (held || has_children() || self.has_decorated(parent)).then_some(Phase::Detached);
        }
        match (parent.terminating, uninstalling) {
            (true, _) => Some(Phase::Deleting),
            (false, true) => (held || has_children()).then_some(Phase::Uninstalling),
            (false, false) => Some(Phase::Active),
        }
    }

    /// The selector by which a parent adopts a kind. A missing or empty one adopts and releases nothing.
    pub fn adoption_selector(&self, parent: &Object, child_kind: &ChildKind) -> Option<LabelSelector> {
        let pointer = child_kind.spec.adopt.as_ref().filter(|_| !child_kind.retired)?;
        let mut selector = parent.value().pointer_mut(pointer)?.take();
        json::drop_nulls(&mut selector);
        LabelSelector::embedded(&selector)
    }
}
