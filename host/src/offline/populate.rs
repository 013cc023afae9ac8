//! Puts the input's objects in the cluster, and works out whose children the hand-written ones are.

use super::{harness::Harness, input::Document, origin::Origin};
use crate::schema::Schema;
use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use windlass_core::{
    access::{
        controller::{ChildKind, ResolvedController},
        ownership::Role,
    },
    k8s::{
        json,
        key::{Key, is_dns_label, is_object_name},
        kind::{Kind, KindName},
        marks::PLUGIN_LABEL,
        object::Object,
    },
    pass::desired::{Listed, check_metadata},
    simulation::cluster::{Flaw, Id, describe},
    spec::crd,
};

fn references(object: &Value) -> &[Value] {
    json::items(&object["metadata"]["ownerReferences"])
}

/// Whatever came from a cluster has a version.
pub fn is_hand_written(object: &Value) -> bool {
    object["metadata"]["resourceVersion"].is_null()
}

/// The API server would not take a write.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {}: {message}", describe(id))]
pub struct Refusal {
    place: String,
    pub id: Id,
    pub message: String,
}

pub fn refusal(origin: &Origin, id: &Id, Flaw { pointer, message }: Flaw) -> anyhow::Error {
    Refusal { place: origin.at(&pointer).to_string(), id: id.clone(), message }.into()
}

impl Harness<'_> {
    pub async fn populate(&mut self, documents: Vec<Document>) -> Result<()> {
        let mut placed: BTreeMap<Id, Document> = BTreeMap::new();
        for document in documents {
            let id = self.place(&document)?;
            match placed.get(&id) {
                Some(first) if first.value != document.value => {
                    return Err(document.origin.error(format_args!("{} is also at {}", describe(&id), first.origin)));
                }
                _ => placed.insert(id, document),
            };
        }
        self.admit_input(&mut placed).await?;
        self.note_likely_mistakes(&placed);
        self.link(&mut placed);
        for (id, document) in &placed {
            self.insert(id, document)?;
        }

        let mut loose = BTreeSet::new();
        let is_unmarked =
            |object: &Value| is_hand_written(object) && object["metadata"]["labels"][PLUGIN_LABEL].is_null();
        for (id, document) in placed.iter().filter(|(_, document)| is_unmarked(&document.value)) {
            match self.only_parent(id, &document.value) {
                Some((controller, parent)) => self.make_child(&controller, &parent, id)?,
                None if document.value["metadata"]["ownerReferences"].is_null() => drop(loose.insert(id.clone())),
                None => {}
            }
        }
        loose.retain(|(kind, _)| self.controllers.iter().any(|controller| made_here(controller, kind).is_some()));
        // One child may be returned only once another is seen.
        while !loose.is_empty() && self.match_by_name(&mut loose).await? {}
        Ok(())
    }

    fn note_likely_mistakes(&mut self, placed: &BTreeMap<Id, Document>) {
        let mut known: BTreeSet<_> = self.kinds.keys().cloned().chain([crd::kind_name()]).collect();
        for ((kind, _), document) in placed.iter().filter(|((kind, _), _)| known.insert(kind.clone())) {
            self.notes.push(format!("{}: the plugin does not use {kind}", document.origin));
        }
        let is_child_kind =
            |kind: &KindName| self.controllers.iter().any(|controller| made_here(controller, kind).is_some());
        let children = placed.iter().filter(|((kind, _), _)| is_child_kind(kind));
        let makers = children.filter_map(|(_, document)| document.value["metadata"]["labels"][PLUGIN_LABEL].as_str());
        let strangers: BTreeSet<_> =
            makers.filter(|name| self.controllers.iter().all(|ours| ours.identity.plugin != *name)).collect();
        for name in strangers {
            self.notes.push(format!(
                "some objects were made by the plugin {name:?}; if that is this one, pass --name {name}"
            ));
        }
    }

    /// Where an object goes, under the version of its kind that the plugin uses.
    fn place(&mut self, Document { kind, value, origin }: &Document) -> Result<Id> {
        let metadata = &value["metadata"];
        check_metadata(metadata)
            .map_err(|why| origin.at("/metadata").error(format_args!("the {} {why}", kind.kind)))?;
        // Objects are kept in one version: the one that a controller sees, if there is one.
        let seen = self.controllers.iter().flat_map(|controller| controller.kinds.values());
        let same = Vec::from_iter(seen.chain(self.kinds.values()).filter(|used| used.name.same_objects(kind)));
        let exact = self.kinds.get(kind).filter(|_| !self.is_hooked(kind));
        let used = exact.or(same.first().copied());
        let used = used.map_or_else(|| Kind::assume(kind, &self.crds), |used| (**used).clone());
        if used.name != *kind && Schema::find(kind, &self.crds).is_none() {
            let why = format!("the plugin uses {}, and {} cannot be converted offline", used.name, kind.api_version);
            return Err(origin.at("/apiVersion").error(why));
        }
        let name = match (&metadata["name"], metadata["generateName"].as_str()) {
            (Value::String(name), _) if is_object_name(name) => name.clone(),
            (Value::Null, Some(prefix)) => self.environment.cluster_mut().generate_name(prefix),
            (Value::Null, None) => return Err(origin.at("/metadata").error("metadata.name is missing")),
            (name, _) => {
                return Err(origin
                    .at("/metadata/name")
                    .error(format_args!("{name} is not a string that can name an object")));
            }
        };
        let namespace = match &metadata["namespace"] {
            _ if !used.namespaced => "",
            Value::String(namespace) if is_dns_label(namespace) => namespace,
            absent if absent.is_null() || absent == "" => self.namespace,
            other => return Err(origin.at("/metadata/namespace").error(format_args!("{other} is not a namespace"))),
        };
        Ok((used.name, Key::new(namespace, &name)))
    }

    /// Ties owner references to the owners that they name, whichever side has the UID.
    fn link(&self, placed: &mut BTreeMap<Id, Document>) {
        let cluster = self.environment.cluster();
        let known = placed.keys().chain(cluster.all().map(|(id, _)| id));
        let by_name: BTreeMap<_, _> = known.map(|id| ((id.0.kind.clone(), id.1.clone()), id.clone())).collect();
        let owner_of = |child: &Id, reference: &Value| {
            let (kind, name) = (json::text(&reference["kind"]), json::text(&reference["name"]));
            let find = |namespace| by_name.get(&(kind.to_owned(), Key::new(namespace, name))).cloned();
            let absent =
                || (KindName::new(json::text(&reference["apiVersion"]), kind), Key::new(&child.1.namespace, name));
            find(&child.1.namespace).or_else(|| find("")).unwrap_or_else(absent)
        };
        let mut uids: BTreeMap<Id, Value> = cluster.all().map(|(id, object)| (id.clone(), json!(object.uid))).collect();
        let own = placed.iter().map(|(id, document)| (id.clone(), &document.value["metadata"]["uid"]));
        let referenced = placed.iter().flat_map(|(id, document)| {
            references(&document.value).iter().map(|reference| (owner_of(id, reference), &reference["uid"]))
        });
        for (id, uid) in own.chain(referenced).filter(|(_, uid)| !uid.is_null()) {
            uids.entry(id).or_insert_with(|| uid.clone());
        }
        let uid_of = |id: &Id| uids.get(id).cloned().unwrap_or_else(|| cluster.uid_for(id).into());
        for (id, Document { value, .. }) in placed {
            json::overlay(value, json!({"metadata": {"uid": uid_of(id)}}));
            let controls = is_hand_written(value) && references(value).len() == 1;
            let list = value.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
            for reference in list.into_iter().flatten() {
                let owner = owner_of(id, reference);
                let mut completed = json!({"apiVersion": owner.0.api_version, "uid": uid_of(&owner)});
                if controls {
                    completed["controller"] = true.into();
                }
                json::overlay(&mut completed, reference.take());
                *reference = completed;
            }
        }
    }

    fn insert(&mut self, id: &Id, document: &Document) -> Result<()> {
        if self.environment.cluster().get(id).is_some() {
            return Err(document.origin.error(format_args!("{} already exists", describe(id))));
        }
        let mut value = document.value.clone();
        let has_status = !json::is_empty(&value["status"]);
        // Without it, a workload's counts would be taken for those of an earlier spec.
        if has_status
            && is_hand_written(&value)
            && id.0.group() == "apps"
            && value["status"]["observedGeneration"].is_null()
        {
            let generation = value["metadata"]["generation"].as_i64().unwrap_or(1);
            json::overlay(&mut value, json!({"metadata": {"generation": generation}}));
            json::put(&mut value, "/status/observedGeneration", generation.into());
        }
        self.environment.cluster_mut().insert(id, value).map_err(|flaw| refusal(&document.origin, id, flaw))?;
        if has_status {
            self.note_scripted(id);
        }
        Ok(())
    }

    pub fn note_scripted(&mut self, id: &Id) {
        self.scripted.extend(self.environment.cluster().get(id).map(|object| (id.clone(), object.clone())));
    }

    /// Adds an object that somebody else creates while the plugin runs.
    pub async fn create(&mut self, mut document: Document) -> Result<Id> {
        let id = self.place(&document)?;
        self.admit_new(&id, &mut document, &self.environment.clone()).await?;
        let mut placed = BTreeMap::from([(id.clone(), document)]);
        self.link(&mut placed);
        placed.values().try_for_each(|document| self.insert(&id, document))?;
        Ok(id)
    }

    /// The parent that an object names, or else the only one that it could have.
    fn only_parent(&self, (kind, key): &Id, object: &Value) -> Option<(Arc<ResolvedController>, Arc<Object>)> {
        let named = references(object).iter().find(|reference| reference["controller"] == true);
        if named.is_none() && !object["metadata"]["ownerReferences"].is_null() {
            return None;
        }
        let cluster = &self.environment.cluster();
        let mut candidates = self.controllers.iter().flat_map(|controller| {
            let has_other_use =
                controller.parent.name == *kind || controller.spec.reads.iter().any(|read| read.kind_name() == *kind);
            let child_kind = made_here(controller, kind).filter(|_| named.is_some() || !has_other_use);
            let parents = child_kind.into_iter().flat_map(move |child_kind| {
                cluster.of_kind(&controller.parent.name).filter(move |parent| match named {
                    Some(reference) => reference["uid"] == *parent.uid,
                    None => controller
                        .scope(parent, &child_kind.kind, child_kind.spec.any_namespace)
                        .includes(&key.namespace),
                })
            });
            parents
                .filter(|parent| named.is_some() || controller.selects(parent))
                .map(move |parent| (controller, parent))
        });
        let (controller, parent) = candidates.next().filter(|_| named.is_some() || candidates.next().is_none())?;
        Some((controller.clone(), parent.clone()))
    }

    /// Gives each parent the loose objects whose names it returns. Returns whether there were any.
    async fn match_by_name(&mut self, loose: &mut BTreeSet<Id>) -> Result<bool> {
        let mut matches = vec![];
        for parent in self.parents() {
            let Some((subject, evaluation)) = self.peek(&parent).await else { continue };
            let controller = &self.controllers[parent.0];
            let children = evaluation.called.result.ok().and_then(|response| response.children);
            let wanted =
                children.iter().flatten().filter_map(|child| match controller.parse_child(&subject.parent, 0, child) {
                    Ok(Listed::Child(child)) if !child.generated => Some((child.kind.kind.name.clone(), child.key)),
                    _ => None,
                });
            let found: Vec<_> =
                wanted.filter(|id| made_here(controller, &id.0).is_some() && loose.remove(id)).collect();
            matches.push((subject, found));
        }
        for (subject, found) in &matches {
            found.iter().try_for_each(|id| self.make_child(&subject.reconciler.controller, &subject.parent, id))?;
        }
        Ok(matches.iter().any(|(_, found)| !found.is_empty()))
    }

    fn make_child(&mut self, controller: &ResolvedController, parent: &Object, id: &Id) -> Result<()> {
        let Some(child) = self.environment.cluster().get(id).cloned() else { return Ok(()) };
        let marks = controller.owner(parent).claim_patch(&id.0, &child, child.marks.wave, child.marks.retain);
        let result = self.environment.cluster_mut().attribute(id, &controller.identity.manager(Role::Children), &marks);
        result.map_err(|flaw| anyhow!("{}: {}", describe(id), flaw.message))
    }
}

/// A child kind that is not adopted. For one that is, the selector decides, as it does live.
fn made_here<'a>(controller: &'a ResolvedController, kind: &KindName) -> Option<&'a ChildKind> {
    controller.children.iter().find(|child| child.kind.name == *kind && child.spec.adopt.is_none())
}
