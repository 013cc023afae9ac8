//! Answers an AdmissionReview or a ConversionReview.

use super::{answerer::Answerer, caller::Caller, failures::Failure, shared::Webhooks};
use crate::runtime::{System, now_ms};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc, time::Instant};
use windlass_core::{
    access::controller::ResolvedController,
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
    },
    spec::{call::Cluster, contract::Problem, crd, webhooks::Export},
    webhook::{
        Hooks,
        admission::{self, Findings, Operation, Write},
        reader::Reader,
    },
};

/// What the path of a request says.
pub struct Route<'a> {
    pub export: Export,
    pub plugin: &'a str,
    /// A release, or for a conversion the hash of the code.
    pub version: &'a str,
}

#[derive(Deserialize)]
pub struct Review<T> {
    pub request: T,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    uid: String,
    kind: GroupVersionKind,
    operation: Operation,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
    #[serde(default)]
    user_info: Value,
    #[serde(default)]
    dry_run: Option<bool>,
}

#[derive(Deserialize)]
pub struct Conversion {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    objects: Vec<Value>,
}

fn has_metadata(object: &Value) -> bool {
    object["metadata"].is_object()
}

impl Admission {
    pub fn is_whole(&self) -> bool {
        (self.operation == Operation::Delete || has_metadata(&self.object))
            && (self.operation == Operation::Create || has_metadata(&self.old_object))
    }
}

impl Conversion {
    pub fn is_whole(&self) -> bool {
        self.objects.iter().all(has_metadata)
    }
}

fn key_of(object: &Value) -> Key {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().filter(|name| !name.is_empty());
    Key::new(json::text(&metadata["namespace"]), name.unwrap_or(json::text(&metadata["generateName"])))
}

/// As the API server's own validation says it, which kubectl knows how to print.
fn invalid(write: &Write, findings: &Findings, refusal: &str) -> Value {
    let causes = findings
        .errors
        .iter()
        .map(|error| json!({"reason": "FieldValueInvalid", "field": error.field, "message": error.message}));
    let details = json!({
        "group": write.kind.group(), "kind": write.kind.kind, "name": key_of(&write.object).name,
        "causes": causes.collect::<Value>(),
    });
    match findings.errors.iter().all(|error| !error.field.is_empty()) {
        true => json!({"code": 422, "reason": "Invalid", "message": refusal, "details": details}),
        false => json!({"code": 403, "reason": "Forbidden", "message": refusal}),
    }
}

impl Webhooks {
    /// `None`, here and for a conversion, if no version of the plugin can answer.
    pub(super) async fn admit(&self, route: &Route<'_>, request: Admission) -> Option<Value> {
        let Admission { uid, kind, operation, namespace, object, old_object, user_info, dry_run } = request;
        let api_version = if kind.group.is_empty() { kind.version } else { format!("{}/{}", kind.group, kind.version) };
        let write = Write {
            kind: KindName::new(&api_version, &kind.kind),
            operation,
            object: if operation == Operation::Delete { old_object.clone() } else { object },
            old_object,
            user: user_info,
            dry_run: dry_run.unwrap_or_default(),
        };
        let is_able = |one: &Answerer| one.readers.is_some();
        let answerer = self.table.find(route.plugin, is_able, |one| one.release == route.version).await?;
        let mut readers = answerer.readers.iter().flatten();
        let mut response = match readers.find(|(kind, _)| kind.same_objects(&write.kind)) {
            Some((_, controller)) => self.judge(route, &answerer, controller, &write, namespace).await,
            // The configuration is that of another version.
            None => json!({"allowed": true}),
        };
        response["uid"] = uid.into();
        Some(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }

    async fn judge(
        &self,
        route: &Route<'_>,
        answerer: &Answerer,
        controller: &Arc<ResolvedController>,
        write: &Write,
        namespace: String,
    ) -> Value {
        let reader = |kind: &KindName| -> Option<Arc<dyn Cluster>> {
            let (server, runtime, confined) = (Arc::new(self.api.clone()), Arc::new(System), self.confined.clone());
            let controller = answerer.readers.as_ref()?.get(kind)?.clone();
            Some(Arc::new(Reader { server, runtime, controller, namespace: namespace.clone(), confined }))
        };
        let (caller, started) = (answerer.caller(), Instant::now());
        let judged = Hooks { manifest: &answerer.manifest, exports: &caller }.admit(route.export, write, &reader).await;
        let note = |result, message: &str| {
            self.metrics.count(route.plugin, route.export, result, started.elapsed());
            if result != "allowed" {
                let kind = (*controller.parent).clone();
                self.remember(route, answerer, &caller, kind, vec![key_of(&write.object)], message);
            }
        };
        // The guest's words go to whoever writes, who may not read what it has read.
        let hide = |text: &str| caller.redactor.lock().message(text);
        match judged {
            Ok((defaulted, mut findings)) => {
                let patch = admission::patch(&write.object, &defaulted);
                findings.errors.iter_mut().for_each(|error| error.message = hide(&error.message));
                findings.warnings.iter_mut().for_each(|warning| *warning = hide(warning));
                let refusal = findings.refusal();
                note(if refusal.is_some() { "refused" } else { "allowed" }, refusal.as_deref().unwrap_or_default());
                let mut response = json!({"allowed": refusal.is_none(), "warnings": findings.warnings});
                if let Some(refusal) = refusal {
                    response["status"] = invalid(write, &findings, &refusal);
                } else if !patch.is_empty() {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] = STANDARD.encode(json::to_bytes(&patch.into())).into();
                }
                response
            }
            Err(problem) => {
                let message = failed(route, &Problem { message: hide(&problem.message), ..problem });
                note("error", &message);
                // A broken plugin stops neither a delete nor the writes of a kind that is not its own.
                match write.operation != Operation::Delete && controller.defined(&write.kind) {
                    true => json!({"allowed": false, "status": {"code": 500, "message": message}}),
                    false => json!({"allowed": true, "warnings": [message.replace(char::is_control, " ")]}),
                }
            }
        }
    }

    pub(super) async fn convert(&self, route: &Route<'_>, request: Conversion) -> Option<Value> {
        let Conversion { uid, desired_api_version, objects } = request;
        let kind = objects.first().map_or("", |object| json::text(&object["kind"]));
        let to = KindName::new(&desired_api_version, kind);
        let from = BTreeSet::from_iter(objects.iter().map(|one| KindName::new(json::text(&one["apiVersion"]), kind)));
        let is_able = |one: &Answerer| {
            let has = |kind: &KindName| one.manifest.crds.iter().any(|crd| crd::version(crd, kind).is_some());
            objects.is_empty() || (one.manifest.hub_of(&to).is_some() && from.iter().chain([&to]).all(has))
        };
        let is_named = |one: &Answerer| one.guest.digest().strip_prefix("sha256:") == Some(route.version);
        let answerer = self.table.find(route.plugin, is_able, is_named).await?;

        let (caller, started) = (answerer.caller(), Instant::now());
        let converted = Hooks { manifest: &answerer.manifest, exports: &caller }.convert_for_server(objects, &to).await;
        let result = if converted.is_ok() { "allowed" } else { "error" };
        self.metrics.count(route.plugin, route.export, result, started.elapsed());
        let mut response = json!({"uid": uid, "result": {"status": "Success"}});
        match converted {
            Ok(objects) => response["convertedObjects"] = objects.into(),
            Err(problem) => {
                let message = failed(route, &problem);
                let batch = caller.last.lock().as_ref().map(|made| json::raw::tree_at(&made.call.request, "objects"));
                let keys = json::items(&batch.unwrap_or_default()).iter().map(key_of).collect();
                self.remember(route, &answerer, &caller, Kind::assume(&to, &answerer.manifest.crds), keys, &message);
                response["result"] = json!({"status": "Failure", "message": message});
            }
        }
        let mut review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
        review["response"] = response;
        Some(review)
    }

    fn remember(&self, route: &Route, answerer: &Answerer, caller: &Caller, kind: Kind, keys: Vec<Key>, message: &str) {
        let Some(made) = caller.last.lock().take() else { return };
        if made.result.is_err() {
            tracing::warn!(plugin = route.plugin, kind = kind.name.kind, "{}", message.escape_debug());
        }
        let (plugin, digest, message) = (route.plugin.into(), answerer.guest.digest().into(), message.into());
        self.failures.add(Failure { plugin, digest, at_ms: now_ms(), kind, keys, message, made });
    }
}

fn failed(route: &Route, problem: &Problem) -> String {
    format!("the {} of the plugin {} failed: {problem}", route.export.name(), route.plugin)
}
