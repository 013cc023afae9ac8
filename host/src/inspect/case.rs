//! Turns a recording into a case for `windlass test`.

use super::recording::Recording;
use crate::plugin::document::API_VERSION;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::{collections::BTreeMap, io::Write, os::unix::fs::OpenOptionsExt, path::Path};
use windlass_core::{
    k8s::json,
    spec::contract::{Ask, Phase},
};

/// Only its owner can read the file, which may hold Secrets.
pub fn write(recording: &Recording, path: &Path) -> Result<()> {
    let text = to_text(recording)?;
    let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The objects that the guest saw, and settings that make one pass with its time, seed and HTTP answers.
fn to_text(recording: &Recording) -> Result<String> {
    let Recording { request, transcript, plugin, .. } = recording;
    ensure!(request.phase != Phase::Uninstalling, "a case cannot express the phase uninstalling");
    let parse = |document: &str| serde_json::from_str::<Value>(document).context("the recording holds invalid JSON");
    let identity = |object: &Value| {
        let metadata = &object["metadata"];
        json!([object["apiVersion"], object["kind"], metadata["namespace"], metadata["name"]]).to_string()
    };
    let parent = parse(&request.parent)?;
    ensure!(parent["metadata"].is_object(), "the recording's parent is not an object");
    let mut seen = BTreeMap::new();
    for (ask, answer) in
        transcript.asks.iter().filter(|(ask, _)| matches!(ask, Ask::Children { .. } | Ask::Read { .. }))
    {
        for document in answer.iter().flatten() {
            let mut object = parse(document)?;
            ensure!(object["metadata"].is_object(), "the recording holds an answer that is not an object");
            if matches!(ask, Ask::Children { .. }) {
                restore_ownership(&mut object, &parent, &format!("{plugin}/{}", request.controller));
            }
            // One object may have come through several projections.
            json::overlay(seen.entry(identity(&object)).or_insert_with(json::empty_object), object);
        }
    }
    seen.remove(&identity(&parent));

    let now = jiff::Timestamp::from_millisecond(request.now_ms.cast_signed())?.to_string();
    let mut settings = json!({
        "plugin": plugin, "now": now, "seed": recording.seed, "http": transcript.http, "passes": 1, "autoReady": false,
    });
    for (ask, answer) in &transcript.asks {
        let mut documents = answer.iter().flatten().map(|document| parse(document));
        match ask {
            Ask::ServerVersion if let Some(version) = documents.next() => {
                settings["discovery"]["version"] = version?["gitVersion"].clone()
            }
            Ask::Kinds { .. } => {
                let known = json::items(&settings["discovery"]["kinds"]).iter().cloned().map(Ok);
                settings["discovery"]["kinds"] = known.chain(documents).collect::<Result<_>>()?;
            }
            _ => {}
        }
    }
    let spec = json!({"config": parse(&request.config)?, "grants": recording.grants, "limits": recording.limits});
    let header = [
        json!({"apiVersion": API_VERSION, "kind": "Case", "spec": settings}),
        json!({"apiVersion": API_VERSION, "kind": "Plugin", "metadata": {"name": plugin}, "spec": spec}),
        parent,
    ];
    let documents = header.into_iter().chain(seen.into_values()).map(|document| serde_saphyr::to_string(&document));
    Ok(documents.collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

/// A projection leaves out the marks by which the host knows a child.
fn restore_ownership(child: &mut Value, parent: &Value, controller: &str) {
    let (metadata, owner) = (&mut child["metadata"], &parent["metadata"]);
    let is_marked = metadata["annotations"].get("windlass.dev/parent").is_some();
    if metadata["ownerReferences"].is_null() && !is_marked {
        let reference = json!({
            "apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": owner["name"], "uid": owner["uid"],
            "controller": true,
        });
        let mark = format!("{controller}/{}", json::text(&owner["uid"]));
        json::overlay(metadata, json!({"ownerReferences": [reference], "annotations": {"windlass.dev/owner": mark}}));
    }
}
