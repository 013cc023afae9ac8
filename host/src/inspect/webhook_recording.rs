//! One call of `validate`, `default` or `convert` as a file, and the means to make it again.

use super::{recording, replay::Playback};
use crate::{
    plugin::archive,
    sandbox::{Guest, HookCall},
    show::{difference, line},
    webhook::failures::Failure,
};
use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{fmt::Write, sync::Arc};
use windlass_core::{
    k8s::json,
    pass::redact::Redactor,
    spec::{
        call::Cluster,
        contract::Problem,
        limits::Limits,
        transcript::{LogLine, Transcript},
        webhooks::Export,
    },
};

const FORMAT: u64 = 1;
/// The members of a request, and of an answer, that are objects.
const OBJECTS: [&str; 3] = ["object", "oldObject", "unchanged"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookRecording {
    #[serde(rename = "windlassWebhookRecording")]
    format: u64,
    plugin: String,
    digest: String,
    /// What was left out for being secret.
    pub withheld: Vec<String>,
    function: Export,
    limits: Limits,
    now_ms: u64,
    /// 64 hex digits.
    seed: String,
    request: Arc<str>,
    transcript: Transcript,
    result: Result<String, Problem>,
    /// In base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    component: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    windlass_webhook_recording: u64,
}

fn redactor_of(request: &str, transcript: &Transcript) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.learn_given(&Vec::from_iter(OBJECTS.iter().filter_map(|key| json::raw::at(request, key))), transcript);
    redactor
}

/// A request or an answer, which may hold whole Secrets.
fn mask(redactor: &Redactor, text: &str) -> String {
    let Ok(mut tree) = serde_json::from_str::<Value>(text) else { return redactor.text(text) };
    for key in OBJECTS {
        if let Some(object) = tree.get_mut(key) {
            *object = serde_json::from_str(&redactor.document(&object.to_string())).unwrap_or_default();
        }
    }
    redactor.document(&tree.to_string())
}

fn mask_result(redactor: &Redactor, result: &Result<String, Problem>) -> Result<String, Problem> {
    result.as_ref().map(|answer| mask(redactor, answer)).map_err(|problem| redactor.problem(problem))
}

impl WebhookRecording {
    pub async fn new(failure: &Failure, with_secrets: bool) -> Self {
        let (HookCall { export, request, now_ms, seed, limits }, made) = (failure.made.call.clone(), &failure.made);
        let mut recording = Self {
            format: FORMAT,
            plugin: failure.plugin.clone(),
            digest: failure.digest.clone(),
            withheld: vec![],
            function: export,
            limits,
            now_ms,
            seed: hex::encode(seed),
            request,
            transcript: made.transcript.clone(),
            result: made.result.clone(),
            component: archive::fetch(&failure.digest).await.ok().map(|wasm| STANDARD.encode(wasm)),
        };
        let redactor = redactor_of(&recording.request, &recording.transcript);
        if !with_secrets && !redactor.read.is_empty() {
            recording.withheld.extend(redactor.read.iter().map(|name| format!("the data of the Secret {name}")));
            redactor.transcript(&mut recording.transcript);
            recording.request = mask(&redactor, &recording.request).into();
            recording.result = mask_result(&redactor, &recording.result);
        }
        recording
    }

    pub fn is_in(text: &str) -> bool {
        serde_json::from_str::<Header>(text).is_ok()
    }

    pub fn parse(text: &str) -> Result<Self> {
        let format = serde_json::from_str::<Header>(text)?.windlass_webhook_recording;
        ensure!(
            format == FORMAT,
            "it is in webhook recording format {format}, and this Windlass reads format {FORMAT}"
        );
        Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))?)
    }

    pub async fn component(&self) -> Result<Bytes> {
        recording::component(self.component.as_deref(), &self.digest).await
    }

    pub async fn replay(&self, guest: &Guest) -> Result<WebhookReplay> {
        let (export, request, limits) = (self.function, self.request.clone(), self.limits.clone());
        let call = HookCall { export, request, now_ms: self.now_ms, seed: recording::read_seed(&self.seed)?, limits };
        let playback: Arc<dyn Cluster> = Arc::new(Playback(self.transcript.asks.clone().into()));
        let (result, mut transcript) = guest.webhook(&call, (export != Export::Convert).then_some(playback)).await;
        let redactor = redactor_of(&self.request, &transcript);
        redactor.transcript(&mut transcript);
        let as_tree = |result| match mask_result(&redactor, result) {
            Ok(answer) => serde_json::from_str(&answer).unwrap_or(Value::String(answer)),
            Err(problem) => json!({"failure": problem}),
        };
        let (recorded, replayed) = (as_tree(&self.result), as_tree(&result));
        let withheld = self.withheld.clone();
        Ok(WebhookReplay { same: recorded == replayed, recorded, replayed, logs: transcript.logs, withheld })
    }
}

/// Secret values are masked in it.
#[derive(Serialize)]
pub struct WebhookReplay {
    pub same: bool,
    recorded: Value,
    replayed: Value,
    logs: Vec<LogLine>,
    withheld: Vec<String>,
}

impl WebhookReplay {
    pub fn to_text(&self) -> Result<String> {
        let mut text = String::new();
        self.logs.iter().try_for_each(|log| writeln!(text, "{:?}: {}", log.level, line(&log.message)))?;
        if self.same {
            serde_saphyr::to_string(&self.replayed)?.lines().try_for_each(|one| writeln!(text, "{}", line(one)))?;
            text += "The answer is the same.\n";
        } else {
            text += &difference(&self.recorded, &self.replayed)?;
            text += "The answer differs: - is the recording, + is this run.\n";
        }
        self.withheld.iter().try_for_each(|what| writeln!(text, "The recording leaves out {}.", line(what)))?;
        Ok(text)
    }
}
