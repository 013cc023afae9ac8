//! What a plugin's controllers were, as far as the cluster's own objects tell. It needs no record.

use crate::{
    access::ownership::sealed_parent,
    k8s::{key::is_dns_label, kind::KindName, marks::FINALIZER_PREFIX, object::Object},
    spec::manifest::{ChildSpec, ControllerSpec},
};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// One controller's parents of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ControllerParents {
    pub controller: String,
    pub kind: KindName,
}

impl ControllerParents {
    pub fn of(spec: &ControllerSpec) -> Self {
        Self { controller: spec.name.clone(), kind: spec.parent.kind_name() }
    }

    pub fn are_served_by(&self, spec: &ControllerSpec) -> bool {
        spec.name == self.controller && spec.parent.kind_name().same_objects(&self.kind)
    }
}

#[derive(Debug, Default)]
pub struct Traces {
    /// Some of these carry the controller's finalizer.
    pub held: BTreeSet<ControllerParents>,
    /// Children refer to some of these.
    owners: BTreeSet<ControllerParents>,
    /// By controller and kind: whether any child is outside its parent's namespace.
    children: BTreeMap<String, BTreeMap<KindName, bool>>,
}

impl Traces {
    pub fn note(&mut self, plugin: &str, kind: &KindName, object: &Object) {
        let controller_in = |text: &str, separator| {
            let name = text.strip_prefix(plugin)?.strip_prefix(separator)?;
            is_dns_label(name).then(|| name.to_owned())
        };
        let holders =
            object.finalizers.iter().filter_map(|name| controller_in(name.strip_prefix(FINALIZER_PREFIX)?, '.'));
        self.held.extend(holders.map(|controller| ControllerParents { controller, kind: kind.clone() }));

        let Some((path, uid)) = object.marks.owner() else { return };
        let Some(controller) = controller_in(path, '/') else { return };
        let is_elsewhere = match (&object.controller, sealed_parent(kind, object)) {
            (Some(owner), _) if *owner.uid == *uid => {
                let kind = KindName::new(&owner.api_version, &owner.kind);
                self.owners.insert(ControllerParents { controller: controller.clone(), kind });
                false
            }
            (None, Some(parent)) => parent.namespace != object.key.namespace,
            // The marks were copied from another object.
            _ => return,
        };
        *self.children.entry(controller).or_default().entry(kind.clone()).or_default() |= is_elsewhere;
    }

    /// Enough of each controller to let go of its parents and children. One may come in several API versions.
    pub fn controllers(&self) -> impl Iterator<Item = ControllerSpec> {
        self.held.iter().chain(self.owners.difference(&self.held)).filter_map(
            |ControllerParents { controller, kind }| {
                let children =
                    self.children.get(controller).into_iter().flatten().map(|(name, is_elsewhere)| ChildSpec {
                        api_version: name.api_version.clone(),
                        kind: name.kind.clone(),
                        any_namespace: *is_elsewhere,
                        ..ChildSpec::default()
                    });
                let spec = serde_json::from_value(json!({"name": controller, "parent": kind})).ok()?;
                Some(ControllerSpec { children: children.collect(), ..spec })
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    fn found(objects: &[(&str, Value)]) -> Vec<(String, String, Vec<String>)> {
        let mut traces = Traces::default();
        for (kind, metadata) in objects {
            let (kind, mut object) = (KindName::new("v1", kind), json!({"metadata": metadata}));
            object["metadata"]["name"] = "x".into();
            traces.note("a", &kind, &Object::parse(&object.to_string(), &kind).unwrap());
        }
        let kinds = |children: Vec<ChildSpec>| children.into_iter().map(|child| child.kind).collect();
        traces.controllers().map(|spec| (spec.name, spec.parent.kind, kinds(spec.children))).collect()
    }

    fn child(mark: &str, owner_uid: &str) -> Value {
        let owner = json!({"apiVersion": "v1", "kind": "Service", "name": "p", "uid": owner_uid, "controller": true});
        json!({"annotations": {"windlass.dev/owner": mark}, "ownerReferences": [owner]})
    }

    #[test]
    fn finalizers_and_children_each_reveal_a_controller() {
        let objects = [("Pod", json!({"finalizers": ["windlass.dev/a.one"]})), ("Secret", child("a/two/1", "1"))];
        let expected = [("one".into(), "Pod".into(), vec![]), ("two".into(), "Service".into(), vec!["Secret".into()])];
        assert_eq!(found(&objects), expected);
    }

    #[test]
    fn other_plugins_marks_and_copied_ones_reveal_none() {
        let finalizers = json!({"finalizers": ["windlass.dev/ab.one", "windlass.dev/uninstall", "example.com/a.one"]});
        assert_eq!(found(&[("Pod", finalizers), ("Pod", child("ab/one/1", "1")), ("Pod", child("a/one/1", "2"))]), []);
    }
}
