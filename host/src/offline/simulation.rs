//! One plugin, bound to a cluster in memory.

use super::{
    Case,
    cluster::{Cluster, Id},
    pass::Pass,
    schema::Schema,
};
use crate::{
    cache::Cache,
    controller::{
        evaluate::{Evaluation, Inputs, Moment},
        reconciler::{Program, Reconciler},
        refreshes::Probed,
    },
    plugin::version::Version,
    sandbox::{Exchange, Http},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    api::failure::Failure,
    k8s::{
        json,
        key::{Key, is_dns_label},
        kind::Kinds,
        marks::PLUGIN_LABEL,
    },
    spec::crd,
};

pub struct Simulation<'a> {
    pub version: &'a Version,
    pub kinds: Kinds,
    pub crds: Vec<Value>,
    pub controllers: Vec<Arc<ResolvedController>>,
    pub cluster: Cluster,
    pub namespace: &'a str,
    /// The generation for which the case itself gave an object's status.
    pub scripted: HashMap<Id, Option<i64>>,
    /// What a person should know about how the input was read.
    pub notes: Vec<String>,
    /// Each with whether it has been used.
    answers: Vec<(Exchange, bool)>,
    seed: [u8; 32],
    bound: Option<Bound>,
}

/// One controller's view of one revision of the cluster.
struct Bound {
    revision: u64,
    reconciler: Arc<Reconciler>,
    /// No watch of children shows these; the live host learns of them when a create is refused.
    unlabelled: Probed,
}

/// For whatever the input does not say.
pub struct Defaults<'a> {
    pub plugin: Option<&'a str>,
    pub namespace: &'a str,
    pub now_ms: u64,
    pub seed: [u8; 32],
}

impl<'a> Simulation<'a> {
    pub async fn new(version: &'a Version, case: &Case, defaults: Defaults<'a>) -> Result<Self> {
        ensure!(is_dns_label(defaults.namespace), "{:?} is not a namespace", defaults.namespace);
        let given = case.objects.iter().filter(|object| object.kind == crd::kind_name()).map(|object| &object.value);
        let crds: Vec<_> = version.manifest.crds.iter().chain(given).cloned().collect();
        let kinds = version.assumed_kinds(&crds);
        let plugin = plugin_name(version, case, defaults.plugin)?;
        let access = PluginAccess { plugin, grants: version.spec.grants.clone(), own_kinds: version.defined_kinds() };
        version.check(&access, &kinds).context("the plugin would not start")?;

        let controllers =
            version.manifest.controllers.iter().filter_map(|spec| ResolvedController::new(&access, spec, &[], &kinds));
        let schemas = kinds.keys().filter_map(|kind| Some((kind.clone(), Schema::find(kind, &crds)?))).collect();
        let settings = &case.settings;
        let mut simulation = Self {
            version,
            controllers: controllers.map(Arc::new).collect(),
            cluster: Cluster::new(schemas, settings.now.unwrap_or(defaults.now_ms)),
            kinds,
            crds,
            namespace: defaults.namespace,
            scripted: HashMap::new(),
            notes: vec![],
            answers: settings.http.iter().map(|answer| (answer.clone(), false)).collect(),
            seed: settings.seed.as_ref().map_or(defaults.seed, read_seed),
            bound: None,
        };
        simulation.populate(case.objects.clone()).await?;
        Ok(simulation)
    }

    /// Every object of a parent kind, with the controller that may want it.
    pub fn parents(&self) -> Vec<(Arc<ResolvedController>, Key)> {
        let of = |controller: &Arc<ResolvedController>| -> Vec<_> {
            self.cluster
                .of_kind(&controller.parent.name)
                .map(|parent| (controller.clone(), parent.key.clone()))
                .collect()
        };
        self.controllers.iter().flat_map(of).collect()
    }

    /// Why there is nothing to call the plugin for. The notes may show a misspelt kind.
    pub fn no_parent(&self) -> anyhow::Error {
        let kinds: BTreeSet<_> = self.controllers.iter().map(|controller| controller.parent.name.to_string()).collect();
        let selected = if self.parents().is_empty() { "" } else { " that the plugin's selectors match" };
        let notes: String = self.notes.iter().map(|note| format!("\n  {note}")).collect();
        anyhow!("the input has no {}{selected}{notes}", Vec::from_iter(kinds).join(" or "))
    }

    pub fn unused_answers(&self) -> usize {
        self.answers.iter().filter(|(_, used)| !used).count()
    }

    /// Calls the guest, using up a seed and the HTTP answers that it takes. A call that breaks down is an error.
    pub async fn call(&mut self, pass: &Pass, rejected: &[Failure]) -> Result<Evaluation> {
        let evaluation = self.peek(pass, rejected).await?;
        if let Some(why) = breakdown(&evaluation) {
            let log: String = log_lines(&evaluation).map(|line| format!("\n  {line}")).collect();
            bail!("{}: {why}{log}", title(&self.controllers, &pass.controller, &pass.parent.key));
        }
        self.seed = Sha256::digest(self.seed).into();
        for sent in &evaluation.called.transcript.http {
            if let Some((_, used)) = self.answers.iter_mut().find(|(answer, used)| !used && same_request(answer, sent))
            {
                *used = true;
            }
        }
        Ok(evaluation)
    }

    /// What the next call would give.
    pub async fn peek(&mut self, pass: &Pass, rejected: &[Failure]) -> Result<Evaluation> {
        let bound = match self.bound.take() {
            Some(bound)
                if bound.revision == self.cluster.revision() && bound.reconciler.controller == pass.controller =>
            {
                bound
            }
            _ => self.bind(&pass.controller)?,
        };
        let is_last = |index: usize, one| !self.answers[index + 1..].iter().any(|(later, _)| same_request(one, later));
        let answers =
            self.answers.iter().enumerate().filter(|(index, (answer, used))| !used || is_last(*index, answer));
        let inputs = Inputs {
            probed: bound.unlabelled.clone(),
            rejected_writes: rejected.iter().map(|failure| failure.for_guest().to_string().into()).collect(),
            http: Some(Http::Recorded(answers.map(|(_, (answer, _))| answer.clone()).collect())),
            orphaning: pass.is_orphaning(),
            ..Inputs::new(
                pass.parent.clone(),
                pass.phase,
                pass.observed.clone(),
                Moment { now_ms: self.cluster.now_ms, seed: self.seed },
            )
        };
        Ok(self.bound.insert(bound).reconciler.evaluate(inputs).await)
    }

    fn bind(&self, controller: &ResolvedController) -> Result<Bound> {
        let Version { guest, spec, config, .. } = self.version;
        let (guest, config, limits) = (guest.clone(), config.clone(), spec.limits.clone());
        let program = Program { guest, config, limits, http: Http::Off, service_account: None };
        let objects = self.cluster.all().map(|((kind, _), object)| (kind.clone(), object.clone())).collect();
        let is_child_kind = |(kind, _): &Id| controller.children.iter().any(|child| child.kind.name == *kind);
        let unlabelled =
            self.cluster.all().filter(|(id, object)| is_child_kind(id) && object.label(PLUGIN_LABEL).is_none());
        let controller = ResolvedController::new(&controller.access, &controller.spec, &[], &self.kinds)
            .context("no such parent kind")?;
        Ok(Bound {
            revision: self.cluster.revision(),
            unlabelled: unlabelled.map(|(id, object)| (id.clone(), Some(object.clone()))).collect(),
            reconciler: Reconciler::new(controller, Some(program), &Cache::fixed(objects).into()),
        })
    }
}

fn same_request(one: &Exchange, other: &Exchange) -> bool {
    one.method == other.method && one.url == other.url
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

/// As in "MyApp default/a", with the controller's name where several share the kind.
pub fn title(controllers: &[Arc<ResolvedController>], controller: &ResolvedController, key: &Key) -> String {
    let shared = controllers.iter().filter(|other| other.parent == controller.parent).count() > 1;
    let name = if shared { format!(" ({})", controller.spec.name) } else { String::new() };
    format!("{} {key}{name}", controller.parent.name.kind)
}

/// Why a call's result says nothing about the plugin's logic: it failed, or lacked something that it asked for.
fn breakdown(evaluation: &Evaluation) -> Option<String> {
    let failures = evaluation.called.transcript.http.iter().filter_map(|sent| sent.failure.as_ref());
    let unanswered = failures.into_iter().find(|problem| problem.reason == "NotRecorded");
    let unanswered =
        unanswered.map(|problem| format!("{}; add one under spec.http in a Case document", problem.message));
    unanswered.or_else(|| evaluation.notes.failure.as_ref().or(evaluation.plan.as_ref().err()).map(ToString::to_string))
}

/// The guest's log, a line for each entry.
pub fn log_lines(evaluation: &Evaluation) -> impl Iterator<Item = String> {
    let logs = evaluation.called.transcript.logs.iter();
    logs.map(|line| format!("{}: {}", format!("{:?}", line.level).to_lowercase(), line.message))
}
