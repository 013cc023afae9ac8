//! The Plugin document of an imported chart.

use super::survey::Report;
use crate::{
    plugin::{document, version::Version},
    project, yaml,
};
use anyhow::Result;
use serde_json::{Value, json};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use windlass_core::{
    access::controller::PluginAccess,
    k8s::json,
    spec::{
        document::{Grants, PluginSpec, Rule},
        limits::Limits,
    },
};

pub struct Document {
    pub path: PathBuf,
    /// That of an earlier import, with whatever the operator has added.
    earlier: Option<(Value, PluginSpec)>,
}

/// A large chart takes seconds to render, and an RSA key of 4096 bits up to a minute. The engine stops endless templates by itself.
pub fn limits(report: &Report) -> Limits {
    Limits { memory: 512 << 20, timeout: Duration::from_secs(if report.makes_keys { 300 } else { 60 }) }
}

impl Document {
    pub fn beside(wasm: &Path) -> Result<Self> {
        let path = document::beside(wasm);
        let read = || {
            let spec = document::read(&path)?;
            let documents: Vec<Value> = yaml::documents(&yaml::decode(&std::fs::read(&path)?)?)?;
            anyhow::Ok((documents.into_iter().find(Value::is_object).unwrap_or_default(), spec))
        };
        Ok(Self { earlier: path.exists().then(read).transpose()?, path })
    }

    /// Adds what is missing, and returns all that is granted. Nothing is taken away: the host needs an earlier
    /// version's grants to prune its children, and to go back to it.
    pub fn write(&self, name: &str, version: &Version, report: &Report) -> Result<Grants> {
        let new = json!({"apiVersion": document::API_VERSION, "kind": "Plugin", "metadata": {"name": name}});
        let (earlier, PluginSpec { mut grants, .. }) = self.earlier.clone().unwrap_or((new, PluginSpec::default()));
        for namespace in &report.namespaces {
            if !grants.namespaces.contains(namespace) {
                grants.namespaces.push(namespace.clone());
            }
        }
        let mut kinds = version.assumed_kinds(&report.definitions);
        for (_, kind) in kinds.iter_mut().filter(|(name, _)| report.cluster_scoped.contains(name)) {
            Arc::make_mut(kind).namespaced = false;
        }
        let mut access = PluginAccess { plugin: name.into(), grants, own_kinds: version.defined_kinds() };
        version.missing_grants(&access, &kinds).rules.into_iter().for_each(|rule| access.grants.add(rule));
        if report.makes_tokens {
            let (api_groups, resources) = (vec![String::new()], vec!["secrets".into()]);
            access.grants.add(Rule { api_groups, resources, verbs: vec!["get".into(), "create".into()] });
        }
        version.check(&access, &kinds)?;

        let mut wanted = earlier.clone();
        json::overlay(&mut wanted, json!({"spec": {"grants": access.grants}}));
        if wanted["spec"]["limits"].is_null() {
            wanted["spec"]["limits"] = json!(version.spec.limits);
        }
        if wanted != earlier {
            project::publish(yaml::print(&[wanted])?.as_bytes(), &self.path)?;
        }
        Ok(access.grants)
    }
}
