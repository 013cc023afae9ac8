//! Cosign signatures made with a key pair. Certificates and the transparency log play no part.

use super::{Digest, registry::Repository};
use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use oci_client::manifest::OciImageManifest;
use p256::{
    ecdsa::{Signature, VerifyingKey, signature::Verifier},
    pkcs8::DecodePublicKey,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::PathBuf;
use windlass_core::k8s::json;

const MAX_SIGNATURES: usize = 64;
const MAX_SIGNATURE_BYTES: u64 = 1 << 20;
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// A signed claim about a manifest. Its fields are in base64.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    /// What cosign 3 writes: a DSSE envelope around an in-toto statement.
    Statement { payload: String, signature: String },
    /// What cosign 2 writes.
    SimpleSigning { payload: String, signature: String },
}

pub struct TrustedKeys(Vec<VerifyingKey>);

impl TrustedKeys {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            Self::parse(&text).with_context(|| format!("{} is not an ECDSA P-256 public key in PEM", path.display()))
        };
        paths.iter().map(read).collect::<Result<_>>().map(Self)
    }

    fn parse(pem: &str) -> Option<VerifyingKey> {
        VerifyingKey::from_public_key_pem(pem.trim_start_matches('\u{feff}').trim()).ok()
    }

    /// With no keys, nothing needs a signature.
    pub fn are_required(&self) -> bool {
        !self.0.is_empty()
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let signature = STANDARD.decode(signature).ok().and_then(|der| Signature::from_der(&der).ok());
        signature.is_some_and(|signature| self.0.iter().any(|key| key.verify(message, &signature).is_ok()))
    }

    /// Whether a trusted key signed this very manifest. An attestation about it, such as a scan, is not enough.
    pub(super) fn accept(&self, proof: &Proof, digest: &Digest) -> bool {
        let (Proof::Statement { payload, signature } | Proof::SimpleSigning { payload, signature }) = proof;
        let payload = STANDARD.decode(payload).unwrap_or_default();
        let claim: Value = serde_json::from_slice(&payload).unwrap_or_default();
        match proof {
            Proof::Statement { .. } => {
                let header = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
                claim["predicateType"] == "https://sigstore.dev/cosign/sign/v1"
                    && json::items(&claim["subject"]).iter().any(|subject| subject["digest"]["sha256"] == digest.hex())
                    && self.signed(&[header.as_bytes(), &payload].concat(), signature)
            }
            Proof::SimpleSigning { .. } => {
                claim["critical"]["type"] == "cosign container image signature"
                    && claim["critical"]["image"]["docker-manifest-digest"] == digest.to_string()
                    && self.signed(&payload, signature)
            }
        }
    }

    /// `bundle` is what `cosign sign-blob --bundle` wrote.
    pub fn check_blob(&self, blob: &[u8], bundle: &[u8]) -> Result<()> {
        let bundle: Value = serde_json::from_slice(bundle).context("the signature is not a Sigstore bundle")?;
        ensure!(self.signed(blob, json::text(&bundle["messageSignature"]["signature"])), "no trusted key signed it");
        Ok(())
    }

    pub(super) async fn find_proof(&self, repository: &Repository, digest: &Digest) -> Result<Proof> {
        let referrers = repository.client.pull_referrers(&repository.at(digest), None).await;
        // Not filtered by artifact type: where the registry has no referrers API, cosign files the wrong one.
        let entries = referrers.iter().flat_map(|index| &index.manifests).take(MAX_SIGNATURES);
        let mut places: Vec<_> =
            entries.filter_map(|entry| Digest::parse(&entry.digest).ok()).map(|entry| repository.at(&entry)).collect();
        places.push(repository.tagged(format!("sha256-{}.sig", digest.hex())));

        let (mut signatures, mut trouble) = (0, referrers.err().map(super::registry::explain));
        for place in places {
            match proofs_at(repository, &place).await {
                Ok(proofs) => {
                    signatures += proofs.len();
                    if let Some(proof) = proofs.into_iter().find(|proof| self.accept(proof, digest)) {
                        return Ok(proof);
                    }
                }
                Err(error) => trouble = Some(error),
            }
        }
        match (trouble, signatures) {
            (Some(error), _) => Err(error.context("cannot read its signatures")),
            (None, 0) => bail!("it is not signed, and the host runs only signed plugins"),
            (None, _) => bail!("no trusted key signed it"),
        }
    }
}

async fn proofs_at(repository: &Repository, place: &oci_client::Reference) -> Result<Vec<Proof>> {
    let manifest = repository.manifest(place).await?.unwrap_or_default();
    let layers = serde_json::from_slice(&manifest).map_or(vec![], |manifest: OciImageManifest| manifest.layers);
    let mut proofs = vec![];
    for layer in layers.iter().take(MAX_SIGNATURES) {
        let attached = layer.annotations.as_ref().and_then(|notes| notes.get("dev.cosignproject.cosign/signature"));
        if let Some(signature) = attached.cloned() {
            let payload = STANDARD.encode(repository.blob(layer, MAX_SIGNATURE_BYTES).await?);
            proofs.push(Proof::SimpleSigning { payload, signature });
        } else if layer.media_type.starts_with("application/vnd.dev.sigstore.bundle") {
            let bundle: Value = serde_json::from_slice(&repository.blob(layer, MAX_SIGNATURE_BYTES).await?)?;
            let text = |pointer| bundle.pointer(pointer).map(json::text).unwrap_or_default().to_owned();
            let (payload, signature) = (text("/dsseEnvelope/payload"), text("/dsseEnvelope/signatures/0/sig"));
            proofs.push(Proof::Statement { payload, signature });
        }
    }
    Ok(proofs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use p256::{
        ecdsa::{SigningKey, signature::Signer},
        pkcs8::{EncodePublicKey, LineEnding},
    };
    use serde_json::json;

    fn key(seed: u8) -> SigningKey {
        SigningKey::from_slice(&[seed; 32]).unwrap()
    }

    fn sign(key: &SigningKey, message: &str) -> String {
        STANDARD.encode(Signer::<Signature>::sign(key, message.as_bytes()).to_der())
    }

    fn statement(key: &SigningKey, digest: &Digest, predicate: &str) -> Proof {
        let text = json!({"subject": [{"digest": {"sha256": digest.hex()}}], "predicateType": predicate}).to_string();
        let signature = sign(key, &format!("DSSEv1 28 application/vnd.in-toto+json {} {text}", text.len()));
        Proof::Statement { payload: STANDARD.encode(text), signature }
    }

    fn simple(key: &SigningKey, digest: &Digest) -> Proof {
        let image = json!({"docker-manifest-digest": digest.to_string()});
        let text = json!({"critical": {"type": "cosign container image signature", "image": image}}).to_string();
        Proof::SimpleSigning { signature: sign(key, &text), payload: STANDARD.encode(text) }
    }

    #[test]
    fn a_proof_holds_for_one_digest_under_a_trusted_key() {
        let (keys, digest) = (TrustedKeys(vec![*key(1).verifying_key()]), Digest::of(b"a"));
        let proofs = |key| [statement(&key, &digest, "https://sigstore.dev/cosign/sign/v1"), simple(&key, &digest)];
        for proof in proofs(key(1)) {
            assert!(keys.accept(&proof, &digest));
            assert!(!keys.accept(&proof, &Digest::of(b"b")));
        }
        assert!(!proofs(key(2)).iter().any(|proof| keys.accept(proof, &digest)));
        assert!(!keys.accept(&statement(&key(1), &digest, "https://spdx.dev/Document"), &digest));
    }

    #[test]
    fn a_key_file_as_people_save_it_reads_like_a_clean_one() {
        let pem = key(1).verifying_key().to_public_key_pem(LineEnding::LF).unwrap();
        for text in [pem.replace('\n', "\r\n"), format!("\u{feff}{pem}"), format!("\n{pem}\n\n"), pem.trim().into()] {
            assert_eq!(TrustedKeys::parse(&text).as_ref(), Some(key(1).verifying_key()));
        }
        assert_eq!(TrustedKeys::parse(""), None);
    }
}
