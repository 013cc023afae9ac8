//! Each object as it is and as a write would leave it. The server's dry run supplies the defaults.

use super::changes::{Change, Failed};
use crate::{api::Api, runtime::System, show::without_query};
use serde_json::{Value, json};
use windlass_core::{
    access::{dry_run::aws_actions, ownership::Identity},
    api::{
        client::Client,
        failure::{Class, Failure},
        rejection::NO_CREATE,
        request::Method,
    },
    k8s::{json, kind::KindName, marks::HASH},
    pass::{
        execute::Executor,
        plan::verdict,
        redact::{Redactor, mask_data},
        result::{Effect, WriteResult},
        shadow::Shadow,
        status::Verdict,
        write::{Action, Write},
    },
    spec::{document::ServiceAccount, manifest::StatusOwner, transcript::Exchange},
};

pub struct Preview {
    pub changes: Vec<Change>,
    pub failure: Option<Failed>,
    pub skipped: Vec<String>,
    /// Writes whose dry run told nothing of what the host would meet.
    pub estimated: usize,
}

impl Preview {
    pub async fn of(reader: &Api, shadow: Shadow) -> Self {
        let (reconciler, redactor) = (&shadow.subject.reconciler, shadow.redactor());
        let controller = &reconciler.controller;
        let parent = format!("{} {}", controller.parent.name.kind, shadow.subject.parent.key);
        let (mut changes, mut lagging, mut estimated, mut refusals) = (vec![], vec![], 0, vec![]);
        for write in shadow.writes() {
            // One for each write, so that a throttled dry run does not withhold the rest.
            let api = Client::new(reader, &System);
            let executor = Executor::new(&api, &controller.identity, reconciler.service_account()).dry();
            if let Some(suspicion) = &write.suspicion
                && executor.is_pointless(write, suspicion).await == Ok(true)
            {
                continue;
            }
            let before = write.before.as_ref().map(|before| before.value()).unwrap_or_default();
            // A subresource such as a Pod's proxy would take a dry run for the real thing.
            let has_dry_run = matches!(write.subresource.as_deref(), None | Some("status" | "scale"));
            let stored = match if has_dry_run { executor.attempt(write).await } else { Effect::Accepted } {
                Effect::Stored(stored) if write.method != Method::Delete => Some(stored),
                // A running host has made it since the shadow run.
                Effect::Exists if write.action != Action::Write && is_child(write, &shadow, reader).await => None,
                Effect::Exists if write.action != Action::Write => {
                    refusals.push(write.failure(
                        Class::Conflict,
                        "AlreadyExists",
                        "already exists and is not this parent's",
                    ));
                    None
                }
                Effect::Failed(failure) if would_meet(&failure, &shadow, reader).await => {
                    refusals.push(Failure { message: redactor.message(&failure.message), ..failure });
                    None
                }
                Effect::Failed(_) => {
                    estimated += 1;
                    None
                }
                _ => None,
            };
            let is_to_child = matches!(
                write.action,
                Action::Create | Action::Generate | Action::Update | Action::Repair | Action::Recreate
            );
            if is_to_child && controller.spec.status_owner() == StatusOwner::Managed {
                let effect = stored.clone().map_or(Effect::Accepted, Effect::Stored);
                lagging.extend(WriteResult { write: write.clone(), effect }.lagging(shadow.evaluation.request.now_ms));
            }
            let sides = match stored.filter(|_| write.before.is_some()) {
                Some(stored) => [before, stored.value()],
                None => estimate(write, &controller.identity, before),
            };
            let [before, after] = presentable(&write.kind.name, write.subresource.is_some(), sides, &redactor);
            changes.push(Change::new(write, &parent, before, after));
        }
        let failure = shadow.failure().or_else(|| match verdict::of_failures(&refusals)? {
            Verdict::Stalled(problem) | Verdict::Reconciling(problem) => Some(problem),
            Verdict::Ready | Verdict::Paused => None,
        });
        // A failing parent's status would only repeat the failure.
        if let Some(status) = shadow.status(&lagging).filter(|_| failure.is_none()) {
            let mut sides = [json!({"status": shadow.subject.parent.value()["status"]}), json!({"status": status})];
            sides.iter_mut().for_each(|side| redactor.strings(side));
            let [before, after] = sides;
            changes.push(Change::new(
                &controller.status_write(&shadow.subject.parent, &status),
                &parent,
                before,
                after,
            ));
        }
        let skipped = shadow.skipped().map(|one| redactor.text(&describe(one))).collect();
        Self { changes, failure: failure.map(|problem| Failed { parent, problem }), skipped, estimated }
    }
}

async fn is_child(write: &Write, shadow: &Shadow, reader: &Api) -> bool {
    let (controller, parent) = (&shadow.subject.reconciler.controller, &shadow.subject.parent);
    let Ok(Some(holder)) = reader.get(&write.kind, &write.key).await else { return false };
    controller.children.iter().any(|kind| kind.kind == write.kind && controller.owns(parent, kind, &holder))
}

/// Calls of AWS's query protocol share one method and URL, so the action is named too.
fn describe(request: &Exchange) -> String {
    let query = request.url.split_once('?').map_or("", |(_, query)| query);
    let is_name = |action: &&String| action.len() <= 128 && action.chars().all(char::is_alphanumeric);
    let line = format!("{} {}", request.method, without_query(&request.url));
    match aws_actions(query, &request.request_body.0).iter().find(is_name) {
        Some(action) => format!("{line} ({action})"),
        None => line,
    }
}

/// Whether the host would be refused too. A dry run is also refused for want of what the plan itself would create
/// first, and for the limits of whoever runs it.
async fn would_meet(failure: &Failure, shadow: &Shadow, reader: &Api) -> bool {
    let says = |phrase: &str| failure.message.contains(phrase);
    let is_missed = |write: &Write| {
        let name = &write.key.name;
        write.creates() && (says(&format!("\"{name}\" not found")) || says(&format!("with name {name} was found")))
    };
    match (failure.class, shadow.subject.reconciler.service_account()) {
        _ if shadow.writes().any(is_missed) => false,
        (Class::Forbidden, Some(ServiceAccount { namespace, name })) => {
            says(&format!(":{namespace}:{name}\"")) || says(NO_CREATE)
        }
        (Class::Forbidden, None) => !is_read_only(reader, shadow).await,
        (class, _) => class == Class::AdmissionUnavailable || !class.is_beyond_the_plugin(),
    }
}

/// Credentials that may write neither the parent nor any kind of child are not meant to stand for the host's.
async fn is_read_only(reader: &Api, shadow: &Shadow) -> bool {
    let (controller, parent) = (&shadow.subject.reconciler.controller, &shadow.subject.parent);
    let mut targets = vec![(&controller.parent, "status"), (&controller.parent, "")];
    targets.extend(controller.children.iter().map(|child| (&child.kind, "")));
    for (kind, subresource) in targets {
        if reader.may("patch", kind, subresource, &parent.key.namespace).await.unwrap_or_default() {
            return false;
        }
    }
    true
}

fn estimate(write: &Write, identity: &Identity, mut before: Value) -> [Value; 2] {
    let after = match (&write.replacement, write.method) {
        (Some(replacement), _) => replacement.clone(),
        (None, Method::Delete) => return [before, Value::Null],
        (None, Method::Post) => return [Value::Null, write.body.clone()],
        (None, Method::Apply) => write.body.clone(),
        (None, Method::MergePatch | Method::JsonPatch) => {
            let mut after = before.clone();
            json_patch::merge(&mut after, &write.body);
            return [before, after];
        }
    };
    let manager = identity.manager(write.role());
    let entry =
        write.before.iter().flat_map(|live| &live.managed).find(|entry| entry.applied && *entry.manager == manager);
    keep_comparable(&mut before, &after, &entry.map(|entry| entry.tree()).unwrap_or_default());
    [before, after]
}

/// Drops what the server or another writer added: fields that are not wanted now and were never ours.
fn keep_comparable(live: &mut Value, wanted: &Value, ours: &Value) {
    match live {
        Value::Object(members) => members.retain(|key, value| {
            let owned = &ours[format!("f:{key}")];
            keep_comparable(value, &wanted[key], owned);
            wanted.get(key).is_some() || !owned.is_null()
        }),
        Value::Array(items) => {
            let keyed: Vec<(Value, &Value)> = json::members(ours)
                .filter_map(|(name, node)| Some((serde_json::from_str(name.strip_prefix("k:")?).ok()?, node)))
                .collect();
            let mut index = 0;
            items.retain_mut(|item| {
                let owned = keyed.iter().find(|(key, _)| json::contains(item, key)).map(|(_, node)| *node);
                let namesake =
                    json::items(wanted).iter().find(|one| one["name"].is_string() && one["name"] == item["name"]);
                if let Some(counterpart) = namesake.or(wanted.get(index)).or(owned.map(|_| &Value::Null)) {
                    keep_comparable(item, counterpart, owned.unwrap_or(&Value::Null));
                }
                index += 1;
                keyed.is_empty() || owned.is_some() || namesake.is_some()
            });
        }
        _ => {}
    }
}

/// Without the server's bookkeeping and Secret values.
pub fn presentable(kind: &KindName, with_status: bool, mut sides: [Value; 2], redactor: &Redactor) -> [Value; 2] {
    let data = |side: &Value, key: &str| [side["data"][key].clone(), side["stringData"][key].clone()];
    let originals = if kind.is_secret() { sides.clone() } else { Default::default() };
    for (side, label) in sides.iter_mut().zip(["before", "after"]).filter(|(side, _)| !side.is_null()) {
        for field in ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"] {
            json::take(&mut side["metadata"], field);
        }
        side["metadata"].get_mut("annotations").and_then(|annotations| json::take(annotations, HASH));
        if !with_status {
            json::take(side, "status");
        }
        redactor.strings(side);
        if kind.is_secret() {
            let is_same = |key: &str| data(&originals[0], key) == data(&originals[1], key);
            mask_data(side, |key, _| if is_same(key) { "***".into() } else { format!("*** ({label})") });
        }
        side.sort_all_objects();
    }
    sides
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_shows_what_we_drop_and_not_what_others_added() {
        let mut live = json!({"spec": {"policy": "Default", "old": 1, "containers": [
            {"name": "injected"}, {"name": "app", "image": "a", "pull": "Always"}, {"name": "gone", "pull": "Always"},
        ]}});
        let wanted = json!({"spec": {"containers": [{"name": "app", "image": "b"}]}});
        let ours = json!({"f:spec": {"f:old": {}, "f:containers": {
            r#"k:{"name":"app"}"#: {"f:name": {}, "f:image": {}}, r#"k:{"name":"gone"}"#: {"f:name": {}},
        }}});
        keep_comparable(&mut live, &wanted, &ours);
        assert_eq!(live, json!({"spec": {"old": 1, "containers": [{"name": "app", "image": "a"}, {"name": "gone"}]}}));
    }
}
