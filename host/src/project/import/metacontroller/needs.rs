//! What a hook's source shows that it needs, beyond the request.

use super::{
    hook::{Source, captured, pattern},
    kinds::{Catalogue, Resource},
};
use crate::project::Language;
use anyhow::{Result, bail};
use serde_json::Value;
use std::collections::BTreeSet;
use windlass_core::k8s::kind::Kind;

/// A hook might take their failure for an answer, and return too few children.
const CALLING_OUT: &str =
    "aiohttp boto3 grpc httpx kr8s kubernetes.config pykube requests subprocess urllib.request urllib3";

/// Refuses a hook that calls out. Returns notes on what else it will not find. `env` is the plugin's setting.
pub fn check(source: &Source, env: Option<&Value>) -> Result<Vec<String>> {
    let text = source.text();
    if let Some(name) = way_out(source, &text) {
        bail!(
            "the hook uses {name}, and the sandbox has no network or processes; without --hook, its webhook is called"
        );
    }
    let variable = pattern(r#"(?:\b(?:environ\[|environ\.get\(|getenv\(|process\.env\[)\s*['"]|process\.env\.)(\w+)"#);
    let is_unset = |name: &&str| *name != "PORT" && env.is_none_or(|env| env[name].is_null());
    let unset: BTreeSet<_> = captured(&variable, &text).filter(is_unset).collect();
    let mut notes =
        Vec::from_iter(unset.iter().map(|name| format!("the hook reads {name}; if it is set today, add --env")));
    if source.language == Language::Python && pattern(r"(?:^|[^.\w])open\(|\.read_text\(").is_match(&text) {
        notes.push("the hook opens a file, and the sandbox has none".into());
    }
    Ok(notes)
}

fn way_out(source: &Source, text: &str) -> Option<String> {
    if source.language != Language::Python {
        let call = pattern(r"(?:\b(?:await|return)|=)\s+(fetch)\(|\b(http\.(?:get|request))\(");
        return call.captures(text)?.iter().skip(1).flatten().next().map(|name| name.as_str().into());
    }
    let imported = source.imports.iter().flat_map(|(module, members)| {
        members.iter().map(move |member| format!("{module}.{member}.")).chain([format!("{module}.")])
    });
    let imported: Vec<_> = imported.collect();
    let is_imported = |module: &&str| imported.iter().any(|name| name.starts_with(&format!("{module}.")));
    CALLING_OUT.split(' ').find(is_imported).map(Into::into)
}

/// Adds the kinds that the customize hook's rules name.
pub fn add_related(source: &Source, catalogue: &Catalogue, related: &mut Vec<Kind>, notes: &mut Vec<String>) {
    let text = source.text();
    let resource = pattern(r#"\bresource['"]?\s*[:=]\s*['"`]([a-z0-9-]+)['"`]"#);
    let api_version = pattern(r#"['"`]((?:[a-z0-9.-]+/)?v\d+[a-z0-9]*)['"`]"#);
    let mut plurals: BTreeSet<_> = captured(&resource, &text).collect();
    let mut versions: BTreeSet<_> = captured(&api_version, &text).collect();
    if text.contains("namespaceSelector") {
        plurals.insert("namespaces");
        versions.insert("v1");
    }
    for plural in plurals {
        for kind in versions.iter().filter_map(|version| catalogue.find(&Resource::new(version, plural))) {
            if !related.iter().any(|known| known.name.same_objects(&kind.name)) {
                related.push(kind);
            }
        }
        if !related.iter().any(|known| known.plural == plural) {
            notes.push(format!("if the customize hook asks for {plural}, add --related APIVERSION/{plural}"));
        }
    }
}
