//! Trades a login for a bearer token, at the service that a registry's challenge names.

use super::{
    login::{Denied, Login},
    transport::{self, Authorization, Client, Request},
};
use anyhow::{Context, Result};
use reqwest::{Method, Response, StatusCode, header::WWW_AUTHENTICATE};
use serde_json::Value;
use url::{Url, form_urlencoded};

const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub struct TokenService {
    pub url: Url,
    service: Option<String>,
    scope: Option<String>,
}

impl TokenService {
    /// `None` unless the answer has a Bearer challenge.
    pub fn named_by(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|header| header.to_str().ok());
        let mut challenges = headers.flat_map(http_auth::ChallengeParser::new).flatten();
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |wanted: &str| {
            let (_, value) = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_unescaped())
        };
        let url = response.url().join(&parameter("realm")?).ok()?;
        Some(Self { url, service: parameter("service"), scope: parameter("scope") })
    }

    pub async fn token(&self, client: &Client, login: &Login, scope: &str) -> Result<String> {
        let mut scopes = vec![scope];
        // Some registries know a repository by another name than the one in its URL.
        scopes.extend(self.scope.iter().flat_map(|asked| asked.split(' ')).filter(|asked| *asked != scope));
        let authorization = login.basic().map(|header| Authorization::new(&self.url, &header)).transpose()?;
        let response = client.send(&self.request(login, &scopes), authorization.as_ref()).await?;
        let status = response.status();
        if !status.is_success() {
            let complaint = transport::complaint("its token service", response).await;
            // OAuth 2 refuses an expired token with 400.
            let is_refusal = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
            return Err(if is_refusal { complaint.context(Denied::Credentials) } else { complaint });
        }
        let answer = transport::read_body(response, MAX_ANSWER_BYTES).await?;
        let answer = answer.with_context(|| format!("its token is larger than {} MiB", MAX_ANSWER_BYTES >> 20))?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let mut tokens = ["access_token", "token"].into_iter().filter_map(|field| answer[field].as_str());
        Ok(tokens.find(|token| !token.is_empty()).context("its token service gave no token")?.into())
    }

    fn request(&self, login: &Login, scopes: &[&str]) -> Request {
        let service = self.service.as_deref().map(|service| ("service", service));
        let mut url = self.url.clone();
        let Login::IdentityToken(token) = login else {
            url.query_pairs_mut().extend_pairs(service).extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
            return Request::new(Method::GET, url);
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "windlass")])
            .extend_pairs(service)
            .append_pair("scope", &scopes.join(" "))
            .finish();
        Request { body: Some(("application/x-www-form-urlencoded", form.into())), ..Request::new(Method::POST, url) }
    }
}
