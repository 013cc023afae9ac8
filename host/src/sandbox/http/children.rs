//! Sends a request to one of the parent's own Services or Pods.

use super::exchange::failed;
use std::net::{Ipv4Addr, SocketAddr};
use url::Url;
use windlass_core::spec::{
    call::{ChildAddress, Cluster},
    contract::Problem,
};

/// Where children listen.
#[derive(Clone, Copy, Debug)]
pub enum ChildNetwork {
    Cluster,
    /// Pods are simulated, and the author runs their programs on this machine.
    Loopback,
}

/// Whatever the URL's host, only the child's address is dialled.
struct Dial(String, u16);

impl reqwest::dns::Resolve for Dial {
    fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let address = (self.0.clone(), self.1);
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host(address).await?.collect();
            Ok(Box::new(found.into_iter()) as reqwest::dns::Addrs)
        })
    }
}

impl ChildNetwork {
    /// A client for this one request, since an address may soon be another's, and the URL to give it.
    pub(super) fn reach(
        self,
        cluster: &dyn Cluster,
        mut url: Url,
        builder: reqwest::ClientBuilder,
    ) -> Result<(reqwest::Client, Url), Problem> {
        let mut port = url.port_or_known_default().unwrap_or_default();
        let ChildAddress { mut host, container_port } = cluster.locate(url.host_str().unwrap_or_default(), port)?;
        if let Self::Loopback = self {
            (host, port) = (Ipv4Addr::LOCALHOST.to_string(), container_port);
            // Both can fail only for a URL with no host.
            let _ = url.set_port(Some(port));
            if url.domain().is_none() {
                let _ = url.set_ip_host(Ipv4Addr::LOCALHOST.into());
            }
        }
        let authorities = if url.scheme() == "https" { cluster.authorities() } else { vec![] };
        let authorities = authorities.iter().flat_map(|pem| reqwest::Certificate::from_pem_bundle(pem)).flatten();
        let client = builder.no_proxy().dns_resolver(Dial(host, port)).tls_certs_only(authorities).build();
        Ok((client.map_err(failed)?, url))
    }
}
