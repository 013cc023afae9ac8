//! Asks the cluster which kinds it serves. An aggregated API that is down spoils nothing but its own kinds.

use super::Api;
use anyhow::anyhow;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};
use windlass_core::{
    api::{error::ApiError, request::group_path},
    k8s::{
        discovery::{Fact, ServedKind, ServerVersion, VERSION},
        json,
        kind::{Discovery, Kind, KindName, Kinds},
    },
};

/// After this the API server's summary is asked instead, which never waits for an aggregated API.
const GROUP_PATIENCE: Duration = Duration::from_secs(2);
const GROUPS_AT_ONCE: usize = 8;
pub(super) const SUMMARY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                       application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// By group and version. `None` for an aggregated API that is down.
type Catalogue<'a> = BTreeMap<&'a str, Option<Vec<Resource>>>;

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
    /// An entry of the summary, and its subresources.
    fn of_summary(entry: &Value) -> impl Iterator<Item = Self> {
        let plural = json::text(&entry["resource"]);
        let new = move |name: String, from: &Value| Self {
            name,
            kind: json::text(&from["responseKind"]["kind"]).into(),
            namespaced: entry["scope"] == "Namespaced",
            verbs: Some(json::items(&from["verbs"]).iter().map(|verb| json::text(verb).into()).collect()),
        };
        let subresources = json::items(&entry["subresources"]).iter();
        subresources
            .map(move |sub| new(format!("{plural}/{}", json::text(&sub["subresource"])), sub))
            .chain([new(plural.into(), entry)])
    }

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
    /// Kinds in `known` stay as they are while their API is down. Built-in ones are not even asked about: they do not
    /// come and go.
    pub async fn discover(&self, names: &[KindName], known: &Kinds) -> Result<Discovery, ApiError> {
        let is_settled = |name: &KindName| name.is_built_in() && known.contains_key(name);
        let asked: BTreeSet<_> = names.iter().filter(|name| !is_settled(name)).map(|name| &*name.api_version).collect();
        let catalogue = self.catalogue(asked).await?;
        let mut discovery = Discovery::default();
        for name in names {
            let kind = match catalogue.get(&*name.api_version).and_then(Option::as_ref) {
                Some(resources) => (resources.iter())
                    .find(|found| found.kind == name.kind && !found.name.contains('/'))
                    .map(|found| found.kind(&name.api_version, resources)),
                None => {
                    discovery.unanswered.extend((!known.contains_key(name)).then(|| name.clone()));
                    known.get(name).cloned()
                }
            };
            discovery.kinds.extend(kind.map(|kind| (name.clone(), kind)));
        }
        Ok(discovery)
    }

    /// `None` only if the cluster surely lacks it.
    pub async fn discover_one(&self, name: &KindName) -> Result<Option<Arc<Kind>>, ApiError> {
        let mut discovery = self.discover(std::slice::from_ref(name), &Kinds::new()).await?;
        if !discovery.unanswered.is_empty() {
            let message = format!("the API of {name} is down; mend or delete its APIService");
            return Err(ApiError::rejected(503, "ServiceUnavailable", &message));
        }
        Ok(discovery.kinds.remove(name))
    }

    /// Every kind that can be listed and patched, in one version each. Events are left out, for their number.
    pub async fn discover_listable(&self) -> Result<Vec<Arc<Kind>>, ApiError> {
        let list = self.read_json("/apis").await?;
        let versions = json::items(&list["groups"]).iter().flat_map(|group| json::items(&group["versions"]));
        let mut api_versions = vec!["v1"];
        api_versions.extend(versions.map(|version| json::text(&version["groupVersion"])));
        let catalogue = self.catalogue(api_versions.iter().copied().collect()).await?;
        let mut kinds: Vec<Arc<Kind>> = vec![];
        for api_version in api_versions {
            let Some(resources) = &catalogue[api_version] else {
                tracing::warn!("the API {api_version} is down, so its kinds are left out");
                continue;
            };
            for resource in resources.iter().filter(|resource| resource.allows("list") && resource.allows("patch")) {
                let kind = resource.kind(api_version, resources);
                let is_event = kind.name.is_built_in() && kind.name.kind == "Event";
                if !is_event && !kinds.iter().any(|known| known.name.same_objects(&kind.name)) {
                    kinds.push(kind);
                }
            }
        }
        Ok(kinds)
    }

    /// What a guest may discover, by name.
    pub async fn facts(&self) -> Result<BTreeMap<String, Fact>, ApiError> {
        let version = ServerVersion::parse(json::text(&self.read_json("/version").await?["gitVersion"]));
        let version = version.ok_or_else(|| ApiError::no_answer(anyhow!("the server's version is not a number")))?;
        let mut facts = BTreeMap::from([(VERSION.into(), Fact::Version(version))]);
        for path in ["/api", "/apis"] {
            let summary = Self { accept: Some(SUMMARY), ..self.clone() }.read_json(path).await?;
            let groups =
                summary["items"].as_array().ok_or_else(|| ApiError::no_answer(anyhow!("discovery has no summary")))?;
            for (group, entry) in
                groups.iter().flat_map(|group| json::items(&group["versions"]).iter().map(move |one| (group, one)))
            {
                let api_version = [&group["metadata"]["name"], &entry["version"]].map(json::text).join("/");
                let api_version = api_version.trim_start_matches('/');
                let resources = json::items(&entry["resources"]).iter().flat_map(Resource::of_summary);
                let resources = resources.filter(|resource| !resource.name.contains('/') && !resource.kind.is_empty());
                let mut kinds: Vec<_> =
                    resources.map(|resource| ServedKind::from(&*resource.kind(api_version, &[]))).collect();
                kinds.sort();
                let is_down = entry["freshness"] == "Stale";
                facts.insert(api_version.into(), if is_down { Fact::Down } else { Fact::Kinds(kinds) });
            }
        }
        Ok(facts)
    }

    /// A dead API can fail in any way, and so can the API server. Only the summary tells them apart.
    async fn catalogue<'a>(&self, api_versions: BTreeSet<&'a str>) -> Result<Catalogue<'a>, ApiError> {
        let requests: Vec<_> = api_versions.iter().map(|api_version| self.resources(api_version)).collect();
        let answers: Vec<_> = stream::iter(requests).buffered(GROUPS_AT_ONCE).collect().await;
        let mut summary = Value::Null;
        if answers.iter().any(Result::is_err) {
            summary = Self { accept: Some(SUMMARY), ..self.clone() }.read_json("/apis").await.unwrap_or_default();
        }
        let mut catalogue = Catalogue::new();
        for (api_version, answer) in api_versions.into_iter().zip(answers) {
            let resources = match (answer, summarised(&summary, api_version)) {
                (Ok(resources), _) => Some(resources),
                (Err(_), Some(entry)) if entry["freshness"] == "Stale" => None,
                (Err(_), Some(entry)) => {
                    Some(json::items(&entry["resources"]).iter().flat_map(Resource::of_summary).collect())
                }
                (Err(error), None) => return Err(error),
            };
            catalogue.insert(api_version, resources);
        }
        Ok(catalogue)
    }

    async fn resources(&self, api_version: &str) -> Result<Vec<Resource>, ApiError> {
        let path = group_path(api_version);
        // The core group is never aggregated, and the summary lacks it.
        let patience = if api_version == "v1" { Duration::MAX } else { GROUP_PATIENCE };
        let answer = tokio::time::timeout(patience, self.read(&path)).await.map_err(ApiError::no_answer)?;
        let Some(body) = answer? else { return Ok(vec![]) };
        let list: ResourceList = serde_json::from_slice(&body).map_err(ApiError::no_answer)?;
        Ok(list.resources.unwrap_or_default())
    }

    pub(super) async fn read_json(&self, path: &str) -> Result<Value, ApiError> {
        serde_json::from_slice(&self.read(path).await?.unwrap_or_default()).map_err(ApiError::no_answer)
    }
}

fn summarised<'a>(summary: &'a Value, api_version: &str) -> Option<&'a Value> {
    let (group, version) = api_version.split_once('/')?;
    let group = json::items(&summary["items"]).iter().find(|item| item["metadata"]["name"] == group)?;
    json::items(&group["versions"]).iter().find(|entry| entry["version"] == version)
}
