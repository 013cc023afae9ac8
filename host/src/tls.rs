//! Certificates that Go's clients accept, and that rustls by itself refuses.

use crate::yaml;
use anyhow::{Context, Result};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, ring::sign::any_supported_type},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::sync::Arc;

#[expect(deprecated, reason = "the post-quantum provider needs a C toolchain and minutes more to build")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(yaml::decode(pem)?.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).context("it is not a list of certificates in PEM")
}

pub fn identity(chain: &[u8], key: &[u8]) -> Result<Arc<SingleCertAndKey>> {
    Ok(Arc::new(certified_key("client", chain, key)?.into()))
}

/// The certificate is left for the peer to parse, since rustls knows no version 1, which `openssl x509 -req` makes.
pub fn certified_key(side: &str, chain: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain = certificates(chain).with_context(|| format!("cannot use the {side} certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(yaml::decode(key)?.as_bytes()).ok();
    let key = key.and_then(|key| any_supported_type(&key).ok());
    let key =
        key.with_context(|| format!("the {side} key is not an unencrypted RSA, P-256, P-384 or Ed25519 key in PEM"))?;
    Ok(CertifiedKey::new(chain, key))
}

/// Also accepts a server whose certificate is itself one of the authorities, as after `openssl req -x509`.
#[derive(Debug)]
pub struct OrSelfSigned {
    pub verifier: Arc<dyn ServerCertVerifier>,
    pub authorities: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for OrSelfSigned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates are checked before this, and the name after.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                if !self.authorities.iter().any(|authority| authority == certificate) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
    use rustls::{RootCertStore, client::WebPkiServerVerifier};

    fn self_signed(until_year: i32) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["mine.test".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn an_authority_serves_only_if_it_is_trusted_in_date_and_has_the_name() {
        let [trusted, expired, stranger] = [2999, 2000, 2999].map(self_signed);
        let (authorities, mut roots) = (vec![trusted.clone(), expired.clone()], RootCertStore::empty());
        roots.add_parsable_certificates(authorities.clone());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into());
        let verifier = OrSelfSigned { verifier: verifier.build().unwrap(), authorities };
        for (certificate, name, verdict) in [
            (&trusted, "mine.test", "Ok("),
            (&trusted, "other.test", "NotValidForName"),
            (&expired, "mine.test", "Expired"),
            (&stranger, "mine.test", "UnknownIssuer"),
        ] {
            let found = verifier.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], UnixTime::now());
            assert!(format!("{found:?}").contains(verdict), "{found:?} is not {verdict}");
        }
    }
}
