//! Has Helm leave objects alone. `helm uninstall` goes by the manifest in its own record of the release, and
//! `helm upgrade` by the live object, so the policy is put in both.

use crate::{api::Api, show::line, yaml};
use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, io::Read, sync::Arc};
use windlass_core::{
    api::request::{Method, Selection, object_path},
    k8s::{
        json,
        key::{Key, is_dns_label, is_object_name},
        kind::{Kind, KindName},
        object::Object,
        selector::LabelSelector,
    },
};

const POLICY: &str = "helm.sh/resource-policy";
/// Tells that policy from one that a user has set.
const POLICY_IS_OURS: &str = "windlass.dev/kept-for-helm";
/// Not the plugin's, whose next apply would remove the policy.
const MANAGER: &str = "windlass-adopt";
const MAX_RELEASE_BYTES: u64 = 64 << 20;
const SEPARATOR: &str = "\n---\n";

type Objects<'a> = Vec<(&'a Kind, &'a Object)>;

/// Returns a line for each release that any of the objects belongs to.
pub async fn spare(api: &Api, objects: Objects<'_>, dry_run: bool) -> Result<String> {
    let mut releases = BTreeMap::<Key, Objects>::new();
    for (kind, object) in objects {
        let annotations = object.tree_at("metadata.annotations");
        let [namespace, name] =
            ["namespace", "name"].map(|part| json::text(&annotations[format!("meta.helm.sh/release-{part}")]));
        if is_dns_label(namespace) && is_object_name(name) {
            releases.entry(Key::new(namespace, name)).or_default().push((kind, object));
        }
    }
    let mut text = String::new();
    for (release, objects) in releases {
        let is_installed = mark_release(api, &release, &objects, dry_run).await.with_context(|| {
            let namespace = &release.namespace;
            format!(
                "nothing was adopted, since `helm uninstall` of {release} would still delete it. For this command the \
                 host needs list and patch on Secrets in {namespace}"
            )
        })?;
        let is_kept = |object: &Object| object.value()["metadata"]["annotations"][POLICY] == "keep";
        for (kind, object) in objects.iter().filter(|(_, object)| is_installed && !dry_run && !is_kept(object)) {
            let patch =
                json!({"metadata": {"uid": object.uid, "annotations": {POLICY: "keep", POLICY_IS_OURS: "true"}}});
            api.write(Method::MergePatch, &object_path(kind, &object.key), MANAGER, &patch).await?;
        }
        let sentence = match (is_installed, dry_run) {
            (false, _) => format!(
                "The Helm release {release} is not in the cluster; if Helm keeps it elsewhere, do not uninstall it."
            ),
            (true, true) => format!("The Helm release {release} would be told to keep what is adopted."),
            (true, false) => format!("The Helm release {release} now keeps what is adopted when it is uninstalled."),
        };
        text += &format!("{}\n", line(&sentence));
    }
    Ok(text)
}

/// Every revision, since a roll-back makes an earlier one the latest. Returns whether there are any.
async fn mark_release(api: &Api, release: &Key, objects: &Objects<'_>, dry_run: bool) -> Result<bool> {
    let match_labels = [("owner".into(), "helm".into()), ("name".into(), release.name.to_string())].into();
    let selector = LabelSelector { match_labels, ..LabelSelector::default() };
    for storage in ["Secret", "ConfigMap"] {
        let kind = Arc::new(Kind::assume(&KindName::new("v1", storage), &[]));
        let revisions = match api.list(&Selection::new(&kind, &release.namespace, selector.clone()), None).await {
            Err(error) if storage == "ConfigMap" && error.code() == Some(403) => break,
            page => page?.objects,
        };
        for revision in &revisions {
            let stored = revision.tree_at("data.release");
            let marked = mark_revision(json::text(&stored), kind.name.is_secret(), &release.namespace, objects);
            let Some(marked) = marked.with_context(|| format!("cannot read {storage} {}", revision.key))? else {
                continue;
            };
            let path = object_path(&kind, &revision.key) + if dry_run { "?dryRun=All" } else { "" };
            let patch = json!({"metadata": revision.pin(), "data": {"release": marked}});
            api.write(Method::MergePatch, &path, MANAGER, &patch).await?;
        }
        if !revisions.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Helm stores JSON, gzipped, in base64, and a Secret adds base64 of its own. `None` if nothing needs to change.
fn mark_revision(stored: &str, is_secret: bool, namespace: &str, objects: &Objects) -> Result<Option<String>> {
    let packed = STANDARD.decode(if is_secret { STANDARD.decode(stored)? } else { stored.into() })?;
    let mut release: Value =
        serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(&*packed).take(MAX_RELEASE_BYTES)))?;
    ensure!(release.is_object(), "it holds no release");
    let manifest = json::text(&release["manifest"]);
    let documents =
        manifest.split(SEPARATOR).map(|document| marked(document, namespace, objects).unwrap_or(document.into()));
    let marked = documents.collect::<Vec<_>>().join(SEPARATOR);
    if marked == manifest {
        return Ok(None);
    }
    release["manifest"] = marked.into();
    let mut packed = vec![];
    GzEncoder::new(&*json::to_bytes(&release), Compression::best()).read_to_end(&mut packed)?;
    let text = STANDARD.encode(packed);
    Ok(Some(if is_secret { STANDARD.encode(text) } else { text }))
}

/// `None` unless the document holds one of the objects, and lacks the policy.
fn marked(document: &str, namespace: &str, objects: &Objects) -> Option<String> {
    let mut value = yaml::documents::<Value>(&format!("{document}\n")).ok()?.pop()?;
    let is_adopted = |written: &Value| {
        let (metadata, name) = (&written["metadata"], KindName::of(written));
        let namespace = metadata["namespace"].as_str().filter(|given| !given.is_empty()).unwrap_or(namespace);
        objects.iter().any(|(kind, object)| {
            name.as_ref().is_some_and(|name| name.same_objects(&kind.name))
                && metadata["name"] == *object.key.name
                && (!kind.namespaced || namespace == &*object.key.namespace)
        })
    };
    let comments: String = document.split_inclusive('\n').take_while(|line| line.starts_with(['#', '-'])).collect();
    // Helm reads no policy from a list's items, so they are left out of the release.
    if let Some(items) = value.get_mut("items").and_then(Value::as_array_mut) {
        (items.extract_if(.., |item| is_adopted(item)).count() > 0).then_some(())?;
    } else {
        (is_adopted(&value) && value["metadata"]["annotations"][POLICY] != "keep").then_some(())?;
        json::overlay(&mut value, json!({"metadata": {"annotations": {POLICY: "keep"}}}));
    }
    Some(comments + yaml::print(&[value]).ok()?.trim_start_matches("---\n"))
}
