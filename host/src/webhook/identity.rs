//! The server's certificate: one from an authority that the replicas share in a Secret, or one that the operator gives.

use super::bundle::{self, Bundle};
use crate::{api::Api, runtime::now_ms, sandbox::certificates, tls};
use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde_json::{Value, json};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{sync::watch, time::sleep};
use windlass_core::{
    api::request::{Method, object_path},
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
    },
};

const SECRET: &str = "windlass-webhook";
const AUTHORITY_DAYS: u64 = 3650;
const CERTIFICATE_DAYS: u64 = 90;
const POLL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(250);
/// For every plugin's leader to see a new authority, and for the API server to hear of it.
const SETTLE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
struct Certificate {
    /// In PEM. Empty if the API server's own roots vouch for it.
    authority: String,
    key: Arc<CertifiedKey>,
}

#[derive(Debug, Default)]
pub struct Serving(Mutex<Option<Certificate>>);

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.lock().as_ref().map(|certificate| certificate.key.clone())
    }
}

/// What one round of upkeep leaves for the next.
#[derive(Default)]
struct Progress {
    /// The host's own certificate, as a Secret's data.
    issued: Value,
    /// An authority that is trusted and not in use yet, and since when.
    waiting: Option<(String, Instant)>,
}

pub struct Identity {
    api: Api,
    secret: Key,
    /// That of the host, for the API server.
    name: String,
    folder: Option<PathBuf>,
    serving: Arc<Serving>,
    /// A host with no webhook makes no Secret.
    is_needed: watch::Sender<bool>,
    /// In base64. Unset until there is a certificate.
    pub ca_bundle: watch::Sender<Option<String>>,
    error: Mutex<Option<String>>,
}

impl Identity {
    pub(super) fn new(api: &Api, namespace: &str, name: String, folder: Option<PathBuf>) -> Result<Self> {
        folder.as_deref().map(read_folder).transpose()?;
        let (serving, is_needed, ca_bundle, error) = Default::default();
        let (api, secret) = (api.unfenced(), Key::new(namespace, SECRET));
        Ok(Self { api, secret, name, folder, serving, is_needed, ca_bundle, error })
    }

    pub(super) fn resolver(&self) -> Arc<Serving> {
        self.serving.clone()
    }

    pub fn need(&self) {
        self.is_needed.send_replace(true);
    }

    pub fn is_needed(&self) -> bool {
        *self.is_needed.borrow()
    }

    pub async fn has_certificate(&self) {
        let _ = self.ca_bundle.subscribe().wait_for(Option::is_some).await;
    }

    /// Why the certificate could not be made or renewed.
    pub fn error(&self) -> Option<String> {
        self.error.lock().clone()
    }

    pub(super) async fn keep(&self) {
        let _ = self.is_needed.subscribe().wait_for(|is_needed| *is_needed).await;
        let (mut progress, mut failures) = (Progress::default(), 0);
        loop {
            let error = self.renew(&mut progress).await.context("cannot keep the webhooks' certificate").err();
            failures = if error.is_some() { failures + 1 } else { 0 };
            // Replicas that start together race for the Secret.
            let error = error.filter(|_| failures > 2).map(|error| format!("{error:#}"));
            if std::mem::replace(&mut *self.error.lock(), error.clone()) != error {
                error.inspect(|error| tracing::error!("{error}"));
            }
            sleep(if (1..=2).contains(&failures) { RETRY } else { POLL }).await;
        }
    }

    async fn renew(&self, progress: &mut Progress) -> Result<()> {
        let kind = Kind::assume(&KindName::new("v1", "Secret"), &[]);
        let stored = self.api.get(&kind, &self.secret).await.with_context(|| format!("the Secret {}", self.secret))?;
        let (version, stored) = stored.map_or((1, Value::Null), |secret| (secret.version, secret.value()));
        let (data, next) = match &self.folder {
            Some(folder) => (stored["data"].clone(), read_folder(folder)?),
            None => self.issue(&stored["data"], &mut progress.issued)?,
        };
        let current = self.serving.0.lock().clone().unwrap_or_else(|| next.clone());
        let bundle = Bundle::of(&stored).with(&[&current.authority, &next.authority], now_ms());
        if bundle != Bundle::of(&stored) || data != stored["data"] {
            // No object has version 1, so that can only create.
            let annotations = json!({bundle::ANNOTATION: serde_json::to_string(&bundle)?});
            let metadata = json!({"name": SECRET, "resourceVersion": version.to_string(), "annotations": annotations});
            let mut body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
            json::drop_nulls(&mut body);
            let written = self.api.write(Method::Apply, &object_path(&kind, &self.secret), "windlass", &body).await;
            written.with_context(|| format!("the Secret {}", self.secret))?;
        }
        progress.waiting.take_if(|(authority, _)| *authority != next.authority);
        let (_, since) = progress.waiting.get_or_insert_with(|| (next.authority.clone(), Instant::now()));
        if next.authority == current.authority || since.elapsed() > SETTLE {
            *self.serving.0.lock() = Some(next);
        }
        let encoded = Some(STANDARD.encode(bundle.authorities.join("\n")));
        self.ca_bundle.send_if_modified(|shown| std::mem::replace(shown, encoded.clone()) != encoded);
        Ok(())
    }

    /// Returns the authority, made or renewed if need be, and this replica's certificate from it.
    fn issue(&self, authority: &Value, issued: &mut Value) -> Result<(Value, Certificate)> {
        let renew = |request: Value| -> Result<Value> {
            Ok(serde_json::from_str(&certificates::renew(&request.to_string(), now_ms(), &mut rand::rng())?)?)
        };
        let authority = renew(json!({"commonName": SECRET, "days": AUTHORITY_DAYS, "current": authority}))?;
        *issued = renew(json!({
            "commonName": self.name, "days": CERTIFICATE_DAYS, "names": [self.name], "issuer": authority,
            "current": issued,
        }))?;
        let part = |key: &str| STANDARD.decode(json::text(&issued[key]));
        let key = tls::certified_key("server", &part("tls.crt")?, &part("tls.key")?)?.into();
        Ok((authority, Certificate { authority: String::from_utf8(part("ca.crt")?)?, key }))
    }
}

fn read_folder(folder: &Path) -> Result<Certificate> {
    let read = |name: &str| std::fs::read(folder.join(name)).with_context(|| format!("cannot read {name}"));
    let certificate = || {
        let key = tls::certified_key("server", &read("tls.crt")?, &read("tls.key")?)?;
        key.keys_match().context("tls.key is not the key of tls.crt")?;
        let authority = if folder.join("ca.crt").exists() { read("ca.crt")? } else { vec![] };
        let authority = crate::yaml::decode(&authority)?.into_owned();
        if !authority.is_empty() {
            tls::certificates(authority.as_bytes()).context("cannot use ca.crt")?;
        }
        anyhow::Ok(Certificate { authority, key: key.into() })
    };
    certificate().with_context(|| format!("--webhook-cert-dir {}", folder.display()))
}
