//! An origin that a plugin may call, and the credentials that the host adds to those calls.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use url::Url;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpGrant {
    /// `https://host[:port]` or `http://host[:port]`.
    #[serde(deserialize_with = "read_origin")]
    pub origin: String,
    /// The host signs each request with its own credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign: Option<Signing>,
    /// The host adds this header to each request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<SecretHeader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Signing {
    AwsSigv4,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretHeader {
    pub name: String,
    /// Goes before the Secret's value, such as `"Bearer "`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    pub secret_key_ref: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKeyRef {
    pub namespace: String,
    pub name: String,
    pub key: String,
}

impl HttpGrant {
    /// The grant to suggest to an operator whose plugin asks for `origin`.
    pub fn for_origin(origin: &str) -> Self {
        let origin = canonical(origin).unwrap_or_else(|| origin.to_owned());
        let sign = origin.ends_with(".amazonaws.com").then_some(Signing::AwsSigv4);
        Self { origin, sign, header: None }
    }

    pub fn covers(&self, origin: &str) -> bool {
        canonical(origin).is_some_and(|origin| Some(origin) == canonical(&self.origin))
    }
}

/// One spelling for each origin. A path or a user is refused, as it would suggest a narrower grant than this is.
fn canonical(origin: &str) -> Option<String> {
    let url = Url::parse(origin).ok()?;
    let origin = url.origin().ascii_serialization();
    let bare = url.as_str().strip_suffix('/') == Some(&origin) && !origin.contains('*');
    (bare && matches!(url.scheme(), "http" | "https")).then_some(origin)
}

fn read_origin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    canonical(&text)
        .ok_or_else(|| D::Error::custom("an origin is http(s)://host[:port], with no path, user or wildcard"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_one_origin_however_it_is_spelled() {
        let grant = HttpGrant::for_origin("https://api.example.com");
        for same in ["https://API.example.com", "https://api.example.com:443/"] {
            assert!(grant.covers(same), "{same}");
        }
        for other in ["http://api.example.com", "https://api.example.com:444", "https://api.example.com.test", ""] {
            assert!(!grant.covers(other), "{other}");
        }
    }

    #[test]
    fn only_bare_origins_can_be_granted() {
        for origin in ["example.com", "https://a.test/v1", "https://u@a.test", "https://*.a.test", "ftp://a.test"] {
            assert!(serde_json::from_value::<HttpGrant>(serde_json::json!({"origin": origin})).is_err(), "{origin}");
        }
    }
}
