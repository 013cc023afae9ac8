//! What the host must remember about a plugin across restarts, kept in a ConfigMap.

use crate::{
    api::{self, Selection},
    host::Host,
    upgrade::releases::Releases,
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use windlass_core::{
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName, Kinds},
        marks::PLUGIN_LABEL,
        selector::LabelSelector,
    },
    pass::write::Method,
    spec::manifest::{ChildSpec, ControllerSpec, Manifest},
};

const FORMAT: u32 = 1;
const MAX_CONFLICTS: u32 = 10;
const DATA_KEY: &str = "record.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    format: u32,
    /// Every controller that has ever run, as it was last declared: its finalizers may still be out there.
    pub controllers: BTreeMap<String, ControllerSpec>,
    /// By controller: child kinds that it no longer declares, and whose children may remain.
    pub retired: BTreeMap<String, Vec<ChildSpec>>,
    /// The fingerprint of a version that was uninstalled, and that stays off while its source still offers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uninstalled: Option<String>,
    pub releases: Releases,
    /// The ConfigMap's resourceVersion, or 0 when there is none.
    #[serde(skip)]
    stored_as: u64,
}

fn locate(host: &Host, plugin: &str) -> (Kind, Key) {
    (
        Kind::assume(&KindName::new("v1", "ConfigMap"), &[]),
        Key::new(&host.state_namespace, &format!("windlass.{plugin}")),
    )
}

impl Record {
    pub async fn load(host: &Host, plugin: &str) -> Result<Self> {
        let (kind, key) = locate(host, plugin);
        let context = || format!("cannot read the ConfigMap {key}");
        let Some(map) = host.api.get(&kind, &key).await.with_context(context)? else { return Ok(Self::default()) };
        let record: Self = serde_json::from_str(json::text(&map.value()["data"][DATA_KEY])).with_context(context)?;
        ensure!(record.format <= FORMAT, "the ConfigMap {key} was written by a newer Windlass");
        Ok(Self { stored_as: map.version, ..record })
    }

    /// Stores the changed record, unless nothing changed. If another replica got there first, its record is changed.
    pub async fn update(&mut self, host: &Host, plugin: &str, change: impl Fn(&mut Self)) -> Result<()> {
        let (kind, key) = locate(host, plugin);
        let mut conflicts = 0;
        loop {
            let mut changed = self.clone();
            change(&mut changed);
            if changed == *self {
                return Ok(());
            }
            changed.format = FORMAT;
            // No object has version 1, so that can only create.
            let metadata = json!({"name": key.name, "resourceVersion": self.stored_as.max(1).to_string()});
            let body = json!({
                "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata,
                "data": {DATA_KEY: serde_json::to_string(&changed)?},
            });
            let written = host.api.write(Method::Apply, &api::object_path(&kind, &key), "windlass", &body).await;
            match written.and_then(|map| api::parse_object(&kind, &map)) {
                Ok(map) => {
                    *self = Self { stored_as: map.version, ..changed };
                    return Ok(());
                }
                Err(error) if error.code() == Some(409) && conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                    *self = Self::load(host, plugin).await?;
                }
                Err(error) => return Err(error).with_context(|| format!("cannot write the ConfigMap {key}")),
            }
        }
    }

    pub fn retired_of(&self, controller: &str) -> &[ChildSpec] {
        self.retired.get(controller).map_or(&[], Vec::as_slice)
    }

    pub fn retired_kinds(&self) -> impl Iterator<Item = KindName> {
        self.retired.values().flatten().map(ChildSpec::kind_name)
    }

    /// Takes in a new manifest. Child kinds that it drops become retired.
    pub fn declare(&mut self, manifest: &Manifest) {
        for controller in &manifest.controllers {
            let earlier = self.controllers.insert(controller.name.clone(), controller.clone());
            let retired = self.retired.entry(controller.name.clone()).or_default();
            retired.extend(earlier.into_iter().flat_map(|earlier| earlier.children));
            retired.retain(|old| !controller.children.iter().any(|new| new.kind_name().same_objects(&old.kind_name())));
        }
        self.retired.retain(|_, retired| !retired.is_empty());
    }

    /// The retired kinds of which the plugin has no object left. One that cannot be listed is kept.
    pub async fn spent_kinds(&self, host: &Host, plugin: &str, kinds: &Kinds) -> Vec<KindName> {
        let labels =
            LabelSelector { match_labels: [(PLUGIN_LABEL.into(), plugin.into())].into(), ..LabelSelector::default() };
        let mut spent = vec![];
        'kinds: for kind in self.retired_kinds().filter_map(|name| kinds.get(&name)).collect::<Vec<_>>() {
            for namespace in host.cache.scopes(kind) {
                let page = host.api.list(&Selection::new(kind, namespace, labels.clone()), None).await;
                if !page.is_ok_and(|page| page.objects.is_empty() && page.next.is_none()) {
                    continue 'kinds;
                }
            }
            spent.push(kind.name.clone());
        }
        spent
    }

    pub fn forget_kinds(&mut self, kinds: &[KindName]) {
        self.retired.values_mut().for_each(|retired| retired.retain(|child| !kinds.contains(&child.kind_name())));
        self.retired.retain(|_, retired| !retired.is_empty());
    }
}
