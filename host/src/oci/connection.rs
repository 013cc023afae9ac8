//! Requests to one repository under one login.

use super::{
    Reference,
    login::Login,
    token::TokenService,
    transport::{Authorization, Client, Request},
};
use anyhow::Result;
use reqwest::{Response, StatusCode};
use url::Url;

#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    Push,
}

pub struct Connection<'a> {
    client: &'a Client,
    login: Login,
    scope: String,
    /// The registry's `/v2/`.
    root: Url,
    repository: &'a str,
    authorization: Option<Authorization>,
}

impl<'a> Connection<'a> {
    pub async fn open(client: &'a Client, reference: &'a Reference, login: Login, access: Access) -> Result<Self> {
        let (repository, (root, greeting)) = (&reference.repository, client.greet(&reference.registry).await?);
        let scope = match access {
            Access::Pull => format!("repository:{repository}:pull"),
            Access::Push => format!("repository:{repository}:pull,push"),
        };
        let authorization = login.basic().map(|header| Authorization::new(&root, &header)).transpose()?;
        let mut connection = Self { client, login, scope, root, repository, authorization };
        if let Some(service) = connection.challenger(&greeting) {
            connection.log_in(&service).await?;
        }
        Ok(connection)
    }

    pub fn url(&self, path: &str) -> Result<Url> {
        Ok(self.root.join(&format!("{}/{path}", self.repository))?)
    }

    pub async fn send(&mut self, request: &Request) -> Result<Response> {
        let response = self.client.send(request, self.authorization.as_ref()).await?;
        // A token may last no longer than a minute.
        let Some(service) = self.challenger(&response) else { return Ok(response) };
        self.log_in(&service).await?;
        self.client.send(request, self.authorization.as_ref()).await
    }

    /// Only the registry may say where its login goes, and not a server to which it redirects.
    fn challenger(&self, response: &Response) -> Option<TokenService> {
        let is_own = response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.root.origin();
        TokenService::named_by(response).filter(|_| is_own)
    }

    async fn log_in(&mut self, service: &TokenService) -> Result<()> {
        if self.login != Login::Anonymous {
            self.client.check_token_service(&service.url, &self.root)?;
        }
        let token = service.token(self.client, &self.login, &self.scope).await?;
        self.authorization = Some(Authorization::new(&self.root, &format!("Bearer {token}"))?);
        Ok(())
    }
}
