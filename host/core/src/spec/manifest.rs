//! The manifest: what a plugin is and what it asks for.

pub use super::reads::{ReadSpec, ReadVerb};
use super::{
    contract::Verb,
    crd,
    webhooks::{ConversionSpec, WebhookSpec},
};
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
    /// The kinds whose writes it validates or defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<WebhookSpec>,
    /// The kinds in `crds` whose versions it converts, each by its hub version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conversions: Vec<ConversionSpec>,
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
    /// A child that has none of `fields` is not shown to the guest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omit_empty: bool,
    /// JSON pointer to the label selector in the parent by which objects are adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopt: Option<String>,
    /// Objects that an earlier operator made for a selected parent are children, if they match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherit: Option<Inherit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Inherit {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation_selector: Option<LabelSelector>,
}

impl ChildSpec {
    /// Whether its children may have been made elsewhere, and so lack the host's label.
    pub fn takes_over(&self) -> bool {
        self.adopt.is_some() || self.inherit.is_some()
    }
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
        for key in ["controllers", "webhooks"] {
            value.get_mut(key).into_iter().for_each(json::drop_nulls);
        }
        let mut manifest: Self = serde_path_to_error::deserialize(value).context("the manifest is not valid")?;
        let count = manifest.controllers.len();
        ensure!(
            count <= MAX_CONTROLLERS && (count > 0 || manifest.has_webhooks()),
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
        manifest.check_webhooks()?;
        Ok(manifest)
    }

    /// Whether the API server has to call it.
    pub fn has_webhooks(&self) -> bool {
        !self.webhooks.is_empty() || !self.conversions.is_empty()
    }

    pub fn has_versions(&self) -> bool {
        self.crds.iter().any(|definition| crd::versions(definition).len() > 1)
    }

    pub fn hub_of(&self, kind: &KindName) -> Option<KindName> {
        self.conversions.iter().map(ConversionSpec::kind_name).find(|hub| hub.same_objects(kind))
    }

    /// A controller that has a webhook's kind and its reads, by which its access is judged.
    pub fn reader_for(&self, webhook: &WebhookSpec) -> ControllerSpec {
        let (kind, mut reads) = (webhook.kind_name(), Vec::<ReadSpec>::new());
        let controllers = self.controllers.iter().filter(|spec| spec.parent.kind_name().same_objects(&kind));
        for read in controllers.flat_map(|spec| &spec.reads).chain(&webhook.reads).rev() {
            if !reads.iter().any(|known| known.kind_name().same_objects(&read.kind_name())) {
                reads.push(read.clone());
            }
        }
        let (label_selector, annotation_selector, field_selector, children, writes) = Default::default();
        let KindName { api_version, kind } = kind;
        ControllerSpec {
            name: "webhook".into(),
            parent: ParentSpec { api_version, kind, label_selector, annotation_selector, field_selector },
            children,
            reads,
            writes,
            finalizer: false,
            status: Some(StatusOwner::None),
            resync_seconds: default_resync_seconds(),
            concurrency: default_concurrency(),
        }
    }

    /// The kinds that its webhooks are for, and those that they read.
    pub fn webhook_kinds(&self) -> BTreeSet<KindName> {
        self.webhooks.iter().flat_map(|webhook| Vec::from_iter(self.reader_for(webhook).kinds())).collect()
    }

    fn check_webhooks(&self) -> Result<()> {
        let count = self.webhooks.len().max(self.conversions.len());
        ensure!(count <= MAX_KINDS, "the manifest has more than {MAX_KINDS} webhooks or conversions");
        let (mut hooked, mut converted) = (BTreeSet::new(), BTreeSet::new());
        for webhook in &self.webhooks {
            let kind = webhook.kind_name();
            let checked = self.reader_for(webhook).check().and_then(|()| webhook.check(&self.crds));
            checked.with_context(|| format!("the webhook for {kind}"))?;
            ensure!(hooked.insert(kind.clone()), "two webhooks are for {kind}");
        }
        for hub in self.conversions.iter().map(ConversionSpec::kind_name) {
            let definition = self.crds.iter().find(|definition| crd::version(definition, &hub).is_some());
            let definition = definition.with_context(|| format!("the hub {hub} is no version of a CRD in crds"))?;
            ensure!(converted.insert(crd::name(definition)), "{} has two hubs", hub.kind);
        }
        Ok(())
    }

    pub fn kinds(&self) -> BTreeSet<KindName> {
        self.controllers.iter().flat_map(ControllerSpec::kinds).chain(self.webhook_kinds()).collect()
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
        for child in self.children.iter().filter(|child| child.omit_empty) {
            let kind = &child.kind;
            ensure!(child.fields.as_ref().is_some_and(|fields| !fields.is_empty()), "{kind}: omitEmpty needs fields");
            // Taken for absent, its password or key would be generated anew.
            ensure!(!child.kind_name().is_secret(), "omitEmpty is not for Secrets");
            // The guest could not list a child whose name it is never told, so that would be deleted.
            ensure!(!child.takes_over(), "{kind}: omitEmpty cannot go with adopt or inherit");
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
