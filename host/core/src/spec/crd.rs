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
    ensure!(spec["conversion"]["strategy"] != "Webhook", "the CRD {name} may not use a conversion webhook");
    let versions = json::items(&spec["versions"]);
    let has_schema = |version: &Value| version["schema"]["openAPIV3Schema"].is_object();
    ensure!(!versions.is_empty() && versions.iter().all(has_schema), "every version of the CRD {name} needs a schema");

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
    let spec = &crd["spec"];
    let api_version = format!("{}/{}", json::text(&spec["group"]), json::text(&spec["versions"][0]["name"]));
    KindName::new(&api_version, json::text(&spec["names"]["kind"]))
}
