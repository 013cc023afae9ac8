//! A CompositeController or a DecoratorController. A field that is not known here cannot be carried over.

use super::{kinds::Resource, webhook::Endpoint, webhook::Hook};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use windlass_core::k8s::{
    json,
    selector::{LabelSelector, Requirement},
};

const API_VERSION: &str = "metacontroller.k8s.io/v1alpha1";
const COMPOSITE: &str = "CompositeController";
const DECORATOR: &str = "DecoratorController";

pub struct Controller {
    pub name: String,
    /// As its hooks are shown it.
    pub object: Value,
    pub spec: Spec,
}

/// The fields of both kinds.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    parent_resource: Option<Parent>,
    resources: Vec<Parent>,
    #[serde(alias = "attachments")]
    pub child_resources: Vec<Child>,
    pub hooks: Hooks,
    pub endpoint_configs: Vec<Endpoint>,
    pub resync_period_seconds: Option<u32>,
    pub generate_selector: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Parent {
    api_version: String,
    resource: String,
    pub label_selector: Option<LabelSelector>,
    pub annotation_selector: Option<AnnotationSelector>,
    #[serde(default)]
    pub ignore_status_changes: bool,
    #[serde(default)]
    pub revision_history: RevisionHistory,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AnnotationSelector {
    match_annotations: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RevisionHistory {
    pub field_paths: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Child {
    api_version: String,
    resource: String,
    #[serde(default)]
    pub update_strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Strategy {
    pub method: Method,
    pub status_checks: StatusChecks,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub enum Method {
    #[default]
    OnDelete,
    InPlace,
    Recreate,
    RollingInPlace,
    RollingRecreate,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StatusChecks {
    pub conditions: Vec<Check>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Hooks {
    pub sync: Option<Hook>,
    pub finalize: Option<Hook>,
    pub customize: Option<Hook>,
    pre_update_child: Option<IgnoredAny>,
    post_update_child: Option<IgnoredAny>,
}

impl Controller {
    /// All those among the documents, or the one of this name.
    pub fn find(documents: &[Value], name: Option<&str>) -> Result<Vec<Self>> {
        let all = documents.iter().filter(|document| [COMPOSITE, DECORATOR].contains(&json::text(&document["kind"])));
        let names: Vec<_> = all.clone().map(|document| json::text(&document["metadata"]["name"])).collect();
        ensure!(!names.is_empty(), "the files have no {COMPOSITE} or {DECORATOR}");
        if let Some(name) = name {
            ensure!(names.contains(&name), "no controller is named {name}; the files have {}", names.join(", "));
        }
        let chosen = all.zip(names).filter(|(_, found)| name.is_none_or(|name| name == *found));
        chosen.map(|(document, name)| Self::parse(document, name).with_context(|| refusal(document))).collect()
    }

    fn parse(document: &Value, name: &str) -> Result<Self> {
        ensure!(document["apiVersion"] == API_VERSION, "its apiVersion is not {API_VERSION}");
        ensure!(!name.is_empty(), "it has no metadata.name");
        let [kind, metadata] = [&document["kind"], &document["metadata"]];
        let metadata = json!({"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]});
        let mut object =
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": document["spec"]});
        json::drop_nulls(&mut object);
        let others: &[&str] = match kind == DECORATOR {
            true => &["parentResource", "childResources", "generateSelector"],
            false => &["resources", "attachments"],
        };
        if let Some(field) = others.iter().find(|field| !object["spec"][field].is_null()) {
            bail!("spec.{field} is no field of that kind");
        }
        let spec: Spec = serde_path_to_error::deserialize(&object["spec"]).context("in its spec")?;
        ensure!(spec.parents().next().is_some(), "it names no parent resource");
        let Hooks { sync, finalize, pre_update_child, post_update_child, .. } = &spec.hooks;
        for (hook, field) in [(pre_update_child, "preUpdateChild"), (post_update_child, "postUpdateChild")] {
            ensure!(hook.is_none(), "hooks.{field} is not supported. Metacontroller never calls it, so take it out");
        }
        ensure!(sync.is_some() || finalize.is_some(), "it has no hooks.sync");
        Ok(Self { name: name.into(), object, spec })
    }

    pub fn refusal(&self) -> String {
        refusal(&self.object)
    }

    pub fn is_decorator(&self) -> bool {
        self.object["kind"] == DECORATOR
    }

    pub fn resources(&self) -> impl Iterator<Item = Resource> {
        self.spec.parents().map(Parent::resource).chain(self.spec.child_resources.iter().map(Child::resource))
    }

    pub fn hooks(&self) -> impl Iterator<Item = (&'static str, &Hook)> {
        let Hooks { sync, finalize, customize, .. } = &self.spec.hooks;
        let named = [("sync", sync), ("finalize", finalize), ("customize", customize)];
        named.into_iter().filter_map(|(name, hook)| Some((name, hook.as_ref()?)))
    }
}

fn refusal(document: &Value) -> String {
    format!("cannot import {} {}", json::text(&document["kind"]), json::text(&document["metadata"]["name"]))
}

impl Spec {
    pub fn parents(&self) -> impl Iterator<Item = &Parent> {
        self.parent_resource.iter().chain(&self.resources)
    }
}

impl Parent {
    pub fn resource(&self) -> Resource {
        Resource::new(&self.api_version, &self.resource)
    }
}

impl Child {
    pub fn resource(&self) -> Resource {
        Resource::new(&self.api_version, &self.resource)
    }
}

impl From<AnnotationSelector> for LabelSelector {
    fn from(AnnotationSelector { match_annotations, match_expressions }: AnnotationSelector) -> Self {
        Self { match_labels: match_annotations, match_expressions }
    }
}
