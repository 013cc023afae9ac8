//! The kind that has two versions and webhooks.

use crate::{Config, GROUP};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::io;
use windlass_sdk::k8s_openapi::api::core::v1::ConfigMap;
use windlass_sdk::prelude::*;
use windlass_sdk::webhook::{Admission, Findings, Operation, Version, Webhook};

#[derive(Deserialize, Serialize, JsonSchema)]
struct V1 {
    size: String,
    color: Option<String>,
    note: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct V2 {
    width: i64,
    height: i64,
    color: Option<String>,
    note: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Status {
    area: Option<i64>,
}

type Gadget = Object<V2>;

impl CustomResource for V1 {
    const API_VERSION: &str = "conformance.example.com/v1";
    const KIND: &str = "Gadget";
    type Status = Status;
}

impl CustomResource for V2 {
    const API_VERSION: &str = "conformance.example.com/v2";
    const KIND: &str = "Gadget";
    type Status = Status;
}

fn to_hub(V1 { size, color, note }: V1) -> Result<V2> {
    let sides = size.split_once('x').and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
    let (width, height) = sides.ok_or_else(|| io::Error::other("bad size"))?;
    Ok(V2 { width, height, color, note })
}

fn from_hub(V2 { width, height, color, note }: V2) -> Result<V1> {
    Ok(V1 { size: format!("{width}x{height}"), color, note })
}

fn default(gadget: &mut Gadget, admission: &Admission<Gadget, Config>) -> Result<()> {
    gadget.spec.color.get_or_insert_with(|| "grey".into());
    if admission.operation == Operation::Create {
        gadget.metadata.annotations.get_or_insert_default().insert("made-by".into(), admission.user.username.clone());
    }
    Ok(())
}

fn validate(gadget: &Gadget, admission: &Admission<Gadget, Config>) -> Result<Findings> {
    let mut findings = Findings::default();
    let Admission { operation, user, dry_run, .. } = admission;
    if gadget.spec.width > 10 {
        findings.error("spec.width", "is over 10");
    }
    if let Some(old) = admission.old()?.filter(|old| old.spec.color != gadget.spec.color) {
        findings.error("spec.color", format!("cannot change from {}", old.spec.color.unwrap_or_default()));
    }
    if gadget.spec.color.as_deref() == Some("red") {
        findings.warning("red fades");
    }
    match gadget.spec.note.as_deref().unwrap_or_default() {
        "config" if admission.get::<ConfigMap>(gadget.namespace(), gadget.name())?.is_none() => {
            findings.error("spec.note", format!("no ConfigMap {}", gadget.name()));
        }
        "echo" => {
            let operation = format!("{operation:?}").to_uppercase();
            let group = admission.config().group.as_ref().or(GROUP.get()).expect("set by `plugin`");
            findings.warning(format!("{operation} {} dryRun={dry_run} {group}", user.username));
        }
        "fail" => return Err(io::Error::other("asked to fail").into()),
        "keep" if *operation == Operation::Delete => findings.error("", "is kept"),
        _ => {}
    }
    Ok(findings)
}

fn reconcile(gadget: &Gadget, _: &Context<Config>) -> Result<Response> {
    Ok(Response::new().status(Status { area: gadget.spec.width.checked_mul(gadget.spec.height) }))
}

pub fn add_to(plugin: Plugin<Config>, group: &str) -> Plugin<Config> {
    let hub = format!("{group}/v2");
    let versions = [Version::spec(to_hub, from_hub).deprecated("v1 is old"), Version::hub()];
    let webhook = Webhook::of_kind(hub.clone(), V2::KIND).default(default).validate(validate);
    plugin
        .versions(versions.map(|version| version.in_group(group)))
        .webhook(webhook.on_delete().read(Kind::of::<ConfigMap>()))
        .controller(Controller::of_kind("gadget", hub, V2::KIND, reconcile))
}
