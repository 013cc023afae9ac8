//! Where a hook is served, and the grant that calling it there takes.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use std::time::Duration;
use url::Url;
use windlass_core::spec::http_grant::{HttpGrant, SecretHeader, SecretKeyRef};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    #[serde(default)]
    pub version: Version,
    webhook: Webhook,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Version {
    #[default]
    V1,
    V2,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Webhook {
    url: Option<String>,
    service: Option<Service>,
    path: Option<String>,
    timeout: Option<String>,
    /// A cache, which changes no answer.
    #[serde(rename = "etag")]
    _etag: Option<IgnoredAny>,
    #[serde(rename = "responseUnMarshallMode")]
    mode: Option<Mode>,
    #[serde(flatten)]
    credentials: Credentials,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Loose,
    Strict,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Service {
    name: String,
    namespace: String,
    port: Option<u16>,
    protocol: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    host: String,
    #[serde(flatten)]
    credentials: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    authorization: Option<Authorization>,
    ca_bundle: Option<IgnoredAny>,
    #[serde(rename = "clientTLS")]
    client_tls: Option<IgnoredAny>,
    basic_auth: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Authorization {
    r#type: Option<String>,
    secret_ref: SecretKeyRef,
}

impl Credentials {
    /// The first that no grant can express, and what to do about it.
    fn unsupported(&self) -> Option<(&'static str, &'static str)> {
        let all = [
            (&self.ca_bundle, "caBundle", "add the authority to the host's system certificates and take it out"),
            (&self.client_tls, "clientTLS", "the host shows no certificate, so use `authorization`"),
            (&self.basic_auth, "basicAuth", "use `authorization` with the type Basic and USER:PASSWORD in base64"),
        ];
        all.into_iter().find_map(|(field, name, advice)| field.map(|_| (name, advice)))
    }

    fn are_given(&self) -> bool {
        self.authorization.is_some() || self.unsupported().is_some()
    }
}

impl Hook {
    pub fn url(&self) -> Result<Url> {
        let text = match &self.webhook {
            Webhook { url: Some(url), .. } => url.clone(),
            Webhook { service: Some(Service { name, namespace, port, protocol }), path: Some(path), .. } => {
                format!("{}://{name}.{namespace}:{}{path}", protocol.as_deref().unwrap_or("http"), port.unwrap_or(80))
            }
            _ => bail!("its webhook needs a url, or a service and a path"),
        };
        let url = Url::parse(&text).context("its webhook's URL is not valid")?;
        ensure!(matches!(url.scheme(), "http" | "https"), "its webhook's URL is not http or https");
        ensure!(url.username().is_empty() && url.password().is_none(), "its URL has a login; use `authorization`");
        Ok(url)
    }

    /// Whether an unknown field in the answer is an error.
    pub fn is_strict(&self) -> bool {
        self.webhook.mode.as_ref().map_or(self.version == Version::V2, |mode| *mode == Mode::Strict)
    }

    pub fn timeout(&self) -> Result<Duration> {
        let given = self.webhook.timeout.as_deref().map(humantime::parse_duration).transpose();
        Ok(given.context("its timeout is not a duration")?.filter(|time| !time.is_zero()).unwrap_or(DEFAULT_TIMEOUT))
    }

    /// The webhook's own go before those of its endpoint.
    fn credentials<'a>(&'a self, url: &Url, endpoints: &'a [Endpoint]) -> Option<&'a Credentials> {
        let address = |url: &Url| (url.host_str().map(str::to_owned), url.port_or_known_default());
        let serves = |one: &&Endpoint| {
            Url::parse(&format!("{}://{}", url.scheme(), one.host)).is_ok_and(|host| address(&host) == address(url))
        };
        let own = Some(&self.webhook.credentials).filter(|own| own.are_given());
        own.or_else(|| endpoints.iter().find(serves).map(|endpoint| &endpoint.credentials))
    }

    pub fn has_credentials(&self, endpoints: &[Endpoint]) -> Result<bool> {
        Ok(self.credentials(&self.url()?, endpoints).is_some_and(Credentials::are_given))
    }

    pub fn grant(&self, endpoints: &[Endpoint]) -> Result<HttpGrant> {
        let url = self.url()?;
        let credentials = self.credentials(&url, endpoints);
        if let Some((field, advice)) = credentials.and_then(Credentials::unsupported) {
            bail!("{field} cannot be carried over: {advice}, or give --hook");
        }
        let header = credentials.and_then(|given| given.authorization.as_ref()).map(|given| SecretHeader {
            name: "Authorization".into(),
            prefix: format!("{} ", given.r#type.as_deref().filter(|name| !name.is_empty()).unwrap_or("Bearer")),
            secret_key_ref: given.secret_ref.clone(),
        });
        Ok(HttpGrant { origin: url.origin().ascii_serialization(), sign: None, header })
    }
}
