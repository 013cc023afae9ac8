//! Why a parent last ran and what came of it, as asked by `explain`.

use super::{
    recording::Recording,
    report::{Explanation, Findings},
};
use crate::{plugin::Plugins, runtime::System};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, sync::Arc};
use windlass_core::{
    access::controller::ResolvedController,
    k8s::{key::Key, kind::Kind},
    pass::{
        evaluate::Moment,
        reconciler::Reconciler,
        shadow::Shadow,
        subject::Subject,
        trace::{CallRecord, Step, Trace},
    },
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// A kind or its plural in any case, optionally with `.GROUP`.
    pub kind: String,
    pub name: String,
    /// Empty for whichever has such a parent.
    pub namespace: String,
    /// For a recording: a pass's number, or 0 for the last.
    pub pass: u64,
    pub secrets: bool,
    /// Empty for all that reconcile it.
    pub plugin: String,
    /// Show what each pass changed.
    pub diffs: bool,
}

/// What one replica has of the parents that a question could mean.
#[derive(Serialize, Deserialize)]
pub struct Whereabouts {
    pub knows_kind: bool,
    pub live: BTreeSet<Key>,
    /// Those with passes in its history.
    pub remembered: BTreeSet<Key>,
}

impl Question {
    fn is_about(&self, controller: &ResolvedController) -> bool {
        self.is_about_kind(&controller.parent) && (self.plugin.is_empty() || self.plugin == controller.identity.plugin)
    }

    /// With the kind as the cluster calls it, if it was given some other way, as by a short name.
    pub async fn resolved(self, plugins: &Plugins) -> Self {
        if reconcilers_of(plugins).iter().any(|reconciler| self.is_about_kind(&reconciler.controller.parent)) {
            return self;
        }
        // What fails here is reported as a kind that no controller has.
        let kind = plugins.services.api.kind_called(&self.kind).await;
        Self { kind: kind.map_or(self.kind, |kind| format!("{}.{}", kind.name.kind, kind.name.group())), ..self }
    }

    pub fn locate(&self, plugins: &Plugins) -> Whereabouts {
        let mut reconcilers = reconcilers_of(plugins);
        reconcilers.retain(|reconciler| self.is_about(&reconciler.controller));
        let live = reconcilers.iter().flat_map(|reconciler| {
            let keys = reconciler.parents.all().into_iter().map(|parent| parent.key.clone());
            keys.filter(|key| self.names(key) && reconciler.controller.is_in_shard(key))
        });
        let traces =
            plugins.services.history.find(|trace| self.names(&trace.parent) && self.is_about(&trace.controller));
        let remembered = traces.iter().map(|(_, trace)| trace.parent.clone()).collect();
        Whereabouts { knows_kind: !reconcilers.is_empty(), live: live.collect(), remembered }
    }

    pub fn only_one(&self, mut keys: BTreeSet<Key>) -> Result<Option<Key>> {
        let (Self { kind, name, .. }, namespaces) = (self, Vec::from_iter(keys.iter().map(|key| &*key.namespace)));
        ensure!(keys.len() < 2, "{kind}/{name} is in the namespaces {}; choose one with -n", namespaces.join(", "));
        Ok(keys.pop_first())
    }

    pub fn unknown(&self) -> String {
        format!("this host knows no {} named {:?}", self.kind, self.name)
    }

    pub(super) fn is_about_kind(&self, parent: &Kind) -> bool {
        let (kind, group) = self.kind.split_once('.').map_or((&*self.kind, None), |(kind, group)| (kind, Some(group)));
        (kind.eq_ignore_ascii_case(&parent.name.kind) || kind.eq_ignore_ascii_case(&parent.plural))
            && group.is_none_or(|group| group.eq_ignore_ascii_case(parent.name.group()))
    }

    pub(super) fn names(&self, key: &Key) -> bool {
        *key.name == self.name
            && (self.namespace.is_empty() || key.namespace.is_empty() || *key.namespace == self.namespace)
    }

    fn concerned<'a>(&self, reconcilers: &'a [Arc<Reconciler>]) -> Result<Vec<&'a Arc<Reconciler>>> {
        let kind = &self.kind;
        let concerned: Vec<_> = reconcilers.iter().filter(|reconciler| self.is_about(&reconciler.controller)).collect();
        if concerned.is_empty() {
            let kinds =
                BTreeSet::from_iter(reconcilers.iter().map(|reconciler| &*reconciler.controller.parent.name.kind));
            bail!("no controller on this host has {kind:?} as its parent kind; they have {kinds:?}");
        }
        Ok(concerned)
    }

    /// A parent that is gone is looked for in `traces`.
    fn key(&self, concerned: &[&Arc<Reconciler>], traces: &[(u64, Arc<Trace>)]) -> Result<Key> {
        let live = concerned.iter().flat_map(|reconciler| reconciler.parents.all()).map(|parent| parent.key.clone());
        let mut keys = BTreeSet::from_iter(live.filter(|key| self.names(key)));
        if keys.is_empty() {
            keys.extend(traces.iter().map(|(_, trace)| trace.parent.clone()));
        }
        self.only_one(keys)?.with_context(|| self.unknown())
    }

    /// The parent as each controller that selects it sees it.
    pub fn subjects(&self, plugins: &Plugins) -> Result<Vec<Subject>> {
        let reconcilers = reconcilers_of(plugins);
        let concerned = self.concerned(&reconcilers)?;
        let key = self.key(&concerned, &[])?;
        let serving = concerned.iter().filter_map(|reconciler| reconciler.serving(&key));
        let subjects: Vec<_> = serving.filter_map(|one| Subject::of(&one, one.parents.get(&key)?)).collect();
        ensure!(
            !subjects.is_empty(),
            "{} {key} does not match the selectors of any controller on this host",
            self.kind
        );
        Ok(subjects)
    }

    async fn investigate(&self, plugins: &Plugins, reconcilers: &[Arc<Reconciler>]) -> Result<Vec<Findings>> {
        let traces =
            plugins.services.history.find(|trace| self.names(&trace.parent) && self.is_about(&trace.controller));
        let (kind, concerned) = (&self.kind, self.concerned(reconcilers)?);
        let key = self.key(&concerned, &traces)?;

        let mut findings = vec![];
        for reconciler in concerned {
            let is_own =
                |trace: &Trace| trace.parent == key && trace.controller.identity == reconciler.controller.identity;
            let mut passes: Vec<_> = traces.iter().filter(|(_, trace)| is_own(trace)).cloned().collect();
            let reconciler = reconciler.serving(&key).unwrap_or_else(|| reconciler.clone());
            let subject = reconciler.parents.get(&key).and_then(|parent| Subject::of(&reconciler, parent));
            // In a large cluster, the passes of a parent at rest are soon forgotten.
            if let Some(subject) = subject.filter(|_| passes.iter().all(|(_, trace)| trace.call.is_none())) {
                passes.push((0, dry_run(subject.shadow(Moment::now(&System)).await?).into()));
            }
            if !passes.is_empty() {
                findings.push(Findings { reconciler, key: key.clone(), passes });
            }
        }
        ensure!(!findings.is_empty(), "{kind} {key} does not match the selectors of any controller on this host");
        Ok(findings)
    }

    pub async fn explain(&self, plugins: &Plugins) -> Result<Vec<Explanation>> {
        let reconcilers = reconcilers_of(plugins);
        let findings = self.investigate(plugins, &reconcilers).await?;
        Ok(findings.iter().map(|findings| Explanation::new(findings, &reconcilers, self.diffs)).collect())
    }

    pub async fn record(&self, plugins: &Plugins) -> Result<Recording> {
        let findings = self.investigate(plugins, &reconcilers_of(plugins)).await?;
        let passes = findings.iter().flat_map(|findings| &findings.passes);
        let passes = passes.filter(|(number, _)| self.pass == 0 || self.pass == *number);
        let calls = passes.filter_map(|(number, trace)| Some((number, trace, trace.call.as_ref()?)));
        let (_, trace, call) = calls.max_by_key(|(number, ..)| **number).with_context(|| match self.pass {
            0 => "no pass over it called a guest".into(),
            number => format!("pass {number} is forgotten, is not this parent's, or did not call the guest"),
        })?;
        let masked = (!self.secrets).then(|| Vec::from_iter(findings.iter().flat_map(Findings::secrets)));
        Ok(Recording::new(&trace.controller, call, masked.as_deref()).await)
    }
}

fn reconcilers_of(plugins: &Plugins) -> Vec<Arc<Reconciler>> {
    plugins.controllers().iter().map(|controller| controller.reconciler()).collect()
}

fn dry_run(shadow: Shadow) -> Trace {
    let verdict = Some(shadow.verdict(&[]));
    let Shadow { subject: Subject { reconciler, parent, .. }, evaluation, .. } = shadow;
    Trace {
        controller: reconciler.controller.clone(),
        parent: parent.key.clone(),
        parents: None,
        cause: None,
        at_ms: evaluation.request.now_ms,
        steps: evaluation.plan.as_ref().map(Step::of_plan).unwrap_or_default(),
        blocked: evaluation.plan.iter().flat_map(|plan| &plan.failures).map(ToString::to_string).collect(),
        call: CallRecord::new(&reconciler, evaluation.request, evaluation.seed, evaluation.called).map(Box::new),
        call_was_dropped: false,
        verdict,
        next: None,
    }
}
