//! One version of a plugin: compiled code, the operator's document, and the manifest they give.

use super::document;
use crate::{
    runtime::run_cpu_bound,
    sandbox::{Guest, Sandbox},
    webhook::Caller,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::Path, sync::Arc};
use windlass_core::lifecycle::version::PluginVersion;
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::{
        json,
        kind::{Kind, KindName, Kinds},
    },
    spec::{
        crd,
        document::{Grants, PluginSpec},
        http_grant::HttpGrant,
        limits::{self, MAX_WASM_BYTES},
        manifest::Manifest,
    },
};

/// A version as a source supplies it, not yet compiled.
#[derive(Clone)]
pub struct Offer {
    pub wasm: Bytes,
    pub spec: PluginSpec,
}

impl Offer {
    /// `document` defaults to the one beside the component.
    pub fn read(wasm: &Path, document: Option<&Path>) -> Result<Self> {
        Ok(Self { wasm: read_wasm(wasm)?, spec: document.map_or_else(|| document::read_beside(wasm), document::read)? })
    }
}

/// Whether reading or loading failed for the machine's sake, as on a full disk, and not for what is in the files.
pub fn is_machine_fault(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<std::io::Error>())
}

pub fn read_wasm(wasm: &Path) -> Result<Bytes> {
    let read = || {
        ensure!(wasm.metadata()?.len() <= MAX_WASM_BYTES, "it is larger than {} MiB", MAX_WASM_BYTES >> 20);
        Ok(std::fs::read(wasm)?.into())
    };
    read().with_context(|| format!("cannot read {}", wasm.display()))
}

#[derive(Clone)]
pub struct Version {
    pub guest: Guest,
    pub spec: PluginSpec,
    pub config: Arc<str>,
    pub manifest: Manifest,
}

impl Version {
    pub async fn load(sandbox: &Sandbox, offer: Offer) -> Result<Self> {
        Self::describe(sandbox.load(offer.wasm).await?, offer.spec).await
    }

    /// For showing only. With no config it passes the schema, since people inspect a plugin before they configure it.
    pub async fn inspect(sandbox: &Sandbox, offer: Offer) -> Result<Self> {
        if !offer.spec.config.is_empty() {
            return Self::load(sandbox, offer).await;
        }
        Self::unchecked(sandbox.load(offer.wasm).await?, offer.spec).await
    }

    pub async fn describe(guest: Guest, spec: PluginSpec) -> Result<Self> {
        let version = Self::unchecked(guest, spec).await?;
        // A guest's schema can take any time to check, however small it is.
        let check =
            move || check_config(&version.manifest, &Value::Object(version.spec.config.clone())).map(|()| version);
        tokio::task::spawn_blocking(check).await?
    }

    async fn unchecked(guest: Guest, spec: PluginSpec) -> Result<Self> {
        let text: Arc<str> = Value::Object(spec.config.clone()).to_string().into();
        let described = guest.describe(&text, &spec.limits).await.map_err(|problem| limits::tidy(&problem));
        let described = described.context("describe failed")?;
        let manifest = run_cpu_bound(described.len(), || Manifest::parse(&described)).await;
        let manifest =
            manifest.map_err(|error| anyhow!(json::clip(&format!("{error:#}"), limits::MAX_MESSAGE_BYTES)))?;
        ensure!(
            guest.exports_webhooks() || !manifest.has_webhooks(),
            "the manifest has webhooks or conversions, and the component does not export windlass:plugin/webhooks"
        );
        Ok(Self { guest, spec, config: text, manifest })
    }

    /// The kinds of the plugin's CRDs, each in any one of its versions.
    pub fn defined_kinds(&self) -> Vec<KindName> {
        self.manifest.crds.iter().map(crd::defined_kind).collect()
    }

    /// The manifest's kinds, with no cluster to ask. `crds` are further definitions to go by.
    pub fn assumed_kinds(&self, crds: &[Value]) -> Kinds {
        let crds: Vec<_> = self.manifest.crds.iter().chain(crds).cloned().collect();
        self.manifest.kinds().into_iter().map(|name| (name.clone(), Kind::assume(&name, &crds).into())).collect()
    }

    /// Those that are served, and its own that are about to be.
    pub fn expected_kinds(&self, access: &PluginAccess, served: &Kinds) -> Kinds {
        let mut kinds = self.assumed_kinds(&[]);
        kinds.retain(|name, _| access.own_kinds.iter().any(|own| own.same_objects(name)));
        kinds.extend(served.clone());
        kinds
    }

    /// For each kind that it may hook, what that webhook may read.
    pub fn readers(&self, access: &PluginAccess, served: &Kinds) -> BTreeMap<KindName, Arc<ResolvedController>> {
        let kinds = self.expected_kinds(access, served);
        let readers = self.manifest.webhooks.iter().filter_map(|spec| {
            let reader = ResolvedController::new(access, &self.manifest.reader_for(spec), &[], &kinds)?;
            reader.may_hook(spec).then(|| (spec.kind_name(), reader.into()))
        });
        readers.collect()
    }

    /// For calls of its webhooks that nobody is waiting for.
    pub fn caller(&self, now_ms: u64, seed: [u8; 32]) -> Caller<'_> {
        Caller::new(&self.guest, &self.spec.config, self.spec.limits.clone(), now_ms, seed)
    }

    /// What the manifest asks for beyond what `access` has.
    pub fn missing_grants(&self, access: &PluginAccess, kinds: &Kinds) -> Grants {
        let mut missing = Grants::default();
        for controller in
            self.manifest.controllers.iter().filter_map(|spec| ResolvedController::new(access, spec, &[], kinds))
        {
            controller.find_missing(&mut missing);
        }
        for webhook in &self.manifest.webhooks {
            let reader = ResolvedController::new(access, &self.manifest.reader_for(webhook), &[], kinds);
            reader.inspect(|reader| reader.find_missing_for(webhook, &mut missing));
        }
        let ungranted =
            self.manifest.http.iter().filter(|origin| !access.grants.http.iter().any(|grant| grant.covers(origin)));
        missing.http = ungranted.map(|origin| HttpGrant::for_origin(origin)).collect();
        missing.child_http = self.manifest.child_http && !access.grants.child_http;
        missing
    }

    /// Refuses a version that may not run, with the document that would let it.
    pub fn check(&self, access: &PluginAccess, kinds: &Kinds) -> Result<()> {
        for controller in &self.manifest.controllers {
            let length = access.plugin.len() + controller.name.len();
            ensure!(
                length <= 62,
                "the names {} and {} are too long together for a finalizer",
                access.plugin,
                controller.name
            );
        }
        let missing = self.missing_grants(access, kinds);
        if missing == Grants::default() {
            return Ok(());
        }
        let is_foreign = |kind: &KindName| !access.own_kinds.iter().any(|own| own.same_objects(kind));
        let foreign: String = self
            .defined_kinds()
            .iter()
            .filter(|kind| is_foreign(kind))
            .map(|kind| {
                format!("the CRD of {kind} was not installed for this plugin (see `windlass adopt --crd`), and ")
            })
            .collect();
        bail!(
            "{foreign}it asks for access that is not granted. To grant it, add to {}.yaml:\n{}",
            access.plugin,
            grant_document(&access.plugin, &missing)?
        )
    }
}

impl PluginVersion for Version {
    type Code = Bytes;

    fn digest(&self) -> &str {
        self.guest.digest()
    }

    fn spec(&self) -> &PluginSpec {
        &self.spec
    }

    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn under(&self, document: &PluginSpec) -> Self {
        Self { spec: PluginSpec { config: self.spec.config.clone(), ..document.clone() }, ..self.clone() }
    }

    /// Checked as if every kind were served, so that one that appears later finds its grant in place.
    fn check_access(&self, access: &PluginAccess, served: &Kinds) -> Result<()> {
        let mut expected = self.assumed_kinds(&[]);
        expected.extend(served.clone());
        self.check(access, &expected)
    }
}

pub fn grant_document(plugin: &str, grants: &Grants) -> Result<String> {
    let spec = serde_saphyr::to_string(&json!({"spec": {"grants": grants}}))?;
    Ok(format!("apiVersion: {}\nkind: Plugin\nmetadata:\n  name: {plugin}\n{spec}", document::API_VERSION))
}

/// Errors name the place and the rule but not the value, which may be secret.
fn check_config(manifest: &Manifest, config: &Value) -> Result<()> {
    let Some(schema) = &manifest.config_schema else { return Ok(()) };
    let validator = jsonschema::validator_for(schema).map_err(|error| anyhow!("configSchema is not valid: {error}"))?;
    let errors: Vec<_> = validator
        .iter_errors(config)
        .map(|error| format!("config{}: {}", error.instance_path(), error.masked()))
        .collect();
    ensure!(errors.is_empty(), "the config does not match the plugin's schema: {}", errors.join("; "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn manifest(controller: Value) -> Value {
        json!({"name": "a", "version": "1", "controllers": [controller]})
    }

    fn controller() -> Value {
        json!({"name": "main", "parent": {"apiVersion": "v1", "kind": "Pod"}})
    }

    #[test]
    fn a_config_error_names_the_place_and_not_the_value() {
        let mut manifest = manifest(controller());
        manifest["configSchema"] = json!({"properties": {"token": {"type": "integer"}}});
        let manifest = Manifest::parse(&manifest.to_string()).unwrap();
        let error = check_config(&manifest, &json!({"token": "hunter2"})).unwrap_err().to_string();
        assert!(error.contains("config/token") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn the_published_schema_refuses_a_misspelt_key() {
        let published = serde_json::from_str(include_str!("../../../wit/1.1.0/manifest.schema.json")).unwrap();
        let mut misspelt = controller();
        misspelt["finaliser"] = true.into();
        assert!(jsonschema::is_valid(&published, &manifest(controller())));
        assert!(!jsonschema::is_valid(&published, &manifest(misspelt)));
    }
}
