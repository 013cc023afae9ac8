//! Signs requests for AWS with the host's own credentials.

use super::credential_client::CredentialClient;
use anyhow::{Context, Result};
use aws_config::{
    BehaviorVersion, default_provider::credentials::DefaultCredentialsChain, provider_config::ProviderConfig,
};
use aws_config::{Region, meta::region::RegionProviderChain};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::http_request::{self as sigv4, SignableBody, SignableRequest, SigningSettings};
use bytes::Bytes;
use http::{HeaderName, Request, header::AUTHORIZATION};
use std::time::{Duration, SystemTime};
use tokio::sync::Mutex;

/// The guest names the signature's scope, because one origin can serve many services and regions.
pub const SERVICE: &str = "windlass-aws-service";
const REGION: &str = "windlass-aws-region";
/// Credentials are fetched again this long before they expire. Those with no expiry are read this often.
const REFRESH: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Signer {
    cached: Mutex<Option<(Credentials, SystemTime)>>,
}

impl Signer {
    /// Returns the values that must not reach the guest.
    pub async fn sign(&self, request: &mut Request<Bytes>) -> Result<Vec<Vec<u8>>> {
        let (service, region) = (take_header(request, SERVICE)?, take_header(request, REGION)?);
        let credentials = self.credentials(&region).await?;
        sign(request, &credentials, &service, &region, SystemTime::now())?;
        let token = credentials.session_token().map(str::as_bytes);
        let signature = request.headers().get(AUTHORIZATION).map(|value| value.as_bytes());
        Ok(token.into_iter().chain(signature).map(Vec::from).collect())
    }

    async fn credentials(&self, region: &str) -> Result<Credentials> {
        let mut cached = self.cached.lock().await;
        let now = SystemTime::now();
        if let Some((credentials, _)) = cached.as_ref().filter(|(_, refresh_at)| now < *refresh_at) {
            return Ok(credentials.clone());
        }
        let credentials = match Box::pin(fetch(region)).await {
            Ok(credentials) => credentials,
            // Those that have not expired outlast a short failure of their source.
            Err(error) => (cached.as_ref().map(|(credentials, _)| credentials.clone()))
                .filter(|credentials| credentials.expiry().is_some_and(|expiry| now < expiry))
                .ok_or(error)?,
        };
        let refresh_at = credentials.expiry().map_or(now + REFRESH, |expiry| (expiry - REFRESH).min(now + 6 * REFRESH));
        *cached = Some((credentials.clone(), refresh_at.max(now + Duration::from_secs(10))));
        Ok(credentials)
    }
}

async fn fetch(region: &str) -> Result<Credentials> {
    let config = ProviderConfig::without_region()
        .with_http_client(CredentialClient)
        .with_behavior_version(Some(BehaviorVersion::latest()));
    // Assuming a role needs a region for STS. The environment's wins; asking instance metadata for one would be slow.
    let region = RegionProviderChain::first_try(aws_config::environment::EnvironmentVariableRegionProvider::new())
        .or_else(Region::new(region.to_owned()));
    let chain = DefaultCredentialsChain::builder().configure(config).region(region).build().await;
    chain.provide_credentials().await.map_err(|error| {
        // A credential process's output can be in the error, so only the operator sees it.
        tracing::warn!("cannot load AWS credentials: {:#}", anyhow::Error::new(error));
        anyhow::anyhow!("the host has no AWS credentials; its log says why")
    })
}

fn take_header(request: &mut Request<Bytes>, name: &str) -> Result<String> {
    let value = request.headers_mut().remove(name);
    let value = value.as_ref().and_then(|value| value.to_str().ok());
    value
        .filter(|value| !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
        .map(str::to_owned)
        .with_context(|| format!("a signed request needs the header {name}, of letters, digits and dashes"))
}

fn sign(
    request: &mut Request<Bytes>,
    credentials: &Credentials,
    service: &str,
    region: &str,
    now: SystemTime,
) -> Result<()> {
    for name in ["authorization", "x-amz-date", "x-amz-security-token"] {
        request.headers_mut().remove(HeaderName::from_static(name));
    }
    let mut settings = SigningSettings::default();
    if service == "s3" {
        settings.payload_checksum_kind = sigv4::PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = sigv4::PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = sigv4::UriPathNormalizationMode::Disabled;
    }
    let identity = credentials.clone().into();
    let params = aws_sigv4::sign::v4::SigningParams::builder();
    let params = params.identity(&identity).region(region).name(service).time(now).settings(settings).build()?;
    let headers: Vec<_> = (request.headers().iter())
        .map(|(name, value)| Ok((name.as_str(), value.to_str().with_context(|| format!("header {name}"))?)))
        .collect::<Result<_>>()?;
    let body = SignableBody::Bytes(request.body());
    let signable =
        SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers.into_iter(), body)?;
    let (instructions, _) = sigv4::sign(signable, &params.into())?.into_parts();
    instructions.apply_to_request_http1x(request);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `get-vanilla` from AWS's test suite.
    #[test]
    fn the_signature_is_aws_s_whatever_the_guest_put_in_its_place() {
        let request = Request::get("https://example.amazonaws.com/").header("authorization", "mine");
        let mut request = request.header("x-amz-date", "20000101T000000Z").body(Bytes::new()).unwrap();
        let credentials =
            Credentials::new("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", None, None, "test");
        let now = humantime::parse_rfc3339("2015-08-30T12:36:00Z").unwrap();
        sign(&mut request, &credentials, "service", "us-east-1", now).unwrap();
        let signature = "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31";
        assert!(request.headers()[AUTHORIZATION].to_str().unwrap().ends_with(signature), "{request:?}");
    }
}
