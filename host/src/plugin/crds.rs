//! Installs a plugin's CRDs, and never touches one that is someone else's.

use crate::api::Api;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use windlass_core::{
    api::{
        reply::parse_object,
        request::{Method, object_path},
    },
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
        marks::{HASH, PLUGIN_LABEL},
        object::Object,
    },
    spec::{crd, crd_breaks, crd_rules, manifest::Manifest},
    webhook::configuration,
};

/// Set only by the create and by `windlass adopt`, so it is evidence that the CRD is the plugin's.
const INSTALLED_FOR: &str = "windlass.dev/installed-for";

/// How far a migration has got. Every install removes it, since the storage version may change and change back.
pub const MIGRATING: &str = "windlass.dev/migrating";

/// One of the manifest's CRDs, beside what the cluster has under its name.
pub struct Definition<'a> {
    plugin: &'a str,
    pub wanted: &'a Value,
    pub live: Option<Object>,
    /// The plugin converts its versions.
    pub converts: bool,
}

pub fn kind() -> Kind {
    Kind::assume(&crd::kind_name(), &[])
}

pub async fn survey<'a>(api: &Api, plugin: &'a str, manifest: &'a Manifest) -> Result<Vec<Definition<'a>>> {
    let mut definitions = vec![];
    for wanted in &manifest.crds {
        definitions.push(Definition::read(api, plugin, manifest, wanted).await?);
    }
    Ok(definitions)
}

/// Replaces the whole of `spec.conversion`, whoever wrote it. Returns the CRD if that changed it.
pub async fn set_conversion(api: &Api, plugin: &str, live: &Object, conversion: &Value) -> Result<Option<Object>> {
    if live.tree_at("spec.conversion") == *conversion {
        return Ok(None);
    }
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": live.uid},
        {"op": "add", "path": "/spec/conversion", "value": conversion},
    ]);
    let (path, manager) = (object_path(&kind(), &live.key), format!("windlass/{plugin}"));
    let written =
        api.write(Method::JsonPatch, &path, &manager, &patch).await.and_then(|one| parse_object(&kind(), &one));
    written.map(Some).with_context(|| format!("cannot set the conversion of the CRD {}", live.key))
}

impl<'a> Definition<'a> {
    pub async fn read(api: &Api, plugin: &'a str, manifest: &Manifest, wanted: &'a Value) -> Result<Self> {
        let name = crd::name(wanted);
        let live =
            api.get(&kind(), &Key::new("", name)).await.with_context(|| format!("cannot read the CRD {name}"))?;
        Ok(Self { plugin, wanted, live, converts: manifest.hub_of(&crd::defined_kind(wanted)).is_some() })
    }

    /// Whether it is the plugin's own, or will be once it is installed.
    pub fn is_own(&self) -> bool {
        self.live.as_ref().is_none_or(|live| live.value()["metadata"]["annotations"][INSTALLED_FOR] == self.plugin)
    }

    /// The kind that the plugin may treat as its own. A CRD that exists decides, whatever the manifest says.
    pub fn own_kind(&self) -> Option<KindName> {
        self.is_own().then(|| {
            self.live.as_ref().map_or_else(|| crd::defined_kind(self.wanted), |live| crd::defined_kind(&live.value()))
        })
    }

    /// False when it is someone else's or already as wanted.
    pub fn is_due(&self) -> bool {
        self.is_own() && !self.is_installed_as(self.wanted)
    }

    fn is_installed_as(&self, definition: &Value) -> bool {
        self.live.as_ref().is_some_and(|live| live.marks.hash.as_deref() == Some(&json::hash(definition.clone())))
    }

    /// Storing as before, so that the version before can still read every object.
    fn on_trial(&self) -> Value {
        let live = self.live.as_ref().filter(|_| self.converts);
        live.map_or_else(|| self.wanted.clone(), |live| crd::with_storage_of(&live.value(), self.wanted))
    }

    /// What installing it would take away from the objects that exist.
    pub fn breakage(&self) -> Option<String> {
        self.breaks().filter(|_| self.is_due())
    }

    /// The bounds and CEL rules that installing it would add or drop.
    pub fn changed_rules(&self) -> Vec<String> {
        let phrases = self.live.iter().flat_map(|live| crd_rules::between(&live.value(), self.wanted));
        phrases.map(|phrase| format!("The CRD {} {phrase}", crd::name(self.wanted))).collect()
    }

    fn breaks(&self) -> Option<String> {
        let breaks = crd_breaks::between(&self.live.as_ref()?.value(), self.wanted, self.converts);
        (!breaks.is_empty())
            .then(|| json::clip(&format!("the CRD {} {}", crd::name(self.wanted), breaks.join(", ")), 512))
    }

    pub fn check_adoptable(&self) -> Result<()> {
        let Some(live) = self.live.as_ref().filter(|_| !self.is_own()) else { return Ok(()) };
        let (name, value) = (crd::name(self.wanted), live.value());
        if let Some(other) = value["metadata"]["annotations"][INSTALLED_FOR].as_str() {
            bail!("the CRD {name} is the plugin {other}'s; uninstall that, and remove the annotation {INSTALLED_FOR}");
        }
        ensure!(!live.terminating, "the CRD {name} is being deleted");
        ensure!(value["metadata"]["ownerReferences"].is_null(), "the CRD {name} has an owner, and would go with it");
        ensure!(
            crd::defined_kind(&value).kind == crd::defined_kind(self.wanted).kind,
            "the CRD {name} is for another kind"
        );
        ensure!(
            self.converts || value["spec"]["conversion"]["strategy"] != "Webhook",
            "the CRD {name} needs its old conversion webhook"
        );
        self.breaks().map_or(Ok(()), |how| {
            bail!(
                "in the plugin's version {how}. Widen its schema or, if every object complies, narrow the CRD by hand"
            )
        })
    }

    /// Makes it the plugin's own. The next install brings it up to date.
    pub async fn adopt(&self, api: &Api) -> Result<()> {
        let Some(live) = self.live.as_ref().filter(|_| !self.is_own()) else { return Ok(()) };
        let patch = json!({"metadata": {"uid": live.uid, "annotations": {INSTALLED_FOR: self.plugin}}});
        let written = api.write(Method::MergePatch, &object_path(&kind(), &live.key), "windlass-adopt", &patch).await;
        written.map(drop).with_context(|| format!("cannot take over the CRD {}", live.key))
    }

    /// Creates or updates it, if that is due. `conversion` is for one that the plugin converts.
    pub async fn install(mut self, api: &Api, conversion: &Value, is_last_good: bool) -> Result<()> {
        let body = if is_last_good { self.wanted.clone() } else { self.on_trial() };
        let Some(live) = &self.live else {
            return self.apply(api, body, self.converts.then_some(conversion)).await.map(drop);
        };
        // There is no moment at which it has versions that differ and no conversion.
        if self.converts {
            self.live = set_conversion(api, self.plugin, live, conversion).await?.or(self.live);
        }
        let converted = self.live_conversion();
        if !self.is_installed_as(&body) {
            let live = self.apply(api, body, converted.as_ref()).await?;
            if converted.is_some() && !self.converts {
                set_conversion(api, self.plugin, &live, &json!({"strategy": "None"})).await?;
            }
        }
        Ok(())
    }

    /// For one that was installed while its plugin was on trial.
    pub async fn switch_storage(&self, api: &Api) -> Result<()> {
        if self.is_due() && self.is_installed_as(&self.on_trial()) {
            self.apply(api, self.wanted.clone(), self.live_conversion().as_ref()).await?;
        }
        Ok(())
    }

    fn live_conversion(&self) -> Option<Value> {
        let live = self.live.as_ref()?.value();
        configuration::converter(&live, self.plugin).map(|_| live["spec"]["conversion"].clone())
    }

    async fn apply(&self, api: &Api, mut body: Value, conversion: Option<&Value>) -> Result<Object> {
        let hash = json::hash(body.clone());
        conversion.inspect(|conversion| body["spec"]["conversion"] = (*conversion).clone());
        let marks =
            json!({"labels": {PLUGIN_LABEL: self.plugin}, "annotations": {INSTALLED_FOR: self.plugin, HASH: hash}});
        json::overlay(&mut body["metadata"], marks);
        let name = crd::name(self.wanted);
        let (path, manager) = (object_path(&kind(), &Key::new("", name)), format!("windlass/{}", self.plugin));
        let mut pin = self.live.as_ref().map(Object::pin);
        if self.live.as_ref().is_some_and(|live| live.value()["metadata"]["annotations"][MIGRATING].is_string()) {
            let mut patch = json!({"metadata": pin});
            patch["metadata"]["annotations"] = json!({MIGRATING: null});
            pin = Some(parse_object(&kind(), &api.write(Method::MergePatch, &path, &manager, &patch).await?)?.pin());
        }
        // Version "1" makes the apply a create that cannot overwrite a CRD made in the meantime.
        json::overlay(&mut body["metadata"], pin.unwrap_or_else(|| json!({"resourceVersion": "1"})));
        let written = api.write(Method::Apply, &path, &manager, &body).await;
        let live = written.and_then(|one| parse_object(&kind(), &one));
        live.inspect(|_| tracing::info!(crd = name, "installed a CRD"))
            .with_context(|| format!("cannot install the CRD {name}"))
    }
}
