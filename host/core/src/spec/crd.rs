//! The CRDs that a plugin brings.

use crate::k8s::key::is_dns_label;
use crate::k8s::{json, kind::KindName};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

pub fn kind_name() -> KindName {
    KindName::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

pub fn name(crd: &Value) -> &str {
    json::text(&crd["metadata"]["name"])
}

pub fn defines(crd: &Value, kind: &KindName) -> bool {
    crd["spec"]["group"] == kind.group() && crd["spec"]["names"]["kind"] == kind.kind
}

/// Refuses a CRD that no plugin may install, and drops what only the server may set.
pub fn check(crd: &mut Value) -> Result<()> {
    ensure!(KindName::of(crd) == Some(kind_name()), "every entry of crds must be a {}", kind_name());
    let (name, spec) = (name(crd).to_owned(), &crd["spec"]);
    let group = json::text(&spec["group"]);
    let expected = format!("{}.{group}", json::text(&spec["names"]["plural"]));
    ensure!(name == expected, "the CRD {name:?} must be named {expected:?}");
    ensure!(name.split('.').all(is_dns_label), "{name:?} is not a CRD name");
    ensure!(group.contains('.'), "the group of the CRD {name} must be a domain with a dot in it");
    let under = |domain: &str| group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ensure!(
        !(under("k8s.io") || under("kubernetes.io") || group == "windlass.dev"),
        "the CRD {name} is in a reserved group"
    );
    // A conversion webhook would have the API server send objects to an address the plugin chose.
    ensure!(
        spec["conversion"]["strategy"] != "Webhook",
        "the CRD {name} may not use a conversion webhook of its own; see the manifest's conversions"
    );
    let versions = json::items(&spec["versions"]);
    let has_schema = |version: &Value| version["schema"]["openAPIV3Schema"].is_object();
    ensure!(!versions.is_empty() && versions.iter().all(has_schema), "every version of the CRD {name} needs a schema");
    let stored = versions.iter().filter(|version| version["storage"] == true).count();
    ensure!(versions.len() == 1 || stored == 1, "exactly one version of the CRD {name} must be marked for storage");

    json::take(crd, "status");
    if let Some(metadata) = crd["metadata"].as_object_mut() {
        metadata
            .retain(|key, value| key == "name" || (["labels", "annotations"].contains(&&**key) && value.is_object()));
    }
    Ok(())
}

/// Adds the subresource and fields that managed status needs.
pub fn add_managed_status(crd: &mut Value) {
    let text = json!({"type": "string"});
    let addition = json!({
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"properties": {"status": {
            "type": "object",
            // Until the first pass, kstatus must read the object as in progress.
            "default": {"observedGeneration": -1},
            "properties": {
                "observedGeneration": {"type": "integer", "format": "int64"},
                "conditions": {
                    "type": "array",
                    "x-kubernetes-list-type": "map",
                    "x-kubernetes-list-map-keys": ["type"],
                    "items": {"type": "object", "required": ["type", "status"], "properties": {
                        "type": text, "status": text, "reason": text, "message": text,
                        "lastTransitionTime": {"type": "string", "format": "date-time"},
                        "observedGeneration": {"type": "integer", "format": "int64"},
                    }},
                },
            },
        }}}},
    });
    for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
        json::overlay(version, addition.clone());
        // The host writes conditions before the guest has ever returned a status.
        let status = &mut version["schema"]["openAPIV3Schema"]["properties"]["status"];
        json::take(status, "required");
        json::take(status, "nullable");
        // Types written for kubebuilder often have one, which the default above would fall below.
        json::take(&mut status["properties"]["observedGeneration"], "minimum");
    }
}

/// The kind that a CRD defines, in its first version.
pub fn defined_kind(crd: &Value) -> KindName {
    kind_in(crd, &crd["spec"]["versions"][0])
}

pub fn versions(crd: &Value) -> &[Value] {
    json::items(&crd["spec"]["versions"])
}

/// `version` is one of [`versions`].
pub fn kind_in(crd: &Value, version: &Value) -> KindName {
    let api_version = format!("{}/{}", json::text(&crd["spec"]["group"]), json::text(&version["name"]));
    KindName::new(&api_version, json::text(&crd["spec"]["names"]["kind"]))
}

pub fn version<'a>(crd: &'a Value, kind: &KindName) -> Option<&'a Value> {
    versions(crd).iter().find(|version| kind_in(crd, version) == *kind)
}

pub fn storage_version(crd: &Value) -> Option<&Value> {
    versions(crd).iter().find(|version| version["storage"] == true)
}

/// Empty if no version is marked for storage.
pub fn storage_name(crd: &Value) -> &str {
    storage_version(crd).map_or("", |version| json::text(&version["name"]))
}

/// Those that an object can be converted to: the served ones, and that of storage.
pub fn versions_in_use(crd: &Value) -> impl Iterator<Item = &Value> {
    versions(crd).iter().filter(|version| version["served"] == true || version["storage"] == true)
}

/// The version in which to list objects: that of storage if it is served, since it needs the least conversion.
pub fn listed_kinds(crd: &Value) -> impl Iterator<Item = KindName> {
    let served = storage_version(crd).into_iter().chain(versions(crd)).filter(|version| version["served"] == true);
    served.map(|version| kind_in(crd, version))
}

/// The versions besides that of storage in which objects may still be stored.
pub fn old_stored_versions(crd: &Value) -> Vec<&str> {
    let storage = storage_version(crd).map(|version| &version["name"]);
    json::items(&crd["status"]["storedVersions"]).iter().filter(|name| Some(*name) != storage).map(json::text).collect()
}

/// `wanted`, but storing in the version that `live` does, if it has that one.
pub fn with_storage_of(live: &Value, wanted: &Value) -> Value {
    let mut kept = wanted.clone();
    if let Some(storage) = storage_version(live).filter(|one| version(wanted, &kind_in(live, one)).is_some()) {
        for version in kept["spec"]["versions"].as_array_mut().into_iter().flatten() {
            let stores = version["name"] == storage["name"];
            if stores != (version["storage"] == true) {
                version["storage"] = stores.into();
            }
        }
    }
    kept
}
