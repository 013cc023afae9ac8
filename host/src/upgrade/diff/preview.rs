//! Each object as it is and as a write would leave it. The server's dry run supplies the defaults.

use super::{Change, Failed};
use crate::{
    api::{self, Api, ApiError},
    explain::{
        redact::{Redactor, mask_data},
        without_query,
    },
    plan::{
        contract::Problem,
        health::Health,
        json,
        manifest::StatusOwner,
        object::Object,
        ownership::{HASH, Identity},
        write::{Action, Method, Write},
    },
    upgrade::shadow::Shadow,
};
use serde_json::{Value, json};

pub struct Preview {
    pub changes: Vec<Change>,
    pub failure: Option<Failed>,
    pub skipped: Vec<String>,
    /// Writes whose dry run was refused for some reason other than their content.
    pub estimated: usize,
}

impl Preview {
    pub async fn of(api: &Api, shadow: Shadow) -> Self {
        let (charter, redactor) = (&shadow.subject.binding.charter, shadow.redactor());
        let parent = format!("{} {}", charter.parent.name.kind, shadow.subject.parent.key);
        let near_secrets = redactor.returned || !redactor.read.is_empty();
        let (mut changes, mut lagging, mut estimated, mut failure) = (vec![], vec![], 0, shadow.failure());
        for write in shadow.writes() {
            let before = write.before.as_ref().map(|before| before.value()).unwrap_or_default();
            let stored = match dry_run(api, &charter.identity, write).await {
                Ok(stored) => stored,
                Err(ApiError::Rejected(why)) if why.is_invalid() && write.remedy(&why.message).is_none() => {
                    let why = redactor.text(&why.describe(near_secrets || write.kind.name.is_secret()));
                    failure.get_or_insert(Problem::new(
                        "ChildInvalid",
                        format!("{} {}: {why}", write.kind.name.kind, write.key),
                    ));
                    None
                }
                Err(_) => {
                    estimated += usize::from(write.before.is_some() && write.method == Method::Apply);
                    None
                }
            };
            let health = match &stored {
                _ if write.action == Action::Recreate => Health::Progressing("being replaced".into()),
                Some(stored) if write.action != Action::Write && write.action != Action::Finalizer => {
                    Object::parse(&stored.to_string(), &write.kind.name)
                        .map_or(Health::Healthy, |stored| Health::of(&write.kind.name, &stored))
                }
                _ => Health::Healthy,
            };
            if health != Health::Healthy && charter.spec.status_owner() == StatusOwner::Managed {
                lagging.push((format!("{} {}", write.kind.name.kind, write.key.name), health));
            }
            let sides = match stored.filter(|_| write.before.is_some()) {
                Some(stored) => [before, stored],
                None => estimate(write, &charter.identity, before),
            };
            let [before, after] = presentable(write, sides, &redactor);
            changes.push(Change::new(write, &parent, before, after));
        }
        // A failing parent's status would only repeat the failure.
        if let Some(status) = shadow.status(&lagging).filter(|_| failure.is_none()) {
            let mut sides = [json!({"status": shadow.subject.parent.value()["status"]}), json!({"status": status})];
            sides.iter_mut().for_each(|side| redactor.strings(side));
            let [before, after] = sides;
            changes.push(Change::new(&charter.status_write(&shadow.subject.parent, &status), &parent, before, after));
        }
        let skipped = shadow.skipped().map(|one| redactor.text(&format!("{} {}", one.method, without_query(&one.url))));
        let skipped = skipped.collect();
        Self { changes, failure: failure.map(|problem| Failed { parent, problem }), skipped, estimated }
    }
}

/// `None` for a write that has no dry run worth making.
async fn dry_run(api: &Api, identity: &Identity, write: &Write) -> Result<Option<Value>, ApiError> {
    let (method, body) = write.replacement.as_ref().map_or((write.method, &write.body), |new| (Method::Post, new));
    let path = match (method, write.subresource.as_deref()) {
        (Method::Delete, _) | (Method::Post, Some(_)) => return Ok(None),
        (Method::Post, None) => api::collection_path(&write.kind, &write.key.namespace),
        (_, None) => api::object_path(&write.kind, &write.key),
        (_, Some("status")) => format!("{}/status", api::object_path(&write.kind, &write.key)),
        (_, Some(_)) => return Ok(None),
    };
    let answer = api.write(method, &format!("{path}?dryRun=All"), &identity.manager(write.role()), body).await;
    match answer {
        // The object that is to be replaced still holds its name, and perhaps more.
        Err(ApiError::Rejected(why)) if write.replacement.is_some() && why.message.contains("already ") => Ok(None),
        answer => Ok(serde_json::from_slice(&answer?).ok()),
    }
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
fn presentable(write: &Write, mut sides: [Value; 2], redactor: &Redactor) -> [Value; 2] {
    let data = |side: &Value, key: &str| [side["data"][key].clone(), side["stringData"][key].clone()];
    let originals = if write.kind.name.is_secret() { sides.clone() } else { Default::default() };
    for (side, label) in sides.iter_mut().zip(["before", "after"]).filter(|(side, _)| !side.is_null()) {
        for field in ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"] {
            json::take(&mut side["metadata"], field);
        }
        side["metadata"].get_mut("annotations").and_then(|annotations| json::take(annotations, HASH));
        if write.subresource.is_none() {
            json::take(side, "status");
        }
        redactor.strings(side);
        if write.kind.name.is_secret() {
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
