//! Asks the cluster which kinds it serves.

use super::Api;
use serde::Deserialize;
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    api::{error::ApiError, request::group_path},
    k8s::{
        json,
        kind::{Kind, KindName, Kinds},
    },
};

#[derive(Default, Deserialize)]
struct ResourceList {
    resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
    verbs: Option<Vec<String>>,
}

impl Resource {
    fn kind(&self, api_version: &str, siblings: &[Self]) -> Arc<Kind> {
        let has_status = siblings.iter().any(|other| other.name.strip_suffix("/status") == Some(&self.name));
        let name = KindName::new(api_version, &self.kind);
        Arc::new(Kind { name, plural: self.name.clone(), namespaced: self.namespaced, has_status })
    }

    fn allows(&self, verb: &str) -> bool {
        !self.name.contains('/') && self.verbs.iter().flatten().any(|allowed| allowed == verb)
    }
}

impl Api {
    /// Built-in kinds that are in `known` are not asked about again: they do not come and go.
    pub async fn discover(&self, names: impl IntoIterator<Item = KindName>, known: &Kinds) -> Result<Kinds, ApiError> {
        let mut kinds = Kinds::new();
        let mut groups = BTreeMap::<String, Vec<KindName>>::new();
        for name in names {
            match known.get(&name).filter(|_| name.is_built_in()) {
                Some(kind) => drop(kinds.insert(name, kind.clone())),
                None => groups.entry(name.api_version.clone()).or_default().push(name),
            }
        }
        for (api_version, names) in groups {
            let resources = self.resources(&api_version).await?;
            for name in names {
                let Some(found) = resources.iter().find(|found| found.kind == name.kind && !found.name.contains('/'))
                else {
                    continue;
                };
                kinds.insert(name, found.kind(&api_version, &resources));
            }
        }
        Ok(kinds)
    }

    /// Every kind that can be listed and patched, in one version each. Events are left out, for their number.
    pub async fn discover_listable(&self) -> Result<Vec<Arc<Kind>>, ApiError> {
        let body = self.read("/apis").await?.unwrap_or_default();
        let list: Value = serde_json::from_slice(&body).map_err(ApiError::no_answer)?;
        let versions = json::items(&list["groups"]).iter().flat_map(|group| json::items(&group["versions"]));
        let mut api_versions = vec!["v1"];
        api_versions.extend(versions.map(|version| json::text(&version["groupVersion"])));
        let mut kinds: Vec<Arc<Kind>> = vec![];
        for api_version in api_versions {
            let resources = match self.resources(api_version).await {
                // An aggregated API whose server is down, as a metrics server often is.
                Err(error) if error.code() == Some(503) => {
                    tracing::warn!("cannot discover the kinds of {api_version}: {error}");
                    continue;
                }
                resources => resources?,
            };
            for resource in resources.iter().filter(|resource| resource.allows("list") && resource.allows("patch")) {
                let kind = resource.kind(api_version, &resources);
                let is_event = kind.name.is_built_in() && kind.name.kind == "Event";
                if !is_event && !kinds.iter().any(|known| known.name.same_objects(&kind.name)) {
                    kinds.push(kind);
                }
            }
        }
        Ok(kinds)
    }

    async fn resources(&self, api_version: &str) -> Result<Vec<Resource>, ApiError> {
        let Some(body) = self.read(&group_path(api_version)).await? else { return Ok(vec![]) };
        let list: ResourceList = serde_json::from_slice(&body).map_err(ApiError::no_answer)?;
        Ok(list.resources.unwrap_or_default())
    }
}
