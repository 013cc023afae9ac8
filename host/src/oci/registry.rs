//! The distribution API of one repository. Whatever is asked for by digest has been checked against it.

use super::{
    Digest, Reference,
    connection::{Access, Connection},
    login::{Denied, Login},
    manifest::{self, Descriptor, IMAGE_INDEX, IMAGE_MANIFEST},
    reference::Target,
    transport::{self, Client, Request},
};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use reqwest::{Method, Response, StatusCode, header::LINK};
use url::Url;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_REFERRER_PAGES: usize = 8;
const BINARY: &str = "application/octet-stream";

pub struct Repository<'a>(Connection<'a>);

impl<'a> Repository<'a> {
    pub async fn open(client: &'a Client, reference: &'a Reference, login: Login, access: Access) -> Result<Self> {
        Connection::open(client, reference, login, access).await.map(Self)
    }

    /// `None` if the repository has no such manifest.
    pub async fn manifest(&mut self, target: &Target) -> Result<Option<Bytes>> {
        let (url, accept) = (self.0.url(&format!("manifests/{target}"))?, format!("{IMAGE_MANIFEST}, {IMAGE_INDEX}"));
        let response = self.0.send(&Request { accept, ..Request::new(Method::GET, url) }).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = read_manifest(succeeded(response).await?).await?;
        if let Target::Digest(digest) = target {
            ensure!(Digest::of(&bytes) == *digest, "the manifest does not match its digest");
        }
        Ok(Some(bytes))
    }

    /// Fetched from this repository by digest alone: a descriptor's own URLs could point anywhere.
    pub async fn blob(&mut self, descriptor: &Descriptor, max_bytes: u64) -> Result<Bytes> {
        let digest = Digest::parse(&descriptor.digest)?;
        ensure!(descriptor.size <= max_bytes, "the layer is larger than {} MiB", max_bytes >> 20);
        let request = Request::new(Method::GET, self.0.url(&format!("blobs/{digest}"))?);
        let bytes = transport::read_body(succeeded(self.0.send(&request).await?).await?, descriptor.size).await?;
        let bytes = bytes.context("the layer is larger than its manifest says")?;
        ensure!(Digest::of(&bytes) == digest, "the layer does not match its digest");
        Ok(bytes)
    }

    /// Empty if the registry has no referrers API. It should say so with 404, but any refusal or a web page may come.
    pub async fn referrers(&mut self, digest: &Digest) -> Result<Vec<Descriptor>> {
        let (mut entries, mut next) = (vec![], Some(self.0.url(&format!("referrers/{digest}"))?));
        for _ in 0..MAX_REFERRER_PAGES {
            let Some(url) = next else { break };
            let request = Request { accept: IMAGE_INDEX.into(), ..Request::new(Method::GET, url) };
            let response = self.0.send(&request).await?;
            if matches!(response.status().as_u16(), 400..=428 | 501) {
                break;
            }
            next = next_page(&response);
            entries.extend(manifest::entries(&read_manifest(succeeded(response).await?).await?));
        }
        Ok(entries)
    }

    pub async fn put_blob(&mut self, blob: Bytes) -> Result<()> {
        let url = self.0.url("blobs/uploads/")?;
        let start = Request { body: Some((BINARY, Bytes::new())), ..Request::new(Method::POST, url) };
        let started = succeeded(self.0.send(&start).await?).await?;
        let mut url = transport::location(&started).context("the registry did not say where to upload")?;
        url.query_pairs_mut().append_pair("digest", &Digest::of(&blob).to_string());
        self.put(url, BINARY, blob).await
    }

    pub async fn put_manifest(&mut self, target: &Target, manifest: Bytes) -> Result<()> {
        self.put(self.0.url(&format!("manifests/{target}"))?, IMAGE_MANIFEST, manifest).await
    }

    async fn put(&mut self, url: Url, media_type: &'static str, body: Bytes) -> Result<()> {
        let request = Request { body: Some((media_type, body)), ..Request::new(Method::PUT, url) };
        succeeded(self.0.send(&request).await?).await.map(drop)
    }
}

async fn succeeded(response: Response) -> Result<Response> {
    match response.status().as_u16() {
        200..=299 => Ok(response),
        401 | 403 => Err(transport::complaint("it", response).await.context(Denied::Credentials)),
        _ => Err(transport::complaint("the registry", response).await),
    }
}

async fn read_manifest(response: Response) -> Result<Bytes> {
    let bytes = transport::read_body(response, MAX_MANIFEST_BYTES).await?;
    bytes.with_context(|| format!("the manifest is larger than {} MiB", MAX_MANIFEST_BYTES >> 20))
}

/// From `Link: <URL>; rel="next"`, the only link that the specification has.
fn next_page(response: &Response) -> Option<Url> {
    let (target, parameters) = response.headers().get(LINK)?.to_str().ok()?.strip_prefix('<')?.split_once('>')?;
    response.url().join(target).ok().filter(|_| parameters.contains("next"))
}
