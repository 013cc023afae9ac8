//! The Plugin document of an import.

use super::plan::Plan;
use crate::{plugin::document, yaml};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::path::Path;
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::json,
    spec::document::{Grants, PluginSpec},
};

/// What is there is overwritten only if it is a Plugin document, and not, say, the controller's own file.
pub fn earlier(output: &Path) -> Result<PluginSpec> {
    let advice =
        || format!("the Plugin document would replace {}; choose another -o", document::beside(output).display());
    document::read_beside(output).with_context(advice)
}

/// The grants are worked out afresh. What else the operator has set stays, and so do narrowed namespaces.
pub fn spec(mut spec: PluginSpec, plan: &Plan, env: &[(String, String)]) -> Result<PluginSpec> {
    let mut grants = Grants { http: plan.webhooks.clone(), ..Grants::default() };
    for entry in &plan.manifest()?.controllers {
        let controller = ResolvedController::new(&PluginAccess::default(), entry, &[], &plan.kinds);
        controller.context("a parent's kind is not known")?.find_missing(&mut grants);
    }
    if !grants.namespaces.is_empty() && !spec.grants.namespaces.is_empty() {
        grants.namespaces = spec.grants.namespaces;
    }
    spec.grants = grants;
    // Requests may take four fifths of a call.
    spec.limits.timeout = spec.limits.timeout.max(plan.waiting * 5 / 4);
    for (name, value) in env {
        json::overlay(spec.config.entry("env").or_insert(Value::Null), json!({name: value}));
    }
    Ok(spec)
}

pub fn text(name: &str, spec: &PluginSpec) -> Result<String> {
    let (mut fields, defaults) = (json!(spec), json!(PluginSpec::default()));
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, value| *value != defaults[key]));
    yaml::print(&[
        json!({"apiVersion": document::API_VERSION, "kind": "Plugin", "metadata": {"name": name}, "spec": fields}),
    ])
}

pub fn describe(grants: &Grants) -> Vec<String> {
    let rules = grants.rules.iter().map(|rule| {
        let group = rule.api_groups.concat();
        let group = if group.is_empty() { group } else { format!(" ({group})") };
        format!("{}{group}: {}", rule.resources.concat(), rule.verbs.join(", "))
    });
    let namespaces =
        (!grants.namespaces.is_empty()).then(|| format!("in the namespaces: {}", grants.namespaces.join(", ")));
    let http = grants.http.iter().map(|grant| match grant.header.as_ref().map(|header| &header.secret_key_ref) {
        Some(secret) => format!("HTTP to {}, with the Secret {}/{}", grant.origin, secret.namespace, secret.name),
        None => format!("HTTP to {}", grant.origin),
    });
    rules.chain(namespaces).chain(http).collect()
}
