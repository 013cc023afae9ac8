//! Tries a candidate's webhooks on the live objects, for the gate and `diff`.

use crate::{
    plugin::{crds, resolved::ResolvedPlugin, version::Version},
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

const MAX_NAMED: usize = 5;
/// The ruling is sure long before.
const MAX_COUNTED: usize = 1_000;
const USER: &str = "windlass:gate";

/// One version, and what it finds wrong with objects.
struct Examiner<'a> {
    services: &'a Services,
    version: &'a Version,
    caller: Caller<'a>,
    readers: BTreeMap<KindName, Arc<ResolvedController>>,
}

/// The objects that share a fault.
#[derive(Default)]
struct Faulty {
    named: Vec<String>,
    count: usize,
    /// A call timed out, so the rest would take hours.
    is_slow: bool,
}

impl Faulty {
    fn add(&mut self, kind: &KindName, object: &Object, faults: &[String]) {
        self.count += 1;
        self.is_slow |= faults.iter().any(|fault| fault.contains("GuestTimeout"));
        if self.named.len() < MAX_NAMED {
            self.named.push(format!("{} {} ({})", kind.kind, object.key, json::clip(&faults.join("; "), 256)));
        }
    }

    fn is_enough(&self) -> bool {
        self.is_slow || self.count >= MAX_COUNTED
    }

    fn objection(self, reason: &str, fate: &str) -> Option<Problem> {
        let (at_least, plural) =
            (if self.is_enough() { "at least " } else { "" }, if self.count > 1 { "s" } else { "" });
        let message = format!("{at_least}{} stored object{plural} would {fate}: {}", self.count, self.named.join(", "));
        (self.count > 0).then(|| Problem::new(reason, message))
    }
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
pub async fn objections(
    services: &Services,
    candidate: &ResolvedPlugin,
    baseline: Option<&ResolvedPlugin>,
) -> Result<Vec<Problem>> {
    if !candidate.version.manifest.has_webhooks() {
        return Ok(vec![]);
    }
    let (new, old) = (Examiner::new(services, candidate), baseline.map(|baseline| Examiner::new(services, baseline)));
    let (mut lossy, mut invalid) = (Faulty::default(), Faulty::default());
    for kind in examined(services, candidate).await? {
        for namespace in services.cache.scopes(&kind) {
            let (all, mut token, name) = (Selection::new(&kind, namespace, LabelSelector::default()), None, &kind.name);
            loop {
                let page = services.api.list(&all, token.as_deref()).await;
                let page = page.with_context(|| format!("cannot list the objects of {name}"))?;
                let values = Vec::from_iter(page.objects.iter().map(|object| object.value()));
                let losses = if lossy.is_enough() { vec![] } else { new.losses(&values, name).await };
                for ((object, value), mut lost) in page.objects.iter().zip(values.chunks(1)).zip(losses) {
                    if let Some(old) = old.as_ref().filter(|_| !lost.is_empty()) {
                        let before = old.losses(value, name).await.concat();
                        lost.retain(|fault| !before.contains(fault));
                    }
                    (!lost.is_empty()).then(|| lossy.add(name, object, &lost));
                }
                for (object, value) in page.objects.iter().zip(&values) {
                    let is_spared = invalid.is_enough() || lossy.is_slow || object.terminating;
                    let mut errors = if is_spared { vec![] } else { new.errors(value, name).await };
                    if let Some(old) = old.as_ref().filter(|_| !errors.is_empty()) {
                        // By field, since a new version may word the same rule otherwise.
                        let (before, field) = (old.errors(value, name).await, |error: &str| error.find(": "));
                        let is_same =
                            |a: &str, b: &str| a == b || field(a).is_some_and(|end| b.starts_with(&a[..=end]));
                        errors.retain(|error| !before.iter().any(|known| is_same(known, error)));
                    }
                    (!errors.is_empty()).then(|| invalid.add(name, object, &errors));
                }
                token = page.next;
                if token.is_none() {
                    break;
                }
            }
        }
    }
    let lossy = lossy.objection(reason::LOSES_FIELDS, "lose fields in conversion");
    Ok(lossy.into_iter().chain(invalid.objection(reason::OBJECTS_INVALID, "become invalid")).collect())
}
