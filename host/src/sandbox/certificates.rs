//! Makes and renews a guest's certificates. With one time and one seed the answer is the same, so a call can be replayed.

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use p256::{
    ecdsa::{DerSignature, SigningKey, signature::Signer},
    pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding},
};
use rand::{Rng, RngExt};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose, SanType, SerialNumber,
};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};
use x509_cert::{
    Certificate,
    der::DecodePem,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

const MAX_REQUEST_BYTES: usize = 256 << 10;
const DAYS: std::ops::RangeInclusive<u64> = 7..=36_500;
/// For clients whose clocks are behind.
const BACKDATING: Duration = Duration::from_hours(1);

/// A Secret's, in base64.
type Data = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Request {
    common_name: String,
    days: u64,
    names: Option<Vec<String>>,
    issuer: Option<Data>,
    current: Option<Data>,
}

/// Signs by RFC 6979, which needs no randomness.
struct Key(SigningKey, Box<[u8]>);

impl From<SigningKey> for Key {
    fn from(key: SigningKey) -> Self {
        let public = key.verifying_key().to_sec1_point(false).as_bytes().into();
        Self(key, public)
    }
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.1
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(Signer::<DerSignature>::sign(&self.0, message).as_bytes().into())
    }
}

struct Pair {
    certificate: Certificate,
    key: Key,
}

impl Pair {
    /// `None` unless it has the shape of one that was made here.
    fn read(data: &Data) -> Option<Self> {
        let text = |key: &str| String::from_utf8(STANDARD.decode(data.get(key)?).ok()?).ok();
        let certificate = Certificate::from_pem(text("tls.crt")?).ok()?;
        let key = Key::from(SigningKey::from_pkcs8_pem(&text("tls.key")?).ok()?);
        let public = certificate.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes();
        (*public == *key.1).then_some(Self { certificate, key })
    }

    fn common_name(&self) -> Option<String> {
        let subject = self.certificate.tbs_certificate().subject();
        Some(subject.common_name().ok()??.value().into_owned()).filter(|_| subject.len() == 1)
    }

    fn is_fresh(&self, now: SystemTime) -> bool {
        let validity = self.certificate.tbs_certificate().validity();
        let [start, end] = [validity.not_before, validity.not_after].map(|time| time.to_system_time());
        now < end - end.duration_since(start).unwrap_or_default() / 3
    }

    fn has_names(&self, wanted: &[SanType]) -> bool {
        let extension = self.certificate.tbs_certificate().get_extension::<SubjectAltName>();
        let found = extension.ok().flatten().map(|(_, names)| names.0).unwrap_or_default();
        let is_same = |(found, wanted): (&GeneralName, &SanType)| match (found, wanted) {
            (GeneralName::DnsName(found), SanType::DnsName(wanted)) => found.as_str() == wanted.as_str(),
            (_, SanType::IpAddress(wanted)) => *found == GeneralName::from(*wanted),
            _ => false,
        };
        found.len() == wanted.len() && found.iter().zip(wanted).all(is_same)
    }
}

fn named(common_name: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    // The most that X.509 allows.
    name.push(DnType::CommonName, &common_name[..common_name.floor_char_boundary(64)]);
    name
}

pub fn renew(request: &str, now_ms: u64, random: &mut impl Rng) -> Result<String> {
    ensure!(request.len() <= MAX_REQUEST_BYTES, "the request is over {} KiB", MAX_REQUEST_BYTES >> 10);
    // The parser's own message could quote a key.
    let request = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(request));
    let Request { common_name, days, names, issuer, current } =
        request.map_err(|error| anyhow::anyhow!("the request is not valid at {}", error.path()))?;
    ensure!(DAYS.contains(&days), "days must be {} to {}", DAYS.start(), DAYS.end());
    let (mut names, now) = (names.unwrap_or_default(), SystemTime::UNIX_EPOCH + Duration::from_millis(now_ms));
    names.sort();
    names.dedup();
    let mut params = CertificateParams::new(names).context("a name is neither a DNS name nor an IP address")?;

    let stored = current.as_ref().and_then(Pair::read);
    let fits = |(data, pair): &(&Data, &Pair)| {
        let authority = issuer.as_ref().unwrap_or(data).get("tls.crt");
        pair.is_fresh(now) && pair.has_names(&params.subject_alt_names) && data.get("ca.crt") == authority
    };
    if let Some((data, _)) = current.as_ref().zip(stored.as_ref()).filter(fits) {
        let kept = data.iter().filter(|(key, _)| ["ca.crt", "tls.crt", "tls.key"].contains(&key.as_str()));
        return Ok(serde_json::to_string(&BTreeMap::from_iter(kept))?);
    }

    params.not_before = (now - BACKDATING).into();
    params.not_after = (now + Duration::from_hours(24 * days)).into();
    params.serial_number = Some(SerialNumber::from_slice(&random.random::<[u8; 16]>()));
    params.distinguished_name = named(&common_name);
    let mut key = Key::from(SigningKey::from_slice(&random.random::<[u8; 32]>())?);
    let authority = |pair: Option<Pair>| {
        let found = pair.and_then(|pair| Some((named(&pair.common_name()?), pair.key)));
        found.context(
            "the authority's Secret is damaged or was made elsewhere; restore it, or delete it to start afresh",
        )
    };
    let certificate = match &issuer {
        Some(issuer) => {
            let (mut of_issuer, issuers_key) = (CertificateParams::default(), authority(Pair::read(issuer))?);
            of_issuer.distinguished_name = issuers_key.0;
            (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            params.signed_by(&key, &Issuer::new(of_issuer, issuers_key.1))?
        }
        None => {
            // With its name and key unchanged, those who trust the old certificate trust what the new one issues.
            if current.is_some() {
                (params.distinguished_name, key) = authority(stored)?;
            }
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            params.self_signed(&key)?
        }
    };
    let certificate = STANDARD.encode(certificate.pem());
    let authority = issuer.as_ref().and_then(|issuer| issuer.get("tls.crt")).unwrap_or(&certificate);
    let key = STANDARD.encode(key.0.to_pkcs8_pem(LineEnding::LF)?);
    Ok(serde_json::json!({"ca.crt": authority, "tls.crt": certificate, "tls.key": key}).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;
    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        pki_types::UnixTime,
    };
    use serde_json::{Value, json};

    const DAY_MS: u64 = 86_400_000;
    const START_DAY: u64 = 20_000;

    fn on_day(day: u64, request: Value) -> Result<Value> {
        let mut random = rand_chacha::ChaCha20Rng::seed_from_u64(day + request["days"].as_u64().unwrap_or(0));
        Ok(serde_json::from_str(&renew(&request.to_string(), (START_DAY + day) * DAY_MS, &mut random)?)?)
    }

    fn authority(day: u64, current: &Value) -> Result<Value> {
        on_day(day, json!({"commonName": "ca", "days": 300, "current": current}))
    }

    fn leaf(day: u64, issuer: &Value, names: Value, current: &Value) -> Value {
        on_day(day, json!({"commonName": "db", "days": 90, "names": names, "issuer": issuer, "current": current}))
            .unwrap()
    }

    fn trusts(authority: &Value, leaf: &Value, name: &str, day: u64) -> bool {
        let der = |data: &Value| {
            crate::tls::certificates(&STANDARD.decode(data["tls.crt"].as_str().unwrap()).unwrap()).unwrap()
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(der(authority));
        let provider = crate::tls::provider().into();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_millis((START_DAY + day) * DAY_MS));
        verifier.verify_server_cert(&der(leaf)[0], &[], &name.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn a_certificate_is_made_once_and_renewed_with_a_third_of_its_life_left() {
        let (ca, names) = (authority(0, &Value::Null).unwrap(), json!(["db.test", "127.0.0.1"]));
        let first = leaf(0, &ca, names.clone(), &Value::Null);
        assert_eq!(first, leaf(0, &ca, names.clone(), &Value::Null));
        assert!(trusts(&ca, &first, "db.test", 0) && trusts(&ca, &first, "127.0.0.1", 89));
        assert!(!trusts(&ca, &first, "other.test", 0) && !trusts(&ca, &first, "db.test", 91));
        assert_eq!(leaf(59, &ca, json!(["127.0.0.1", "db.test"]), &first), first);
        assert!(trusts(&ca, &leaf(60, &ca, names, &first), "db.test", 149));
        assert!(trusts(&ca, &leaf(1, &ca, json!(["other.test"]), &first), "other.test", 1));
    }

    #[test]
    fn a_renewed_authority_keeps_its_key_and_a_damaged_one_is_not_replaced() {
        let old = authority(0, &Value::Null).unwrap();
        assert_eq!(authority(199, &old).unwrap(), old);
        let (new, before) = (authority(200, &old).unwrap(), leaf(190, &old, json!(["db.test"]), &Value::Null));
        let after = leaf(200, &new, json!(["db.test"]), &before);
        assert!(new != old && after["ca.crt"] == new["tls.crt"]);
        assert!(trusts(&old, &after, "db.test", 200) && trusts(&new, &before, "db.test", 200));
        for damaged in [json!({}), json!({"tls.crt": old["tls.crt"], "tls.key": before["tls.key"]})] {
            assert!(authority(1, &damaged).unwrap_err().to_string().contains("is damaged"));
        }
    }
}
