//! Cosign signatures made with a key pair. Certificates and the transparency log play no part.

use super::{
    Digest,
    manifest::{self, Descriptor},
    reference::Target,
    registry::Repository,
};
use crate::yaml;
use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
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

    /// `bundle` is what `cosign sign-blob --bundle` wrote: a Sigstore bundle, or cosign 2's own format.
    pub fn check_blob(&self, blob: &[u8], bundle: &[u8]) -> Result<()> {
        let bundle: Value = serde_json::from_str(&yaml::decode(bundle).unwrap_or_default()).unwrap_or_default();
        let signature = bundle["messageSignature"]["signature"].as_str().or(bundle["base64Signature"].as_str());
        let signature = signature.context("the signature is not a bundle from `cosign sign-blob --bundle`")?;
        ensure!(self.signed(blob, signature), "no trusted key signed it");
        Ok(())
    }

    pub(super) async fn find_proof(&self, repository: &mut Repository<'_>, digest: &Digest) -> Result<Proof> {
        let (places, mut trouble) = places_of_proofs(repository, digest).await;
        let mut signatures = 0;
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

/// With the reason, if some may be missing.
async fn places_of_proofs(repository: &mut Repository<'_>, digest: &Digest) -> (Vec<Target>, Option<anyhow::Error>) {
    let tag = format!("sha256-{}", digest.hex());
    // The tag stands in for the referrers API. It is read in any case, since the signer may have met no API.
    let tagged = repository.manifest(&Target::Tag(tag.clone())).await;
    let tagged = tagged.map(|index| manifest::entries(&index.unwrap_or_default()));
    let (mut entries, mut trouble) = (vec![], None);
    for listed in [tagged, repository.referrers(digest).await] {
        match listed {
            Ok(listed) => entries.extend(listed),
            Err(error) => trouble = Some(error),
        }
    }
    // Ordered by artifact type and not filtered by it: under the tag, cosign files the wrong one.
    entries.sort_by_key(|entry: &Descriptor| !entry.artifact_type.as_ref().is_some_and(|name| name.contains("sig")));
    let digests = entries.iter().filter_map(|entry| Digest::parse(&entry.digest).ok()).take(MAX_SIGNATURES);
    (digests.map(Target::Digest).chain([Target::Tag(format!("{tag}.sig"))]).collect(), trouble)
}

async fn proofs_at(repository: &mut Repository<'_>, place: &Target) -> Result<Vec<Proof>> {
    let layers = manifest::layers(&repository.manifest(place).await?.unwrap_or_default());
    let mut proofs = vec![];
    for layer in layers.iter().take(MAX_SIGNATURES) {
        if let Some(signature) = layer.annotations["dev.cosignproject.cosign/signature"].as_str().map(String::from) {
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

    /// From `cosign sign-blob --bundle` 2.5.0, for a file that reads `component`.
    const COSIGN_2_BUNDLE: &str = r#"{"base64Signature":"MEYCIQCLj//m1np6sjLhf+BKKT1MmFYGnhoLVpDK9qLkBODhNgIhAPbINdnv98BK9+Z75NEfnbjQSoDQd4/GwyT438IhrwLu"}"#;
    const COSIGN_2_KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEO8PV5QStHK/s6K9oDl6k2zcLKTSc
FdaeEm7FdgoUWK5j/MJ+WaMpUZT6Ewe9U1yHZLmA4c7hUh3Ywjj1EpPFFg==
-----END PUBLIC KEY-----";

    #[test]
    fn a_bundle_from_cosign_2_holds_for_its_own_file() {
        let keys = TrustedKeys(vec![TrustedKeys::parse(COSIGN_2_KEY).unwrap()]);
        for bundle in [COSIGN_2_BUNDLE.into(), format!("\u{feff}{COSIGN_2_BUNDLE}\r\n")] {
            keys.check_blob(b"component", bundle.as_bytes()).unwrap();
            assert!(keys.check_blob(b"another", bundle.as_bytes()).is_err());
        }
        assert!(keys.check_blob(b"component", b"MEYC").unwrap_err().to_string().contains("not a bundle"));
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
