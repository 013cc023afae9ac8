//! Asks the cluster which of some kinds it serves.

use super::Api;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    api::{error::ApiError, request::group_path},
    k8s::kind::{Kind, KindName, Kinds},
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
            let Some(body) = self.read(&group_path(&api_version)).await? else { continue };
            let list: ResourceList = serde_json::from_slice(&body).map_err(ApiError::no_answer)?;
            let resources = list.resources.unwrap_or_default();
            for name in names {
                let Some(found) = resources.iter().find(|found| found.kind == name.kind && !found.name.contains('/'))
                else {
                    continue;
                };
                let has_status = resources.iter().any(|other| other.name.strip_suffix("/status") == Some(&found.name));
                let kind =
                    Kind { name: name.clone(), plural: found.name.clone(), namespaced: found.namespaced, has_status };
                kinds.insert(name, Arc::new(kind));
            }
        }
        Ok(kinds)
    }
}
