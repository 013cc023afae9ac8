//! A project's cases: runs each step by step, and compares the result with the expected one.

use super::{
    case::{Case, Step},
    harness::{Defaults, Harness},
    input::{self, Document},
    origin::Origin,
    populate::refusal,
    settle::Run,
    stage::{Stage, diff},
};
use crate::{
    plugin::version::{Offer, Version},
    sandbox::Sandbox,
    yaml,
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};
use windlass_core::{
    k8s::{json, kind::KindName, object::Object},
    simulation::cluster::{Id, describe},
};

const EXPECTED: &str = "expected.yaml";
/// 2026-01-01T00:00:00Z
const START_MS: u64 = 1_767_225_600_000;

pub fn cases_of(project: &Path) -> Result<Vec<PathBuf>> {
    let folder = project.join("tests");
    let mut cases = if folder.is_dir() { input::files_in(&folder, true)? } else { vec![] };
    cases.retain(|case| !case.to_string_lossy().ends_with(&format!(".{EXPECTED}")));
    ensure!(!cases.is_empty(), "there are no cases: put a parent object in {}", folder.join("NAME.yaml").display());
    Ok(cases)
}

pub enum Success {
    Passed,
    Updated,
}

pub struct Suite {
    sandbox: Arc<Sandbox>,
    offer: Offer,
    plugin: Option<String>,
    /// Most cases share a config, and so a manifest.
    loaded: Option<Version>,
}

impl Suite {
    pub fn new(sandbox: Arc<Sandbox>, offer: Offer, plugin: Option<String>) -> Self {
        Self { sandbox, offer, plugin, loaded: None }
    }

    /// The error is the report of a failed case. With `update`, a different result replaces the expected one.
    pub async fn check(&mut self, file: &Path, update: bool) -> Result<Success> {
        let actual = yaml::print(&self.run(&Case::read(&[file], false)?).await?)?;
        let path = file.with_extension(EXPECTED);
        match read_expected(&path).with_context(|| format!("cannot read {}", path.display())) {
            Ok(Some(expected)) if expected == actual => Ok(Success::Passed),
            _ if update => {
                std::fs::write(&path, actual).with_context(|| format!("cannot write {}", path.display()))?;
                Ok(Success::Updated)
            }
            Ok(Some(expected)) => bail!(
                "{}If the change is right, accept it with --update",
                diff([&path.to_string_lossy(), "actual"], &expected, &actual)
            ),
            Ok(None) => {
                bail!("{actual}There is no {}. If this result is right, accept it with --update", path.display())
            }
            Err(error) => Err(error),
        }
    }

    async fn run(&mut self, case: &Case) -> Result<Vec<Stage>> {
        let spec = case.plugin_spec(&self.offer.spec);
        let version = match self.loaded.take().filter(|version| version.spec == spec) {
            Some(version) => version,
            None => Version::load(&self.sandbox, Offer { spec, ..self.offer.clone() }).await?,
        };
        let defaults =
            Defaults { plugin: self.plugin.as_deref(), namespace: "default", now_ms: START_MS, seed: [0; 32] };
        let harness = Harness::new(self.loaded.insert(version), case, defaults).await?;
        // It would pass whatever the plugin did.
        if harness.parents().is_empty() && case.settings.steps.is_empty() {
            return Err(harness.no_parent());
        }

        let mut run = Run::new(harness, &case.settings);
        let mut stages = vec![run.settle().await?];
        for ((index, step), origin) in case.settings.steps.iter().enumerate().zip(case.origin.iter().cycle()) {
            let step = take_step(&mut run.harness, step, &origin.at(&format!("/spec/steps/{index}")))?;
            let stage = run.settle().await.with_context(|| format!("after step {} ({step})", index + 1))?;
            stages.push(Stage { step: Some(step), ..stage });
        }
        Ok(stages)
    }
}

/// Printed afresh, so that comments, layout and line ends make no difference.
fn read_expected(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(yaml::print(&yaml::documents::<Stage>(&yaml::decode(&bytes?)?)?)?)),
    }
}

/// Returns the step's title.
fn take_step(harness: &mut Harness, step: &Step, origin: &Origin) -> Result<String> {
    Ok(match step {
        Step::Create(object) => {
            let (value, origin) = (Value::Object(object.clone()), origin.at("/create"));
            let kind = KindName::of(&value).ok_or_else(|| origin.error("it needs an apiVersion and a kind"))?;
            format!("create {}", describe(&harness.create(Document { kind, value, origin })?))
        }
        Step::Merge(patch) => {
            let id = find(harness, patch, origin)?;
            let patch =
                Document { kind: id.0.clone(), value: Value::Object(patch.clone()), origin: origin.at("/merge") };
            harness
                .environment
                .cluster_mut()
                .merge(&id, "kubectl", &patch.value)
                .map_err(|flaw| refusal(&patch, &id, flaw))?;
            if patch.value.get("status").is_some() {
                harness.note_scripted(&id);
            }
            format!("merge {}", describe(&id))
        }
        Step::Delete(object) => {
            let id = find(harness, object, origin)?;
            harness.environment.cluster_mut().delete(&id);
            format!("delete {}", describe(&id))
        }
        Step::Wait(time) => {
            let elapsed = time.as_millis().try_into().unwrap_or(u64::MAX);
            let origin_ms = &harness.environment.clock.origin_ms;
            origin_ms.store(origin_ms.load(Ordering::Relaxed).saturating_add(elapsed), Ordering::Relaxed);
            format!("wait {}", humantime::format_duration(*time))
        }
    })
}

/// The one object that a step means. Its apiVersion and namespace are needed only to tell namesakes apart.
fn find(harness: &Harness, object: &Map<String, Value>, origin: &Origin) -> Result<Id> {
    let object = Value::Object(object.clone());
    let (kind, name) = (json::text(&object["kind"]), json::text(&object["metadata"]["name"]));
    let fits = |given: &Value, actual: &str| given.is_null() || given == actual;
    let is_meant = |((found, key), _): &(&Id, &Arc<Object>)| {
        (found.kind == kind && &*key.name == name)
            && fits(&object["apiVersion"], &found.api_version)
            && fits(&object["metadata"]["namespace"], &key.namespace)
    };
    match harness.environment.cluster().all().filter(is_meant).collect::<Vec<_>>()[..] {
        [(id, _)] => Ok(id.clone()),
        [] => Err(origin.error(format_args!("no object has the kind {kind:?} and the metadata.name {name:?} by then"))),
        _ => Err(origin.error(format_args!("several objects are {kind} {name}: add a namespace or an apiVersion"))),
    }
}
