//! The manifest: what a plugin is and what it asks for.

use super::{contract::Verb, crd};
use crate::k8s::{
    json,
    key::is_dns_label,
    kind::KindName,
    selector::{FieldSelector, LabelSelector},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;

const MAX_CONTROLLERS: usize = 32;
const MAX_KINDS: usize = 64;
const MAX_CONCURRENCY: u32 = 64;

/// What a Windlass plugin's `describe` returns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Manifest {
    pub name: String,
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// JSON Schema that the operator's config must satisfy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_schema: Option<Value>,
    /// CustomResourceDefinitions that the host installs.
    #[serde(default)]
    pub crds: Vec<Value>,
    /// Origins that the plugin calls.
    #[serde(default)]
    pub http: Vec<String>,
    /// It calls the Services and Pods that its parents own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub child_http: bool,
    pub controllers: Vec<ControllerSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ControllerSpec {
    /// A DNS label. It is stored on children, so keep it across versions.
    pub name: String,
    pub parent: ParentSpec,
    #[serde(default)]
    pub children: Vec<ChildSpec>,
    #[serde(default)]
    pub reads: Vec<ReadSpec>,
    #[serde(default)]
    pub writes: Vec<WriteSpec>,
    /// Hold the parent's deletion until the guest answers `done`.
    #[serde(default)]
    pub finalizer: bool,
    /// Defaults to `managed` for a kind in `crds`, else to `none`.
    #[serde(default)]
    pub status: Option<StatusOwner>,
    #[serde(default = "default_resync_seconds")]
    #[schemars(range(min = 1))]
    pub resync_seconds: u32,
    #[serde(default = "default_concurrency")]
    #[schemars(range(min = 1, max = 64))]
    pub concurrency: u32,
}

fn default_resync_seconds() -> u32 {
    36_000
}

fn default_concurrency() -> u32 {
    16
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StatusOwner {
    Managed,
    Guest,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ParentSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation_selector: Option<LabelSelector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field_selector: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ChildSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub any_namespace: bool,
    #[serde(default)]
    pub optional: bool,
    /// JSON pointers; the guest is given only these fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// JSON pointer to the label selector in the parent by which objects are adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReadSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub any_namespace: bool,
    #[serde(default)]
    pub optional: bool,
    /// JSON pointers; the guest is given only these fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    #[serde(default = "default_read_verbs")]
    pub verbs: Vec<ReadVerb>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReadVerb {
    Get,
    List,
}

fn default_read_verbs() -> Vec<ReadVerb> {
    vec![ReadVerb::Get, ReadVerb::List]
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WriteSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub any_namespace: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    pub verbs: Vec<Verb>,
}

macro_rules! names_a_kind {
    ($($spec:ty),*) => {$(
        impl $spec {
            pub fn kind_name(&self) -> KindName {
                KindName::new(&self.api_version, &self.kind)
            }
        }
    )*};
}
names_a_kind!(ParentSpec, ChildSpec, ReadSpec, WriteSpec);

impl Manifest {
    /// Parses and checks what `describe` returned, then fills in defaults and completes the CRDs.
    pub fn parse(text: &str) -> Result<Self> {
        let mut value = json::parse_object(text).map_err(|why| anyhow!("the manifest {why}"))?;
        value.get_mut("controllers").into_iter().for_each(json::drop_nulls);
        let mut manifest: Self = serde_path_to_error::deserialize(value).context("the manifest is not valid")?;
        let count = manifest.controllers.len();
        ensure!(
            (1..=MAX_CONTROLLERS).contains(&count),
            "the manifest has {count} controllers, not 1 to {MAX_CONTROLLERS}"
        );
        ensure!(manifest.crds.len() <= MAX_KINDS, "the manifest has more than {MAX_KINDS} CRDs");
        manifest.crds.iter_mut().try_for_each(crd::check)?;
        let mut defined = BTreeSet::new();
        for name in manifest.crds.iter().map(crd::name) {
            ensure!(defined.insert(name), "the CRD {name} is defined twice");
        }

        let mut names = BTreeSet::new();
        let mut status_kinds: Vec<KindName> = vec![];
        for controller in &mut manifest.controllers {
            controller.check().with_context(|| format!("controller {:?}", controller.name))?;
            ensure!(names.insert(controller.name.clone()), "two controllers are named {:?}", controller.name);
            let parent = controller.parent.kind_name();
            let definition = manifest.crds.iter_mut().find(|definition| crd::defines(definition, &parent));
            let default = if definition.is_some() { StatusOwner::Managed } else { StatusOwner::None };
            let status = *controller.status.get_or_insert(default);
            if let (StatusOwner::Managed, Some(definition)) = (status, definition) {
                crd::add_managed_status(definition);
            }
            if status != StatusOwner::None {
                ensure!(
                    !status_kinds.iter().any(|kind| kind.same_objects(&parent)),
                    "two controllers own the status of {parent}"
                );
                status_kinds.push(parent);
            }
        }
        Ok(manifest)
    }

    pub fn kinds(&self) -> BTreeSet<KindName> {
        self.controllers.iter().flat_map(ControllerSpec::kinds).collect()
    }
}

impl ControllerSpec {
    pub fn status_owner(&self) -> StatusOwner {
        self.status.unwrap_or(StatusOwner::None)
    }

    pub fn kinds(&self) -> impl Iterator<Item = KindName> {
        std::iter::once(self.parent.kind_name())
            .chain(self.children.iter().map(ChildSpec::kind_name))
            .chain(self.reads.iter().map(ReadSpec::kind_name))
            .chain(self.writes.iter().map(WriteSpec::kind_name))
    }

    fn check(&self) -> Result<()> {
        ensure!(is_dns_label(&self.name), "the name must be lower-case letters, digits and '-'");
        ensure!((1..=MAX_CONCURRENCY).contains(&self.concurrency), "concurrency must be 1 to {MAX_CONCURRENCY}");
        ensure!(self.resync_seconds > 0, "resyncSeconds must be at least 1");
        ensure!(self.kinds().count() <= MAX_KINDS, "it names more than {MAX_KINDS} kinds");
        for name in self.kinds() {
            let (group, version) = name.api_version.split_once('/').unwrap_or(("core", &name.api_version));
            let valid = group.split('.').chain([version, &name.kind.to_lowercase()]).all(is_dns_label);
            ensure!(valid, "{:?} and {:?} are not an apiVersion and a kind", name.api_version, name.kind);
        }
        if let Some(selector) = &self.parent.label_selector {
            selector.check().map_err(|why| anyhow!("labelSelector: {why}"))?;
        }
        FieldSelector::parse(self.parent.field_selector.as_deref().unwrap_or_default())
            .map_err(|why| anyhow!("fieldSelector: {why}"))?;

        let children: Vec<_> = self.children.iter().map(ChildSpec::kind_name).collect();
        let reads: Vec<_> = self.reads.iter().map(ReadSpec::kind_name).collect();
        for (list, kinds) in [("children", &children), ("reads", &reads)] {
            for (index, kind) in kinds.iter().enumerate() {
                ensure!(
                    !kinds[..index].iter().any(|other| other.same_objects(kind)),
                    "{list} names {} twice",
                    kind.kind
                );
            }
        }
        // Either would let a plugin widen its own grants or destroy stored data.
        for kind in children.into_iter().chain(self.writes.iter().map(WriteSpec::kind_name)) {
            if matches!(kind.group(), "apiextensions.k8s.io" | "windlass.dev") {
                bail!("a {} can never be a child or the target of a write", kind.kind);
            }
        }
        let child_pointers = self.children.iter().flat_map(|child| child.fields.iter().flatten().chain(&child.adopt));
        for pointer in child_pointers.chain(self.reads.iter().flat_map(|read| read.fields.iter().flatten())) {
            ensure!(pointer.starts_with('/'), "{pointer:?} is not a JSON pointer such as /spec/selector");
            ensure!(pointer.matches('/').count() <= json::MAX_DEPTH, "a JSON pointer is too deep");
        }
        for subresource in self.writes.iter().flat_map(|write| &write.subresource) {
            ensure!(is_dns_label(subresource), "{subresource:?} is not a subresource");
        }
        Ok(())
    }
}
