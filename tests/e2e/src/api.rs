//! A small Kubernetes client.

use crate::{Run, eventually};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, mpsc};
use ureq::http::Request;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const JSON: &str = "application/json";
/// Kubernetes 1.29 has only the second.
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                         application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

pub(crate) struct Connection {
    pub agent: ureq::Agent,
    pub url: String,
    pub dir: PathBuf,
    token: String,
    kinds: Mutex<Vec<ServedKind>>,
}

#[derive(Clone)]
struct ServedKind {
    api_version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

/// A client that never goes through the environment's proxy and treats no status as an error.
pub(crate) fn agent(tls: TlsConfig) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).tls_config(tls);
    config.max_idle_connections(64).max_idle_connections_per_host(64).build().new_agent()
}

/// An HTTPS client that knows one authority, given in PEM.
pub fn client_trusting(authority: &[u8]) -> ureq::Agent {
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(authority).unwrap()]))
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    agent(tls.build())
}

/// A refused or failed request. `code` is 0 if there was no answer.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
    /// The whole answer.
    pub body: String,
}

/// The administrator's view of one namespace. Its requests are not audited.
///
/// A `kind` is a name such as `Deployment`, or `apps/v1/Deployment` where that is ambiguous. A kind that is
/// not served yet is waited for. A `name` may end in a subresource, as in `web/status`.
#[derive(Clone)]
pub struct Api {
    pub(crate) connection: Arc<Connection>,
    namespace: Option<String>,
}

impl Api {
    pub(crate) fn connect(url: String, token: String, dir: PathBuf) -> Self {
        let agent = client_trusting(&std::fs::read(dir.join("ca.crt")).unwrap());
        let connection = Connection { agent, url, dir, token, kinds: Mutex::default() };
        Self { connection: Arc::new(connection), namespace: Some("default".into()) }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { connection: self.connection.clone(), namespace: Some(namespace.into()) }
    }

    /// For lists and watches.
    pub fn all_namespaces(&self) -> Self {
        Self { connection: self.connection.clone(), namespace: None }
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).unwrap()
    }

    #[track_caller]
    pub fn try_create(&self, object: &Value) -> Result<Value, ApiError> {
        self.request("POST", &self.collection_of(object), Some((JSON, object)))
    }

    /// A forced server-side apply by the field manager `test`.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply("test", object).unwrap()
    }

    #[track_caller]
    pub fn try_apply(&self, manager: &str, object: &Value) -> Result<Value, ApiError> {
        let (collection, name) = (self.collection_of(object), crate::name_of(object));
        let path = format!("{collection}/{name}?force=true&fieldManager={}", escape(manager));
        self.request("PATCH", &path, Some(("application/apply-patch+yaml", object)))
    }

    /// A PUT of the whole object, as `kubectl edit` would leave it.
    #[track_caller]
    pub fn replace(&self, object: &Value) -> Result<Value, ApiError> {
        self.request("PUT", &format!("{}/{}", self.collection_of(object), crate::name_of(object)), Some((JSON, object)))
    }

    /// A JSON merge patch, or a JSON patch if `patch` is a list.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Value {
        self.try_patch(kind, name, patch).unwrap()
    }

    #[track_caller]
    pub fn try_patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Value, ApiError> {
        let media = if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.request("PATCH", &format!("{}/{name}?fieldManager=test-patch", self.path(kind)), Some((media, patch)))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.request("GET", &format!("{}/{name}", self.path(kind)), None).unwrap()
    }

    /// `None` if it does not exist.
    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        match self.request("GET", &format!("{}/{name}", self.path(kind)), None) {
            Err(ApiError { code: 404, .. }) => None,
            other => Some(other.unwrap()),
        }
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.list_labelled(kind, "")
    }

    #[track_caller]
    pub fn list_labelled(&self, kind: &str, selector: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={}", self.path(kind), escape(selector));
        // A watch cache that is starting answers 429.
        let mut list = eventually(&format!("a list of {kind}"), || self.request("GET", &path, None));
        serde_json::from_value(list["items"].take()).expect("a list has items")
    }

    /// A background delete.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.delete_with(kind, name, &json!({"propagationPolicy": "Background"})).unwrap();
    }

    #[track_caller]
    pub fn delete_with(&self, kind: &str, name: &str, options: &Value) -> Result<Value, ApiError> {
        self.request("DELETE", &format!("{}/{name}", self.path(kind)), Some((JSON, options)))
    }

    /// The object, once it exists and satisfies `wanted`.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, name: &str, mut wanted: impl FnMut(&Value) -> bool) -> Value {
        let path = format!("{}/{name}", self.path(kind));
        eventually(&format!("{kind} {name}"), || match self.request("GET", &path, None) {
            Ok(object) if wanted(&object) => Ok(object),
            Ok(mut object) => {
                object["metadata"]["managedFields"].take();
                Err(Plain(object.to_string()))
            }
            Err(error) => Err(Plain(error.message)),
        })
    }

    #[track_caller]
    pub fn wait_until_gone(&self, kind: &str, name: &str) {
        eventually(&format!("{kind} {name} to go"), || match self.find(kind, name) {
            Some(object) => Err(Plain(object.to_string())),
            None => Ok(()),
        });
    }

    /// The core `v1` Events about the objects with this name.
    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Value> {
        self.list("v1/Event").into_iter().filter(|event| event["involvedObject"]["name"] == name).collect()
    }

    #[track_caller]
    pub fn wait_for_event(&self, name: &str, reason: &str) -> Value {
        eventually(&format!("an Event {reason} on {name}"), || {
            let events = self.events(name);
            let seen: Vec<_> =
                events.iter().map(|event| format!("{}: {}", event["reason"], event["message"])).collect();
            events.into_iter().find(|event| event["reason"] == reason).ok_or(seen)
        })
    }

    /// Every change from now on.
    #[track_caller]
    pub fn watch(&self, kind: &str) -> Watch {
        let path = self.path(kind);
        let list = eventually(&format!("a list of {kind}"), || self.request("GET", &format!("{path}?limit=1"), None));
        let from = list["metadata"]["resourceVersion"].as_str().unwrap();
        let path = format!("{path}?watch=true&resourceVersion={from}");
        let body = eventually(&format!("a watch of {kind}"), || self.send("GET", &path, JSON, None));
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(body.into_reader()).lines().map_while(Result::ok);
            lines.map_while(|line| serde_json::from_str(&line).ok()).try_for_each(|event| sender.send(event))
        });
        Watch(receiver)
    }

    /// Runs `kubectl` in this namespace, and returns its output once it has succeeded.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.kubectl_command().args(args).run().success()
    }

    #[track_caller]
    pub fn kubectl_command(&self) -> Command {
        let mut command = crate::tool("kubectl");
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.connection.dir.join("kubectl-cache"));
        command.args(self.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        command
    }

    /// The administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.connection.dir.join("kubeconfig")
    }

    /// Any request, with a media type and a body or without.
    pub fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Value, ApiError> {
        read_json(self.send(method, path, JSON, body)?)
    }

    /// The URL path of the kind's collection in this namespace.
    #[track_caller]
    pub fn path(&self, kind: &str) -> String {
        let ServedKind { api_version, plural, namespaced, .. } = self.served(kind);
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match &self.namespace {
            Some(namespace) if namespaced => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
            _ => format!("/{root}/{api_version}/{plural}"),
        }
    }

    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        let field = |key: &str| object[key].as_str().expect("the object has apiVersion and kind");
        let kind = format!("{}/{}", field("apiVersion"), field("kind"));
        match object["metadata"]["namespace"].as_str() {
            Some(namespace) => self.in_namespace(namespace).path(&kind),
            None => self.path(&kind),
        }
    }

    #[track_caller]
    fn served(&self, name: &str) -> ServedKind {
        let (api_version, kind) = name.rsplit_once('/').map_or((None, name), |(version, kind)| (Some(version), kind));
        let find = || {
            let wanted =
                |served: &&ServedKind| served.kind == kind && api_version.is_none_or(|v| v == served.api_version);
            self.connection.kinds.lock().iter().find(wanted).cloned()
        };
        find().unwrap_or_else(|| {
            eventually(&format!("the kind {name} to be served"), || {
                *self.connection.kinds.lock() = self.discover().ok()?;
                find()
            })
        })
    }

    fn discover(&self) -> Result<Vec<ServedKind>, ApiError> {
        fn each(list: &Value) -> impl Iterator<Item = &Value> {
            list.as_array().into_iter().flatten()
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut kinds = Vec::new();
        for root in ["/api", "/apis"] {
            for group in each(&read_json(self.send("GET", root, DISCOVERY, None)?)?["items"]) {
                for version in each(&group["versions"]) {
                    let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                    kinds.extend(each(&version["resources"]).map(|resource| ServedKind {
                        api_version: api_version.trim_start_matches('/').to_owned(),
                        kind: text(&resource["responseKind"]["kind"]),
                        plural: text(&resource["resource"]),
                        namespaced: resource["scope"] == "Namespaced",
                    }));
                }
            }
        }
        Ok(kinds)
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<ureq::Body, ApiError> {
        let Connection { agent, url, token, .. } = &*self.connection;
        let request = Request::builder().method(method).uri(format!("{url}{path}"));
        let request = request.header("authorization", format!("Bearer {token}")).header("accept", accept);
        let response = match body {
            Some((media, body)) => agent.run(request.header("content-type", media).body(body.to_string()).unwrap()),
            None => agent.run(request.body(()).unwrap()),
        };
        let (head, mut body) = response.map_err(unanswered)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let text = body.read_to_string().map_err(unanswered)?;
        let status: Value = serde_json::from_str(&text).unwrap_or_default();
        Err(ApiError {
            code: head.status.as_u16(),
            message: status["message"].as_str().unwrap_or(&text).to_owned(),
            body: text,
        })
    }
}

/// Watch events, each with `type` and `object`.
pub struct Watch(mpsc::Receiver<Value>);

impl Watch {
    /// The events up to and including the first that satisfies `last`.
    #[track_caller]
    pub fn until(&self, mut last: impl FnMut(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&mut last) {
            events.push(self.next_event());
        }
        events
    }

    #[track_caller]
    pub fn next_event(&self) -> Value {
        self.0.recv_timeout(crate::DEADLINE).expect("a watch event")
    }

    /// The events that have arrived and not been taken.
    pub fn drain(&self) -> Vec<Value> {
        self.0.try_iter().collect()
    }
}

/// Text that `{:?}` shows without escapes.
struct Plain(String);

impl fmt::Debug for Plain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.4000}", self.0)
    }
}

fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

fn unanswered(error: impl fmt::Display) -> ApiError {
    ApiError { code: 0, message: error.to_string(), body: String::new() }
}

fn read_json(body: ureq::Body) -> Result<Value, ApiError> {
    serde_json::from_slice(&body.into_with_config().read_to_vec().map_err(unanswered)?).map_err(unanswered)
}
