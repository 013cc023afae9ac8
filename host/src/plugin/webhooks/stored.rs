//! Tries a candidate's webhooks on the live objects, for the gate and `diff`.

use crate::{
    plugin::{crds, faulty::Faulty, resolved::ResolvedPlugin, version::Version},
    runtime::{System, now_ms},
    services::Services,
    webhook::{Caller, round_trip},
};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    access::controller::ResolvedController,
    api::request::Selection,
    k8s::{
        json,
        kind::{Kind, KindName},
        object::Object,
        selector::LabelSelector,
    },
    lifecycle::reason,
    spec::{contract::Problem, crd},
    webhook::{Hooks, admission::Write, configuration, reader::Reader},
};

const USER: &str = "windlass:gate";

/// One version, and what it finds wrong with objects.
struct Examiner<'a> {
    services: &'a Services,
    version: &'a Version,
    caller: Caller<'a>,
    readers: BTreeMap<KindName, Arc<ResolvedController>>,
}

impl<'a> Examiner<'a> {
    fn new(services: &'a Services, resolved: &'a ResolvedPlugin) -> Self {
        let (version, readers) = (&*resolved.version, resolved.version.readers(&resolved.access, &resolved.kinds));
        Self { services, version, caller: version.caller(now_ms(), rand::random()), readers }
    }

    fn hooks(&self) -> Hooks<'_> {
        Hooks { manifest: &self.version.manifest, exports: &self.caller }
    }

    async fn losses(&self, objects: &[Value], kind: &KindName) -> Vec<Vec<String>> {
        let mut faults = vec![vec![]; objects.len()];
        let definition = self.version.manifest.crds.iter().find(|definition| crd::defines(definition, kind));
        let Some(definition) = definition.filter(|_| self.hooks().converts(kind)) else { return faults };
        let used = crd::versions_in_use(definition);
        for via in Vec::from_iter(used.map(|version| crd::kind_in(definition, version)).filter(|via| via != kind)) {
            let version = via.api_version.rsplit('/').next().unwrap_or_default();
            for (faults, lost) in faults.iter_mut().zip(round_trip::losses_of(self.hooks(), objects, kind, &via).await)
            {
                match lost {
                    Ok(fields) => faults.extend(fields.iter().map(|field| format!("{field} in {version}"))),
                    Err(problem) => faults.push(format!("all of it in {version}, for {problem}")),
                }
            }
        }
        faults
    }

    /// What its next update would be refused for.
    async fn errors(&self, object: &Value, kind: &KindName) -> Vec<String> {
        let mut errors = vec![];
        for spec in self.version.manifest.webhooks.iter().filter(|spec| spec.validate) {
            let hooked = spec.kind_name();
            let Some(controller) = self.readers.get(&hooked).filter(|_| hooked.same_objects(kind)) else { continue };
            let namespace = json::text(&object["metadata"]["namespace"]);
            let spared = configuration::spared_namespaces(&self.services.state_namespace, controller.defined(kind));
            if spared.contains(&namespace) {
                continue;
            }
            let reader = Arc::new(Reader {
                server: Arc::new(self.services.api.clone()),
                runtime: Arc::new(System),
                controller: controller.clone(),
                namespace: namespace.into(),
                confined: self.services.cache.namespaces().into(),
            });
            let judge = async {
                let converted = round_trip::convert(self.hooks(), vec![object.clone()], &hooked).await?;
                let mut write = Write::touching(&hooked, &converted[0], &json!({"username": USER}));
                if spec.default {
                    write.object = self.hooks().complete(&write, reader.clone()).await?;
                }
                self.hooks().judge(&write, reader).await
            };
            let found = match judge.await {
                Ok(findings) => findings.errors.iter().map(ToString::to_string).collect(),
                Err(problem) => vec![problem.to_string()],
            };
            let mut redactor = self.caller.redactor.lock();
            if kind.is_secret() && !found.is_empty() {
                redactor.learn(object);
            }
            errors.extend(found.iter().map(|error| redactor.message(error)));
        }
        errors
    }
}

/// The kinds to list: its own as they are served now, and after a first install the others that it validates.
async fn examined(services: &Services, candidate: &ResolvedPlugin) -> Result<Vec<Arc<Kind>>> {
    let (manifest, mut kinds) = (&candidate.version.manifest, Vec::<Arc<Kind>>::new());
    let validated = Vec::from_iter(manifest.webhooks.iter().filter(|spec| spec.validate).map(|spec| spec.kind_name()));
    for definition in crds::survey(&services.api, &candidate.access.plugin, manifest).await? {
        let is_validated = validated.iter().any(|kind| crd::defines(definition.wanted, kind));
        let live = definition.live.as_ref().filter(|_| definition.is_own() && (definition.converts || is_validated));
        let Some(live) = live.map(Object::value) else { continue };
        let known = crd::listed_kinds(&live).find(|kind| crd::version(definition.wanted, kind).is_some());
        kinds.extend(known.map(|kind| Kind::assume(&kind, std::slice::from_ref(&live)).into()));
    }
    for name in validated.iter().filter(|_| candidate.record.releases.last_good.is_some()) {
        if !kinds.iter().any(|kind| kind.name.same_objects(name)) {
            kinds.extend(candidate.kinds.get(name).cloned());
        }
    }
    Ok(kinds)
}

/// What the last good version finds wrong too is not held against the candidate.
struct Examination<'a> {
    new: Examiner<'a>,
    old: Option<Examiner<'a>>,
    lossy: Faulty,
    invalid: Faulty,
}

impl Examination<'_> {
    async fn find_losses(&mut self, objects: &[Arc<Object>], values: &[Value], kind: &KindName) {
        let losses = if self.lossy.is_enough() { vec![] } else { self.new.losses(values, kind).await };
        for ((object, value), mut lost) in objects.iter().zip(values.chunks(1)).zip(losses) {
            if let Some(old) = self.old.as_ref().filter(|_| !lost.is_empty()) {
                let before = old.losses(value, kind).await.concat();
                lost.retain(|fault| !before.contains(fault));
            }
            (!lost.is_empty()).then(|| self.lossy.add(kind, object, &lost));
        }
    }

    async fn find_errors(&mut self, object: &Object, value: &Value, kind: &KindName) {
        if self.invalid.is_enough() || self.lossy.is_slow || object.terminating {
            return;
        }
        let mut errors = self.new.errors(value, kind).await;
        if let Some(old) = self.old.as_ref().filter(|_| !errors.is_empty()) {
            // By field, since a new version may word the same rule otherwise.
            let is_same = |a: &str, b: &str| a == b || a.find(": ").is_some_and(|end| b.starts_with(&a[..=end]));
            let before = old.errors(value, kind).await;
            errors.retain(|error| !before.iter().any(|known| is_same(known, error)));
        }
        (!errors.is_empty()).then(|| self.invalid.add(kind, object, &errors));
    }

    async fn examine(&mut self, all: &Selection) -> Result<()> {
        let (kind, mut token) = (&all.kind.name, None);
        loop {
            let page = self.new.services.api.list(all, token.as_deref()).await;
            let page = page.with_context(|| format!("cannot list the objects of {kind}"))?;
            let values = Vec::from_iter(page.objects.iter().map(|object| object.value()));
            self.find_losses(&page.objects, &values, kind).await;
            for (object, value) in page.objects.iter().zip(&values) {
                self.find_errors(object, value, kind).await;
            }
            token = page.next;
            if token.is_none() {
                return Ok(());
            }
        }
    }
}

pub async fn objections(
    services: &Services,
    candidate: &ResolvedPlugin,
    baseline: Option<&ResolvedPlugin>,
) -> Result<Vec<Problem>> {
    if !candidate.version.manifest.has_webhooks() {
        return Ok(vec![]);
    }
    let (new, old) = (Examiner::new(services, candidate), baseline.map(|baseline| Examiner::new(services, baseline)));
    let mut examination = Examination { new, old, lossy: Faulty::default(), invalid: Faulty::default() };
    for kind in examined(services, candidate).await? {
        for namespace in services.cache.scopes(&kind) {
            examination.examine(&Selection::new(&kind, namespace, LabelSelector::default())).await?;
        }
    }
    let lossy = examination.lossy.objection(reason::LOSES_FIELDS, "lose fields in conversion");
    Ok(lossy.into_iter().chain(examination.invalid.objection(reason::OBJECTS_INVALID, "become invalid")).collect())
}
