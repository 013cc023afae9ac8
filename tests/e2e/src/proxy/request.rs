//! A request as the proxy sees it.

use serde_json::Value;
use std::io::{self, BufRead};

#[derive(Debug, Clone, Default)]
pub struct ProxiedRequest {
    /// `GET`, `POST`, `PUT`, `PATCH` or `DELETE`.
    pub method: String,
    /// The path and query.
    pub uri: String,
    /// The plural. This and the next three are empty where the path has none.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl ProxiedRequest {
    pub fn is_watch(&self) -> bool {
        self.uri.split(['?', '&']).any(|parameter| matches!(parameter, "watch=true" | "watch=1"))
    }

    pub fn is_list(&self) -> bool {
        self.method == "GET" && !self.resource.is_empty() && self.name.is_empty() && !self.is_watch()
    }

    /// Dry runs do not count.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.uri.contains("dryRun=")
    }

    /// The body, or `null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(super) fn read(client: &mut impl BufRead) -> io::Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if client.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let headers: Vec<(String, String)> = (parsed.headers.iter())
            .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned()))
            .collect();
        assert!(headers.iter().all(|(name, _)| name != "transfer-encoding"), "the proxy takes no chunked requests");
        let length = headers.iter().find(|(name, _)| name == "content-length");
        let mut body = vec![0; length.map_or(Ok(0), |(_, length)| length.parse()).map_err(io::Error::other)?];
        client.read_exact(&mut body)?;

        let uri = parsed.path.unwrap_or_default();
        let segments: Vec<_> = uri.split('?').next().unwrap_or_default().split('/').collect();
        let (namespace, rest) = match &segments[..] {
            ["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..] => match rest {
                ["namespaces", _, "status" | "finalize"] => ("", rest),
                ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
                _ => ("", rest),
            },
            _ => ("", &[][..]),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default().into());
        let method = parsed.method.unwrap_or_default().into();
        Ok(Self { method, uri: uri.into(), resource, namespace: namespace.into(), name, subresource, headers, body })
    }
}
