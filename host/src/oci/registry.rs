//! One repository of one registry. Whatever it returns has been checked against its digest.

use super::{Digest, Transport};
use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError, OciErrorCode},
    manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor},
    secrets::RegistryAuth,
};
use std::time::Duration;

const MAX_MANIFEST_BYTES: usize = 4 << 20;

pub struct Repository {
    pub client: Client,
    pub reference: Reference,
    pub auth: RegistryAuth,
}

/// The client's messages carry a registry's whole answer, or nothing but a URL.
pub fn explain(error: OciDistributionError) -> anyhow::Error {
    match error {
        OciDistributionError::UnauthorizedError { .. }
        | OciDistributionError::AuthenticationFailure(_)
        | OciDistributionError::ServerError { code: 401 | 403, .. } => {
            anyhow!("the registry refused the credentials, or wants some")
        }
        OciDistributionError::RequestError(error) => {
            anyhow!("no answer from the registry: {}", anyhow::Error::new(error).root_cause())
        }
        error => anyhow!("{:.512}", error.to_string()),
    }
}

impl Repository {
    pub async fn open(reference: &Reference, auth: RegistryAuth, transport: &Transport) -> Result<Self> {
        let client = Client::try_from(ClientConfig {
            protocol: if transport.is_plain(reference.registry()) {
                ClientProtocol::Http
            } else {
                ClientProtocol::Https
            },
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(Duration::from_secs(60)),
            use_monolithic_push: true,
            user_agent: concat!("windlass/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        })
        .map_err(explain)?;
        client.store_auth_if_needed(reference.resolve_registry(), &auth).await;
        Ok(Self { client, reference: reference.clone(), auth })
    }

    pub fn at(&self, digest: &Digest) -> Reference {
        self.reference.clone_with_digest(digest.to_string())
    }

    pub fn tagged(&self, tag: String) -> Reference {
        Reference::with_tag(self.reference.registry().into(), self.reference.repository().into(), tag)
    }

    /// `None` if the repository has no such manifest.
    pub async fn manifest(&self, reference: &Reference) -> Result<Option<Bytes>> {
        let accepted = [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE];
        let is_absence = |code: &OciErrorCode| {
            matches!(code, OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound)
        };
        let bytes = match self.client.pull_manifest_raw(reference, &self.auth, &accepted).await {
            Ok((bytes, _)) => bytes,
            Err(OciDistributionError::RegistryError { envelope, .. })
                if envelope.errors.iter().any(|error| is_absence(&error.code)) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(explain(error)),
        };
        ensure!(bytes.len() <= MAX_MANIFEST_BYTES, "the manifest is larger than {} MiB", MAX_MANIFEST_BYTES >> 20);
        let is_wanted = reference.digest().is_none_or(|digest| digest == Digest::of(&bytes).to_string());
        ensure!(is_wanted, "the manifest does not match its digest");
        Ok(Some(bytes))
    }

    /// Fetched from this repository by digest alone: a descriptor's own URLs could point anywhere.
    pub async fn blob(&self, descriptor: &OciDescriptor, max_bytes: u64) -> Result<Bytes> {
        let digest = Digest::parse(&descriptor.digest)?;
        let size = u64::try_from(descriptor.size).ok().filter(|size| *size <= max_bytes);
        let size = size.with_context(|| format!("the layer is larger than {} MiB", max_bytes >> 20))?;
        let mut stream = self.client.pull_blob_stream(&self.reference, &*descriptor.digest).await.map_err(explain)?;
        let mut bytes = vec![];
        while let Some(chunk) =
            stream.try_next().await.context("the layer is cut short or does not match its digest")?
        {
            bytes.extend_from_slice(&chunk);
            ensure!(bytes.len() as u64 <= size, "the layer is larger than its manifest says");
        }
        ensure!(Digest::of(&bytes) == digest, "the layer does not match its digest");
        Ok(bytes.into())
    }
}
