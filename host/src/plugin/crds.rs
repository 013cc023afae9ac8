//! Installs a plugin's CRDs, and never touches one that is someone else's.

use crate::api::Api;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use windlass_core::{
    api::request::{Method, object_path},
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
        marks::{HASH, PLUGIN_LABEL},
        object::Object,
    },
    spec::{crd, crd_breaks},
};

/// Set only by the create and by `windlass adopt`, so it is evidence that the CRD is the plugin's.
const INSTALLED_FOR: &str = "windlass.dev/installed-for";

/// One of the manifest's CRDs, beside what the cluster has under its name.
pub struct Definition<'a> {
    plugin: &'a str,
    pub wanted: &'a Value,
    pub live: Option<Object>,
}

pub fn kind() -> Kind {
    Kind::assume(&crd::kind_name(), &[])
}

pub async fn survey<'a>(api: &Api, plugin: &'a str, crds: &'a [Value]) -> Result<Vec<Definition<'a>>> {
    let mut definitions = vec![];
    for wanted in crds {
        let name = crd::name(wanted);
        let live =
            api.get(&kind(), &Key::new("", name)).await.with_context(|| format!("cannot read the CRD {name}"))?;
        definitions.push(Definition { plugin, wanted, live });
    }
    Ok(definitions)
}

impl Definition<'_> {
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
        let hash = json::hash(self.wanted.clone());
        self.is_own() && self.live.as_ref().is_none_or(|live| live.marks.hash.as_deref() != Some(&hash))
    }

    /// What installing it would take away from the objects that exist.
    pub fn breakage(&self) -> Option<String> {
        self.breaks().filter(|_| self.is_due())
    }

    fn breaks(&self) -> Option<String> {
        let breaks = crd_breaks::between(&self.live.as_ref()?.value(), self.wanted);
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
            value["spec"]["conversion"]["strategy"] != "Webhook",
            "the CRD {name} needs its old conversion webhook"
        );
        self.breaks().map_or(Ok(()), |how| bail!("in the plugin's version {how}"))
    }

    /// Makes it the plugin's own. The next install brings it up to date.
    pub async fn adopt(&self, api: &Api) -> Result<()> {
        let Some(live) = self.live.as_ref().filter(|_| !self.is_own()) else { return Ok(()) };
        let patch = json!({"metadata": {"uid": live.uid, "annotations": {INSTALLED_FOR: self.plugin}}});
        let written = api.write(Method::MergePatch, &object_path(&kind(), &live.key), "windlass-adopt", &patch).await;
        written.map(drop).with_context(|| format!("cannot take over the CRD {}", live.key))
    }

    /// Creates or updates it, if that is due.
    pub async fn install(&self, api: &Api) -> Result<()> {
        if !self.is_due() {
            return Ok(());
        }
        let hash = json::hash(self.wanted.clone());
        let mut body = self.wanted.clone();
        let marks =
            json!({"labels": {PLUGIN_LABEL: self.plugin}, "annotations": {INSTALLED_FOR: self.plugin, HASH: hash}});
        json::overlay(&mut body["metadata"], marks);
        // Version "1" makes the apply a create that cannot overwrite a CRD made in the meantime.
        json::overlay(
            &mut body["metadata"],
            self.live.as_ref().map_or_else(|| json!({"resourceVersion": "1"}), Object::pin),
        );
        let name = crd::name(self.wanted);
        let path = object_path(&kind(), &Key::new("", name));
        api.write(Method::Apply, &path, &format!("windlass/{}", self.plugin), &body)
            .await
            .with_context(|| format!("cannot install the CRD {name}"))?;
        tracing::info!(crd = name, "installed a CRD");
        Ok(())
    }
}
