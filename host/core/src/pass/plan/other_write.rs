//! The guest's writes to things that are not its children.

use super::Observed;
use crate::{
    access::{
        controller::ResolvedController,
        grants::not_granted,
        lookup::not_served,
        ownership::{self, Role},
    },
    api::request::Method,
    k8s::{
        drift::Comparison,
        field_ownership::FieldOwnership,
        json,
        key::Key,
        kind::{Kind, KindName},
        object::Object,
        quantity,
    },
    pass::{
        desired::{check_metadata, invalid, place},
        rewrites::{Grounds, Rewrites, Suspicion},
        write::{Action, Write},
    },
    spec::contract::{ObjectWrite, Problem, Verb},
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Address {
    api_version: String,
    kind: String,
    #[serde(default)]
    namespace: Value,
    name: String,
    uid: Option<String>,
}

pub struct Target {
    pub kind: Arc<Kind>,
    pub key: Key,
    uid: Option<String>,
    is_parent: bool,
}

impl ResolvedController {
    /// What a write is aimed at, provided that it is declared and granted.
    pub fn target(&self, parent: &Object, write: &ObjectWrite) -> Result<Target, Problem> {
        let bad = |why: String| invalid(format!("a write's target {why}"));
        let address = match &write.target {
            Some(text) => Address::deserialize(json::parse_object(text).map_err(bad)?)
                .map_err(|error| bad(format!("is not valid: {error}")))?,
            None => {
                let KindName { api_version, kind } = self.parent.name.clone();
                Address {
                    api_version,
                    kind,
                    namespace: Value::Null,
                    name: parent.key.name.to_string(),
                    uid: Some(parent.uid.to_string()),
                }
            }
        };
        let name = KindName::new(&address.api_version, &address.kind);
        let (verb, subresource) = (write.verb, write.subresource.as_deref());
        let declared = self.spec.writes.iter().filter(|spec| {
            spec.kind_name() == name && spec.subresource.as_deref() == subresource && spec.verbs.contains(&verb)
        });
        let any_namespace = declared.map(|spec| spec.any_namespace).max().ok_or_else(|| {
            let on = subresource.map(|subresource| format!("the {subresource} of ")).unwrap_or_default();
            not_granted(json::clip(&format!("{verb:?} on {on}{name} is not in the manifest's writes"), 512))
        })?;
        let kind = self.kinds.get(&name).ok_or_else(|| not_served(&name))?;
        self.check_write(kind, subresource, verb)?;
        let key = place(kind, &address.namespace, &address.name, parent).map_err(bad)?;
        self.scope(parent, kind, any_namespace).require(&key.namespace, format_args!("{} {}", name.kind, key.name))?;
        let uid = address.uid.filter(|uid| !uid.is_empty());
        if uid.is_none() && (verb != Verb::Create || subresource.is_some()) {
            return Err(bad("needs a uid, so that the write cannot land on a namesake".into()));
        }
        let is_parent = uid.as_deref() == Some(&parent.uid);
        Ok(Target { kind: kind.clone(), key, uid, is_parent })
    }

    /// `None` when the write would change nothing, or its target is gone.
    pub(super) fn plan_write(
        &self,
        write: &ObjectWrite,
        target: &Target,
        observed: &impl Observed,
        rewrites: &Rewrites,
    ) -> Result<Option<Write>, Problem> {
        let bad =
            |why: String| invalid(format!("the body of the write to {} {} {why}", target.kind.name.kind, target.key));
        let mut body = json::parse_object(&write.body).map_err(bad)?;
        check_metadata(&body["metadata"]).map_err(bad)?;
        let patches = matches!(write.verb, Verb::Apply | Verb::Merge);
        if let Some(metadata) = body.get_mut("metadata") {
            // With these, a grant to patch would be a grant to delete, or to forge ownership.
            let removes_all = |key| write.verb == Verb::Merge && metadata.get(key).is_some_and(Value::is_null);
            if patches && (metadata.get("ownerReferences").is_some() || metadata.get("managedFields").is_some()) {
                return Err(bad("may not set ownerReferences or managedFields".into()));
            } else if removes_all("labels") || removes_all("annotations") {
                return Err(bad("may remove labels and annotations only by name".into()));
            }
            ownership::strip_marks(metadata);
            // On a custom resource, an empty collection here would change the object at every apply.
            if let Some(members) = metadata.as_object_mut().filter(|_| write.verb == Verb::Apply) {
                members.retain(|_, member| !json::is_empty(member));
            }
        }

        let subresource = write.subresource.as_deref();
        let live = observed.target(&target.kind, &target.key);
        if let Some(live) = live.as_ref().filter(|_| write.verb == Verb::Merge) {
            ownership::keep_host_finalizers(&mut body, live);
        }
        let decorates = target.is_parent && write.verb == Verb::Apply;
        let manager = self.identity.manager(if decorates { Role::Decoration } else { Role::Writes });
        let method = match (write.verb, &live) {
            (Verb::Create, Some(_)) if subresource.is_none() => return Ok(None),
            (Verb::Create, _) => Method::Post,
            (_, None) => return Ok(None),
            (_, Some(live)) if target.uid.as_deref() != Some(&live.uid) => return Ok(None),
            (Verb::Delete, Some(live)) if live.terminating && !shortens_grace(&body, live) => return Ok(None),
            (Verb::Delete, _) => Method::Delete,
            (Verb::Apply, _) => Method::Apply,
            (Verb::Merge, _) => Method::MergePatch,
        };

        let mut planned = Write {
            subresource: write.subresource.clone(),
            decorates,
            before: live.clone(),
            ..Write::new(Action::Write, &target.kind, &target.key, method, Value::Null)
        };
        // A custom resource may keep its scale anywhere, and other subresources are not views of the object.
        let is_view = matches!(subresource, None | Some("status"))
            || (subresource == Some("scale") && target.kind.name.is_built_in());
        if let Some(live) = live.as_ref().filter(|_| patches && is_view) {
            let Some(due) = unless_in_place(planned, &manager, &body, live, rewrites) else { return Ok(None) };
            planned = due;
        }
        address(&mut body, method, target, subresource, live.as_deref());
        Ok(Some(Write { body, ..planned }))
    }

    /// The applies that remove whatever this controller applied to the parent.
    pub(super) fn withdraw(&self, parent: &Arc<Object>) -> Vec<Write> {
        let manager = self.identity.manager(Role::Decoration);
        let target = Target {
            kind: self.parent.clone(),
            key: parent.key.clone(),
            uid: Some(parent.uid.to_string()),
            is_parent: true,
        };
        let withdraw = |subresource: Option<&str>| {
            self.check_write(&self.parent, subresource, Verb::Apply).ok()?;
            (!FieldOwnership::new(parent, &manager, subresource).owns_nothing()).then(|| {
                let mut body = json::empty_object();
                address(&mut body, Method::Apply, &target, subresource, Some(parent));
                Write {
                    subresource: subresource.map(Into::into),
                    decorates: true,
                    ..Write::to(Action::Write, &self.parent, parent, Method::Apply, body)
                }
            })
        };
        [None, Some("status")].into_iter().filter_map(withdraw).collect()
    }
}

/// `None` if the patch would change nothing.
fn unless_in_place(write: Write, manager: &str, body: &Value, live: &Object, rewrites: &Rewrites) -> Option<Write> {
    let (kind, subresource) = (&write.kind.name, write.subresource.as_deref());
    let mut wanted = body.clone();
    for pointer in ["/apiVersion", "/kind"] {
        json::remove(&mut wanted, pointer);
    }
    for field in ["name", "namespace", "uid", "resourceVersion"] {
        json::remove(&mut wanted, &format!("/metadata/{field}"));
    }
    if write.method == Method::Apply {
        json::drop_nulls(&mut wanted);
    }
    let (mut content, mut current) = (wanted.clone(), live.value());
    quantity::level(kind, &mut current);
    quantity::level(kind, &mut content);
    let ownership = FieldOwnership::new(live, manager, subresource);
    let comparison = Comparison::of(kind);
    let differences = comparison.differences(&content, &current, &ownership.owners());
    let (only_values_matter, has_values) = if write.method == Method::Apply {
        let owned = subresource == Some("scale") || ownership.covers(&content, &current);
        (owned && !ownership.exceeds(&content), differences.is_empty())
    } else {
        let mut after = current.clone();
        json_patch::merge(&mut after, &content);
        let absent = if kind.is_built_in() && subresource == Some("status") { json::is_zero } else { json::is_empty };
        (true, json::equal(&current, &after, absent))
    };
    let suspicion =
        only_values_matter.then(|| Box::new(Suspicion { grounds: Grounds::Patch, wanted, comparison, whole: None }));
    if suspicion.as_ref().is_some_and(|suspicion| has_values || rewrites.explain(suspicion, live)) {
        return None;
    }
    Some(Write { suspicion, ..write }.against(&differences, &ownership))
}

fn shortens_grace(options: &Value, live: &Object) -> bool {
    let granted = live.value()["metadata"]["deletionGracePeriodSeconds"].as_i64();
    options["gracePeriodSeconds"].as_i64().zip(granted).is_some_and(|(asked, granted)| asked < granted)
}

/// Ties a body to its target, whatever the guest put there.
fn address(body: &mut Value, method: Method, target: &Target, subresource: Option<&str>, live: Option<&Object>) {
    if method == Method::Delete {
        json::overlay(&mut body["preconditions"], json!({"uid": target.uid}));
        return;
    }
    let name = &target.kind.name;
    let (api_version, kind) = match subresource {
        Some("scale") => ("autoscaling/v1", "Scale"),
        _ => (&*name.api_version, &*name.kind),
    };
    if method == Method::Apply || (method == Method::Post && subresource.is_none()) {
        json::drop_nulls(body);
        json::overlay(body, json!({"apiVersion": api_version, "kind": kind}));
    }
    let namespace = Some(&target.key.namespace).filter(|namespace| !namespace.is_empty());
    let mut identity = json!({"name": target.key.name, "namespace": namespace, "uid": target.uid});
    // A custom resource's subresources ignore the UID, so only the version keeps a write off a namesake.
    if let Some(live) = live.filter(|_| subresource.is_some() && !name.is_built_in()) {
        json::overlay(&mut identity, live.pin());
    }
    json::drop_nulls(&mut identity);
    json::overlay(&mut body["metadata"], identity);
}
