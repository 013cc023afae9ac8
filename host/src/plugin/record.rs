//! Keeps a plugin's record in a ConfigMap.

use crate::services::Services;
use anyhow::{Context, Result};
use serde_json::json;
use windlass_core::{
    api::{
        reply::parse_object,
        request::{Method, Selection, object_path},
    },
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName, Kinds},
        marks::PLUGIN_LABEL,
        selector::LabelSelector,
    },
    lifecycle::record::{Edit, FORMAT, Record},
};

const MAX_CONFLICTS: u32 = 10;
const DATA_KEY: &str = "record.json";
const NAME_PREFIX: &str = "windlass.";

/// The plugin whose record a ConfigMap of this name would be.
pub fn plugin_of(config_map: &str) -> Option<&str> {
    config_map.strip_prefix(NAME_PREFIX)
}

fn locate(services: &Services, plugin: &str) -> (Kind, Key) {
    (
        Kind::assume(&KindName::new("v1", "ConfigMap"), &[]),
        Key::new(&services.state_namespace, &format!("{NAME_PREFIX}{plugin}")),
    )
}

pub async fn load(services: &Services, plugin: &str) -> Result<Record> {
    let (kind, key) = locate(services, plugin);
    let context = || format!("cannot read the ConfigMap {key}");
    let Some(map) = services.api.get(&kind, &key).await.with_context(context)? else { return Ok(Record::default()) };
    let record = Record::parse(json::text(&map.value()["data"][DATA_KEY])).with_context(context)?;
    Ok(Record { stored_as: map.version, uid: map.uid.into(), ..record })
}

/// Stores the changed record, unless nothing changed. If another replica got there first, its record is changed.
pub async fn update(services: &Services, plugin: &str, known: Option<Record>, edits: &[Edit]) -> Result<Record> {
    let mut record = match known {
        Some(known) => known,
        None => load(services, plugin).await?,
    };
    let (kind, key) = locate(services, plugin);
    let mut conflicts = 0;
    loop {
        let Some(mut changed) = record.edited(edits) else { return Ok(record) };
        changed.format = FORMAT;
        // No object has version 1, so that can only create.
        let metadata = json!({"name": key.name, "resourceVersion": record.stored_as.max(1).to_string()});
        let body = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata,
            "data": {DATA_KEY: serde_json::to_string(&changed)?},
        });
        let written = services.api.write(Method::Apply, &object_path(&kind, &key), "windlass", &body).await;
        match written.and_then(|map| parse_object(&kind, &map)) {
            Ok(map) => return Ok(Record { stored_as: map.version, uid: map.uid.into(), ..changed }),
            Err(error) if error.code() == Some(409) && conflicts < MAX_CONFLICTS => {
                conflicts += 1;
                record = load(services, plugin).await?;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot write the ConfigMap {key}")),
        }
    }
}

/// The retired kinds of which the plugin has no object left. One that cannot be listed is kept.
pub async fn spent_kinds(services: &Services, plugin: &str, record: &Record, kinds: &Kinds) -> Vec<KindName> {
    let labels =
        LabelSelector { match_labels: [(PLUGIN_LABEL.into(), plugin.into())].into(), ..LabelSelector::default() };
    let mut spent = vec![];
    'kinds: for kind in record.retired_kinds().filter_map(|name| kinds.get(&name)).collect::<Vec<_>>() {
        for namespace in services.cache.scopes(kind) {
            let page = services.api.list(&Selection::new(kind, namespace, labels.clone()), None).await;
            if !page.is_ok_and(|page| page.objects.is_empty() && page.next.is_none()) {
                continue 'kinds;
            }
        }
        spent.push(kind.name.clone());
    }
    spent
}
