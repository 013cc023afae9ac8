//! A kind as people type it for kubectl.

use super::{Api, discovery::SUMMARY};
use anyhow::{Result, bail};
use serde_json::Value;
use windlass_core::k8s::{
    json,
    kind::{Kind, KindName},
};

impl Api {
    /// By its name, singular, plural or short name in any case, with `.GROUP` or `.VERSION.GROUP` if need be.
    pub async fn kind_called(&self, word: &str) -> Result<Kind> {
        let mut found = vec![];
        for path in ["/api", "/apis"] {
            let summary = Self { accept: Some(SUMMARY), ..self.clone() }.read_json(path).await?;
            found.extend(json::items(&summary["items"]).iter().filter_map(|group| find(group, &word.to_lowercase())));
        }
        match &found[..] {
            [] => bail!("the cluster has no kind called {word:?}"),
            [only] => Ok(only.clone()),
            [first, ..] if first.name.is_built_in() => Ok(first.clone()),
            all => {
                let all = Vec::from_iter(all.iter().map(|kind| format!("{}.{}", kind.plural, kind.name.group())));
                bail!("{word:?} could be {}", all.join(" or "))
            }
        }
    }
}

/// A group's versions are listed with the preferred one first.
fn find(group: &Value, word: &str) -> Option<Kind> {
    let (group_name, (word, suffix)) =
        (json::text(&group["metadata"]["name"]), word.split_once('.').unwrap_or((word, "")));
    json::items(&group["versions"]).iter().find_map(|entry| {
        let version = json::text(&entry["version"]);
        ["", group_name, &format!("{version}.{group_name}")].contains(&suffix).then_some(())?;
        let resource = json::items(&entry["resources"]).iter().find(|resource| {
            let names = [&resource["resource"], &resource["singularResource"], &resource["responseKind"]["kind"]];
            let mut names = names.into_iter().chain(json::items(&resource["shortNames"])).filter_map(Value::as_str);
            !word.is_empty() && names.any(|name| name.eq_ignore_ascii_case(word))
        })?;
        let api_version = format!("{group_name}/{version}");
        Some(Kind {
            name: KindName::new(api_version.trim_start_matches('/'), json::text(&resource["responseKind"]["kind"])),
            plural: json::text(&resource["resource"]).into(),
            namespaced: resource["scope"] == "Namespaced",
            has_status: false,
        })
    })
}
