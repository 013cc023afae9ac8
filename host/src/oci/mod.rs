//! Plugins as OCI artifacts, in the CNCF Wasm layout.

pub mod credentials;
pub mod pull;
pub mod push;
mod registry;
pub mod signature;
mod store;

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use sha2::{Digest as _, Sha256};

const WASM_LAYER: &str = "application/wasm";

/// Which registries may be reached without TLS.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Transport {
    /// A registry to reach over plain HTTP, as loopback ones are; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    plain_http: Vec<String>,
}

impl Transport {
    fn is_plain(&self, registry: &str) -> bool {
        let is_loopback = |url: url::Url| match url.host() {
            Some(url::Host::Domain(name)) => name == "localhost",
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        self.plain_http.iter().any(|allowed| allowed == registry)
            || format!("http://{registry}").parse().is_ok_and(is_loopback)
    }
}

/// A well-formed SHA-256 digest, and so safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        let hex = text.strip_prefix("sha256:").filter(is_hex);
        Ok(Self(hex.with_context(|| format!("{text:.80} is not a SHA-256 digest"))?.into()))
    }

    fn hex(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

/// Unlike an image's name, this has no default registry: a slip must not fetch code from a stranger.
pub fn parse_reference(text: &str) -> Result<Reference> {
    let form = || format!("{text:?} is not of the form REGISTRY/REPOSITORY[:TAG][@sha256:DIGEST]");
    let reference: Reference = text.parse().with_context(form)?;
    ensure!(text.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost"), form());
    reference.digest().map(Digest::parse).transpose()?;
    Ok(reference)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_and_named_registries_only() {
        let transport = Transport { plain_http: vec!["inside.test:5000".into()] };
        for plain in ["localhost", "localhost:5000", "127.0.0.1:5000", "[::1]:5000", "inside.test:5000"] {
            assert!(transport.is_plain(plain), "{plain}");
        }
        for secure in ["inside.test", "localhost.test", "127.0.0.1.test", "192.0.2.1:5000"] {
            assert!(!transport.is_plain(secure), "{secure}");
        }
    }

    #[test]
    fn a_reference_names_its_registry() {
        for good in ["registry.test/team/aws:v1", "localhost/aws", &format!("a.test:1/b@{}", Digest::of(b""))] {
            parse_reference(good).unwrap();
        }
        for bad in ["", "aws", "aws:v1.2", "team/aws:v1", "https://a.test/b", "a.test/../b", "a.test/b@sha256:00"] {
            assert!(parse_reference(bad).is_err(), "{bad}");
        }
    }
}
