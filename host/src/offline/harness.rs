//! One plugin, bound to a cluster in memory.

use super::{answers::Answered, case::Case, discovery::Discovery};
use crate::{plugin::version::Version, schema::Schema};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    api::client::Client,
    k8s::{
        json,
        key::{Key, is_dns_label},
        kind::{KindName, Kinds},
        marks::PLUGIN_LABEL,
        object::Object,
    },
    pass::{evaluate::Evaluation, execute::anchor, reconciler::Program, subject::Subject},
    simulation::{
        cluster::{Admission, Cluster, Id},
        environment::Environment,
        stepper::{CallSummary, Stepper},
    },
    spec::crd,
};

pub struct Harness<'a> {
    pub version: Arc<Version>,
    pub access: PluginAccess,
    /// What the webhooks have done since this was last taken.
    pub admitted: Vec<String>,
    pub kinds: Kinds,
    pub crds: Vec<Value>,
    pub controllers: Vec<Arc<ResolvedController>>,
    pub environment: Arc<Environment>,
    pub stepper: Stepper,
    pub guest: Arc<Answered>,
    pub namespace: &'a str,
    /// Objects as they were when their status was set, by the case or as if by their controller.
    pub scripted: HashMap<Id, Arc<Object>>,
    /// What a person should know about how the input was read.
    pub notes: Vec<String>,
}

/// For whatever the input does not say.
pub struct Defaults<'a> {
    pub plugin: Option<&'a str>,
    pub namespace: &'a str,
    pub now_ms: u64,
    pub seed: [u8; 32],
}

impl<'a> Harness<'a> {
    pub async fn new(version: &Arc<Version>, case: &Case, defaults: Defaults<'a>) -> Result<Self> {
        ensure!(is_dns_label(defaults.namespace), "{:?} is not a namespace", defaults.namespace);
        let given = case.objects.iter().filter(|object| object.kind == crd::kind_name()).map(|object| &object.value);
        let crds: Vec<_> = version.manifest.crds.iter().chain(given).cloned().collect();
        let kinds = version.assumed_kinds(&crds);
        let plugin = plugin_name(version, case, defaults.plugin)?;
        let access = PluginAccess { plugin, grants: version.spec.grants.clone(), own_kinds: version.defined_kinds() };
        version.check(&access, &kinds).context("the plugin would not start")?;

        let controllers =
            version.manifest.controllers.iter().filter_map(|spec| ResolvedController::new(&access, spec, &[], &kinds));
        let schema = |kind: &KindName| Some((kind.clone(), Box::new(Schema::find(kind, &crds)?) as Box<dyn Admission>));
        let schemas = kinds.keys().filter_map(schema).collect();
        let settings = &case.settings;
        let environment = Environment::new(Cluster::new(schemas, settings.now.unwrap_or(defaults.now_ms)));
        *environment.clock.seed.lock() = settings.seed.as_ref().map_or(defaults.seed, read_seed);
        let guest =
            Arc::new(Answered::new(&version.guest, &settings.http, Discovery::new(&settings.discovery, &kinds, &crds)));
        let (config, limits) = (version.config.clone(), version.spec.limits.clone());
        let program = Program::new(guest.clone(), config, limits);
        let stepper = Stepper::start(environment.clone(), controllers.collect(), &program).await;
        let mut harness = Self {
            version: version.clone(),
            access: access.clone(),
            admitted: vec![],
            controllers: stepper.workers.iter().map(|worker| worker.reconciler().controller.clone()).collect(),
            environment,
            stepper,
            guest,
            kinds,
            crds,
            namespace: defaults.namespace,
            scripted: HashMap::new(),
            notes: vec![],
        };
        harness.populate(case.objects.clone()).await?;
        harness.anchor_deleted_parents().await?;
        Ok(harness)
    }

    /// Live, a parent has had its anchor since before it was deleted.
    async fn anchor_deleted_parents(&self) -> Result<()> {
        let api = Client::new(&*self.environment, &*self.environment.clock);
        for (index, key) in self.parents() {
            let controller = &self.controllers[index];
            let parent = self.environment.cluster().get(&(controller.parent.name.clone(), key)).cloned();
            if let Some(parent) = parent.filter(|parent| parent.terminating && controller.has_remote_children()) {
                anchor::ensure(&api, controller.owner(&parent)).await?;
            }
        }
        Ok(())
    }

    /// Every object of a parent kind, with the index of the controller that may want it.
    pub fn parents(&self) -> Vec<(usize, Key)> {
        let cluster = self.environment.cluster();
        let of = |(index, controller): (usize, &Arc<ResolvedController>)| -> Vec<_> {
            cluster.of_kind(&controller.parent.name).map(|parent| (index, parent.key.clone())).collect()
        };
        self.controllers.iter().enumerate().flat_map(of).collect()
    }

    /// As in "MyApp default/a", with the controller's name where several share the kind.
    pub fn title(&self, (index, key): &(usize, Key)) -> String {
        let controller = &self.controllers[*index];
        let shared = self.controllers.iter().filter(|other| other.parent == controller.parent).count() > 1;
        let name = if shared { format!(" ({})", controller.spec.name) } else { String::new() };
        format!("{} {key}{name}", controller.parent.name.kind)
    }

    /// What the next call for a parent would give. `None` if there would be none.
    pub async fn peek(&self, (index, key): &(usize, Key)) -> Option<(Subject, Evaluation)> {
        self.environment.catch_up();
        let worker = &self.stepper.workers[*index];
        let subject = self.stepper.subject(worker, key)?;
        let evaluation = self.stepper.evaluate(worker, &subject).await;
        Some((subject, evaluation))
    }

    /// Uses up the HTTP answers that a call took. One that says nothing about the plugin's logic is an error.
    pub fn accept(&self, parent: &(usize, Key), call: &CallSummary) -> Result<()> {
        let unanswered =
            call.http.iter().filter_map(|sent| sent.failure.as_ref()).find(|why| why.reason == "NotRecorded");
        let unanswered = unanswered.map(|why| format!("{}; add one under spec.http in a Case document", why.message));
        if let Some(why) = unanswered.or_else(|| call.failure.as_ref().map(ToString::to_string)) {
            let log: String = log_lines(call).map(|line| format!("\n  {line}")).collect();
            bail!("{}: {why}{log}", self.title(parent));
        }
        call.http.iter().for_each(|sent| self.guest.use_up(sent));
        Ok(())
    }

    pub fn has_hooked_objects(&self) -> bool {
        let cluster = self.environment.cluster();
        cluster.all().any(|((kind, _), _)| self.is_hooked(kind))
    }

    /// Why there is nothing to call the plugin for. The notes may show a misspelt kind.
    pub fn no_parent(&self) -> anyhow::Error {
        let kinds: BTreeSet<_> = self.controllers.iter().map(|controller| controller.parent.name.to_string()).collect();
        let selected = if self.parents().is_empty() { "" } else { " that the plugin's selectors match" };
        let notes: String = self.notes.iter().map(|note| format!("\n  {note}")).collect();
        anyhow!("the input has no {}{selected}{notes}", Vec::from_iter(kinds).join(" or "))
    }
}

fn read_seed(seed: &Value) -> [u8; 32] {
    let text = seed.as_str().map_or_else(|| seed.to_string(), Into::into);
    hex::decode(&text).ok().and_then(|bytes| bytes.try_into().ok()).unwrap_or_else(|| Sha256::digest(text).into())
}

/// Children that were dumped from a cluster name their plugin, and a new build's file is often named otherwise.
fn plugin_name(version: &Version, case: &Case, file: Option<&str>) -> Result<String> {
    if let Some(name) = &case.settings.plugin {
        ensure!(is_dns_label(name), "{name:?} cannot name a plugin");
        return Ok(name.clone());
    }
    let labels = || case.objects.iter().map(|object| json::text(&object.value["metadata"]["labels"][PLUGIN_LABEL]));
    let names = || file.into_iter().chain([&*version.manifest.name, "plugin"]).filter(|name| is_dns_label(name));
    let name = names().find(|name| labels().any(|label| label == *name)).or_else(|| names().next());
    Ok(name.unwrap_or_default().into())
}

/// The guest's log, a line for each entry.
pub fn log_lines(call: &CallSummary) -> impl Iterator<Item = String> {
    call.logs.iter().map(|line| format!("{}: {}", format!("{:?}", line.level).to_lowercase(), line.message))
}
