//! One call of a guest, as a file: all that went in, what came out, and the component itself.

use crate::plugin::archive;
use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{io::Write, path::Path, sync::Arc};
use windlass_core::{
    access::controller::ResolvedController,
    k8s::object::Object,
    pass::{redact::Redactor, trace::CallRecord},
    spec::{
        contract::{Problem, Request, Response},
        document::Grants,
        limits::Limits,
        transcript::Transcript,
    },
};

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    #[serde(rename = "windlassRecording")]
    format: u64,
    pub plugin: String,
    pub digest: String,
    /// What was left out for being secret.
    pub withheld: Vec<String>,
    pub grants: Grants,
    pub limits: Limits,
    pub request: Request,
    /// 64 hex digits.
    pub seed: String,
    pub transcript: Transcript,
    pub result: Result<Response, Problem>,
    /// In base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    component: Option<String>,
}

impl Recording {
    /// `masked` are Secrets to mask besides those of the call. With `None`, nothing is masked.
    pub async fn new(controller: &ResolvedController, call: &CallRecord, masked: Option<&[Arc<Object>]>) -> Self {
        let mut recording = Self {
            format: FORMAT,
            plugin: controller.identity.plugin.clone(),
            digest: call.digest.to_string(),
            withheld: vec![],
            grants: controller.access.grants.clone(),
            limits: call.limits.clone(),
            request: call.request.clone(),
            seed: hex::encode(call.seed),
            transcript: call.called.transcript.clone(),
            result: call.called.result.clone(),
            component: archive::fetch(&call.digest).await.ok().map(|wasm| STANDARD.encode(wasm)),
        };
        if let Some(secrets) = masked {
            let whole = serde_json::json!([recording.request, recording.transcript, recording.result]);
            recording.withhold(&Redactor::of_call(&call.request, &call.called).knowing(secrets));
            if recording.withheld.is_empty()
                && whole != serde_json::json!([recording.request, recording.transcript, recording.result])
            {
                recording.withheld.push("values that were copied from the parent's Secrets".into());
            }
        }
        recording
    }

    fn withhold(&mut self, redactor: &Redactor) {
        self.withheld.extend(redactor.read.iter().map(|name| format!("the data of the Secret {name}")));
        if redactor.returned {
            self.withheld
                .push("the Secret data that the guest returned, and the seed that it may have come from".into());
            self.seed = hex::encode([0; 32]);
        }
        redactor.transcript(&mut self.transcript);
        for document in [&mut self.request.parent, &mut self.request.config] {
            *document = redactor.document(document).into();
        }
        self.result = redactor.result(&self.result);
    }

    pub fn seed(&self) -> Result<[u8; 32]> {
        read_seed(&self.seed)
    }

    pub async fn component(&self) -> Result<Bytes> {
        component(self.component.as_deref(), &self.digest).await
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            windlass_recording: u64,
        }
        match serde_json::from_str::<Header>(text).context("it is not a whole Windlass recording")?.windlass_recording {
            FORMAT => Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))?),
            other => bail!("it is in recording format {other}, and this Windlass reads format {FORMAT}"),
        }
    }
}

pub(super) fn read_seed(text: &str) -> Result<[u8; 32]> {
    let mut seed = [0; 32];
    hex::decode_to_slice(text, &mut seed).context("the recording's seed is not 64 hex digits")?;
    Ok(seed)
}

/// The build that was recorded: from the file, or else from this machine's cache.
pub(super) async fn component(recorded: Option<&str>, digest: &str) -> Result<Bytes> {
    match recorded {
        Some(text) => Ok(STANDARD.decode(text).context("the recording's component is damaged")?.into()),
        None => archive::fetch(digest)
            .await
            .with_context(|| format!("the recording does not hold the component {digest}; pass --plugin")),
    }
}

pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let read = || {
        ensure!(path.metadata()?.len() <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
        parse(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Readable by its owner alone, and never left half written.
pub fn write(path: &Path, recording: &impl Serialize) -> Result<()> {
    let write = || -> Result<()> {
        ensure!(!path.exists() || path.is_file(), "it is not a regular file");
        let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
        writeln!(file, "{}", serde_json::to_string_pretty(recording)?)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
