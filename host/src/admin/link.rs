//! Finds a host, and carries requests to it: straight to an address, or through the API server.

use super::access::{AUDIENCE, COMMAND_HEADER, Right, TOKEN_HEADER};
use crate::{
    api::{Api, connect::Connection},
    loopback::is_loopback,
    replicas::{self, Contact},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};
use windlass_core::{
    api::request::{Method, escape},
    k8s::{json, key::is_dns_label},
};

pub const DEFAULT_ADDR: &str = "127.0.0.1:8080";
/// Where a host is looked for by a user who may not list Leases everywhere, after the context's namespace.
const USUAL_NAMESPACES: [&str; 2] = ["windlass", "windlass-system"];
const PROBE_PATIENCE: Duration = Duration::from_secs(4);
/// The shortest that the API server allows.
const TOKEN_SECONDS: u64 = 600;
/// So that a role that is taken away soon binds an open console.
const TOKEN_KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Finding the host")]
pub struct Address {
    /// The host's admin address [default: 127.0.0.1:8080 if a host answers there, else through the cluster]
    #[arg(long, value_name = "ADDR", env = "WINDLASS_ADMIN_ADDR")]
    pub admin_addr: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
    /// The host's namespace, if the cluster has several hosts or you may not look in all namespaces
    #[arg(long, value_name = "NS")]
    pub state_namespace: Option<String>,
}

pub struct Link {
    route: Route,
    /// Set if the host was found through the cluster.
    tokens: Option<Tokens>,
}

enum Route {
    Direct(String),
    /// The path of a Pod's proxy.
    Proxy(Api, String),
}

struct Tokens {
    api: Api,
    namespace: String,
    issued: Mutex<HashMap<Right, (Instant, Option<String>)>>,
}

impl Address {
    pub async fn find(&self) -> Result<Link> {
        let Connection { kubeconfig, context } = &self.connection;
        if self.admin_addr.is_none() && kubeconfig.is_none() && context.is_none() && self.state_namespace.is_none() {
            if Link::direct(DEFAULT_ADDR).answers().await.is_ok() {
                return Ok(Link::direct(DEFAULT_ADDR));
            }
            return self.find_in_cluster().await.with_context(|| format!("no Windlass host answers at {DEFAULT_ADDR}"));
        }
        self.find_in_cluster().await
    }

    /// Unless it is given an address.
    pub async fn find_in_cluster(&self) -> Result<Link> {
        if let Some(addr) = &self.admin_addr {
            return Ok(Link::direct(addr));
        }
        let api = self.connection.open().await?;
        let (namespace, contacts) = self.members(&api).await?;
        let mut failure =
            anyhow!("the host in {namespace} is too old to be reached through the cluster; pass --admin-addr");
        for Contact { address, pod, .. } in contacts {
            let route = match pod {
                Some(pod) => {
                    let (namespace, pod, port) = (escape(&namespace), escape(&pod), address.port());
                    Route::Proxy(api.clone(), format!("/api/v1/namespaces/{namespace}/pods/{pod}:{port}/proxy"))
                }
                None if address.ip().is_loopback() && is_loopback(&api.url().parse()?) => {
                    Route::Direct(address.to_string())
                }
                None => bail!("the host runs outside the cluster; run this on its machine, with --admin-addr"),
            };
            let tokens = Tokens { api: api.clone(), namespace: namespace.clone(), issued: Mutex::default() };
            let link = Link { route, tokens: Some(tokens) };
            match link.answers().await {
                Ok(()) => return Ok(link),
                Err(error) => failure = error.context(format!("cannot reach the host in {namespace}")),
            }
        }
        Err(failure)
    }

    /// The host's namespace, and those of its replicas that can be reached.
    async fn members(&self, api: &Api) -> Result<(String, Vec<Contact>)> {
        let home = api.default_namespace();
        ensure!(self.state_namespace.as_deref().is_none_or(is_dns_label), "--state-namespace is not a namespace");
        let mut hosts = match replicas::members(api, self.state_namespace.as_deref().unwrap_or_default()).await {
            Err(error) if error.code() == Some(403) => {
                let usual = [&*home].into_iter().chain(USUAL_NAMESPACES).filter(|_| self.state_namespace.is_none());
                let lists = futures::future::join_all(usual.map(|namespace| replicas::members(api, namespace))).await;
                let found = lists.into_iter().flatten().find(|hosts| !hosts.is_empty());
                let or_else = if self.state_namespace.is_none() { ", or pass --state-namespace" } else { "" };
                found.with_context(|| format!("you may not look for the host; ask for its viewer role{or_else}"))?
            }
            hosts => hosts.context("cannot look for the host")?,
        };
        if let Some(host) = hosts.remove_entry(&home) {
            return Ok(host);
        }
        let namespaces = Vec::from_iter(hosts.keys().cloned()).join(", ");
        ensure!(hosts.len() < 2, "there are hosts in the namespaces {namespaces}; choose one with --state-namespace");
        let place = self.state_namespace.as_ref().map_or("the cluster".into(), |name| format!("the namespace {name}"));
        hosts
            .pop_first()
            .with_context(|| format!("{place} has no host that runs with --leader-elect; pass --admin-addr"))
    }
}

impl Tokens {
    /// `None` if the user may have one and there is no such account, as beside a host that the chart did not install.
    async fn get(&self, right: Right) -> Result<Option<String>> {
        let known = self.issued.lock().get(&right).filter(|(at, _)| at.elapsed() < TOKEN_KEPT_FOR).cloned();
        if let Some((_, token)) = known {
            return Ok(token);
        }
        let (namespace, role) = (&self.namespace, right.role());
        let path = format!("/api/v1/namespaces/{}/serviceaccounts/windlass-{role}/token", escape(namespace));
        let request = json!({"spec": {"audiences": [AUDIENCE], "expirationSeconds": TOKEN_SECONDS}});
        let token = match self.api.write(Method::Post, &path, "windlass", &request).await {
            Err(error) if error.code() == Some(404) => None,
            Err(error) if error.code() == Some(403) => {
                bail!("this needs the host's {role} role in {namespace}: {error}")
            }
            answer => Some(json::text(&serde_json::from_slice::<Value>(&answer?)?["status"]["token"]).to_owned()),
        };
        self.issued.lock().insert(right, (Instant::now(), token.clone()));
        Ok(token)
    }
}

impl Link {
    fn direct(addr: &str) -> Self {
        Self { route: Route::Direct(addr.trim_start_matches("http://").trim_end_matches('/').into()), tokens: None }
    }

    /// An address that finds this host again, and no other.
    pub fn pin(&self, address: Address) -> Address {
        match (&self.tokens, &self.route) {
            (Some(Tokens { namespace, .. }), _) => Address { state_namespace: Some(namespace.clone()), ..address },
            (None, Route::Direct(addr)) => Address { admin_addr: Some(addr.clone()), ..address },
            (None, Route::Proxy(..)) => address,
        }
    }

    async fn answers(&self) -> Result<()> {
        let probe = self.exchange(http::Method::GET, "/plugins", None, String::new());
        let (status, text) = tokio::time::timeout(PROBE_PATIENCE, probe).await.context("it does not answer")??;
        let answer = serde_json::from_str::<Value>(&text).unwrap_or_default();
        ensure!(answer.is_array(), "{status}: {}", json::clip(answer["message"].as_str().unwrap_or(&text), 512));
        Ok(())
    }

    /// An error means that the host gave no answer.
    pub async fn post(&self, right: Right, path: &str, json: String) -> Result<(http::StatusCode, String)> {
        let token = match &self.tokens {
            Some(tokens) => tokens.get(right).await?,
            None => None,
        };
        self.exchange(http::Method::POST, path, token, json).await
    }

    async fn exchange(
        &self,
        method: http::Method,
        path: &str,
        token: Option<String>,
        json: String,
    ) -> Result<(http::StatusCode, String)> {
        let headers = [(COMMAND_HEADER, "1".into()), ("content-type", "application/json".into())];
        let headers = headers.into_iter().chain(token.map(|token| (TOKEN_HEADER, token)));
        let headers = headers.map(|(name, value): (_, String)| Ok((name.parse()?, value.parse()?)));
        let headers = headers.collect::<Result<http::HeaderMap>>()?;
        let addr = match &self.route {
            Route::Direct(addr) => addr,
            Route::Proxy(api, proxy) => return Ok(api.relay(method, &format!("{proxy}{path}"), headers, json).await?),
        };
        let request = reqwest::Client::builder().no_proxy().build()?.request(method, format!("http://{addr}{path}"));
        let response = match request.headers(headers).body(json).send().await {
            Err(error) if !error.is_connect() && !error.is_builder() => {
                return Err(error).context(format!("the host at {addr} went away before it answered; run this again"));
            }
            sent => sent.with_context(|| format!("no Windlass host answers at {addr}; pass --admin-addr"))?,
        };
        Ok((response.status(), response.text().await?))
    }
}
